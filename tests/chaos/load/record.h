/* Writes a call to standard output as one line of JSON, in the form that history.py reads. */
#pragma once

#include "tests/chaos/load/load.h"

#include <jansson.h>

struct record {
    const char *kind;
    const shardq_client *client;
    uint64_t start_us;
    uint64_t max_count;
    uint32_t duration_ms; /* of a lease or a delay */
    json_t *messages;
};

/* CLOCK_MONOTONIC, which all processes of a machine share. */
uint64_t record_now_us(void);

/* Call it just before the call that it describes. */
struct record record_begin(const char *kind, const shardq_client *client);
void record_sent(struct record *record, const shardq_outgoing *message, shardq_enqueued result);
void record_taken(struct record *record, const shardq_messages *messages);
void record_settled(struct record *record, const struct lease *lease, bool stale);
/* Writes the line. Returns false if that fails, or if a patient call did. */
bool record_end(struct record *record, const struct chaos_load *load, shardq_status status);
