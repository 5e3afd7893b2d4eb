# Built as a user would build them: with shardq.h and the shared library alone.
foreach(name produce work)
  add_executable(example_${name} ${name}.c)
  target_include_directories(example_${name} PRIVATE ${PROJECT_SOURCE_DIR}/client)
  target_link_libraries(example_${name} shardq_shared)
endforeach()
