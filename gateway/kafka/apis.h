/* The list of the APIs that are served. job.h says how to add one. */
#pragma once

#include "gateway/kafka/job.h"

/* A row X(name) stands for a `const struct kafka_api kafka_name_api`, in any file. */
#define KAFKA_APIS(X)   \
    X(api_versions)     \
    X(fetch)            \
    X(init_producer_id) \
    X(list_offsets)     \
    X(metadata)         \
    X(produce)

#define KAFKA_DECLARE_API(name) extern const struct kafka_api kafka_##name##_api;
KAFKA_APIS(KAFKA_DECLARE_API)

/* The last is NULL. */
extern const struct kafka_api *const kafka_apis[];

/* NULL if it is not served. */
const struct kafka_api *kafka_api_find(int16_t key);
