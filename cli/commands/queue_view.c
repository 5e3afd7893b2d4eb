#include "cli/commands/queue_view.h"

#include "base/units.h"
#include "cli/framework/json.h"
#include "cli/framework/table.h"

#include <inttypes.h>

shardq_group_state group_in_partition(const shardq_partition_state *partition, const char *group)
{
    for (size_t i = 0; i < partition->group_count; i++)
        if (strcmp(partition->groups[i].name, group) == 0)
            return partition->groups[i];
    return (shardq_group_state){0};
}

shardq_group_state group_in_queue(struct queue_view view, const char *group)
{
    shardq_group_state sum = {.name = group};
    for (size_t i = 0; i < view.queue->settings.partitions; i++) {
        shardq_group_state part = group_in_partition(&view.partitions[i], group);
        sum.depth += part.depth;
        sum.leased += part.leased;
        sum.delayed += part.delayed;
        sum.expired += part.expired;
        sum.dead_lettered += part.dead_lettered;
        sum.redriving += part.redriving;
        sum.oldest_age_ms = MAX(sum.oldest_age_ms, part.oldest_age_ms);
    }
    return sum;
}

uint64_t group_ready(shardq_group_state state)
{
    return state.depth - MIN(state.depth, state.leased + state.delayed);
}

json_t *group_stats_json(json_t *object, shardq_group_state state)
{
    json_set_number(object, "depth", state.depth);
    json_set_number(object, "ready", group_ready(state));
    json_set_number(object, "leased", state.leased);
    json_set_number(object, "delayed", state.delayed);
    json_set_number(object, "oldest_age_ms", state.oldest_age_ms);
    json_set_number(object, "expired", state.expired);
    json_set_number(object, "dead_lettered", state.dead_lettered);
    json_set_number(object, "redriving", state.redriving);
    return object;
}

void group_table_print(struct queue_view view)
{
    struct table table = {0};
    table_row(&table, "GROUP\tDEPTH\tLEASED\tOLDEST\tEXPIRED\tDEAD-LETTERED\tREADY\tDELAYED");
    for (size_t i = 0; i < view.queue->group_count; i++) {
        shardq_group_state group = group_in_queue(view, view.queue->groups[i]);
        table_row(&table,
                  "%s%s\t%" PRIu64 "\t%" PRIu64 "\t%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64
                  "\t%" PRIu64,
                  group.name, shardq_group_is_paused(view.queue, group.name) ? " (paused)" : "",
                  group.depth, group.leased,
                  group.depth ? format_duration(group.oldest_age_ms).text : "-", group.expired,
                  group.dead_lettered, group_ready(group), group.delayed);
    }
    table_print(&table);
}
