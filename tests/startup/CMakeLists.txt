# Most of the CPU time of the tests on real processes goes to starting and ending commands. This
# shortens that for the program that is built with ASan, and leaves every check in place.
if(SHARDQ_SANITIZE MATCHES address AND NOT SHARDQ_FUZZ)
  add_library(lazy_curl OBJECT lazy_curl.c)
  target_include_directories(lazy_curl PRIVATE ${curl_INCLUDE_DIRS})
  target_sources(shardq_program PRIVATE $<TARGET_OBJECTS:lazy_curl>)
  target_link_options(shardq_program PRIVATE LINKER:--as-needed)

  set(static_runtimes -fsanitize=${SHARDQ_SANITIZE} -static-libasan -static-libubsan)
  check_linker_flag(C "${static_runtimes}" HAS_STATIC_SANITIZERS)
  if(HAS_STATIC_SANITIZERS)
    target_link_options(shardq_program PRIVATE ${static_runtimes})
  endif()
endif()
