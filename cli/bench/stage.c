#include "cli/bench/stage.h"

#include "base/lock.h"
#include "base/timing.h"
#include "base/vector.h"
#include "cli/framework/connection.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/progress.h"
#include "cli/framework/report.h"

#include <inttypes.h>
#include <pthread.h>

enum {
    FIRST_LINE_MS = 1000 /* a first line at once would only say "0%" */
};

struct runner {
    struct bench_worker worker;
    struct stage *stage;
    struct role_result *result;
    pthread_t thread;
    uint64_t elapsed_ns;
};

struct stage {
    const struct invocation *call;
    struct bench *bench;
    struct role_result *results;
    VECTOR(struct runner) runners;
    /* It is held until every thread exists, so that none has a head start. */
    struct lock start_barrier;
    atomic_size_t finished;
    struct phrase failure; /* written by whoever sets bench->stopping */
};

/* Only the first failure is kept, since the later ones usually follow from it. */
static void stage_fail(struct stage *stage, const char *cause)
{
    if (!atomic_exchange(&stage->bench->stopping, true))
        stage->failure = phrase("%s", cause);
}

/* The peek makes the client connect now, so that connecting is not part of the measured time. */
static void add_runner(struct stage *stage, struct role_result *result, uint32_t lane)
{
    struct bench_worker worker = {.bench = stage->bench, .stats = &result->stats, .lane = lane};
    worker.client = memory_must(connection_open(stage->call)); /* --server was already accepted */
    shardq_messages head;
    if (shardq_peek(worker.client, stage->bench->queue, NULL, &head) != SHARDQ_OK)
        stage_fail(stage, shardq_error(worker.client));
    VECTOR_PUSH(&stage->runners,
                (struct runner){.worker = worker, .stage = stage, .result = result});
}

static void *runner_main(void *argument)
{
    struct runner *runner = argument;
    struct bench_worker *worker = &runner->worker;
    lock_take(&runner->stage->start_barrier);
    lock_release(&runner->stage->start_barrier);
    shardq_status status = runner->result->role->run(worker);
    runner->elapsed_ns = clock_ns(CLOCK_MONOTONIC) - worker->bench->started_ns;
    if (worker->problem.text[0])
        stage_fail(runner->stage, worker->problem.text);
    else if (status != SHARDQ_OK)
        stage_fail(runner->stage, shardq_error(worker->client));
    runner->stage->finished++;
    return NULL;
}

/* Returns how many of the runners, from the first, now have a thread. */
static size_t start_runners(struct stage *stage)
{
    size_t started = 0;
    lock_take(&stage->start_barrier);
    while (started < stage->runners.count && !stage->bench->stopping) {
        struct runner *runner = &stage->runners.items[started];
        int error = pthread_create(&runner->thread, NULL, runner_main, runner);
        if (error)
            stage_fail(stage, phrase("cannot start a thread: %s", strerror(error)).text);
        else
            started++;
    }
    stage->bench->started_ns = clock_ns(CLOCK_MONOTONIC);
    lock_release(&stage->start_barrier);
    return started;
}

static struct phrase progress_of(const struct stage *stage)
{
    double seconds = (double)(clock_ns(CLOCK_MONOTONIC) - stage->bench->started_ns) / NS_PER_SECOND;
    struct phrase line = phrase("%.1fs", seconds);
    for (size_t i = 0; i < STAGE_ROLES && stage->results[i].role; i++) {
        uint64_t done = stage->results[i].stats.messages;
        line = phrase("%s  %s %" PRIu64 "%%, %.0f/s", line.text, stage->results[i].role->name,
                      100 * done / stage->bench->messages.count, (double)done / seconds);
    }
    return line;
}

static void supervise(struct stage *stage, size_t started)
{
    struct progress progress = {.next_line_ms = clock_ms(CLOCK_MONOTONIC) + FIRST_LINE_MS};
    do {
        progress_show(&progress, progress_of(stage).text);
        if (interrupt_count())
            stage_fail(stage, "interrupted");
        for (size_t i = 0; i < started && stage->bench->stopping; i++)
            shardq_interrupt(stage->runners.items[i].worker.client);
    } while (stage->finished < started);
    progress_clear(&progress);
}

bool stage_run(const struct invocation *call, struct bench *bench,
               struct role_result results[STAGE_ROLES])
{
    struct stage stage = {.call = call, .bench = bench, .results = results};
    for (size_t i = 0; i < STAGE_ROLES && results[i].role; i++) {
        uint32_t workers = results[i].role->per_lane ? bench->messages.lanes : 1;
        for (uint32_t lane = 0; lane < workers && !bench->stopping; lane++)
            add_runner(&stage, &results[i], lane);
    }
    size_t started = start_runners(&stage);
    supervise(&stage, started);

    for (size_t i = 0; i < started; i++) {
        struct runner *runner = &stage.runners.items[i];
        pthread_join(runner->thread, NULL);
        runner->result->elapsed_ns = MAX(runner->result->elapsed_ns, runner->elapsed_ns);
    }
    VECTOR_EACH (runner, &stage.runners)
        shardq_close(runner->worker.client);
    VECTOR_FREE(&stage.runners);
    if (bench->stopping)
        report("%s", stage.failure.text);
    return !bench->stopping;
}
