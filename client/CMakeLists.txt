shardq_folder(client shardq_proto shardq_tls Threads::Threads)

# libshardq.so, for programs outside this tree. It exports only what shardq.h declares.
add_library(shardq_shared SHARED $<TARGET_OBJECTS:shardq_client>)
target_link_libraries(shardq_shared PRIVATE shardq_proto shardq_tls Threads::Threads)
# It stays loaded after dlclose(), because a name look-up's thread may still be running in it.
target_link_options(shardq_shared PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(shardq_shared PROPERTIES
  OUTPUT_NAME shardq
  EXPORT_NAME shared
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# libshardq.a is one object, so that the names which its files share can be made local to it.
add_custom_command(
  OUTPUT libshardq.o
  COMMAND ${CMAKE_LINKER} --relocatable -o libshardq.o $<TARGET_OBJECTS:shardq_client>
          $<TARGET_FILE:shardq_proto> $<TARGET_FILE:shardq_tls>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden libshardq.o
  DEPENDS shardq_client shardq_proto shardq_tls
  COMMAND_EXPAND_LISTS)
add_library(shardq_static STATIC libshardq.o)
set_target_properties(shardq_static PROPERTIES
  OUTPUT_NAME shardq
  EXPORT_NAME static
  LINKER_LANGUAGE C
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Its users link the system's libraries that these folders use, by their plain names.
get_target_property(client_uses shardq_client LINK_LIBRARIES)
get_target_property(proto_uses shardq_proto LINK_LIBRARIES)
get_target_property(tls_uses shardq_tls LINK_LIBRARIES)
foreach(use ${client_uses} ${tls_uses} ${proto_uses})
  if(use MATCHES "^PkgConfig::(.*)")
    target_link_libraries(shardq_static INTERFACE ${${CMAKE_MATCH_1}_LIBRARIES})
  endif()
endforeach()
target_link_libraries(shardq_static INTERFACE pthread)
