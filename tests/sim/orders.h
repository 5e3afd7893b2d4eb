/* The application that a switchover moves: a producer and a worker on a queue with dead letters.
 *
 * It is apart from the workload, whose model has no place for a queue that stops for good. It only
 * notes what it was told of each order, and takes any failure as it comes. */
#pragma once

#include "tests/sim/client.h"

#define ORDERS "orders"
#define FAILED_ORDERS "failed"

enum {
    MOST_ORDERS = 100,
    ORDER_BYTES = 3, /* its index in digits, which is its body and its dedup id */
};

struct order {
    uint32_t partition;
    uint64_t seq; /* 0 unless it was acknowledged */
    bool refused;
    bool ack_sent;
    bool acked;
};

struct orders {
    struct client *client;
    uint32_t partitions;
    uint32_t count;
    struct order all[MOST_ORDERS];
    bool stopped; /* it begins no more calls */
    uint32_t open_calls;
};

/* Runs the world until the two queues are created. */
void orders_create(struct world *world, struct orders *orders);
void orders_begin(struct world *world, struct orders *orders);

/* An enqueue of `count` orders, which borrows from `parts`. */
struct order_batch {
    Wire__Batch batch;
    uint32_t sizes[MOST_ORDERS];
    char text[MOST_ORDERS * ORDER_BYTES + 1];
};
Wire__Request orders_enqueue(struct order_batch *parts, const uint32_t *indexes, size_t count);
/* The index of the order that is the answer's `row`th message. */
uint32_t orders_index_at(const Wire__Messages *messages, size_t row);
