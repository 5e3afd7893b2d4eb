#include "cli/commands/advice.h"

#include "cli/commands/queue_view.h"
#include "cli/framework/report.h"

#include <inttypes.h>
#include <string.h>

shardq_status advise_of_pauses(shardq_client *client, const char *queue, const char *group)
{
    const shardq_queue *found = NULL;
    shardq_status status = shardq_queue_describe(client, queue, &found, NULL);
    if (status != SHARDQ_OK)
        return status;
    if (found->settings.paused)
        report("the queue is paused until 'shardq queue resume %s'", queue);
    for (size_t i = 0; i < found->group_count; i++) {
        const char *name = found->groups[i];
        if ((!group || strcmp(name, group) == 0) && shardq_group_is_paused(found, name))
            report("the group %s is paused until 'shardq queue resume %s --group %s'", name, queue,
                   name);
    }
    return SHARDQ_OK;
}

void advise_of_other_groups(const struct invocation *call, const char *group)
{
    struct queue_view view;
    if (shardq_queue_describe(call->client, call->arguments[0], &view.queue, &view.partitions) !=
        SHARDQ_OK)
        return;
    for (size_t i = 0; i < view.queue->group_count; i++) {
        shardq_group_state other = group_in_queue(view, view.queue->groups[i]);
        if (other.depth && strcmp(other.name, group) != 0)
            report("another group has a depth of %" PRIu64 ": try --group %s", other.depth,
                   other.name);
    }
}

/* Returns NULL if the queue cannot be looked up. */
static const shardq_settings *look_up_settings(const struct invocation *call)
{
    const shardq_queue *queue = NULL;
    shardq_status status = shardq_queue_describe(call->client, call->arguments[0], &queue, NULL);
    return status == SHARDQ_OK ? &queue->settings : NULL;
}

void advise_of_dead_letter_queue(const struct invocation *call)
{
    const shardq_settings *settings = look_up_settings(call);
    if (settings && *settings->dead_letter)
        report("the dead letters of %s are in the queue %s", call->arguments[0],
               settings->dead_letter);
}

void advise_of_selector(const struct invocation *call, const shardq_selector *selector,
                        shardq_status status)
{
    if (status == SHARDQ_NO_GROUP && !selector->failed_in)
        report("in a dead-letter queue, --failed-in chooses the messages that a group failed");
    if (status != SHARDQ_INVALID || !selector->seq || selector->has_partition)
        return;
    const shardq_settings *settings = look_up_settings(call);
    if (settings && settings->partitions > 1)
        report("add --partition, from 0 to %" PRIu32 ", or choose by --key",
               settings->partitions - 1);
}
