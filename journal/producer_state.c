#include "journal/producer_state.h"

#include "journal/changes.h"

enum {
    DEDUP_IDS_PER_CHANGE = 64,
    SAVE_WITHIN_MS = 200,
};

Journal__Answer producer_state_answer(const struct produced_batch *batch)
{
    Journal__Answer answer = JOURNAL__ANSWER__INIT;
    answer.first_seq = batch->seqs.first;
    if (batch->sender & PRODUCER_SESSION_BIT)
        answer.count = batch->seqs.last - batch->seqs.first + 1;
    answer.duplicates = binary_of(buffer_slice(&batch->duplicates));
    return answer;
}

/* A batch counts as stored once it is settled, so one that a takeover may yet lose is kept. */
static void forget_old_batches(struct partition_state *self, struct answers *answers)
{
    struct arena arena = {0};
    uint64_t settled = 0;
    for (size_t i = 0; i + PRODUCER_BATCHES < answers->kept.count; i++) {
        const Journal__Answer *answer = answer_decode(&arena, &answers->kept.items[i]);
        if (answer->first_seq + answer->count - 1 > self->commit)
            break;
        settled = answers->kept.items[i].number;
    }
    arena_free(&arena);
    if (settled)
        answers_settle(&self->sessions, answers, settled);
}

void producer_state_remember(struct partition_state *self, const struct produced_batch *batch)
{
    struct session_state *session = sessions_find(&self->sessions, batch->sender);
    if (!session || batch->transfer)
        return;
    Journal__Answer answer = producer_state_answer(batch);
    ProtobufCBinaryData encoded = answer_encode(&answer);
    struct answers *answers = &session->enqueues;
    answers_keep(&self->sessions, answers, batch->number, binary_slice(encoded), false);
    if (!(session->id & PRODUCER_SESSION_BIT))
        answers_settle(&self->sessions, answers,
                       greater(batch->number, LIMIT_UNSETTLED) - LIMIT_UNSETTLED);
    else
        forget_old_batches(self, answers);
    free(encoded.data);
}

/* A takeover may cut the imported messages after `seq`. They then come again with the same times,
 * which a later last stamp would overrule. */
static uint64_t last_stamp_at(struct producers *producers, uint64_t seq)
{
    size_t covered = 0;
    while (covered < producers->rises.count && producers->rises.items[covered].seq <= seq)
        covered++;
    VECTOR_REMOVE(&producers->rises, 0, covered);
    if (producers->rises.count)
        return producers->rises.items[0].earlier_ms;
    VECTOR_FREE(&producers->rises);
    return producers->last_time_ms;
}

void producer_state_note(struct partition_state *self, uint64_t seq)
{
    struct producers *producers = &self->producers;
    uint64_t numbers[2 * TIMELINE_CORRECTIONS];
    const struct timeline *timeline = &producers->timeline;
    for (size_t i = 0; i < timeline->count; i++) {
        numbers[2 * i] = timeline->corrections[i].stamp_ms;
        numbers[2 * i + 1] = timeline->corrections[i].time_ms;
    }
    change_record(self,
                  &(Journal__Change)CHANGE(
                      PRODUCED, .seq = seq, .time_ms = last_stamp_at(producers, seq),
                      .number = producers->last_keyed_seq, .settled = producers->last_delayed_seq,
                      .duration_ms = producers->last_due_ms, .clock_corrections = numbers,
                      .n_clock_corrections = 2 * timeline->count));
}

void producer_state_write_timestamps(struct partition_state *self, uint64_t first_seq)
{
    struct timestamps *timestamps = &self->producers.timestamps;
    timestamps_forget_before(timestamps, bitmap_next_absent(&self->dropped, 1));
    if (!first_seq || !timestamps->latest_ms.count)
        return;
    VECTOR(uint64_t) numbers = {0};
    VECTOR_PUSH(&numbers, greater(first_seq >> timestamps->bits, timestamps->first));
    for (size_t i = numbers.items[0] - timestamps->first; i < timestamps->latest_ms.count; i++)
        VECTOR_PUSH(&numbers, timestamps->latest_ms.items[i]);
    journal_write(&self->journal,
                  &(Journal__Change)CHANGE(TIMESTAMPS, .seq = timestamps->first,
                                           .number = timestamps->bits, .timestamps = numbers.items,
                                           .n_timestamps = numbers.count));
    timestamps->unsaved = 0;
    VECTOR_FREE(&numbers);
}

bool producer_state_write_dedup_ids(struct partition_state *self, Journal__Change__Kind kind,
                                    uint64_t *place, uint64_t most_bytes)
{
    Journal__DedupId rows[DEDUP_IDS_PER_CHANGE];
    Journal__DedupId *pointers[DEDUP_IDS_PER_CHANGE];
    Journal__Change change = CHANGE(DEDUP_IDS, .dedup_ids = pointers);
    change.kind = kind;
    for (uint64_t bytes = 0; bytes < most_bytes;) {
        size_t count = 0;
        for (const struct dedup_id *id;
             count < COUNT_OF(rows) && bytes < most_bytes &&
             (id = dedup_next(&self->producers.dedup, place, self->commit));
             count++) {
            Journal__DedupId *row = pointers[count] = &rows[count];
            journal__dedup_id__init(row);
            row->id = binary_of((struct slice){id->bytes, id->size});
            row->seq = id->seq;
            row->time_ms = id->time_ms;
            bytes += journal__dedup_id__get_packed_size(row);
        }
        if (!count)
            return true;
        change.n_dedup_ids = count;
        journal_write(&self->journal, &change);
    }
    return false;
}

static void save_transfer(struct partition_state *self, struct produced_batch *batch)
{
    change_record(self, &(Journal__Change)CHANGE(TRANSFER_RECEIVED, .partition = batch->sender,
                                                 .number = batch->number));
    struct bitmap seqs = bitmap_of(batch->seqs.first, batch->seqs.last);
    VECTOR_EACH (group, &self->groups)
        if (batch->for_one_group && (*group)->id != batch->only_group)
            change_hide(self, *group, &seqs);
    bitmap_free(&seqs);
}

static void save_enqueue(struct partition_state *self, const struct produced_batch *batch)
{
    const struct session_state *session = sessions_find(&self->sessions, batch->sender);
    if (!session)
        return;
    Journal__Answer answer = producer_state_answer(batch);
    Journal__Change change = CHANGE(ANSWERED, .session = session->id, .enqueues = true,
                                    .settled = session->enqueues.settled, .number = batch->number,
                                    .answer = answer_encode(&answer));
    change_record(self, &change);
    free(change.answer.data);
}

void producer_state_save(struct partition_state *self)
{
    struct producers *producers = &self->producers;
    self->save_by_ms = 0;
    if (self->produced == self->commit)
        return;
    size_t saved = 0;
    VECTOR_EACH (batch, &producers->unsaved) {
        if (batch->seqs.last > self->commit)
            break;
        if (batch->transfer)
            save_transfer(self, batch);
        else
            save_enqueue(self, batch);
        buffer_free(&batch->duplicates);
        saved++;
    }
    VECTOR_REMOVE(&producers->unsaved, 0, saved);
    if (!producers->unsaved.count)
        VECTOR_FREE(&producers->unsaved);
    producer_state_write_dedup_ids(self, JOURNAL__CHANGE__KIND__DEDUP_IDS,
                                   &producers->dedup.unsaved, UINT64_MAX);
    producer_state_write_timestamps(self, producers->timestamps.unsaved);
    producer_state_note(self, self->commit);
}

void producer_state_save_if_due(struct partition_state *self)
{
    if (self->produced == self->commit)
        return;
    if (!self->save_by_ms)
        self->save_by_ms = self->now.steady_ms + SAVE_WITHIN_MS;
    if (self->journal.changes.size || self->save_by_ms <= self->now.steady_ms)
        producer_state_save(self);
    else
        state_wake(self, self->save_by_ms);
}
