#include "journal/pages/merge.h"

#include "base/clock.h"
#include "base/invariant.h"
#include "journal/pages/run_writer.h"
#include "journal/pages/search.h"

enum {
    FEWEST_RUNS_PER_MERGE = 4,
    MANY_RUNS = 24,        /* with so many, a merge begins even if memory is short */
    UNCOMMITTED_FILES = 2, /* answers wait behind what a merge writes, so it keeps to this */
    /* A merge keeps pace with its table: it hurries until it has done so many rows for each that
     * has arrived since it began, which ends it before the next of its size is due. Beyond that it
     * only creeps, and leaves the node and the disks to others. */
    ROWS_PER_ARRIVAL = 6,
    ROWS_BETWEEN_RESTS = 16000,
    HURRIED_ROWS = 16 * ROWS_BETWEEN_RESTS, /* at its start, so that a small one ends at once */
    SHORT_REST_MS = 8,
    LONG_REST_MS = 200,
    PAGES_AHEAD = 128, /* of all its sources together */
    SKIPS_PER_MERGED_ROW = 4,
};

/* One of the runs that are being merged. */
struct source {
    struct page_files files; /* without their summaries */
    size_t file;             /* the next page to read is in this one */
    size_t page;
    struct buffer bytes; /* a copy of the page that it has come to */
    struct page opened;
    size_t row;
    struct place head; /* that row's, while the page has one left */
};

struct merge {
    uint64_t table; /* its serial */
    uint64_t first_spill, last_spill;
    bool whole;                    /* it has all of the table's runs */
    VECTOR(struct source) sources; /* newest first */
    struct run_writer writer;
    uint64_t demand; /* the table's, when it began */
    uint64_t rows;
    size_t unrested_rows;
    uint64_t rested_at_ms; /* when its last rest began, or 0 */
};

static size_t merge_bytes(const struct pages *pages)
{
    return 2 * pages_per_file(pages) * pages_page_bytes(pages);
}

static void merge_destroy(struct pages *pages, size_t index)
{
    struct merge *merge = pages->merges.items[index];
    VECTOR_EACH (source, &merge->sources) {
        VECTOR_FREE(&source->files);
        buffer_free(&source->bytes);
    }
    VECTOR_FREE(&merge->sources);
    run_writer_abandon(&merge->writer);
    free(merge);
    VECTOR_REMOVE(&pages->merges, index, 1);
    pages->env->index_bytes -= merge_bytes(pages);
}

void merges_free(struct pages *pages)
{
    while (pages->merges.count)
        merge_destroy(pages, 0);
    VECTOR_FREE(&pages->merges);
}

void merges_sweep(struct pages *pages)
{
    for (size_t i = pages->merges.count; i-- > 0;) {
        const struct merge *merge = pages->merges.items[i];
        const struct table *table = table_find(pages, merge->writer.name);
        if (table && table->serial == merge->table)
            continue;
        pages->freed += merge->writer.files.count * pages_per_file(pages);
        merge_destroy(pages, i);
    }
}

void merges_list_entries(const struct pages *pages, struct bitmap *entries)
{
    VECTOR_EACH (merge, &pages->merges) {
        files_list_entries(&(*merge)->writer.files, (*merge)->writer.name.kind, entries);
        VECTOR_EACH (source, &(*merge)->sources)
            files_list_entries(&source->files, (*merge)->writer.name.kind, entries);
    }
}

/* ---- Choosing */

/* Merges the runs from `first` up to `end`. */
static void begin(struct pages *pages, struct table *table, size_t first, size_t end)
{
    struct merge *merge = NEW(struct merge);
    *merge = (struct merge){.table = table->serial,
                            .first_spill = table->runs.items[first].first_spill,
                            .last_spill = table->runs.items[end - 1].last_spill,
                            .demand = table->demand,
                            .whole = end - first == table->runs.count};
    while (end-- > first) {
        struct run *run = &table->runs.items[end];
        struct source source = {0};
        VECTOR_EACH (file, &run->files)
            VECTOR_PUSH(&source.files,
                        (struct page_file){.first_page = file->first_page, .pages = file->pages});
        VECTOR_PUSH(&merge->sources, source);
        run->merging = true;
    }
    merge->writer = run_writer_begin(pages, table->name);
    VECTOR_PUSH(&pages->merges, merge);
    pages->env->index_bytes += merge_bytes(pages);
}

static bool is_mostly_dead(const struct pages *pages, const struct table *table,
                           const struct liveness *liveness)
{
    uint64_t rows = table_rows(table);
    VECTOR_EACH (run, &table->runs)
        if (run->merging)
            return false;
    return rows * ROW_PLACE_BYTES > pages_per_file(pages) * pages_page_bytes(pages) &&
           (rows > 2 * table->rows_per_live * liveness->count ||
            table->skipped > SKIPS_PER_MERGED_ROW * rows);
}

/* A look-up by key pays for every run. A timer is read once, in its turn, so it is worth fewer
 * rewrites. The count follows the sizes of a file and a spill, so that tests with small ones merge
 * too. */
static size_t runs_per_merge(const struct pages *pages, const struct table *table)
{
    size_t pages_each =
        lesser(pages_per_file(pages), pages->env->spill_bytes / pages_page_bytes(pages));
    size_t pages_per_run = table->name.kind == TABLE(TIMERS) ? 4 : 8;
    return greater(howmany(pages_each, pages_per_run), FEWEST_RUNS_PER_MERGE);
}

static void begin_due(struct pages *pages, struct table *table, const struct liveness *liveness)
{
    if (pages->env->index_bytes > pages->env->waiting_limit_bytes / 2 &&
        table->runs.count < MANY_RUNS)
        return;
    if (is_mostly_dead(pages, table, liveness))
        begin(pages, table, 0, table->runs.count);
    const struct run *runs = table->runs.items;
    size_t least = runs_per_merge(pages, table);
    for (size_t end = table->runs.count; end >= least; end--) {
        size_t first = end;
        for (uint64_t largest = runs[end - 1].rows;
             first && !runs[first - 1].merging && runs[first - 1].rows <= 2 * largest;)
            largest = greater(largest, runs[--first].rows);
        if (end - first >= least)
            begin(pages, table, first, end);
    }
}

/* ---- Merging */

/* Goes on to the source's next page, if it has one. */
static enum reading fill(struct pages *pages, struct table *table, struct source *source)
{
    if (source->file == source->files.count)
        return READ_DONE;
    const struct page_file *file = &source->files.items[source->file];
    struct page page;
    enum reading reading = table_read_page(pages, table, file->first_page + source->page, &page);
    if (reading != READ_DONE)
        return reading;
    source->bytes.size = 0;
    buffer_append(&source->bytes, page.bytes.data, page.bytes.size);
    bool opened = page_open(buffer_slice(&source->bytes), &source->opened);
    INVARIANT(opened);
    source->row = 0;
    source->head = page_place(&source->opened, 0);
    if (++source->page == file->pages) {
        source->file++;
        source->page = 0;
    }
    return READ_DONE;
}

static bool is_live(const struct table *table, const struct liveness *liveness, struct place place)
{
    uint64_t seq = place.number;
    return (!table->cut || place.key > table->cut) && seq > liveness->above &&
           !(liveness->not_in && bitmap_has(liveness->not_in, seq)) &&
           (!liveness->in[0] || bitmap_has(liveness->in[0], seq) ||
            (liveness->in[1] && bitmap_has(liveness->in[1], seq)));
}

/* The source with the lowest row, which is NULL at the end. Of equal rows, the newest comes first,
 * and the writer leaves out the others. */
struct lead {
    struct source *source;
    struct place rival; /* the lowest row of the other sources */
};

/* False if a page is missing. */
static bool find_lead(struct pages *pages, struct table *table, struct merge *merge,
                      struct lead *lead)
{
    bool filled = true;
    struct place lowest = {UINT64_MAX, UINT64_MAX};
    *lead = (struct lead){.rival = lowest};
    VECTOR_EACH (source, &merge->sources) {
        if (source->row == source->opened.count)
            filled &= fill(pages, table, source) == READ_DONE;
        if (source->row == source->opened.count)
            continue;
        struct place place = source->head;
        if (!lead->source || place_before(place, lowest)) {
            *lead = (struct lead){source, lowest};
            lowest = place;
        } else if (place_before(place, lead->rival)) {
            lead->rival = place;
        }
    }
    return filled;
}

/* Merges the lead's rows as far as its rival or the end of its page, and gives their count. */
static size_t follow_lead(const struct table *table, struct merge *merge, struct lead lead,
                          const struct liveness *liveness)
{
    struct source *source = lead.source;
    size_t first = source->row;
    do {
        if (is_live(table, liveness, source->head))
            run_writer_add(&merge->writer,
                           &(struct row){source->head, page_data(&source->opened, source->row)});
        if (++source->row == source->opened.count)
            break;
        source->head = page_place(&source->opened, source->row);
    } while (place_before(source->head, lead.rival));
    return source->row - first;
}

static void conclude(struct pages *pages, struct table *table, struct merge *merge,
                     const struct liveness *liveness)
{
    struct run run = {.first_spill = merge->first_spill,
                      .last_spill = merge->last_spill,
                      .files = run_writer_end(&merge->writer)};
    VECTOR_EACH (file, &run.files)
        run.rows += file->rows;
    if (merge->whole) {
        table->rows_per_live =
            greater((run.rows + liveness->count / 2) / greater(liveness->count, 1), 1);
        table->skipped = 0;
    }
    table_add_run(pages, table->name, run, false);
}

enum progress {
    MERGE_WAITING,
    MERGE_PAUSED,
    MERGE_ENDED,
};

/* Pages are asked for half a stretch at a time, so that a fetch has many. */
static void read_ahead(struct pages *pages, const struct source *source, size_t count)
{
    struct bitmap ahead = {0};
    for (size_t at = source->file; at < source->files.count && ahead.count < count; at++) {
        const struct page_file *file = &source->files.items[at];
        uint64_t first = file->first_page + (at == source->file ? source->page : 0);
        bitmap_add(&ahead, first,
                   lesser(first + count - ahead.count, file->first_page + file->pages) - 1);
    }
    size_t cached = 0;
    BITMAP_EACH (seq, &ahead)
        cached += log_has_cached(pages->journal->log, seq);
    if (2 * cached <= ahead.count)
        bitmap_unite(&pages->ahead, &ahead);
    bitmap_free(&ahead);
}

static enum progress advance(struct pages *pages, struct table *table, struct merge *merge,
                             const struct liveness *liveness)
{
    enum progress progress = MERGE_PAUSED;
    size_t most_rows = lesser(pages_per_file(pages) * pages_page_bytes(pages) / ROW_PLACE_BYTES,
                              pages->merge_allowance);
    size_t files = merge->writer.files.count;
    size_t rows = 0;
    for (struct lead lead; rows < most_rows && merge->writer.files.count == files;) {
        if (!find_lead(pages, table, merge, &lead)) {
            progress = MERGE_WAITING;
            break;
        }
        if (!lead.source)
            return MERGE_ENDED;
        rows += follow_lead(table, merge, lead, liveness);
    }
    merge->unrested_rows += rows;
    pages->merge_allowance -= lesser(pages->merge_allowance, rows);
    VECTOR_EACH (source, &merge->sources)
        read_ahead(pages, source, PAGES_AHEAD / merge->sources.count + 1);
    return progress;
}

static uint64_t rests_until(const struct table *table, const struct merge *merge)
{
    bool behind = merge->rows < HURRIED_ROWS + ROWS_PER_ARRIVAL * (table->demand - merge->demand);
    return merge->rested_at_ms ? merge->rested_at_ms + (behind ? SHORT_REST_MS : LONG_REST_MS) : 0;
}

uint64_t merges_step(struct pages *pages, struct table *table, const struct liveness *liveness)
{
    if (table->damaged_page)
        return NEVER;
    begin_due(pages, table, liveness);
    uint64_t next_ms = NEVER;
    for (size_t i = pages->merges.count; i-- > 0;) {
        struct merge *merge = pages->merges.items[i];
        if (merge->table != table->serial)
            continue;
        /* The commit of what is written brings the next step. */
        const struct page_files *written = &merge->writer.files;
        if (written->count >= UNCOMMITTED_FILES &&
            written->items[written->count - UNCOMMITTED_FILES].first_page >
                log_commit(pages->journal->log))
            continue;
        enum progress progress =
            rests_until(table, merge) > pages->now_ms || !pages->merge_allowance
                ? MERGE_PAUSED
                : advance(pages, table, merge, liveness);
        if (merge->unrested_rows >= ROWS_BETWEEN_RESTS) {
            merge->rows += merge->unrested_rows;
            merge->unrested_rows = 0;
            merge->rested_at_ms = pages->now_ms;
        }
        if (progress == MERGE_PAUSED)
            next_ms = lesser(next_ms, greater(rests_until(table, merge), pages->now_ms));
        if (progress == MERGE_ENDED) {
            /* This may be the end of the table. */
            conclude(pages, table, merge, liveness);
            merge_destroy(pages, i);
            return pages->now_ms;
        }
    }
    return next_ms;
}
