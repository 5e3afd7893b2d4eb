/* shardq consume. Each worker is a thread with its own client, and holds one lease at a time:
 * receive, run the command while extending the lease, then ack or nack. Order per key follows from
 * the queue, which hands out nothing of a key while one of its messages is leased or delayed. */
#include "base/timing.h"
#include "cli/commands/commands.h"
#include "cli/commands/job.h"
#include "cli/commands/message_json.h"
#include "cli/framework/connection.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "proto/limits.h"

#include <inttypes.h>
#include <stdatomic.h>

enum {
    MOST_WORKERS = 256,
    STOP_POLL_MS = 100, /* how soon a request to stop is noticed */
    STOP_FINISH = 1,    /* values of interrupt_count() */
    STOP_TERMINATE = 2,
    STOP_KILL = 3,
};

struct consume_pool {
    const struct invocation *call;
    const char *queue;
    char *const *command;
    shardq_take take;
    atomic_int working; /* threads that have not ended */
    atomic_int busy;    /* threads that hold a message */
    atomic_bool stopping;
    atomic_bool failed;
};

struct consume_worker {
    struct consume_pool *pool;
    shardq_client *client;
    pthread_t thread;
};

/* The worker's client, for a call about a lease. Stopping interrupts every client to end its wait
 * for messages, which also shortens its timeout. An extension or an ack should get the whole
 * timeout, so the client is resumed, unless the user has asked twice to stop. */
static shardq_client *lease_client(const struct consume_worker *worker)
{
    if (worker->pool->stopping && interrupt_count() < STOP_TERMINATE)
        shardq_resume(worker->client);
    return worker->client;
}

static struct phrase name_message(const shardq_message *message)
{
    if (message->partition == 0)
        return phrase("message %" PRIu64, message->seq);
    return phrase("message %" PRIu64 " of partition %" PRIu32, message->seq, message->partition);
}

/* Returns false once the lease is known to be lost. */
static bool extend_lease(const struct consume_worker *worker, const shardq_message *message)
{
    shardq_status status = shardq_extend(lease_client(worker), worker->pool->queue,
                                         &message->receipt, 1, message->lease_ms, NULL);
    bool lost = status == SHARDQ_STALE || status == SHARDQ_NO_QUEUE || status == SHARDQ_NO_GROUP;
    if (lost)
        report("%s: its lease is lost, so its command is being ended", name_message(message).text);
    else if (status != SHARDQ_OK)
        report("%s: cannot extend its lease: %s", name_message(message).text,
               shardq_error(worker->client));
    return !lost;
}

/* Waits for the job while extending its lease, and returns whether the lease is still held. A job
 * that loses its lease is ended, since another worker may now have its message or the next one of
 * its key. */
static bool wait_for_job(const struct consume_worker *worker, struct job *job,
                         const shardq_message *message)
{
    uint64_t period_ms = message->lease_ms / 3;
    uint64_t extended_ms = clock_ms(CLOCK_MONOTONIC);
    bool held = true;
    bool terminated = false;
    while (!job_wait(job, MIN(period_ms, STOP_POLL_MS))) {
        uint64_t now_ms = clock_ms(CLOCK_MONOTONIC);
        if (held && now_ms - extended_ms >= period_ms) {
            extended_ms = now_ms;
            held = extend_lease(worker, message);
        }
        if (interrupt_count() >= STOP_KILL) {
            job_signal(job, SIGKILL);
        } else if (!terminated && (!held || interrupt_count() >= STOP_TERMINATE)) {
            job_signal(job, SIGTERM);
            terminated = true;
        }
    }
    return held;
}

static uint64_t backoff_ms(const struct invocation *call, uint32_t deliveries)
{
    uint64_t delay_ms = option_number(call, "backoff");
    uint64_t most_ms = option_number(call, "max-backoff");
    for (uint32_t i = 1; i < deliveries && delay_ms && delay_ms < most_ms; i++)
        delay_ms *= 2;
    return MIN(delay_ms, most_ms);
}

static void settle(const struct consume_worker *worker, const shardq_message *message, bool done,
                   uint64_t delay_ms)
{
    shardq_client *client = lease_client(worker);
    const char *queue = worker->pool->queue;
    shardq_status status =
        done ? shardq_ack(client, queue, &message->receipt, 1, NULL)
             : shardq_nack_long(client, queue, &message->receipt, 1, delay_ms, NULL);
    if (status == SHARDQ_OK)
        return;
    report("%s: cannot %s it, so it may be delivered again: %s", name_message(message).text,
           done ? "ack" : "nack", shardq_error(client));
    if (status != SHARDQ_STALE)
        worker->pool->failed = true;
}

static void handle(const struct consume_worker *worker, const shardq_message *message)
{
    struct consume_pool *pool = worker->pool;
    struct buffer json = {0};
    if (option_switch(pool->call, "json"))
        append_json(&json, message_to_json(message, false));
    struct slice input = json.size ? buffer_slice(&json) : slice_of_bytes(message->body);
    struct job job;
    int error = job_start(&job, pool->command, pool->queue, message, input);
    buffer_free(&json);
    if (error) {
        pool->failed = true;
        report("cannot run %s: %s", pool->command[0], strerror(error));
        settle(worker, message, false, 0);
        return;
    }
    if (!wait_for_job(worker, &job, message))
        return;
    bool cut_short = interrupt_count() >= STOP_TERMINATE;
    uint64_t delay_ms = cut_short ? 0 : backoff_ms(pool->call, message->deliveries);
    if (!job.succeeded)
        report("%s, delivery %" PRIu32 ": the command %s; nacked with a delay of %s",
               name_message(message).text, message->deliveries, job.ending.text,
               format_duration(delay_ms).text);
    settle(worker, message, job.succeeded, delay_ms);
}

static void *work(void *context)
{
    const struct consume_worker *worker = context;
    struct consume_pool *pool = worker->pool;
    while (!pool->failed && !interrupt_count()) {
        shardq_messages messages = {0};
        shardq_status status = shardq_receive(worker->client, pool->queue, &pool->take, &messages);
        if (status != SHARDQ_OK) {
            if (status != SHARDQ_INTERRUPTED && !atomic_exchange(&pool->failed, true))
                report("%s", shardq_error(worker->client));
            break;
        }
        if (messages.count == 0 && pool->busy == 0)
            break;
        if (messages.count) {
            pool->busy++;
            handle(worker, &messages.items[0]);
            pool->busy--;
        }
    }
    pool->working--;
    return NULL;
}

/* The workers block the stop signals, so that those come to the supervising thread. */
static size_t start_workers(struct consume_pool *pool, struct consume_worker *workers, size_t count)
{
    sigset_t signals = interrupt_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    size_t started = 0;
    for (; started < count; started++) {
        struct consume_worker *worker = &workers[started];
        *worker = (struct consume_worker){.pool = pool,
                                          .client = memory_must(connection_open(pool->call))};
        int error = pthread_create(&worker->thread, NULL, work, worker);
        if (error) {
            report("cannot start a worker (%s): lower --workers", strerror(error));
            shardq_close(worker->client);
            pool->failed = true;
            break;
        }
        pool->working++;
    }
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    return started;
}

static void supervise(struct consume_pool *pool, const struct consume_worker *workers, size_t count)
{
    for (int handled = 0; pool->working > 0; sleep_ms(STOP_POLL_MS)) {
        int asked = interrupt_count();
        if (asked == handled && (pool->stopping || !pool->failed))
            continue;
        if (asked == STOP_FINISH && pool->busy)
            report("stopping once the running commands have ended; Ctrl-C again ends them now");
        handled = asked;
        for (size_t i = 0; i < count; i++)
            shardq_interrupt(workers[i].client);
        pool->stopping = true;
    }
}

static enum exit_status run_consume(const struct invocation *call)
{
    /* A queue whose name starts with a dash has used up the first "--". */
    char *const *command = call->arguments + 1 + (strcmp(call->arguments[1], "--") == 0);
    if (!command[0] || !job_program_exists(command[0])) {
        report("cannot run '%s': no such program, or it is not executable. There is no shell; for "
               "one, use -- sh -c '...'",
               command[0] ? command[0] : "");
        return EXIT_FAILED;
    }
    struct consume_pool pool = {
        .call = call,
        .queue = call->arguments[0],
        .command = command,
        .take.group = option_text(call, "group"),
        .take.lease_ms = (uint32_t)option_number(call, "lease"),
        .take.wait_ms = option_given(call, "wait") ? option_number(call, "wait") : SHARDQ_FOREVER,
    };
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, exit statuses would be thrown away */
    interrupt_catch(NULL);
    struct consume_worker workers[MOST_WORKERS];
    size_t count = start_workers(&pool, workers, option_number(call, "workers"));
    supervise(&pool, workers, count);
    for (size_t i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        shardq_close(workers[i].client);
    }
    return pool.failed ? EXIT_FAILED : EXIT_DONE;
}

static const struct option_spec consume_options[] = {
    {"workers", OPTION_NUMBER, .help = "commands to run at once", .default_value = "1", .least = 1,
     .most = MOST_WORKERS},
    GROUP_OPTION,
    LEASE_OPTION,
    {"backoff", OPTION_DURATION, .help = "delay after a first failure; it doubles with each",
     .default_value = "1s", .most = LIMIT_DELAY_MS},
    {"max-backoff", OPTION_DURATION, .help = "the longest delay", .default_value = "5m",
     .most = LIMIT_DELAY_MS},
    {"wait", OPTION_DURATION, .help = "stop after this long without a message", .least = 1},
    {0},
};

const struct command consume_command = {
    .name = "consume",
    .arguments = "QUEUE -- COMMAND...",
    .summary = "Run a command for each message, and ack it if the command succeeds",
    .details = "The body is the command's standard input; with --json, the whole message is. Its\n"
               "environment has SHARDQ_MESSAGE_QUEUE, _SEQ, _PARTITION, _KEY and _DELIVERIES.\n"
               "Ctrl-C lets running commands finish, a second sends them SIGTERM, a third SIGKILL.",
    .example = "shardq consume webhooks --workers 8 -- ./deliver.sh",
    .client = true,
    .options = consume_options,
    .run = run_consume,
};
