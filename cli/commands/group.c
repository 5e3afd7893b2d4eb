/* shardq group: consumer groups, each of which reads a queue with a pointer of its own. */
#include "base/timing.h"
#include "cli/commands/commands.h"
#include "cli/commands/queue_view.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "client/blocking/client.h"

#include <inttypes.h>

static enum exit_status conclude(const struct invocation *call, shardq_status status,
                                 const char *state)
{
    const char *queue = call->arguments[0];
    const char *group = call->arguments[1];
    if (status == SHARDQ_OK)
        print_result(call, json_pack("{ss ss ss}", "queue", queue, "name", group, "result", state),
                     "group %s of %s %s", group, queue, state);
    return connection_outcome(call->client, status);
}

static enum exit_status run_create(const struct invocation *call)
{
    shardq_status status =
        shardq_group_create(call->client, call->arguments[0], call->arguments[1]);
    return conclude(call, status, "ready");
}

static enum exit_status run_delete(const struct invocation *call)
{
    const char *queue = call->arguments[0];
    const char *group = call->arguments[1];
    struct phrase question =
        phrase("Delete the group %s of %s, and the messages only it still needs?", group, queue);
    if (!confirm(call, question.text))
        return EXIT_FAILED;
    return conclude(call, shardq_group_delete(call->client, queue, group), "deleted");
}

static json_t *group_json(struct queue_view view, const char *group)
{
    json_t *object = json_object();
    json_set_text(object, "name", group);
    json_set_flag(object, "paused", shardq_group_is_paused(view.queue, group));
    json_t *pointers = json_set_array(object, "pointers");
    for (size_t i = 0; i < view.queue->settings.partitions; i++) {
        uint64_t pointer = group_in_partition(&view.partitions[i], group).pointer;
        json_array_append_new(pointers, json_integer((json_int_t)pointer));
    }
    return group_stats_json(object, group_in_queue(view, group));
}

static enum exit_status run_list(const struct invocation *call)
{
    struct queue_view view;
    shardq_status status =
        shardq_queue_describe(call->client, call->arguments[0], &view.queue, &view.partitions);
    if (status != SHARDQ_OK)
        return connection_outcome(call->client, status);
    if (option_switch(call, "json"))
        for (size_t i = 0; i < view.queue->group_count; i++)
            print_json(group_json(view, view.queue->groups[i]));
    else
        group_table_print(view);
    return EXIT_DONE;
}

struct seek_target {
    shardq_seek to;
    uint64_t position;
    uint32_t partition;
    bool exact; /* it names a seq_id or a time, which may be out of reach */
};

static bool read_target(const struct invocation *call, struct seek_target *target)
{
    const char *way = NULL;
    if (!option_choose(call, (const char *[]){"seq", "time", "start", "end", NULL}, &way))
        return false;
    if (!way) {
        report("say where to with one of --seq, --time, --start and --end");
        return false;
    }
    *target = (struct seek_target){SHARDQ_SEEK_SEQ, 1, SHARDQ_EVERY_PARTITION,
                                   .exact = strcmp(way, "seq") == 0 || strcmp(way, "time") == 0};
    if (option_given(call, "partition"))
        target->partition = (uint32_t)option_number(call, "partition");
    if (strcmp(way, "seq") == 0)
        target->position = option_number(call, "seq");
    if (strcmp(way, "end") == 0)
        target->to = SHARDQ_SEEK_END;
    if (strcmp(way, "time") != 0)
        return true;
    target->to = SHARDQ_SEEK_TIME;
    const char *time = option_text(call, "time");
    option_warn_of_months("--time", time);
    if (parse_time(time, clock_ms(CLOCK_REALTIME), &target->position))
        return true;
    report("--time must be a time with its zone, such as 2025-01-31T09:00:00Z, or an age, such as "
           "'2h ago', not '%s'",
           time);
    return false;
}

/* Each partition has seq_ids of its own, so one number would land anywhere in the others. */
static enum exit_status check_partition(const struct invocation *call, struct seek_target target)
{
    bool ambiguous = target.to == SHARDQ_SEEK_SEQ && target.position > 1 &&
                     target.partition == SHARDQ_EVERY_PARTITION;
    if (!ambiguous)
        return EXIT_DONE;
    const shardq_queue *queue = NULL;
    shardq_status status = shardq_queue_describe(call->client, call->arguments[0], &queue, NULL);
    if (status != SHARDQ_OK || queue->settings.partitions == 1)
        return connection_outcome(call->client, status);
    report("the queue has several partitions, each with its own seq_ids; add --partition");
    return EXIT_FAILED;
}

/* The states of the partitions that the seek goes to. */
static shardq_status describe(const struct invocation *call, struct seek_target target,
                              struct result_memory *memory, const struct client_answer **states)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = REQUEST_OF(DESCRIBE, describe, &empty);
    struct client_request asked = {.request = &request,
                                   .queue = call->arguments[0],
                                   .pinned = target.partition != SHARDQ_EVERY_PARTITION,
                                   .partition = target.partition};
    const struct client_result *result;
    shardq_status status = client_run(call->client, asked, memory, &result);
    *states = status == SHARDQ_OK ? result->answers : NULL;
    return status;
}

static uint64_t pointer_of(const Wire__PartitionState *state, const char *group)
{
    for (size_t i = 0; i < state->n_groups; i++)
        if (slice_equal(binary_slice(state->groups[i]->name), slice_of_text(group)))
            return state->groups[i]->pointer;
    return 0;
}

/* The times of the messages that are gone are gone with them. Some may have been asked for if the
 * group went back as far as it could, to a time that --retain does not cover. */
static bool may_reach_past_oldest(const struct invocation *call, uint64_t time_ms, uint64_t pointer,
                                  uint64_t pointer_before, uint64_t oldest)
{
    const shardq_queue *queue = NULL;
    return oldest > 1 && pointer < oldest && pointer <= pointer_before &&
           shardq_queue_describe(call->client, call->arguments[0], &queue, NULL) == SHARDQ_OK &&
           time_ms + queue->settings.retain_ms < clock_ms(CLOCK_REALTIME);
}

static void warn_of_missing(const struct invocation *call, const char *group,
                            struct seek_target target, const struct client_answer *before,
                            const struct client_answer *after)
{
    bool several = target.partition != SHARDQ_EVERY_PARTITION || (after && after->next);
    for (; before && after; before = before->next, after = after->next) {
        const Wire__PartitionState *state = after->response->partition;
        uint64_t oldest = state->oldest_stored;
        struct phrase where =
            several ? phrase(" of partition %" PRIu32, after->partition) : (struct phrase){0};
        if (target.to == SHARDQ_SEEK_SEQ && target.position < oldest)
            report("warning: messages %" PRIu64 " to %" PRIu64 "%s are no longer retained, and "
                   "will not be replayed; see --retain in 'shardq queue update'",
                   target.position, oldest - 1, where.text);
        else if (target.to == SHARDQ_SEEK_TIME &&
                 may_reach_past_oldest(call, target.position, pointer_of(state, group),
                                       pointer_of(before->response->partition, group), oldest))
            report("warning: messages up to %" PRIu64 "%s are no longer retained, so any since "
                   "that time will not be replayed; see --retain in 'shardq queue update'",
                   oldest - 1, where.text);
    }
}

static shardq_status seek(const struct invocation *call, const char *group,
                          struct seek_target target, uint64_t *depth)
{
    struct result_memory memory = {0};
    const struct client_answer *before = NULL, *after = NULL;
    shardq_status status = target.exact ? describe(call, target, &memory, &before) : SHARDQ_OK;
    if (status == SHARDQ_OK)
        status = shardq_group_seek(call->client, call->arguments[0], group, target.partition,
                                   target.to, target.position, depth);
    if (status == SHARDQ_OK && before && describe(call, target, &memory, &after) == SHARDQ_OK)
        warn_of_missing(call, group ? group : "default", target, before, after);
    result_memory_free(&memory);
    return status;
}

static enum exit_status run_seek(const struct invocation *call)
{
    const char *queue = call->arguments[0];
    const char *group = call->arguments[1] ? call->arguments[1] : option_text(call, "group");
    struct seek_target target;
    if (!read_target(call, &target))
        return EXIT_USAGE;
    if (check_partition(call, target) != EXIT_DONE)
        return EXIT_FAILED;
    struct phrase question =
        phrase("Move the group %s of %s, so that it repeats or misses messages?", group, queue);
    if (!confirm(call, question.text))
        return EXIT_FAILED;
    uint64_t depth = 0;
    shardq_status status = seek(call, group, target, &depth);
    if (status == SHARDQ_OK)
        print_result(
            call,
            json_pack("{ss ss sI}", "queue", queue, "name", group, "depth", (json_int_t)depth),
            "group %s of %s moved; its depth is now %" PRIu64, group, queue, depth);
    return connection_outcome(call->client, status);
}

const struct command group_create_command = {
    .name = "group create",
    .arguments = "QUEUE GROUP",
    .summary = "Add a consumer group, which gets every message for itself",
    .details = "It starts at the oldest message that is still stored.",
    .example = "shardq group create orders audit",
    .client = true,
    .run = run_create,
};

const struct command group_list_command = {
    .name = "group list",
    .summary = "List a queue's groups, and how far behind each is",
    .example = "shardq group list orders",
    ON_ONE_QUEUE,
    .run = run_list,
};

static const struct option_spec seek_options[] = {
    {"seq", OPTION_NUMBER, "SEQ_ID", .help = "to this message", .least = 1},
    {"time", OPTION_TEXT, "TIME", .help = "to the first since 2025-01-31T09:00:00Z, or '2h ago'"},
    {"start", OPTION_SWITCH, .help = "to the oldest message that is stored"},
    {"end", OPTION_SWITCH, .help = "past the newest message"},
    {"partition", OPTION_NUMBER, .help = "in this partition only", .most = LIMIT_PARTITIONS - 1},
    GROUP_OPTION,
    {0},
};

const struct command group_seek_command = {
    .name = "group seek",
    .arguments = "QUEUE [GROUP]",
    .summary = "Move a group back to replay messages, or forward past them",
    .details = "Only stored messages can be replayed: see --retain in 'shardq queue create'.\n"
               "The group's leases end.",
    .example = "shardq group seek orders audit --time '2h ago'",
    .client = true,
    .options = seek_options,
    .run = run_seek,
};

const struct command group_delete_command = {
    .name = "group delete",
    .arguments = "QUEUE GROUP",
    .summary = "Delete a consumer group",
    .example = "shardq group delete orders audit --yes",
    .client = true,
    .run = run_delete,
};
