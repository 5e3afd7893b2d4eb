/* shardq queue create, update, pause, resume and delete: a queue's existence and its settings. */
#include "cli/commands/advice.h"
#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "proto/limits.h"
#include "proto/settings.h"

#define ABOUT_TENANTS                                                                      \
    "A message's tenant is its key up to the first '/', or its whole key. The limits on\n" \
    "a tenant work with or without --fair. Each partition applies them to each group by\n" \
    "itself, so a tenant whose keys fall in 4 partitions can get 4 times the limit.\n"     \
    "The partitions share --rate and --max-bytes equally."

/* The setting dedup_window_ms has the flag --dedup-window. */
static struct phrase flag_of(const struct setting *setting)
{
    size_t suffix = setting->type == SETTING_DURATION ? strlen("_ms") : 0;
    struct phrase flag = phrase("%.*s", (int)(strlen(setting->name) - suffix), setting->name);
    for (char *at = flag.text; (at = strchr(at, '_'));)
        *at = '-';
    return flag;
}

/* A flag that is left out changes nothing, so the initial value of a setting that can change is
 * only mentioned in the help. That of a fixed setting is the flag's default. */
static void declare_flag(struct invocation *call, const struct setting *setting)
{
    static const enum option_kind kinds[] = {[SETTING_SWITCH] = OPTION_SWITCH,
                                             [SETTING_NUMBER] = OPTION_NUMBER,
                                             [SETTING_DURATION] = OPTION_DURATION,
                                             [SETTING_SIZE] = OPTION_SIZE,
                                             [SETTING_QUEUE] = OPTION_TEXT};
    struct phrase flag = flag_of(setting);
    struct phrase initial = format_option(kinds[setting->type], setting->initial);
    struct phrase longer_help = phrase("%s; at first %s", setting->help, initial.text);
    bool check_most = setting->most && !setting->send_above_most;
    struct option_spec spec = {
        .name = flag.text,
        .kind = kinds[setting->type],
        .value_name = setting->type == SETTING_QUEUE ? "QUEUE" : NULL,
        .help = setting->initial && !setting->fixed ? longer_help.text : setting->help,
        .default_value = setting->initial && setting->fixed ? initial.text : NULL,
        .least = setting->send_below_least ? 0 : setting->least,
        .most = check_most ? setting->most : setting_capacity(setting),
    };
    option_declare(call, spec);
}

static void declare_create_flags(struct invocation *call)
{
    for (const struct setting *setting = queue_settings; setting->name; setting++)
        if (setting->help)
            declare_flag(call, setting);
}

static void declare_update_flags(struct invocation *call)
{
    for (const struct setting *setting = queue_settings; setting->name; setting++)
        if (setting->help && !setting->fixed)
            declare_flag(call, setting);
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

/* Creates or updates the queue with the settings whose flags were given. */
static enum exit_status put_settings(const struct invocation *call, bool update)
{
    VECTOR(shardq_setting) given = {0};
    for (const struct setting *setting = queue_settings; setting->name; setting++) {
        struct phrase flag = flag_of(setting);
        if (option_find(call, flag.text) && option_given(call, flag.text))
            VECTOR_PUSH(&given, (shardq_setting){setting->name, option_number(call, flag.text),
                                                 shardq_text(option_text(call, flag.text))});
    }
    if (update && !given.count) {
        report("give at least one setting to change");
        return EXIT_USAGE;
    }
    const char *queue = call->arguments[0];
    shardq_status status =
        update ? shardq_queue_update_with(call->client, queue, given.items, given.count)
               : shardq_queue_create_with(call->client, queue, given.items, given.count);
    VECTOR_FREE(&given);
    return conclude(call, status, update ? "updated" : "ready");
}

static enum exit_status run_create(const struct invocation *call)
{
    return put_settings(call, false);
}

static enum exit_status run_update(const struct invocation *call)
{
    return put_settings(call, true);
}

static enum exit_status set_group_paused(const struct invocation *call, bool paused)
{
    const char *queue = call->arguments[0];
    const char *group = option_text(call, "group");
    const char *state = paused ? "paused" : "resumed";
    shardq_status status = shardq_group_pause(call->client, queue, group, paused);
    if (status == SHARDQ_OK)
        print_result(call, json_pack("{ss ss ss}", "name", queue, "group", group, "result", state),
                     "group %s of %s %s", group, queue, state);
    return connection_outcome(call->client, status);
}

static enum exit_status set_paused(const struct invocation *call, bool paused)
{
    if (option_given(call, "group"))
        return set_group_paused(call, paused);
    shardq_status status = shardq_queue_update(
        call->client, call->arguments[0], &(shardq_settings){.paused = paused}, SHARDQ_SET_PAUSED);
    return conclude(call, status, paused ? "paused" : "resumed");
}

static enum exit_status run_pause(const struct invocation *call)
{
    return set_paused(call, true);
}

static enum exit_status run_resume(const struct invocation *call)
{
    enum exit_status outcome = set_paused(call, false);
    if (outcome == EXIT_DONE)
        advise_of_pauses(call->client, call->arguments[0], option_text(call, "group"));
    return outcome;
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
               "--partitions, --unordered and --stripe cannot be changed later.\n" ABOUT_TENANTS,
    .example = "shardq queue create webhooks --max-deliveries 5 --dead-letter webhooks.dead",
    ON_ONE_QUEUE,
    .declare_options = declare_create_flags,
    .run = run_create,
};

const struct command queue_update_command = {
    .name = "queue update",
    .summary = "Change a queue's settings",
    .details = "Partitions, order and stripe are fixed when a queue is created.\n" ABOUT_TENANTS,
    .example = "shardq queue update webhooks --lease 2m",
    ON_ONE_QUEUE,
    .declare_options = declare_update_flags,
    .run = run_update,
};

static const struct option_spec pause_options[] = {
    {"group", OPTION_NAME, "GROUP", .help = "only this consumer group",
     .variable = "SHARDQ_PAUSE_GROUP"},
    {0},
};

const struct command queue_pause_command = {
    .name = "queue pause",
    .summary = "Stop handing out a queue's messages; it still takes new ones",
    .example = "shardq queue pause webhooks",
    ON_ONE_QUEUE,
    .options = pause_options,
    .run = run_pause,
};

const struct command queue_resume_command = {
    .name = "queue resume",
    .summary = "Hand out a paused queue's messages again",
    .details = "A group that was paused with --group stays so until it is resumed with --group.",
    .example = "shardq queue resume webhooks",
    ON_ONE_QUEUE,
    .options = pause_options,
    .run = run_resume,
};

const struct command queue_delete_command = {
    .name = "queue delete",
    .summary = "Delete a queue with all its messages",
    .example = "shardq queue delete orders --yes",
    ON_ONE_QUEUE,
    .run = run_delete,
};
