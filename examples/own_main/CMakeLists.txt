cmake_minimum_required(VERSION 3.25)
project(own_main CXX)

if(NOT TARGET fastnet::fastnet)
  find_package(fastnet REQUIRED)
endif()
add_executable(own_main own_main.cpp)
target_link_libraries(own_main PRIVATE fastnet::fastnet)
fastnet_target_layers(own_main ../swish/swish.cpp)
