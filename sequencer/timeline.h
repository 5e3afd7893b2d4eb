/* From the stamps on a partition's messages to the times at which they were enqueued.
 *
 * Stamps never fall along the log, so that it can be searched by time. A clock that was ahead
 * therefore leaves the last stamp in the future. Once an owner sees that, it notes a correction:
 * that stamp is now. Whatever was stamped in the future counts as enqueued now, and new stamps go
 * on from the last, ahead of the clock by the same amount:
 *
 *     time                         /
 *       now -       ______________/
 *                  /              |
 *                 /          last stamp          stamp
 *
 * An owner cannot know whether the earlier clock was fast or its own is slow. If its own was, every
 * message would look old once that is put right, and might expire. So a correction is withdrawn
 * when the clock catches up with the stamps sooner than the passing of time could explain.
 *
 * The stored messages are the same with corrections and without. A shardq that knows nothing of
 * them only sees the stamps, and one that finds them gone makes them again. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CLOCK_TOLERANCE_MS = 2000, /* clocks that differ by no more count as agreeing */
    TIMELINE_CORRECTIONS =
        8, /* beyond that the oldest is forgotten, and its messages look younger */
};

struct clock_correction {
    uint64_t stamp_ms;
    uint64_t time_ms; /* earlier than the stamp */
};

/* All zero is a timeline on which every stamp is its own time. */
struct timeline {
    size_t count;
    struct clock_correction corrections[TIMELINE_CORRECTIONS];
};

/* Times never fall as stamps rise. */
uint64_t timeline_time_of(const struct timeline *timeline, uint64_t stamp_ms);
/* The last stamp whose time is no later than this. */
uint64_t timeline_stamp_of(const struct timeline *timeline, uint64_t time_ms);

/* Withdraws the corrections that the clock has shown to be wrong. True if there were any. */
bool timeline_withdraw(struct timeline *timeline, uint64_t last_stamp_ms, uint64_t wall_ms);
/* Makes a correction if the last stamp lies in the future. Returns how far, or 0 if it does not. */
uint64_t timeline_correct(struct timeline *timeline, uint64_t last_stamp_ms, uint64_t wall_ms);
