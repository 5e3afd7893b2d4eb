#include "consumer/order.h"

#include "consumer/lines.h"
#include "consumer/pacing.h"
#include "consumer/placing.h"
#include "consumer/spill.h"
#include "consumer/timers.h"
#include "journal/changes.h"

enum {
    SCAN_AHEAD_MS = 100,    /* after this long without a take, the scan goes ahead by itself */
    IDLE_MS = 1000,         /* and after this long, the index may lose its memory to others */
    HOLDER_CHECK_MS = 5000, /* how often a large index looks whether others need its memory */
    KEY_LOOKAHEAD = 4096,
    UNCOMMITTED_ROUNDS = 128, /* a spill waits while the journal is so far behind */
};

/* ---- Keeping the index sound */

static void reset(struct partition_state *self, struct group *group)
{
    if (group->spilled)
        change_record(self, &(Journal__Change)CHANGE(INDEX_RESET, .group = group->id));
    else
        group_reset_index(group);
}

static bool has_damaged_index(const struct partition_state *self, const struct group *group)
{
    VECTOR_EACH (table, &self->pages.tables)
        if ((*table)->damaged && (*table)->name.kind <= TABLE(TIMERS) &&
            (*table)->name.group == group->id)
            return true;
    return false;
}

static void follow_settings(struct partition_state *self, struct group *group)
{
    const Wire__Settings *settings = self->settings;
    struct layout was = group->layout;
    struct layout layout = {state_has_tenants(self), settings->tenant_leases > 0,
                            settings->max_deliveries, settings->ttl_ms};
    group->layout = layout;
    if (layout.tenants != was.tenants || layout.tenant_leases != was.tenant_leases ||
        has_damaged_index(self, group)) {
        reset(self, group);
    } else if (group_listed(group) &&
               (layout.max_deliveries != was.max_deliveries || layout.ttl_ms != was.ttl_ms)) {
        Journal__Layout encoded = layout_encode(layout);
        change_record(self,
                      &(Journal__Change)CHANGE(LAYOUT_SET, .group = group->id, .layout = &encoded));
        change_remove_from_set(self, group, SET_PARKED, &group->sets[SET_STUCK]);
        change_remove_from_set(self, group, SET_STUCK, &group->sets[SET_STUCK]);
    }
}

/* Finishes the loads of lines, and reads what they summon. */
static enum finding settle(struct partition_state *self, struct group *group)
{
    placing_refresh(self, group);
    while (group->spilled) {
        enum finding finding = scan_urgent(self, group);
        placing_refresh(self, group);
        bool loaded = lines_load(self, group, scan_index_is_full(self, group));
        if (finding == FOUND && group->spilled->urgent.count)
            continue;
        if (!loaded && has_damaged_index(self, group))
            state_wake(self, self->now.steady_ms);
        if (finding != FOUND || !loaded)
            return finding != FOUND ? finding : FIND_WAITING;
        if (!lines_conclude(self, group))
            break;
        placing_refresh(self, group);
    }
    return FOUND;
}

/* A spill takes away what anybody has had read into the index, so they would undo each other's work
 * for ever. A taker comes first, then any other selection, then a transfer, and then the rest,
 * which have no `asker`. */
static bool may_spill(const struct group *group, const void *asker)
{
    if (group->taker)
        return group->taker == asker;
    return asker || !(group->choosing.steps_to_wait || group->planning);
}

static enum finding make_room(struct partition_state *self, struct group *group, const void *asker)
{
    if (!may_spill(group, asker) || log_uncommitted_bytes(self->journal.log) >
                                        (size_t)UNCOMMITTED_ROUNDS * self->env->round_bytes)
        return FIND_WAITING;
    placing_refresh_all(self, group);
    enum finding finding = settle(self, group);
    if (finding == FOUND)
        spill_group(self, group);
    return finding;
}

/* Scans the new messages up to `last`. Where it cannot spill, it stops when memory is full, unless
 * it `must` go on. */
static enum finding scan_to(struct partition_state *self, struct group *group, uint64_t last,
                            const void *asker, bool must)
{
    bool may_page = budget_may_page(self->env);
    enum finding finding;
    while ((finding = settle(self, group)) == FOUND && group->scanned < last) {
        if (!scan_index_is_full(self, group) || (must && !may_page))
            finding = scan_new(
                self, group,
                &(struct scan){.last = last, .wanted = SIZE_MAX, .past_memory = !may_page && must});
        else if (may_page)
            finding = make_room(self, group, asker);
        else
            break;
        if (finding != FOUND)
            break;
    }
    return finding;
}

static enum finding catch_up(struct partition_state *self, struct group *group, const void *asker)
{
    follow_settings(self, group);
    return scan_to(self, group,
                   greater(group->highest_delivered, bitmap_last(&group->sets[SET_PAGED])), asker,
                   true);
}

enum finding order_catch_up(struct partition_state *self, struct group *group)
{
    return catch_up(self, group, NULL);
}

static bool has_delays_to_learn(const struct partition_state *self, const struct group *group)
{
    const struct producers *producers = &self->producers;
    return producers->last_delayed_seq > group->scanned &&
           producers->last_due_ms > timeline_stamp_of(&producers->timeline, self->now.wall_ms);
}

/* An earlier shardq did not note its last delayed message. */
enum finding order_learn_delays(struct partition_state *self, struct group *group)
{
    enum finding finding = order_catch_up(self, group);
    uint64_t last = has_delays_to_learn(self, group) ? self->producers.last_delayed_seq : 0;
    if (self->settings->delay_ms && !self->producers.last_delayed_seq)
        last = self->commit;
    return finding == FOUND ? scan_to(self, group, lesser(last, self->commit), NULL, false)
                            : finding;
}

enum finding order_load(struct partition_state *self, struct group *group,
                        const struct bitmap *seqs)
{
    enum finding finding = order_catch_up(self, group);
    if (finding == FOUND)
        finding = scan_to(self, group, bitmap_last(seqs), NULL, false);
    if (finding != FOUND)
        return finding;
    struct bitmap unloaded = group_unloaded(group, seqs);
    if (unloaded.count && scan_index_is_full(self, group))
        finding = make_room(self, group, NULL);
    if (unloaded.count && finding == FOUND) {
        lines_summon(self, group, seqs);
        finding = settle(self, group);
    }
    bitmap_free(&unloaded);
    return finding;
}

static bool has_too_many_deliveries(const struct partition_state *self, const struct group *group)
{
    size_t kept_bytes = group->spilled ? group->spilled->kept_bytes : 0;
    return budget_may_page(self->env) &&
           group_delivery_bytes(group) >= kept_bytes + budget_index_allowance(self->env);
}

bool order_relieve(struct partition_state *self, struct group *group)
{
    follow_settings(self, group);
    return !has_too_many_deliveries(self, group) || make_room(self, group, NULL) == FOUND;
}

/* ---- Selecting */

/* Reads up to `last`, so that every tenant with a ready message is in memory. If the tenants alone
 * take half of the memory it stops short, and those beyond wait for the older ones. */
static enum finding learn_tenants(struct partition_state *self, struct group *group, uint64_t last,
                                  const void *asker)
{
    enum finding finding;
    while ((finding = settle(self, group)) == FOUND) {
        struct scan scan = {.last = last, .wanted = SIZE_MAX};
        bool full = scan_index_is_full(self, group);
        if (scan_has_ended(self, group, &scan) ||
            (full && (!budget_may_page(self->env) ||
                      2 * group->keys.tenants.bytes >= budget_index_allowance(self->env))))
            break;
        finding = full ? make_room(self, group, asker) : scan_on(self, group, &scan);
        if (finding != FOUND)
            break;
    }
    return finding == FIND_DAMAGED ? settle(self, group) : finding;
}

static void begin_choosing(struct partition_state *self, struct group *group)
{
    group->choosing.began_at_ms = self->now.steady_ms;
    group->choosing.last = self->commit;
    group->choosing.relieved = false;
    struct spilled *spilled = group->spilled;
    if (spilled && spilled->resting.count && spilled->resting_until_ms <= self->now.steady_ms) {
        bitmap_unite(&spilled->ghosts, &spilled->resting);
        bitmap_free(&spilled->resting);
    }
}

static enum finding prepare(struct partition_state *self, struct group *group, const void *asker)
{
    enum finding finding = catch_up(self, group, asker);
    if (finding == FOUND && !group->choosing.relieved && has_too_many_deliveries(self, group) &&
        may_spill(group, asker)) {
        finding = make_room(self, group, asker);
        group->choosing.relieved = finding == FOUND;
    }
    if (finding == FOUND && self->settings->fair)
        finding = learn_tenants(self, group, group->choosing.last, asker);
    return finding;
}

/* A take that has nothing yet may go past the allowance once, or it could never get anything. */
static bool feed_hungry(struct partition_state *self, struct group *group,
                        const struct picking *picking, const struct selection *selection)
{
    bool full = picking_hungry(picking) && scan_index_is_full(self, group);
    if (!picking_hungry(picking) || (full && (selection->seqs.count || group->spilled->overdrawn)))
        return false;
    group->spilled->overdrawn |= full;
    VECTOR_EACH (key, &picking->hungry_keys)
        lines_extend_key(group, *key);
    VECTOR_EACH (tenant, &picking->hungry_tenants)
        lines_extend_tenant(group, *tenant);
    return true;
}

/* With the memory full, a take goes with what it has. It spills first if it has nothing, and once
 * if what it has is little beside what the index holds. */
static bool needs_room(struct partition_state *self, struct group *group,
                       const struct selection *selection)
{
    if (!budget_may_page(self->env)) {
        state_hold(self, WIRE__HOLD__HOLD_OLD_FORMAT);
        return false;
    }
    return !selection->seqs.count ||
           (!group->choosing.relieved &&
            2 * selection->seqs.count <
                group->keys.waiting + HASH_COUNT(group->keys.tenants.by_hash));
}

/* A take that goes key by key has its fill, but its first key may have more a little further on. If
 * there is room to look, this aims the scan there. */
static bool wants_to_look_ahead(const struct partition_state *self, const struct group *group,
                                const struct selection *selection, struct scan *scan)
{
    uint64_t last = lesser(bitmap_next(&selection->seqs, 0) + KEY_LOOKAHEAD, self->commit);
    if (scan_first_unread(group) > last || scan_index_is_full(self, group))
        return false;
    *scan = (struct scan){.last = last, .wanted = KEY_LOOKAHEAD};
    return true;
}

static enum finding choose(struct partition_state *self, struct group *group, const void *asker,
                           struct picking *picking, struct selection *selection)
{
    enum finding finding;
    /* A scan may count messages that turn out to be held up, so each one goes further. */
    for (size_t extra = 0; (finding = prepare(self, group, asker)) == FOUND;) {
        picking_select(self, group, picking, selection);
        if (feed_hungry(self, group, picking, selection))
            continue;
        struct scan scan = {.last = self->commit,
                            .wanted = picking->max_count - selection->seqs.count + extra,
                            .weight = extra ? 0 : selection->weight,
                            .spares_keyless = true,
                            .keyless_blocked = picking->keyless_blocked};
        if (picking->key_by_key && selection->more &&
            wants_to_look_ahead(self, group, selection, &scan))
            selection->more = false;
        if (!picking_hungry(picking) && (selection->more || scan_has_ended(self, group, &scan)))
            break;
        if (!scan_index_is_full(self, group)) {
            placing_refresh(self, group);
            finding = scan_on(self, group, &scan);
            extra = lesser(2 * extra + 1, LIMIT_ANSWER_MESSAGES);
        } else if (needs_room(self, group, selection)) {
            finding = make_room(self, group, asker);
            group->choosing.relieved |= finding == FOUND;
        } else {
            selection->more = selection->seqs.count;
            break;
        }
        if (finding != FOUND && !(finding == FIND_DAMAGED && scan.count))
            break;
    }
    return finding;
}

enum finding order_select(struct partition_state *self, struct group *group,
                          struct order_request request, struct selection *selection)
{
    *selection = (struct selection){0};
    if (group->choosing.began_at_ms < greater(request.arrived_ms, 1))
        begin_choosing(self, group);
    group->choosing.in_background = !request.asker;
    struct picking picking = {.max_count = request.max_count,
                              .leasing = request.leasing,
                              .key_by_key = request.key_by_key};
    enum finding finding = choose(self, group, request.asker, &picking, selection);
    picking_free(&picking);
    placing_refresh(self, group);
    if (tenants_first(&group->keys.tenants, TENANT_AT_RATE))
        state_hold(self, WIRE__HOLD__HOLD_TENANT_RATE);
    if (finding == FIND_DAMAGED && selection->seqs.count)
        finding = FOUND;
    if (finding == FOUND && !selection->seqs.count && timers_behind(group, request.arrived_ms)) {
        /* The timers stop when their deliveries fill the memory, and nobody else may spill now. */
        if (has_too_many_deliveries(self, group))
            make_room(self, group, request.asker);
        finding = FIND_WAITING;
    }
    if (finding != FIND_WAITING)
        group->choosing.began_at_ms = 0;
    group->choosing.steps_to_wait = finding == FIND_WAITING && request.asker ? 2 : 0;
    return finding;
}

void order_note_taken(struct partition_state *self, struct group *group, uint64_t seq,
                      struct slice key)
{
    struct key_queue *queue = keys_find(&group->keys, placing_key_name(self, key, &seq));
    if (queue)
        group_attach(group, seq, queue);
    if (!group->layout.tenants)
        return;
    struct slice name = tenant_name_of(key);
    busiest_count(&self->busiest, name, self->now.steady_ms, true);
    if (queue)
        keys_touch(&group->keys, queue);
    if (!self->settings->tenant_rate)
        return;
    uint64_t hash = state_hash(self, NAME_OF_TENANT, name);
    tenants_charge(&group->keys.tenants, hash, self->settings->tenant_rate, self->now.steady_ms);
    struct tenant *tenant = tenants_find(&group->keys.tenants, hash);
    if (tenant)
        tenants_touch(&group->keys.tenants, tenant);
}

void order_wake_when_ready(struct partition_state *self, const struct group *group)
{
    const struct key_queue *delayed = keys_first(&group->keys, KEY_DELAYED);
    const struct tenant *paced = tenants_first(&group->keys.tenants, TENANT_AT_RATE);
    if (delayed)
        state_wake(self, delayed->node.key);
    if (paced)
        state_wake(self, paced->node.key);
    if (group->spilled && group->spilled->resting.count)
        state_wake(self, greater(group->spilled->resting_until_ms, self->now.steady_ms));
}

/* ---- In the background */

/* While takes come, they scan for themselves. Without them, what is held up would pile up unread,
 * and the next take would have to wait for all of it to be passed. */
static void scan_ahead(struct partition_state *self, struct group *group)
{
    bool held_up =
        group->deliveries || group_listed(group) || keys_first(&group->keys, KEY_DELAYED);
    if (!group->choosing.began_at_ms &&
        (!held_up || group->scanned_ahead || scan_first_unread(group) > self->commit))
        return;
    if (group->taken_at_ms + SCAN_AHEAD_MS > self->now.steady_ms) {
        state_wake(self, group->taken_at_ms + SCAN_AHEAD_MS);
        return;
    }
    struct selection selection;
    enum finding finding =
        order_select(self, group, (struct order_request){.max_count = 1}, &selection);
    group->scanned_ahead = finding == FOUND && selection.seqs.count;
    bitmap_free(&selection.seqs);
}

/* An index that is over its allowance only because others have come to need the memory gives it up
 * even if nothing else happens in its queue. */
static void give_way(struct partition_state *self, struct group *group)
{
    if (group_bytes(group) <= BUDGET_FLOOR_BYTES)
        return;
    state_wake(self, self->now.steady_ms + HOLDER_CHECK_MS);
    if (group_bytes(group) > 2 * budget_index_allowance(self->env) &&
        scan_index_is_full(self, group) && group->taken_at_ms + IDLE_MS <= self->now.steady_ms &&
        budget_index_allowance(self->env) < self->env->spill_bytes)
        make_room(self, group, NULL);
}

/* False while it waits. */
static bool work_ahead(struct partition_state *self, struct group *group)
{
    /* Once every listed message is done, the pages and the ghosts are of no more use. */
    if (group_listed(group) && group_pointer(group) >= group_listed(group))
        reset(self, group);
    /* A selection makes its own room, and one that is under way here must not lose it. */
    bool choosing = group->choosing.began_at_ms && group->choosing.in_background;
    if (!choosing && (!order_relieve(self, group) || order_catch_up(self, group) != FOUND))
        return false;
    if (has_delays_to_learn(self, group) && order_learn_delays(self, group) != FOUND)
        return false;
    if (!choosing && self->settings->fair &&
        learn_tenants(self, group, self->commit, NULL) != FOUND)
        return false;
    scan_ahead(self, group);
    give_way(self, group);
    return true;
}

void order_step(struct partition_state *self, struct group *group)
{
    tenants_forget_paid(&group->keys.tenants, self->now.steady_ms);
    if (group->keys.tenants.debts)
        state_wake(self, self->now.steady_ms + IDLE_MS);
    if (group->spilled)
        group->spilled->kept_bytes =
            lesser(group->spilled->kept_bytes, group_delivery_bytes(group));
    if (group->choosing.steps_to_wait && !--group->choosing.steps_to_wait)
        state_wake(self, self->now.steady_ms);
    bool scanning =
        budget_may_page(self->env) && may_spill(group, NULL) && !work_ahead(self, group);
    pacing_note(self, group, scanning || group->choosing.began_at_ms);
}
