shardq_folder(proto PkgConfig::protobuf_c PkgConfig::zlib PkgConfig::crypto)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(block_avx2.c PROPERTIES COMPILE_OPTIONS -mavx2)
endif()

file(GLOB schemas CONFIGURE_DEPENDS *.proto)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
foreach(schema ${schemas})
  get_filename_component(name ${schema} NAME_WE)
  set(stem ${PROJECT_BINARY_DIR}/generated/proto/${name}.pb-c)
  add_custom_command(
    OUTPUT ${stem}.c ${stem}.h
    COMMAND ${PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR}
            --c_out=${PROJECT_BINARY_DIR}/generated ${schema}
    DEPENDS ${schemas})
  target_sources(shardq_proto PRIVATE ${stem}.c)
endforeach()
