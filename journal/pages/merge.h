/* Merging a table's runs in the background, a file in each step.
 *
 * Eight neighbouring runs of about one size become one, so a table has a few runs for each factor
 * of eight in its size, and a row is rewritten once for each. For timers it is sixteen. All of them
 * are merged when most rows count no more. The result replaces its sources in one change. Until
 * then it is only pages that nothing names, and a new owner begins again. */
#pragma once

#include "journal/pages/table.h"

/* Which of a table's rows still count, by their numbers. */
struct liveness {
    const struct bitmap *in[2]; /* unless the first is NULL, it is in one of these */
    const struct bitmap *not_in;
    uint64_t above;
    uint64_t count; /* about how many messages that is true of */
};

/* Begins the merges that the table needs, and takes those under way a step further. Gives the time
 * at which there is more to do, or NEVER if that waits for a read or a commit. */
uint64_t merges_step(struct pages *pages, struct table *table, const struct liveness *liveness);

/* Ends the merges whose tables have gone. */
void merges_sweep(struct pages *pages);
/* Adds the journal's entries that merges are reading, or have written. */
void merges_list_entries(const struct pages *pages, struct bitmap *entries);
void merges_free(struct pages *pages);
