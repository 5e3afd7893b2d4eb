/* What holds of a loaded partition between any two steps. The simulator and the unit tests check
 * all of it after every step. */
#include "journal/seqs.h"
#include "journal/state.h"

static void check_ranges(const struct ranges *set)
{
    for (size_t i = 0; i < set->count; i++) {
        INVARIANT(set->items[i].first >= 1 && set->items[i].first <= set->items[i].last);
        INVARIANT(!i || set->items[i - 1].last + 1 < set->items[i].first);
    }
}

static bool is_in_heap(const struct heap *heap, const struct heap_node *node)
{
    return node->position && node->position <= heap->count &&
           heap->items[node->position - 1] == node;
}

static void check_deliveries(const struct partition_state *self, const struct group *group)
{
    size_t leased = 0;
    for (const struct delivery *each = group->deliveries; each; each = each->hh.next) {
        INVARIANT(each->seq <= group->highest_delivered && each->seq <= self->commit);
        INVARIANT(!ranges_has(&group->done, each->seq));
        INVARIANT(each->holder && each->count >= 1);
        INVARIANT(each->token <= self->last_delivery);
        INVARIANT(each->leased == is_in_heap(&group->leases, &each->timer));
        /* A lease that the scan has passed holds up its key. */
        INVARIANT(!each->leased || each->key || each->seq > group->scanned);
        leased += each->leased;
    }
    INVARIANT(leased == group->leases.count);
}

/* The order of a key rests on this: all of its leased messages belong to one take. */
static void check_key(const struct group *group, const struct key_queue *key)
{
    INVARIANT(is_in_heap(&group->keys.heaps[key->state], &key->node));
    INVARIANT(key->head < key->end && key->end <= key->capacity && !key->picked);
    uint32_t leased = 0;
    uint64_t token = 0;
    for (uint32_t at = key->head; at < key->end; at++) {
        uint64_t seq = key->messages[at].seq;
        INVARIANT(seq <= group->scanned && (at == key->head || key->messages[at - 1].seq < seq));
        const struct delivery *delivery = group_delivery(group, seq);
        if (!delivery || !delivery->leased)
            continue;
        INVARIANT(delivery->key == key && (!leased || delivery->token == token));
        token = delivery->token;
        leased++;
    }
    INVARIANT(leased == key->leased);
}

static void check_group(const struct partition_state *self, const struct group *group)
{
    check_ranges(&group->done);
    check_ranges(&group->redrive);
    INVARIANT(seqs_cover(&group->done, &self->dropped));
    INVARIANT(!seqs_overlap(&group->redrive, &group->done));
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
    const struct ranges *trimmed = log_trimmed(self->messages);
    INVARIANT(seqs_cover(&self->dropped, trimmed));
    INVARIANT(seqs_cover(&self->dropped, &self->trimming.seqs));
    INVARIANT(!seqs_overlap(&self->transfer.seqs, trimmed));
    VECTOR_EACH (export, &self->exports)
        INVARIANT(!seqs_overlap(&export->pinned, trimmed));
}

void state_check(const struct partition_state *self)
{
    INVARIANT(!self->journal.changes.size && !self->journal.muted);
    INVARIANT(self->produced <= self->commit && self->commit <= log_commit(self->messages));
    check_ranges(&self->dropped);
    check_sessions(&self->sessions);
    VECTOR_EACH (group, &self->groups)
        check_group(self, *group);
    check_trimming(self);
}
