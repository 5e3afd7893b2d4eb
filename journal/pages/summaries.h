/* The copies in memory of files' fences and filters. They only save reads, so they have whatever
 * memory is left (journal/budget.h). As that runs short the filters get thinner, and only when they
 * can get no thinner are any forgotten. */
#pragma once

#include "journal/pages/table.h"

/* Whether a search that has come to the file should first read its summary. */
bool summary_is_wanted(const struct pages *pages, const struct table *table,
                       const struct page_file *file);
/* Each keeps a copy of the entry, in place of any that the file has. The fences come first, as
 * keeping them drops the filter. */
void summary_keep_fences(struct pages *pages, struct table *table, struct page_file *file,
                         struct slice fences);
void summary_keep_filter(struct pages *pages, struct table *table, struct page_file *file,
                         struct slice filter);
void summary_forget(struct pages *pages, struct table *table, struct page_file *file);

/* Gives back what the table does not use, or others need. Gives the time by which to call it again.
 */
uint64_t summaries_tend(struct pages *pages, struct table *table);
