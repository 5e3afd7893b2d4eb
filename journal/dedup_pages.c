#include "journal/dedup_pages.h"

#include "journal/changes.h"
#include "journal/pages/run_writer.h"
#include "journal/producer_state.h"
#include "journal/snapshot.h"
#include "proto/settings.h"

enum {
    MOST_PROBES = 4096,   /* of one batch. Every id that is sifted may need one. */
    YIELDING_PROBES = 64, /* of those, the most that wait for pages in a partition that yields */
    SWEEP_MS = 1000,
    BUDGET_CHECK_MS =
        5000, /* how often a partition that holds many looks whether others need room */
};

/* ---- Looking up */

/* One id. It finds the newest row of the index with its hash, and compares that with the log. */
struct dedup_probe {
    size_t index;
    struct slice id;
    uint64_t hash;
    uint64_t candidate; /* a seq_id */
    uint64_t below;     /* those from here on have other ids */
    bool comparing;
    bool same, counts;
    const struct partition_state *state;
    struct search search;
};

bool dedup_row_counts(const struct partition_state *self, const struct row *row)
{
    return row->place.number > self->paged_dedup.expired_ms &&
           !bitmap_has(&self->paged_dedup.forgotten, row->place.key);
}

static enum visit note_candidate(void *context, const struct row *row)
{
    struct dedup_probe *probe = context;
    if (row->place.number < probe->below)
        probe->candidate = greater(probe->candidate, row->place.number);
    return VISIT_ON;
}

static enum visit compare(void *context, const struct row *row)
{
    struct dedup_probe *probe = context;
    probe->same = slice_equal(row->data, probe->id);
    probe->counts = dedup_row_counts(probe->state, row);
    return VISIT_END;
}

static void search_index(const struct dedup_lookup *lookup, struct dedup_probe *probe,
                         uint64_t below)
{
    probe->below = below;
    probe->candidate = 0;
    probe->comparing = probe->same = false;
    probe->search = search_for_key(probe->hash, 0);
    probe->search.after_spill = lookup->searched_spill;
}

static enum reading run_probe(struct partition_state *self, struct dedup_lookup *lookup,
                              struct dedup_probe *probe)
{
    struct pages *pages = &self->pages;
    for (;;) {
        enum reading reading = probe->comparing
                                   ? table_search(pages, table_find(pages, DEDUP_LOG_TABLE),
                                                  &probe->search, compare, probe)
                                   : table_search(pages, table_find(pages, DEDUP_INDEX_TABLE),
                                                  &probe->search, note_candidate, probe);
        if (reading != READ_DONE || !probe->candidate)
            return reading;
        if (probe->same)
            break;
        if (probe->comparing) {
            search_index(lookup, probe, probe->candidate);
        } else {
            probe->comparing = true;
            probe->search = search_for_key(probe->candidate, 0);
        }
    }
    if (!lookup->seqs)
        lookup->seqs = memory_zeroed(lookup->cursor.batch->n_body_sizes, sizeof(uint64_t));
    lookup->seqs[probe->index] = probe->counts ? probe->candidate : 0;
    return READ_DONE;
}

/* False if a page is damaged. A probe that has to wait, for a page or for its turn, is kept. */
static bool run_or_keep(struct partition_state *self, struct dedup_lookup *lookup,
                        struct dedup_probe probe)
{
    bool has_turn = !self->yielding || lookup->probes.count < YIELDING_PROBES;
    enum reading reading = has_turn ? run_probe(self, lookup, &probe) : READ_WAITING;
    if (reading != READ_DONE)
        VECTOR_PUSH(&lookup->probes, probe);
    return reading != READ_DAMAGED;
}

/* Takes the batch's next ids through the filters, and begins a probe for each that is left. */
static bool sift_next(struct partition_state *self, struct dedup_lookup *lookup)
{
    struct batch_cursor again = lookup->cursor;
    size_t most =
        lesser(again.batch->n_body_sizes - again.index, MOST_PROBES - lookup->probes.count);
    struct sifted_key *keys = memory_resize(NULL, most * sizeof(*keys));
    size_t count = 0;
    struct batch_row row;
    for (size_t i = 0; i < most && batch_next(&lookup->cursor, &row); i++)
        if (row.dedup_id.size)
            keys[count++] =
                (struct sifted_key){.key = state_hash(self, NAME_OF_DEDUP_ID, row.dedup_id),
                                    .after_spill = lookup->searched_spill};
    struct table *index = table_find(&self->pages, DEDUP_INDEX_TABLE);
    table_sift(&self->pages, index, keys, count);
    uint64_t last_spill = table_last_spill(index);
    bool intact = true;
    for (const struct sifted_key *key = keys; key < keys + count && batch_next(&again, &row);
         key += row.dedup_id.size != 0) {
        if (!row.dedup_id.size || key->after_spill >= last_spill)
            continue;
        struct dedup_probe probe = {.index = again.index - 1,
                                    .id = row.dedup_id,
                                    .hash = key->key,
                                    .below = UINT64_MAX,
                                    .state = self,
                                    .search = search_for_key(key->key, 0)};
        probe.search.after_spill = key->after_spill;
        intact &= run_or_keep(self, lookup, probe);
    }
    free(keys);
    return intact;
}

/* Takes every id through the runs that are newer than `searched_spill`. */
static enum reading run_probes(struct partition_state *self, struct dedup_lookup *lookup)
{
    bool intact = true;
    size_t waiting = lookup->probes.count;
    lookup->probes.count = 0;
    for (size_t i = 0; i < waiting; i++)
        intact &= run_or_keep(self, lookup, lookup->probes.items[i]);
    const struct batch_cursor *cursor = &lookup->cursor;
    while (cursor->index < cursor->batch->n_body_sizes && lookup->probes.count < MOST_PROBES / 2 &&
           self->pages.allowance)
        intact &= sift_next(self, lookup);
    if (!intact)
        return READ_DAMAGED;
    return lookup->probes.count || cursor->index < cursor->batch->n_body_sizes ? READ_WAITING
                                                                               : READ_DONE;
}

/* While a look-up waits, an id of its batch may arrive from elsewhere and be spilled. It is then in
 * neither the memory nor the runs that were searched, so the new runs are searched too. */
enum reading dedup_look_up(struct partition_state *self, struct dedup_lookup *lookup,
                           const Wire__Batch *batch)
{
    uint64_t newest =
        batch->dedup_ids.len ? table_last_spill(table_find(&self->pages, DEDUP_INDEX_TABLE)) : 0;
    while (lookup->searched_spill < newest) {
        if (lookup->newest_spill == lookup->searched_spill) {
            lookup->newest_spill = newest;
            lookup->cursor = (struct batch_cursor){.batch = batch};
        }
        enum reading reading = run_probes(self, lookup);
        if (reading != READ_DONE)
            return reading;
        lookup->searched_spill = lookup->newest_spill;
    }
    for (size_t i = 0; lookup->seqs && self->paged_dedup.forgotten.count && i < batch->n_body_sizes;
         i++)
        if (bitmap_has(&self->paged_dedup.forgotten, lookup->seqs[i]))
            lookup->seqs[i] = 0;
    return READ_DONE;
}

void dedup_lookup_free(struct dedup_lookup *lookup)
{
    free(lookup->seqs);
    VECTOR_FREE(&lookup->probes);
}

/* ---- Spilling */

static void spill(struct partition_state *self)
{
    const struct dedup *dedup = &self->producers.dedup;
    struct run_writer log = run_writer_begin(&self->pages, DEDUP_LOG_TABLE);
    struct places index = {0};
    uint64_t through = 0;
    uint64_t place = 0;
    size_t bytes = 0;
    for (const struct dedup_id *id;
         bytes < self->spill_bytes && (id = dedup_next(dedup, &place, self->commit));) {
        struct slice name = {id->bytes, id->size};
        bytes += dedup_cost(name);
        /* Only a backup that was not made by an export can have ids out of order. */
        if (id->seq <= through)
            continue;
        through = id->seq;
        run_writer_add(&log, &(struct row){{id->seq, id->time_ms}, name});
        VECTOR_PUSH(&index, (struct place){state_hash(self, NAME_OF_DEDUP_ID, name), id->seq});
    }
    run_writer_spill(&log);
    table_spill(&self->pages, DEDUP_INDEX_TABLE, &index);
    change_record(self, &(Journal__Change)CHANGE(DEDUP_PAGED, .seq = through));
    /* Or a new owner would learn these ids again from their messages. */
    producer_state_save(self);
}

/* The highest seq_id among the oldest ids that together cost so much. */
static uint64_t last_of_oldest(const struct dedup *dedup, size_t cost_bytes)
{
    uint64_t last = 0;
    uint64_t place = 0;
    size_t bytes = 0;
    for (const struct dedup_id *id;
         bytes < cost_bytes && (id = dedup_next(dedup, &place, UINT64_MAX));) {
        bytes += dedup_cost((struct slice){id->bytes, id->size});
        last = greater(last, id->seq);
    }
    return last;
}

void dedup_spill_if_due(struct partition_state *self)
{
    const struct dedup *dedup = &self->producers.dedup;
    if (!budget_may_page(self->env) || !dedup->count)
        return;
    if (dedup->charged_bytes > BUDGET_FLOOR_BYTES)
        state_wake(self, self->now.steady_ms + BUDGET_CHECK_MS);
    /* Ids that are not committed stay, so it waits until a whole allowance can go. */
    size_t allowance = state_dedup_allowance(self);
    if (dedup->charged_bytes < allowance || self->commit < self->paged_dedup.spill_after_seq)
        return;
    self->paged_dedup.spill_after_seq = last_of_oldest(dedup, allowance);
    if (self->commit < self->paged_dedup.spill_after_seq)
        return;
    spill(self);
    /* Other queues wait for this step, so its merges are left to the next. */
    if (self->yielding)
        self->pages.merge_allowance = 0;
}

/* ---- Expiry */

/* Gives the stamp of the last id in the oldest file that stays, or 0 if none does. */
static uint64_t expire_files(struct partition_state *self)
{
    const struct table *log = table_find(&self->pages, DEDUP_LOG_TABLE);
    uint64_t cut = 0;
    uint64_t stamp_ms = 0;
    for (size_t i = 0; log && !stamp_ms && i < log->runs.items[0].files.count; i++) {
        struct place last = log->runs.items[0].files.items[i].last;
        if (last.number <= self->paged_dedup.expired_ms)
            cut = last.key;
        else
            stamp_ms = last.number;
    }
    if (cut)
        table_cut(&self->pages, DEDUP_LOG_TABLE, cut);
    if (!table_find(&self->pages, DEDUP_LOG_TABLE))
        table_drop(&self->pages, DEDUP_INDEX_TABLE);
    return stamp_ms;
}

void dedup_expire_all(struct partition_state *self)
{
    const struct timeline *timeline = &self->producers.timeline;
    struct dedup *dedup = &self->producers.dedup;
    uint64_t window_ms =
        self->settings->dedup_window_ms ? self->settings->dedup_window_ms : DEFAULT_DEDUP_WINDOW_MS;
    if (self->now.wall_ms >= window_ms) {
        uint64_t stamp_ms = timeline_stamp_of(timeline, self->now.wall_ms - window_ms);
        dedup_expire(dedup, stamp_ms);
        self->paged_dedup.expired_ms = stamp_ms;
    }
    /* With no ids left no timer is needed: the commit of the next id causes a step, which sets one.
     */
    uint64_t oldest_ms = expire_files(self);
    const struct dedup_id *oldest = dedup_next(dedup, &(uint64_t){0}, UINT64_MAX);
    if (oldest && !oldest_ms)
        oldest_ms = oldest->time_ms;
    if (oldest_ms)
        state_wake(self,
                   self->now.steady_ms + SWEEP_MS +
                       (timeline_time_of(timeline, oldest_ms) + window_ms - self->now.wall_ms));
}

/* ---- Forgetting */

void dedup_drop_pages(struct partition_state *self)
{
    table_drop(&self->pages, DEDUP_LOG_TABLE);
    table_drop(&self->pages, DEDUP_INDEX_TABLE);
}

/* Ids that have gone ahead of the next snapshot would come back with it, so that begins again. */
void dedup_forget_seqs(struct partition_state *self, const struct bitmap *seqs)
{
    producer_state_save(self);
    if (seqs->count && dedup_forget(&self->producers.dedup, seqs))
        snapshot_demand(self);
    if (budget_may_page(self->env))
        change_record_seqs(self, &(Journal__Change)CHANGE(DEDUP_FORGOTTEN, .group = 0), seqs);
}

/* The first format has no change that says so, and needs a snapshot. */
void dedup_forget_committed(struct partition_state *self)
{
    if (!budget_may_page(self->env)) {
        dedup_cut(&self->producers.dedup, self->commit);
        snapshot_demand(self);
        return;
    }
    change_record(self, &(Journal__Change)CHANGE(DEDUP_PAGED, .seq = self->commit));
    producer_state_save(self);
    dedup_drop_pages(self);
    /* That looks like a spill, and a mirror's copy must tell it from one. */
    struct bitmap all = bitmap_of(1, self->mirrors.all.count ? self->commit : 0);
    dedup_forget_seqs(self, &all);
    bitmap_free(&all);
}
