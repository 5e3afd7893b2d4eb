/* What a connection knows of its idempotent producers. A stream is one producer's batches to one
 * partition, in one epoch.
 *
 * A partition that does not know a producer lets it begin at any sequence. If a second batch got
 * there before the first, because the first was told to come again, the first could never be
 * stored. So a stream's batches overlap only once the partition is known to have one of them. If
 * its first batch fails, the later ones are refused until that has been sent again. */
#pragma once

#include "gateway/kafka/job.h"
#include "gateway/kafka/records/records.h"

enum stream_standing {
    STREAM_NEW,         /* no later batch may start until this one has ended */
    STREAM_ESTABLISHED, /* the partition keeps its batches in order */
    STREAM_BLOCKED,     /* an earlier batch must come again first */
};

uint64_t stream_id(struct slice topic, int32_t partition, const struct received_batch *batch);

enum stream_standing stream_standing(struct kafka_job *job, uint64_t id, int32_t sequence);
/* The partition has given its verdict on a batch, and so knows the producer. */
void stream_answered(struct kafka_job *job, uint64_t id);
/* A batch has failed in a way that its producer retries. */
void stream_failed(struct kafka_job *job, uint64_t id, int32_t sequence);
