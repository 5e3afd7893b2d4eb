# shardq_folder(NAME USES...) makes the C files in and under the current folder the library shardq_NAME.
# A main.c is left out.
function(shardq_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(shardq_${name} STATIC ${sources})
  target_link_libraries(shardq_${name} PUBLIC ${ARGN})
endfunction()
