# fastnet_add_layer(NAME SOURCE...) builds libNAME.so, for `fastnet --plugin`.
# fastnet_target_layers(TARGET SOURCE...) compiles layers into a program of your own.
# If FASTNET_HAS_CUDA is set, nvcc compiles the sources, so that they run on the CPU and the GPU.

function(fastnet_target_layers target)
  target_sources(${target} PRIVATE ${ARGN})
  target_link_libraries(${target} PRIVATE fastnet::fastnet)
  if(FASTNET_HAS_CUDA)
    set(sources ${ARGN})
    list(FILTER sources INCLUDE REGEX "\\.(cpp|cc|cxx|cu)$")
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CUDA)
    # Kernels are launched on fastnet's streams, so both must use the one shared runtime.
    set_target_properties(${target} PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Shared)
    target_link_libraries(${target} PRIVATE CUDA::cudart)
    # Lets a functor call std::max and its kin.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  endif()
  # With no build type CMake does not optimise, and a layer would be many times slower.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O3>)
endfunction()

function(fastnet_add_layer name)
  add_library(${name} MODULE)
  fastnet_target_layers(${name} ${ARGN})
  # Hidden, so that two plug-ins may each have a class of the same name.
  set_target_properties(${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
endfunction()
