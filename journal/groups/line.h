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
    if (line)
        bitmap_free(&line->found);
    free(line);
}

static inline uint64_t line_next(const struct line *line)
{
    return line ? line->next : 0;
}
