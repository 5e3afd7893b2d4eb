#include "consumer/recall.h"

#include "journal/changes.h"

enum {
    MOST_SEARCHES = 1024,
    SIZE_BYTES = 2,
};

static void keep_row(struct recall *recall, uint64_t seq, struct slice data)
{
    VECTOR_PUSH(&recall->found, (struct place){seq, recall->data.size});
    store_le(buffer_extend(&recall->data, SIZE_BYTES), SIZE_BYTES, data.size);
    buffer_append(&recall->data, data.data, data.size);
}

static enum visit note_row(void *context, const struct row *row)
{
    keep_row(context, row->place.key, row->data);
    return VISIT_NEXT_RUN;
}

/* Somebody else may have recalled and changed a delivery meanwhile. While that one is in memory it
 * is not installed again, but once it is paged the gathered row would pass for it. A caller may
 * also have gone on to another group, without finishing with the last. */
static void drop_if_stale(const struct group *group, struct recall *recall)
{
    const struct spilled *spilled = group->spilled;
    bool paged_again = recall->pagings != spilled->pagings &&
                       (recall->pagings + 1 != spilled->pagings ||
                        bitmap_overlaps(&recall->asked, &spilled->last_paged));
    if (paged_again || recall->group != group->id)
        recall_clear(recall);
    recall->group = group->id;
    recall->pagings = spilled->pagings;
}

/* True if a page is damaged. */
static bool run_searches(struct partition_state *self, const struct group *group,
                         struct recall *recall, size_t first)
{
    struct table *table = state_table(self, group, TABLE(DELIVERIES));
    bool damaged = false;
    size_t waiting = first;
    for (size_t i = first; i < recall->searches.count; i++) {
        struct search *search = &recall->searches.items[i];
        enum reading reading = table_search(&self->pages, table, search, note_row, recall);
        damaged |= reading == READ_DAMAGED;
        if (reading != READ_DONE)
            recall->searches.items[waiting++] = *search;
    }
    recall->searches.count = waiting;
    return damaged;
}

enum reading recall_gather(struct partition_state *self, struct group *group, struct recall *recall,
                           const struct bitmap *seqs)
{
    if (!bitmap_overlaps(seqs, &group->sets[SET_PAGED])) {
        recall_clear(recall);
        return READ_DONE;
    }
    drop_if_stale(group, recall);
    bool damaged = run_searches(self, group, recall, 0);
    struct bitmap unasked = bitmap_common(seqs, &group->sets[SET_PAGED]);
    bitmap_subtract(&unasked, &recall->asked);
    BITMAP_EACH (seq, &unasked) {
        if (recall->searches.count == MOST_SEARCHES)
            break;
        bitmap_add_one(&recall->asked, seq);
        keep_row(recall, seq, (struct slice){0});
        VECTOR_PUSH(&recall->searches, search_for_key(seq, 0));
        damaged |= run_searches(self, group, recall, recall->searches.count - 1);
    }
    bitmap_free(&unasked);
    if (damaged)
        recall_clear(recall);
    return damaged ? READ_DAMAGED : recall->searches.count ? READ_WAITING : READ_DONE;
}

/* A lease from an earlier term has its full time from the takeover, like those that were in memory.
 */
static void restore(struct partition_state *self, struct group *group,
                    const struct delivery_record *record, struct bitmap *seqs)
{
    if (!seqs->count)
        return;
    change_restore(self, group, record, seqs);
    bool ours = record->term == ledger_term(self->ledger);
    BITMAP_EACH (seq, seqs) {
        struct delivery *delivery = group_delivery(group, seq);
        if (record->leased)
            heap_set(&group->leases, &delivery->timer,
                     ours ? record->ends_at_ms : self->loading.ended_at_ms + record->duration_ms);
        else if (ours)
            delivery->timer.key = record->ends_at_ms;
    }
    if (ours && !record->leased)
        group->latest_due_ms = greater(group->latest_due_ms, record->ends_at_ms);
    bitmap_free(seqs);
}

/* Of a message's rows, the one that was found last is from the newest run. */
uint64_t recall_next(const struct group *group, struct recall *recall, size_t *place,
                     struct delivery_record *record)
{
    if (!*place)
        places_sort(&recall->found);
    while (*place < recall->found.count) {
        const struct place *found = &recall->found.items[(*place)++];
        if ((*place < recall->found.count && found[1].key == found->key) ||
            !group_has(group, SET_PAGED, found->key))
            continue;
        const uint8_t *at = recall->data.data + found->number;
        *record = delivery_decode((struct slice){at + SIZE_BYTES, load_le(at, SIZE_BYTES)});
        return found->key;
    }
    return 0;
}

void recall_install(struct partition_state *self, struct group *group, struct recall *recall)
{
    struct delivery_record alike = {0};
    struct delivery_record record;
    struct bitmap seqs = {0};
    size_t place = 0;
    for (uint64_t seq; (seq = recall_next(group, recall, &place, &record));) {
        if (!delivery_records_equal(&record, &alike))
            restore(self, group, &alike, &seqs);
        alike = record;
        bitmap_add_one(&seqs, seq);
    }
    restore(self, group, &alike, &seqs);
    recall_clear(recall);
}

enum reading recall_deliveries(struct partition_state *self, struct group *group,
                               struct recall *recall, const struct bitmap *seqs)
{
    /* A damaged message can keep the spill from happening. */
    if (!recall->asked.count && !self->damaged.count &&
        bitmap_overlaps(seqs, &group->sets[SET_PAGED]) &&
        group_delivery_bytes(group) > group->spilled->kept_bytes + 2 * state_index_allowance(self))
        return READ_WAITING;
    enum reading reading = recall_gather(self, group, recall, seqs);
    if (reading == READ_DONE)
        recall_install(self, group, recall);
    return reading;
}

static enum visit note_lease(void *context, const struct row *row)
{
    bitmap_add_one(context, row->place.number);
    return VISIT_ON;
}

enum reading recall_attempt(struct partition_state *self, struct group *group, uint64_t attempt,
                            struct recall *recall, struct search *search, struct bitmap *found)
{
    if (!search->last_key)
        *search = search_for_key(recall_attempt_hash(self, attempt), 0);
    /* A damaged table of leases is built again, and the reset for that brings the next step. */
    if (table_search(&self->pages, state_table(self, group, TABLE(LEASES)), search, note_lease,
                     found) != READ_DONE)
        return READ_WAITING;
    bitmap_intersect(found, &group->sets[SET_LEASED]);
    return recall_deliveries(self, group, recall, found);
}
