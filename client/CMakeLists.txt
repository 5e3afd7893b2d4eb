shardq_folder(client shardq_proto Threads::Threads)

# libshardq.so, for programs outside this tree. It exports only what shardq.h declares.
add_library(shardq_shared SHARED $<TARGET_OBJECTS:shardq_client>)
target_link_libraries(shardq_shared PRIVATE shardq_proto Threads::Threads)
target_link_options(shardq_shared PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(shardq_shared PROPERTIES
  OUTPUT_NAME shardq
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS shardq_shared)
install(FILES shardq.h TYPE INCLUDE)
