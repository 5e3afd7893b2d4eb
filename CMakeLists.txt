cmake_minimum_required(VERSION 3.20)
project(shardq VERSION 0.2.0 LANGUAGES C
        DESCRIPTION "A sharded, replicated, strictly ordered message queue")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
option(SHARDQ_TESTS "Build the tests (needs Check)" OFF)
option(SHARDQ_WERROR "Treat warnings as errors" OFF)
option(SHARDQ_FUZZ "Build tests/fuzz/ for libFuzzer (needs clang)" OFF)
set(SHARDQ_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE SHARDQ_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${SHARDQ_WERROR}>:-Werror>)
if(SHARDQ_SANITIZE)
  # Compiles in 60% of the time of -O2 -g, and reports still name their lines.
  set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O1 -g1 -DNDEBUG")
  add_compile_options(-fsanitize=${SHARDQ_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SHARDQ_SANITIZE})
endif()
if(SHARDQ_SANITIZE MATCHES address AND NOT SHARDQ_FUZZ)
  # Undefined behaviour stops the program with SIGILL, and ASan then prints the stack. The text for
  # UBSan's own reports would be 5 MB of globals, which ASan guards at every start and searches for
  # pointers at every exit. SHARDQ_SANITIZE=undefined gives those reports.
  add_compile_options(-fsanitize-undefined-trap-on-error)
  add_library(asan_options OBJECT tests/startup/asan_options.c)
  link_libraries($<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:asan_options>)
  # The sanitizers' tables need so many relocations that a program links and starts much sooner at a
  # fixed address.
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -no-pie")
  include(CheckLinkerFlag)
  check_linker_flag(C -fuse-ld=gold HAS_GOLD)
  if(HAS_GOLD)
    string(APPEND CMAKE_EXE_LINKER_FLAGS " -fuse-ld=gold")
  endif()
endif()
if(SHARDQ_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -DSHARDQ_FUZZ)
endif()
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

include(cmake/dependencies.cmake)
include(cmake/folders.cmake)

foreach(folder base proto security/access security/tls ring broker sequencer journal consumer
               partition cluster metadata client json backup gateway/core gateway/sqs gateway/http
               gateway/kafka server cli)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(packaging)

if(SHARDQ_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
