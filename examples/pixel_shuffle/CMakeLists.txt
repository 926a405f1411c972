cmake_minimum_required(VERSION 3.25)
project(pixel_shuffle CXX)

if(NOT TARGET fastnet::fastnet)
  find_package(fastnet REQUIRED)
endif()
fastnet_add_layer(pixel_shuffle pixel_shuffle.cpp)
