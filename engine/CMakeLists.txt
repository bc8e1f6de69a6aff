if(NOT COMMAND tabiya_layer)
  message(FATAL_ERROR "Give add_subdirectory the folder above this one. It builds the engine alone.")
endif()
include(${PROJECT_SOURCE_DIR}/cmake/EngineDependencies.cmake)
if(tabiya_missing)
  message(FATAL_ERROR "Not found: ${tabiya_missing}. With apt, run scripts/setup engine hdf5")
endif()
# These two are only headers here.
find_package(nlohmann_json REQUIRED)
find_path(TABIYA_XXHASH_INCLUDE xxhash.h REQUIRED)

tabiya_layer(engine FOLLOW_BUILD_SHARED_LIBS)
target_include_directories(tabiya_engine SYSTEM PRIVATE ${TABIYA_XXHASH_INCLUDE})
target_compile_features(tabiya_engine PUBLIC cxx_std_20)
target_link_libraries(tabiya_engine PRIVATE
  tabiya::dependencies $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# Classes are laid out in the headers, so each version has its own binary interface.
set_target_properties(tabiya_engine PROPERTIES SOVERSION ${PROJECT_VERSION})

if(TABIYA_HDF5)
  list(TRANSFORM tabiya_hdf5_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE hdf5_headers)
  set_source_files_properties(extras/rl_tools/hdf5_file.cc PROPERTIES
    COMPILE_DEFINITIONS TABIYA_HDF5 COMPILE_OPTIONS "${hdf5_headers}")
endif()

if(TABIYA_ONEDNN)
  set_source_files_properties(backends/cpu/onednn.cc PROPERTIES COMPILE_DEFINITIONS TABIYA_ONEDNN)
endif()

if(TABIYA_CUDA)
  add_subdirectory(backends/cuda/library)
  if(NOT PROJECT_IS_TOP_LEVEL)
    target_link_options(tabiya_engine PUBLIC $<BUILD_INTERFACE:LINKER:-rpath,${PROJECT_BINARY_DIR}/lib>)
  endif()
endif()

if(TABIYA_MPI)
  add_subdirectory(distributed/library)
endif()

target_compile_definitions(tabiya_engine PRIVATE "${TABIYA_VECTOR_TARGETS}")

# The general kernels are plain loops that rely on the compiler's vectorizer.
file(GLOB plain_kernels CONFIGURE_DEPENDS backends/cpu/*.cc plan/compiler.cc)
set_source_files_properties(${plain_kernels} PROPERTIES COMPILE_OPTIONS
  "$<$<CONFIG:Release>:-O3;-fno-trapping-math>")

# Loops over rows test their options once.
set_source_files_properties(backends/cpu/simd/activation.cc backends/cpu/simd/elementwise.cc
  backends/cpu/simd/layer_norm.cc backends/cpu/simd/softmax.cc backends/cpu/simd/channels.cc
  backends/cpu/simd/pixels.cc
  PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3;-fno-tree-vectorize>")

# Small structs that are written field by field and copied as vectors stall until the writes land.
set_source_files_properties(backends/cpu/simd/gemm.cc backends/cpu/simd/attention.cc
  backends/cpu/simd/packed_matmul.cc backends/cpu/simd/approximate.cc
  PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)

# The fuzzer's targets are parsers, and the vector kernels would take most of its build.
if(TABIYA_SANITIZE MATCHES fuzzer)
  file(GLOB vector_kernels CONFIGURE_DEPENDS backends/cpu/simd/*.cc)
  set_source_files_properties(${vector_kernels} PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O0")
endif()
