add_library(shardq_memory_store STATIC memory_store.c)
target_link_libraries(shardq_memory_store PUBLIC shardq_base)

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "memory_store\\.c$")
add_executable(shardq_sim ${sources})
target_link_libraries(shardq_sim shardq_memory_store shardq_cluster shardq_backup shardq_client
                                 PkgConfig::xxhash)
target_link_options(shardq_sim PRIVATE -Wl,--wrap=coordinator_step,--wrap=ledger_flush
                                       -Wl,--wrap=spill_group,--wrap=table_add_run
                                       -Wl,--wrap=upkeep_step,--wrap=loading_step
                                       -Wl,--wrap=log_append,--wrap=apply_change)

# The multiples of 3 have mirrors, and take more than twice as long as the others.
add_test(NAME sim_survives_faults COMMAND shardq_sim --seed 1 --step 3 --seeds 215)
add_test(NAME sim_mirrors_survive_faults COMMAND shardq_sim --seed 3 --step 3 --seeds 20)
add_test(NAME sim_gives_one_trace_for_one_seed COMMAND shardq_sim --seed 1001 --seeds 20 --twice)
set_tests_properties(sim_survives_faults sim_mirrors_survive_faults sim_gives_one_trace_for_one_seed
                     PROPERTIES LABELS sim)
