cmake_minimum_required(VERSION 3.25)
project(swish CXX)

if(NOT TARGET fastnet::fastnet)
  find_package(fastnet REQUIRED)
endif()
fastnet_add_layer(swish swish.cpp)
