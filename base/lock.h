/* A mutex for the state that partitions share while they step on several threads. All zero is
 * unlocked. */
#pragma once

#include <pthread.h>

struct lock {
    pthread_mutex_t mutex;
};

static inline void lock_take(struct lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
}

static inline void lock_release(struct lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}
