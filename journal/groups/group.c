#include "journal/groups/group.h"

#include "journal/seqs.h"

enum {
    DELIVERY_COST_BYTES = sizeof(struct delivery) + 48
};

uint64_t delay_end(uint64_t began_at_ms, uint64_t delay_ms, struct instant now)
{
    if (!delay_ms || began_at_ms + delay_ms <= now.wall_ms)
        return 0;
    return now.steady_ms + lesser(delay_ms, began_at_ms + delay_ms - now.wall_ms);
}

struct group *group_create(uint32_t id, const struct ranges *dropped, struct coordinator_env *env)
{
    struct group *group = NEW(struct group);
    group->id = id;
    group->keys.env = env;
    group->attempts.used_bytes = &env->index_bytes;
    group_seek(group, 0, dropped);
    return group;
}

uint64_t group_pointer(const struct group *group)
{
    return ranges_gap(&group->done, 1).first - 1;
}

struct delivery *group_look_up(const struct group *group, uint64_t seq)
{
    struct delivery *delivery;
    HASH_FIND(hh, group->deliveries, &seq, sizeof(seq), delivery);
    return delivery;
}

static void set_leased(struct group *group, struct delivery *delivery, bool leased)
{
    if (delivery->key) {
        delivery->key->leased += (uint32_t)leased - (uint32_t)delivery->leased;
        keys_touch(&group->keys, delivery->key);
        if (!delivery->key->leased && key_oldest(delivery->key) <= group->expired_held) {
            group->expired_held = key_oldest(delivery->key) - 1;
            group->may_have_expired = true;
        }
    }
    delivery->leased = leased;
    if (!leased)
        heap_remove(&group->leases, &delivery->timer);
}

static void let_go(struct group *group, struct holder *holder, uint64_t token)
{
    if (!holder || --holder->references)
        return;
    attempts_remove(&group->attempts, holder->attempt, token);
    free(holder);
}

static void forget(struct group *group, struct delivery *delivery)
{
    set_leased(group, delivery, false);
    let_go(group, delivery->holder, delivery->token);
    HASH_DEL(group->deliveries, delivery);
    free(delivery);
    group->keys.env->index_bytes -= DELIVERY_COST_BYTES;
    if (!group->deliveries) {
        group->highest_delivered = 0;
        VECTOR_FREE(&group->leases);
    }
}

static struct delivery *find_or_add(struct group *group, uint64_t seq)
{
    struct delivery *delivery = group_delivery(group, seq);
    if (delivery)
        return delivery;
    delivery = NEW(struct delivery);
    delivery->seq = seq;
    HASH_ADD(hh, group->deliveries, seq, sizeof(seq), delivery);
    group->highest_delivered = greater(group->highest_delivered, seq);
    group->keys.env->index_bytes += DELIVERY_COST_BYTES;
    return delivery;
}

static void start_lease(struct group *group, struct delivery *delivery, uint32_t lease_ms,
                        struct instant now)
{
    delivery->duration_ms = lease_ms;
    heap_set(&group->leases, &delivery->timer, now.steady_ms + lease_ms);
}

void group_lease(struct group *group, const struct ranges *seqs, struct lease_terms terms,
                 struct instant now)
{
    struct holder *holder = memory_zeroed(1, sizeof(*holder) + terms.holder.size);
    holder->references = 1;
    holder->attempt = terms.attempt;
    attempts_add(&group->attempts, terms.attempt, terms.token, seqs);
    holder->size = (uint32_t)terms.holder.size;
    if (holder->size)
        memcpy(holder->name, terms.holder.data, holder->size);
    for (struct seq_cursor at = {.set = seqs}; seqs_next(&at);) {
        struct delivery *delivery = find_or_add(group, at.seq);
        if (!delivery->holder)
            delivery->first_at_ms = terms.first_at_ms;
        let_go(group, delivery->holder, delivery->token);
        delivery->token = terms.token;
        delivery->count = terms.count ? terms.count : delivery->count + 1;
        delivery->holder = holder;
        holder->references++;
        set_leased(group, delivery, true);
        start_lease(group, delivery, terms.lease_ms, now);
    }
    let_go(group, holder, terms.token);
}

void group_extend(struct group *group, const struct ranges *seqs, uint32_t lease_ms,
                  struct instant now)
{
    for (struct seq_cursor at = {.set = seqs}; seqs_next(&at);) {
        struct delivery *delivery = group_delivery(group, at.seq);
        if (delivery && delivery->leased)
            start_lease(group, delivery, lease_ms, now);
    }
}

void group_restart_leases(struct group *group, struct instant now)
{
    for (struct delivery *delivery = group->deliveries; delivery; delivery = delivery->hh.next)
        if (delivery->leased)
            start_lease(group, delivery, delivery->duration_ms, now);
}

void group_release(struct group *group, const struct ranges *seqs, uint64_t delay_ms,
                   uint64_t released_at_ms, struct instant now)
{
    uint64_t due_ms = delay_end(released_at_ms, delay_ms, now);
    for (struct seq_cursor at = {.set = seqs}; seqs_next(&at);) {
        struct delivery *delivery = group_delivery(group, at.seq);
        if (!delivery)
            continue;
        /* After its lease has lapsed, a take may have chosen the message. It must choose again. */
        if (!delivery->leased)
            group->taker = NULL;
        set_leased(group, delivery, false);
        delivery->duration_ms = delay_ms;
        delivery->released_at_ms = released_at_ms;
        delivery->timer.key = due_ms;
    }
    group->latest_due_ms = greater(group->latest_due_ms, due_ms);
    group->may_have_expired = true;
}

/* It walks the range or the deliveries, whichever is smaller. */
static void forget_range(struct group *group, struct range range)
{
    struct delivery *delivery;
    if (range.last - range.first < HASH_COUNT(group->deliveries)) {
        for (uint64_t seq = range.first; seq <= range.last; seq++) {
            delivery = group_delivery(group, seq);
            if (delivery)
                forget(group, delivery);
        }
        return;
    }
    struct delivery *next;
    HASH_ITER (hh, group->deliveries, delivery, next)
        if (delivery->seq >= range.first && delivery->seq <= range.last)
            forget(group, delivery);
}

void group_finish(struct group *group, const struct ranges *seqs)
{
    seqs_add(&group->done, seqs);
    VECTOR_EACH (range, seqs) {
        ranges_remove(&group->redrive, range->first, range->last);
        forget_range(group, *range);
    }
}

static void clear(struct group *group)
{
    while (group->deliveries)
        forget(group, group->deliveries);
    keys_clear(&group->keys);
    ranges_free(&group->done);
    ranges_free(&group->redrive);
}

void group_seek(struct group *group, uint64_t seq, const struct ranges *dropped)
{
    clear(group);
    seqs_add(&group->done, dropped);
    ranges_add(&group->done, 1, seq);
    group->scanned = group->expired_held = 0;
    group->seeks++;
    group->taker = NULL;
    group->may_have_expired = true;
}

void group_destroy(struct group *group)
{
    clear(group);
    VECTOR_FREE(&group->redrives);
    free(group);
}

void group_attach(struct group *group, uint64_t seq, struct key_queue *key)
{
    struct delivery *delivery = group_delivery(group, seq);
    if (!delivery || delivery->key)
        return;
    delivery->key = key;
    key->leased += delivery->leased;
    keys_touch(&group->keys, key);
}
