#include "consumer/spill.h"

#include "consumer/placing.h"
#include "consumer/recall.h"
#include "consumer/timers.h"
#include "journal/changes.h"
#include "journal/pages/run_writer.h"

struct spill {
    struct partition_state *state;
    struct group *group;
    struct bitmap indexed; /* in memory, and not done */
    struct bitmap sets[GROUP_SETS];
    struct places key_lines, tenant_lines, leases, timers;
};

static void put_in(struct spill *spill, enum group_set set, uint64_t seq)
{
    bitmap_add_one(&spill->sets[set], seq);
}

static void add_timer(struct spill *spill, uint64_t seq, uint64_t steady_ms)
{
    VECTOR_PUSH(&spill->timers, (struct place){timers_time_of(spill->state, steady_ms), seq});
}

/* ---- Keys */

/* The message that the rest of the key waits for, or 0 if its oldest is ready. */
static uint64_t blocker_of(const struct spill *spill, const struct key_queue *key)
{
    uint32_t at = key->head;
    while (key->leased && !group_has(spill->group, SET_LEASED, key->messages[at].seq))
        at++;
    return key->state == KEY_READY ? 0 : key->messages[at].seq;
}

static void list_message(struct spill *spill, const struct key_queue *key, uint64_t hash,
                         const struct indexed_message *waiting)
{
    const struct group *group = spill->group;
    bool ordered = !spill->state->settings->unordered;
    uint64_t seq = waiting->seq;
    if (ordered && seq > group_listed(group))
        VECTOR_PUSH(&spill->key_lines, (struct place){hash, seq});
    uint64_t due_ms;
    enum key_state state = placing_obstacle(spill->state, group, waiting, &due_ms);
    if (state == KEY_LEASED && ordered)
        VECTOR_PUSH(&spill->leases, (struct place){hash, seq});
    if (state == KEY_LEASED && group->layout.tenant_leases)
        VECTOR_PUSH(&spill->leases, (struct place){key->tenant->hash, seq});
    if (state == KEY_DELAYED)
        put_in(spill, SET_DELAYED, seq);
    if (state == KEY_DELAYED && !group_has(group, SET_DELAYED, seq))
        add_timer(spill, seq, due_ms);
}

static void list_key(struct spill *spill, const struct key_queue *key, uint64_t hash,
                     struct bitmap *woken)
{
    INVARIANT(key->state != KEY_LOADING && key->state != KEY_CHANGED &&
              !bitmap_has(&spill->group->done, key_oldest(key)));
    bool ordered = !spill->state->settings->unordered;
    size_t count = 0;
    for (uint32_t at = key->head; at < key->end; at++) {
        if (at > key->head && bitmap_has(&spill->group->done, key->messages[at].seq))
            continue;
        list_message(spill, key, hash, &key->messages[at]);
        count++;
    }

    uint64_t oldest = key_oldest(key);
    uint64_t blocker = blocker_of(spill, key);
    if (count > 1 || line_next(key->line))
        put_in(spill, SET_ANCHORS, blocker ? blocker : oldest);
    else if (ordered)
        put_in(spill, SET_SOLE, oldest);
    if (key->state == KEY_SPENT || key->state == KEY_LEAVING)
        put_in(spill, SET_STUCK, oldest);
    if (key->state == KEY_SPENT)
        put_in(spill, SET_SPENT, oldest);
    if (!blocker && key->tenant) {
        put_in(spill, SET_BACKLOG, oldest);
        VECTOR_PUSH(&spill->tenant_lines, (struct place){key->tenant->hash, oldest});
    } else if (!blocker) {
        bitmap_add_one(woken, oldest);
    }
}

/* In the order of their hashes, so that their lines need no sorting. */
static void list_keys(struct spill *spill, struct bitmap *woken)
{
    bool ordered = !spill->state->settings->unordered;
    VECTOR(const struct key_queue *) keys = {0};
    struct places order = {0};
    for (const struct key_queue *key = spill->group->keys.by_name; key; key = key->hh.next) {
        uint64_t hash = ordered ? state_hash(spill->state, NAME_OF_KEY, key_name(key)) : 0;
        VECTOR_PUSH(&order, (struct place){hash, keys.count});
        VECTOR_PUSH(&keys, key);
    }
    places_sort(&order);
    VECTOR_EACH (place, &order)
        list_key(spill, keys.items[place->number], place->key, woken);
    VECTOR_FREE(&order);
    VECTOR_FREE(&keys);
}

/* ---- Tenants */

/* Every bookmark is read again after a spill. If tenants that are at a limit are so many that they
 * would only fill the memory again, theirs rest until a limit may have lifted. */
static void mark_tenants(struct spill *spill)
{
    struct spilled *spilled = spill->group->spilled;
    const struct tenants *tenants = &spill->group->keys.tenants;
    size_t limited = tenants->heaps[TENANT_AT_RATE].count + tenants->heaps[TENANT_AT_LEASES].count;
    size_t bytes_of_each = tenants->bytes / greater(HASH_COUNT(tenants->by_hash), 1);
    bool rest = limited && limited * bytes_of_each >= state_index_allowance(spill->state) / 4;
    if (!spilled->resting.count)
        spilled->resting_until_ms = NEVER;
    for (const struct tenant *tenant = tenants->by_hash; tenant; tenant = tenant->hh.next) {
        uint64_t bookmark = tenant->bookmark ? tenant->bookmark : placing_oldest_of(tenant);
        if (bookmark == BITMAP_END)
            continue;
        put_in(spill, SET_BOOKMARKS, bookmark);
        bitmap_remove_one(&spilled->resting, bookmark);
        if (rest && tenant->state != TENANT_READY)
            bitmap_add_one(&spilled->resting, bookmark);
        if (rest && tenant->state == TENANT_AT_RATE)
            spilled->resting_until_ms = lesser(spilled->resting_until_ms, tenant->node.key);
    }
}

/* ---- Deliveries */

/* A lease that the scan has not come to stays in memory, because its key's leases must list it. */
static void choose_deliveries(struct spill *spill)
{
    const struct group *group = spill->group;
    for (const struct delivery *each = group->deliveries; each; each = each->hh.next) {
        if (each->leased && each->seq > group->scanned)
            continue;
        put_in(spill, SET_PAGED, each->seq);
        bool delayed = !each->leased && !each->key && each->timer.key > spill->state->now.steady_ms;
        if (each->leased || delayed) {
            put_in(spill, each->leased ? SET_PARKED : SET_DELAYED, each->seq);
            add_timer(spill, each->seq, each->timer.key);
        }
        if (each->leased && each->holder->attempt)
            VECTOR_PUSH(&spill->leases,
                        (struct place){recall_attempt_hash(spill->state, each->holder->attempt),
                                       each->seq});
    }
}

static void page_deliveries(struct spill *spill)
{
    struct group *group = spill->group;
    const struct bitmap *seqs = &spill->sets[SET_PAGED];
    if (!seqs->count)
        return;
    struct run_writer writer =
        run_writer_begin(&spill->state->pages, group_table(group, TABLE(DELIVERIES)));
    struct buffer data = {0};
    BITMAP_EACH (seq, seqs) {
        struct delivery_record record =
            delivery_record_of(group_delivery(group, seq), ledger_term(spill->state->ledger));
        data.size = 0;
        delivery_encode(&record, &data);
        run_writer_add(&writer, &(struct row){{seq, seq}, buffer_slice(&data)});
    }
    buffer_free(&data);
    run_writer_spill(&writer);
    group->spilled->pagings++;
    bitmap_free(&group->spilled->last_paged);
    group->spilled->last_paged = bitmap_copy(seqs);
}

/* ---- The whole */

/* What was said of the messages in memory at an earlier spill is said anew. */
static void record_sets(struct spill *spill)
{
    for (enum group_set set = SET_DELAYED; set <= SET_ANCHORS; set++) {
        struct bitmap outdated = bitmap_common(&spill->indexed, &spill->group->sets[set]);
        bitmap_subtract(&outdated, &spill->sets[set]);
        change_remove_from_set(spill->state, spill->group, set, &outdated);
        bitmap_free(&outdated);
    }
    for (enum group_set set = SET_PAGED; set < GROUP_SETS; set++) {
        change_add_to_set(spill->state, spill->group, set, &spill->sets[set]);
        bitmap_free(&spill->sets[set]);
    }
}

void spill_group(struct partition_state *self, struct group *group)
{
    Journal__Layout layout = layout_encode(group->layout);
    change_record(self,
                  &(Journal__Change)CHANGE(LAYOUT_SET, .group = group->id, .layout = &layout));
    struct spilled *spilled = group_spilled(group);
    INVARIANT(!spilled->urgent.count && !tenants_first(&group->keys.tenants, TENANT_LOADING));

    struct spill spill = {.state = self, .group = group};
    struct bitmap woken = {0};
    spill.indexed = bitmap_absent(&group->done, spilled->listed + 1, group->scanned, UINT64_MAX);
    bitmap_unite(&spill.indexed, &spilled->loaded);
    list_keys(&spill, &woken);
    bitmap_unite(&spill.sets[SET_PARKED], &spill.indexed);
    bitmap_subtract(&spill.sets[SET_PARKED], &woken);
    mark_tenants(&spill);
    choose_deliveries(&spill);

    page_deliveries(&spill);
    table_spill(&self->pages, group_table(group, TABLE(KEY_LINES)), &spill.key_lines);
    table_spill(&self->pages, group_table(group, TABLE(TENANT_LINES)), &spill.tenant_lines);
    table_spill(&self->pages, group_table(group, TABLE(LEASES)), &spill.leases);
    timers_add(self, group, &spill.timers);
    change_record(self,
                  &(Journal__Change)CHANGE(SPILLED, .group = group->id, .seq = group->scanned));
    record_sets(&spill);

    bitmap_unite(&spilled->woken, &woken);
    struct bitmap bookmarks = bitmap_copy(&group->sets[SET_BOOKMARKS]);
    bitmap_subtract(&bookmarks, &spilled->resting);
    bitmap_unite(&spilled->ghosts, &bookmarks);
    spilled->kept_bytes = group_bytes(group);
    spilled->overdrawn = false;
    bitmap_free(&bookmarks);
    bitmap_free(&woken);
    bitmap_free(&spill.indexed);
}
