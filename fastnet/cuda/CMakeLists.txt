if(NOT FASTNET_HAS_CUDA)
  target_sources(fastnet PRIVATE absent.cpp)
  return()
endif()

find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV CUDNN_HOME
          PATH_SUFFIXES include REQUIRED)
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR} ENV CUDNN_HOME
             PATH_SUFFIXES lib lib64 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
list(FILTER sources EXCLUDE REGEX "/absent\\.cpp$")
target_sources(fastnet PRIVATE ${sources})
target_include_directories(fastnet SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_link_libraries(fastnet PRIVATE CUDA::cudart CUDA::cublasLt ${CUDNN_LIBRARY})
target_compile_options(fastnet PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr>")
