# Programs for tests/e2e/clients/. They use only the public header and the shared library, so
# LD_LIBRARY_PATH can give them another version's.
add_executable(client_driver driver.c test_names.c)
target_link_libraries(client_driver shardq_shared ${CMAKE_DL_LIBS})
add_executable(client_life life.c)
target_link_libraries(client_life shardq_shared Threads::Threads)
