# shardq_folder(NAME USES...) makes the current folder's C files the library shardq_NAME.
function(shardq_folder name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(shardq_${name} STATIC ${sources})
  target_link_libraries(shardq_${name} PUBLIC ${ARGN})
endfunction()
