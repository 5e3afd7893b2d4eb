/* One client of a chaos run: it repeats one role on one queue, and records every call it makes. */
#pragma once

#include "client/shardq.h"

enum {
    LOAD_MAX_LEASED = 8
};

struct lease {
    shardq_receipt receipt;
    uint32_t partition;
};

struct leases {
    struct lease items[LOAD_MAX_LEASED];
    size_t count;
};

struct chaos_load {
    shardq_client *client;   /* waits for every fault to heal */
    shardq_client *fallible; /* has a short timeout, and its calls may fail; or NULL */
    const char *queue;
    const char *group;
    uint64_t max_count; /* of messages in one call */
    uint64_t random;
    shardq_producer *producer;
    shardq_enqueued *next_result; /* where the producer's next acknowledgement goes */
    struct leases abandoned;      /* kept in order to be acked too late */
};

/* The client for every call but a receive, whose failure the checker could not judge. */
static inline shardq_client *load_client(const struct chaos_load *load)
{
    return load->fallible ? load->fallible : load->client;
}

/* The roles. Each does one turn, and returns false once a patient call has failed. */
bool load_enqueue(struct chaos_load *load);
bool load_enqueue_keyed(struct chaos_load *load);
/* Each batch has one key, and so belongs to one partition. */
bool load_enqueue_one_key(struct chaos_load *load);
/* Some batches end in a message that is too large. */
bool load_enqueue_oversized(struct chaos_load *load);
bool load_pipeline(struct chaos_load *load);
bool load_pipeline_keyed(struct chaos_load *load);
/* Puts "one" into each of the queues QUEUE0 to QUEUE<max_count - 1>, once, and prints "done". */
bool load_scatter(struct chaos_load *load);
bool load_dequeue(struct chaos_load *load);
bool load_peek(struct chaos_load *load);
bool load_work(struct chaos_load *load);
