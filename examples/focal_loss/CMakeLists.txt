cmake_minimum_required(VERSION 3.25)
project(focal_loss CXX)

if(NOT TARGET fastnet::fastnet)
  find_package(fastnet REQUIRED)
endif()
fastnet_add_layer(focal_loss focal_loss.cpp)
