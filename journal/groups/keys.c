#include "journal/groups/keys.h"

#include "base/ranges.h"

enum {
    KEY_OVERHEAD_BYTES = 72, /* the allocator's, and a share of the buckets and heaps */
    SHRINK_ABOVE = 64,
};

static size_t cost_of(const struct key_queue *key)
{
    return sizeof(struct key_queue) + KEY_OVERHEAD_BYTES + key_name(key).size +
           (key->line ? sizeof(struct line) : 0) + key->capacity * sizeof(struct indexed_message);
}

static void charge(struct keys *keys, size_t before, size_t after)
{
    keys->bytes += after - before;
    keys->env->index_bytes += after - before;
}

struct key_queue *keys_find(const struct keys *keys, struct slice name)
{
    const uint8_t *bytes = name.size ? name.data : (const uint8_t *)"";
    struct key_queue *key;
    HASH_FIND(hh, keys->by_name, bytes, name.size, key);
    return key;
}

struct key_queue *keys_add(struct keys *keys, struct slice name, struct line *line,
                           struct tenant *tenant)
{
    struct key_queue *key = memory_zeroed(1, sizeof(*key) + name.size);
    if (name.size)
        memcpy(key->name, name.data, name.size);
    key->line = line;
    key->tenant = tenant;
    if (tenant)
        tenant->keys++;
    HASH_ADD_KEYPTR(hh, keys->by_name, key->name, name.size, key);
    keys_place(keys, key, KEY_CHANGED, 0);
    charge(keys, 0, cost_of(key));
    return key;
}

void keys_remove(struct keys *keys, struct key_queue *key)
{
    keys->waiting -= key->end - key->head;
    charge(keys, cost_of(key), 0);
    heap_remove(&keys->heaps[key->state], &key->node);
    if (key->tenant) {
        heap_remove(&key->tenant->ready, &key->tenant_node);
        key->tenant->keys--;
        tenants_touch(&keys->tenants, key->tenant);
    }
    HASH_DEL(keys->by_name, key);
    if (key->line)
        keys->env->index_bytes -= key->line->charged_bytes;
    line_destroy(key->line);
    free(key->messages);
    free(key);
    for (size_t state = 0; !keys->by_name && state < KEY_STATES; state++)
        VECTOR_FREE(&keys->heaps[state]);
}

void keys_charge_rows(struct keys *keys, struct line *line)
{
    size_t bytes = line->rows.capacity * sizeof(*line->rows.items);
    keys->env->index_bytes += bytes - line->charged_bytes;
    line->charged_bytes = (uint32_t)bytes;
}

/* Emptying the heaps first saves keeping them in order meanwhile. */
void keys_clear(struct keys *keys)
{
    for (struct key_queue *key = keys->by_name; key; key = key->hh.next) {
        key->node.position = 0;
        key->tenant = NULL;
    }
    while (keys->by_name)
        keys_remove(keys, keys->by_name);
    tenants_clear(&keys->tenants);
}

/* Moves the messages into an array with half as much again to spare, behind them or in front. */
static void refit(struct keys *keys, struct key_queue *key, bool room_in_front)
{
    uint32_t count = key->end - key->head;
    uint32_t capacity = count + count / 2 + 1;
    uint32_t head = room_in_front ? capacity - count : 0;
    size_t before = cost_of(key);
    if (capacity > key->capacity)
        key->messages = memory_resize(key->messages, capacity * sizeof(struct indexed_message));
    if (head != key->head)
        memmove(key->messages + head, key->messages + key->head,
                count * sizeof(struct indexed_message));
    if (capacity < key->capacity)
        key->messages = memory_resize(key->messages, capacity * sizeof(struct indexed_message));
    key->head = head;
    key->end = head + count;
    key->capacity = capacity;
    charge(keys, before, cost_of(key));
}

/* Messages that come back from the pages belong near the front, so that is the side that moves. */
static void insert(struct keys *keys, struct key_queue *key, struct indexed_message waiting)
{
    if (!key->head)
        refit(keys, key, true);
    uint32_t at = --key->head;
    for (; key->messages[at + 1].seq < waiting.seq; at++)
        key->messages[at] = key->messages[at + 1];
    key->messages[at] = waiting;
    keys_touch(keys, key);
}

void keys_push(struct keys *keys, struct key_queue *key, struct indexed_message waiting)
{
    keys->waiting++;
    if (key->head < key->end && key->messages[key->end - 1].seq > waiting.seq) {
        insert(keys, key, waiting);
        return;
    }
    if (key->end == key->capacity)
        refit(keys, key, false);
    key->messages[key->end++] = waiting;
}

void keys_pop(struct keys *keys, struct key_queue *key, uint32_t count)
{
    key->head += count;
    keys->waiting -= count;
    if (key->capacity > SHRINK_ABOVE && key->end - key->head < key->capacity / 4)
        refit(keys, key, false);
}

void keys_place(struct keys *keys, struct key_queue *key, enum key_state state, uint64_t order)
{
    if (state != key->state)
        heap_remove(&keys->heaps[key->state], &key->node);
    key->state = state;
    heap_set(&keys->heaps[state], &key->node, order);
    if (!key->tenant || (state != KEY_READY && !key->tenant_node.position))
        return;
    if (state == KEY_READY)
        heap_set(&key->tenant->ready, &key->tenant_node, order);
    else
        heap_remove(&key->tenant->ready, &key->tenant_node);
    tenants_touch(&keys->tenants, key->tenant);
}

void keys_touch(struct keys *keys, struct key_queue *key)
{
    if (key->state != KEY_CHANGED && key->state != KEY_LOADING)
        keys_place(keys, key, KEY_CHANGED, 0);
}

void keys_touch_all(struct keys *keys)
{
    for (struct key_queue *key = keys->by_name; key; key = key->hh.next)
        keys_touch(keys, key);
    for (struct tenant *tenant = keys->tenants.by_hash; tenant; tenant = tenant->hh.next)
        tenants_touch(&keys->tenants, tenant);
}

void keys_count_lease(struct keys *keys, struct key_queue *key, int change)
{
    key->leased += (uint32_t)change;
    keys_touch(keys, key);
    if (key->tenant) {
        key->tenant->leased += (size_t)change;
        tenants_touch(&keys->tenants, key->tenant);
    }
}
