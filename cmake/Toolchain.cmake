# Compiler settings that every target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Programs find the CUDA backend in ../lib, wherever they are moved. LD_LIBRARY_PATH comes first.
set(CMAKE_BUILD_RPATH $ORIGIN/../lib)
add_link_options(LINKER:--enable-new-dtags)

find_program(TABIYA_CCACHE ccache)
if(TABIYA_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # The first lets build folders share their objects. Without the second it passes over whatever
  # has a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
    CCACHE_SLOPPINESS=pch_defines,time_macros ${TABIYA_CCACHE})
endif()

# Designated initializers leave out the fields whose defaults are wanted.
add_compile_options(-Wall -Wextra -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers)
# Multiply-adds are fused only where the source says so, so every compiler rounds alike.
add_compile_options(-ffp-contract=off -fno-math-errno)
if(TABIYA_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

# Vector code is built for AVX2, AVX-512, NEON and one fallback. The bits below HWY_AVX3 are its
# later variants, which lack our bf16 tiles.
set(TABIYA_VECTOR_TARGETS
  "HWY_DISABLED_TARGETS=((HWY_AVX3-1)|HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
# Highway 1.0 marks its NEON functions with this extension, and g++ inlines them only into code that
# has it too. No instruction of it is used.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_compile_options(-march=armv8-a+crypto)
endif()

if(TABIYA_SANITIZE)
  add_compile_options(-fsanitize=${TABIYA_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TABIYA_SANITIZE})
endif()

find_package(Threads REQUIRED)

# Sources take fmt::format from <fmt/core.h>, which is the lighter header where it has that.
find_package(fmt QUIET)
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
endif()
