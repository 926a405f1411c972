# The libraries behind the rarer image formats, .npz and CSV. Debian has no CMake packages for them.
foreach(name csv minizip stb tiff webp webpdemux)
  find_library(FASTNET_${name}_LIBRARY ${name} REQUIRED)
  list(APPEND FASTNET_DATA_LIBRARIES ${FASTNET_${name}_LIBRARY})
endforeach()
