/* shardq dequeue, peek and receive. Every message that is taken from the queue reaches the printer,
 * even after Ctrl-C or a failure. */
#include "cli/commands/advice.h"
#include "cli/commands/commands.h"
#include "cli/commands/message_printer.h"
#include "cli/commands/queue_view.h"
#include "cli/commands/selector_options.h"
#include "cli/framework/connection.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/options.h"
#include "cli/framework/report.h"
#include "cli/framework/stream.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    /* The lowest --tenant-rate lets a message through in every second. */
    TENANT_RATE_WAIT_MS = 1500,
};

static enum exit_status conclude(const struct invocation *call, struct printer *printer,
                                 shardq_status status)
{
    bool printed = printer_finish(printer);
    if (status != SHARDQ_OK && status != SHARDQ_INTERRUPTED)
        return connection_outcome(call->client, status);
    if (!printed)
        return EXIT_FAILED;
    if (printer->printed || printer->write_error)
        return EXIT_DONE;
    if (printer->mode != SHARDQ_PEEK && !interrupt_count())
        advise_of_pauses(call->client, call->arguments[0], option_text(call, "group"));
    return EXIT_NOTHING;
}

static shardq_status print_all(shardq_reader *reader, struct printer *printer)
{
    for (;;) {
        shardq_messages messages = {0};
        shardq_status status = shardq_reader_next(reader, &messages);
        if (messages.count == 0)
            return status;
        printer_print(printer, messages);
        if (printer->write_error)
            shardq_reader_stop(reader);
    }
}

/* A take that a tenant's rate holds back gets nothing, just as it does from an empty queue. */
static shardq_status outwait_tenant_rate(const struct invocation *call, shardq_take *take)
{
    const shardq_queue *queue = NULL;
    shardq_status status = shardq_queue_describe(call->client, call->arguments[0], &queue, NULL);
    if (status == SHARDQ_OK && shardq_queue_setting(queue, "tenant_rate").number)
        take->wait_ms = MAX(take->wait_ms, TENANT_RATE_WAIT_MS);
    return status;
}

/* `selector` is NULL unless it is a peek at only some messages. */
static enum exit_status take_and_print(const struct invocation *call, shardq_read_mode mode,
                                       shardq_take take, const shardq_selector *selector)
{
    const char *amount = NULL;
    if (!option_choose(call, (const char *[]){"count", "all", NULL}, &amount))
        return EXIT_USAGE;
    bool all = amount && strcmp(amount, "all") == 0;
    take.max_count = all ? SHARDQ_ALL : option_number(call, "count");
    take.group = option_text(call, "group");

    /* A script that peeks without a selector gets only the bodies, as it did from 0.1.0. */
    bool explains = selector || (mode == SHARDQ_PEEK && isatty(STDERR_FILENO));
    struct printer printer = {
        call->client,         call->arguments[0],           mode, option_switch(call, "json"),
        .explains = explains, .write_error = stream_probe()};
    if (printer.write_error)
        return conclude(call, &printer, SHARDQ_OK);
    interrupt_catch(call->client);
    shardq_reader *reader = NULL;
    const char *queue = call->arguments[0];
    shardq_status status =
        all && mode == SHARDQ_DEQUEUE ? outwait_tenant_rate(call, &take) : SHARDQ_OK;
    if (status == SHARDQ_OK)
        status = selector ? shardq_reader_open_selected(call->client, queue, &take, selector,
                                                        sizeof *selector, &reader)
                          : shardq_reader_open(call->client, queue, mode, &take, &reader);
    if (status == SHARDQ_OK)
        status = print_all(reader, &printer);
    printer.past_gap = status == SHARDQ_OUTCOME_UNKNOWN;
    if (printer.past_gap)
        status = print_all(reader, &printer);
    enum exit_status outcome = conclude(call, &printer, status);
    shardq_reader_close(reader);
    if (mode == SHARDQ_PEEK)
        advise_of_selector(call, selector ? selector : &(shardq_selector){0}, status);
    return outcome;
}

static enum exit_status run_dequeue(const struct invocation *call)
{
    shardq_take take = {.wait_ms = option_number(call, "wait")};
    return take_and_print(call, SHARDQ_DEQUEUE, take, NULL);
}

static void explain_absence(const struct invocation *call, const shardq_selector *selector)
{
    const char *group = option_text(call, "group");
    bool by_seq_alone =
        selector->seq && !selector->key.data && !selector->failed_in && !selector->text.size;
    struct queue_view view;
    if (!by_seq_alone ||
        shardq_queue_describe(call->client, call->arguments[0], &view.queue, &view.partitions) !=
            SHARDQ_OK ||
        selector->partition >= view.queue->settings.partitions) {
        report("no message that the group %s has yet to finish matches", group);
        advise_of_dead_letter_queue(call);
        return;
    }
    uint64_t tail = view.partitions[selector->partition].tail;
    const char *dead = view.queue->settings.dead_letter;
    if (selector->seq > tail)
        report("message %" PRIu64 " does not exist: the last seq_id so far is %" PRIu64,
               selector->seq, tail);
    else
        report("the group %s is done with message %" PRIu64
               ": it was consumed, given up or expired%s%s",
               group, selector->seq, *dead ? ", or is a dead letter in " : "", dead);
}

static enum exit_status run_peek(const struct invocation *call)
{
    shardq_selector selector = selector_of_options(call, "failed-in");
    selector.text = shardq_text(option_text(call, "text"));
    if (!selector_has_condition(&selector))
        return take_and_print(call, SHARDQ_PEEK, (shardq_take){0}, NULL);
    enum exit_status outcome = take_and_print(call, SHARDQ_PEEK, (shardq_take){0}, &selector);
    if (outcome == EXIT_NOTHING && !interrupt_count())
        explain_absence(call, &selector);
    return outcome;
}

/* Unlike a dequeue, a receive returns with the first messages that it gets, because waiting for
 * more would use up their leases. */
static enum exit_status run_receive(const struct invocation *call)
{
    const char *queue = call->arguments[0];
    shardq_take take = {
        .group = option_text(call, "group"),
        .max_count = option_number(call, "count"),
        .wait_ms = option_number(call, "wait"),
        .lease_ms = (uint32_t)option_number(call, "lease"),
    };
    struct printer printer = {call->client, queue, SHARDQ_RECEIVE, .json = true,
                              .write_error = stream_probe()};
    shardq_status status = SHARDQ_OK;
    if (!printer.write_error) {
        interrupt_catch(call->client);
        shardq_messages messages = {0};
        status = shardq_receive(call->client, queue, &take, &messages);
        printer_print(&printer, messages);
    }
    return conclude(call, &printer, status);
}

static const struct option_spec dequeue_options[] = {
    {"count", OPTION_NUMBER, .help = "at most this many messages", .default_value = "1",
     .least = 1},
    {"all", OPTION_SWITCH, .help = "until the queue is empty"},
    {"wait", OPTION_DURATION, .help = "stop only after this long without a message"},
    GROUP_OPTION,
    {0},
};

const struct command dequeue_command = {
    .name = "dequeue",
    .summary = "Remove messages and print them, a body a line",
    .details = "On Ctrl-C it prints all that it has taken. The exit status is 3 if there was none.",
    .example = "shardq dequeue orders --count 10 --wait 5s",
    ON_ONE_QUEUE,
    .options = dequeue_options,
    .run = run_dequeue,
};

static const struct option_spec peek_options[] = {
    {"count", OPTION_NUMBER, .help = "at most this many messages", .default_value = "1",
     .least = 1},
    {"all", OPTION_SWITCH, .help = "every message"},
    SEQ_OPTION("SHARDQ_PEEK_SEQ"),
    {"partition", OPTION_NUMBER, .help = "only in this one; --seq needs it if there are several",
     .most = LIMIT_PARTITIONS - 1, .variable = "SHARDQ_PEEK_PARTITION"},
    {"key", OPTION_TEXT, "KEY", .help = "only with this key", .variable = "SHARDQ_PEEK_KEY"},
    {"text", OPTION_TEXT,
     .help = "only with this in the body, key, ids, headers or origin's reason",
     .variable = "SHARDQ_PEEK_TEXT"},
    {"failed-in", OPTION_NAME, "GROUP", .help = "only dead letters that this group failed",
     .variable = "SHARDQ_PEEK_FAILED_IN"},
    GROUP_OPTION,
    {0},
};

const struct command peek_command = {
    .name = "peek",
    .summary = "Print the oldest messages and leave them in the queue",
    .details =
        "With --json a message has the reason of its last nack. Without it, standard error says\n"
        "why each has failed, if that is a terminal or you select messages.",
    .example = "shardq peek orders --count 5 --json",
    ON_ONE_QUEUE,
    .options = peek_options,
    .run = run_peek,
};

static const struct option_spec receive_options[] = {
    {"count", OPTION_NUMBER, .help = "at most this many messages", .default_value = "1",
     .least = 1},
    {"wait", OPTION_DURATION, .help = "wait this long for the first message"},
    LEASE_OPTION,
    GROUP_OPTION,
    {0},
};

const struct command receive_command = {
    .name = "receive",
    .summary = "Lease messages and print them as JSON, each with a receipt",
    .details = "A message comes back unless its receipt is acked before the lease ends.",
    .example = "shardq receive orders --lease 1m --wait 20s",
    ON_ONE_QUEUE,
    .options = receive_options,
    .run = run_receive,
};
