#include "journal/pages/search.h"

#include "base/ranges.h"
#include "journal/pages/summaries.h"

enum {
    PAGES_AHEAD = 16,
    FETCHES_PER_STEP = 3,
    GUESS_SLACK = 2,
    /* What these count as, against the step's allowance. */
    ROWS_PER_PAGE_READ = 16,
    ROWS_PER_RUN = 2,
};

static enum reading read_entry(struct pages *pages, uint64_t seq, struct slice *bytes)
{
    struct log *log = pages->journal->log;
    struct log_entry entry;
    if (seq <= log_commit(log) && log_has_cached(log, seq) &&
        log_read(log, seq, LOG_SINGLE, &entry)) {
        *bytes = entry.bytes;
        return READ_DONE;
    }
    /* Only a salvaged journal can name a page that is trimmed, or that it never had. */
    if (bitmap_has(log_damaged(log), seq) || bitmap_has(log_trimmed(log), seq) || !seq ||
        seq > log_tail(log))
        return READ_DAMAGED;
    bitmap_add_one(&pages->wanted, seq);
    return READ_WAITING;
}

static enum reading open_page(struct table *table, uint64_t seq, struct slice bytes,
                              struct page *page)
{
    if (page_open(bytes, page))
        return READ_DONE;
    table->damaged_page = seq;
    return READ_DAMAGED;
}

enum reading table_read_page(struct pages *pages, struct table *table, uint64_t seq,
                             struct page *page)
{
    struct slice bytes = {0};
    return read_entry(pages, seq, &bytes) == READ_WAITING ? READ_WAITING
                                                          : open_page(table, seq, bytes, page);
}

void table_read_ahead(struct pages *pages, const struct page_file *file, uint64_t seq)
{
    bitmap_add(&pages->ahead, seq + 1,
               lesser(seq + PAGES_AHEAD, file->first_page + file->pages - 1));
}

static void fetch_and_clear(struct log *log, struct bitmap *seqs)
{
    for (size_t i = 0; i < FETCHES_PER_STEP && seqs->count; i++)
        log_prefetch(log, seqs);
    bitmap_free(seqs);
}

/* In a small cache, the pages that are read ahead push each other out and are asked for again and
 * again. They would take every fetch if they did not come last. */
void pages_fetch(struct pages *pages)
{
    fetch_and_clear(pages->journal->log, &pages->wanted);
    fetch_and_clear(pages->journal->log, &pages->ahead);
}

/* The fences are kept as soon as they come, or in a small cache they and the filter might push each
 * other out for ever. A filter that is damaged is done without. */
static enum reading read_summary(struct pages *pages, struct table *table, struct page_file *file)
{
    uint64_t fences_seq = file->first_page + file->pages;
    struct slice filter = {0};
    enum reading filter_reading = read_entry(pages, fences_seq + 1, &filter);
    if (!file->fences.size) {
        struct slice fences = {0};
        enum reading reading = read_entry(pages, fences_seq, &fences);
        if (reading == READ_DAMAGED)
            table->damaged_page = fences_seq;
        if (reading != READ_DONE)
            return reading;
        summary_keep_fences(pages, table, file, fences);
    }
    if (filter_reading == READ_WAITING)
        return READ_WAITING;
    summary_keep_filter(pages, table, file, filter);
    return READ_DONE;
}

/* Sets the search's page to the one of the file in which its place belongs. It stays 0 if the
 * filter says that the file lacks the key. */
static enum reading locate(struct pages *pages, struct table *table, struct page_file *file,
                           struct search *search)
{
    uint64_t fences_seq = file->first_page + file->pages;
    enum reading summary =
        summary_is_wanted(pages, table, file) ? read_summary(pages, table, file) : READ_DONE;
    if (summary != READ_DONE && !file->filter.planes)
        return summary;
    if (file->filter.planes && search->at.key == search->last_key &&
        !filter_may_have(&file->filter, filter_key_of(search->last_key)))
        return READ_DONE;
    size_t index = 0;
    if (file->pages > 1 && place_before(file->first, search->at)) {
        struct page fences;
        enum reading reading =
            file->fences.size ? open_page(table, fences_seq, buffer_slice(&file->fences), &fences)
                              : table_read_page(pages, table, fences_seq, &fences);
        if (reading != READ_DONE)
            return reading;
        index = page_search(&fences, (struct place){search->at.key, search->at.number + 1});
    }
    search->page = file->first_page + lesser(greater(index, 1), file->pages) - 1;
    return READ_DONE;
}

/* ---- Searching */

/* The first file that has rows from `place` on, or NULL. Most keys are hashes, and spread evenly,
 * so it looks first where such a key would be. */
static inline struct page_file *file_from(const struct run *run, struct place place)
{
    const struct page_file *files = run->files.items;
    size_t low = 0;
    size_t high = run->files.count;
    size_t guess = (place.key >> 32) * high >> 32;
    if (guess >= GUESS_SLACK && files[guess - GUESS_SLACK].last.key < place.key)
        low = guess - GUESS_SLACK + 1;
    if (guess + GUESS_SLACK < high && files[guess + GUESS_SLACK].last.key > place.key)
        high = guess + GUESS_SLACK;
    while (high - low >= 2 * (size_t)GUESS_SLACK) {
        size_t middle = low + (high - low) / 2;
        if (place_before(files[middle].last, place))
            low = middle + 1;
        else
            high = middle;
    }
    size_t index = low;
    for (size_t i = low; i < high; i++)
        index += place_before(files[i].last, place);
    return index < run->files.count ? &run->files.items[index] : NULL;
}

struct visitor {
    row_visitor *visit;
    void *context;
    enum visit verdict; /* the last that it gave */
};

static void visit_page(struct pages *pages, struct table *table, const struct page *page,
                       struct search *search, struct visitor *visitor)
{
    size_t first = page_search(page, search->at);
    size_t index = first;
    for (visitor->verdict = VISIT_ON; index < page->count; index++) {
        struct row row = page_row(page, index);
        visitor->verdict = row.place.key > search->last_key
                               ? VISIT_NEXT_RUN
                               : visitor->visit(visitor->context, &row);
        table->skipped += visitor->verdict == VISIT_SKIPPED;
        table->demand += visitor->verdict == VISIT_SKIPPED;
        if (visitor->verdict > VISIT_SKIPPED)
            break;
        search->at = (struct place){row.place.key, row.place.number + 1};
    }
    pages->allowance -= lesser(pages->allowance, index - first + ROWS_PER_PAGE_READ);
}

static enum reading search_run(struct pages *pages, struct table *table, const struct run *run,
                               struct search *search, struct visitor *visitor)
{
    for (struct page_file *file;
         (file = file_from(run, search->at)) && file->first.key <= search->last_key;) {
        enum reading reading = READ_DONE;
        if (search->page < file->first_page || search->page >= file->first_page + file->pages) {
            search->page = 0;
            reading = locate(pages, table, file, search);
        }
        if (reading != READ_DONE || !search->page)
            return reading;
        struct page page;
        reading =
            pages->allowance ? table_read_page(pages, table, search->page, &page) : READ_WAITING;
        if (reading == READ_WAITING && search->last_key != search->from.key)
            table_read_ahead(pages, file, search->page);
        if (reading != READ_DONE)
            return reading;
        visit_page(pages, table, &page, search, visitor);
        if (visitor->verdict > VISIT_SKIPPED)
            return visitor->verdict == VISIT_PAUSE ? READ_WAITING : READ_DONE;
        if (++search->page == file->first_page + file->pages)
            search->at = (struct place){file->last.key, file->last.number + 1};
    }
    return READ_DONE;
}

/* Moves the keys that have come as far as `after_spill` past the run, if its filters rule them out.
 */
static void sift_run(const struct run *run, uint64_t after_spill, struct sifted_key *keys,
                     size_t count)
{
    struct filter_query queries[FILTER_QUERIES];
    size_t asked = 0;
    for (size_t i = 0; i < count; i++) {
        if (keys[i].after_spill != after_spill)
            continue;
        keys[i].after_spill = run->last_spill;
        const struct page_file *file = file_from(run, (struct place){keys[i].key, 0});
        if (file)
            queries[asked++] = (struct filter_query){&file->filter, keys[i].picked, i};
    }
    for (size_t left = filters_narrow(queries, asked); left-- > 0;)
        keys[queries[left].label].after_spill = after_spill;
}

void table_sift(struct pages *pages, struct table *table, struct sifted_key *keys, size_t count)
{
    if (!table || !count)
        return;
    table->searched_at_ms = pages->now_ms;
    for (size_t i = 0; i < count; i++)
        keys[i].picked = filter_key_of(keys[i].key);
    uint64_t after_spill = keys[0].after_spill;
    VECTOR_EACH (run, &table->runs) {
        if (run->last_spill <= after_spill)
            continue;
        pages->allowance -= lesser(pages->allowance, count);
        for (size_t at = 0; at < count; at += FILTER_QUERIES)
            sift_run(run, after_spill, keys + at, lesser(count - at, FILTER_QUERIES));
        after_spill = run->last_spill;
    }
}

enum reading table_search(struct pages *pages, struct table *table, struct search *search,
                          row_visitor *visit, void *context)
{
    if (!table)
        return READ_DONE;
    table->searched_at_ms = pages->now_ms;
    VECTOR_EACH (run, &table->runs) {
        if (run->last_spill <= search->after_spill)
            continue;
        if (search->run != run->serial) {
            search->run = run->serial;
            search->at = search->from;
            search->page = 0;
        }
        pages->allowance -= lesser(pages->allowance, ROWS_PER_RUN);
        struct visitor visitor = {visit, context, VISIT_ON};
        enum reading reading = search_run(pages, table, run, search, &visitor);
        if (reading != READ_DONE)
            return reading;
        search->after_spill = visitor.verdict == VISIT_END ? UINT64_MAX : run->last_spill;
    }
    return READ_DONE;
}
