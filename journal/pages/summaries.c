#include "journal/pages/summaries.h"

#include "base/clock.h"
#include "journal/budget.h"

enum {
    /* Parts of the room, in BUDGET_FAIR_PARTS. Filters are thinned to keep some free, so that a new
     * one can always be read. One that is thin is read again only when far more is free. */
    FREE_FOR_A_SMALL_TABLE = 1,
    FREE_FOR_READING = 2,
    KEPT_FREE = 3,
    FREE_FOR_READING_AGAIN = 12,

    UNUSED_MS = 60 * 1000,
    CHECK_MS = 5000,
    BORROWER_CHECK_MS = 100,
    THINNED_PER_STEP = 32,
};

static size_t part_bytes(const struct pages *pages)
{
    return budget_summary_limit(pages->env) / BUDGET_FAIR_PARTS;
}

/* How much all summaries together may take, if so many parts are to be free. */
static size_t bytes_leaving(const struct pages *pages, size_t free_parts)
{
    return part_bytes(pages) * (BUDGET_FAIR_PARTS - free_parts);
}

bool summary_is_wanted(const struct pages *pages, const struct table *table,
                       const struct page_file *file)
{
    if (!table_has_filters(table->name.kind) || file->filter.planes == FILTER_PLANES)
        return false;
    size_t free_parts = file->filter.planes                        ? FREE_FOR_READING_AGAIN
                        : table->summary_bytes < part_bytes(pages) ? FREE_FOR_A_SMALL_TABLE
                                                                   : FREE_FOR_READING;
    return pages->env->summary_bytes < bytes_leaving(pages, free_parts);
}

static size_t bytes_of(const struct page_file *file)
{
    return file->fences.size + filter_bytes(&file->filter);
}

static void recount(struct pages *pages, struct table *table, const struct page_file *file,
                    size_t before)
{
    table->summary_bytes += bytes_of(file) - before;
    pages->env->summary_bytes += bytes_of(file) - before;
}

void summary_forget(struct pages *pages, struct table *table, struct page_file *file)
{
    size_t before = bytes_of(file);
    buffer_free(&file->fences);
    filter_free(&file->filter);
    recount(pages, table, file, before);
}

void summary_keep_fences(struct pages *pages, struct table *table, struct page_file *file,
                         struct slice fences)
{
    summary_forget(pages, table, file);
    file->fences = (struct buffer){memory_copy(fences.data, fences.size), fences.size, fences.size};
    recount(pages, table, file, 0);
}

void summary_keep_filter(struct pages *pages, struct table *table, struct page_file *file,
                         struct slice filter)
{
    size_t before = bytes_of(file);
    filter_free(&file->filter);
    file->filter = filter_decode(filter);
    recount(pages, table, file, before);
}

/* What a byte of the file's last plane saves is inversely proportional to this. A false positive
 * costs a read whatever the size of its run, so a small run keeps more planes. */
static uint64_t waste_of(const struct run *run, const struct page_file *file)
{
    return file->filter.planes > 1 ? run->rows << file->filter.planes : 0;
}

/* False if no filter can get thinner. */
static bool thin(struct pages *pages, struct table *table, size_t goal_bytes)
{
    uint64_t most = 0;
    VECTOR_EACH (run, &table->runs)
        VECTOR_EACH (file, &run->files)
            most = greater(most, waste_of(run, file));
    size_t thinned = 0;
    VECTOR_EACH (run, &table->runs) {
        VECTOR_EACH (file, &run->files) {
            while (waste_of(run, file) > most / 2 && pages->env->summary_bytes > goal_bytes &&
                   thinned++ < THINNED_PER_STEP) {
                size_t before = bytes_of(file);
                filter_thin(&file->filter);
                recount(pages, table, file, before);
            }
        }
    }
    return most;
}

uint64_t summaries_tend(struct pages *pages, struct table *table)
{
    if (!table->summary_bytes)
        return NEVER;
    size_t goal_bytes = bytes_leaving(pages, KEPT_FREE);
    if (pages->env->summary_bytes > goal_bytes && table->summary_bytes > part_bytes(pages) &&
        thin(pages, table, goal_bytes))
        return pages->now_ms;
    bool unused = table->searched_at_ms + UNUSED_MS <= pages->now_ms;
    size_t limit_bytes = bytes_leaving(pages, 0);
    VECTOR_EACH (run, &table->runs)
        for (size_t i = 0;
             i < run->files.count && (unused || pages->env->summary_bytes > limit_bytes); i++)
            summary_forget(pages, table, &run->files.items[i]);
    bool borrowing = pages->env->summary_bytes > pages->env->waiting_limit_bytes / 2;
    return pages->now_ms + (borrowing ? BORROWER_CHECK_MS : CHECK_MS);
}
