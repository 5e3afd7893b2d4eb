pkg_check_modules(check REQUIRED IMPORTED_TARGET check)

add_subdirectory(chaos)
add_subdirectory(clients)
add_subdirectory(disks)
add_subdirectory(fuzz)
add_subdirectory(machine)
add_subdirectory(sim)
add_subdirectory(startup)

# tests/unit/FOLDER/*_test.c are Check programs, each linked with that folder's library and with
# the other C files beside it.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*/*_test.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  get_filename_component(directory ${source} DIRECTORY)
  get_filename_component(folder ${directory} NAME)
  if(NOT TARGET ${folder}_fixtures)
    file(GLOB fixtures CONFIGURE_DEPENDS ${directory}/*.c)
    list(FILTER fixtures EXCLUDE REGEX "_test\\.c$")
    add_library(${folder}_fixtures OBJECT ${fixtures} unit/main.c)
    target_link_libraries(${folder}_fixtures shardq_${folder} shardq_memory_store PkgConfig::check)
  endif()
  add_executable(${folder}_${name} ${source})
  target_link_libraries(${folder}_${name} ${folder}_fixtures)
  add_test(NAME ${folder}_${name} COMMAND ${folder}_${name})
endforeach()

target_compile_definitions(client_library_test PRIVATE BUILD_FOLDER="${PROJECT_BINARY_DIR}")
add_dependencies(client_library_test shardq_program example_produce example_work)

target_link_options(partition_scale_test PRIVATE -Wl,--wrap=realloc)

target_link_libraries(gateway_core_test shardq_fuzzing)
target_link_libraries(sqs_actions_test shardq_fuzzing)
target_link_libraries(cluster_deletion_test shardq_fuzzing)
target_link_libraries(cluster_resigning_test shardq_fuzzing)
target_link_libraries(cluster_upgrading_test shardq_fuzzing)

foreach(name dedup eviction reading ring_change takeover timeline yielding)
  target_link_libraries(sequencer_${name}_test shardq_broker)
endforeach()

# A first run knows no test's time, and would be left waiting for these two at its end.
set_tests_properties(metadata_etcd_test partition_backup_test PROPERTIES COST 100)

add_test(NAME every_mutation_still_applies COMMAND ${PROJECT_SOURCE_DIR}/scripts/mutate --list)
add_test(NAME folders_and_cores_keep_their_rules
         COMMAND ${PROJECT_SOURCE_DIR}/scripts/structure ${PROJECT_BINARY_DIR})
