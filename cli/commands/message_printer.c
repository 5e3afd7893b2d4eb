#include "cli/commands/message_printer.h"

#include "cli/commands/message_json.h"
#include "cli/framework/connection.h"
#include "cli/framework/output.h"
#include "cli/framework/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define RESCUE_SUFFIX ".jsonl"

struct phrase message_name(const shardq_message *message)
{
    if (message->partition == 0)
        return phrase("message %" PRIu64, message->seq);
    return phrase("message %" PRIu64 " of partition %" PRIu32, message->seq, message->partition);
}

static void append_message(struct printer *printer, const shardq_message *message, bool terminal)
{
    if (printer->json) {
        message_append_json(&printer->text, printer->client, printer->queue, message,
                            printer->mode == SHARDQ_RECEIVE);
        return;
    }
    if (terminal)
        append_printable(&printer->text, slice_of_bytes(message->body), true);
    else
        buffer_append(&printer->text, message->body.data, message->body.size);
    *buffer_extend(&printer->text, 1) = '\n';
}

/* Returns how many messages were written whole. After a short write it finds that number by
 * formatting them again, so that the common case need not note where each one ends. */
static size_t write_messages(struct printer *printer, shardq_messages messages)
{
    bool terminal = isatty(STDOUT_FILENO);
    printer->text.size = 0;
    for (size_t i = 0; i < messages.count; i++)
        append_message(printer, &messages.items[i], terminal);
    size_t written = stream_print(printer->client, buffer_slice(&printer->text));
    if (written == printer->text.size)
        return messages.count;

    printer->write_error = errno;
    printer->text.size = 0;
    size_t formatted = 0;
    while (printer->text.size <= written)
        append_message(printer, &messages.items[formatted++], terminal);
    return formatted - 1;
}

static void rescue_message(struct printer *printer, const shardq_message *message)
{
    if (printer->unprinted == 0) {
        const char *folder = getenv("TMPDIR");
        printer->rescue_path = phrase("%s/shardq-unprinted-XXXXXX" RESCUE_SUFFIX,
                                      folder && *folder ? folder : P_tmpdir);
        int fd = mkstemps(printer->rescue_path.text, strlen(RESCUE_SUFFIX));
        printer->rescue = fd < 0 ? NULL : fdopen(fd, "w");
    }
    if (!printer->rescue)
        return;
    struct buffer line = {0};
    message_append_json(&line, printer->client, printer->queue, message, false);
    fwrite(line.data, 1, line.size, printer->rescue);
    buffer_free(&line);
}

static void explain_message(const struct printer *printer, const shardq_message *message)
{
    struct buffer scratch = {0};
    const shardq_origin *origin = message->origin;
    struct phrase name = message_name(message);
    if (origin) {
        const char *group = shardq_origin_group(origin);
        struct slice reason = slice_of_bytes(shardq_origin_reason(origin));
        struct phrase where = phrase(" for the group %s (deliveries: %" PRIu32 ")", group,
                                     shardq_origin_deliveries(origin));
        report("%s was message %" PRIu64 " of %s, and %s%s%s%s", name.text, origin->seq,
               origin->queue, origin->expired ? "expired" : "ran out of deliveries",
               *group ? where.text : "", reason.size ? ": " : "", printable(&scratch, reason));
    }
    struct slice reason = slice_of_bytes(shardq_message_reason(printer->client, message));
    if (reason.size)
        report("%s was last nacked with: %s", name.text, printable(&scratch, reason));
    buffer_free(&scratch);
}

void printer_print(struct printer *printer, shardq_messages messages)
{
    size_t printed =
        printer->write_error || printer->past_gap ? 0 : write_messages(printer, messages);
    printer->printed += printed;
    for (size_t i = 0; printer->explains && !printer->json && i < printed; i++)
        explain_message(printer, &messages.items[i]);
    for (size_t i = printed; i < messages.count; i++, printer->unprinted++)
        if (printer->mode == SHARDQ_DEQUEUE)
            rescue_message(printer, &messages.items[i]);
}

static void report_rescue(struct printer *printer, const char *queue)
{
    FILE *file = printer->rescue;
    bool saved = file && fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0;
    if (file)
        fclose(file);
    if (saved)
        report("dequeued but not printed: %" PRIu64 ". To put them at the queue's end: "
               "shardq enqueue --jsonl -- %s < %s",
               printer->unprinted, queue, printer->rescue_path.text);
    else
        report("dequeued but not printed: %" PRIu64 ". They could not be saved in %s, and are lost",
               printer->unprinted, printer->rescue_path.text);
    if (printer->write_error)
        report("what the reader was sent and did not use is lost; take only what you need with "
               "--count, or use receive and ack");
}

bool printer_finish(struct printer *printer)
{
    buffer_free(&printer->text);
    /* Cutting a peek short, as `| head` does, harms nothing. */
    if (printer->mode == SHARDQ_PEEK && printer->write_error == EPIPE)
        return true;
    if (printer->write_error)
        report("cannot write to standard output (%s); messages printed: %" PRIu64,
               strerror(printer->write_error), printer->printed);
    else if (printer->past_gap)
        report("messages printed: %" PRIu64 "; the next ones may be lost", printer->printed);
    if (printer->unprinted && printer->mode == SHARDQ_DEQUEUE)
        report_rescue(printer, printer->queue);
    else if (printer->unprinted && printer->mode == SHARDQ_RECEIVE)
        report("leased but not printed: %" PRIu64 ". They come back when their leases end",
               printer->unprinted);
    return !printer->write_error && !printer->past_gap;
}
