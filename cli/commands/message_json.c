#include "cli/commands/message_json.h"

#include "base/base64.h"
#include "base/memory.h"
#include "base/timing.h"
#include "cli/framework/connection.h"
#include "cli/framework/json.h"
#include "proto/limits.h"

/* ---- Printing */

/* Returns false for a header that a JSON object cannot hold: one that is not UTF-8, or whose name
 * is repeated or has a NUL. */
static bool add_text_header(json_t *headers, const shardq_header *header)
{
    const char *name = header->name.size ? header->name.data : "";
    const char *value = header->value.size ? header->value.data : "";
    size_t size = header->name.size;
    return !memchr(name, 0, size) && !json_object_getn(headers, name, size) &&
           json_object_setn_new(headers, name, size, json_stringn(value, header->value.size)) == 0;
}

static void set_headers(json_t *object, const shardq_message *message)
{
    json_t *headers = json_object();
    json_t *encoded = NULL;
    for (size_t i = 0; i < message->header_count; i++) {
        const shardq_header *header = &message->headers[i];
        if (add_text_header(headers, header))
            continue;
        encoded = encoded ? encoded : json_array();
        json_array_append_new(encoded, json_pack("[oo]", base64_json(slice_of_bytes(header->name)),
                                                 base64_json(slice_of_bytes(header->value))));
    }
    json_object_set_new(object, "headers", headers);
    if (encoded)
        json_object_set_new(object, "headers_base64", encoded);
}

/* A message that died before format 2 has no group or deliveries. Without a nack's reason, `reason`
 * is the cause, which is what scripts for release 0.1 expect there. */
static json_t *origin_to_json(const shardq_origin *origin)
{
    const char *group = shardq_origin_group(origin);
    const char *cause = origin->expired ? "expired" : "out_of_deliveries";
    struct slice last_nack = slice_of_bytes(shardq_origin_reason(origin));
    json_t *object = json_object();
    json_set_text(object, "queue", origin->queue);
    json_set_number(object, "seq", origin->seq);
    json_object_set_new(object, "group",
                        *group ? json_printable(slice_of_text(group)) : json_null());
    json_object_set_new(object, "deliveries",
                        *group ? json_integer(shardq_origin_deliveries(origin)) : json_null());
    json_set_text(object, "cause", cause);
    json_set_text(object, "reason", cause);
    if (last_nack.size)
        json_set_words(object, origin->expired ? "last_nack" : "reason", last_nack);
    return object;
}

json_t *message_to_json(const shardq_client *client, const char *queue,
                        const shardq_message *message, bool with_receipt)
{
    json_t *object = json_object();
    json_set_number(object, "seq", message->seq);
    json_set_number(object, "partition", message->partition);
    char id[SHARDQ_ID_TEXT_BYTES];
    json_object_set_new(object, "id",
                        shardq_message_id(client, message, id) ? json_string(id) : json_null());
    json_set_bytes(object, "dedup_id", slice_of_bytes(message->dedup_id));
    if (message->dedup_id.size)
        json_set_text(object, "dedup_queue", message->origin ? message->origin->queue : queue);
    json_set_bytes(object, "key", slice_of_bytes(message->key));
    json_set_bytes(object, "body", slice_of_bytes(message->body));
    set_headers(object, message);
    json_set_text(object, "enqueued_at", format_time(message->enqueued_at_ms).text);
    json_set_number(object, "deliveries", message->deliveries);
    shardq_bytes reason = shardq_message_reason(client, message);
    if (reason.size)
        json_set_words(object, "reason", slice_of_bytes(reason));
    if (message->origin)
        json_object_set_new(object, "origin", origin_to_json(message->origin));
    if (with_receipt) {
        char receipt[SHARDQ_RECEIPT_TEXT_BYTES];
        shardq_receipt_format(&message->receipt, receipt);
        json_set_text(object, "receipt", receipt);
    }
    return object;
}

/* ---- Reading. A read_* function returns NULL, or what is wrong with the value. */

#define PLAIN_LINES_HINT ". To enqueue each line as it is, leave out --jsonl"

struct message_draft {
    struct arena *arena;
    shardq_scheduled *scheduled;
    shardq_header headers[LIMIT_HEADERS];
    size_t header_count;
    int body_count;
    bool has_time; /* the line has had a delay or a time */
    bool ignores_dedup_id;
    bool foreign; /* it has a field that no message has */
};

shardq_bytes bytes_keep(struct arena *arena, const void *data, size_t size)
{
    return (shardq_bytes){size ? memory_must(arena_copy(arena, data, size)) : NULL, size};
}

static const char *read_text(struct message_draft *draft, const json_t *value, shardq_bytes *bytes)
{
    if (!json_is_string(value))
        return "must be a string, in double quotes";
    *bytes = bytes_keep(draft->arena, json_string_value(value), json_string_length(value));
    return NULL;
}

static const char *read_base64(struct message_draft *draft, const json_t *value,
                               shardq_bytes *bytes)
{
    const char *wrong = "must be a string of standard base64, with its padding";
    struct slice text = {(const uint8_t *)json_string_value(value), json_string_length(value)};
    void *room = memory_must(arena_allocate(draft->arena, text.size + 1));
    struct slice decoded;
    if (!json_is_string(value) || !base64_decode(text, room, &decoded))
        return wrong;
    *bytes = (shardq_bytes){decoded.data, decoded.size};

    /* Spare bits in the last character must be zero, so that bytes have only one spelling. */
    json_t *again = base64_json(decoded);
    bool canonical = json_equal(again, value);
    json_decref(again);
    return canonical ? NULL : wrong;
}

static const char *read_delay(const json_t *value, uint64_t *delay_ms)
{
    struct phrase seconds = phrase("%.3f", json_number_value(value));
    const char *text = json_is_number(value) ? seconds.text : json_string_value(value);
    if (!text || !parse_duration(text, delay_ms))
        return "must be a number of seconds, or a duration such as \"500ms\" or \"5m\"";
    return *delay_ms > LIMIT_DELAY_MS ? "may be at most a year (366 days)" : NULL;
}

const char *message_read_time(const char *text, uint64_t *at_ms)
{
    if (!text || !parse_timestamp(text, at_ms))
        return "must be an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z";
    *at_ms = *at_ms ? *at_ms : 1; /* 0 would be no time, and take the queue's delay */
    bool too_far = *at_ms > clock_ms(CLOCK_REALTIME) + LIMIT_DELAY_MS;
    return too_far ? "may be at most a year (366 days) ahead" : NULL;
}

static const char *read_when(struct message_draft *draft, bool at, const json_t *value)
{
    shardq_scheduled *scheduled = draft->scheduled;
    if (draft->has_time)
        return at ? "cannot be given with \"delay\"" : "cannot be given with \"at\"";
    draft->has_time = true;
    scheduled->delay_ms = scheduled->at_ms = 0;
    return at ? message_read_time(json_string_value(value), &scheduled->at_ms)
              : read_delay(value, &scheduled->delay_ms);
}

static const char *add_header(struct message_draft *draft, shardq_header header)
{
    if (draft->header_count == LIMIT_HEADERS)
        return "may hold at most 64 headers";
    draft->headers[draft->header_count++] = header;
    return NULL;
}

static const char *read_headers(struct message_draft *draft, json_t *headers)
{
    const char *shape = "must be an object whose values are strings";
    const char *wrong = json_is_object(headers) ? NULL : shape;
    for (void *at = json_object_iter(headers); at && !wrong;
         at = json_object_iter_next(headers, at)) {
        const char *name = json_object_iter_key(at);
        shardq_header header = {.name = bytes_keep(draft->arena, name, strlen(name))};
        wrong = read_text(draft, json_object_iter_value(at), &header.value)
                    ? shape
                    : add_header(draft, header);
    }
    return wrong;
}

static const char *read_header_pairs(struct message_draft *draft, const json_t *pairs)
{
    const char *shape = "must be a list of [name, value] pairs in base64";
    const char *wrong = json_is_array(pairs) ? NULL : shape;
    for (size_t i = 0; i < json_array_size(pairs) && !wrong; i++) {
        const json_t *pair = json_array_get(pairs, i);
        shardq_header header = {0};
        bool good = json_array_size(pair) == 2 &&
                    !read_base64(draft, json_array_get(pair, 0), &header.name) &&
                    !read_base64(draft, json_array_get(pair, 1), &header.value);
        wrong = good ? add_header(draft, header) : shape;
    }
    return wrong;
}

static const char *read_field(struct message_draft *draft, const char *name, json_t *value)
{
    static const char *const only_printed[] = {"seq",    "partition", "enqueued_at", "deliveries",
                                               "origin", "receipt",   "id",          "dedup_queue"};
    shardq_outgoing *message = &draft->scheduled->message;
    draft->body_count += strcmp(name, "body") == 0 || strcmp(name, "body_base64") == 0;
    if (strcmp(name, "body") == 0)
        return read_text(draft, value, &message->body);
    if (strcmp(name, "body_base64") == 0)
        return read_base64(draft, value, &message->body);
    if (strcmp(name, "key") == 0)
        return read_text(draft, value, &message->key);
    if (strcmp(name, "key_base64") == 0)
        return read_base64(draft, value, &message->key);
    if (strcmp(name, "dedup_id") == 0)
        return draft->ignores_dedup_id ? NULL : read_text(draft, value, &message->dedup_id);
    if (strcmp(name, "dedup_id_base64") == 0)
        return draft->ignores_dedup_id ? NULL : read_base64(draft, value, &message->dedup_id);
    if (strcmp(name, "delay") == 0 || strcmp(name, "at") == 0)
        return read_when(draft, strcmp(name, "at") == 0, value);
    if (strcmp(name, "headers") == 0)
        return read_headers(draft, value);
    if (strcmp(name, "headers_base64") == 0)
        return read_header_pairs(draft, value);
    for (size_t i = 0; i < COUNT_OF(only_printed); i++)
        if (strcmp(name, only_printed[i]) == 0)
            return NULL;
    draft->foreign = true;
    return "is not a field of a message: use body or body_base64, key, dedup_id, delay or at, "
           "and headers";
}

/* Adds the headers from the flags, except those for which the line has one of the same name. */
static const char *merge_headers(struct message_draft *draft)
{
    shardq_outgoing *message = &draft->scheduled->message;
    size_t own_count = draft->header_count;
    const char *wrong = NULL;
    for (size_t i = 0; i < message->header_count && !wrong; i++) {
        struct slice name = slice_of_bytes(message->headers[i].name);
        bool replaced = false;
        for (size_t own = 0; own < own_count; own++)
            replaced = replaced || slice_equal(name, slice_of_bytes(draft->headers[own].name));
        wrong = replaced ? NULL : add_header(draft, message->headers[i]);
    }
    size_t size = draft->header_count * sizeof *draft->headers;
    message->headers = bytes_keep(draft->arena, draft->headers, size).data;
    message->header_count = draft->header_count;
    return wrong;
}

/* A printed message that goes back to the queue that knows its dedup id would be dropped there as a
 * repeat of itself. One that was printed with no dedup id leaves --dedup-id in force. */
static bool dedup_id_is_only_printed(const json_t *object, const char *queue)
{
    const char *known_to = json_string_value(json_object_get(object, "dedup_queue"));
    const char *text = json_string_value(json_object_get(object, "dedup_id"));
    return (known_to && strcmp(known_to, queue) == 0) ||
           (text && !*text && json_object_get(object, "enqueued_at"));
}

/* An "id" is a printed message's only beside its time. Otherwise the line is the user's own record,
 * and that field would be dropped without a word. */
static const char *check_id(struct message_draft *draft, const json_t *object, const char *name)
{
    draft->foreign = strcmp(name, "id") == 0 && !json_object_get(object, "enqueued_at");
    return draft->foreign ? "is given by the server: for an id of your own, use dedup_id" : NULL;
}

static bool read_object(struct message_draft *draft, json_t *object, struct phrase *problem)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        bool printed_reason = strcmp(name, "reason") == 0 && json_object_get(object, "enqueued_at");
        if (json_is_null(value) || printed_reason)
            continue;
        const char *wrong = check_id(draft, object, name);
        wrong = wrong ? wrong : read_field(draft, name, value);
        if (wrong) {
            *problem = phrase("\"%.80s\" %s", name, wrong);
            return false;
        }
    }
    const char *wrong = merge_headers(draft);
    if (wrong)
        *problem = phrase("a message %s", wrong);
    else if (draft->body_count != 1)
        *problem = phrase("it must be an object with either \"body\" or \"body_base64\"");
    return !wrong && draft->body_count == 1;
}

bool message_from_json(struct slice line, const char *queue, struct arena *arena,
                       shardq_scheduled *message, struct phrase *problem)
{
    json_error_t error;
    json_t *object = json_loadb((const char *)line.data, line.size,
                                JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (!object) {
        *problem =
            phrase("%s; --jsonl takes one whole JSON object a line, in UTF-8" PLAIN_LINES_HINT,
                   error.text);
        return false;
    }
    struct message_draft draft = {.arena = arena,
                                  .scheduled = message,
                                  .ignores_dedup_id = dedup_id_is_only_printed(object, queue)};
    bool good = read_object(&draft, object, problem);
    bool has_body =
        json_is_string(json_object_get(object, "body")) || json_object_get(object, "body_base64");
    if (!good && (draft.foreign || !has_body))
        *problem = phrase("%.300s" PLAIN_LINES_HINT, problem->text);
    json_decref(object);
    return good;
}
