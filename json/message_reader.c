#include "json/message.h"

#include "base/memory.h"
#include "proto/limits.h"

/* A field's twin in base64 follows it. */
enum message_field {
    BODY,
    BODY_BASE64,
    KEY,
    KEY_BASE64,
    DEDUP_ID,
    DEDUP_ID_BASE64,
    HEADERS,
    HEADERS_BASE64,
    DELAY,
    AT,
    /* The rest are only written, and are allowed so that a message can be sent again as it is. */
    ID,
    REASON,
    DEDUP_QUEUE,
    ENQUEUED_AT,
    SEQ,
    PARTITION,
    DELIVERIES,
    ORIGIN,
    RECEIPT,
    FIELDS,
};

static const char *const field_names[FIELDS] = {
    [BODY] = "body",
    [BODY_BASE64] = "body_base64",
    [KEY] = "key",
    [KEY_BASE64] = "key_base64",
    [DEDUP_ID] = "dedup_id",
    [DEDUP_ID_BASE64] = "dedup_id_base64",
    [HEADERS] = "headers",
    [HEADERS_BASE64] = "headers_base64",
    [DELAY] = "delay",
    [AT] = "at",
    [ID] = "id",
    [REASON] = "reason",
    [DEDUP_QUEUE] = "dedup_queue",
    [ENQUEUED_AT] = "enqueued_at",
    [SEQ] = "seq",
    [PARTITION] = "partition",
    [DELIVERIES] = "deliveries",
    [ORIGIN] = "origin",
    [RECEIPT] = "receipt",
};

#define NOT_A_FIELD                                                                          \
    "is not a field of a message: use body or body_base64, key, dedup_id, delay or at, and " \
    "headers"
#define TOO_MANY_HEADERS "may hold at most 64 headers"

struct message_draft {
    struct message_reading *reading;
    unsigned given;                   /* a bit for each field that is there and is not null */
    struct json_value values[FIELDS]; /* of those */
    shardq_header headers[LIMIT_HEADERS];
    size_t header_count;
};

static bool has(const struct message_draft *draft, enum message_field field)
{
    return draft->given >> field & 1;
}

static shardq_bytes bytes_of(struct slice slice)
{
    return (shardq_bytes){slice.data, slice.size};
}

/* Returns false, and records the problem, unless `wrong` is NULL. */
static bool check_named(struct message_draft *draft, struct slice name, const char *wrong)
{
    if (wrong)
        draft->reading->problem =
            phrase("\"%.*s\" %s", (int)MIN(name.size, 80), (const char *)name.data, wrong);
    return !wrong;
}

static bool check(struct message_draft *draft, enum message_field field, const char *wrong)
{
    return !wrong || check_named(draft, slice_of_text(field_names[field]), wrong);
}

static bool collect_fields(struct message_draft *draft, struct json_value object)
{
    struct json_reader members = json_members(object);
    struct slice name;
    for (struct json_value value; json_next(&members, &name, &value);) {
        if (value.kind == VALUE_NULL)
            continue;
        unsigned field = 0;
        while (field < FIELDS && !slice_equal(name, slice_of_text(field_names[field])))
            field++;
        if (field == FIELDS || has(draft, field)) {
            draft->reading->foreign = field == FIELDS;
            return check_named(draft, name, field == FIELDS ? NOT_A_FIELD : "is a duplicate field");
        }
        draft->given |= 1U << field;
        draft->values[field] = value;
    }
    return true;
}

/* An "id" or a "reason" is a printed message's only beside its time. Otherwise the object is the
 * user's own record, and that field would be dropped without a word. */
static bool check_printed_fields(struct message_draft *draft)
{
    if (has(draft, ENQUEUED_AT) || !(has(draft, ID) || has(draft, REASON)))
        return true;
    draft->reading->foreign = true;
    return has(draft, ID)
               ? check(draft, ID, "is given by the server: for an id of your own, use dedup_id")
               : check(draft, REASON, NOT_A_FIELD);
}

static bool read_bytes(struct message_draft *draft, enum message_field field, shardq_bytes *bytes)
{
    struct slice read = {bytes->data, bytes->size};
    enum message_field twin = field + 1;
    bool good =
        (!has(draft, field) || check(draft, field, value_read_text(draft->values[field], &read))) &&
        (!has(draft, twin) ||
         check(draft, twin, value_read_base64(draft->values[twin], draft->reading->arena, &read)));
    *bytes = bytes_of(read);
    return good;
}

static bool read_body(struct message_draft *draft, shardq_bytes *body)
{
    bool has_text = has(draft, BODY) && draft->values[BODY].kind == VALUE_STRING;
    draft->reading->foreign = !has_text && !has(draft, BODY_BASE64);
    if (has(draft, BODY) != has(draft, BODY_BASE64))
        return read_bytes(draft, BODY, body);
    draft->reading->problem =
        phrase("it must be an object with either \"body\" or \"body_base64\"");
    return false;
}

/* A printed message that goes back to the queue that knows its dedup id would be dropped there as a
 * repeat of itself. One that was printed with no dedup id leaves the caller's in force. */
static bool dedup_id_is_only_printed(const struct message_draft *draft)
{
    const struct json_value *values = draft->values;
    return (has(draft, DEDUP_QUEUE) &&
            slice_equal(values[DEDUP_QUEUE].text, slice_of_text(draft->reading->queue))) ||
           (has(draft, DEDUP_ID) && !values[DEDUP_ID].text.size && has(draft, ENQUEUED_AT));
}

static bool read_when(struct message_draft *draft, shardq_scheduled *scheduled)
{
    if (!has(draft, DELAY) && !has(draft, AT))
        return true;
    scheduled->delay_ms = scheduled->at_ms = 0;
    if (has(draft, DELAY) && has(draft, AT))
        return check(draft, AT, "cannot be given with \"delay\"");
    if (has(draft, AT))
        return check(draft, AT,
                     value_read_due_time(value_phrase(draft->values[AT]).text,
                                         draft->reading->now_ms, &scheduled->at_ms));
    const char *wrong = value_read_duration(draft->values[DELAY], &scheduled->delay_ms);
    if (!wrong && scheduled->delay_ms > LIMIT_DELAY_MS)
        wrong = "may be at most a year (366 days)";
    return check(draft, DELAY, wrong);
}

/* ---- Headers. A function that returns text returns NULL, or what is wrong. */

static bool has_header(const struct message_draft *draft, size_t among, shardq_bytes name)
{
    for (const shardq_header *header = draft->headers; header < draft->headers + among; header++)
        if (slice_equal((struct slice){name.data, name.size},
                        (struct slice){header->name.data, header->name.size}))
            return true;
    return false;
}

static const char *add_header(struct message_draft *draft, shardq_header header)
{
    if (draft->header_count == LIMIT_HEADERS)
        return TOO_MANY_HEADERS;
    draft->headers[draft->header_count++] = header;
    return NULL;
}

static const char *read_header_object(struct message_draft *draft, struct json_value object)
{
    const char *shape = "must be an object whose values are strings";
    if (object.kind != VALUE_OBJECT)
        return shape;
    struct json_reader members = json_members(object);
    const char *wrong = NULL;
    struct slice name;
    for (struct json_value value; !wrong && json_next(&members, &name, &value);) {
        if (value.kind != VALUE_STRING)
            return shape;
        if (has_header(draft, draft->header_count, bytes_of(name)))
            return "has a duplicate name; to repeat one, use headers_base64";
        wrong = add_header(draft, (shardq_header){bytes_of(name), bytes_of(value.text)});
    }
    return wrong;
}

static bool read_header_pair(struct arena *arena, struct json_value pair, shardq_header *header)
{
    if (pair.kind != VALUE_ARRAY)
        return false;
    struct json_reader members = json_members(pair);
    struct json_value member;
    struct slice name, value;
    if (!json_next(&members, NULL, &member) || value_read_base64(member, arena, &name) ||
        !json_next(&members, NULL, &member) || value_read_base64(member, arena, &value))
        return false;
    *header = (shardq_header){bytes_of(name), bytes_of(value)};
    return !json_next(&members, NULL, &member);
}

static const char *read_header_pairs(struct message_draft *draft, struct json_value pairs)
{
    const char *shape = "must be a list of [name, value] pairs in base64";
    if (pairs.kind != VALUE_ARRAY)
        return shape;
    struct json_reader members = json_members(pairs);
    const char *wrong = NULL;
    for (struct json_value pair; !wrong && json_next(&members, NULL, &pair);) {
        shardq_header header;
        wrong = read_header_pair(draft->reading->arena, pair, &header) ? add_header(draft, header)
                                                                       : shape;
    }
    return wrong;
}

/* The caller's headers stay, except those for which the object has one of the same name. */
static bool read_headers(struct message_draft *draft, shardq_outgoing *message)
{
    if ((has(draft, HEADERS) &&
         !check(draft, HEADERS, read_header_object(draft, draft->values[HEADERS]))) ||
        (has(draft, HEADERS_BASE64) &&
         !check(draft, HEADERS_BASE64, read_header_pairs(draft, draft->values[HEADERS_BASE64]))))
        return false;
    size_t own_count = draft->header_count;
    for (size_t i = 0; i < message->header_count; i++) {
        if (!has_header(draft, own_count, message->headers[i].name) &&
            add_header(draft, message->headers[i])) {
            draft->reading->problem = phrase("a message " TOO_MANY_HEADERS);
            return false;
        }
    }
    message->header_count = draft->header_count;
    if (draft->header_count)
        message->headers = memory_must(arena_copy(draft->reading->arena, draft->headers,
                                                  draft->header_count * sizeof(*draft->headers)));
    return true;
}

bool message_read(struct message_reading *reading, struct json_value object,
                  shardq_scheduled *message)
{
    struct message_draft draft; /* Its arrays are too large to clear for every message. */
    draft.reading = reading;
    draft.given = 0;
    draft.header_count = 0;
    shardq_outgoing *outgoing = &message->message;
    return (object.kind != VALUE_OBJECT || collect_fields(&draft, object)) &&
           check_printed_fields(&draft) && read_body(&draft, &outgoing->body) &&
           read_bytes(&draft, KEY, &outgoing->key) &&
           (dedup_id_is_only_printed(&draft) ||
            read_bytes(&draft, DEDUP_ID, &outgoing->dedup_id)) &&
           read_when(&draft, message) && read_headers(&draft, outgoing);
}
