find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(gpu_probe ${sources} ../support/reference.cc)
target_include_directories(gpu_probe PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(gpu_probe PRIVATE
  tabiya::engine CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# The references take sums over millions of elements while a GPU waits, and the report is rewritten
# thousands of times.
set_source_files_properties(expected.cc expected_images.cc report.cc PROPERTIES COMPILE_OPTIONS -O2)
