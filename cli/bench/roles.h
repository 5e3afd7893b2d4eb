/* What a benchmark's threads do. Each thread is a worker with a client of its own, and has one
 * role, such as producing or draining. */
#pragma once

#include "base/timing.h"
#include "base/units.h"
#include "cli/bench/histogram.h"
#include "cli/bench/messages.h"

/* What all the workers of a benchmark share. */
struct bench {
    const char *queue;
    uint64_t timeout_ms; /* how long a consumer waits for a message that is due */
    struct bench_messages messages;
    uint64_t rate;       /* messages offered a second, or 0 for as many as are taken */
    uint64_t started_ns; /* when the workers of the current stage began */
    atomic_bool stopping;
};

/* The progress of all the workers in one role. */
struct role_stats {
    atomic_uint_fast64_t messages;
    struct histogram latency_ns;
};

struct bench_worker {
    const struct bench *bench;
    struct role_stats *stats;
    shardq_client *client;
    uint32_t lane;
    struct phrase problem; /* empty unless it found something wrong that the library did not */
};

struct bench_role {
    const char *name;
    const char *latency_of; /* what its latencies measure */
    bool per_lane;          /* it has a worker for each lane, and else only one */
    shardq_status (*run)(struct bench_worker *worker);
};

extern const struct bench_role role_produce;      /* pipelined, at the bench's rate if it has one */
extern const struct bench_role role_enqueue_each; /* waits for each answer */
extern const struct bench_role role_drain;        /* pipelined */
extern const struct bench_role role_dequeue_each;
extern const struct bench_role role_receive_and_ack;
