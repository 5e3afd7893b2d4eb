/* The threads that run broker jobs on a store, so that the event loop never waits for the disk.
 *
 * One writer runs all the jobs that are waiting in one transaction, and hands them back in order
 * after its commit. Readers run the other jobs, each in a transaction of its own. The writer also
 * folds the write-ahead file, soon after it is written to and when it stops. After the first
 * failure no job is started and no more are handed back. One thread calls these functions. */
#pragma once

#include "base/durations.h"
#include "broker/broker.h"
#include "broker/store/lmdb_store.h"

struct lmdb_workers;

/* `run` is broker_run(). The eventfd `wake` is written whenever there is something to collect. */
struct lmdb_workers *lmdb_workers_start(struct lmdb_store *store,
                                        void (*run)(struct broker_job *, struct store_txn *),
                                        int wake);

/* Waits for the transactions under way. Returns the jobs not collected, run or not, as a list. */
struct broker_job *lmdb_workers_stop(struct lmdb_workers *workers);

/* Jobs are held until the next flush, so that those of one loop turn share a commit. */
void lmdb_workers_add(struct lmdb_workers *workers, struct broker_job *job);
void lmdb_workers_flush(struct lmdb_workers *workers);

/* Takes the finished jobs as a list, which may be empty. False once there has been a failure. */
bool lmdb_workers_collect(struct lmdb_workers *workers, struct broker_job **finished,
                          struct lmdb_problem *problem);

/* The store's usage with the jobs that have been collected, and no others. */
struct lmdb_usage lmdb_workers_usage(const struct lmdb_workers *workers);

/* How long the commits have taken: writing their pages, and the fsyncs. */
struct durations lmdb_workers_commits(struct lmdb_workers *workers);
