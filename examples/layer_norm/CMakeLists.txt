cmake_minimum_required(VERSION 3.25)
project(layer_norm CXX)

if(NOT TARGET fastnet::fastnet)
  find_package(fastnet REQUIRED)
endif()
fastnet_add_layer(layer_norm layer_norm.cpp)
