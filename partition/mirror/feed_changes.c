/* Reading the journal for a mirror. It passes on the changes that mirrors_pass_on() names, and
 * leaves out pages, and snapshots, which only repeat what came before them. */
#include "journal/changes.h"
#include "partition/mirror/feed.h"

enum {
    FEED_BYTES = 1 << 20,
    FEED_CHANGES = 1 << 13,
    FEED_MS = 500, /* it answers with what it has after reading for so long */
    /* What an entry counts as, against the step's allowance of messages. */
    MESSAGES_PER_ENTRY = 8,
    BYTES_PER_MESSAGE = 64,
    /* A copy is asked to move past entries that it has no use for once they take such a part of
     * what may be kept, or so many rounds. */
    IDLE_PARTS = 8,
    IDLE_ROUNDS = 4,
};

struct journal_walk {
    uint64_t entry; /* the next to read */
    bool in_snapshot;
    bool in_cut; /* it has yet to meet the mirror's mark */
    size_t bytes;
    uint64_t last_seq;
    VECTOR(ProtobufCBinaryData) changes;
    VECTOR(uint64_t) positions;
    VECTOR(Wire__Arrival *) arrivals;
};

static void release_walk(struct task *task)
{
    struct journal_walk *walk = task->work;
    VECTOR_FREE(&walk->changes);
    VECTOR_FREE(&walk->positions);
    VECTOR_FREE(&walk->arrivals);
}

/* Nothing waits for a queue that has been deleted, along with what had arrived there. */
static void add_arrival(const struct partition_state *self, struct task *task,
                        const Journal__Change *change)
{
    struct journal_walk *walk = task->work;
    const Wire__Queue *queue = self->env->queue_of(self->env->context, change->partition);
    if (!queue)
        return;
    VECTOR_EACH (each, &walk->arrivals) {
        if ((*each)->queue_id + (*each)->partition == change->partition) {
            (*each)->seq = greater((*each)->seq, change->seq);
            return;
        }
    }
    Wire__Arrival *arrival = task_message(task, &wire__arrival__descriptor);
    arrival->queue = task_copy(task, binary_slice(queue->name));
    arrival->queue_id = queue->id;
    arrival->partition = (uint32_t)(change->partition - queue->id);
    arrival->seq = change->seq;
    VECTOR_PUSH(&walk->arrivals, arrival);
}

static void add_change(struct task *task, const Journal__Change *change, uint64_t position)
{
    struct journal_walk *walk = task->work;
    struct bitmap seqs;
    change_seqs(change, &seqs);
    /* A commit's seq_id is the consumer's own word, and may lie beyond the tail. */
    uint64_t seq = change->kind == JOURNAL__CHANGE__KIND__COMMITTED ? 0 : change->seq;
    walk->last_seq = greater(walk->last_seq, greater(bitmap_last(&seqs), seq));
    bitmap_free(&seqs);
    size_t size = journal__change__get_packed_size(change);
    ProtobufCBinaryData encoded = {size, task_allocate(task, size, 1)};
    journal__change__pack(change, encoded.data);
    VECTOR_PUSH(&walk->changes, encoded);
    VECTOR_PUSH(&walk->positions, position);
    walk->bytes += size;
}

static bool is_for(const Journal__Change *change, const struct mirror *mirror)
{
    bool names_mirror = change->kind == JOURNAL__CHANGE__KIND__MIRROR_CUT ||
                        change->kind == JOURNAL__CHANGE__KIND__HANDED_OVER;
    return mirrors_pass_on(change) && (!names_mirror || change->number == mirror->record.copy_id);
}

/* Every snapshot begins with its counters, and nothing else has those. False if it is malformed. */
static bool take_entry(const struct partition_state *self, struct task *task,
                       const struct mirror *mirror, struct slice bytes)
{
    struct journal_walk *walk = task->work;
    struct arena arena = {0};
    const Journal__Entry *entry =
        arena_decode(&arena, &journal__entry__descriptor, bytes.data, bytes.size);
    walk->in_snapshot =
        entry && entry->n_changes && entry->changes[0]->kind == JOURNAL__CHANGE__KIND__COUNTERS;
    for (size_t i = 0; entry && !walk->in_snapshot && i < entry->n_changes; i++) {
        const Journal__Change *change = entry->changes[i];
        if (change->kind == JOURNAL__CHANGE__KIND__ARRIVED)
            add_arrival(self, task, change);
        if (!is_for(change, mirror))
            continue;
        walk->in_cut &= change->kind != JOURNAL__CHANGE__KIND__MIRROR_CUT;
        if (!walk->in_cut)
            add_change(task, change, walk->entry << POSITION_INDEX_BITS | i);
    }
    walk->entry += entry ? entry->pages : 0;
    bool taken = entry != NULL;
    arena_free(&arena);
    return taken;
}

/* A later poll must be able to begin at the next entry knowing nothing of those before. */
static bool may_end(const struct journal_walk *walk)
{
    return !walk->in_snapshot && !walk->in_cut;
}

/* False if the task must wait for a read, or has failed. */
static bool walk_on(struct partition_state *self, struct task *task, const struct mirror *mirror)
{
    struct journal_walk *walk = task->work;
    struct log *log = self->journal.log;
    uint64_t until_ms = task->arrived_ms + task->request->follow->wait_ms + FEED_MS;
    for (uint64_t first = task->request->follow->position >> POSITION_INDEX_BITS;
         walk->entry <= log_commit(log); walk->entry++) {
        bool enough = walk->bytes >= FEED_BYTES || walk->changes.count >= FEED_CHANGES ||
                      (until_ms <= self->now.steady_ms && walk->entry > first);
        if (enough && may_end(walk))
            return true;
        if (self->scan_allowance <= 0) {
            state_wake(self, self->now.steady_ms);
            return false;
        }
        struct log_entry entry;
        bool intact = !bitmap_has(log_damaged(log), walk->entry);
        if (intact && !log_read(log, walk->entry, LOG_AHEAD, &entry))
            return false;
        if (!intact || (!walk->in_snapshot && !take_entry(self, task, mirror, entry.bytes))) {
            task_fail(self, task, WIRE__STATUS__DAMAGED, "the source's journal is damaged");
            return false;
        }
        walk->in_snapshot &= !entry.ends_batch;
        self->scan_allowance -=
            MESSAGES_PER_ENTRY + (int64_t)(entry.bytes.size / BYTES_PER_MESSAGE);
    }
    return may_end(walk);
}

static bool wants_answer(const struct partition_state *self, const struct mirror *mirror)
{
    uint64_t keep_bytes = mirror_describe(self, mirror, 0).keep_bytes;
    return backlog_since_ms(&mirror->changes) ||
           mirror->changes.bytes >
               lesser(keep_bytes / IDLE_PARTS, (uint64_t)IDLE_ROUNDS * self->env->round_bytes);
}

static Wire__FeedChanges *changes_of(const struct partition_state *self, struct task *task,
                                     const struct mirror *mirror)
{
    const struct journal_walk *walk = task->work;
    Wire__FeedChanges *changes = task_message(task, &wire__feed_changes__descriptor);
    changes->changes = walk->changes.items;
    changes->positions = walk->positions.items;
    changes->n_changes = changes->n_positions = walk->changes.count;
    changes->arrivals = walk->arrivals.items;
    changes->n_arrivals = walk->arrivals.count;
    changes->next = walk->entry << POSITION_INDEX_BITS;
    changes->more = walk->entry <= log_commit(self->journal.log);
    changes->last_seq = walk->last_seq;
    changes->wants_answer = wants_answer(self, mirror);
    return changes;
}

void feed_changes(struct partition_state *self, struct task *task, const struct mirror *mirror,
                  Wire__Feed *feed)
{
    const Wire__Follow *asked = task->request->follow;
    uint64_t first = asked->position >> POSITION_INDEX_BITS;
    if (first && !task->work) {
        task->work = task_allocate(task, 1, sizeof(struct journal_walk));
        task->release_work = release_walk;
        *(struct journal_walk *)task->work = (struct journal_walk){
            .entry = first, .in_cut = first == mirror->record.began >> POSITION_INDEX_BITS};
    }
    const struct journal_walk *walk = task->work;
    if (walk &&
        (walk->entry < mirror->record.first_entry || first > log_commit(self->journal.log) + 1))
        feed_fail_outdated(self, task);
    if (task->concluded || (walk && !walk_on(self, task, mirror)))
        return;
    uint64_t until_ms = task->arrived_ms + lesser(asked->wait_ms, LIMIT_WAIT_MS);
    if (!(walk && walk->changes.count) && self->commit <= asked->after_seq &&
        until_ms > self->now.steady_ms) {
        state_wake(self, until_ms);
        return;
    }
    if (walk) {
        feed->kind_case = WIRE__FEED__KIND_CHANGES;
        feed->changes = changes_of(self, task, mirror);
    }
    task_looked(self, task);
}
