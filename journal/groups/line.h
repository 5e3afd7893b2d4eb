/* Where a key or a tenant that is in memory has come to in the group's pages. consumer/lines.c does
 * the reading. */
#pragma once

#include "journal/pages/search.h"

struct line {
    /* The pages list no message below this that is still wanted and is not in memory. It is 0 if
     * they list no more at all. */
    uint64_t next;
    uint64_t next_lease; /* the same for leased messages */
    uint32_t chunk;      /* how many the last load fetched */

    /* A key's rows from `next` on, as far as they have been read. Many keys take only a few at a
     * time, and would otherwise read the same pages again and again. No row is added to the pages
     * while a line lasts, since a spill ends it. */
    VECTOR(uint64_t) rows;
    uint64_t last_row;      /* the highest that has been read */
    bool ended;             /* there is none after it */
    uint32_t charged_bytes; /* for the rows */

    /* The load under way. */
    bool wants_leases, wants_rows;
    uint32_t count;       /* of the rows that it is to fetch */
    struct search search; /* all zero until it has begun */
    struct bitmap found;
};

/* A line of which nothing is known yet. */
static inline struct line *line_create(bool has_rows, bool has_leases)
{
    struct line *line = NEW(struct line);
    line->next = has_rows;
    line->next_lease = has_leases;
    return line;
}

static inline void line_destroy(struct line *line)
{
    if (!line)
        return;
    bitmap_free(&line->found);
    VECTOR_FREE(&line->rows);
    free(line);
}

static inline uint64_t line_next(const struct line *line)
{
    return line ? line->next : 0;
}
