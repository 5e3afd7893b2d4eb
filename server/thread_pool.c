#include "server/thread_pool.h"

#include "base/ranges.h"
#include "base/vector.h"
#include "server/system.h"

#include <pthread.h>
#include <sched.h>

enum {
    MOST_HELPERS = 7, /* beyond this, the one thread that reads and writes sockets is the limit */
    HEAVY_US = 200,
};

struct shift {
    void (*work)(void *argument, size_t index);
    void *argument;
    size_t count;
    _Atomic size_t next;
};

struct thread_pool {
    size_t most_helpers;
    VECTOR(pthread_t) helpers;
    bool heavy; /* the last shift was */

    pthread_mutex_t mutex;
    pthread_cond_t called;
    pthread_cond_t finished;
    struct shift *shift;
    size_t vacancies; /* in it */
    size_t working;
    bool dismissed;
};

size_t thread_pool_usual_size(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof(cores), &cores) != 0)
        return MOST_HELPERS; /* there are more cores than the set holds */
    return lesser((size_t)CPU_COUNT(&cores) - 1, MOST_HELPERS);
}

struct thread_pool *thread_pool_create(size_t most_helpers)
{
    struct thread_pool *pool = NEW(struct thread_pool);
    pool->most_helpers = most_helpers;
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->called, NULL);
    pthread_cond_init(&pool->finished, NULL);
    return pool;
}

void thread_pool_destroy(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    pool->dismissed = true;
    pthread_cond_broadcast(&pool->called);
    pthread_mutex_unlock(&pool->mutex);
    VECTOR_EACH (helper, &pool->helpers)
        pthread_join(*helper, NULL);
    VECTOR_FREE(&pool->helpers);
    free(pool);
}

static void work_off(struct shift *shift)
{
    for (size_t index; (index = shift->next++) < shift->count;)
        shift->work(shift->argument, index);
}

static void *help(void *context)
{
    struct thread_pool *pool = context;
    pthread_setname_np(pthread_self(), "helper");
    pthread_mutex_lock(&pool->mutex);
    while (!pool->dismissed) {
        if (!pool->vacancies) {
            pthread_cond_wait(&pool->called, &pool->mutex);
            continue;
        }
        struct shift *shift = pool->shift;
        pool->vacancies--;
        pool->working++;
        pthread_mutex_unlock(&pool->mutex);
        work_off(shift);
        pthread_mutex_lock(&pool->mutex);
        if (--pool->working == 0)
            pthread_cond_signal(&pool->finished);
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

static void work_with_helpers(struct thread_pool *pool, struct shift *shift)
{
    size_t wanted = lesser(shift->count - 1, pool->most_helpers);
    for (pthread_t helper;
         pool->helpers.count < wanted && pthread_create(&helper, NULL, help, pool) == 0;)
        VECTOR_PUSH(&pool->helpers, helper);

    pthread_mutex_lock(&pool->mutex);
    pool->shift = shift;
    pool->vacancies = wanted;
    pthread_mutex_unlock(&pool->mutex);
    for (size_t i = 0; i < wanted; i++)
        pthread_cond_signal(&pool->called);

    work_off(shift);

    pthread_mutex_lock(&pool->mutex);
    pool->shift = NULL;
    pool->vacancies = 0;
    while (pool->working)
        pthread_cond_wait(&pool->finished, &pool->mutex);
    pthread_mutex_unlock(&pool->mutex);
}

void thread_pool_spread(struct thread_pool *pool, void (*work)(void *argument, size_t index),
                        void *argument, size_t count)
{
    struct shift shift = {.work = work, .argument = argument, .count = count};
    uint64_t began_us = clock_us(CLOCK_MONOTONIC);
    if (pool->heavy && count > 1)
        work_with_helpers(pool, &shift);
    else
        work_off(&shift);
    pool->heavy = clock_us(CLOCK_MONOTONIC) - began_us >= HEAVY_US;
}
