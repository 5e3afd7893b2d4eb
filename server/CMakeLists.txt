shardq_folder(server shardq_cluster shardq_broker shardq_metadata shardq_client shardq_proto shardq_base
              shardq_access shardq_tls shardq_sqs shardq_api shardq_kafka PkgConfig::event
              PkgConfig::event_openssl PkgConfig::inih PkgConfig::jansson Threads::Threads)

file(GLOB page CONFIGURE_DEPENDS ui/*.*)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
set(embedded ${PROJECT_BINARY_DIR}/generated/server/dashboard_files.c)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/ui -DOUTPUT=${embedded} -P ${embed}
  DEPENDS ${page} ${embed})
target_sources(shardq_server PRIVATE ${embedded})
