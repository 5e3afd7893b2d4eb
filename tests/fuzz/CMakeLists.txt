# Each NAME_fuzz.c is a target. With SHARDQ_FUZZ it runs under libFuzzer; otherwise it is a short
# test, which any compiler can build.
add_library(fuzz_libfuzzer OBJECT engines/libfuzzer.c)
add_library(fuzz_replay OBJECT engines/replay.c)
set(engine fuzz_replay)
if(SHARDQ_FUZZ)
  set(engine fuzz_libfuzzer -fsanitize=fuzzer)
endif()

file(GLOB targets CONFIGURE_DEPENDS *_fuzz.c)
file(GLOB shared CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM shared ${targets})
add_library(shardq_fuzzing STATIC ${shared})
target_link_libraries(shardq_fuzzing PUBLIC shardq_cli shardq_memory_store)

foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} ${engine} shardq_fuzzing)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
