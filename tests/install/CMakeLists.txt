# A user's project. use.sh builds it, outside the tree, against an installed shardq.
cmake_minimum_required(VERSION 3.20)
project(user LANGUAGES C)
find_package(shardq 0.1 REQUIRED)

add_executable(produce produce.c)
target_link_libraries(produce shardq::static)
add_executable(work work.c)
target_link_libraries(work shardq::shared)
