#include "journal/groups/group.h"

#include "base/random.h"

enum {
    DELIVERY_COST_BYTES = sizeof(struct delivery) + 56
};

uint64_t delay_end(uint64_t began_at_ms, uint64_t delay_ms, struct instant now)
{
    if (!delay_ms || began_at_ms + delay_ms <= now.wall_ms)
        return 0;
    return now.steady_ms + lesser(delay_ms, began_at_ms + delay_ms - now.wall_ms);
}

struct group *group_create(uint32_t id, const struct bitmap *dropped, struct coordinator_env *env)
{
    struct group *group = NEW(struct group);
    group->id = id;
    group->keys.env = group->keys.tenants.env = env;
    group->attempts.used_bytes = &env->index_bytes;
    group_seek(group, 0, dropped);
    return group;
}

uint64_t group_pointer(const struct group *group)
{
    return bitmap_next_absent(&group->done, 1) - 1;
}

/* Neighbouring seq_ids get neighbouring buckets, which spares the processor's cache. */
static unsigned hash_of(uint64_t seq)
{
    uint64_t stretch = seq >> 6;
    return (unsigned)(random_next(&stretch) + seq);
}

struct delivery *group_look_up(const struct group *group, uint64_t seq)
{
    struct delivery *delivery;
    HASH_FIND_BYHASHVALUE(hh, group->deliveries, &seq, sizeof(seq), hash_of(seq), delivery);
    return delivery;
}

struct bitmap group_unloaded(const struct group *group, const struct bitmap *seqs)
{
    if (bitmap_next(seqs, 0) > group_listed(group))
        return (struct bitmap){0};
    struct bitmap unloaded = bitmap_copy(seqs);
    bitmap_remove(&unloaded, group->spilled->listed + 1, BITMAP_END);
    bitmap_subtract(&unloaded, &group->spilled->loaded);
    return unloaded;
}

size_t group_delivery_bytes(const struct group *group)
{
    return (size_t)HASH_COUNT(group->deliveries) * DELIVERY_COST_BYTES + group->reason_bytes;
}

size_t group_bytes(const struct group *group)
{
    return group->keys.bytes + group->keys.tenants.bytes + group_delivery_bytes(group);
}

void recall_clear(struct recall *recall)
{
    bitmap_free(&recall->asked);
    VECTOR_FREE(&recall->searches);
    VECTOR_FREE(&recall->found);
    buffer_free(&recall->data);
}

/* ---- Deliveries */

static void set_leased(struct group *group, struct delivery *delivery, bool leased)
{
    if (delivery->key) {
        keys_count_lease(&group->keys, delivery->key, (int)leased - (int)delivery->leased);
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

/* Each delivery is charged for a reason that it shares, because a spill writes it for each. */
static void replace_reason(struct group *group, struct delivery *delivery, struct reason *reason)
{
    struct reason *old = delivery->reason;
    size_t growth = (size_t)(reason ? reason->size : 0) - (old ? old->size : 0);
    group->reason_bytes += growth;
    group->keys.env->index_bytes += growth;
    delivery->reason = reason;
    if (reason)
        reason->references++;
    if (old && !--old->references)
        free(old);
}

void group_set_reason(struct group *group, const struct bitmap *seqs, struct slice text)
{
    if (!text.size && !group->reason_bytes)
        return;
    struct reason *reason = NULL;
    BITMAP_EACH (seq, seqs) {
        struct delivery *delivery = group_delivery(group, seq);
        if (delivery && text.size && !reason) {
            reason = memory_zeroed(1, sizeof(*reason) + text.size);
            reason->size = (uint32_t)text.size;
            memcpy(reason->text, text.data, text.size);
        }
        if (delivery)
            replace_reason(group, delivery, reason);
    }
}

static void forget(struct group *group, struct delivery *delivery)
{
    if (delivery->reason)
        replace_reason(group, delivery, NULL);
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
    HASH_ADD_BYHASHVALUE(hh, group->deliveries, seq, sizeof(seq), hash_of(seq), delivery);
    group->highest_delivered = greater(group->highest_delivered, seq);
    group->keys.env->index_bytes += DELIVERY_COST_BYTES;
    return delivery;
}

static void start_lease(struct group *group, struct delivery *delivery, uint64_t lease_ms,
                        struct instant now)
{
    delivery->duration_ms = lease_ms;
    heap_set(&group->leases, &delivery->timer, now.steady_ms + lease_ms);
}

void group_lease(struct group *group, const struct bitmap *seqs, struct lease_terms terms,
                 struct instant now)
{
    struct holder *holder = memory_zeroed(1, sizeof(*holder) + terms.holder.size);
    holder->references = 1;
    holder->attempt = terms.attempt;
    attempts_add(&group->attempts, terms.attempt, terms.token, seqs);
    holder->size = (uint32_t)terms.holder.size;
    if (holder->size)
        memcpy(holder->name, terms.holder.data, holder->size);
    BITMAP_EACH (seq, seqs) {
        struct delivery *delivery = find_or_add(group, seq);
        /* A take may have chosen a message whose lease is now renewed. It must choose again. */
        if (terms.count && terms.lease_ms && delivery->holder && !delivery->leased)
            group->taker = NULL;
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
    /* A lease without a length only restores deliveries, and their release follows at once. */
    if (terms.lease_ms)
        bitmap_unite(&group->sets[SET_LEASED], seqs);
    bitmap_subtract(&group->sets[SET_PAGED], seqs);
    bitmap_subtract(&group->sets[SET_DELAYED], seqs);
    for (enum group_set set = SET_STUCK; !terms.count && set <= SET_SPENT; set++)
        bitmap_subtract(&group->sets[set], seqs);
}

void group_extend(struct group *group, const struct bitmap *seqs, uint64_t lease_ms,
                  struct instant now)
{
    BITMAP_EACH (seq, seqs) {
        struct delivery *delivery = group_delivery(group, seq);
        if (delivery && delivery->leased)
            start_lease(group, delivery, lease_ms, now);
    }
}

/* Something that is not in memory may have been waiting for these leases. */
static void note_leases_ending(struct group *group, const struct bitmap *seqs)
{
    if (group->spilled && bitmap_overlaps(seqs, &group->sets[SET_LEASED])) {
        struct bitmap unloaded = group_unloaded(group, seqs);
        group->spilled->lease_ended |= unloaded.count > 0;
        group->spilled->resting_until_ms = 0;
        bitmap_free(&unloaded);
    }
    bitmap_subtract(&group->sets[SET_LEASED], seqs);
}

void group_release(struct group *group, const struct bitmap *seqs, uint64_t delay_ms,
                   uint64_t released_at_ms, struct instant now)
{
    uint64_t due_ms = delay_end(released_at_ms, delay_ms, now);
    BITMAP_EACH (seq, seqs) {
        struct delivery *delivery = group_delivery(group, seq);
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
    note_leases_ending(group, seqs);
    group_remove_from_set(group, SET_PARKED, seqs);
    if (group->expired_swept)
        bitmap_unite(&group->released, seqs);
    group->latest_due_ms = greater(group->latest_due_ms, due_ms);
    group->may_have_expired = true;
}

/* It walks the set or the deliveries, whichever is smaller. */
static void forget_all_of(struct group *group, const struct bitmap *seqs)
{
    struct delivery *delivery;
    if (seqs->count <= HASH_COUNT(group->deliveries)) {
        BITMAP_EACH (seq, seqs) {
            delivery = group_delivery(group, seq);
            if (delivery)
                forget(group, delivery);
        }
        return;
    }
    struct delivery *next;
    HASH_ITER (hh, group->deliveries, delivery, next)
        if (bitmap_has(seqs, delivery->seq))
            forget(group, delivery);
}

static void note_done_in_spilled(struct group *group, const struct bitmap *seqs)
{
    struct spilled *spilled = group->spilled;
    for (enum group_set set = SET_PAGED; set < SET_ANCHORS; set++)
        bitmap_subtract(&group->sets[set], seqs);
    for (enum group_set set = SET_ANCHORS; set < GROUP_SETS; set++) {
        struct bitmap ghosts = bitmap_common(seqs, &group->sets[set]);
        bitmap_unite(&spilled->ghosts, &ghosts);
        bitmap_free(&ghosts);
    }
    bitmap_subtract(&spilled->loaded, seqs);
    bitmap_subtract(&spilled->woken, seqs);
    bitmap_subtract(&spilled->urgent, seqs);
}

void group_finish(struct group *group, const struct bitmap *seqs)
{
    bitmap_unite(&group->done, seqs);
    bitmap_subtract(&group->redrive, seqs);
    bitmap_subtract(&group->rejected, seqs);
    note_leases_ending(group, seqs);
    forget_all_of(group, seqs);
    if (group->spilled)
        note_done_in_spilled(group, seqs);
}

/* ---- What has left memory */

struct spilled *group_spilled(struct group *group)
{
    if (!group->spilled)
        group->spilled = NEW(struct spilled);
    return group->spilled;
}

void group_add_to_set(struct group *group, enum group_set set, const struct bitmap *seqs)
{
    struct spilled *spilled = group_spilled(group);
    bitmap_unite(&group->sets[set], seqs);
    if (set == SET_PARKED)
        bitmap_subtract(&spilled->woken, seqs);
    if (set == SET_PAGED)
        forget_all_of(group, seqs);
}

void group_remove_from_set(struct group *group, enum group_set set, const struct bitmap *seqs)
{
    if (!group->sets[set].count)
        return;
    if (set == SET_PARKED) {
        struct bitmap woken = bitmap_common(seqs, &group->sets[set]);
        bitmap_unite(&group->spilled->woken, &woken);
        bitmap_subtract(&group->sets[SET_BACKLOG], &woken);
        bitmap_free(&woken);
    }
    bitmap_subtract(&group->sets[set], seqs);
}

static void empty_index(struct group *group)
{
    for (struct delivery *delivery = group->deliveries; delivery; delivery = delivery->hh.next)
        delivery->key = NULL;
    keys_clear(&group->keys);
}

void group_note_spill(struct group *group, uint64_t listed)
{
    struct spilled *spilled = group_spilled(group);
    empty_index(group);
    spilled->listed = listed;
    bitmap_free(&spilled->loaded);
}

/* The count of pagings goes on, by two so that every recall that is under way begins again. */
static void clear_spilled(struct spilled *spilled)
{
    struct bitmap *const sets[] = {
        &spilled->loaded,  &spilled->woken,        &spilled->urgent,
        &spilled->ghosts,  &spilled->used_anchors, &spilled->used_bookmarks,
        &spilled->resting, &spilled->last_paged,   &spilled->timers.to_recall};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        bitmap_free(sets[i]);
    recall_clear(&spilled->recall);
    recall_clear(&spilled->timers.recall);
    *spilled = (struct spilled){.pagings = spilled->pagings + 2};
}

void group_reset_index(struct group *group)
{
    empty_index(group);
    for (enum group_set set = SET_PARKED; set < GROUP_SETS; set++)
        bitmap_free(&group->sets[set]);
    if (group->spilled)
        clear_spilled(group->spilled);
    group->scanned = group->expired_held = 0;
    group->taker = NULL;
    group->may_have_expired = true;
}

void group_resume(struct group *group, struct instant now)
{
    struct bitmap delivered = {0};
    for (struct delivery *delivery = group->deliveries; delivery; delivery = delivery->hh.next) {
        if (delivery->leased)
            start_lease(group, delivery, delivery->duration_ms, now);
        if (delivery->seq <= group_listed(group))
            bitmap_add_one(&delivered, delivery->seq);
    }
    struct spilled *spilled = group->spilled;
    if (!spilled)
        return;
    struct spilled durable = {.listed = spilled->listed};
    clear_spilled(spilled);
    *spilled = durable;
    group->scanned = spilled->listed;
    spilled->woken = bitmap_absent(&group->done, 1, spilled->listed, UINT64_MAX);
    bitmap_subtract(&spilled->woken, &group->sets[SET_PARKED]);
    /* A lease since the last spill is in no page, so its key is known only by reading it. */
    spilled->urgent = bitmap_common(&delivered, &spilled->woken);
    spilled->ghosts = bitmap_common(&group->sets[SET_ANCHORS], &group->done);
    bitmap_unite(&spilled->ghosts, &group->sets[SET_BOOKMARKS]);
    bitmap_free(&delivered);
}

/* ---- The whole group */

static void clear(struct group *group)
{
    group_reset_index(group);
    while (group->deliveries)
        forget(group, group->deliveries);
    struct bitmap *const sets[] = {
        &group->sets[SET_LEASED], &group->sets[SET_PAGED], &group->done,    &group->moved,
        &group->rejected,         &group->redrive,         &group->released};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        bitmap_free(sets[i]);
}

void group_seek(struct group *group, uint64_t seq, const struct bitmap *dropped)
{
    clear(group);
    bitmap_unite(&group->done, dropped);
    bitmap_add(&group->done, 1, seq);
    group->expired_swept = group->moved_exact_after = 0;
    group->seeks++;
}

void group_destroy(struct group *group)
{
    clear(group);
    tenants_forget_paid(&group->keys.tenants, UINT64_MAX);
    VECTOR_FREE(&group->redrives);
    buffer_free(&group->commit.metadata);
    free(group->spilled);
    free(group);
}

void group_attach(struct group *group, uint64_t seq, struct key_queue *key)
{
    struct delivery *delivery = group_delivery(group, seq);
    if (!delivery || delivery->key)
        return;
    delivery->key = key;
    keys_count_lease(&group->keys, key, delivery->leased);
}
