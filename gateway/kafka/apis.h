/* The list of the APIs that are served. job.h says how to add one. */
#pragma once

#include "gateway/kafka/job.h"

/* A row X(name) stands for a `const struct kafka_api kafka_name_api`, in any file. */
#define KAFKA_APIS(X)            \
    X(alter_configs)             \
    X(api_versions)              \
    X(consumer_group_heartbeat)  \
    X(create_partitions)         \
    X(create_topics)             \
    X(delete_groups)             \
    X(delete_topics)             \
    X(describe_cluster)          \
    X(describe_configs)          \
    X(describe_groups)           \
    X(fetch)                     \
    X(find_coordinator)          \
    X(heartbeat)                 \
    X(incremental_alter_configs) \
    X(init_producer_id)          \
    X(join_group)                \
    X(leave_group)               \
    X(list_groups)               \
    X(list_offsets)              \
    X(metadata)                  \
    X(offset_commit)             \
    X(offset_delete)             \
    X(offset_fetch)              \
    X(produce)                   \
    X(sasl_authenticate)         \
    X(sasl_handshake)            \
    X(share_acknowledge)         \
    X(share_fetch)               \
    X(share_group_describe)      \
    X(share_group_heartbeat)     \
    X(sync_group)

#define KAFKA_DECLARE_API(name) extern const struct kafka_api kafka_##name##_api;
KAFKA_APIS(KAFKA_DECLARE_API)

/* The last is NULL. */
extern const struct kafka_api *const kafka_apis[];

/* NULL if it is not served. */
const struct kafka_api *kafka_api_find(int16_t key);
