# Programs as they were written for fastnet 0.1. tests/compat/run builds this folder against an
# installed package; within fastnet's own build it only offers the target released_uses.
cmake_minimum_required(VERSION 3.25)
project(released CXX)

if(NOT TARGET fastnet::fastnet)
  find_package(fastnet 0.1 REQUIRED)
  add_compile_options(-O0)
  foreach(example swish pixel_shuffle focal_loss own_main)
    add_subdirectory(fixtures/examples-0.1/${example})
  endforeach()
endif()

add_executable(released_uses uses.cpp behaviour.cpp)
target_link_libraries(released_uses PRIVATE fastnet::fastnet)
if(FASTNET_HAS_CUDA)
  target_compile_definitions(released_uses PRIVATE WITH_CUDA_HEADERS)
  target_link_libraries(released_uses PRIVATE CUDA::cudart $CACHE{CUDNN_LIBRARY})
  target_include_directories(released_uses SYSTEM PRIVATE $CACHE{CUDNN_INCLUDE_DIR})
  target_sources(released_uses PRIVATE device_uses.cu)
  set_target_properties(released_uses PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Shared)
  target_compile_options(released_uses PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr>")
endif()
# A use leaves out the fields that came later, and has no use for its results.
set_source_files_properties(uses.cpp device_uses.cu PROPERTIES COMPILE_OPTIONS -w)
