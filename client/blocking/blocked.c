/* Listing the keys behind which messages wait. */
#include "proto/blocked.h"

#include "client/blocking/client.h"

enum {
    PAGE_KEYS = 10000,
};

/* shardq_blocked_key has a released layout, and cannot grow. So the last nack's reason is stored
 * just before the holder's name, where it is found even from a copy of the struct. */
struct described_holder {
    shardq_bytes last_nack;
    uint8_t name[];
};

struct listed_key {
    const Wire__BlockedKey *answer;
    uint32_t partition;
};

struct listing {
    shardq_client *client;
    const char *group;
    uint64_t max_count;
    bool worst_first;
    struct result_memory memory;
    struct buffer keys; /* of struct listed_key */
};

static size_t listed_count(const struct listing *listing)
{
    return listing->keys.size / sizeof(struct listed_key);
}

/* Adds one partition's keys. A released owner ignores worst_first, and answers in the order of
 * seq_ids. So only a page in another order is sure to have the worst keys, and after any other the
 * rest are listed too. */
static shardq_status list_partition(struct listing *listing, struct client_request where)
{
    Wire__ListBlocked list = WIRE__LIST_BLOCKED__INIT;
    list.worst_first = listing->worst_first && listing->max_count <= PAGE_KEYS;
    Wire__Request request = REQUEST_OF(LIST_BLOCKED, list_blocked, &list);
    request.group = binary_of_text(listing->group);
    where.request = &request;
    uint64_t most = listing->worst_first ? SHARDQ_ALL : listing->max_count;
    for (bool more = true; more && listed_count(listing) < most; list.worst_first = false) {
        list.max_count = (uint32_t)MIN(most - listed_count(listing), PAGE_KEYS);
        const struct client_result *result;
        shardq_status status = client_run(listing->client, where, &listing->memory, &result);
        if (status != SHARDQ_OK)
            return status;
        const Wire__BlockedKeys *page = result->answers->response->blocked;
        more = page->more && page->n_keys;
        for (size_t i = 0; i < page->n_keys; i++) {
            struct listed_key key = {page->keys[i], where.partition};
            if (!buffer_try_append(&listing->keys, &key, sizeof(key)))
                return client_out_of_memory(listing->client);
            more = more && key.answer->seq > list.after_seq;
            list.after_seq = key.answer->seq;
        }
    }
    return SHARDQ_OK;
}

static int compare_listed(const void *first, const void *second)
{
    const struct listed_key *a = first, *b = second;
    int order = blocked_compare(a->answer, b->answer);
    return order ? order : (int)a->partition - (int)b->partition;
}

/* Adds it to `memory->items`. Returns false when out of memory. */
static bool unpack_key(struct result_memory *memory, struct listed_key listed)
{
    const Wire__BlockedKey *from = listed.answer;
    struct described_holder *holder =
        arena_allocate(&memory->arena, sizeof(*holder) + from->holder.len);
    if (!holder)
        return false;
    holder->last_nack = bytes_of_binary(from->failure);
    if (from->holder.len)
        memcpy(holder->name, from->holder.data, from->holder.len);
    shardq_blocked_key key = {.key = bytes_of_binary(from->key),
                              .partition = listed.partition,
                              .seq = from->seq,
                              .deliveries = from->deliveries,
                              .waiting = from->waiting,
                              .reason = (shardq_blocked_reason)from->reason,
                              .holder = {holder->name, from->holder.len},
                              .free_in_ms = from->free_in_ms};
    return buffer_try_append(&memory->items, &key, sizeof(key));
}

static shardq_status list_queue(struct listing listing, const char *queue,
                                const shardq_blocked_key **keys, size_t *count)
{
    listing.max_count = listing.max_count ? listing.max_count : SHARDQ_ALL;
    struct client_request where = {.queue = queue, .pinned = true};
    shardq_status status = client_count_partitions(listing.client, queue, false, &where.partitions);
    for (; status == SHARDQ_OK && where.partition < where.partitions; where.partition++)
        status = list_partition(&listing, where);
    struct listed_key *listed = (struct listed_key *)listing.keys.data;
    size_t wanted = MIN(listed_count(&listing), listing.max_count);
    if (listing.worst_first && wanted)
        qsort(listed, listed_count(&listing), sizeof(*listed), compare_listed);
    for (size_t i = 0; status == SHARDQ_OK && i < wanted; i++)
        if (!unpack_key(&listing.memory, listed[i]))
            status = client_out_of_memory(listing.client);
    free(listed);
    *keys = (const shardq_blocked_key *)listing.memory.items.data;
    *count = status == SHARDQ_OK ? wanted : 0;
    return client_hand_over(listing.client, &listing.memory, status);
}

shardq_status shardq_queue_blocked(shardq_client *client, const char *queue, const char *group,
                                   uint64_t max_count, const shardq_blocked_key **keys,
                                   size_t *count)
{
    return list_queue((struct listing){client, group, max_count, .worst_first = false}, queue, keys,
                      count);
}

shardq_status shardq_queue_blocked_worst(shardq_client *client, const char *queue,
                                         const char *group, uint64_t max_count,
                                         const shardq_blocked_key **keys, size_t *count)
{
    return list_queue((struct listing){client, group, max_count, .worst_first = true}, queue, keys,
                      count);
}

shardq_bytes shardq_blocked_last_nack(const shardq_blocked_key *key)
{
    const struct described_holder *holder =
        (const void *)((const char *)key->holder.data - offsetof(struct described_holder, name));
    return holder->last_nack;
}
