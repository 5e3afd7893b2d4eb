/* How much of a log a mirror has yet to copy, and since when. It is a short list of marks, which
 * grow coarser with age, so both answers are estimates. */
#pragma once

#include "base/vector.h"

#include <stdint.h>

/* The entries after the mark before, up to `last`. The times are 0 if they count as no lag. */
struct backlog_mark {
    uint64_t last;
    uint64_t bytes;
    uint64_t since_ms, until_ms;
};

/* All zero is none. */
struct backlog {
    VECTOR(struct backlog_mark) marks;
    uint64_t after; /* the first mark begins after this entry */
    uint64_t bytes;
};

void backlog_add(struct backlog *backlog, struct backlog_mark mark);
/* The entries up to here are copied. */
void backlog_pass(struct backlog *backlog, uint64_t through);

/* When the oldest entry that counts as lag was written, or 0 if there is none. */
uint64_t backlog_since_ms(const struct backlog *backlog);
void backlog_forget_times(struct backlog *backlog);

void backlog_free(struct backlog *backlog);
