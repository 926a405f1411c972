# Designated initialisers that leave out defaulted members are our usual style.
set(warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# GCC 12 reports overlaps that are not there whenever it inlines "text" + std::string.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND warnings -Wno-restrict)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
if(FASTNET_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>
                      $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()
