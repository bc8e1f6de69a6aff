find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(ncursesw REQUIRED IMPORTED_TARGET ncursesw)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX /web/server\\.cc$)
add_executable(tabiya ${sources})
tabiya_group_sources(tabiya)
target_link_libraries(tabiya PRIVATE
  tabiya::leela CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::ncursesw)
# Optimizing slows the build, so it is only for the files that handle each record or each byte.
target_compile_options(tabiya PRIVATE -O0)
set_source_files_properties(cli/terminal.cc commands/data_statistics.cc data/record_text.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2> SKIP_PRECOMPILE_HEADERS ON)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_precompile_headers(tabiya PRIVATE cli/precompiled.h)
  target_compile_options(tabiya PRIVATE -fpch-preprocess)
endif()
set_source_files_properties(cli/parser.cc commands/manual.cc play/uci_text.cc PROPERTIES
  COMPILE_DEFINITIONS TABIYA_VERSION="${PROJECT_VERSION}")
set(demo_games ${PROJECT_SOURCE_DIR}/data/demo.tar)
set_source_files_properties(commands/demo.cc PROPERTIES
  COMPILE_DEFINITIONS TABIYA_DEMO_GAMES="${demo_games}" OBJECT_DEPENDS ${demo_games})
set(help_text ${CMAKE_CURRENT_SOURCE_DIR}/cli/help.txt)
set_source_files_properties(cli/help.cc PROPERTIES
  COMPILE_DEFINITIONS TABIYA_HELP_TEXT="${help_text}" OBJECT_DEPENDS ${help_text})

# Headers are included as "tabiya/app/...", like those of the layers.
set(root ${PROJECT_BINARY_DIR}/include/app)
file(MAKE_DIRECTORY ${root}/tabiya)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/tabiya/app SYMBOLIC)
target_include_directories(tabiya PRIVATE ${root})

# cpp-httplib's header and definitions stay in one file. Debian's has no package for CMake.
find_package(httplib CONFIG QUIET)
if(NOT httplib_FOUND)
  pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
  add_library(httplib::httplib ALIAS PkgConfig::httplib)
endif()
add_library(tabiya_web_server STATIC web/server.cc)
target_include_directories(tabiya_web_server PRIVATE ${root})
target_compile_options(tabiya_web_server PRIVATE -O0)
target_link_libraries(tabiya_web_server PRIVATE tabiya::engine httplib::httplib fmt::fmt)
target_link_libraries(tabiya PRIVATE tabiya_web_server)

# The pages, and the chart library that reports carry, become part of the program.
find_file(TABIYA_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js NO_CMAKE_FIND_ROOT_PATH
  DOC "chart.min.js of Chart.js 3")
file(GLOB pages CONFIGURE_DEPENDS web/pages/*.html web/pages/*.css web/pages/*.js web/pages/*.svg)
list(APPEND pages ${PROJECT_SOURCE_DIR}/LICENSE)
if(TABIYA_CHART_JS)
  configure_file(${TABIYA_CHART_JS} chart.min.js COPYONLY)
else()
  message(WARNING "Chart.js was not found, so reports will have no curves.\n"
    "  fix: install libjs-chart.js, or pass -DTABIYA_CHART_JS=/path/to/chart.min.js")
  file(CONFIGURE OUTPUT chart.min.js CONTENT "")
endif()
set(embedded "")
foreach(page IN LISTS pages ITEMS ${CMAKE_CURRENT_BINARY_DIR}/chart.min.js)
  set_property(SOURCE web/pages.cc APPEND PROPERTY OBJECT_DEPENDS ${page})
  cmake_path(GET page FILENAME name)
  string(MAKE_C_IDENTIFIER ${name} symbol)
  string(APPEND embedded "TABIYA_PAGE(${symbol}, \"${name}\", \"${page}\")\n")
endforeach()
file(CONFIGURE OUTPUT pages.inc CONTENT "@embedded@" @ONLY)
set_source_files_properties(web/pages.cc PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

# Started under one of these names, it is that program of lczero-training. As tabiya-uci it is the
# command uci, for GUIs that pass no arguments.
set(upstream_names dump_chunk rescore_chunk filter_chunks result_distribution
        startpos_policy_distribution position_weight_stats lc0-dataloader-viz
        lc0-init lc0-train lc0-daemon lc0-tui lc0-jax2leela lc0-leela2jax lc0-describe lc0-eval
        lc0-migrate-checkpoint lc0-backfill-metrics lc0-overfit lc0-tune-lr lc0-test-dataloader
        lc0-weights)
foreach(name IN LISTS upstream_names ITEMS tabiya-uci)
  add_custom_command(TARGET tabiya POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink tabiya $<TARGET_FILE_DIR:tabiya>/${name})
endforeach()

# The program is installed only on request: cmake --install BUILD --component program.
if(TABIYA_INSTALL)
  set(program COMPONENT program EXCLUDE_FROM_ALL)
  set_target_properties(tabiya PROPERTIES INSTALL_RPATH $ORIGIN/../lib/tabiya)
  install(TARGETS tabiya ${program})
  foreach(name IN LISTS upstream_names ITEMS tabiya-uci)
    install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} TYPE BIN ${program})
  endforeach()
  install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright ${program})
  foreach(page README CHANGELOG CONTRIBUTING ARCHITECTURE)
    install(FILES ${PROJECT_SOURCE_DIR}/${page}.md TYPE DOC ${program})
  endforeach()
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/configs TYPE DOC ${program})

  # Installs what the program prints when it is given these words.
  function(install_output file)
    set(made ${PROJECT_BINARY_DIR}/share/${file})
    cmake_path(GET file PARENT_PATH folder)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
    list(JOIN ARGN " " words)
    install(CODE "execute_process(COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} [[$<TARGET_FILE:tabiya>]]
      ${words} OUTPUT_FILE [[${made}]] COMMAND_ERROR_IS_FATAL ANY)" ${program})
    install(FILES ${made} DESTINATION share/${folder} ${program})
  endfunction()
  install_output(man/man1/tabiya.1 man-page)
  install_output(bash-completion/completions/tabiya completion bash)
  install_output(zsh/vendor-completions/_tabiya completion zsh)
  install_output(fish/vendor_completions.d/tabiya.fish completion fish)

  foreach(library mpi cuda)
    if(TARGET tabiya_${library})
      install(TARGETS tabiya_${library} DESTINATION lib/tabiya COMPONENT ${library} EXCLUDE_FROM_ALL)
    endif()
  endforeach()
  include(${PROJECT_SOURCE_DIR}/cmake/Debian.cmake)
endif()
