/* The roles that read: dequeue, peek, and a worker that is as unreliable as real ones. */
#include "base/random.h"
#include "tests/chaos/load/record.h"

#include <string.h>

enum {
    LEASE_MS = 1000,
    NACK_DELAY_MS = 300,
    LONG_POLL_MS = 200,
    POISON_ONE_IN = 50, /* these always fail, and so become dead letters */
};

enum settlement {
    ACK,
    NACK,
    NACK_WITH_DELAY,
    EXTEND,
};

typedef shardq_status take_call(shardq_client *, const char *, const shardq_take *,
                                shardq_messages *);

static bool take(struct chaos_load *load, const char *kind, take_call *call,
                 shardq_messages *messages)
{
    shardq_take request = {
        .group = load->group,
        .max_count = 1 + random_below(&load->random, load->max_count),
        .wait_ms = random_below(&load->random, 4) == 0 ? LONG_POLL_MS : 0,
    };
    shardq_client *client = load_client(load);
    if (call == shardq_receive) {
        client = load->client;
        request.lease_ms = LEASE_MS;
        if (request.max_count > LOAD_MAX_LEASED)
            request.max_count = LOAD_MAX_LEASED;
    }
    struct record record = record_begin(kind, client);
    record.max_count = request.max_count;
    record.duration_ms = request.lease_ms;
    shardq_status status = call(client, load->queue, &request, messages);
    if (status == SHARDQ_OK || status == SHARDQ_OUTCOME_UNKNOWN)
        record_taken(&record, messages);
    return record_end(&record, load, status);
}

bool load_dequeue(struct chaos_load *load)
{
    shardq_messages messages;
    return take(load, "dequeue", shardq_dequeue, &messages);
}

bool load_peek(struct chaos_load *load)
{
    shardq_messages messages;
    return take(load, "peek", shardq_peek, &messages);
}

static bool settle(struct chaos_load *load, enum settlement how, const struct leases *leases)
{
    if (leases->count == 0)
        return true;
    bool stale[LOAD_MAX_LEASED] = {false};
    shardq_receipt receipts[LOAD_MAX_LEASED];
    for (size_t i = 0; i < leases->count; i++)
        receipts[i] = leases->items[i].receipt;
    shardq_client *client = load_client(load);
    struct record record = record_begin(how == ACK      ? "ack"
                                        : how == EXTEND ? "extend"
                                                        : "nack",
                                        client);
    shardq_status status;
    if (how == ACK) {
        status = shardq_ack(client, load->queue, receipts, leases->count, stale);
    } else if (how == EXTEND) {
        record.duration_ms = 2 * LEASE_MS;
        status =
            shardq_extend(client, load->queue, receipts, leases->count, record.duration_ms, stale);
    } else {
        record.duration_ms = how == NACK_WITH_DELAY ? NACK_DELAY_MS : 0;
        status =
            shardq_nack(client, load->queue, receipts, leases->count, record.duration_ms, stale);
    }
    /* A nack that turns out stale after a lost answer is unknown however long the timeout. That is
     * how the checker takes any stale receipt. */
    bool in_doubt =
        status == SHARDQ_OUTCOME_UNKNOWN && strstr(shardq_error(client), "a receipt is stale");
    for (size_t i = 0; i < leases->count; i++)
        record_settled(&record, &leases->items[i], stale[i] || in_doubt);
    return record_end(&record, load, in_doubt ? SHARDQ_STALE : status);
}

/* Leaves the leases to lapse, and acks those that were abandoned before. */
static bool abandon(struct chaos_load *load, const struct leases *leases)
{
    struct leases late = load->abandoned;
    load->abandoned = *leases;
    return settle(load, ACK, &late);
}

bool load_work(struct chaos_load *load)
{
    shardq_messages messages;
    if (!take(load, "receive", shardq_receive, &messages))
        return false;
    struct leases done = {0};
    struct leases failed = {0};
    for (size_t i = 0; i < messages.count; i++) {
        const shardq_message *message = &messages.items[i];
        bool fails = message->seq % POISON_ONE_IN == 0 || random_below(&load->random, 20) == 0;
        struct leases *leases = fails ? &failed : &done;
        leases->items[leases->count++] = (struct lease){message->receipt, message->partition};
    }
    if (!settle(load, random_below(&load->random, 4) ? NACK : NACK_WITH_DELAY, &failed))
        return false;
    if (random_below(&load->random, 10) == 0 && !settle(load, EXTEND, &done))
        return false;
    return random_below(&load->random, 20) == 0 ? abandon(load, &done) : settle(load, ACK, &done);
}
