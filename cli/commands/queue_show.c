/* shardq queue list and show: a queue's settings and state, as text or JSON. */
#include "cli/commands/commands.h"
#include "cli/commands/queue_limits.h"
#include "cli/commands/queue_mirrors.h"
#include "cli/commands/queue_view.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/table.h"
#include "proto/settings.h"

#include <inttypes.h>
#include <unistd.h>

static json_t *settings_json(const shardq_queue *queue)
{
    json_t *object = json_object();
    for (const struct setting *setting = queue_settings; setting->name; setting++) {
        if (!setting->help)
            continue;
        shardq_setting value = shardq_queue_setting(queue, setting->name);
        if (setting->type == SETTING_QUEUE)
            json_object_set_new(object, value.name, json_printable(slice_of_bytes(value.text)));
        else if (setting->type == SETTING_SWITCH)
            json_set_flag(object, value.name, value.number);
        else
            json_set_number(object, value.name, value.number);
    }
    return object;
}

static json_t *queue_json(const shardq_queue *queue)
{
    json_t *object = json_object();
    json_set_text(object, "name", queue->name);
    json_set_flag(object, "paused", queue->settings.paused);
    json_t *paused_groups = json_set_array(object, "paused_groups");
    for (size_t i = 0; i < queue->group_count; i++)
        if (shardq_group_is_paused(queue, queue->groups[i]))
            json_array_append_new(paused_groups, json_printable(slice_of_text(queue->groups[i])));
    json_set_flag(object, "importing", queue->importing);
    json_set_flag(object, "is_copy", queue_is_a_copy(queue));
    json_set_text(object, "created_at", format_time(queue->created_at_ms).text);
    json_object_set_new(object, "settings", settings_json(queue));
    return object;
}

/* ---- queue list */

/* Only a queue's partitions know of its mirrors, so this describes every queue. */
static shardq_status list_mirrored(const struct invocation *call, const shardq_queue *queues,
                                   size_t count)
{
    struct buffer names = {0}; /* The list itself lasts only until the next call. */
    for (size_t i = 0; i < count; i++)
        buffer_append(&names, queues[i].name, strlen(queues[i].name) + 1);
    bool as_json = option_switch(call, "json");
    struct table table = {0};
    if (!as_json)
        table_row(&table, QUEUE_MIRRORS_HEADING);
    shardq_status status = SHARDQ_OK;
    for (size_t at = 0; at < names.size && status == SHARDQ_OK;) {
        const char *name = (const char *)names.data + at;
        at += strlen(name) + 1;
        struct queue_view view;
        status = shardq_queue_describe(call->client, name, &view.queue, &view.partitions);
        if (status == SHARDQ_OK && !as_json) {
            queue_mirrors_add_listing(&table, view);
        } else if (status == SHARDQ_OK && queue_is_mirrored(view)) {
            json_t *object = queue_json(view.queue);
            queue_mirrors_json(object, view);
            print_json(object);
        } else if (status == SHARDQ_NO_QUEUE) {
            status = SHARDQ_OK; /* It has just been deleted. */
        }
    }
    table_print(&table);
    buffer_free(&names);
    return status;
}

static enum exit_status run_list(const struct invocation *call)
{
    const shardq_queue *queues = NULL;
    size_t count = 0;
    shardq_status status = shardq_queue_list(call->client, call->arguments[0], &queues, &count);
    if (status == SHARDQ_OK && option_switch(call, "mirrors"))
        return connection_outcome(call->client, list_mirrored(call, queues, count));
    /* A script takes each line for a name, so only a terminal gets the marks. */
    bool marked = isatty(STDOUT_FILENO);
    struct buffer name = {0};
    for (size_t i = 0; status == SHARDQ_OK && i < count; i++) {
        if (option_switch(call, "json"))
            print_json(queue_json(&queues[i]));
        else
            printf("%s%s\n", printable(&name, slice_of_text(queues[i].name)),
                   marked ? queue_mirrors_mark((struct queue_view){.queue = &queues[i]}) : "");
    }
    buffer_free(&name);
    return connection_outcome(call->client, status);
}

/* ---- queue show */

static json_t *partition_json(const shardq_partition_state *partition, const char *group)
{
    shardq_group_state state = group_in_partition(partition, group);
    json_t *object = json_object();
    json_set_text(object, "owner", partition->route.owner);
    json_set_text(object, "address", partition->route.address);
    json_set_number(object, "term", partition->route.term);
    json_set_number(object, "tail", partition->tail);
    json_set_number(object, "pointer", state.pointer);
    json_set_number(object, "depth", state.depth);
    json_set_number(object, "oldest_stored", partition->oldest_stored);
    json_t *damaged = json_set_array(object, "damaged");
    for (size_t i = 0; i < partition->damaged_count; i++) {
        shardq_seq_range range = partition->damaged[i];
        json_array_append_new(damaged, json_pack("{sI sI}", "first", (json_int_t)range.first,
                                                 "last", (json_int_t)range.last));
    }
    return object;
}

static void print_queue_json(struct queue_view view, const char *group)
{
    json_t *object = queue_json(view.queue);
    json_set_text(object, "group", group);
    group_stats_json(object, group_in_queue(view, group));
    json_t *groups = json_set_array(object, "groups");
    for (size_t i = 0; i < view.queue->group_count; i++)
        json_array_append_new(groups, json_printable(slice_of_text(view.queue->groups[i])));
    json_t *partitions = json_set_array(object, "partitions");
    for (size_t i = 0; i < view.queue->settings.partitions; i++) {
        json_t *partition = partition_json(&view.partitions[i], group);
        partition_limits_json(partition, view, i);
        json_array_append_new(partitions, partition);
    }
    queue_limits_json(object, view);
    queue_mirrors_json(object, view);
    print_json(object);
}

static struct phrase format_setting(const struct setting *setting, shardq_setting value)
{
    if (setting->type == SETTING_QUEUE)
        return phrase("%.*s", (int)value.text.size, (const char *)value.text.data);
    if (setting->type == SETTING_SWITCH)
        return phrase("yes");
    if (setting->type == SETTING_SIZE)
        return format_size(value.number);
    return setting->type == SETTING_DURATION ? format_duration(value.number)
                                             : format_number(value.number);
}

static void add_setting_rows(struct table *table, const shardq_queue *queue)
{
    table_row(table, "order\t%s", queue->settings.unordered ? "none" : "per key");
    for (const struct setting *setting = queue_settings; setting->name; setting++) {
        shardq_setting value = shardq_queue_setting(queue, setting->name);
        if (setting->label && (value.number || value.text.size))
            table_row(table, "%s\t%s%s", setting->label, format_setting(setting, value).text,
                      setting->unit ? setting->unit : "");
        else if (setting->label && setting->if_zero)
            table_row(table, "%s\t%s", setting->label, setting->if_zero);
    }
    if (queue->settings.stripe)
        table_row(table, "stripe\t%" PRIu32 " shards", queue->settings.stripe);
}

static void print_summary(struct queue_view view, const char *group)
{
    const shardq_settings *settings = &view.queue->settings;
    shardq_group_state state = group_in_queue(view, group);
    struct table table = {0};
    table_row(&table, "queue\t%s%s%s%s", view.queue->name, queue_mirrors_mark(view),
              settings->paused ? " (paused)" : "",
              view.queue->importing ? " (not wholly imported)" : "");
    table_row(&table, "depth\t%" PRIu64 " in the group %s%s", state.depth, group,
              shardq_group_is_paused(view.queue, group) ? " (paused)" : "");
    table_row(&table, "ready\t%" PRIu64, group_ready(state));
    table_row(&table, "delayed\t%" PRIu64, state.delayed);
    table_row(&table, "leased\t%" PRIu64, state.leased);
    table_row(&table, "oldest\t%s", state.depth ? format_duration(state.oldest_age_ms).text : "-");
    table_row(&table, "expired\t%" PRIu64, state.expired);
    table_row(&table, "dead-lettered\t%" PRIu64, state.dead_lettered);
    if (state.redriving)
        table_row(&table, "redriving\t%" PRIu64, state.redriving);
    queue_limits_add_rows(&table, view);
    queue_mirrors_add_rows(&table, view);
    add_setting_rows(&table, view.queue);
    table_print(&table);
}

static void print_partitions(struct queue_view view, const char *group)
{
    struct table table = {0};
    table_row(&table, "PARTITION\tOWNER\tTERM\tTAIL\tPOINTER\tDEPTH");
    for (size_t i = 0; i < view.queue->settings.partitions; i++) {
        const shardq_partition_state *partition = &view.partitions[i];
        shardq_group_state state = group_in_partition(partition, group);
        table_row(&table, "%zu\t%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64, i,
                  partition->route.owner, partition->route.term, partition->tail, state.pointer,
                  state.depth);
    }
    for (size_t i = 0; i < view.queue->settings.partitions; i++) {
        const shardq_partition_state *partition = &view.partitions[i];
        for (size_t range = 0; range < partition->damaged_count; range++)
            table_row(&table,
                      "damaged: seq_ids %" PRIu64 " to %" PRIu64 " of partition %zu have no intact "
                      "copy; 'shardq queue skip %s --damaged' gives them up",
                      partition->damaged[range].first, partition->damaged[range].last, i,
                      view.queue->name);
    }
    table_print(&table);
}

static bool has_group(const shardq_queue *queue, const char *group)
{
    for (size_t i = 0; i < queue->group_count; i++)
        if (strcmp(queue->groups[i], group) == 0)
            return true;
    return false;
}

static enum exit_status run_show(const struct invocation *call)
{
    struct queue_view view;
    shardq_status status =
        shardq_queue_describe(call->client, call->arguments[0], &view.queue, &view.partitions);
    if (status != SHARDQ_OK)
        return connection_outcome(call->client, status);
    const char *group = option_text(call, "group");
    if (option_given(call, "group") && !has_group(view.queue, group)) {
        report("the queue %s has no group %s; 'shardq group list' shows those it has",
               view.queue->name, group);
        return EXIT_FAILED;
    }
    if (option_switch(call, "json")) {
        print_queue_json(view, group);
        return EXIT_DONE;
    }
    print_summary(view, group);
    putchar('\n');
    if (view.queue->group_count > 1 || !has_group(view.queue, group)) {
        group_table_print(view);
        putchar('\n');
    }
    queue_limits_print_tenants(view);
    print_partitions(view, group);
    return EXIT_DONE;
}

static const struct option_spec list_options[] = {
    {"mirrors", OPTION_SWITCH, .help = "only sources and copies, each with its state and its lag",
     .variable = "SHARDQ_LIST_MIRRORS"},
    {0},
};

const struct command queue_list_command = {
    .name = "queue list",
    .arguments = "[PREFIX]",
    .summary = "List the queues, a name a line",
    .example = "shardq queue list billing. --json",
    .client = true,
    .options = list_options,
    .run = run_list,
};

static const struct option_spec show_options[] = {
    GROUP_OPTION,
    {0},
};

const struct command queue_show_command = {
    .name = "queue show",
    .summary = "Show a queue's counts, what holds it back, and its settings and partitions",
    .example = "shardq queue show orders",
    ON_ONE_QUEUE,
    .options = show_options,
    .run = run_show,
};
