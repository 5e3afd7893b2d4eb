file(GLOB sources CONFIGURE_DEPENDS load/*.c)
add_executable(chaos_load ${sources})
target_link_libraries(chaos_load shardq_base shardq_client PkgConfig::jansson PkgConfig::xxhash)
