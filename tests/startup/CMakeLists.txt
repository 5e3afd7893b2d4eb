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

  # link_archives(PACKAGE NEEDS...) puts a package's libraries inside the program, and inside no
  # other target, if they are installed as archives too. Binding shared libraries would take a third
  # of a command's time. NEEDS are what the archives need in their turn.
  set_property(TARGET shardq_program PROPERTY LINKS_ARCHIVES ON)
  function(link_archives package)
    get_property(shared TARGET PkgConfig::${package} PROPERTY INTERFACE_LINK_LIBRARIES)
    list(TRANSFORM shared REPLACE "\\.so$" ".a" OUTPUT_VARIABLE archives)
    foreach(archive ${archives})
      if(NOT EXISTS ${archive})
        return()
      endif()
    endforeach()
    set(inside "$<BOOL:$<TARGET_PROPERTY:LINKS_ARCHIVES>>")
    list(APPEND archives ${ARGN})
    list(TRANSFORM archives REPLACE ".+" "$<${inside}:\\0>")
    list(TRANSFORM shared REPLACE ".+" "$<$<NOT:${inside}>:\\0>")
    set_property(TARGET PkgConfig::${package}
                 PROPERTY INTERFACE_LINK_LIBRARIES ${archives} ${shared})
  endfunction()

  foreach(package crypto event inih jansson lmdb lz4 protobuf_c xxhash zlib zstd)
    link_archives(${package})
  endforeach()
  link_archives(ssl PkgConfig::crypto)
  link_archives(event_openssl PkgConfig::ssl)
  link_archives(snappy -l:libstdc++.a)
  target_link_options(shardq_program PRIVATE -static-libgcc)
endif()
