# The Debian packages. MPI and CUDA have their own, so that the program needs neither.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The tabiya authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Trains neural networks for the lc0 chess engine")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_COMPONENTS_ALL program)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME tabiya)
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION
  "Games go in, and a net comes out. It reads the configs, games and nets of\nlczero-training.")
# These are loaded or run on demand.
set(CPACK_DEBIAN_PROGRAM_PACKAGE_RECOMMENDS "libfathom1, libgaviotatb1")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SUGGESTS "tabiya-mpi, tabiya-cuda, graphviz, gnuplot-nox")

if(TABIYA_MPI)
  list(APPEND CPACK_COMPONENTS_ALL mpi)
  set(CPACK_DEBIAN_MPI_DESCRIPTION "This lets tabiya train on several processes, GPUs and hosts.")
  set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "tabiya (= ${PROJECT_VERSION}), openmpi-bin")
endif()

if(TABIYA_CUDA)
  list(APPEND CPACK_COMPONENTS_ALL cuda)
  set(CPACK_DEBIAN_CUDA_DESCRIPTION
    "This lets tabiya train on NVIDIA GPUs. It needs the driver and cuBLASLt, which\nit does not install.")
  # NVIDIA's libraries may have come from any of several installers.
  set(CPACK_DEBIAN_CUDA_PACKAGE_SHLIBDEPS OFF)
  set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "tabiya (= ${PROJECT_VERSION})")
endif()

set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
