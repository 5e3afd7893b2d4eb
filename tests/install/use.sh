#!/usr/bin/env bash
# Uses an installed shardq, in the current folder: its commands, and its library through pkg-config
# and CMake, shared and static. The node at $SHARDQ_SERVER must be running, or about to.
set -euo pipefail
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
server=${SHARDQ_SERVER:-127.0.0.1:7470}

diff <(shardq enqueue orders first second third) <(seq 3)
diff <(shardq dequeue orders --all) <(printf '%s\n' first second third)

cp "$here/CMakeLists.txt" "$here"/../../examples/{produce,work}.c .
read -ra shared <<<"$(pkg-config --cflags --libs shardq)"
read -ra static <<<"$(pkg-config --cflags --libs --static shardq)"
cc produce.c "${shared[@]}" -o produce
cc work.c "${static[@]/#-lshardq/-l:libshardq.a}" -o work
cmake -S . -B by-cmake -G Ninja
cmake --build by-cmake

for program in produce by-cmake/work; do
    [[ $(readelf --dynamic $program) == *libshardq.so.0* ]]
done
for program in work by-cmake/produce; do
    [[ $(readelf --dynamic $program) != *libshardq* ]]
done
for folder in . by-cmake; do
    $folder/produce "$server"
    diff <($folder/work "$server") <(seq --format 'job %g' 1000)
done
echo "The installed shardq works."
