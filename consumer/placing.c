#include "consumer/placing.h"

enum {
    TURN_HASH_BITS = 40,
    EXPIRED_RECHECK_MS = 200,
};

#define TURN_ROUND (UINT64_C(1) << TURN_HASH_BITS)

/* ---- Keys */

static void pop_done(struct group *group, struct key_queue *key)
{
    uint32_t at = key->head;
    while (at < key->end) {
        uint64_t open = bitmap_next_absent(&group->done, key->messages[at].seq);
        if (open == key->messages[at].seq)
            break;
        while (at < key->end && key->messages[at].seq < open)
            at++;
    }
    keys_pop(&group->keys, key, at - key->head);
}

/* A key can be judged only with its oldest message in memory, and one of its leases if it has any.
 */
static bool needs_load(struct key_queue *key)
{
    struct line *line = key->line;
    line->wants_rows = line->next && (key->head == key->end || key_oldest(key) >= line->next);
    line->wants_leases = line->next_lease && !key->leased;
    return line->wants_rows || line->wants_leases;
}

void placing_place_key(struct partition_state *self, struct group *group, struct key_queue *key)
{
    pop_done(group, key);
    if (key->line && needs_load(key)) {
        keys_place(&group->keys, key, KEY_LOADING, 0);
        return;
    }
    if (key->head == key->end) {
        keys_remove(&group->keys, key);
        return;
    }
    uint64_t due_ms = 0;
    enum key_state state = key->leased
                               ? KEY_LEASED
                               : placing_obstacle(self, group, &key->messages[key->head], &due_ms);
    /* Nothing needs the leased keys in order, and a heap of equals costs nothing to keep. */
    keys_place(&group->keys, key, state,
               state == KEY_DELAYED  ? due_ms
               : state == KEY_LEASED ? 0
                                     : key_oldest(key));
}

static bool oldest_is_done(const struct group *group, const struct key_queue *key)
{
    return bitmap_has(&group->done, key_oldest(key));
}

static void touch_those_done(struct group *group, enum key_state state)
{
    VECTOR(struct key_queue *) found = {0};
    VECTOR_EACH (entry, &group->keys.heaps[state])
        if (oldest_is_done(group, OWNER_OF(entry->node, struct key_queue, node)))
            VECTOR_PUSH(&found, OWNER_OF(entry->node, struct key_queue, node));
    VECTOR_EACH (key, &found)
        keys_touch(&group->keys, *key);
    VECTOR_FREE(&found);
}

/* A change to a delivery marks its key as KEY_CHANGED at once. Any other change, such as the end of
 * a delay, is noticed only when the key comes to the top of its heap. */
static struct key_queue *next_misplaced(const struct partition_state *self,
                                        const struct group *group)
{
    struct key_queue *key = keys_first(&group->keys, KEY_CHANGED);
    if (key)
        return key;
    key = keys_first(&group->keys, KEY_DELAYED);
    if (key && key->node.key <= self->now.steady_ms)
        return key;
    key = keys_first(&group->keys, KEY_LEAVING);
    if (key && (oldest_is_done(group, key) || !placing_is_leaving(self, group, key_oldest(key))))
        return key;
    key = keys_first(&group->keys, KEY_READY);
    if (key && (oldest_is_done(group, key) || placing_is_leaving(self, group, key_oldest(key))))
        return key;
    return NULL;
}

/* ---- Tenants */

size_t placing_lease_allowance(const struct partition_state *self, const struct group *group,
                               struct tenant *tenant)
{
    uint32_t limit = self->settings->tenant_leases;
    if (!limit)
        return SIZE_MAX;
    if (tenant->held.count) {
        bitmap_intersect(&tenant->held, &group->sets[SET_LEASED]);
        bitmap_subtract(&tenant->held, &group->spilled->loaded);
    }
    return limit - lesser(limit, tenant->leased + tenant->held.count);
}

/* Tenants take turns in the order of their hashes, round after round. That order needs nothing to
 * be remembered of a tenant, so it is the same after a spill. */
uint64_t placing_next_turn(const struct tenant *tenant, uint64_t turn)
{
    uint64_t place = turn - turn % TURN_ROUND + (tenant->hash >> (64 - TURN_HASH_BITS));
    return place > turn ? place : place + TURN_ROUND;
}

static void place_tenant(struct partition_state *self, struct group *group, struct tenant *tenant)
{
    struct tenants *tenants = &group->keys.tenants;
    uint32_t rate = self->settings->tenant_rate;
    uint64_t oldest = placing_oldest_of(tenant);
    uint64_t free_at_ms;
    if (oldest == BITMAP_END && !tenant->keys)
        tenants_remove(tenants, tenant);
    else if (oldest == BITMAP_END)
        tenants_place(tenants, tenant, TENANT_IDLE, 0);
    else if (!placing_lease_allowance(self, group, tenant))
        tenants_place(tenants, tenant, TENANT_AT_LEASES, 0);
    else if (rate &&
             !tenants_rate_allowance(tenants, tenant->hash, rate, self->now.steady_ms, &free_at_ms))
        tenants_place(tenants, tenant, TENANT_AT_RATE, free_at_ms);
    else
        tenants_place(tenants, tenant, TENANT_READY,
                      self->settings->fair ? placing_next_turn(tenant, tenants->turn) : oldest);
}

static struct tenant *next_misplaced_tenant(const struct partition_state *self,
                                            const struct tenants *tenants)
{
    struct tenant *tenant = tenants_first(tenants, TENANT_CHANGED);
    if (tenant)
        return tenant;
    tenant = tenants_first(tenants, TENANT_AT_RATE);
    if (tenant && tenant->node.key <= self->now.steady_ms)
        return tenant;
    tenant = tenants_first(tenants, TENANT_READY);
    return tenant && self->settings->fair && tenant->node.key <= tenants->turn ? tenant : NULL;
}

static void refresh_tenants(struct partition_state *self, struct group *group)
{
    struct tenants *tenants = &group->keys.tenants;
    if (tenants->turn >= BITMAP_END) {
        tenants->turn %= TURN_ROUND;
        keys_touch_all(&group->keys);
    }
    for (struct key_queue *key; (key = keys_first(&group->keys, KEY_CHANGED));)
        placing_place_key(self, group, key);
    for (struct tenant *tenant; (tenant = next_misplaced_tenant(self, tenants));)
        place_tenant(self, group, tenant);
}

/* ---- Both */

/* A lease has ended on a message that is only in the pages. Its tenant and its key are not known
 * without reading it, so everything that waits for any lease looks again. */
static void follow_ended_lease(const struct partition_state *self, struct group *group)
{
    group->spilled->lease_ended = false;
    for (struct tenant *tenant; (tenant = tenants_first(&group->keys.tenants, TENANT_AT_LEASES));)
        tenants_touch(&group->keys.tenants, tenant);
    if (group->expired_held && !group->expired_recheck_ms)
        group->expired_recheck_ms = self->now.steady_ms + EXPIRED_RECHECK_MS;
}

void placing_refresh(struct partition_state *self, struct group *group)
{
    if (group->spilled && group->spilled->lease_ended)
        follow_ended_lease(self, group);
    if (group->recheck_delayed_keys)
        touch_those_done(group, KEY_DELAYED);
    if (group->recheck_leaving_keys)
        touch_those_done(group, KEY_LEAVING);
    group->recheck_delayed_keys = group->recheck_leaving_keys = false;
    for (struct key_queue *key; (key = next_misplaced(self, group));)
        placing_place_key(self, group, key);
    if (group->keys.tenants.by_hash)
        refresh_tenants(self, group);
}

void placing_refresh_all(struct partition_state *self, struct group *group)
{
    for (struct key_queue *key = group->keys.by_name; key; key = key->hh.next) {
        if (key->state == KEY_CHANGED || key->state == KEY_LOADING)
            continue;
        uint64_t due_ms;
        if (oldest_is_done(group, key) ||
            (!key->leased &&
             key->state != placing_obstacle(self, group, &key->messages[key->head], &due_ms)))
            keys_touch(&group->keys, key);
    }
    placing_refresh(self, group);
}
