# Compiles a target's sources in groups, since most of a file's time goes into the headers that all
# share. The names in their anonymous namespaces must therefore differ. A file that defines a macro
# or has options of its own is compiled alone.
function(tabiya_group_sources target)
  if(NOT TABIYA_UNITY)
    return()
  endif()
  # One file's local name may hide another's. `make lint` checks each file alone.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12
    UNITY_BUILD_CODE_BEFORE_INCLUDE "#pragma GCC diagnostic ignored \"-Wshadow\"")
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} macros REGEX "^#define " LIMIT_COUNT 1)
    if(macros)
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
endfunction()

# Makes the library tabiya::<name> from every source under the calling folder, but for those in a
# folder named library, which are loaded at run time.
#
# Its headers are included as "tabiya/<its path>/...", through a link that only this target exports.
# A layer that does not link another therefore cannot include it.
#
#   FOLDER <folder>            takes that subfolder alone
#   FOLLOW_BUILD_SHARED_LIBS   lets it be shared; otherwise it is static
function(tabiya_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg FOLLOW_BUILD_SHARED_LIBS FOLDER "")
  set(folder ${CMAKE_CURRENT_SOURCE_DIR})
  if(arg_FOLDER)
    set(folder ${folder}/${arg_FOLDER})
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/library/")
  set(type STATIC)
  if(arg_FOLLOW_BUILD_SHARED_LIBS)
    set(type "")
  endif()
  add_library(tabiya_${name} ${type} ${sources})
  add_library(tabiya::${name} ALIAS tabiya_${name})
  tabiya_group_sources(tabiya_${name})
  # So that a static one can be part of a shared library.
  set_target_properties(tabiya_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(tabiya_${name} PRIVATE -fno-semantic-interposition)

  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${folder})
  set(link ${root}/tabiya/${path})
  cmake_path(GET link PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${folder} ${link} SYMBOLIC)
  target_include_directories(tabiya_${name} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()
