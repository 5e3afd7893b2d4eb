#include "cli/bench/messages.h"

#include "base/bytes.h"
#include "base/memory.h"
#include "base/random.h"

#include <stdio.h>

enum {
    FILLER_SHIFTS = 4093 /* a prime, so that no stride of numbers repeats a body's bytes soon */
};

void bench_messages_prepare(struct bench_messages *messages)
{
    uint64_t random = 0;
    messages->filler = memory_zeroed(messages->size + FILLER_SHIFTS, 1);
    for (size_t i = 0; i < messages->size + FILLER_SHIFTS; i++)
        messages->filler[i] = (uint8_t)random_next(&random);
    if (!messages->keyed)
        return;
    messages->keys = memory_zeroed(messages->lanes, sizeof(*messages->keys));
    for (uint32_t lane = 0; lane < messages->lanes; lane++)
        snprintf(messages->keys[lane], sizeof(*messages->keys), "k-%010u", lane);
}

void bench_messages_free(struct bench_messages *messages)
{
    free(messages->filler);
    free(messages->keys);
}

static struct slice filler_of(const struct bench_messages *messages, uint64_t number)
{
    return (struct slice){messages->filler + number % FILLER_SHIFTS,
                          messages->size - BENCH_NUMBER_BYTES};
}

static struct slice key_of(const struct bench_messages *messages, uint64_t number)
{
    if (!messages->keyed)
        return (struct slice){0};
    return (struct slice){(uint8_t *)messages->keys[number % messages->lanes], BENCH_KEY_BYTES};
}

shardq_outgoing bench_message(const struct bench_messages *messages, uint64_t number, uint8_t *body)
{
    struct slice filler = filler_of(messages, number);
    struct slice key = key_of(messages, number);
    store_le(body, BENCH_NUMBER_BYTES, number);
    memcpy(body + BENCH_NUMBER_BYTES, filler.data, filler.size);
    return (shardq_outgoing){.body = {body, messages->size}, .key = {key.data, key.size}};
}

struct bench_check bench_check_start(const struct bench_messages *messages)
{
    return (struct bench_check){messages, 0, memory_zeroed(messages->lanes, sizeof(uint64_t))};
}

void bench_check_free(struct bench_check *check)
{
    free(check->passed_in_lane);
}

const char *bench_check_next(struct bench_check *check, const shardq_message *message)
{
    const struct bench_messages *sent = check->messages;
    const uint8_t *body = message->body.data;
    if (message->body.size != sent->size)
        return "has a size that was not sent";
    uint64_t number = load_le(body, BENCH_NUMBER_BYTES);
    struct slice filler = {body + BENCH_NUMBER_BYTES, sent->size - BENCH_NUMBER_BYTES};
    if (number >= sent->count || !slice_equal(filler, filler_of(sent, number)))
        return "has a body that was not sent";
    if (!slice_equal((struct slice){message->key.data, message->key.size}, key_of(sent, number)))
        return "has another key than it was sent with";

    uint64_t place = number / sent->lanes;
    uint64_t *expected = &check->passed_in_lane[number % sent->lanes];
    if (place != *expected)
        return place < *expected ? "came back twice" : "came back before an earlier one";
    /* Keyed messages come from one producer, so each has its number as its seq_id, but keys may
     * overtake each other. Other messages must come back in the order of their seq_ids. */
    if (message->seq != (sent->keyed ? number : check->passed) + 1)
        return "is out of sequence";
    ++*expected;
    check->passed++;
    return NULL;
}
