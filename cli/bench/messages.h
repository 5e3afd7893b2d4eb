/* The messages of a benchmark, and the check that exactly those come back. Messages are numbered
 * from 0. A body is its number and then bytes that follow from it, so nothing need be remembered.
 *
 * Message n is in lane n % lanes. Order is promised within a lane: a key, or a connection. */
#pragma once

#include "client/shardq.h"

enum {
    BENCH_NUMBER_BYTES = 8, /* and so the smallest body */
    BENCH_KEY_BYTES = 12,
};

struct bench_messages {
    uint64_t count;
    size_t size;
    uint32_t lanes;
    bool keyed; /* a lane is a key */

    uint8_t *filler;
    char (*keys)[BENCH_KEY_BYTES + 1];
};

/* Completes a struct whose first four fields are set. It is then only read, by any thread. */
void bench_messages_prepare(struct bench_messages *messages);
void bench_messages_free(struct bench_messages *messages);

/* `body` has room for messages->size bytes. */
shardq_outgoing bench_message(const struct bench_messages *messages, uint64_t number,
                              uint8_t *body);

struct bench_check {
    const struct bench_messages *messages;
    uint64_t passed;
    uint64_t *passed_in_lane;
};

struct bench_check bench_check_start(const struct bench_messages *messages);
void bench_check_free(struct bench_check *check);

/* NULL if this may be the next message to come back, or else how it is wrong: "is damaged". */
const char *bench_check_next(struct bench_check *check, const shardq_message *message);
