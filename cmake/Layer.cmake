# Makes the library tabiya::<name> from every source under the calling folder, but for those in a
# folder named library, which are loaded at run time.
#
# Its headers are included as "tabiya/<name>/...", through a link that only this target exports. A
# layer that does not link another therefore cannot include it. It is static, unless the option
# FOLLOW_BUILD_SHARED_LIBS is given.
function(tabiya_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  list(FILTER sources EXCLUDE REGEX "/library/")
  set(type STATIC)
  if("FOLLOW_BUILD_SHARED_LIBS" IN_LIST ARGN)
    set(type "")
  endif()
  add_library(tabiya_${name} ${type} ${sources})
  add_library(tabiya::${name} ALIAS tabiya_${name})
  # So that a static one can be part of a shared library.
  set_target_properties(tabiya_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(tabiya_${name} PRIVATE -fno-semantic-interposition)

  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${root}/tabiya)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/tabiya/${name} SYMBOLIC)
  target_include_directories(tabiya_${name} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()
