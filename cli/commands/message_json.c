#include "cli/commands/message_json.h"

#include "base/memory.h"
#include "base/timing.h"
#include "cli/framework/connection.h"
#include "json/writer.h"

#define PLAIN_LINES_HINT ". To enqueue each line as it is, leave out --jsonl"

void message_append_json(struct buffer *out, const shardq_client *client, const char *queue,
                         const shardq_message *message, bool with_receipt)
{
    char id[SHARDQ_ID_TEXT_BYTES];
    shardq_message_id(client, message, id);
    struct message_details details = {.queue = queue,
                                      .id = id,
                                      .reason =
                                          slice_of_bytes(shardq_message_reason(client, message)),
                                      .with_receipt = with_receipt};
    if (message->origin) {
        details.origin_group = slice_of_text(shardq_origin_group(message->origin));
        details.origin_deliveries = shardq_origin_deliveries(message->origin);
        details.origin_reason = slice_of_bytes(shardq_origin_reason(message->origin));
    }
    json_open(out, NULL, '{');
    message_put_fields(out, message, &details);
    buffer_append(out, "}\n", 2);
}

shardq_bytes bytes_keep(struct arena *arena, const void *data, size_t size)
{
    return (shardq_bytes){size ? memory_must(arena_copy(arena, data, size)) : NULL, size};
}

const char *message_read_time(const char *text, uint64_t *at_ms)
{
    return value_read_due_time(text, clock_ms(CLOCK_REALTIME), at_ms);
}

bool message_from_json(struct slice line, const char *queue, struct arena *arena,
                       shardq_scheduled *message, struct phrase *problem)
{
    struct json_value object;
    size_t error_at;
    uint8_t *copy = memory_must(arena_copy(arena, line.data, line.size));
    const char *wrong = json_parse(copy, line.size, &object, &error_at);
    if (wrong) {
        *problem = phrase("%s, at byte %zu; --jsonl takes one whole JSON object a line, in "
                          "UTF-8" PLAIN_LINES_HINT,
                          wrong, error_at + 1);
        return false;
    }
    struct message_reading reading = {
        .queue = queue, .now_ms = clock_ms(CLOCK_REALTIME), .arena = arena};
    if (message_read(&reading, object, message))
        return true;
    *problem = phrase("%.300s%s", reading.problem.text, reading.foreign ? PLAIN_LINES_HINT : "");
    return false;
}
