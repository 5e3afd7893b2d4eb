#include "server/thread_pool.h"

#include "base/ranges.h"
#include "base/vector.h"
#include "server/system.h"

#include <pthread.h>
#include <sched.h>

enum {
    MOST_HELPERS = 7, /* beyond this, the one thread that reads the sockets is the limit */
    HEAVY_US = 200,
};

/* One call of thread_pool_spread(). Each thread takes the next index until none is left. */
struct parallel_loop {
    void (*work)(void *argument, size_t index);
    void *argument;
    size_t count;
    _Atomic size_t next;
};

struct thread_pool {
    size_t most_helpers;
    VECTOR(pthread_t) helpers;
    bool heavy; /* the last loop took HEAVY_US or longer */

    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    pthread_cond_t finished;
    struct parallel_loop *loop;
    size_t open_slots; /* how many more helpers may join it */
    size_t working;
    bool stopping;
};

size_t thread_pool_default_size(void)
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
    pthread_cond_init(&pool->has_work, NULL);
    pthread_cond_init(&pool->finished, NULL);
    return pool;
}

void thread_pool_destroy(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->mutex);
    VECTOR_EACH (helper, &pool->helpers)
        pthread_join(*helper, NULL);
    VECTOR_FREE(&pool->helpers);
    free(pool);
}

static void run_remaining(struct parallel_loop *loop)
{
    for (size_t index; (index = loop->next++) < loop->count;)
        loop->work(loop->argument, index);
}

static void *run_helper(void *context)
{
    struct thread_pool *pool = context;
    pthread_setname_np(pthread_self(), "helper");
    pthread_mutex_lock(&pool->mutex);
    while (!pool->stopping) {
        if (!pool->open_slots) {
            pthread_cond_wait(&pool->has_work, &pool->mutex);
            continue;
        }
        struct parallel_loop *loop = pool->loop;
        pool->open_slots--;
        pool->working++;
        pthread_mutex_unlock(&pool->mutex);
        run_remaining(loop);
        pthread_mutex_lock(&pool->mutex);
        if (--pool->working == 0)
            pthread_cond_signal(&pool->finished);
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

static void work_with_helpers(struct thread_pool *pool, struct parallel_loop *loop)
{
    size_t wanted = lesser(loop->count - 1, pool->most_helpers);
    for (pthread_t helper;
         pool->helpers.count < wanted && pthread_create(&helper, NULL, run_helper, pool) == 0;)
        VECTOR_PUSH(&pool->helpers, helper);

    pthread_mutex_lock(&pool->mutex);
    INVARIANT(!pool->loop && !pool->working);
    pool->loop = loop;
    pool->open_slots = wanted;
    pthread_mutex_unlock(&pool->mutex);
    for (size_t i = 0; i < wanted; i++)
        pthread_cond_signal(&pool->has_work);

    run_remaining(loop);

    pthread_mutex_lock(&pool->mutex);
    pool->loop = NULL;
    pool->open_slots = 0;
    while (pool->working)
        pthread_cond_wait(&pool->finished, &pool->mutex);
    pthread_mutex_unlock(&pool->mutex);
}

void thread_pool_spread(struct thread_pool *pool, void (*work)(void *argument, size_t index),
                        void *argument, size_t count)
{
    struct parallel_loop loop = {.work = work, .argument = argument, .count = count};
    uint64_t began_us = clock_us(CLOCK_MONOTONIC);
    if (pool->heavy && count > 1)
        work_with_helpers(pool, &loop);
    else
        run_remaining(&loop);
    pool->heavy = clock_us(CLOCK_MONOTONIC) - began_us >= HEAVY_US;
}
