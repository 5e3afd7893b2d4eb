/* The part of a group's index that is in memory: for each key, messages that have been read and are
 * not done. Every key is in exactly one heap, which says what its oldest message waits for. */
#pragma once

#include "journal/groups/tenants.h"

#include <uthash.h>

enum key_state {
    KEY_CHANGED, /* to be placed again */
    KEY_READY,
    KEY_LEASED,
    KEY_DELAYED, /* this heap is by steady_ms, and most others by seq_id */
    KEY_SPENT,   /* out of deliveries */
    KEY_LEAVING, /* expired, or on its way to another queue */
    KEY_LOADING, /* what the pages say of it is being read */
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
    uint32_t picked;       /* how far a selection has come */
    struct line *line;     /* NULL if all its messages are here */
    struct tenant *tenant; /* NULL unless the queue has tenant settings */
    struct heap_node tenant_node;
    uint8_t name[];
};

struct keys {
    struct key_queue *by_name;
    struct heap heaps[KEY_STATES];
    struct tenants tenants;
    size_t waiting;
    size_t bytes;
    struct coordinator_env *env; /* has the budget that they count towards */
};

struct key_queue *keys_find(const struct keys *keys, struct slice name);
/* A new key is KEY_CHANGED. It takes `line`, which like `tenant` may be NULL. */
struct key_queue *keys_add(struct keys *keys, struct slice name, struct line *line,
                           struct tenant *tenant);
void keys_remove(struct keys *keys, struct key_queue *key);
void keys_clear(struct keys *keys);
/* The rows that a key's line keeps count towards the node's budget. They are not among `bytes`,
 * because a spill has no work with them. */
void keys_charge_rows(struct keys *keys, struct line *line);

/* In its place by seq_id. */
void keys_push(struct keys *keys, struct key_queue *key, struct indexed_message waiting);
void keys_pop(struct keys *keys, struct key_queue *key, uint32_t count);

void keys_place(struct keys *keys, struct key_queue *key, enum key_state state, uint64_t order);
void keys_touch(struct keys *keys, struct key_queue *key);
void keys_touch_all(struct keys *keys);
void keys_count_lease(struct keys *keys, struct key_queue *key, int change);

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
