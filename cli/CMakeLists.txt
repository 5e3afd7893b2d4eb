shardq_folder(cli shardq_base shardq_proto shardq_ring shardq_client shardq_json shardq_backup shardq_server
              Threads::Threads PkgConfig::jansson PkgConfig::inih PkgConfig::crypto PkgConfig::curl m)

add_executable(shardq_program main.c)
target_link_libraries(shardq_program shardq_cli)
set_target_properties(shardq_program PROPERTIES OUTPUT_NAME shardq
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
