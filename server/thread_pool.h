/* Threads that help the event loop to step many partitions, or to write many sockets, at once.
 * Waking a thread costs more than light work, so they are started, and woken, only while the work
 * has been heavy. */
#pragma once

#include <stddef.h>

struct thread_pool;

/* One helper for each core that the process may use, beyond the caller's. */
size_t thread_pool_default_size(void);

struct thread_pool *thread_pool_create(size_t most_helpers);
void thread_pool_destroy(struct thread_pool *pool);

/* Calls `work` once for each index below `count`, and returns when all the calls have. The caller
 * works too, and never waits for a helper that has not begun. */
void thread_pool_spread(struct thread_pool *pool, void (*work)(void *argument, size_t index),
                        void *argument, size_t count);
