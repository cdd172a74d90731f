# Each top-level folder is a layer. It sees the headers of the layers that it links, and no others, so an include
# against the arrows of docs/architecture.md does not compile.

# expose_layer(TARGET FOLDER): lets TARGET, and whatever links it, include "FOLDER/...".
function(expose_layer target folder)
  set(root ${PROJECT_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${root})
endfunction()

# add_layer(TARGET [USES LIBRARY...] [EXCEPT FILE...]): a library of the sources in and below the current folder.
function(add_layer target)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;EXCEPT")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  list(REMOVE_ITEM sources ${layer_EXCEPT})
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC ${layer_USES})
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  expose_layer(${target} ${folder})
endfunction()
