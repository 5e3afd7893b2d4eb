#include "cli/commands/enqueue_input.h"

#include "cli/commands/message_json.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/options.h"
#include "cli/framework/report.h"
#include "client/blocking/outgoing.h"
#include "proto/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* JSON may need six bytes for one, as in \u0000. */
enum {
    MOST_JSON_LINE_BYTES = 8 * LIMIT_MESSAGE_BYTES
};

const struct option_spec enqueue_options[] = {
    {"file", OPTION_TEXT, "FILE", .help = "send this whole file as one message; - is the input"},
    {"jsonl", OPTION_SWITCH, .help = "each line of the input is a JSON object"},
    {"key", OPTION_TEXT, "KEY", .help = "messages with one key are delivered in order"},
    {"dedup-id", OPTION_TEXT, "ID", .help = "a repeat of this id adds no second message"},
    {"delay", OPTION_DURATION, .help = "hold the messages back this long", .most = LIMIT_DELAY_MS},
    {"at", OPTION_TEXT, "TIME", .help = "or until this time, such as 2030-01-31T09:00:00Z"},
    {"header", OPTION_LIST, "NAME=VALUE", .help = "add a header; may be repeated"},
    {"atomic", OPTION_SWITCH, .help = "enqueue all of the input or none of it, up to 16 MiB"},
    {0},
};

const char enqueue_details[] =
    "A missing queue is created. With no BODY, each line of standard input is a message.\n"
    "With --jsonl, a line has \"body\" or \"body_base64\", and may have \"key\", "
    "\"dedup_id\",\n\"delay\" or \"at\", and \"headers\".";

static bool read_header_flags(struct enqueue_input *input, const struct option_value *flag)
{
    shardq_header *headers = memory_zeroed(flag->texts.count + 1, sizeof *headers);
    input->from_flags.message.headers = headers;
    VECTOR_EACH (text, &flag->texts) {
        const char *equals = strchr(*text, '=');
        if (!equals || equals == *text) {
            report("--header must be NAME=VALUE, not '%s'", *text);
            return false;
        }
        headers[input->from_flags.message.header_count++] = (shardq_header){
            .name = {*text, (size_t)(equals - *text)},
            .value = shardq_text(equals + 1),
        };
    }
    return true;
}

static bool read_time_flags(shardq_scheduled *message, const struct invocation *call)
{
    const char *chosen;
    if (!option_choose(call, (const char *[]){"delay", "at", NULL}, &chosen))
        return false;
    if (!chosen || strcmp(chosen, "delay") == 0) {
        message->delay_ms = option_number(call, "delay");
        return true;
    }
    const char *wrong = message_read_time(option_text(call, "at"), &message->at_ms);
    if (wrong)
        report("--at %s, not '%s'", wrong, option_text(call, "at"));
    return !wrong;
}

bool input_open(struct enqueue_input *input, const struct invocation *call)
{
    *input = (struct enqueue_input){
        .client = call->client,
        .queue = call->arguments[0],
        .bodies = call->argument_count > 1 ? call->arguments + 1 : NULL,
        .path = option_text(call, "file"),
        .jsonl = option_switch(call, "jsonl"),
        .keep = option_switch(call, "atomic"),
        .from_flags.message.key = shardq_text(option_text(call, "key")),
        .from_flags.message.dedup_id = shardq_text(option_text(call, "dedup-id")),
        .lines.fd = STDIN_FILENO,
    };
    input->lines.most_bytes = input->jsonl ? MOST_JSON_LINE_BYTES : LIMIT_MESSAGE_BYTES;
    if ((input->bodies != NULL) + (input->path != NULL) + input->jsonl > 1) {
        report("give only one of BODY, --file (a file as one message) and --jsonl (< FILE)");
        return false;
    }
    if (input->from_flags.message.dedup_id.size && call->argument_count > 2) {
        report("--dedup-id names one message; use --jsonl to give each its own");
        return false;
    }
    if (!read_time_flags(&input->from_flags, call))
        return false;
    if (!input->bodies && !input->path && isatty(STDIN_FILENO))
        report("type a message a line, and Ctrl-D to end");
    return read_header_flags(input, option_find(call, "header"));
}

void input_close(struct enqueue_input *input)
{
    free((void *)input->from_flags.message.headers);
    buffer_free(&input->lines.held);
    arena_free(&input->arena);
}

enum input_result input_refuse(struct enqueue_input *input, const char *cause)
{
    if (input->path)
        input->problem = phrase("%.200s: %s", input->path, cause);
    else if (input->bodies)
        input->problem = phrase("message %" PRIu64 ": %s", input->count, cause);
    else
        input->problem = phrase("line %" PRIu64 ": %s", input->lines.number, cause);
    return INPUT_REFUSED;
}

enum input_result input_read(struct enqueue_input *input)
{
    if (lines_read(&input->lines))
        return INPUT_NEEDS_READ;
    input->problem = phrase("cannot read standard input: %s", strerror(errno));
    return INPUT_REFUSED;
}

/* The whole file is one message. Reading stops once it is known to be too large. */
static enum input_result next_from_file(struct enqueue_input *input, shardq_outgoing *message)
{
    if (input->count)
        return INPUT_END;
    struct lines *file = &input->lines;
    if (strcmp(input->path, "-") != 0)
        file->fd = open(input->path, O_RDONLY | O_CLOEXEC);
    bool good = file->fd >= 0;
    while (good && !file->ended && file->held.size <= LIMIT_MESSAGE_BYTES)
        good = !interrupt_count() && lines_read(file);
    enum input_result result = good ? INPUT_MESSAGE : input_refuse(input, strerror(errno));
    if (file->fd > STDIN_FILENO)
        close(file->fd);
    message->body = (shardq_bytes){file->held.data, file->held.size};
    return result;
}

static enum input_result next_from_lines(struct enqueue_input *input, shardq_scheduled *scheduled)
{
    struct slice line;
    switch (lines_next(&input->lines, &line)) {
    case LINES_ONE:
        break;
    case LINES_NEEDS_READ:
        return INPUT_NEEDS_READ;
    case LINES_END:
        return INPUT_END;
    case LINES_TOO_LONG:
        return input_refuse(input, "too long: a message may be at most 1 MiB (1048576 bytes); "
                                   "split it, or store it elsewhere and enqueue a reference");
    case LINES_UTF16:
        return input_refuse(input, "the input is UTF-16: save it as UTF-8, or send it whole and "
                                   "unchanged with --file");
    case LINES_ONLY_CR:
        return input_refuse(input, "the input's lines end in CR alone: save it with LF or CRLF, or "
                                   "send it whole and unchanged with --file");
    }
    if (!input->jsonl) {
        scheduled->message.body = input->keep ? bytes_keep(&input->arena, line.data, line.size)
                                              : (shardq_bytes){line.data, line.size};
        return INPUT_MESSAGE;
    }
    if (!input->keep)
        arena_free(&input->arena);
    struct phrase cause;
    if (!message_from_json(line, input->queue, &input->arena, scheduled, &cause))
        return input_refuse(input, cause.text);
    return INPUT_MESSAGE;
}

static enum input_result check_message(struct enqueue_input *input,
                                       const shardq_scheduled *scheduled)
{
    const shardq_outgoing *message = &scheduled->message;
    if (outgoing_check(input->client, scheduled, &input->bytes) != SHARDQ_OK)
        return input_refuse(input, shardq_error(input->client));

    /* A second message under the flag's id would be acknowledged, and dropped as a duplicate. */
    if (message->dedup_id.size &&
        message->dedup_id.data == input->from_flags.message.dedup_id.data) {
        if (input->dedup_id_used)
            return input_refuse(input, "--dedup-id names one message; use --jsonl with a dedup_id "
                                       "for each");
        input->dedup_id_used = true;
    }
    return INPUT_MESSAGE;
}

enum input_result input_next(struct enqueue_input *input, shardq_scheduled *scheduled)
{
    *scheduled = input->from_flags;
    enum input_result result = INPUT_MESSAGE;
    if (input->path)
        result = next_from_file(input, &scheduled->message);
    else if (!input->bodies)
        result = next_from_lines(input, scheduled);
    else if (*input->bodies)
        scheduled->message.body = shardq_text(*input->bodies++);
    else
        result = INPUT_END;
    if (result != INPUT_MESSAGE)
        return result;
    input->count++;
    return check_message(input, scheduled);
}
