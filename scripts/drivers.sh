# shellcheck shell=bash
# What scripts/chaos and scripts/measure share. Sourced by them.
root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"

# drive PACKAGE ARGS... runs a Python package of tests/ on $SHARDQ_BIN, or else on a fresh,
# optimised build/shardq.
drive() {
    if [[ -z ${SHARDQ_BIN-} ]]; then
        mkdir -p "$root/build"
        (
            flock 9
            install_for_tests
            CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$root/build" --log-level=WARNING \
                -DSHARDQ_TESTS=ON
            cmake --build "$root/build" --parallel "$(nproc)" \
                --target shardq_program chaos_load bench_sqs bench_api bench_waiting
        ) 9>"$root/build/run.lock" >&2
    fi
    PYTHONPATH=$root/tests:$root/tests/e2e:$root/client/python exec python3 -P -m "$@"
}
