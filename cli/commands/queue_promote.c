/* shardq queue promote: making a mirror's copy a queue.
 *
 * A planned switch is carried out by the mirror, which alone has the keys of both sites. This
 * command asks for it in the copy's record, and watches that. */
#include "base/memory.h"
#include "base/timing.h"
#include "cli/commands/commands.h"
#include "cli/commands/queue_unmirror.h"
#include "cli/framework/connection.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "client/blocking/client.h"
#include "proto/mirroring.h"

#include <inttypes.h>

enum {
    WATCH_EVERY_MS = 20,
};

/* One of the named queues, as last seen. */
struct promotion {
    const char *name;
    struct result_memory memory;
    const Wire__Queue *queue;
    const struct client_result *partitions;
    uint32_t attempt;
    bool was_copy; /* when the command began */
    bool taken_back;
};

static Wire__Copy__State state_of(const struct promotion *each)
{
    return each->queue->copy->state;
}

/* If it fails, what was seen before stays. */
static shardq_status look(const struct invocation *call, struct promotion *each)
{
    struct promotion seen = *each;
    seen.memory = (struct result_memory){0};
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = REQUEST_OF(DESCRIBE, describe, &empty);
    shardq_status status =
        client_look_up(call->client, each->name, false, &seen.memory, &seen.queue);
    if (status == SHARDQ_OK && each->queue && seen.queue->id != each->queue->id)
        status = client_fail(call->client, SHARDQ_NO_QUEUE, "the copy has been deleted");
    if (status == SHARDQ_OK)
        status = client_run(call->client,
                            (struct client_request){.request = &request, .queue = each->name},
                            &seen.memory, &seen.partitions);
    result_memory_free(status == SHARDQ_OK ? &each->memory : &seen.memory);
    if (status == SHARDQ_OK)
        *each = seen;
    return status;
}

/* Asks for a state, and learns the one that the copy then has. It ends once every owner knows that.
 */
static shardq_status move(const struct invocation *call, struct promotion *each,
                          Wire__Copy__State state)
{
    Wire__Promote asked = WIRE__PROMOTE__INIT;
    asked.name = binary_of_text(each->name);
    asked.id = each->queue->id;
    asked.state = state;
    asked.attempt = each->attempt;
    asked.drain_ms = (uint32_t)option_number(call, "drain");
    Wire__Request request = REQUEST_OF(PROMOTE, promote, &asked);
    const struct client_result *result;
    shardq_status status = client_run(call->client, (struct client_request){.request = &request},
                                      &each->memory, &result);
    if (status == SHARDQ_OK)
        each->queue = result->answers->response->queue;
    return status;
}

static struct mirroring sum_partitions(const struct promotion *each)
{
    struct mirroring sum = {0};
    for (const struct client_answer *answer = each->partitions->answers; answer;
         answer = answer->next)
        mirroring_add_partition(&sum, answer->response->partition);
    return sum;
}

/* ---- Checks, which all come before any change */

static bool may_promote(const struct invocation *call, const struct promotion *each)
{
    enum promotion_kind kind = option_switch(call, "force")    ? PROMOTION_FORCED
                               : option_switch(call, "cancel") ? PROMOTION_CANCELLED
                                                               : PROMOTION_PLANNED;
    struct mirroring sum = sum_partitions(each);
    struct mirror_words refusal = promotion_refusal(each->queue, &sum, kind);
    if (*refusal.text)
        report("%s", refusal.text);
    return !*refusal.text;
}

static void warn_of_dead_letter_copy(const struct invocation *call, const struct promotion *each)
{
    struct result_memory memory = {0};
    const char *name = result_memory_text(&memory, each->queue->settings->dead_letter);
    const Wire__Queue *dead;
    if (name && *name && client_look_up(call->client, name, false, &memory, &dead) == SHARDQ_OK &&
        queue_is_copy(dead))
        report(
            "warning: %s is still a copy, so the dead letters of %s wait until it is promoted too",
            name, each->name);
    result_memory_free(&memory);
}

/* ---- Results */

/* Each partition's last seq_id that came from the source, in JSON and for people. */
static json_t *list_tails(const struct promotion *each, struct buffer *text)
{
    json_t *tails = json_array();
    for (const struct client_answer *answer = each->partitions->answers; answer;
         answer = answer->next) {
        const Wire__CopyState *state = answer->response->partition->copy;
        uint64_t tail = state ? state->tail : 0;
        struct phrase item = phrase("%s%" PRIu64, text->size ? ", " : "", tail);
        buffer_append(text, item.text, strlen(item.text));
        json_array_append_new(tails, json_integer((json_int_t)tail));
    }
    return tails;
}

static void print_promoted(const struct invocation *call, const struct promotion *each)
{
    Wire__CopyState state = sum_partitions(each).copy;
    bool forced = state_of(each) == WIRE__COPY__STATE__FORCED;
    struct buffer tails = {0};
    json_t *object = json_pack("{ss sb sb so sI sI sI}", "name", each->name, "promoted", true,
                               "forced", forced, "tails", list_tails(each, &tails), "known_missing",
                               (json_int_t)state.lag_messages, "lag_ms", (json_int_t)state.lag_ms,
                               "abandoned_leases", (json_int_t)state.abandoned_leases);
    if (!each->was_copy)
        print_result(call, object,
                     "%s was promoted earlier%s, so nothing has changed; to switch to a copy of "
                     "it, give --server the site that has that copy",
                     each->name, forced ? ", by force" : "");
    else if (forced)
        print_result(call, object,
                     "promoted %s by force, with the source's messages up to seq_id %.*s",
                     each->name, (int)tails.size, (const char *)tails.data);
    else if (state.abandoned_leases)
        print_result(call, object,
                     "switched %s to this site, and lost nothing; %" PRIu64
                     " messages were still leased after --drain, and are delivered again",
                     each->name, state.abandoned_leases);
    else
        print_result(call, object, "switched %s to this site, and lost nothing", each->name);
    if (each->was_copy && forced && !option_switch(call, "json"))
        printf("  missing: any that the source took after those, of which it had told of %" PRIu64
               "\n  delivered again: any that were leased, or were acked after the copy's state, "
               "which was %s old\n",
               state.lag_messages, format_duration(state.lag_ms).text);
    buffer_free(&tails);
}

/* ---- By force */

static shardq_status force(const struct invocation *call, struct promotion *each)
{
    if (!sum_partitions(each).handed_over)
        return move(call, each, WIRE__COPY__STATE__FORCED);
    shardq_status status = queue_unmirror(call->client, each->name, true, &(uint64_t){0});
    each->taken_back = status == SHARDQ_OK;
    if (each->taken_back)
        print_result(
            call, json_pack("{ss sb}", "name", each->name, "taken_back", true),
            "%s serves here again; if its copy has been promoted, the two have gone separate ways",
            each->name);
    return status;
}

/* ---- A planned switch */

/* It waits for as long as the copy gets nearer to its source, and then for the leases. */
static shardq_status watch(const struct invocation *call, struct promotion *each)
{
    uint64_t patience_ms = option_number(call, "timeout") + option_number(call, "drain");
    uint64_t give_up_ms = clock_ms(CLOCK_MONOTONIC) + patience_ms;
    uint64_t least_behind = UINT64_MAX;
    bool said_silent = false;
    shardq_status status = SHARDQ_OK;
    while (status == SHARDQ_OK && queue_is_copy(each->queue) &&
           state_of(each) != WIRE__COPY__STATE__FOLLOWING && !interrupt_count() &&
           clock_ms(CLOCK_MONOTONIC) < give_up_ms) {
        Wire__CopyState state = sum_partitions(each).copy;
        if (state.broken || (state.silent_ms > option_number(call, "timeout")))
            break;
        if (state.silent_ms && !said_silent)
            report("no mirror of %s has been heard for %s. Still waiting for 'shardq mirror'; "
                   "Ctrl-C calls the switch off",
                   each->name, format_duration(state.silent_ms).text);
        said_silent |= state.silent_ms != 0;
        if (state.lag_messages < least_behind) {
            least_behind = state.lag_messages;
            give_up_ms = clock_ms(CLOCK_MONOTONIC) + patience_ms;
        }
        poll(NULL, 0, WATCH_EVERY_MS);
        status = look(call, each);
    }
    return status;
}

/* Calls the switch off unless it has been decided, and says where that leaves the queue. */
static enum exit_status conclude_switch(const struct invocation *call, struct promotion *each)
{
    bool cancel = option_switch(call, "cancel");
    shardq_status status = move(call, each, WIRE__COPY__STATE__FOLLOWING);
    if (cancel && status == SHARDQ_DENIED)
        return connection_outcome(call->client, status);
    if (status != SHARDQ_OK) {
        report("the switch of %s may still happen: %s", each->name, shardq_error(call->client));
        return EXIT_UNKNOWN;
    }
    if (state_of(each) == WIRE__COPY__STATE__SWITCHING) {
        report("the switch of %s has begun and has not ended, so its source may refuse writes. A "
               "running 'shardq mirror' finishes it; if the source is lost, use --force",
               each->name);
        return EXIT_UNKNOWN;
    }
    if (!queue_is_copy(each->queue)) {
        if (cancel)
            report("%s has been promoted already", each->name);
        return cancel ? EXIT_FAILED : EXIT_DONE;
    }
    if (cancel) {
        print_result(call, json_pack("{ss sb}", "name", each->name, "cancelled", true),
                     "%s goes on as a copy", each->name);
        return EXIT_DONE;
    }
    report("%s was not switched, and goes on as a copy. A planned switch needs its source and a "
           "running 'shardq mirror' that keeps up; if the source is lost, use --force",
           each->name);
    return EXIT_FAILED;
}

static enum exit_status switch_all(const struct invocation *call, struct promotion *all)
{
    size_t count = 0; /* of those whose switch may have been asked for */
    bool cancel = option_switch(call, "cancel");
    shardq_status status = SHARDQ_OK;
    interrupt_catch(NULL);
    while (count < call->argument_count && status == SHARDQ_OK) {
        all[count].attempt = promotion_attempt(all[count].queue->copy);
        if (!cancel)
            status = move(call, &all[count], WIRE__COPY__STATE__ASKED);
        count += status != SHARDQ_DENIED;
    }
    for (size_t i = 0; i < count && status == SHARDQ_OK && !cancel; i++) {
        status = watch(call, &all[i]);
        if (queue_is_copy(all[i].queue))
            break;
    }
    enum exit_status worst = connection_outcome(call->client, status);
    for (size_t i = 0; i < count; i++) {
        enum exit_status outcome = conclude_switch(call, &all[i]);
        worst = MAX(worst, outcome);
    }
    return worst;
}

/* ---- The commands */

static enum exit_status promote_all(const struct invocation *call, struct promotion *all)
{
    size_t count = call->argument_count;
    bool by_force = option_switch(call, "force");
    for (size_t i = 0; i < count; i++) {
        shardq_status status = look(call, &all[i]);
        if (status != SHARDQ_OK || !may_promote(call, &all[i]))
            return status == SHARDQ_OK ? EXIT_FAILED : connection_outcome(call->client, status);
        all[i].was_copy = queue_is_copy(all[i].queue);
    }
    if (!option_switch(call, "cancel") &&
        !confirm(call, by_force ? "Serve here, and give up whatever only the other site has?"
                                : "Stop the source for good, and serve here?"))
        return EXIT_FAILED;
    enum exit_status outcome = by_force ? EXIT_DONE : switch_all(call, all);
    for (size_t i = 0; by_force && i < count && outcome == EXIT_DONE; i++)
        outcome = connection_outcome(call->client, force(call, &all[i]));
    for (size_t i = 0; i < count && !option_switch(call, "cancel"); i++) {
        if (all[i].taken_back || !all[i].queue->copy || queue_is_copy(all[i].queue))
            continue;
        if (look(call, &all[i]) == SHARDQ_OK)
            print_promoted(call, &all[i]);
        else
            report("%s is promoted, but cannot be described: %s", all[i].name,
                   shardq_error(call->client));
        warn_of_dead_letter_copy(call, &all[i]);
    }
    return outcome;
}

static enum exit_status run_promote(const struct invocation *call)
{
    if (option_switch(call, "force") && option_switch(call, "cancel")) {
        report("give --force or --cancel, not both");
        return EXIT_USAGE;
    }
    struct promotion *all = memory_zeroed(call->argument_count, sizeof(*all));
    for (size_t i = 0; i < call->argument_count; i++)
        all[i].name = call->arguments[i];
    enum exit_status outcome = promote_all(call, all);
    for (size_t i = 0; i < call->argument_count; i++)
        result_memory_free(&all[i].memory);
    free(all);
    return outcome;
}

static const struct option_spec promote_options[] = {
    {"force", OPTION_SWITCH, .help = "take the copy as it is, without its source",
     .variable = "SHARDQ_PROMOTE_FORCE"},
    {"drain", OPTION_DURATION, .help = "how long the source's workers have to settle their leases",
     .default_value = "30s", .most = LIMIT_LEASE_MS},
    {"cancel", OPTION_SWITCH, .help = "call off a switch that has not been decided yet",
     .variable = "SHARDQ_PROMOTE_CANCEL"},
    {0},
};

const struct command queue_promote_command = {
    .name = "queue promote",
    .arguments = "QUEUE...",
    .summary = "Make a mirror's copy a queue, and stop its source",
    .details =
        "Run it at the copy, while the source and 'shardq mirror' run, and nothing is lost. With\n"
        "--force it needs neither. Name a queue's dead-letter queue too. At a source that has\n"
        "been handed over, --force makes that serve again.",
    .example = "shardq queue promote orders orders.dead --server 10.1.0.1:7470",
    .client = true,
    .options = promote_options,
    .run = run_promote,
};
