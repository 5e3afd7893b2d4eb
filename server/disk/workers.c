#include "server/disk/workers.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "base/timing.h"

#include <pthread.h>
#include <sys/eventfd.h>

enum {
    READERS = 2,
    /* LMDB holds a transaction's pages on the heap, and its first job waits for its last. */
    COMMIT_BYTES = 8 << 20,
};

struct job_list {
    struct broker_job *first;
    struct broker_job *last;
};

/* The jobs of one kind: those that write, or those that do not. */
struct lane {
    struct lmdb_workers *workers;
    bool writes;
    struct job_list held; /* the caller's alone, so not under the lock */
    struct job_list waiting;
    pthread_cond_t has_work;
};

struct lmdb_workers {
    struct lmdb_store *store;
    void (*run)(struct broker_job *, struct store_txn *);
    int wake;
    pthread_t threads[1 + READERS];

    pthread_mutex_t lock;
    struct lane writing;
    struct lane reading;
    struct job_list finished;
    bool stopping;
    bool failed;
    struct lmdb_problem problem;
    struct durations commits;
    struct lmdb_usage usage;           /* with the finished jobs */
    struct lmdb_usage collected_usage; /* the caller's alone */
};

static void list_move(struct job_list *to, struct job_list *from)
{
    if (!from->first)
        return;
    *(to->first ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    *from = (struct job_list){0};
}

/* Takes the next transaction's jobs from a lane that has some. */
static struct job_list lane_take(struct lane *lane)
{
    struct job_list taken = {lane->waiting.first, lane->waiting.first};
    size_t bytes = taken.last->size;
    while (lane->writes && taken.last->next && bytes + taken.last->next->size <= COMMIT_BYTES) {
        taken.last = taken.last->next;
        bytes += taken.last->size;
    }
    lane->waiting.first = taken.last->next;
    taken.last->next = NULL;
    return taken;
}

static bool commit_timed(struct lmdb_workers *workers, struct lmdb_txn *txn,
                         struct lmdb_problem *problem)
{
    uint64_t began_us = clock_us(CLOCK_MONOTONIC);
    bool committed = lmdb_txn_end(txn, problem);
    uint64_t took_us = clock_us(CLOCK_MONOTONIC) - began_us;
    pthread_mutex_lock(&workers->lock);
    durations_add(&workers->commits, took_us);
    pthread_mutex_unlock(&workers->lock);
    return committed;
}

static bool run_transaction(const struct lane *lane, struct job_list jobs,
                            struct lmdb_problem *problem)
{
    struct lmdb_txn txn;
    if (!lmdb_txn_begin(&txn, lane->workers->store, lane->writes, problem))
        return false;
    size_t bytes = 0;
    for (struct broker_job *job = jobs.first; job; job = job->next) {
        bytes += job->size;
        job->lacks_room = job->adds_messages && !lmdb_store_make_room(lane->workers->store, bytes);
        lane->workers->run(job, &txn.items);
    }
    return txn.wrote ? commit_timed(lane->workers, &txn, problem) : lmdb_txn_end(&txn, problem);
}

static void *work(void *argument)
{
    struct lane *lane = argument;
    struct lmdb_workers *workers = lane->workers;
    pthread_setname_np(pthread_self(), lane->writes ? "store-writer" : "store-reader");
    for (;;) {
        pthread_mutex_lock(&workers->lock);
        while (!workers->stopping && (workers->failed || !lane->waiting.first))
            pthread_cond_wait(&lane->has_work, &workers->lock);
        struct job_list jobs = workers->stopping ? (struct job_list){0} : lane_take(lane);
        pthread_mutex_unlock(&workers->lock);
        if (!jobs.first)
            return NULL;

        struct lmdb_problem problem;
        bool succeeded = run_transaction(lane, jobs, &problem);

        pthread_mutex_lock(&workers->lock);
        if (!succeeded && !workers->failed)
            workers->problem = problem;
        workers->failed |= !succeeded;
        list_move(&workers->finished, &jobs);
        if (lane->writes)
            workers->usage = lmdb_store_usage(workers->store);
        pthread_mutex_unlock(&workers->lock);
        eventfd_write(workers->wake, 1);
    }
}

struct lmdb_workers *lmdb_workers_start(struct lmdb_store *store,
                                        void (*run)(struct broker_job *, struct store_txn *),
                                        int wake)
{
    struct lmdb_workers *workers = NEW(struct lmdb_workers);
    *workers = (struct lmdb_workers){
        .store = store,
        .run = run,
        .wake = wake,
        .usage = lmdb_store_usage(store),
        .collected_usage = lmdb_store_usage(store),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .writing = {.workers = workers, .writes = true, .has_work = PTHREAD_COND_INITIALIZER},
        .reading = {.workers = workers, .has_work = PTHREAD_COND_INITIALIZER},
    };
    for (size_t i = 0; i < COUNT_OF(workers->threads); i++) {
        struct lane *lane = i == 0 ? &workers->writing : &workers->reading;
        INVARIANT(pthread_create(&workers->threads[i], NULL, work, lane) == 0);
    }
    return workers;
}

struct broker_job *lmdb_workers_stop(struct lmdb_workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_broadcast(&workers->writing.has_work);
    pthread_cond_broadcast(&workers->reading.has_work);
    for (size_t i = 0; i < COUNT_OF(workers->threads); i++)
        pthread_join(workers->threads[i], NULL);

    struct job_list left = workers->finished;
    list_move(&left, &workers->writing.waiting);
    list_move(&left, &workers->writing.held);
    list_move(&left, &workers->reading.waiting);
    list_move(&left, &workers->reading.held);
    free(workers);
    return left.first;
}

void lmdb_workers_add(struct lmdb_workers *workers, struct broker_job *job)
{
    struct lane *lane = job->writes ? &workers->writing : &workers->reading;
    job->next = NULL;
    list_move(&lane->held, &(struct job_list){job, job});
}

static void lane_flush(struct lane *lane)
{
    if (!lane->held.first)
        return;
    bool several = lane->held.first != lane->held.last;
    pthread_mutex_lock(&lane->workers->lock);
    list_move(&lane->waiting, &lane->held);
    pthread_mutex_unlock(&lane->workers->lock);
    if (several)
        pthread_cond_broadcast(&lane->has_work);
    else
        pthread_cond_signal(&lane->has_work);
}

void lmdb_workers_flush(struct lmdb_workers *workers)
{
    lane_flush(&workers->writing);
    lane_flush(&workers->reading);
}

bool lmdb_workers_collect(struct lmdb_workers *workers, struct broker_job **finished,
                          struct lmdb_problem *problem)
{
    struct job_list taken = {0};
    pthread_mutex_lock(&workers->lock);
    bool failed = workers->failed;
    workers->collected_usage = workers->usage;
    if (failed)
        *problem = workers->problem;
    else
        list_move(&taken, &workers->finished);
    pthread_mutex_unlock(&workers->lock);
    *finished = taken.first;
    return !failed;
}

struct lmdb_usage lmdb_workers_usage(const struct lmdb_workers *workers)
{
    return workers->collected_usage;
}

struct durations lmdb_workers_commits(struct lmdb_workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    struct durations commits = workers->commits;
    pthread_mutex_unlock(&workers->lock);
    return commits;
}
