find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(fmt REQUIRED)
find_package(LibArchive REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)

add_subdirectory(cuda_stand_in)

# The tests' time goes into the optimized libraries, and optimizing the tests slows the build.
add_compile_options(-O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(tabiya_test_support STATIC ${support_sources})
target_include_directories(tabiya_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tabiya_test_support PUBLIC
  tabiya::engine GTest::gtest GTest::gmock rapidcheck fmt::fmt nlohmann_json::nlohmann_json)
add_dependencies(tabiya_test_support tabiya_cuda_stand_in)
set_source_files_properties(support/shared_data.cc PROPERTIES
  COMPILE_DEFINITIONS TABIYA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# A test that hangs fails after this many seconds. Sanitizers and qemu make tests many times slower.
set(timeout 600)
if(TABIYA_SANITIZE OR CMAKE_CROSSCOMPILING)
  set(timeout 3600)
endif()
# These wait for other processes or need a GPU, real or emulated. All others get the label `quick`.
set(slow_tests "^(StandIn|Cuda|Kills|Daemon|Dashboard|Ranks|Upload|SelfPlay[.])")

# Makes the program <layer>_tests from every source under tests/<layer>/, with a CTest entry for
# each test. Suites whose name contains "Golden" get the label `golden`.
#
#   LINK <target>...        what the tests link
#   GOLDEN_LABEL <label>    a second label for the Golden suites
#   EACH_ISA <filter>       tests to run again under each TABIYA_MAX_ISA, as in "*Golden*.*"
function(tabiya_tests layer)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "GOLDEN_LABEL;EACH_ISA" "LINK")
  set(target ${layer}_tests)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cc)
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE tabiya_test_support ${arg_LINK})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_precompile_headers(${target} PRIVATE support/precompiled.h)
    target_compile_options(${target} PRIVATE -fpch-preprocess)
  endif()
  gtest_discover_tests(${target} NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

  # The tests' names are known only when CTest runs, so a script labels them then.
  set(labeller ${CMAKE_CURRENT_BINARY_DIR}/${target}_labels.cmake)
  file(CONFIGURE OUTPUT ${labeller} @ONLY CONTENT [[
foreach(test IN LISTS @target@_TESTS)
  set(labels "")
  if(test MATCHES "^[^.]*Golden")
    list(APPEND labels golden @arg_GOLDEN_LABEL@)
  endif()
  if(NOT test MATCHES "@slow_tests@")
    list(APPEND labels quick)
  endif()
  set_tests_properties("${test}" PROPERTIES LABELS "${labels}" TIMEOUT @timeout@)
endforeach()
]])
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${labeller})

  if(arg_EACH_ISA)
    foreach(isa avx2 portable)
      add_test(NAME ${target}.${isa} COMMAND ${target} --gtest_filter=${arg_EACH_ISA})
      # Skipped only if nothing passed and no failure follows the list of skips.
      set_tests_properties(${target}.${isa} PROPERTIES
        ENVIRONMENT TABIYA_MAX_ISA=${isa} TIMEOUT ${timeout}
        SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests.\n(.  SKIPPED [^\n]*\n)+$")
    endforeach()
  endif()
endfunction()

tabiya_tests(engine LINK tabiya::engine GOLDEN_LABEL golden-engine EACH_ISA "*-StandIn*:Cuda*")
add_test(NAME engine_tests.avx-vnni COMMAND engine_tests --gtest_filter=*IntegerMatmul*:Plan.*)
set_tests_properties(engine_tests.avx-vnni PROPERTIES ENVIRONMENT TABIYA_MAX_ISA=avx-vnni TIMEOUT ${timeout})
add_test(NAME engine_tests.avx512 COMMAND engine_tests --gtest_filter=*IntegerMatmul*:Cpu/Conformance.*)
tabiya_tests(chess LINK tabiya::chess)
tabiya_tests(leela LINK tabiya::leela tabiya_schemas LibArchive::LibArchive EACH_ISA "*Golden*.*-StandIn*:Cuda*")
add_test(NAME leela_tests.avx512 COMMAND leela_tests --gtest_filter=Cpu/ModelGolden.HalfPrecision*)
set_tests_properties(engine_tests.avx512 leela_tests.avx512 PROPERTIES ENVIRONMENT TABIYA_MAX_ISA=avx512 TIMEOUT ${timeout})
set_tests_properties(leela_tests.avx512 PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests.\n(.  SKIPPED [^\n]*\n)+$")
# For the test that makes each of these calls fail.
target_link_options(leela_tests PRIVATE LINKER:--wrap=write,--wrap=fsync,--wrap=rename)
tabiya_tests(app LINK tabiya::leela tabiya_schemas LibArchive::LibArchive)
target_compile_definitions(app_tests PRIVATE TABIYA_PROGRAM="$<TARGET_FILE:tabiya>"
  TABIYA_DEMO_GAMES="${PROJECT_SOURCE_DIR}/data/demo.tar" TABIYA_CONFIGS="${PROJECT_SOURCE_DIR}/configs")
add_dependencies(app_tests tabiya gpu_probe)
target_sources(app_tests PRIVATE leela/records/sample_games.cc)

add_subdirectory(fuzz)
add_subdirectory(gpu_probe)

add_executable(resave package/resave.cc)
target_link_libraries(resave PRIVATE tabiya::engine)
