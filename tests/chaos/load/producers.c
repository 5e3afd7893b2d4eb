/* The roles that enqueue. Bodies are random, so a body's fingerprint names its message. */
#include "base/memory.h"
#include "base/random.h"
#include "proto/limits.h"
#include "tests/chaos/load/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEYS = 40,
    SMALL_BODY_WORDS = 24,
    LARGE_BODY_WORDS = 12 * 1024, /* more than a round, so that its batch spans several */
    LARGE_BODY_ONE_IN = 500,
    DEDUP_ID_EVERY_US = 50000,
    RECENT_DEDUP_IDS = 400,
};

struct labels {
    char key[24];
    char dedup_id[24];
};

struct draft {
    size_t count;
    shardq_outgoing *messages;
    struct labels *labels;
    shardq_enqueued *results;
};

static shardq_bytes random_body(struct chaos_load *load)
{
    bool large = random_below(&load->random, LARGE_BODY_ONE_IN) == 0;
    size_t count = 1 + random_below(&load->random, large ? LARGE_BODY_WORDS : SMALL_BODY_WORDS);
    uint64_t *words = memory_zeroed(count, sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[i] = random_next(&load->random);
    return (shardq_bytes){words, count * sizeof *words};
}

static struct draft draft_create(struct chaos_load *load)
{
    struct draft draft = {.count = 1 + random_below(&load->random, load->max_count)};
    draft.messages = memory_zeroed(draft.count, sizeof *draft.messages);
    draft.labels = memory_zeroed(draft.count, sizeof *draft.labels);
    draft.results = memory_zeroed(draft.count, sizeof *draft.results);
    for (size_t i = 0; i < draft.count; i++)
        draft.messages[i].body = random_body(load);
    return draft;
}

/* Dedup ids come from the recent past of a clock that all producers share, so that they collide
 * between producers and across takeovers. */
static void draft_label(struct draft *draft, struct chaos_load *load)
{
    for (size_t i = 0; i < draft->count; i++) {
        struct labels *labels = &draft->labels[i];
        snprintf(labels->key, sizeof labels->key, "k%" PRIu64, random_below(&load->random, KEYS));
        if (random_below(&load->random, 4) == 0)
            snprintf(labels->dedup_id, sizeof labels->dedup_id, "d%" PRIu64,
                     record_now_us() / DEDUP_ID_EVERY_US -
                         random_below(&load->random, RECENT_DEDUP_IDS));
        draft->messages[i].key = shardq_text(labels->key);
        draft->messages[i].dedup_id = shardq_text(labels->dedup_id);
    }
}

/* Moves the draft into the record. A message that was not acknowledged has the seq_id 0. */
static void draft_record(struct draft *draft, struct record *record)
{
    for (size_t i = 0; i < draft->count; i++) {
        record_sent(record, &draft->messages[i], draft->results[i]);
        free((void *)draft->messages[i].body.data);
    }
    free(draft->messages);
    free(draft->labels);
    free(draft->results);
}

static bool enqueue_atomically(struct chaos_load *load, struct draft *draft)
{
    struct record record = record_begin("enqueue", load_client(load));
    shardq_status status = shardq_enqueue(load_client(load), load->queue, draft->messages,
                                          draft->count, draft->results);
    draft_record(draft, &record);
    return record_end(&record, load, status);
}

bool load_enqueue(struct chaos_load *load)
{
    struct draft draft = draft_create(load);
    return enqueue_atomically(load, &draft);
}

bool load_enqueue_keyed(struct chaos_load *load)
{
    struct draft draft = draft_create(load);
    draft_label(&draft, load);
    return enqueue_atomically(load, &draft);
}

bool load_enqueue_one_key(struct chaos_load *load)
{
    struct draft draft = draft_create(load);
    draft_label(&draft, load);
    for (size_t i = 1; i < draft.count; i++)
        draft.messages[i].key = draft.messages[0].key;
    return enqueue_atomically(load, &draft);
}

bool load_enqueue_oversized(struct chaos_load *load)
{
    struct draft draft = draft_create(load);
    if (random_below(&load->random, 2)) {
        shardq_bytes *body = &draft.messages[draft.count - 1].body;
        void *larger = memory_zeroed(LIMIT_MESSAGE_BYTES + 1, 1);
        memcpy(larger, body->data, body->size);
        free((void *)body->data);
        *body = (shardq_bytes){larger, LIMIT_MESSAGE_BYTES + 1};
    }
    return enqueue_atomically(load, &draft);
}

static void keep_results(void *context, const shardq_enqueued *results, size_t count)
{
    struct chaos_load *load = context;
    memcpy(load->next_result, results, count * sizeof *results);
    load->next_result += count;
}

static bool pipeline(struct chaos_load *load, struct draft draft)
{
    struct record record = record_begin("pipeline", load_client(load));
    shardq_status status = SHARDQ_OK;
    if (!load->producer)
        status = shardq_producer_open(load_client(load), load->queue, keep_results, load,
                                      &load->producer);
    load->next_result = draft.results;
    for (size_t i = 0; i < draft.count && status == SHARDQ_OK; i++) {
        status = shardq_producer_send(load->producer, &draft.messages[i]);
        /* Sending without waiting puts several batches in flight. */
        if (status == SHARDQ_OK && random_below(&load->random, 8) == 0)
            status = shardq_producer_wait(load->producer, draft.count);
    }
    if (status == SHARDQ_OK)
        status = shardq_producer_flush(load->producer);
    /* A producer's failure is final. */
    if (status != SHARDQ_OK) {
        shardq_producer_close(load->producer);
        load->producer = NULL;
    }
    draft_record(&draft, &record);
    return record_end(&record, load, status);
}

bool load_pipeline(struct chaos_load *load)
{
    return pipeline(load, draft_create(load));
}

bool load_pipeline_keyed(struct chaos_load *load)
{
    struct draft draft = draft_create(load);
    draft_label(&draft, load);
    return pipeline(load, draft);
}

bool load_scatter(struct chaos_load *load)
{
    const shardq_outgoing message = {.body = {"one", 3}};
    while (load->max_count) {
        char queue[128];
        snprintf(queue, sizeof queue, "%s%zu", load->queue, --load->max_count);
        shardq_enqueued result;
        if (shardq_enqueue(load->client, queue, &message, 1, &result) != SHARDQ_OK)
            return false;
    }
    return puts("done") >= 0 && fflush(stdout) == 0;
}
