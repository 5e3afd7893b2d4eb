/* shardq queue blocked: the keys behind which messages wait, and why. */
#include "cli/commands/advice.h"
#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/table.h"
#include "proto/blocked.h"

#include <inttypes.h>

static json_t *blocked_json(const shardq_blocked_key *key)
{
    json_t *object = json_object();
    json_set_bytes(object, "key", slice_of_bytes(key->key));
    json_set_number(object, "partition", key->partition);
    json_set_number(object, "seq", key->seq);
    json_set_number(object, "deliveries", key->deliveries);
    json_set_number(object, "waiting", key->waiting);
    json_set_text(object, "reason", blocked_reason_name((Wire__BlockedKey__Reason)key->reason));
    json_object_set_new(object, "holder", json_printable(slice_of_bytes(key->holder)));
    json_set_number(object, "free_in_ms", key->free_in_ms);
    shardq_bytes last_nack = shardq_blocked_last_nack(key);
    if (last_nack.size)
        json_set_words(object, "last_nack", slice_of_bytes(last_nack));
    else
        json_object_set_new(object, "last_nack", json_null());
    return object;
}

static void print_blocked(const shardq_blocked_key *keys, size_t count)
{
    struct table table = {0};
    struct buffer name = {0};
    struct buffer holder = {0};
    struct buffer words = {0};
    table_row(&table,
              "KEY\tPARTITION\tSEQ\tDELIVERIES\tWAITING\tREASON\tFREE IN\tHOLDER\tLAST NACK");
    for (const shardq_blocked_key *key = keys; key < keys + count; key++) {
        bool stuck = key->reason == SHARDQ_BLOCKED_OUT_OF_DELIVERIES ||
                     key->reason == SHARDQ_BLOCKED_DEAD_LETTER_QUEUE_MISSING;
        struct slice last_nack = slice_of_bytes(shardq_blocked_last_nack(key));
        table_row(&table, "%s\t%" PRIu32 "\t%" PRIu64 "\t%" PRIu32 "\t%" PRIu64 "\t%s\t%s\t%s\t%s",
                  key->key.size ? printable(&name, slice_of_bytes(key->key)) : "(no key)",
                  key->partition, key->seq, key->deliveries, key->waiting,
                  blocked_reason_name((Wire__BlockedKey__Reason)key->reason),
                  stuck ? "never" : format_duration(key->free_in_ms).text,
                  key->holder.size ? printable(&holder, slice_of_bytes(key->holder)) : "-",
                  last_nack.size ? printable(&words, last_nack) : "-");
    }
    table_print(&table);
    buffer_free(&name);
    buffer_free(&holder);
    buffer_free(&words);
}

static enum exit_status run_blocked(const struct invocation *call)
{
    const shardq_blocked_key *keys = NULL;
    size_t count = 0;
    const char *group = option_text(call, "group");
    shardq_status status = shardq_queue_blocked_worst(call->client, call->arguments[0], group,
                                                      option_number(call, "count"), &keys, &count);
    if (status != SHARDQ_OK)
        return connection_outcome(call->client, status);
    if (option_switch(call, "json")) {
        for (size_t i = 0; i < count; i++)
            print_json(blocked_json(&keys[i]));
    } else if (count) {
        print_blocked(keys, count);
    } else {
        report("no key is blocked for the group %s", group);
        advise_of_other_groups(call, group);
        advise_of_dead_letter_queue(call);
    }
    return EXIT_DONE;
}

static const struct option_spec blocked_options[] = {
    GROUP_OPTION,
    {"count", OPTION_NUMBER, .help = "at most this many keys", .least = 1},
    {0},
};

const struct command queue_blocked_command = {
    .name = "queue blocked",
    .summary = "List the keys that hold messages up, and why",
    .details =
        "A key is blocked when messages wait behind one that is leased, delayed or out of\n"
        "deliveries. 'shardq queue skip' gives that one up. Keys that are stuck come first,\n"
        "then those that have failed most often, then those that are merely busy.",
    .example = "shardq queue blocked webhooks",
    ON_ONE_QUEUE,
    .options = blocked_options,
    .run = run_blocked,
};
