# Under pip, does what the Makefile does before it calls CMake. It comes before project(), since it
# may install the compiler.

execute_process(COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scripts/setup build tables
  COMMAND_ERROR_IS_FATAL ANY)

set(ENV{PATH} $ENV{PATH}:/usr/local/cuda/bin)
execute_process(COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scripts/setup cuda
  RESULT_VARIABLE lacks_cuda ERROR_QUIET)
if(NOT lacks_cuda)
  option(TABIYA_CUDA "" ON)
endif()
find_program(TABIYA_MPICXX mpicxx)
if(TABIYA_MPICXX)
  option(TABIYA_MPI "" ON)
endif()
