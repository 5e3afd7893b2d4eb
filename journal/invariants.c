/* What holds of a loaded partition between any two steps. The simulator and the unit tests check
 * all of it after every step. */
#include "journal/state.h"

static bool is_in_heap(const struct heap *heap, const struct heap_node *node)
{
    return node->position && node->position <= heap->count &&
           heap->items[node->position - 1].node == node &&
           heap->items[node->position - 1].key == node->key;
}

static void check_deliveries(const struct partition_state *self, const struct group *group)
{
    size_t leased = 0;
    for (const struct delivery *each = group->deliveries; each; each = each->hh.next) {
        INVARIANT(each->seq <= group->highest_delivered && each->seq <= self->commit);
        INVARIANT(!bitmap_has(&group->done, each->seq));
        INVARIANT(each->holder && each->count >= 1);
        INVARIANT(each->token <= self->last_delivery);
        INVARIANT(each->leased == is_in_heap(&group->leases, &each->timer));
        /* A lease on a message in the index holds up its key. */
        INVARIANT(!each->key == !group_has_indexed(group, each->seq));
        INVARIANT(each->leased == group_has(group, SET_LEASED, each->seq));
        INVARIANT(!group_has(group, SET_PAGED, each->seq));
        leased += each->leased;
    }
    INVARIANT(leased == group->leases.count);
    INVARIANT(group->sets[SET_LEASED].count ==
              leased + bitmap_count_common(&group->sets[SET_LEASED], &group->sets[SET_PAGED]));
}

/* The order of a key rests on this: all of its leased messages belong to one take. */
static void check_key(const struct group *group, const struct key_queue *key)
{
    INVARIANT(is_in_heap(&group->keys.heaps[key->state], &key->node));
    INVARIANT(!key->tenant ||
              (key->state == KEY_READY) == is_in_heap(&key->tenant->ready, &key->tenant_node));
    INVARIANT(key->head < key->end || key->state == KEY_LOADING || key->state == KEY_CHANGED);
    INVARIANT(key->end <= key->capacity && !key->picked);
    uint32_t leased = 0;
    uint64_t token = 0;
    for (uint32_t at = key->head; at < key->end; at++) {
        uint64_t seq = key->messages[at].seq;
        INVARIANT(seq <= group->scanned && (at == key->head || key->messages[at - 1].seq < seq));
        INVARIANT(bitmap_has(&group->done, seq) ||
                  (group_has_indexed(group, seq) && !group_has(group, SET_PAGED, seq) &&
                   !group_has(group, SET_PARKED, seq)));
        const struct delivery *delivery = group_delivery(group, seq);
        if (!delivery || !delivery->leased)
            continue;
        INVARIANT(delivery->key == key && (!leased || delivery->token == token));
        token = delivery->token;
        leased++;
    }
    INVARIANT(leased == key->leased);
}

/* Every listed message is done, parked, woken or in memory, and only one of those. */
static void check_spilled(const struct partition_state *self, const struct group *group)
{
    const struct spilled *spilled = group->spilled;
    const struct bitmap *parts[] = {&group->sets[SET_PARKED], &spilled->woken, &spilled->loaded};
    struct bitmap rest = bitmap_absent(&group->done, 1, spilled->listed, UINT64_MAX);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        INVARIANT(bitmap_includes(&rest, parts[i]));
        bitmap_subtract(&rest, parts[i]);
    }
    INVARIANT(!rest.count && spilled->listed <= group->scanned);
    INVARIANT(bitmap_includes(&spilled->woken, &spilled->urgent));
    INVARIANT(bitmap_includes(&group->sets[SET_PARKED], &group->sets[SET_BACKLOG]));
    INVARIANT(!group->sets[SET_BACKLOG].count || group->sets[SET_BOOKMARKS].count);
    for (enum group_set set = 0; set < GROUP_SETS; set++)
        INVARIANT(!bitmap_overlaps(&group->sets[set],
                                   set < SET_ANCHORS ? &group->done : log_trimmed(self->messages)));
}

static void check_group(const struct partition_state *self, const struct group *group)
{
    if (group->spilled)
        check_spilled(self, group);
    INVARIANT(bitmap_includes(&group->done, &self->dropped));
    INVARIANT(!bitmap_overlaps(&group->redrive, &group->done));
    check_deliveries(self, group);
    size_t indexed = 0;
    for (const struct key_queue *key = group->keys.by_name; key; key = key->hh.next) {
        check_key(group, key);
        indexed += key->end - key->head;
    }
    INVARIANT(indexed == group->keys.waiting);
}

static void check_answers(const struct answers *answers)
{
    uint64_t before = answers->settled;
    VECTOR_EACH (kept, &answers->kept) {
        INVARIANT(kept->number > before);
        before = kept->number;
    }
}

static void check_sessions(const struct sessions *sessions)
{
    size_t count = 0;
    for (const struct session_state *each = sessions->quietest; each; each = each->next, count++) {
        INVARIANT(sessions_find(sessions, each->id) == each);
        INVARIANT(!each->next || each->heard_ms <= each->next->heard_ms);
        check_answers(&each->enqueues);
        check_answers(&each->others);
    }
    INVARIANT(count == HASH_COUNT(sessions->by_id));
}

/* No broker has been told to delete a message that anybody may still ask for. */
static void check_trimming(const struct partition_state *self)
{
    const struct bitmap *trimmed = log_trimmed(self->messages);
    INVARIANT(bitmap_includes(&self->dropped, trimmed));
    INVARIANT(bitmap_includes(&self->dropped, &self->trimming.seqs));
    INVARIANT(!bitmap_overlaps(&self->transfer.seqs, trimmed));
    VECTOR_EACH (export, &self->exports)
        INVARIANT(!bitmap_overlaps(&export->pinned, trimmed));
    VECTOR_EACH (mirror, &self->mirrors.all) {
        const Journal__MirrorRecord *record = &mirror->record;
        INVARIANT(record->broken ||
                  (bitmap_last(trimmed) <= greater(record->through, record->cut_seq) &&
                   bitmap_last(log_trimmed(self->journal.log)) < record->first_entry));
    }
    struct bitmap pages = {0};
    tables_list_entries(&self->pages, &pages);
    INVARIANT(!bitmap_overlaps(&pages, log_trimmed(self->journal.log)));
    bitmap_free(&pages);
}

void state_check(const struct partition_state *self)
{
    INVARIANT(!self->journal.changes.size && !self->journal.muted);
    INVARIANT(self->produced <= self->commit && self->commit <= log_commit(self->messages));
    check_sessions(&self->sessions);
    VECTOR_EACH (group, &self->groups)
        check_group(self, *group);
    check_trimming(self);
}
