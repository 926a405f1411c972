# Plug-ins that only the tests and benchmarks load.
foreach(plugin trial_layers tally sleep_layer other_version no_layers taken_name newer_name)
  fastnet_add_layer(${plugin} ${plugin}.cpp)
endforeach()
