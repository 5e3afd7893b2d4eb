#include "base/memory.h"
#include "server/disk/workers.h"
#include "tests/unit/scratch_folder.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

enum {
    JOBS = 40
};

static struct lmdb_store *store;
static struct lmdb_workers *workers;
static struct lmdb_problem problem;
static int wake;
static struct broker_job jobs[JOBS];
static bool ran[JOBS];
static bool began_transaction[JOBS];
static bool saw_items[JOBS];
static sem_t writer_may_run;

static void run(struct broker_job *job, struct store_txn *txn)
{
    static const uint8_t zeros[2 << 20];
    uint8_t index = (uint8_t)(job - jobs);
    struct store_item item;
    ran[index] = true;
    saw_items[index] = txn->ceiling(txn, (struct slice){0}, &item) == STORE_OK;
    if (!job->writes)
        return;
    began_transaction[index] = !((struct lmdb_txn *)txn)->wrote;
    txn->put(txn, (struct slice){&index, 1}, (struct slice){zeros, job->size});
    sem_wait(&writer_may_run);
    sem_post(&writer_may_run);
}

static void start(void)
{
    scratch_folder_enter();
    store = lmdb_store_open("store", &problem);
    ck_assert_ptr_nonnull(store);
    wake = eventfd(0, 0);
    sem_init(&writer_may_run, 0, 1);
    workers = lmdb_workers_start(store, run, wake);
}

static void finish(void)
{
    lmdb_store_close(store);
    scratch_folder_leave();
}

static void submit(size_t first, size_t count, bool writes, size_t size)
{
    for (size_t i = first; i < first + count; i++) {
        jobs[i] = (struct broker_job){.writes = writes, .size = size};
        lmdb_workers_add(workers, &jobs[i]);
    }
    lmdb_workers_flush(workers);
}

static void await_in_order(size_t first, size_t count)
{
    for (size_t next = first; next < first + count;) {
        eventfd_t wakes;
        struct broker_job *job;
        ck_assert_int_eq(eventfd_read(wake, &wakes), 0);
        ck_assert(lmdb_workers_collect(workers, &job, &problem));
        for (; job; job = job->next)
            ck_assert_ptr_eq(job, &jobs[next++]);
    }
}

START_TEST(waiting_writes_share_commits_of_bounded_size_and_come_back_in_order)
{
    submit(0, 20, true, 100);
    await_in_order(0, 20);
    submit(20, 20, true, 1 << 20);
    await_in_order(20, 20);
    for (size_t i = 0; i < JOBS; i++)
        ck_assert_int_eq(began_transaction[i], i == 0 || i == 20 || i == 28 || i == 36);
    ck_assert_ptr_null(lmdb_workers_stop(workers));
}

START_TEST(a_read_neither_waits_for_a_write_nor_sees_it_before_its_commit)
{
    sem_wait(&writer_may_run);
    submit(0, 1, true, 100);
    submit(1, 1, false, 0);
    await_in_order(1, 1);
    ck_assert(!saw_items[1]);

    sem_post(&writer_may_run);
    await_in_order(0, 1);
    submit(2, 1, false, 0);
    await_in_order(2, 1);
    ck_assert(saw_items[2]);
    ck_assert_ptr_null(lmdb_workers_stop(workers));
}

/* By itself after a while, or with `_i` as it stops. */
START_TEST(the_writer_folds_the_write_ahead_file)
{
    lmdb_store_allow_wal(store);
    uint64_t before = lmdb_file_inspect("store").commit;
    submit(0, 1, true, 100);
    await_in_order(0, 1);
    for (eventfd_t wakes; !_i && lmdb_store_needs_fold(store);)
        eventfd_read(wake, &wakes);
    ck_assert_ptr_null(lmdb_workers_stop(workers));
    ck_assert(!lmdb_store_needs_fold(store) && access("store/wal", F_OK) == 0);
    ck_assert_uint_eq(lmdb_file_inspect("store").commit, before + 1);
}

START_TEST(after_a_failed_commit_nothing_is_run_or_handed_back)
{
    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}), 0);
    submit(0, 5, true, 2 << 20);
    eventfd_t wakes;
    struct broker_job *finished;
    ck_assert_int_eq(eventfd_read(wake, &wakes), 0);
    ck_assert(!lmdb_workers_collect(workers, &finished, &problem));
    ck_assert_ptr_null(finished);
    ck_assert_ptr_nonnull(strstr(problem.text, "a commit failed"));

    size_t left = 0;
    for (struct broker_job *job = lmdb_workers_stop(workers); job; job = job->next)
        left++;
    ck_assert_uint_eq(left, 5);
    ck_assert(ran[3] && !ran[4]);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, start, finish);
    tcase_add_test(tests, waiting_writes_share_commits_of_bounded_size_and_come_back_in_order);
    tcase_add_test(tests, a_read_neither_waits_for_a_write_nor_sees_it_before_its_commit);
    tcase_add_loop_test(tests, the_writer_folds_the_write_ahead_file, 0, 2);
    tcase_add_test(tests, after_a_failed_commit_nothing_is_run_or_handed_back);
}
