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
pkg_check_modules(icu REQUIRED IMPORTED_TARGET icu-uc)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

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

# The presets' configs become string literals for recipes/preset.cc.
set(presets "")
foreach(name tiny medium bt4)
  set(config ${PROJECT_SOURCE_DIR}/configs/${name}.textproto)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${config})
  file(READ ${config} text)
  string(APPEND presets "Preset{\"${name}\", R\"config(${text})config\"},\n")
endforeach()
file(CONFIGURE OUTPUT preset_texts.inc CONTENT "@presets@" @ONLY)

# Each floor is a target that can include and link only those before it, so a cycle does not build.
set(below tabiya::engine tabiya::chess)
foreach(floor util records spec games model netfile infer search loader config train play checkpoint run tools recipes)
  tabiya_layer(leela_${floor} FOLDER ${floor})
  target_link_libraries(tabiya_leela_${floor}
    PUBLIC ${below}
    PRIVATE tabiya_schemas fmt::fmt nlohmann_json::nlohmann_json PkgConfig::xxhash Threads::Threads)
  set(below tabiya::leela_${floor})
endforeach()
add_library(tabiya::leela ALIAS tabiya_leela_recipes)
target_link_libraries(tabiya_leela_util PRIVATE
  LibArchive::LibArchive PkgConfig::curl PkgConfig::deflate PkgConfig::icu PkgConfig::zstd ZLIB::ZLIB)
target_link_libraries(tabiya_leela_records PRIVATE PkgConfig::hwy)
target_link_libraries(tabiya_leela_games PRIVATE LibArchive::LibArchive PkgConfig::deflate ZLIB::ZLIB)
target_link_libraries(tabiya_leela_loader PUBLIC nlohmann_json::nlohmann_json)
target_link_libraries(tabiya_leela_config PRIVATE PkgConfig::yaml)

# Newer protobufs deprecate the only calls with which Debian's tells a field's place in the text.
set_source_files_properties(config/edit.cc config/text_format.cc
  PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)
set_source_files_properties(games/pgn/packing.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
set_source_files_properties(records/expansion.cc records/find_moves.cc
  PROPERTIES COMPILE_DEFINITIONS "${TABIYA_VECTOR_TARGETS}")
