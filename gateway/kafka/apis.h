/* The list of the APIs that are served. job.h says how to add one. */
#pragma once

#include "gateway/kafka/job.h"

/* A row X(name) stands for a `const struct kafka_api kafka_name_api`, in any file. */
#define KAFKA_APIS(X)           \
    X(api_versions)             \
    X(consumer_group_heartbeat) \
    X(delete_groups)            \
    X(describe_groups)          \
    X(fetch)                    \
    X(find_coordinator)         \
    X(heartbeat)                \
    X(init_producer_id)         \
    X(join_group)               \
    X(leave_group)              \
    X(list_groups)              \
    X(list_offsets)             \
    X(metadata)                 \
    X(offset_commit)            \
    X(offset_delete)            \
    X(offset_fetch)             \
    X(produce)                  \
    X(sync_group)

#define KAFKA_DECLARE_API(name) extern const struct kafka_api kafka_##name##_api;
KAFKA_APIS(KAFKA_DECLARE_API)

/* The last is NULL. */
extern const struct kafka_api *const kafka_apis[];

/* NULL if it is not served. */
const struct kafka_api *kafka_api_find(int16_t key);
