# What lets others build on fastnet: plug-ins, the examples, and installing.
include(${CMAKE_CURRENT_LIST_DIR}/AddLayer.cmake)

option(FASTNET_EXAMPLES "Build the examples" ON)
if(FASTNET_EXAMPLES OR FASTNET_TESTS)
  foreach(example layer_norm swish pixel_shuffle focal_loss own_main)
    add_subdirectory(examples/${example})
  endforeach()
endif()
if(FASTNET_TESTS)
  add_subdirectory(tests/examples/plugins)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Install.cmake)
