if(NOT DEFINED ENV{OMPI_CC})
  set(ENV{OMPI_CC} ${CMAKE_C_COMPILER})  # conda-forge's mpicc would call conda's compiler
endif()
find_package(MPI REQUIRED COMPONENTS C)
# conda's prefix also holds newer copies of zlib and libgomp. They do no harm, and mpicc's own flags
# set the run path, so CMake need neither add that folder nor warn about it.
if(MPI_C_LINK_FLAGS MATCHES "-rpath" AND EXISTS "${MPI_HOME}/conda-meta")
  list(APPEND CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES ${MPI_HOME}/lib)
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/DataLibraries.cmake)
find_package(CLI11 REQUIRED)
find_package(muparser REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)

# Debian's CMake package for oneDNN demands OpenCL's headers, which we do not need.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)
add_library(dnnl::dnnl UNKNOWN IMPORTED)
set_target_properties(dnnl::dnnl PROPERTIES
  IMPORTED_LOCATION ${DNNL_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${DNNL_INCLUDE_DIR})
