/* shardq consume. Each worker is a thread with its own client, and holds one lease at a time:
 * receive, run the command while extending the lease, then ack or nack. Order per key follows from
 * the queue, which hands out nothing of a key while one of its messages is leased or delayed. */
#include "base/timing.h"
#include "cli/commands/advice.h"
#include "cli/commands/commands.h"
#include "cli/commands/job.h"
#include "cli/commands/message_json.h"
#include "cli/commands/message_printer.h"
#include "cli/commands/stderr_relay.h"
#include "cli/framework/connection.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "client/blocking/client.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    MOST_WORKERS = 256,
    STOP_POLL_MS = 100, /* how soon a request to stop is noticed */
    RETRY_PAUSE_MS = 100,
    QUIET_MS = 5000, /* between reports of an outage */
    LAST_LINE_WAIT_MS = 2000,
    STOP_FINISH = 1, /* values of interrupt_count() */
    STOP_TERMINATE = 2,
    STOP_KILL = 3,
};

struct consume_pool {
    const struct invocation *call;
    struct job_command command;
    struct watchdog watchdog;
    struct stderr_relay relay;
    shardq_take take;
    atomic_int working; /* threads that have not ended */
    atomic_int busy;    /* threads that hold a message */
    _Atomic uint64_t quiet_until_ms;
    atomic_bool started;
    atomic_bool connected;
    atomic_bool stopping;
    atomic_bool failed;
};

struct consume_worker {
    struct consume_pool *pool;
    size_t index;
    shardq_client *client;
    struct watched_job *watched;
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

/* ---- Outages */

/* Every worker meets the same outage, and one line is enough. */
static void report_outage(void *context, const char *problem)
{
    struct consume_pool *pool = context;
    uint64_t now_ms = clock_ms(CLOCK_MONOTONIC), quiet_until_ms = pool->quiet_until_ms;
    if (now_ms >= quiet_until_ms &&
        atomic_compare_exchange_strong(&pool->quiet_until_ms, &quiet_until_ms, now_ms + QUIET_MS))
        report("%s. Still trying", problem);
}

static bool may_pass(shardq_status status)
{
    return status == SHARDQ_UNAVAILABLE || status == SHARDQ_OUTCOME_UNKNOWN;
}

/* Whether to repeat a call that was first made at `since_ms`. A worker that has never connected may
 * have the wrong address. One that has is a service, and outlasts an outage unless it was given a
 * time to end by. */
static bool keeps_trying(const struct consume_worker *worker, shardq_status status,
                         uint64_t since_ms)
{
    struct consume_pool *pool = worker->pool;
    if (client_session_has_connected(worker->client->session))
        pool->connected = true;
    if (!may_pass(status) || !pool->connected || option_given(pool->call, "timeout") ||
        clock_ms(CLOCK_MONOTONIC) - since_ms >= pool->take.wait_ms)
        return false;
    report_outage(pool, shardq_error(worker->client));
    sleep_ms(RETRY_PAUSE_MS);
    return true;
}

/* ---- One message */

struct lease {
    const shardq_message *message;
    uint64_t from_ms; /* it began, or was last extended, no sooner than this */
    bool lost;
};

static bool extension_is_due(const struct lease *lease, uint64_t since_ms)
{
    return !lease->lost && clock_ms(CLOCK_MONOTONIC) - since_ms >= lease->message->lease_ms / 3;
}

static bool extend_lease(const struct consume_worker *worker, struct lease *lease)
{
    const shardq_message *message = lease->message;
    uint64_t asked_ms = clock_ms(CLOCK_MONOTONIC);
    shardq_status status = shardq_extend(lease_client(worker), worker->pool->command.queue,
                                         &message->receipt, 1, message->lease_ms, NULL);
    lease->lost = status == SHARDQ_STALE || status == SHARDQ_NO_QUEUE || status == SHARDQ_NO_GROUP;
    if (status == SHARDQ_OK) {
        lease->from_ms = asked_ms;
        watchdog_note_lease(worker->watched, asked_ms, message->lease_ms);
    } else if (lease->lost) {
        watchdog_note_lost_lease(worker->watched);
        report("%s: its lease is lost, so its command must not run", message_name(message).text);
    } else {
        report("%s: cannot extend its lease: %s", message_name(message).text,
               shardq_error(worker->client));
    }
    return status == SHARDQ_OK;
}

/* After a long wait for the message, or an outage, nothing says how much of its lease is left. An
 * extension settles that, or a second if the first has met an outage too. */
static bool secure_lease(const struct consume_worker *worker, struct lease *lease)
{
    watchdog_note_lease(worker->watched, lease->from_ms, lease->message->lease_ms);
    for (int tries = 0; tries < 2 && extension_is_due(lease, lease->from_ms); tries++)
        if (!extend_lease(worker, lease))
            return false;
    return true;
}

/* The watchdog stops a job whose lease is lost or about to end. Returns whether the user has
 * had the job stopped. */
static bool wait_for_job(const struct consume_worker *worker, struct job *job, struct lease *lease)
{
    uint64_t asked_ms = lease->from_ms;
    bool terminated = false;
    while (!job_wait(job, MIN(lease->message->lease_ms / 10, STOP_POLL_MS))) {
        if (extension_is_due(lease, asked_ms)) {
            asked_ms = clock_ms(CLOCK_MONOTONIC);
            extend_lease(worker, lease);
        }
        if (interrupt_count() >= STOP_KILL) {
            job_signal(job, SIGKILL);
            terminated = true;
        } else if (!terminated && interrupt_count() >= STOP_TERMINATE) {
            job_signal(job, SIGTERM);
            terminated = true;
        }
    }
    return terminated;
}

static uint64_t backoff_ms(const struct invocation *call, uint32_t deliveries)
{
    uint64_t delay_ms = option_number(call, "backoff");
    uint64_t most_ms = option_number(call, "max-backoff");
    for (uint32_t i = 1; i < deliveries && delay_ms && delay_ms < most_ms; i++)
        delay_ms *= 2;
    return MIN(delay_ms, most_ms);
}

static bool asked_to_stop(const struct consume_pool *pool)
{
    return pool->failed || interrupt_count();
}

/* A request to stop cuts short the attempt that is under way, so one more is made after it. */
static void settle(const struct consume_worker *worker, const shardq_message *message, bool done,
                   uint64_t delay_ms, struct slice reason)
{
    const char *queue = worker->pool->command.queue;
    uint64_t since_ms = clock_ms(CLOCK_MONOTONIC);
    shardq_status status;
    bool last;
    do {
        last = asked_to_stop(worker->pool);
        shardq_client *client = lease_client(worker);
        status = done ? shardq_ack(client, queue, &message->receipt, 1, NULL)
                      : shardq_nack_with_reason(client, queue, &message->receipt, 1, delay_ms,
                                                (shardq_bytes){reason.data, reason.size}, NULL);
    } while (!last && keeps_trying(worker, status, since_ms));
    if (status == SHARDQ_OK)
        return;
    report("%s: cannot %s it, so it may be delivered again: %s", message_name(message).text,
           done ? "ack" : "nack", shardq_error(worker->client));
    /* A nack that may have failed only leaves the message to the end of its lease. */
    if (status != SHARDQ_STALE && (done || status != SHARDQ_OUTCOME_UNKNOWN))
        worker->pool->failed = true;
}

static int start_job(const struct consume_worker *worker, struct job *job,
                     const shardq_message *message)
{
    const struct consume_pool *pool = worker->pool;
    struct buffer json = {0};
    if (option_switch(pool->call, "json"))
        message_append_json(&json, worker->client, pool->command.queue, message, false);
    char id[SHARDQ_ID_TEXT_BYTES];
    shardq_message_id(worker->client, message, id);
    job->error_fd = stderr_relay_open(&pool->relay, worker->index);
    int error = job_start(job, &pool->command, message, id,
                          json.size ? buffer_slice(&json) : slice_of_bytes(message->body));
    if (job->error_fd >= 0)
        close(job->error_fd);
    buffer_free(&json);
    return error;
}

/* Says how the command ended, with the last line of its standard error. The lease is not extended
 * while it waits for that line, so the wait is a small part of it. */
static void explain_failure(const struct consume_worker *worker, const struct job *job,
                            uint32_t lease_ms, struct buffer *reason)
{
    append_format(reason, "the command %s", job->ending.text);
    if (job->error_fd < 0)
        return;
    struct slice line = stderr_relay_last_line(&worker->pool->relay, worker->index,
                                               MIN(lease_ms / 3, LAST_LINE_WAIT_MS));
    if (line.size) {
        append_text(reason, ": ");
        buffer_append(reason, line.data, line.size);
    }
    if (reason->size <= LIMIT_REASON_BYTES)
        return;
    /* A character of UTF-8 has up to three continuation bytes, and is not cut before one of them.
     */
    reason->size = LIMIT_REASON_BYTES;
    for (int i = 0; i < 3 && (reason->data[reason->size] & 0xc0) == 0x80; i++)
        reason->size--;
}

static void handle(const struct consume_worker *worker, struct lease lease)
{
    struct consume_pool *pool = worker->pool;
    const shardq_message *message = lease.message;
    if (!secure_lease(worker, &lease))
        return;
    struct job job = {.watched = worker->watched};
    int error = start_job(worker, &job, message);
    if (error) {
        pool->failed = true;
        struct phrase problem =
            phrase("cannot run %s: %s", pool->command.words[0], strerror(error));
        report("%s", problem.text);
        settle(worker, message, false, 0, slice_of_text(problem.text));
        return;
    }
    bool terminated = wait_for_job(worker, &job, &lease);
    if (lease.lost)
        return;
    bool cut_short = interrupt_count() >= STOP_TERMINATE;
    if (job.stopped && !cut_short)
        report("%s: its command was stopped, since its lease could not be extended in time",
               message_name(message).text);
    uint64_t delay_ms = cut_short || job.stopped ? 0 : backoff_ms(pool->call, message->deliveries);
    /* A command may answer SIGTERM with status 0, and that says nothing of its work. */
    bool done = job.succeeded && !job.stopped && !terminated;
    struct buffer reason = {0};
    if (!done) {
        explain_failure(worker, &job, message->lease_ms, &reason);
        report("%s, delivery %" PRIu32 ": the command %s; nacked with a delay of %s",
               message_name(message).text, message->deliveries, job.ending.text,
               format_duration(delay_ms).text);
    }
    settle(worker, message, done, delay_ms, buffer_slice(&reason));
    buffer_free(&reason);
}

/* ---- The workers */

/* Returns false if the worker is to end. Otherwise `lease` has a message, unless none came within
 * --wait. A receive that is given up costs at most a lease, so a stop in an outage is no failure.
 */
static bool receive(const struct consume_worker *worker, struct lease *lease)
{
    struct consume_pool *pool = worker->pool;
    uint64_t since_ms = clock_ms(CLOCK_MONOTONIC);
    shardq_messages messages = {0};
    shardq_status status;
    do {
        *lease = (struct lease){.from_ms = clock_ms(CLOCK_MONOTONIC)};
        /* A paused queue looks empty, so the first worker to start says if it is paused. */
        status = atomic_exchange(&pool->started, true)
                     ? SHARDQ_OK
                     : advise_of_pauses(worker->client, pool->command.queue, pool->take.group);
        if (status == SHARDQ_OK)
            status = shardq_receive(worker->client, pool->command.queue, &pool->take, &messages);
    } while (!asked_to_stop(pool) && keeps_trying(worker, status, since_ms));
    lease->message = messages.count ? &messages.items[0] : NULL;
    bool stopped = status == SHARDQ_INTERRUPTED || (may_pass(status) && interrupt_count());
    if (status != SHARDQ_OK && !stopped && !atomic_exchange(&pool->failed, true))
        report("%s", shardq_error(worker->client));
    return status == SHARDQ_OK;
}

static void *work(void *context)
{
    const struct consume_worker *worker = context;
    struct consume_pool *pool = worker->pool;
    struct lease lease;
    while (!asked_to_stop(pool) && receive(worker, &lease) && (lease.message || pool->busy)) {
        if (lease.message) {
            pool->busy++;
            handle(worker, lease);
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
        *worker = (struct consume_worker){
            .pool = pool,
            .index = started,
            .client = memory_must(connection_open_watched(pool->call, report_outage, pool)),
            .watched = &pool->watchdog.jobs[started]};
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
        if (!watchdog_revive(&pool->watchdog) && !atomic_exchange(&pool->failed, true))
            report("cannot start the watchdog of the leases again: %s", strerror(errno));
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
    struct phrase path;
    if (!command[0] || !job_find_program(command[0], &path)) {
        report("cannot run '%s': no such program, or it is not executable. There is no shell; for "
               "one, use -- sh -c '...'",
               command[0] ? command[0] : "");
        return EXIT_FAILED;
    }
    struct consume_pool pool = {
        .call = call,
        .command = {path, command, call->arguments[0]},
        .take.group = option_text(call, "group"),
        .take.lease_ms = (uint32_t)option_number(call, "lease"),
        .take.wait_ms = option_given(call, "wait") ? option_number(call, "wait") : SHARDQ_FOREVER,
    };
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, exit statuses would be thrown away */
    if (!watchdog_start(&pool.watchdog, option_number(call, "workers"))) {
        report("cannot start the watchdog of the leases: %s", strerror(errno));
        return EXIT_FAILED;
    }
    if (!stderr_relay_start(&pool.relay, option_number(call, "workers"))) {
        report("cannot start the relay of the commands' standard error: %s", strerror(errno));
        watchdog_stop(&pool.watchdog);
        return EXIT_FAILED;
    }
    interrupt_catch(NULL);
    struct consume_worker workers[MOST_WORKERS];
    size_t count = start_workers(&pool, workers, option_number(call, "workers"));
    supervise(&pool, workers, count);
    for (size_t i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        shardq_close(workers[i].client);
    }
    stderr_relay_stop(&pool.relay);
    watchdog_stop(&pool.watchdog);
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
               "environment has SHARDQ_MESSAGE_QUEUE, _ID, _SEQ, _PARTITION, _KEY, _DEDUP_ID and\n"
               "_DELIVERIES. A command is stopped if its lease cannot be kept. Once connected,\n"
               "the workers outlast any outage, unless --timeout or --wait is given.\n"
               "A nack's reason is the command's exit status and last line of standard error.\n"
               "Ctrl-C lets running commands finish, a second sends them SIGTERM, a third SIGKILL.",
    .example = "shardq consume webhooks --workers 8 -- ./deliver.sh",
    .client = true,
    .options = consume_options,
    .run = run_consume,
};
