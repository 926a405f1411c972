# Plug-ins that only the tests load.
foreach(plugin trial_layers tally other_version no_layers taken_name newer_name)
  fastnet_add_layer(${plugin} ${plugin}.cpp)
endforeach()
