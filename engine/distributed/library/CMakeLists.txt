# libtabiya_mpi.so, which the engine loads under mpirun or srun.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
add_library(tabiya_mpi MODULE mpi_transport.cc)
set_target_properties(tabiya_mpi PROPERTIES
  CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(tabiya_mpi PRIVATE ${PROJECT_BINARY_DIR}/include/engine)
target_link_libraries(tabiya_mpi PRIVATE MPI::MPI_CXX)
target_compile_options(tabiya_mpi PRIVATE $<$<CONFIG:Release>:-O3>)
