#include "server/disk/workers.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "base/timing.h"

#include <pthread.h>
#include <sys/eventfd.h>

enum {
    READERS = 2,
    /* A transaction is bounded because LMDB holds its pages on the heap, and because its first job
     * is not answered until its last has run. */
    COMMIT_BYTES = 8 << 20,
    /* Until the write-ahead file is folded, the space of what it deletes stays in use, and the
     * scrub does not see what it adds. */
    FOLD_AFTER_MS = 1000,
};

struct job_list {
    struct broker_job *first;
    struct broker_job *last;
};

/* The jobs of one kind: those that write, or those that do not. */
struct job_queue {
    struct lmdb_workers *workers;
    bool writes;
    struct job_list held; /* until the flush; only the caller's thread uses it */
    struct job_list waiting;
    uint64_t fold_at_ms; /* or 0. Only the writer uses it. */
    pthread_cond_t has_work;
};

struct lmdb_workers {
    struct lmdb_store *store;
    void (*run)(struct broker_job *, struct store_txn *);
    int wake;
    pthread_t threads[1 + READERS];

    pthread_mutex_t lock;
    struct job_queue writing;
    struct job_queue reading;
    struct job_list finished;
    bool stopping;
    bool failed;
    struct lmdb_problem problem;
    struct durations commits;
    struct lmdb_usage usage;           /* including the finished jobs */
    struct lmdb_usage collected_usage; /* only the caller's thread uses it */
};

static void list_move(struct job_list *to, struct job_list *from)
{
    if (!from->first)
        return;
    *(to->first ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    *from = (struct job_list){0};
}

/* Takes the next transaction's jobs from a queue that has some. */
static struct job_list queue_take(struct job_queue *queue)
{
    struct job_list taken = {queue->waiting.first, queue->waiting.first};
    size_t bytes = taken.last->size;
    while (queue->writes && taken.last->next && bytes + taken.last->next->size <= COMMIT_BYTES) {
        taken.last = taken.last->next;
        bytes += taken.last->size;
    }
    queue->waiting.first = taken.last->next;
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

static bool run_transaction(const struct job_queue *queue, struct job_list jobs,
                            struct lmdb_problem *problem)
{
    struct lmdb_txn txn;
    if (!lmdb_txn_begin(&txn, queue->workers->store, queue->writes, problem))
        return false;
    size_t bytes = 0;
    for (struct broker_job *job = jobs.first; job; job = job->next) {
        bytes += job->size;
        job->lacks_room = job->adds_messages && !lmdb_store_make_room(queue->workers->store, bytes);
        queue->workers->run(job, &txn.items);
    }
    return txn.wrote ? commit_timed(queue->workers, &txn, problem) : lmdb_txn_end(&txn, problem);
}

static void schedule_fold(struct job_queue *queue)
{
    if (!lmdb_store_needs_fold(queue->workers->store))
        queue->fold_at_ms = 0;
    else if (!queue->fold_at_ms)
        queue->fold_at_ms = clock_ms(CLOCK_MONOTONIC) + FOLD_AFTER_MS;
}

static bool is_time_to_fold(const struct job_queue *queue)
{
    return queue->fold_at_ms &&
           (queue->workers->stopping || queue->fold_at_ms <= clock_ms(CLOCK_MONOTONIC));
}

enum turn {
    TURN_RUN,
    TURN_FOLD,
    TURN_STOP,
};

static enum turn await_turn(struct job_queue *queue, struct job_list *jobs)
{
    struct lmdb_workers *workers = queue->workers;
    for (;;) {
        if (!workers->failed && is_time_to_fold(queue))
            return TURN_FOLD;
        if (workers->stopping)
            return TURN_STOP;
        if (!workers->failed && queue->waiting.first) {
            *jobs = queue_take(queue);
            return TURN_RUN;
        }
        struct timespec until = timespec_of_ms(queue->fold_at_ms);
        if (queue->fold_at_ms && !workers->failed)
            pthread_cond_clockwait(&queue->has_work, &workers->lock, CLOCK_MONOTONIC, &until);
        else
            pthread_cond_wait(&queue->has_work, &workers->lock);
    }
}

static void *work(void *argument)
{
    struct job_queue *queue = argument;
    struct lmdb_workers *workers = queue->workers;
    pthread_setname_np(pthread_self(), queue->writes ? "store-writer" : "store-reader");
    for (;;) {
        struct job_list jobs = {0};
        pthread_mutex_lock(&workers->lock);
        enum turn turn = await_turn(queue, &jobs);
        pthread_mutex_unlock(&workers->lock);
        if (turn == TURN_STOP)
            return NULL;

        struct lmdb_problem problem;
        bool succeeded = turn == TURN_FOLD ? lmdb_store_fold(workers->store, &problem)
                                           : run_transaction(queue, jobs, &problem);
        if (queue->writes)
            schedule_fold(queue);

        pthread_mutex_lock(&workers->lock);
        if (!succeeded && !workers->failed)
            workers->problem = problem;
        workers->failed |= !succeeded;
        list_move(&workers->finished, &jobs);
        if (queue->writes)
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
        struct job_queue *queue = i == 0 ? &workers->writing : &workers->reading;
        INVARIANT(pthread_create(&workers->threads[i], NULL, work, queue) == 0);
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
    struct job_queue *queue = job->writes ? &workers->writing : &workers->reading;
    job->next = NULL;
    list_move(&queue->held, &(struct job_list){job, job});
}

static void queue_flush(struct job_queue *queue)
{
    if (!queue->held.first)
        return;
    bool several = queue->held.first != queue->held.last;
    pthread_mutex_lock(&queue->workers->lock);
    list_move(&queue->waiting, &queue->held);
    pthread_mutex_unlock(&queue->workers->lock);
    if (several)
        pthread_cond_broadcast(&queue->has_work);
    else
        pthread_cond_signal(&queue->has_work);
}

void lmdb_workers_flush(struct lmdb_workers *workers)
{
    queue_flush(&workers->writing);
    queue_flush(&workers->reading);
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
