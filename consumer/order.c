#include "consumer/order.h"

#include "consumer/indexing.h"
#include "consumer/lines.h"
#include "consumer/pacing.h"
#include "consumer/placing.h"
#include "consumer/timers.h"

enum {
    SCAN_AHEAD_MS = 100,    /* after this long without a take, the scan goes ahead by itself */
    IDLE_MS = 1000,         /* and after this long, the index may lose its memory to others */
    BUDGET_CHECK_MS = 5000, /* how often a large index looks whether others need its memory */
    DEEP_BACKLOG = 1 << 14, /* messages in the index */
    KEY_LOOKAHEAD = 4096,
};

/* ---- Selecting */

static void begin_choosing(struct partition_state *self, struct group *group)
{
    group->choosing.began_at_ms = self->now.steady_ms;
    group->choosing.last = self->commit;
    group->choosing.relieved = false;
    group->choosing.unscanned = 0;
    struct spilled *spilled = group->spilled;
    if (spilled && spilled->resting.count && spilled->resting_until_ms <= self->now.steady_ms) {
        bitmap_unite(&spilled->ghosts, &spilled->resting);
        bitmap_free(&spilled->resting);
    }
}

/* Notes what the scan still wants, if it is meeting ready messages and has stopped only because the
 * step has done enough. After any other scan, the next step may well have enough to pick. */
static enum finding scan_for_selection(struct partition_state *self, struct group *group,
                                       struct scan *scan)
{
    placing_refresh(self, group);
    size_t wanted = scan->wanted;
    enum finding finding = scan_on(self, group, scan);
    bool flowing = scan->wanted < wanted && !scan->unjudged && !scan->keyless_blocked;
    bool paused = finding == FIND_WAITING && self->scan_allowance <= 0 && flowing &&
                  scan->last == self->commit;
    group->choosing.unscanned = paused ? scan->wanted : 0;
    group->choosing.weight = scan->weight;
    return finding;
}

/* A scan of several steps goes on where it was. To pick anew in each of them would cost the square
 * of its length. True if it needs yet another. */
static bool resume_scan(struct partition_state *self, struct group *group)
{
    struct scan scan = {.last = self->commit,
                        .wanted = group->choosing.unscanned,
                        .weight = group->choosing.weight,
                        .spares_keyless = true};
    scan_for_selection(self, group, &scan);
    return group->choosing.unscanned;
}

static enum finding prepare(struct partition_state *self, struct group *group, const void *asker)
{
    enum finding finding = indexing_catch_up(self, group, asker);
    if (finding == FOUND && group->choosing.unscanned)
        finding = resume_scan(self, group) ? FIND_WAITING : indexing_catch_up(self, group, asker);
    if (finding == FOUND && !group->choosing.relieved &&
        indexing_has_too_many_deliveries(self, group) && indexing_may_spill(group, asker)) {
        finding = indexing_make_room(self, group, asker);
        group->choosing.relieved = finding == FOUND;
    }
    if (finding == FOUND && self->settings->fair)
        finding = indexing_learn_tenants(self, group, group->choosing.last, asker);
    return finding;
}

/* Loads more of the lines whose turn came while their next message was only in the pages. With the
 * index full it does so only for a take that has nothing, and only once between two spills. Without
 * that, a small allowance would spill each line before any of it was handed out. */
static bool load_awaited_lines(struct partition_state *self, struct group *group,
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

/* Workers that keep up with a deep backlog often hold all of its keys for a moment. To pass over
 * the whole backlog then would write it to pages for nothing. So while leases are ending, a take
 * that finds the index full first waits a little for one. */
static bool expects_keys_back(struct partition_state *self, const struct group *group)
{
    uint64_t until_ms = lesser(group->choosing.began_at_ms, group->settled_at_ms) + SCAN_AHEAD_MS;
    if (!group->settled_at_ms || until_ms <= self->now.steady_ms || group->choosing.relieved ||
        !group->leases.count || group->keys.waiting < DEEP_BACKLOG)
        return false;
    state_wake(self, until_ms);
    return true;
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
        if (load_awaited_lines(self, group, picking, selection))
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
            finding = scan_for_selection(self, group, &scan);
            extra = lesser(2 * extra + 1, LIMIT_ANSWER_MESSAGES);
        } else if (expects_keys_back(self, group)) {
            selection->more = selection->seqs.count;
            finding = selection->more ? FOUND : FIND_WAITING;
            break;
        } else if (needs_room(self, group, selection)) {
            finding = indexing_make_room(self, group, asker);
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
        if (indexing_has_too_many_deliveries(self, group))
            indexing_make_room(self, group, request.asker);
        finding = FIND_WAITING;
    }
    if (finding != FIND_WAITING)
        group->choosing.began_at_ms = 0;
    /* The count falls at the end of each step, so it lasts through this one and the next. */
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
    state_wake(self, self->now.steady_ms + BUDGET_CHECK_MS);
    if (group_bytes(group) > 2 * state_index_allowance(self) && scan_index_is_full(self, group) &&
        group->taken_at_ms + IDLE_MS <= self->now.steady_ms &&
        state_index_allowance(self) < self->spill_bytes)
        indexing_make_room(self, group, NULL);
}

/* False while it waits. */
static bool work_ahead(struct partition_state *self, struct group *group)
{
    /* Once every listed message is done, the pages and the ghosts are of no more use. */
    if (group_listed(group) && group_pointer(group) >= group_listed(group))
        indexing_reset(self, group);
    /* A selection makes its own room, and one that is under way here must not lose it. */
    bool choosing = group->choosing.began_at_ms && group->choosing.in_background;
    if (!choosing &&
        (!indexing_relieve(self, group) || indexing_catch_up(self, group, NULL) != FOUND))
        return false;
    if (indexing_has_delays_to_learn(self, group) && indexing_learn_delays(self, group) != FOUND)
        return false;
    if (!choosing && self->settings->fair &&
        indexing_learn_tenants(self, group, self->commit, NULL) != FOUND)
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
    bool unfinished =
        budget_may_page(self->env) && indexing_may_spill(group, NULL) && !work_ahead(self, group);
    pacing_note(self, group,
                unfinished || (group->choosing.began_at_ms && group->choosing.in_background));
}
