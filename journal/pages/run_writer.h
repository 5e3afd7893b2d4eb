/* Writing sorted rows to the journal as the files of a run. */
#pragma once

#include "journal/pages/table.h"

/* Start it with run_writer_begin(). */
struct run_writer {
    struct pages *pages;
    struct table_name name;
    struct page_files files; /* those that are written */
    bool keeps_summaries;
    VECTOR(struct buffer) summaries; /* the fences and the filter of each of those */

    /* The file that is being filled. */
    struct page_file file;
    VECTOR(struct buffer) entries;
    VECTOR(uint64_t) keys;
    struct page_builder page, fences;
};

/* Before it is packed. */
static inline size_t pages_page_bytes(const struct pages *pages)
{
    return greater(pages->env->round_bytes / 16, (size_t)3 * ROW_PLACE_BYTES);
}

static inline size_t pages_per_file(const struct pages *pages)
{
    return greater(pages->env->round_bytes / 1024, 2);
}

struct run_writer run_writer_begin(struct pages *pages, struct table_name name);
/* In order. A row with the place of the one before is left out. */
void run_writer_add(struct run_writer *writer, const struct row *row);
/* Writes the last file, and gives them all. */
struct page_files run_writer_end(struct run_writer *writer);
/* Ends the run, and adds it to its table as the newest. */
void run_writer_spill(struct run_writer *writer);
void run_writer_abandon(struct run_writer *writer);

/* Sorts rows that have no data, adds them to the table as a run, and frees them. */
void table_spill(struct pages *pages, struct table_name name, struct places *places);
