/* The topics and partitions of OffsetCommit, OffsetFetch and OffsetDelete. Those of a request
 * become those of its response. */
#pragma once

#include "gateway/kafka/codec/codec.h"

struct offset_partition {
    int32_t index, leader_epoch;
    int64_t offset, timestamp_ms;
    struct slice metadata;
    int16_t error;
    size_t call;
};

struct offset_topic {
    struct slice name;
    KAFKA_ARRAY(struct offset_partition) partitions;
};

typedef KAFKA_ARRAY(struct offset_topic) offset_topics;

/* Declares `topic` and `partition` as pointers to each in turn. */
#define EACH_OFFSET(topic, partition, topics) \
    VECTOR_EACH (topic, topics)               \
        VECTOR_EACH (partition, &(topic)->partitions)
