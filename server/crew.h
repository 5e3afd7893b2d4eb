/* Threads that help the event loop to step many partitions at once. Waking a thread costs more than
 * a light step, so they are started, and woken, only while the steps have been heavy. */
#ifndef SHARDQ_SERVER_CREW_H
#define SHARDQ_SERVER_CREW_H

#include <stddef.h>

struct crew;

/* One helper for each core that the process may use, beyond the caller's. */
size_t crew_usual_size(void);

struct crew *crew_create(size_t most_helpers);
void crew_destroy(struct crew *crew);

/* Calls `work` once for each index below `count`, and returns when all the calls have. The caller
 * works too, and never waits for a helper that has not begun. */
void crew_spread(struct crew *crew, void (*work)(void *argument, size_t index), void *argument,
                 size_t count);

#endif
