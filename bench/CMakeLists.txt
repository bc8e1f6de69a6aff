find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(kernel_bench ${sources})
target_link_libraries(kernel_bench PRIVATE tabiya::engine benchmark::benchmark_main)
