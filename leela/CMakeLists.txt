find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
# Only protobuf's own package, which Debian's version lacks, knows which parts of Abseil it needs.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(deflate REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# Generated code is included as "proto/<name>.pb.h".
file(GLOB schemas CONFIGURE_DEPENDS proto/*.proto)
add_library(tabiya_schemas STATIC ${schemas})
protobuf_generate(TARGET tabiya_schemas)
target_include_directories(tabiya_schemas SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tabiya_schemas PUBLIC protobuf::libprotobuf)
set_target_properties(tabiya_schemas PROPERTIES POSITION_INDEPENDENT_CODE ON)
# It is not ours to warn about. Only the loader's state, which may list millions of games, is hot.
target_compile_options(tabiya_schemas PRIVATE -w -O0)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/proto/loader_state.pb.cc
  PROPERTIES COMPILE_OPTIONS -O2)

# The presets' configs become string literals for config/preset.cc.
set(presets "")
foreach(name tiny medium bt4)
  set(config ${PROJECT_SOURCE_DIR}/configs/${name}.textproto)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${config})
  file(READ ${config} text)
  string(APPEND presets "Preset{\"${name}\", R\"config(${text})config\"},\n")
endforeach()
file(CONFIGURE OUTPUT preset_texts.inc CONTENT "@presets@" @ONLY)

tabiya_layer(leela)
target_link_libraries(tabiya_leela
  PUBLIC tabiya::engine tabiya::chess
  PRIVATE tabiya_schemas fmt::fmt nlohmann_json::nlohmann_json LibArchive::LibArchive
          PkgConfig::curl PkgConfig::deflate PkgConfig::xxhash PkgConfig::hwy PkgConfig::yaml
          ZLIB::ZLIB Threads::Threads)
# Newer protobufs deprecate the only calls with which Debian's tells a field's place in the text.
set_source_files_properties(config/edit.cc config/text_format.cc
  PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)
set_source_files_properties(pgn/packing.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
set_source_files_properties(model/expansion.cc records/find_moves.cc
  PROPERTIES COMPILE_DEFINITIONS "${TABIYA_VECTOR_TARGETS}")
