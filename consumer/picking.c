#include "consumer/picking.h"

#include "consumer/placing.h"
#include "consumer/scan.h"

enum {
    /* An answer is in the order of seq_ids, so a quiet tenant's message comes last in it. An answer
     * that has one therefore ends with the round of turns in which it has reached this size. */
    FAIR_ANSWER_MESSAGES = 64,
};

struct picker {
    struct partition_state *state;
    struct group *group;
    struct picking *picking;
    struct selection *selection;
    size_t count;
    bool cut_short;
    struct range open;               /* not done */
    struct range run;                /* picked, and not yet in the selection's set */
    VECTOR(struct key_queue *) keys; /* those that it has visited */
    VECTOR(struct tenant *) tenants;
};

static bool is_full(const struct picker *picker)
{
    return picker->count + picking_hungry(picker->picking) >= picker->picking->max_count ||
           picker->selection->weight >= LIMIT_ANSWER_BYTES;
}

static void pick(struct picker *picker, const struct indexed_message *waiting)
{
    if (waiting->seq != picker->run.last + 1) {
        bitmap_add(&picker->selection->seqs, picker->run.first, picker->run.last);
        picker->run.first = waiting->seq;
    }
    picker->run.last = waiting->seq;
    picker->count++;
    picker->selection->weight += waiting->weight;
}

static bool is_done(struct picker *picker, uint64_t seq)
{
    if (seq < picker->open.first || seq > picker->open.last)
        picker->open = bitmap_gap(&picker->group->done, seq);
    return seq < picker->open.first;
}

/* Picks a key's messages up to `bound`. Gives the seq_id at which it may have more, or 0. */
static uint64_t pick_up_to(struct picker *picker, struct key_queue *key, uint64_t bound)
{
    uint64_t paged = line_next(key->line);
    for (; key->head + key->picked < key->end && !is_full(picker); key->picked++) {
        const struct indexed_message *waiting = &key->messages[key->head + key->picked];
        if (paged && waiting->seq >= paged)
            break;
        if (waiting->seq > bound)
            return waiting->seq;
        if (is_done(picker, waiting->seq))
            continue;
        uint64_t due_ms;
        if (placing_obstacle(picker->state, picker->group, waiting, &due_ms) != KEY_READY) {
            picker->picking->keyless_blocked |= !key_name(key).size;
            return 0;
        }
        pick(picker, waiting);
    }
    if (!paged || is_full(picker))
        return 0;
    if (paged <= bound)
        VECTOR_PUSH(&picker->picking->hungry_keys, key);
    return paged <= bound ? 0 : paged;
}

/* The key has been taken out of the ready ones. It goes back if it may have more. */
static void pick_from(struct picker *picker, struct key_queue *key, uint64_t bound)
{
    if (!key->picked)
        VECTOR_PUSH(&picker->keys, key);
    uint64_t next = pick_up_to(picker, key, bound);
    if (next)
        keys_place(&picker->group->keys, key, KEY_READY, next);
}

/* Nothing from `unread` on is picked, as an older message may turn out to be ready. */
static void pick_by_age(struct picker *picker, uint64_t unread)
{
    struct keys *keys = &picker->group->keys;
    for (struct key_queue *key;
         !is_full(picker) && (key = keys_first(keys, KEY_READY)) && key->node.key < unread;) {
        keys_touch(keys, key);
        const struct key_queue *rival =
            picker->picking->key_by_key ? NULL : keys_first(keys, KEY_READY);
        pick_from(picker, key, lesser(rival ? rival->node.key : BITMAP_END, unread - 1));
    }
}

static void visit_tenant(struct picker *picker, struct tenant *tenant)
{
    const struct partition_state *self = picker->state;
    uint32_t rate = self->settings->tenant_rate;
    tenant->visited = true;
    tenant->allowance = lesser(
        picker->picking->leasing ? placing_lease_allowance(self, picker->group, tenant) : SIZE_MAX,
        rate ? tenants_rate_allowance(&picker->group->keys.tenants, tenant->hash, rate,
                                      self->now.steady_ms, &(uint64_t){0})
             : SIZE_MAX);
    VECTOR_PUSH(&picker->tenants, tenant);
}

/* Picks at most one message. False if the tenant has no more to give in this selection. */
static bool take_turn(struct picker *picker, struct tenant *tenant)
{
    uint64_t oldest = placing_oldest_of(tenant);
    if (oldest == line_next(tenant->line)) {
        VECTOR_PUSH(&picker->picking->hungry_tenants, tenant);
        return false;
    }
    size_t before = picker->count;
    struct key_queue *key = OWNER_OF(heap_top(&tenant->ready), struct key_queue, tenant_node);
    keys_touch(&picker->group->keys, key);
    pick_from(picker, key, oldest);
    tenant->allowance -= picker->count - before;
    return tenant->allowance && placing_oldest_of(tenant) < BITMAP_END;
}

static void pick_by_tenant(struct picker *picker, uint64_t unread)
{
    struct tenants *tenants = &picker->group->keys.tenants;
    bool fair = picker->state->settings->fair;
    bool backlog = fair && state_depth(picker->state, picker->group) > picker->picking->max_count;
    bool one_has_run_out = false;
    for (struct tenant *tenant; !is_full(picker) &&
                                (tenant = tenants_first(tenants, TENANT_READY)) &&
                                (fair || tenant->node.key < unread);) {
        uint64_t turn = tenant->node.key;
        size_t before = picker->count;
        picker->cut_short =
            backlog && one_has_run_out && tenant->visited && before >= FAIR_ANSWER_MESSAGES;
        if (picker->cut_short)
            return;
        if (!tenant->visited)
            visit_tenant(picker, tenant);
        tenants_touch(tenants, tenant);
        bool has_more = tenant->allowance && take_turn(picker, tenant);
        if (fair && picker->count > before) {
            one_has_run_out |= placing_oldest_of(tenant) == BITMAP_END;
            picker->selection->turn = turn;
            turn = placing_next_turn(tenant, turn);
        }
        if (has_more)
            tenants_place(tenants, tenant, TENANT_READY, fair ? turn : placing_oldest_of(tenant));
    }
}

void picking_select(struct partition_state *self, struct group *group, struct picking *picking,
                    struct selection *selection)
{
    bitmap_free(&selection->seqs);
    *selection = (struct selection){.turn = group->keys.tenants.turn};
    picking->hungry_keys.count = picking->hungry_tenants.count = 0;
    const struct key_queue *keyless = keys_find(&group->keys, (struct slice){0});
    picking->keyless_blocked = keyless && keyless->state != KEY_READY;
    struct picker picker = {.state = self,
                            .group = group,
                            .picking = picking,
                            .selection = selection,
                            .open = {1, 0},
                            .run = {1, 0}};
    (group->layout.tenants ? pick_by_tenant : pick_by_age)(&picker, scan_first_unread(group));
    bitmap_add(&selection->seqs, picker.run.first, picker.run.last);
    selection->more = is_full(&picker) || picker.cut_short;
    VECTOR_EACH (key, &picker.keys) {
        (*key)->picked = 0;
        keys_touch(&group->keys, *key);
    }
    VECTOR_EACH (tenant, &picker.tenants) {
        (*tenant)->visited = false;
        tenants_touch(&group->keys.tenants, *tenant);
    }
    VECTOR_FREE(&picker.keys);
    VECTOR_FREE(&picker.tenants);
}

void picking_free(struct picking *picking)
{
    VECTOR_FREE(&picking->hungry_keys);
    VECTOR_FREE(&picking->hungry_tenants);
}
