/* A group's index: for each key, the messages that the scan has met and that are not done. It lives
 * only in memory. Every key is in exactly one heap, which says what its oldest message waits for.
 */
#pragma once

#include "base/bytes.h"
#include "base/heap.h"
#include "journal/env.h"

#include <uthash.h>

enum key_state {
    KEY_CHANGED, /* to be placed again */
    KEY_READY,
    KEY_LEASED,
    KEY_DELAYED, /* this heap is by steady_ms, the others by seq_id */
    KEY_SPENT,   /* out of deliveries */
    KEY_LEAVING, /* expired, or on its way to another queue */
    KEY_STATES,
};

/* It is kept small, since a million may wait behind one key. */
struct indexed_message {
    uint64_t seq;
    uint64_t due_ms : 42; /* steady; 0 without a delay */
    uint64_t weight : 22;
};

struct key_queue {
    UT_hash_handle hh;
    struct heap_node node;
    enum key_state state;
    uint32_t leased;
    /* The queue is messages[head] to messages[end - 1]. Done ones leave only from the head. */
    struct indexed_message *messages;
    uint32_t head, end, capacity;
    uint32_t picked; /* how far a selection has come */
    uint8_t name[];
};

struct keys {
    struct key_queue *by_name;
    struct heap heaps[KEY_STATES];
    size_t waiting;
    size_t bytes;
    struct coordinator_env *env; /* has the budget that they count towards */
};

/* Whether the budget lets this index grow. A part of it is reserved for small indexes, so a large
 * one cannot starve them. */
bool keys_have_room(const struct keys *keys);

struct key_queue *keys_find(const struct keys *keys, struct slice name);
/* A new key is KEY_CHANGED. */
struct key_queue *keys_find_or_add(struct keys *keys, struct slice name);
void keys_remove(struct keys *keys, struct key_queue *key);
void keys_clear(struct keys *keys);

void keys_push(struct keys *keys, struct key_queue *key, struct indexed_message waiting);
void keys_pop(struct keys *keys, struct key_queue *key, uint32_t count);

void keys_place(struct keys *keys, struct key_queue *key, enum key_state state, uint64_t order);
void keys_touch(struct keys *keys, struct key_queue *key);
void keys_touch_all(struct keys *keys);

static inline struct key_queue *keys_first(const struct keys *keys, enum key_state state)
{
    struct heap_node *top = heap_top(&keys->heaps[state]);
    return top ? OWNER_OF(top, struct key_queue, node) : NULL;
}

static inline struct slice key_name(const struct key_queue *key)
{
    return (struct slice){key->name, key->hh.keylen};
}

static inline uint64_t key_oldest(const struct key_queue *key)
{
    return key->messages[key->head].seq;
}
