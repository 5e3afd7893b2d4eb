#include "server/system.h"
#include "server/thread_pool.h"
#include "tests/unit/suite.h"

#include <pthread.h>

enum {
    HELPERS = 3,
    MOST_JOBS = 40,
};

static void keep_busy(uint64_t us)
{
    for (uint64_t until = clock_us(CLOCK_MONOTONIC) + us; clock_us(CLOCK_MONOTONIC) < until;)
        continue;
}

static void count_slowly(void *counts, size_t index)
{
    keep_busy(index * 3);
    ((int *)counts)[index]++;
}

START_TEST(every_job_is_done_once_before_the_call_returns)
{
    struct thread_pool *pool = thread_pool_create((size_t)_i);
    for (size_t round = 0; round < 200; round++) {
        int counts[MOST_JOBS] = {0};
        size_t count = round * 7 % (MOST_JOBS + 1);
        thread_pool_spread(pool, count_slowly, counts, count);
        for (size_t i = 0; i < MOST_JOBS; i++)
            ck_assert_int_eq(counts[i], i < count);
    }
    thread_pool_destroy(pool);
}

static void be_heavy(void *unused, size_t index)
{
    (void)unused, (void)index;
    keep_busy(1000);
}

static void meet(void *barrier, size_t index)
{
    (void)index;
    pthread_barrier_wait(barrier);
}

/* The jobs can end only if all of them run at the same time. */
START_TEST(after_heavy_work_jobs_run_side_by_side)
{
    struct thread_pool *pool = thread_pool_create(HELPERS);
    pthread_barrier_t barrier;
    ck_assert_int_eq(pthread_barrier_init(&barrier, NULL, HELPERS + 1), 0);
    thread_pool_spread(pool, be_heavy, NULL, 2);
    thread_pool_spread(pool, meet, &barrier, HELPERS + 1);
    ck_assert_int_eq(pthread_barrier_destroy(&barrier), 0);
    thread_pool_destroy(pool);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, every_job_is_done_once_before_the_call_returns, 0, HELPERS + 1);
    tcase_add_test(tests, after_heavy_work_jobs_run_side_by_side);
}
