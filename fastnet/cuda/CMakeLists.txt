if(NOT FASTNET_HAS_CUDA)
  target_sources(fastnet PRIVATE absent.cpp)
  return()
endif()

find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV CUDNN_HOME
          PATH_SUFFIXES include REQUIRED)
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR} ENV CUDNN_HOME
             PATH_SUFFIXES lib lib64 REQUIRED)
file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_version.h cudnn_major REGEX "define CUDNN_MAJOR ")
string(REGEX MATCH "[0-9]+" cudnn_major "${cudnn_major}")
if(cudnn_major LESS 9)
  message(FATAL_ERROR "${CUDNN_INCLUDE_DIR} has cuDNN ${cudnn_major}, and fastnet needs 9 or newer; "
                      "set CUDNN_HOME to that in a fresh build, or pass -DFASTNET_CUDA=OFF")
endif()

# NCCL is loaded at run time, so building needs only its header.
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_HOME
          PATH_SUFFIXES include REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
list(FILTER sources EXCLUDE REGEX "/absent\\.cpp$")
target_sources(fastnet PRIVATE ${sources})
target_include_directories(fastnet SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
# The target CUDA::nvrtc would also link the driver, without which the program must still start.
target_link_libraries(fastnet PRIVATE CUDA::cudart CUDA::cublasLt ${CUDA_nvrtc_LIBRARY} ${CUDNN_LIBRARY})
target_compile_options(fastnet PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr>")

if(CMAKE_CUDA_ARCHITECTURES MATCHES "90a")
  set_property(SOURCE kernels/tensor_maps.cpp TARGET_DIRECTORY fastnet
               APPEND PROPERTY COMPILE_DEFINITIONS FASTNET_HAS_WGMMA)
else()
  message(STATUS "fastnet: the architectures lack 90a, so Hopper GPUs go without our wgmma kernels")
endif()

# nvJPEG and cuFile are loaded at run time, and optional. A toolkit that lacks them can get them
# from NVIDIA's wheels, which scripts/build unpacks here.
set(wheels ${PROJECT_BINARY_DIR}/wheels/nvidia/cu${CUDAToolkit_VERSION_MAJOR})
foreach(name nvjpeg cufile)
  string(TOUPPER ${name} upper)
  find_path(${upper}_INCLUDE_DIR ${name}.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${wheels}/include)
  if(${upper}_INCLUDE_DIR)
    set_property(SOURCE io/jpeg_decoder.cpp io/direct_file.cpp TARGET_DIRECTORY fastnet
                 APPEND PROPERTY COMPILE_OPTIONS -DFASTNET_HAS_${upper} -isystem${${upper}_INCLUDE_DIR})
  else()
    message(STATUS "fastnet: ${name}.h was not found, so the CPU does that work")
  endif()
endforeach()
if(EXISTS ${wheels}/lib)
  set_property(TARGET fastnet APPEND PROPERTY BUILD_RPATH ${wheels}/lib)
endif()
