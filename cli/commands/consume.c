/* shardq consume. Each worker is a thread with its own client, and holds one lease at a time:
 * receive, run the command while extending the lease, then ack or nack. Order per key follows from
 * the queue, which hands out nothing of a key while one of its messages is leased or delayed. */
#include "base/timing.h"
#include "cli/commands/commands.h"
#include "cli/commands/job.h"
#include "cli/commands/message_json.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "proto/limits.h"

#include <inttypes.h>
#include <stdatomic.h>

enum {
    MOST_WORKERS = 256,
    GLANCE_MS = 100, /* how soon a request to stop is noticed */
    STOP_FINISH = 1, /* values of interrupt_count() */
    STOP_TERMINATE = 2,
    STOP_KILL = 3,
};

struct thread_pool {
    const struct invocation *call;
    const char *queue;
    char *const *command;
    shardq_take take;
    atomic_int working; /* threads */
    atomic_int busy;    /* with a message */
    atomic_bool stopping;
    atomic_bool failed;
};

struct worker {
    struct thread_pool *crew;
    shardq_client *client;
    pthread_t thread;
};

/* Stopping interrupts the clients, to end their waits. A lease still deserves the whole timeout. */
static shardq_client *patient_client(const struct worker *worker)
{
    if (worker->crew->stopping && interrupt_count() < STOP_TERMINATE)
        shardq_resume(worker->client);
    return worker->client;
}

static struct phrase name_message(const shardq_message *message)
{
    if (message->partition == 0)
        return phrase("message %" PRIu64, message->seq);
    return phrase("message %" PRIu64 " of partition %" PRIu32, message->seq, message->partition);
}

/* False once the lease is known to be lost. */
static bool extend_lease(const struct worker *worker, const shardq_message *message)
{
    shardq_status status = shardq_extend(patient_client(worker), worker->crew->queue,
                                         &message->receipt, 1, message->lease_ms, NULL);
    bool lost = status == SHARDQ_STALE || status == SHARDQ_NO_QUEUE || status == SHARDQ_NO_GROUP;
    if (lost)
        report("%s: its lease is lost, so its command is being ended", name_message(message).text);
    else if (status != SHARDQ_OK)
        report("%s: cannot extend its lease: %s", name_message(message).text,
               shardq_error(worker->client));
    return !lost;
}

/* Waits for the job, and returns whether the lease is still held. A job without one is ended:
 * another worker may have its message, or the next of its key. */
static bool attend(const struct worker *worker, struct job *job, const shardq_message *message)
{
    uint64_t period_ms = message->lease_ms / 3;
    uint64_t extended_ms = clock_ms(CLOCK_MONOTONIC);
    bool held = true;
    bool terminated = false;
    while (!job_wait(job, period_ms < GLANCE_MS ? period_ms : GLANCE_MS)) {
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

static uint32_t backoff_ms(const struct invocation *call, uint32_t deliveries)
{
    uint64_t most_ms = option_number(call, "max-backoff");
    uint64_t delay_ms = option_number(call, "backoff") << (deliveries < 32 ? deliveries - 1 : 31);
    return (uint32_t)(delay_ms < most_ms ? delay_ms : most_ms);
}

static void settle(const struct worker *worker, const shardq_message *message, bool done,
                   uint32_t delay_ms)
{
    shardq_client *client = patient_client(worker);
    const char *queue = worker->crew->queue;
    shardq_status status = done ? shardq_ack(client, queue, &message->receipt, 1, NULL)
                                : shardq_nack(client, queue, &message->receipt, 1, delay_ms, NULL);
    if (status == SHARDQ_OK)
        return;
    report("%s: cannot %s it, so it may be delivered again: %s", name_message(message).text,
           done ? "ack" : "nack", shardq_error(client));
    if (status != SHARDQ_STALE)
        worker->crew->failed = true;
}

static void handle(const struct worker *worker, const shardq_message *message)
{
    struct thread_pool *crew = worker->crew;
    struct buffer json = {0};
    if (option_switch(crew->call, "json"))
        append_json(&json, message_to_json(message, false));
    struct slice input = json.size ? buffer_slice(&json) : slice_of_bytes(message->body);
    struct job job;
    int error = job_start(&job, crew->command, crew->queue, message, input);
    buffer_free(&json);
    if (error) {
        crew->failed = true;
        report("cannot run %s: %s", crew->command[0], strerror(error));
        settle(worker, message, false, 0);
        return;
    }
    if (!attend(worker, &job, message))
        return;
    bool cut_short = interrupt_count() >= STOP_TERMINATE;
    uint32_t delay_ms = cut_short ? 0 : backoff_ms(crew->call, message->deliveries);
    if (!job.succeeded)
        report("%s, delivery %" PRIu32 ": the command %s; nacked with a delay of %s",
               name_message(message).text, message->deliveries, job.ending.text,
               format_duration(delay_ms).text);
    settle(worker, message, job.succeeded, delay_ms);
}

static void *work(void *context)
{
    const struct worker *worker = context;
    struct thread_pool *crew = worker->crew;
    while (!crew->failed && !interrupt_count()) {
        shardq_messages messages = {0};
        shardq_status status = shardq_receive(worker->client, crew->queue, &crew->take, &messages);
        if (status != SHARDQ_OK) {
            if (status != SHARDQ_INTERRUPTED && !atomic_exchange(&crew->failed, true))
                report("%s", shardq_error(worker->client));
            break;
        }
        if (messages.count == 0 && crew->busy == 0)
            break;
        if (messages.count) {
            crew->busy++;
            handle(worker, &messages.items[0]);
            crew->busy--;
        }
    }
    crew->working--;
    return NULL;
}

/* The workers block the stop signals, so that those come to the supervising thread. */
static size_t start_workers(struct thread_pool *crew, struct worker *workers, size_t count)
{
    sigset_t signals = interrupt_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    size_t started = 0;
    for (; started < count; started++) {
        struct worker *worker = &workers[started];
        *worker = (struct worker){.crew = crew, .client = memory_must(connection_open(crew->call))};
        int error = pthread_create(&worker->thread, NULL, work, worker);
        if (error) {
            report("cannot start a worker (%s): lower --workers", strerror(error));
            shardq_close(worker->client);
            crew->failed = true;
            break;
        }
        crew->working++;
    }
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    return started;
}

static void supervise(struct thread_pool *crew, const struct worker *workers, size_t count)
{
    for (int heeded = 0; crew->working > 0; sleep_ms(GLANCE_MS)) {
        int asked = interrupt_count();
        if (asked == heeded && (crew->stopping || !crew->failed))
            continue;
        if (asked == STOP_FINISH && crew->busy)
            report("stopping once the running commands have ended; Ctrl-C again ends them now");
        heeded = asked;
        for (size_t i = 0; i < count; i++)
            shardq_interrupt(workers[i].client);
        crew->stopping = true;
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
    struct thread_pool crew = {
        .call = call,
        .queue = call->arguments[0],
        .command = command,
        .take.group = option_text(call, "group"),
        .take.lease_ms = (uint32_t)option_number(call, "lease"),
        .take.wait_ms = option_given(call, "wait") ? option_number(call, "wait") : SHARDQ_FOREVER,
    };
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, exit statuses would be thrown away */
    interrupt_catch(NULL);
    struct worker workers[MOST_WORKERS];
    size_t count = start_workers(&crew, workers, option_number(call, "workers"));
    supervise(&crew, workers, count);
    for (size_t i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        shardq_close(workers[i].client);
    }
    return crew.failed ? EXIT_FAILED : EXIT_DONE;
}

static const struct option_spec consume_options[] = {
    {"workers", OPTION_NUMBER, .help = "commands to run at once", .fallback = "1", .least = 1,
     .most = MOST_WORKERS},
    GROUP_OPTION,
    LEASE_OPTION,
    {"backoff", OPTION_DURATION, .help = "delay after a first failure; it doubles with each",
     .fallback = "1s", .most = LIMIT_DELAY_MS},
    {"max-backoff", OPTION_DURATION, .help = "the longest delay", .fallback = "5m",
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
    .least_arguments = 2,
    .most_arguments = ANY_NUMBER,
    .client = true,
    .options = consume_options,
    .run = run_consume,
};
