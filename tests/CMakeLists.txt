find_package(Catch2 REQUIRED)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  set(allow_no_tests --allow-running-no-tests)
endif()

# The tests' time goes in the library, so optimising them would only slow the build.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${sources})
set_target_properties(test_support PROPERTIES FASTNET_INTERNAL ON)
target_link_libraries(test_support PUBLIC
  fastnet Catch2::Catch2 nlohmann_json::nlohmann_json spdlog::spdlog yaml-cpp
  JPEG::JPEG PNG::PNG ZLIB::ZLIB ${FASTNET_minizip_LIBRARY} ${CMAKE_DL_LIBS})
fastnet_unite_by_folder(test_support)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(support/paths.cpp PROPERTIES
  COMPILE_DEFINITIONS FASTNET_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

set_source_files_properties(data/streaming_test.cpp PROPERTIES COMPILE_DEFINITIONS
  "FASTNET_BUILT_WITH_CUFILE=$<BOOL:${CUFILE_INCLUDE_DIR}>;FASTNET_BUILT_WITH_NVJPEG=$<BOOL:${NVJPEG_INCLUDE_DIR}>")

# Each folder with *_test.cpp files is one program: tests/graph makes test_graph.
file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp)
list(TRANSFORM sources REPLACE ".*/([^/]+)/[^/]+$" "\\1" OUTPUT_VARIABLE suites)
list(REMOVE_DUPLICATES suites)
foreach(suite IN LISTS suites)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  add_executable(test_${suite} ${sources})
  set_target_properties(test_${suite} PROPERTIES FASTNET_INTERNAL ON)
  target_link_libraries(test_${suite} PRIVATE test_support)
  fastnet_unite_by_folder(test_${suite})
  add_test(NAME ${suite} COMMAND test_${suite})
  # Cases tagged [.slow] run only under `ctest --build-config Slow`.
  add_test(NAME ${suite}_slow COMMAND test_${suite} [slow] ${allow_no_tests} CONFIGURATIONS Slow)
  set_tests_properties(${suite} PROPERTIES TIMEOUT 900)
  set_tests_properties(${suite}_slow PROPERTIES TIMEOUT 7200 LABELS slow)
endforeach()

if(FASTNET_HAS_CUDA)
  add_subdirectory(mock_cuda)
endif()

add_subdirectory(compat EXCLUDE_FROM_ALL)
add_test(NAME compat COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compat/run ${PROJECT_BINARY_DIR})
add_test(NAME compat_slow CONFIGURATIONS Slow
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compat/run ${PROJECT_BINARY_DIR} --each-header)
set_tests_properties(compat_slow PROPERTIES TIMEOUT 7200 LABELS slow)

if(TARGET _core)
  set(pytest python3 -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR}/python)
  add_test(NAME python COMMAND ${pytest} -m "not slow")
  add_test(NAME python_slow COMMAND ${pytest} -m slow CONFIGURATIONS Slow)
  set_tests_properties(python_slow PROPERTIES TIMEOUT 7200 LABELS slow)
endif()
