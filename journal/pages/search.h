/* Finding rows in a table. A search never waits: it notes the page that it lacks, and goes on from
 * there when it is called again. It needs only one page in memory at a time, and many searches
 * share each round trip. */
#pragma once

#include "journal/pages/table.h"

enum reading {
    READ_DONE,
    READ_WAITING,
    READ_DAMAGED,
};

/* Set the first two, and leave the rest zero. */
struct search {
    struct place from;
    uint64_t last_key;

    uint64_t after_spill; /* the runs with spills up to this one have been searched */
    uint64_t run;         /* the serial of the one that it has come to */
    struct place at;
    uint64_t page;
};

static inline struct search search_for_key(uint64_t key, uint64_t first_number)
{
    return (struct search){.from = {key, first_number}, .last_key = key};
}

enum visit {
    VISIT_ON,
    VISIT_SKIPPED,  /* the same, and the row counts no more */
    VISIT_NEXT_RUN, /* the rest of this run is of no interest */
    VISIT_PAUSE,    /* this row is to be visited again in a later call */
    VISIT_END,
};

typedef enum visit row_visitor(void *context, const struct row *row);

/* Visits the runs from the oldest to the newest, and each one's rows in order. A merge meanwhile
 * may make it visit rows again. A call after it is done visits the runs that have been added since,
 * but not rows by which a run has been extended. */
enum reading table_search(struct pages *pages, struct table *table, struct search *search,
                          row_visitor *visit, void *context);

struct sifted_key {
    uint64_t key;
    uint64_t after_spill;     /* as in a search */
    struct filter_key picked; /* for table_sift() to use */
};

/* Moves keys past the runs that their filters rule out. All have the same `after_spill` at first.
 * It is far quicker for thousands together, because it is done with each run's filters while the
 * processor still has their addresses at hand. */
void table_sift(struct pages *pages, struct table *table, struct sifted_key *keys, size_t count);

/* One page of a table, valid until the step ends. */
enum reading table_read_page(struct pages *pages, struct table *table, uint64_t seq,
                             struct page *page);
/* Says that the pages of the file after this one will be wanted too. */
void table_read_ahead(struct pages *pages, const struct page_file *file, uint64_t seq);

/* At the end of a step: fetches what was found missing. */
void pages_fetch(struct pages *pages);
