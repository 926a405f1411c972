# Libraries for LD_PRELOAD. See README.md.
foreach(mock several_gpus fake_gpu mock_nccl)
  add_library(${mock} SHARED ${mock}.cpp)
  set_target_properties(${mock} PROPERTIES FASTNET_INTERNAL ON)
  target_include_directories(${mock} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${mock} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
  target_link_libraries(${mock} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(test_cluster ${mock})
endforeach()

# fastnet opens NCCL and the driver by name, and gets a library of that name that is loaded already.
set_target_properties(mock_nccl fake_gpu PROPERTIES NO_SONAME ON)
target_link_options(mock_nccl PRIVATE LINKER:-soname,libnccl.so.2)
target_link_options(fake_gpu PRIVATE LINKER:-soname,libcuda.so.1)
target_link_libraries(mock_nccl PRIVATE CUDA::cudart)
