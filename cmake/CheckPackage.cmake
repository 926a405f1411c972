# Run by CPack. A .deb that points into a private MPI would work only where it was built.
if(CPACK_GENERATOR STREQUAL DEB AND NOT CPACK_FASTNET_MPI_LIBRARIES MATCHES "^/(usr/)?lib")
  message(FATAL_ERROR "This build uses ${CPACK_FASTNET_MPI_LIBRARIES}, but a .deb needs the "
                      "distribution's MPI. Run scripts/package.")
endif()
