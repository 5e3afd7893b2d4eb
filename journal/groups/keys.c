#include "journal/groups/keys.h"

#include "base/ranges.h"

enum {
    KEY_OVERHEAD_BYTES = 64, /* the allocator's, and a share of the buckets and heaps */
    SHRINK_ABOVE = 64,
    /* A quarter of the node's budget is kept for groups that have less than a share of it. */
    RESERVE_DIVISOR = 4,
    SHARE_DIVISOR = 64,
    GUARANTEED_MESSAGES = 256, /* what a group may index when even that is spent */
};

static size_t cost_of(struct slice name)
{
    return sizeof(struct key_queue) + KEY_OVERHEAD_BYTES + name.size;
}

static void charge(struct keys *keys, size_t before, size_t after)
{
    struct coordinator_env *env = keys->env;
    size_t share = env->index_limit_bytes / SHARE_DIVISOR;
    size_t counted = lesser(keys->bytes, share);
    keys->bytes += after - before;
    env->index_share_bytes += lesser(keys->bytes, share) - counted;
    env->index_bytes += after - before;
}

bool keys_have_room(const struct keys *keys)
{
    const struct coordinator_env *env = keys->env;
    size_t reserve = env->index_limit_bytes / RESERVE_DIVISOR;
    return env->index_bytes < env->index_limit_bytes - reserve ||
           (keys->bytes < env->index_limit_bytes / SHARE_DIVISOR &&
            env->index_share_bytes < reserve) ||
           keys->waiting < GUARANTEED_MESSAGES;
}

struct key_queue *keys_find(const struct keys *keys, struct slice name)
{
    const uint8_t *bytes = name.size ? name.data : (const uint8_t *)"";
    struct key_queue *key;
    HASH_FIND(hh, keys->by_name, bytes, name.size, key);
    return key;
}

struct key_queue *keys_find_or_add(struct keys *keys, struct slice name)
{
    struct key_queue *key = keys_find(keys, name);
    if (key)
        return key;
    key = memory_zeroed(1, sizeof(*key) + name.size);
    if (name.size)
        memcpy(key->name, name.data, name.size);
    HASH_ADD_KEYPTR(hh, keys->by_name, key->name, name.size, key);
    keys_place(keys, key, KEY_CHANGED, 0);
    charge(keys, 0, cost_of(name));
    return key;
}

void keys_remove(struct keys *keys, struct key_queue *key)
{
    keys->waiting -= key->end - key->head;
    charge(keys, cost_of(key_name(key)) + key->capacity * sizeof(struct indexed_message), 0);
    heap_remove(&keys->heaps[key->state], &key->node);
    HASH_DEL(keys->by_name, key);
    free(key->messages);
    free(key);
    for (size_t state = 0; !keys->by_name && state < KEY_STATES; state++)
        VECTOR_FREE(&keys->heaps[state]);
}

void keys_clear(struct keys *keys)
{
    while (keys->by_name)
        keys_remove(keys, keys->by_name);
}

/* Moves the messages to the front of an array with half as much again to spare. */
static void refit(struct keys *keys, struct key_queue *key)
{
    uint32_t count = key->end - key->head;
    uint32_t capacity = count + count / 2 + 1;
    if (key->head)
        memmove(key->messages, key->messages + key->head, count * sizeof(struct indexed_message));
    key->messages = memory_resize(key->messages, capacity * sizeof(struct indexed_message));
    charge(keys, key->capacity * sizeof(struct indexed_message),
           capacity * sizeof(struct indexed_message));
    key->head = 0;
    key->end = count;
    key->capacity = capacity;
}

void keys_push(struct keys *keys, struct key_queue *key, struct indexed_message waiting)
{
    if (key->end == key->capacity)
        refit(keys, key);
    key->messages[key->end++] = waiting;
    keys->waiting++;
}

void keys_pop(struct keys *keys, struct key_queue *key, uint32_t count)
{
    key->head += count;
    keys->waiting -= count;
    if (key->capacity > SHRINK_ABOVE && key->end - key->head < key->capacity / 4)
        refit(keys, key);
}

void keys_place(struct keys *keys, struct key_queue *key, enum key_state state, uint64_t order)
{
    if (state != key->state)
        heap_remove(&keys->heaps[key->state], &key->node);
    key->state = state;
    heap_set(&keys->heaps[state], &key->node, order);
}

void keys_touch(struct keys *keys, struct key_queue *key)
{
    if (key->state != KEY_CHANGED)
        keys_place(keys, key, KEY_CHANGED, 0);
}

void keys_touch_all(struct keys *keys)
{
    for (struct key_queue *key = keys->by_name; key; key = key->hh.next)
        keys_touch(keys, key);
}
