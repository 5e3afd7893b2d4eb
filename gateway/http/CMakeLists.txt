shardq_folder(api shardq_gateway shardq_json shardq_ring PkgConfig::xxhash)

file(READ openapi.json hex HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
set(embedded ${PROJECT_BINARY_DIR}/generated/gateway/http/document.c)
file(CONFIGURE OUTPUT ${embedded} CONTENT "const char api_document[] = \"@escaped@\";\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
target_sources(shardq_api PRIVATE ${embedded})
