# libtabiya_cuda.so, which the engine loads when a GPU is asked for.

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(choose_architectures TRUE)
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
if(choose_architectures)
  # Machine code runs on later GPUs of its generation, and the driver compiles sm_90's PTX
  # for any newer ones.
  set(architectures 75-real 80-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    set(architectures 75-real 80-real 90 100-real 120-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "CUDA architectures" FORCE)
endif()

# The project's options are the C++ compiler's, and sanitizers do not reach the device.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")

# CMake before 3.25.2 does not know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

file(GLOB sources CONFIGURE_DEPENDS *.cu)
add_library(tabiya_cuda MODULE ${sources})
set_target_properties(tabiya_cuda PROPERTIES
  CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden CUDA_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}"
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  # cuBLASLt is often in a folder that the loader does not search.
  BUILD_RPATH "${CUDAToolkit_LIBRARY_DIR};/usr/local/cuda/lib64"
  INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR};/usr/local/cuda/lib64")
target_include_directories(tabiya_cuda PRIVATE ${PROJECT_BINARY_DIR}/include/engine)
target_link_libraries(tabiya_cuda PRIVATE CUDA::cublasLt ${CMAKE_DL_LIBS})
find_path(TABIYA_CUDNN_INCLUDE cudnn_ops.h HINTS ${CUDAToolkit_INCLUDE_DIRS}
  DOC "The folder of cuDNN 9's headers")
if(TABIYA_CUDNN_INCLUDE)
  target_include_directories(tabiya_cuda SYSTEM PRIVATE ${TABIYA_CUDNN_INCLUDE})
  target_compile_definitions(tabiya_cuda PRIVATE TABIYA_CUDNN_FILE="libcudnn.so.9")
else()
  message(WARNING "cuDNN 9 was not found, so a GPU will refuse LRN and softmax across channels, "
    "and train ResNets slowly. Transformers do not need it.")
endif()
find_path(TABIYA_NCCL_INCLUDE nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} DOC "The folder of NCCL's header")
if(TABIYA_NCCL_INCLUDE)
  target_include_directories(tabiya_cuda SYSTEM PRIVATE ${TABIYA_NCCL_INCLUDE})
  target_compile_definitions(tabiya_cuda PRIVATE TABIYA_NCCL_FILE="libnccl.so.2")
else()
  message(WARNING "NCCL was not found, so a run can use only one GPU.")
endif()
target_link_options(tabiya_cuda PRIVATE LINKER:--no-undefined)
# With warnings as errors, a kernel that spills registers fails the build.
target_compile_options(tabiya_cuda PRIVATE --expt-relaxed-constexpr -Xptxas=--warn-on-spills
  $<$<BOOL:${TABIYA_WARNINGS_AS_ERRORS}>:--Werror=all-warnings -Xptxas=--warning-as-error>)

set(TABIYA_CUTLASS "" CACHE PATH "The folder of CUTLASS 4.2's headers, for the variant epilogues=cutlass")
if(TABIYA_CUTLASS)
  # A target of its own, since its instructions exist on sm_90a alone.
  add_library(tabiya_cutlass OBJECT cutlass/mish_matmul.cu)
  set_target_properties(tabiya_cutlass PROPERTIES
    CUDA_STANDARD 20 CUDA_ARCHITECTURES 90a-real POSITION_INDEPENDENT_CODE ON
    CUDA_VISIBILITY_PRESET hidden CUDA_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}")
  target_include_directories(tabiya_cutlass PRIVATE ${PROJECT_BINARY_DIR}/include/engine)
  # CMake would write -isystem=PATH, which ccache cannot share between checkouts.
  target_compile_options(tabiya_cutlass PRIVATE "SHELL:-isystem \"${TABIYA_CUTLASS}\"")
  # Without NDEBUG, its assertions make ptxas run the tensor cores' instructions one by one.
  target_compile_definitions(tabiya_cutlass PRIVATE NDEBUG)
  target_compile_options(tabiya_cutlass PRIVATE $<TARGET_PROPERTY:tabiya_cuda,COMPILE_OPTIONS>)
  target_sources(tabiya_cuda PRIVATE $<TARGET_OBJECTS:tabiya_cutlass>)
else()
  target_sources(tabiya_cuda PRIVATE cutlass/absent.cu)
endif()
