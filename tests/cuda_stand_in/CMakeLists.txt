# The CUDA library's own sources, compiled for the host against the headers in include/. It has the
# real library's name, so a program that has this folder in LD_LIBRARY_PATH takes it for a GPU.

# Sanitizers cannot follow its switches between stacks.
get_directory_property(options COMPILE_OPTIONS)
list(FILTER options EXCLUDE REGEX sanitize)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}" LINK_OPTIONS "")

file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/engine/backends/cuda/library/*.cu)
# Wrappers, because CMake would hand a .cu file to nvcc.
set(wrappers)
foreach(kernel IN LISTS kernels)
  cmake_path(GET kernel STEM name)
  set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/kernels/${name}.cc)
  file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"tabiya/engine/backends/cuda/library/${name}.cu\"\n")
  list(APPEND wrappers ${wrapper})
endforeach()
# A misaligned vector faults on a GPU, so it must here.
set_source_files_properties(${wrappers} PROPERTIES COMPILE_OPTIONS
  "-O1;-fsanitize=alignment;-fsanitize-undefined-trap-on-error;-Wno-unknown-pragmas;$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>")

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tabiya_cuda_stand_in MODULE
  ${sources} ${wrappers} ${PROJECT_SOURCE_DIR}/engine/tensor/dtype.cc)
set_target_properties(tabiya_cuda_stand_in PROPERTIES
  OUTPUT_NAME tabiya_cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in
  CXX_VISIBILITY_PRESET hidden)
target_include_directories(tabiya_cuda_stand_in PRIVATE
  include ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include/engine)
target_compile_options(tabiya_cuda_stand_in PRIVATE -O2 -fno-strict-aliasing)
# It also answers to the name under which it loads cuDNN and NCCL.
set(cudnn libcudnn_stand_in.so)
target_compile_definitions(tabiya_cuda_stand_in PRIVATE
  TABIYA_CUDNN_FILE="${cudnn}" TABIYA_NCCL_FILE="${cudnn}")
target_link_options(tabiya_cuda_stand_in PRIVATE LINKER:--no-undefined LINKER:-soname,${cudnn})
target_link_libraries(tabiya_cuda_stand_in PRIVATE ${CMAKE_DL_LIBS})
