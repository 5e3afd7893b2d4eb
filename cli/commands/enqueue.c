/* shardq enqueue. A seq_id is printed only once its message is acknowledged, and whatever stops the
 * command, it first waits for the messages that it has sent. */
#include "cli/commands/commands.h"
#include "cli/commands/enqueue_input.h"
#include "cli/framework/connection.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/stream.h"
#include "proto/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

struct acknowledgements {
    shardq_client *client;
    bool json;
    uint64_t count;
    int write_error;
    struct buffer text;
};

static void print_acknowledgements(void *context, const shardq_enqueued *results, size_t count)
{
    struct acknowledgements *acks = context;
    acks->count += count;
    if (acks->write_error)
        return;
    acks->text.size = 0;
    for (const shardq_enqueued *result = results; result < results + count; result++) {
        if (acks->json) {
            append_json(&acks->text,
                        json_pack("{sI si sb}", "seq", (json_int_t)result->seq, "partition",
                                  result->partition, "duplicate", result->duplicate));
        } else {
            append_number(&acks->text, result->seq);
            append_text(&acks->text, "\n");
        }
    }
    if (stream_print(acks->client, buffer_slice(&acks->text)) < acks->text.size)
        acks->write_error = errno;
}

/* Sends until the input ends or something stops it. `*result` is the input's last result. */
static shardq_status produce(shardq_producer *producer, struct enqueue_input *input,
                             const struct acknowledgements *acks, enum input_result *result)
{
    shardq_status status = SHARDQ_OK;
    while (status == SHARDQ_OK && *result != INPUT_REFUSED) {
        shardq_scheduled message;
        *result = input_next(input, &message);
        if (*result == INPUT_MESSAGE) {
            status = shardq_producer_send_scheduled(producer, &message, sizeof message);
            continue;
        }
        if (*result != INPUT_NEEDS_READ || acks->write_error || interrupt_count())
            break;
        status = shardq_producer_wait_readable(producer, STDIN_FILENO);
        if (status == SHARDQ_OK)
            *result = input_read(input);
    }
    return status;
}

static enum exit_status enqueue_streaming(const struct invocation *call,
                                          struct enqueue_input *input,
                                          struct acknowledgements *acks)
{
    shardq_producer *producer = NULL;
    shardq_status status = shardq_producer_open(call->client, call->arguments[0],
                                                print_acknowledgements, acks, &producer);
    if (status != SHARDQ_OK)
        return connection_outcome(call->client, status);
    interrupt_catch(call->client);
    enum input_result result = INPUT_NEEDS_READ;
    status = produce(producer, input, acks, &result);
    if (status != SHARDQ_OK && result == INPUT_MESSAGE)
        result = input_refuse(input, shardq_error(call->client));

    /* If the producer has failed for good, the flush returns that failure again. */
    enum exit_status outcome = connection_outcome(call->client, shardq_producer_flush(producer));
    shardq_producer_close(producer);
    if (outcome != EXIT_DONE) {
        report("messages acknowledged: %" PRIu64 "; %s", acks->count,
               outcome == EXIT_UNKNOWN ? "some after those may have been enqueued too"
                                       : "the rest were not enqueued");
        return outcome;
    }
    if (result == INPUT_END)
        return EXIT_DONE;
    struct phrase stopped = phrase("stopped after line %" PRIu64, input->lines.number);
    report("%s (messages enqueued: %" PRIu64 "; the rest were not)",
           result == INPUT_REFUSED ? input->problem.text : stopped.text, acks->count);
    return EXIT_FAILED;
}

static enum exit_status enqueue_batch(const struct invocation *call,
                                      const shardq_scheduled *messages, size_t count,
                                      struct acknowledgements *acks)
{
    interrupt_catch(call->client);
    shardq_enqueued *results = memory_zeroed(count, sizeof *results);
    shardq_status status = shardq_enqueue_scheduled(call->client, call->arguments[0], messages,
                                                    sizeof *messages, count, results);
    if (status == SHARDQ_OK)
        print_acknowledgements(acks, results, count);
    free(results);
    return connection_outcome(call->client, status);
}

static enum exit_status enqueue_atomically(const struct invocation *call,
                                           struct enqueue_input *input,
                                           struct acknowledgements *acks)
{
    VECTOR(shardq_scheduled) batch = {0};
    size_t bytes = 0;
    enum input_result result = INPUT_NEEDS_READ;
    while (result != INPUT_END && result != INPUT_REFUSED) {
        shardq_scheduled message;
        result = input_next(input, &message);
        if (result == INPUT_NEEDS_READ)
            result = input_read(input);
        if (result != INPUT_MESSAGE)
            continue;
        VECTOR_PUSH(&batch, message);
        bytes += input->bytes;
        if (bytes > LIMIT_BATCH_BYTES || batch.count > LIMIT_BATCH_MESSAGES)
            result = input_refuse(input, "an atomic batch may be at most 16 MiB and 1048576 "
                                         "messages; split it, or leave out --atomic");
    }
    enum exit_status outcome = EXIT_FAILED;
    if (result == INPUT_REFUSED)
        report("%s (nothing was enqueued)", input->problem.text);
    else
        outcome = batch.count ? enqueue_batch(call, batch.items, batch.count, acks) : EXIT_DONE;
    VECTOR_FREE(&batch);
    return outcome;
}

static enum exit_status run_enqueue(const struct invocation *call)
{
    struct acknowledgements acks = {.client = call->client, .json = option_switch(call, "json")};
    struct enqueue_input input;
    enum exit_status outcome = EXIT_USAGE;
    if (input_open(&input, call))
        outcome = input.keep ? enqueue_atomically(call, &input, &acks)
                             : enqueue_streaming(call, &input, &acks);
    if (acks.write_error) {
        report("cannot print the seq_ids (%s); messages acknowledged: %" PRIu64,
               strerror(acks.write_error), acks.count);
        outcome = outcome == EXIT_DONE ? EXIT_FAILED : outcome;
    }
    input_close(&input);
    buffer_free(&acks.text);
    return outcome;
}

const struct command enqueue_command = {
    .name = "enqueue",
    .arguments = "QUEUE [BODY...]",
    .summary = "Add messages to a queue, and print their seq_ids",
    .details = enqueue_details,
    .example = "shardq enqueue orders 'first order' 'second order' --key customer-7",
    .client = true,
    .options = enqueue_options,
    .run = run_enqueue,
};
