/* shardq queue purge, skip and redrive: what an operator does about messages that are stuck, by
 * giving them up or by sending dead letters back. */
#include "base/timing.h"
#include "cli/commands/advice.h"
#include "cli/commands/commands.h"
#include "cli/commands/queue_view.h"
#include "cli/commands/selector_options.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/progress.h"
#include "proto/limits.h"

#include <inttypes.h>

static enum exit_status conclude(const struct invocation *call, shardq_status status,
                                 const char *verb, uint64_t count)
{
    if (status == SHARDQ_OK)
        print_result(call,
                     json_pack("{ss sI}", "name", call->arguments[0], verb, (json_int_t)count),
                     "%s %" PRIu64 " message%s", verb, count, count == 1 ? "" : "s");
    return connection_outcome(call->client, status);
}

static enum exit_status run_purge(const struct invocation *call)
{
    const char *queue = call->arguments[0];
    const char *group = option_text(call, "group");
    if (!confirm(call, phrase("Give up every message in %s, for %s%s?", queue,
                              group ? "the group " : "every group", group ? group : "")
                           .text))
        return EXIT_FAILED;
    uint64_t count = 0;
    shardq_status status = shardq_queue_purge(call->client, queue, group, &count);
    return conclude(call, status, "purged", count);
}

static enum exit_status nothing_unless(enum exit_status outcome, uint64_t count)
{
    return outcome == EXIT_DONE && count == 0 ? EXIT_NOTHING : outcome;
}

/* Returns false after reporting wrong usage. */
static bool read_skip(const struct invocation *call, shardq_selector *what)
{
    *what = selector_of_options(call, "failed-in");
    const char *seq_text = call->arguments[1];
    int ways = (seq_text != NULL) + (what->seq != 0) + (what->key.data != NULL) +
               (what->failed_in != NULL) + option_switch(call, "damaged");
    if (ways != 1) {
        report("say what to skip with one of SEQ_ID, --key, --failed-in and --damaged");
        return false;
    }
    if (option_switch(call, "all") && !what->key.data) {
        report("--all goes with --key; to give up a whole queue, use 'shardq queue purge'");
        return false;
    }
    return !seq_text || option_check(&SEQ_ID_ARGUMENT, "SEQ_ID", seq_text, &what->seq);
}

static struct phrase name_skipped(const struct invocation *call, shardq_selector what)
{
    if (what.seq)
        return phrase("message %" PRIu64, what.seq);
    if (what.failed_in)
        return phrase("every dead letter that the group %s failed", what.failed_in);
    if (!what.key.data)
        return phrase("every damaged message");
    return phrase("%s message with the key '%s'",
                  option_switch(call, "all") ? "every" : "the oldest", option_text(call, "key"));
}

static shardq_status skip(const struct invocation *call, shardq_selector what, uint64_t *count)
{
    const char *queue = call->arguments[0];
    const char *group = option_text(call, "group");
    if (what.seq)
        return shardq_skip_seq(call->client, queue, group,
                               what.has_partition ? what.partition : SHARDQ_ONLY_PARTITION,
                               what.seq, count);
    if (what.failed_in || option_switch(call, "all"))
        return shardq_skip_selected(call->client, queue, group, &what, sizeof what, count);
    return what.key.data ? shardq_skip_key(call->client, queue, group, what.key, count)
                         : shardq_skip_damaged(call->client, queue, count);
}

static enum exit_status run_skip(const struct invocation *call)
{
    shardq_selector what;
    if (!read_skip(call, &what))
        return EXIT_USAGE;
    if (!confirm(
            call,
            phrase("Give up %s in %s?", name_skipped(call, what).text, call->arguments[0]).text))
        return EXIT_FAILED;
    uint64_t count = 0;
    shardq_status status = skip(call, what, &count);
    enum exit_status outcome = nothing_unless(conclude(call, status, "skipped", count), count);
    advise_of_selector(call, &what, status);
    if (outcome == EXIT_NOTHING && !option_switch(call, "damaged"))
        advise_of_other_groups(call, option_text(call, "group"));
    return outcome;
}

static shardq_status count_redriving(const struct invocation *call, uint64_t *left)
{
    struct queue_view view;
    shardq_status status =
        shardq_queue_describe(call->client, call->arguments[0], &view.queue, &view.partitions);
    *left = 0;
    for (size_t i = 0; status == SHARDQ_OK && i < view.queue->group_count; i++)
        *left += group_in_queue(view, view.queue->groups[i]).redriving;
    return status;
}

static enum exit_status follow_redrive(const struct invocation *call, uint64_t count)
{
    struct progress progress = {0};
    uint64_t least_left = UINT64_MAX;
    uint64_t give_up_ms = UINT64_MAX;
    uint64_t left = 0;
    shardq_status status;
    while ((status = count_redriving(call, &left)) == SHARDQ_OK && left) {
        uint64_t now_ms = clock_ms(CLOCK_MONOTONIC);
        if (left < least_left) {
            least_left = left;
            give_up_ms = now_ms + option_number(call, "timeout");
        }
        if (now_ms > give_up_ms)
            break;
        progress_show(&progress, phrase("%" PRIu64 " of %" PRIu64 " left", left, count).text);
    }
    progress_clear(&progress);
    if (status == SHARDQ_OK && left == 0)
        return conclude(call, status, "redrove", count);
    report("%s", status == SHARDQ_OK ? "no message has moved within --timeout"
                                     : shardq_error(call->client));
    report("the redrive goes on: 'shardq queue show' follows it, and --cancel ends it");
    return EXIT_UNKNOWN;
}

static enum exit_status run_redrive(const struct invocation *call)
{
    bool cancel = option_switch(call, "cancel");
    const char *failed_in = NULL;
    if (!option_choose(call, (const char *[]){"group", "failed-in", NULL}, &failed_in))
        return EXIT_USAGE;
    shardq_selector what = selector_of_options(call, failed_in ? failed_in : "group");
    bool selected = selector_has_condition(&what);
    if (cancel && selected) {
        report("--cancel ends the whole redrive; leave out --seq, --partition, --key and --group");
        return EXIT_USAGE;
    }
    const char *queue = call->arguments[0];
    uint64_t count = 0;
    shardq_status status =
        selected ? shardq_redrive_selected(call->client, queue, &what, sizeof what, &count)
                 : shardq_queue_redrive(call->client, queue, cancel, &count);
    if (status == SHARDQ_OK && !cancel && count == 0)
        advise_of_dead_letter_queue(call);
    if (selected && count == 0) {
        const char *verb = option_switch(call, "no-wait") ? "redriving" : "redrove";
        enum exit_status outcome = nothing_unless(conclude(call, status, verb, count), count);
        advise_of_selector(call, &what, status);
        return outcome;
    }
    if (status == SHARDQ_OK && cancel) {
        print_result(call, json_pack("{ss sb}", "name", call->arguments[0], "cancelled", true),
                     "the redrive is cancelled");
        return EXIT_DONE;
    }
    if (status != SHARDQ_OK || option_switch(call, "no-wait"))
        return conclude(call, status, "redriving", count);
    return follow_redrive(call, count);
}

static const struct option_spec purge_options[] = {
    {"group", OPTION_NAME, "GROUP", .help = "for this consumer group only"},
    {0},
};

const struct command queue_purge_command = {
    .name = "queue purge",
    .summary = "Give up every message that is now in a queue",
    .example = "shardq queue purge orders --yes",
    ON_ONE_QUEUE,
    .options = purge_options,
    .run = run_purge,
};

static const struct option_spec skip_options[] = {
    {"key", OPTION_TEXT, "KEY", .help = "the oldest message with this key"},
    {"all", OPTION_SWITCH, .help = "with --key, all of its messages",
     .variable = "SHARDQ_SKIP_ALL"},
    SEQ_OPTION("SHARDQ_SKIP_SEQ"),
    {"failed-in", OPTION_NAME, "GROUP", .help = "all the dead letters that this group failed",
     .variable = "SHARDQ_SKIP_FAILED_IN"},
    {"damaged", OPTION_SWITCH, .help = "all that have no intact copy, for every group"},
    {"partition", OPTION_NUMBER, .help = "that of SEQ_ID, if the queue has several",
     .most = LIMIT_PARTITIONS - 1},
    GROUP_OPTION,
    {0},
};

const struct command queue_skip_command = {
    .name = "queue skip",
    .arguments = "QUEUE [SEQ_ID]",
    .summary = "Give up a message, so that those behind it can go on",
    .details = "The exit status is 3 if there was no such message.",
    .example = "shardq queue skip webhooks --key customer-7",
    .client = true,
    .options = skip_options,
    .run = run_skip,
};

static const struct option_spec redrive_options[] = {
    SEQ_OPTION("SHARDQ_REDRIVE_SEQ"),
    {"partition", OPTION_NUMBER, .help = "only in this one; --seq needs it if there are several",
     .most = LIMIT_PARTITIONS - 1, .variable = "SHARDQ_REDRIVE_PARTITION"},
    {"key", OPTION_TEXT, "KEY", .help = "only those with this key",
     .variable = "SHARDQ_REDRIVE_KEY"},
    {"group", OPTION_NAME, "GROUP", .help = "only those that this group failed",
     .variable = "SHARDQ_REDRIVE_GROUP"},
    {"failed-in", OPTION_NAME, "GROUP", .help = "the same, by the name that it has in peek",
     .variable = "SHARDQ_REDRIVE_FAILED_IN"},
    NO_WAIT_OPTION,
    {"cancel", OPTION_SWITCH, .help = "end a redrive that is under way"},
    {0},
};

const struct command queue_redrive_command = {
    .name = "queue redrive",
    .summary = "Send a dead-letter queue's messages back where they came from",
    .details = "They return in order, as fresh messages, for the group that failed.\n"
               "With --seq, --key or --group, the exit status is 3 if none matched.",
    .example = "shardq queue redrive webhooks.dead",
    ON_ONE_QUEUE,
    .options = redrive_options,
    .run = run_redrive,
};
