cmake_minimum_required(VERSION 3.25)
project(fastnet VERSION 0.2.0 LANGUAGES C CXX)

option(FASTNET_CUDA "Build the GPU back end if nvcc is found" ON)
option(FASTNET_TESTS "Build the tests" ON)
option(FASTNET_PYTHON "Build the Python package if Python's headers and nanobind are found" ON)
option(FASTNET_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Cuda.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Unity.cmake)
include(cmake/Warnings.cmake)

add_library(fastnet SHARED)
add_library(fastnet::fastnet ALIAS fastnet)
set_target_properties(fastnet PROPERTIES FASTNET_INTERNAL ON)
target_include_directories(fastnet PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_compile_features(fastnet PUBLIC cxx_std_20)
target_link_libraries(fastnet PUBLIC fmt::fmt)
include(compat/Generate.cmake)

# Every source file in these folders is part of the library.
foreach(folder parser layers fastnet/core fastnet/graph fastnet/ref fastnet/cpu fastnet/net
               fastnet/data fastnet/optim fastnet/dist fastnet/checkpoint fastnet/report
               fastnet/runtime fastnet/eval fastnet/cluster fastnet/config fastnet/strategy
               fastnet/train fastnet/launch fastnet/commands)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  target_sources(fastnet PRIVATE ${sources})
endforeach()
target_link_libraries(fastnet PRIVATE
  JPEG::JPEG MPI::MPI_C OpenMP::OpenMP_CXX PNG::PNG Threads::Threads ZLIB::ZLIB dnnl::dnnl
  nlohmann_json::nlohmann_json spdlog::spdlog yaml-cpp ${CMAKE_DL_LIBS})
target_link_libraries(fastnet PRIVATE ${FASTNET_DATA_LIBRARIES})

target_link_libraries(fastnet PRIVATE muparser::muparser)

# These let square roots and selections vectorise. NaN and infinity still behave.
file(GLOB sources CONFIGURE_DEPENDS fastnet/cpu/*.cpp)
set_source_files_properties(${sources} PROPERTIES
  COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math;-ffp-contract=fast")
# A weight's update must not depend on where its shard begins, but a compiler may fuse a vector
# loop and its scalar tail differently.
set_property(SOURCE fastnet/cpu/update.cpp APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
target_link_libraries(fastnet PRIVATE Eigen3::Eigen)
add_subdirectory(fastnet/cuda)
add_subdirectory(fastnet/onnx)
fastnet_unite_by_folder(fastnet)

file(GLOB sources CONFIGURE_DEPENDS tools/*.cpp)
if(sources)
  add_executable(fastnet_tool ${sources})
  set_target_properties(fastnet_tool PROPERTIES OUTPUT_NAME fastnet FASTNET_INTERNAL ON)
  fastnet_unite_by_folder(fastnet_tool)
  target_compile_options(fastnet_tool PRIVATE -O0)  # it only reads flags, and CLI11 is slow to optimise
  target_compile_definitions(fastnet_tool PRIVATE FASTNET_VERSION="${PROJECT_VERSION}")
  target_link_libraries(fastnet_tool PRIVATE
    fastnet CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog yaml-cpp)
endif()

include(cmake/Plugins.cmake OPTIONAL)
if(FASTNET_PYTHON)
  add_subdirectory(python)
endif()

if(FASTNET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
