# `cmake --install`, find_package(fastnet) and the .deb.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fastnet)

# What is installed finds libfastnet beside it, and keeps the MPI that it was built against.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(fastnet fastnet_tool PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
set_property(TARGET fastnet_tool APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

install(TARGETS fastnet_tool)
install(TARGETS fastnet EXPORT fastnet INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}
        ${CMAKE_INSTALL_INCLUDEDIR}/fastnet)
install(DIRECTORY fastnet TYPE INCLUDE FILES_MATCHING PATTERN "*.h" PATTERN "*.cuh")
# Over those. An install passes over a file whose time is within a second of its source's.
install(CODE "set(ENV{CMAKE_INSTALL_ALWAYS} 1)")
install(DIRECTORY ${compat_include_dir}/fastnet TYPE INCLUDE)
# Under fastnet/, since /usr/include/parser is not ours to take.
install(DIRECTORY parser DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/fastnet FILES_MATCHING PATTERN "*.h")
install(DIRECTORY configs examples DESTINATION ${CMAKE_INSTALL_DATADIR}/fastnet
        PATTERN "build" EXCLUDE)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md TYPE DOC OPTIONAL)

# The package is put together in the build folder, where find_package() can use it as it is.
configure_file(cmake/fastnetConfig.cmake.in fastnetConfig.cmake @ONLY)
configure_file(cmake/AddLayer.cmake AddLayer.cmake COPYONLY)
write_basic_package_version_file(fastnetConfigVersion.cmake COMPATIBILITY SameMajorVersion)
export(EXPORT fastnet NAMESPACE fastnet:: FILE fastnetTargets.cmake)
install(EXPORT fastnet NAMESPACE fastnet:: FILE fastnetTargets.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/fastnetConfig.cmake
              ${PROJECT_BINARY_DIR}/fastnetConfigVersion.cmake cmake/AddLayer.cmake
        DESTINATION ${package_dir})

set(CPACK_GENERATOR DEB)
if(NOT CPACK_PACKAGE_CONTACT)
  set(CPACK_PACKAGE_CONTACT "The fastnet project")
endif()
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "trainer for convolutional networks over MPI")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"fastnet trains the network that a .cfg file describes, with a master and any
number of workers under mpirun.

This package uses the distribution's Open MPI, which is not CUDA-aware: no
device buffer passes through MPI, so --transport device is not available.
Before version 5 it also lacks ULFM, so a worker that dies ends the job, which
then resumes from its last checkpoint. Build from source to get both.")
if(NOT FASTNET_HAS_CUDA)
  string(APPEND CPACK_DEBIAN_PACKAGE_DESCRIPTION "\n\nThis build has no GPU back end.")
endif()
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "graphviz, cmake, make, g++, libfmt-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS dataset-fashion-mnist)
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/CheckPackage.cmake)
set(CPACK_FASTNET_MPI_LIBRARIES "${MPI_C_LIBRARIES}")
include(CPack)
