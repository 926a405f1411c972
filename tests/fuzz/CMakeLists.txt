# A project of its own, since libFuzzer needs Clang and only the readers need building.
# tests/fuzz/run builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(fastnet_fuzz LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(root ${PROJECT_SOURCE_DIR}/../..)
foreach(package fmt JPEG muparser nlohmann_json PNG yaml-cpp ZLIB)
  find_package(${package} REQUIRED)
endforeach()

add_executable(fuzz fuzz.cpp ${root}/tests/support/temp_dir.cpp)
foreach(folder parser layers fastnet/core fastnet/graph fastnet/net fastnet/data fastnet/checkpoint)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/${folder}/*.cpp)
  target_sources(fuzz PRIVATE ${sources})
endforeach()
target_include_directories(fuzz PRIVATE ${root})
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(fuzz PRIVATE -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS ${sanitizers})
target_link_options(fuzz PRIVATE ${sanitizers})
target_link_libraries(fuzz PRIVATE
  fmt::fmt JPEG::JPEG muparser::muparser
  nlohmann_json::nlohmann_json PNG::PNG yaml-cpp ZLIB::ZLIB ${CMAKE_DL_LIBS})
