# Makes the library tabiya::<name> from every source under the calling folder.
#
# Its headers are included as "tabiya/<name>/...", through a link that only this target exports. A
# layer that does not link another therefore cannot include it.
function(tabiya_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(tabiya_${name} STATIC ${sources})
  add_library(tabiya::${name} ALIAS tabiya_${name})

  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${root}/tabiya)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/tabiya/${name} SYMBOLIC)
  target_include_directories(tabiya_${name} PUBLIC ${root})
endfunction()
