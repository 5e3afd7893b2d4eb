/* A table is a sorted index that lies in the journal's pages, as a log-structured merge tree.
 *
 * Each spill from memory adds a **run** of sorted rows, and merges (merge.h) keep the runs few. A
 * run is a series of **files**. A file is consecutive entries of the journal: its pages, then a
 * page of **fences**, which are the first row of each, and then a filter if the table has those.
 * Memory has one record for each file, and a snapshot lists just those.
 *
 * A row is never deleted. Its number is a seq_id, and it counts for as long as that message is in
 * the set that goes with the table. Merges leave out the rest.
 *
 *   table         key                      data           counts while the message
 *   KEY_LINES     hash of its key                         is not done
 *   TENANT_LINES  hash of its tenant                      is in SET_BACKLOG
 *   LEASES        hash of its key, its                    is leased
 *                 tenant or its attempt
 *   TIMERS        when to look at it                      is leased or delayed
 *   DELIVERIES    its seq_id               its delivery   is in SET_PAGED
 *   DEDUP_INDEX   hash of its dedup id                    is in DEDUP_LOG
 *
 * DEDUP_LOG is the exception: its key is the seq_id, its number the stamp and its data the id.
 *
 * A page counts only once a committed change names it. The change follows the page in the same log,
 * so it cannot commit first. What a dead owner had written and not named is trimmed with the next
 * snapshot, like the pages that a merge has replaced. */
#pragma once

#include "base/bitmap.h"
#include "journal/pages/filter.h"
#include "journal/writer.h"

#define TABLE(name) JOURNAL__CHANGE__TABLE__##name

struct page_file {
    uint64_t first_page; /* a seq_id of the journal */
    uint32_t pages;      /* with rows */
    uint32_t rows;
    struct place first, last;
    /* Its summary: copies, while memory has room for them. */
    struct buffer fences;
    struct filter filter;
};

struct page_files {
    struct page_file *items;
    size_t count;
    size_t capacity;
};

struct run {
    uint64_t first_spill, last_spill; /* whose rows it has; a spill's number is its first page */
    struct page_files files;
    uint64_t rows;
    uint64_t serial; /* no other run or table of this owner has it */
    bool merging;
};

struct table_name {
    Journal__Change__Table kind;
    uint32_t group;
    uint64_t export;
};

struct table {
    struct table_name name;
    VECTOR(struct run) runs; /* oldest first; there is at least one */
    uint64_t cut;            /* rows with keys up to here count no more, unless it is 0 */

    uint64_t serial;
    size_t summary_bytes;
    uint64_t searched_at_ms;
    uint64_t rows_per_live; /* as its last whole merge left it */
    uint64_t skipped;       /* rows that searches have passed over since then */
    uint64_t demand;        /* rows that this owner has spilled into it, or passed over */
    uint64_t damaged_page;  /* unless 0, one of its pages that has no intact copy */
};

/* A partition's tables. */
struct pages {
    struct journal *journal;
    struct coordinator_env *env;
    VECTOR(struct table *) tables;
    VECTOR(struct merge *) merges;
    uint64_t serials;
    uint64_t freed;            /* pages that no table has any more, since the last snapshot */
    uint64_t trim_freed_at_ms; /* when a snapshot is written for their sake, or 0 */

    /* The current step. */
    uint64_t now_ms;
    uint64_t allowance;       /* how many more rows searches may visit */
    uint64_t merge_allowance; /* and merges */
    struct bitmap wanted;     /* pages that something waits for */
    struct bitmap ahead;      /* pages that are likely to be wanted soon */
};

static inline bool table_has_filters(Journal__Change__Table kind)
{
    return kind == TABLE(KEY_LINES) || kind == TABLE(TENANT_LINES) || kind == TABLE(LEASES) ||
           kind == TABLE(DEDUP_INDEX);
}

/* NULL while it has no rows. */
struct table *table_find(const struct pages *pages, struct table_name name);
uint64_t table_rows(const struct table *table);
uint64_t table_last_spill(const struct table *table);

/* These write the change to the journal, and make it. The first takes the run's files. */
void table_add_run(struct pages *pages, struct table_name name, struct run run, bool extends);
void table_cut(struct pages *pages, struct table_name name, uint64_t key);
void table_drop(struct pages *pages, struct table_name name);
/* The new table has the same pages, and keeps them whatever becomes of the first. */
void table_copy(struct pages *pages, struct table_name from, struct table_name to);

/* Adds the journal's entries that the files consist of. */
void files_list_entries(const struct page_files *files, Journal__Change__Table kind,
                        struct bitmap *entries);

/* For the journal's RUN_ and TABLE_ changes. */
void tables_apply(struct pages *pages, const Journal__Change *change);
/* Drops a table as a part of another change, so without writing one. */
void tables_forget(struct pages *pages, struct table_name name);
void tables_write_snapshot(const struct pages *pages);
void tables_list_entries(const struct pages *pages, struct bitmap *entries);
void tables_free(struct pages *pages);
