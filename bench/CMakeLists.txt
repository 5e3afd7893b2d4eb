# The load programs of scripts/bench. A peer's is built only if its client library is installed.
add_library(bench_plan STATIC load/plan.c ../cli/bench/histogram.c ../cli/bench/messages.c)
target_link_libraries(bench_plan PUBLIC shardq_base Threads::Threads PkgConfig::jansson)

add_executable(bench_ceiling load/ceiling.c)
target_link_libraries(bench_ceiling bench_plan PkgConfig::lmdb)

add_executable(bench_sockets load/sockets.c)
target_link_libraries(bench_sockets bench_plan)

add_executable(bench_sqs load/sqs.c load/http.c) # for scripts/measure
target_link_libraries(bench_sqs bench_plan)

add_executable(bench_api load/api.c load/http.c) # likewise
target_link_libraries(bench_api bench_plan)

add_executable(bench_waiting load/waiting.c) # likewise
target_link_libraries(bench_waiting bench_plan shardq_client)

add_library(bench_driver STATIC load/driver.c)
target_link_libraries(bench_driver PUBLIC bench_plan)
add_custom_target(bench_programs DEPENDS bench_ceiling bench_sockets)

function(bench_peer name library)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${library})
  if(${name}_FOUND)
    add_executable(bench_${name} load/${name}.c)
    target_link_libraries(bench_${name} bench_driver PkgConfig::${name})
    add_dependencies(bench_programs bench_${name})
  endif()
endfunction()

bench_peer(kafka rdkafka)
bench_peer(nats libnats)
bench_peer(rabbitmq librabbitmq)
bench_peer(redis hiredis)
