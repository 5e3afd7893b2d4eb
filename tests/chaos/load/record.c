#include "tests/chaos/load/record.h"

#include <stdio.h>
#include <time.h>
#include <xxhash.h>

/* A message, in the order of history.py's Message. Bytes are recorded as their fingerprints. */
struct row {
    uint64_t seq;
    shardq_bytes body;
    shardq_bytes key;
    shardq_bytes dedup_id;
    uint32_t deliveries;
    uint64_t receipt;
    uint64_t origin;
    bool ignored;
    uint32_t partition;
};

static json_int_t fingerprint(shardq_bytes bytes)
{
    return bytes.size ? (json_int_t)(XXH3_64bits(bytes.data, bytes.size) >> 24) : 0;
}

static void add_row(struct record *record, struct row row)
{
    json_array_append_new(
        record->messages,
        json_pack("[IIIIIIIbI]", (json_int_t)row.seq, fingerprint(row.body), fingerprint(row.key),
                  fingerprint(row.dedup_id), (json_int_t)row.deliveries, (json_int_t)row.receipt,
                  (json_int_t)row.origin, row.ignored, (json_int_t)row.partition));
}

uint64_t record_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

struct record record_begin(const char *kind, const shardq_client *client)
{
    return (struct record){
        .kind = kind, .client = client, .messages = json_array(), .start_us = record_now_us()};
}

void record_sent(struct record *record, const shardq_outgoing *message, shardq_enqueued result)
{
    add_row(record, (struct row){.seq = result.seq,
                                 .body = message->body,
                                 .key = message->key,
                                 .dedup_id = message->dedup_id,
                                 .ignored = result.duplicate,
                                 .partition = result.partition});
}

void record_taken(struct record *record, const shardq_messages *messages)
{
    for (size_t i = 0; i < messages->count; i++) {
        const shardq_message *message = &messages->items[i];
        add_row(record, (struct row){.seq = message->seq,
                                     .body = message->body,
                                     .key = message->key,
                                     .deliveries = message->deliveries,
                                     .receipt = message->receipt.delivery,
                                     .origin = message->origin ? message->origin->seq : 0,
                                     .partition = message->partition});
    }
}

void record_settled(struct record *record, const struct lease *lease, bool stale)
{
    add_row(record, (struct row){.seq = lease->receipt.seq,
                                 .receipt = lease->receipt.delivery,
                                 .ignored = stale,
                                 .partition = lease->partition});
}

bool record_end(struct record *record, const struct chaos_load *load, shardq_status status)
{
    bool succeeded = status == SHARDQ_OK || status == SHARDQ_STALE;
    bool patient = record->client == load->client;
    json_t *error = succeeded ? json_string("")
                              : json_sprintf("%s: %s", shardq_status_text(status),
                                             shardq_error(record->client));
    json_t *line =
        json_pack("{ss ss ss sI sI sI sI sb so so}", "kind", record->kind, "queue", load->queue,
                  "group", load->group, "start", (json_int_t)record->start_us, "end",
                  (json_int_t)record_now_us(), "max_count", (json_int_t)record->max_count,
                  "duration", (json_int_t)record->duration_ms * 1000, "patient", patient, "error",
                  error, "messages", record->messages);
    bool written =
        json_dumpf(line, stdout, JSON_COMPACT) == 0 && putchar('\n') != EOF && fflush(stdout) == 0;
    json_decref(line);
    return (succeeded || !patient) && written;
}
