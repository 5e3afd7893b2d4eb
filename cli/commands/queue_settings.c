/* shardq queue create, update, pause, resume and delete: a queue's existence and its settings. */
#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "proto/limits.h"
#include "ring/snapshot.h"

enum {
    FIXED_OPTIONS = 3 /* the first of these, which only `queue create` has */
};

static const struct option_spec setting_options[] = {
    {"partitions", OPTION_NUMBER, .help = "independent orders that the keys are spread over",
     .fallback = "1", .least = 1, .most = LIMIT_PARTITIONS},
    {"unordered", OPTION_SWITCH, .help = "deliver in parallel, whatever the keys"},
    {"stripe", OPTION_NUMBER, .help = "spread a partition over this many shards, not all",
     .most = SNAPSHOT_MAX_SHARDS},
    {"lease", OPTION_DURATION, .help = "how long a received message is held; at first 30s",
     .least = 1, .most = LIMIT_LEASE_MS},
    {"max-deliveries", OPTION_NUMBER,
     .help = "stop delivering a message after this many; 0 is never", .most = UINT32_MAX},
    {"dead-letter", OPTION_TEXT, "QUEUE",
     .help = "where such messages, and expired ones, go; '' is nowhere"},
    {"dedup-window", OPTION_DURATION, .help = "how long a dedup id is remembered; at first 5m",
     .most = LIMIT_DEDUP_WINDOW_MS},
    {"ttl", OPTION_DURATION, .help = "messages expire at this age; 0 is never"},
    {"retain", OPTION_DURATION, .help = "keep consumed messages until this age, for 'group seek'"},
    {"delay", OPTION_DURATION, .help = "the delay of messages that name none",
     .most = LIMIT_DELAY_MS},
    {"rate", OPTION_NUMBER, .help = "slow producers to this many messages a second; 0 is no limit",
     .most = UINT32_MAX},
    {0},
};

struct change {
    const struct invocation *call;
    shardq_settings settings;
    uint32_t fields;
};

/* The option's number. If it was given, its field becomes part of the change. */
static uint64_t take_setting(struct change *change, const char *name, uint32_t field)
{
    if (!option_find(change->call, name) || !option_given(change->call, name))
        return 0;
    change->fields |= field;
    return option_number(change->call, name);
}

static struct change read_change(const struct invocation *call)
{
    struct change change = {.call = call};
    shardq_settings *settings = &change.settings;
    settings->partitions = take_setting(&change, "partitions", SHARDQ_SET_PARTITIONS);
    settings->unordered = take_setting(&change, "unordered", SHARDQ_SET_UNORDERED);
    settings->stripe = take_setting(&change, "stripe", SHARDQ_SET_STRIPE);
    settings->lease_ms = take_setting(&change, "lease", SHARDQ_SET_LEASE);
    settings->max_deliveries = take_setting(&change, "max-deliveries", SHARDQ_SET_MAX_DELIVERIES);
    settings->dedup_window_ms = take_setting(&change, "dedup-window", SHARDQ_SET_DEDUP_WINDOW);
    settings->ttl_ms = take_setting(&change, "ttl", SHARDQ_SET_TTL);
    settings->retain_ms = take_setting(&change, "retain", SHARDQ_SET_RETAIN);
    settings->delay_ms = take_setting(&change, "delay", SHARDQ_SET_DELAY);
    settings->rate = take_setting(&change, "rate", SHARDQ_SET_RATE);
    settings->dead_letter = option_text(call, "dead-letter");
    change.fields |= settings->dead_letter ? SHARDQ_SET_DEAD_LETTER : 0;
    return change;
}

static enum exit_status conclude(const struct invocation *call, shardq_status status,
                                 const char *state)
{
    const char *queue = call->arguments[0];
    if (status == SHARDQ_OK)
        print_result(call, json_pack("{ss ss}", "name", queue, "result", state), "queue %s %s",
                     queue, state);
    return connection_outcome(call->client, status);
}

static enum exit_status run_create(const struct invocation *call)
{
    struct change change = read_change(call);
    shardq_status status =
        shardq_queue_create(call->client, call->arguments[0], &change.settings, change.fields);
    return conclude(call, status, "ready");
}

static enum exit_status update(struct change change, const char *state)
{
    const struct invocation *call = change.call;
    if (!change.fields) {
        report("give at least one setting to change");
        return EXIT_USAGE;
    }
    shardq_status status =
        shardq_queue_update(call->client, call->arguments[0], &change.settings, change.fields);
    return conclude(call, status, state);
}

static enum exit_status run_update(const struct invocation *call)
{
    return update(read_change(call), "updated");
}

static enum exit_status run_pause(const struct invocation *call)
{
    return update((struct change){call, {.paused = true}, SHARDQ_SET_PAUSED}, "paused");
}

static enum exit_status run_resume(const struct invocation *call)
{
    return update((struct change){call, {.paused = false}, SHARDQ_SET_PAUSED}, "resumed");
}

static enum exit_status run_delete(const struct invocation *call)
{
    const char *queue = call->arguments[0];
    if (!confirm(call, phrase("Delete the queue %s and all its messages?", queue).text))
        return EXIT_FAILED;
    return conclude(call, shardq_queue_delete(call->client, queue), "deleted");
}

const struct command queue_create_command = {
    .name = "queue create",
    .summary = "Create a queue",
    .details = "It succeeds if the queue exists with these settings. A name is " NAME_RULE ".\n"
               "--partitions, --unordered and --stripe cannot be changed later.",
    .example = "shardq queue create webhooks --max-deliveries 5 --dead-letter webhooks.dead",
    ON_ONE_QUEUE,
    .options = setting_options,
    .run = run_create,
};

const struct command queue_update_command = {
    .name = "queue update",
    .summary = "Change a queue's settings",
    .details = "Partitions, order and stripe are fixed when a queue is created.",
    .example = "shardq queue update webhooks --lease 2m",
    ON_ONE_QUEUE,
    .options = setting_options + FIXED_OPTIONS,
    .run = run_update,
};

const struct command queue_pause_command = {
    .name = "queue pause",
    .summary = "Stop handing out a queue's messages; it still takes new ones",
    .example = "shardq queue pause webhooks",
    ON_ONE_QUEUE,
    .run = run_pause,
};

const struct command queue_resume_command = {
    .name = "queue resume",
    .summary = "Hand out a paused queue's messages again",
    .example = "shardq queue resume webhooks",
    ON_ONE_QUEUE,
    .run = run_resume,
};

const struct command queue_delete_command = {
    .name = "queue delete",
    .summary = "Delete a queue with all its messages",
    .example = "shardq queue delete orders --yes",
    ON_ONE_QUEUE,
    .run = run_delete,
};
