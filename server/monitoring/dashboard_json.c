#include "server/monitoring/dashboard_json.h"

#include "base/invariant.h"
#include "base/text.h"
#include "cluster/stats.h"
#include "proto/batch.h"
#include "proto/binary.h"
#include "proto/holds.h"

#include <inttypes.h>
#include <jansson.h>
#include <sys/param.h>

enum {
    SHOWN_BYTES = 2048, /* of a body, or of a header's name or value */
    POSITION_SHIFT = 40 /* a place on the ring keeps its top 24 bits */
};

/* Cuts the text short, and escapes what is not printable UTF-8, which Jansson would refuse. */
static json_t *text_json(struct slice text)
{
    struct buffer shown = {0};
    append_printable(&shown, (struct slice){text.data, MIN(text.size, SHOWN_BYTES)}, true);
    json_t *json = json_stringn(shown.size ? (const char *)shown.data : "", shown.size);
    buffer_free(&shown);
    return json;
}

static json_t *number_json(uint64_t number)
{
    return number > INT64_MAX ? json_real((double)number) : json_integer((json_int_t)number);
}

static struct buffer dump_and_free(json_t *json)
{
    char *text = memory_must(json_dumps(json, JSON_COMPACT));
    json_decref(json);
    return (struct buffer){.data = (uint8_t *)text, .size = strlen(text), .capacity = strlen(text)};
}

/* ---- Answers */

static json_t *protobuf_json(const ProtobufCMessage *message);

static json_t *enum_json(const ProtobufCEnumDescriptor *type, int number)
{
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
    struct buffer name = {0};
    append_lower_case(&name, value ? value->name : "unknown");
    json_t *json = text_json(buffer_slice(&name));
    buffer_free(&name);
    return json;
}

static json_t *value_json(const ProtobufCFieldDescriptor *field, const void *values, size_t index)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT32:
        return number_json(((const uint32_t *)values)[index]);
    case PROTOBUF_C_TYPE_UINT64:
        return number_json(((const uint64_t *)values)[index]);
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(((const protobuf_c_boolean *)values)[index]);
    case PROTOBUF_C_TYPE_ENUM:
        return enum_json(field->descriptor, ((const int *)values)[index]);
    case PROTOBUF_C_TYPE_STRING:
        return text_json(slice_of_text(((const char *const *)values)[index]));
    case PROTOBUF_C_TYPE_BYTES:
        return text_json(binary_slice(((const ProtobufCBinaryData *)values)[index]));
    case PROTOBUF_C_TYPE_MESSAGE:
        return protobuf_json(((const ProtobufCMessage *const *)values)[index]);
    default: /* Ids are fixed64, which a JavaScript number cannot hold. */
        return json_null();
    }
}

static json_t *field_json(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    const char *member = (const char *)message + field->offset;
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return value_json(field, member, 0);
    size_t count = *(const size_t *)((const char *)message + field->quantifier_offset);
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, value_json(field, *(const void *const *)member, i));
    return array;
}

static json_t *protobuf_json(const ProtobufCMessage *message)
{
    if (!message)
        return json_null();
    json_t *object = json_object();
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) ||
            *(const uint32_t *)((const char *)message + field->quantifier_offset) == field->id)
            json_object_set_new(object, field->name, field_json(message, field));
    }
    return object;
}

/* The array holds a name, its value, the next name, and so on. */
static json_t *headers_json(const struct batch_row *row)
{
    json_t *array = json_array();
    for (size_t i = 0, at = 0; i < 2 * (size_t)row->header_count; at += row->header_sizes[i++]) {
        size_t size = row->header_sizes[i];
        json_array_append_new(
            array, text_json((struct slice){size ? row->headers.data + at : NULL, size}));
    }
    return array;
}

static json_t *messages_json(const Wire__Messages *messages)
{
    struct batch_cursor cursor = {.batch = messages->batch};
    struct batch_row row;
    uint64_t seq = 0;
    uint64_t time_ms = 0;
    json_t *array = json_array();
    for (size_t i = 0; i < messages->n_seq_steps && batch_next(&cursor, &row); i++) {
        seq += messages->seq_steps[i];
        time_ms += messages->time_steps[i];
        uint64_t deliveries = messages->n_earlier_deliveries ? messages->earlier_deliveries[i] : 0;
        json_t *object = json_pack("{so so so so so so sb so}", "seq", number_json(seq),
                                   "enqueued_at_ms", number_json(time_ms), "deliveries",
                                   number_json(deliveries), "key", text_json(row.key), "body",
                                   text_json(row.body), "size", number_json(row.body.size), "cut",
                                   row.body.size > SHOWN_BYTES, "headers", headers_json(&row));
        for (size_t o = 0; o < messages->n_origins; o++)
            if (messages->origins[o]->index == i)
                json_object_set_new(object, "origin", protobuf_json(&messages->origins[o]->base));
        json_array_append_new(array, object);
    }
    return array;
}

struct buffer dashboard_json_answers(const struct client_answer *answers)
{
    json_t *array = json_array();
    for (const struct client_answer *answer = answers; answer; answer = answer->next) {
        const Wire__Response *response = answer->response;
        const ProtobufCFieldDescriptor *result = protobuf_c_message_descriptor_get_field(
            &wire__response__descriptor, response->result_case);
        if (response->result_case == WIRE__RESPONSE__RESULT_MESSAGES)
            json_array_append_new(array, messages_json(response->messages));
        else if (result)
            json_array_append_new(array, field_json(&response->base, result));
    }
    return dump_and_free(array);
}

/* ---- Rings */

static json_t *ring_json(const struct snapshot *ring)
{
    if (!ring)
        return json_null();
    const struct snapshot_plan *plan = &ring->plan;
    json_t *members = json_array(), *table = json_array(), *positions = json_array();
    for (size_t i = 0; i < plan->member_count; i++)
        json_array_append_new(members, text_json(slice_of_text(plan->members[i].id)));
    /* For each shard in turn, the table has its replicas' indexes in `members`. */
    for (size_t i = 0; i < (size_t)plan->shards * plan->replicas; i++)
        json_array_append_new(table, number_json(ring->table[i]));
    char key[SNAPSHOT_SHARD_KEY_BYTES];
    for (uint32_t shard = 0; shard < plan->shards; shard++) {
        uint64_t hash = snapshot_position(plan, snapshot_shard_key(shard, key));
        json_array_append_new(positions, number_json(hash >> POSITION_SHIFT));
    }
    return json_pack("{so so so so so}", "epoch", number_json(plan->epoch), "replicas",
                     number_json(plan->replicas), "members", members, "table", table, "positions",
                     positions);
}

struct buffer dashboard_json_rings(const struct node *node)
{
    return dump_and_free(json_pack("{so so}", "current", ring_json(node_current_ring(node)),
                                   "former", ring_json(node_former_ring(node))));
}

/* ---- Queues
 *
 * There may be tens of thousands, and every open page asks for them again and again. So each is an
 * array and not an object, and the rows are printed directly. Jansson's tree would take many times
 * as long, with the event loop standing still, and memory that no budget counts. */

struct queue_listing {
    struct buffer out;
    const struct access_key *key;
};

static bool may_list(const struct queue_listing *listing, ProtobufCBinaryData queue)
{
    return !listing->key || access_allows(listing->key, ACCESS_MONITOR, binary_slice(queue));
}

/* Begins the next item of the array that is open. */
static void append_item(struct buffer *out, const char *start)
{
    append_text(out, out->data[out->size - 1] == '[' ? "" : ",");
    append_text(out, start);
}

static void append_queue(void *context, const Wire__Queue *queue)
{
    struct queue_listing *listing = context;
    struct buffer *out = &listing->out;
    if (!may_list(listing, queue->name))
        return;
    append_item(out, "[");
    append_quoted(out, binary_slice(queue->name), true);
    append_format(out, ",%u,%d,", queue->settings->partitions, queue->settings->paused);
    append_quoted(out, binary_slice(queue->settings->dead_letter), true);
    append_text(out, "]");
}

static void append_group(struct buffer *out, const Wire__GroupStats *row)
{
    append_item(out, "[");
    for (unsigned f = 0; f < wire__group_stats__descriptor.n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &wire__group_stats__descriptor.fields[f];
        const void *value = (const char *)row + field->offset;
        append_item(out, "");
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            append_text(out, "null"); /* Only a queue's own page shows lists, from `describe`. */
        } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
            append_quoted(out, binary_slice(*(const ProtobufCBinaryData *)value), true);
        } else if (field->type == PROTOBUF_C_TYPE_UINT32) {
            append_number(out, *(const uint32_t *)value);
        } else {
            INVARIANT(field->type == PROTOBUF_C_TYPE_UINT64);
            append_number(out, *(const uint64_t *)value);
        }
    }
    append_text(out, "]");
}

static void append_node(void *context, const char *node_id, const Wire__Stats *stats)
{
    struct queue_listing *listing = context;
    struct buffer *out = &listing->out;
    append_item(out, "{\"id\":");
    append_quoted(out, slice_of_text(node_id), true);
    append_format(out, ",\"taken_at_ms\":%" PRIu64 ",\"groups\":[", stats->taken_at_ms);
    for (size_t i = 0; i < stats->n_groups; i++)
        if (may_list(listing, stats->groups[i]->queue))
            append_group(out, stats->groups[i]);
    append_text(out, "]}");
}

/* The page has no words of its own for holds. */
static void append_hold_kind(struct buffer *out, const struct hold_kind *kind)
{
    append_item(out, "{\"name\":");
    append_quoted(out, slice_of_text(kind->name), true);
    append_text(out, ",\"cause\":");
    append_quoted(out, slice_of_text(kind->cause), true);
    append_text(out, ",\"remedy\":");
    append_quoted(out, slice_of_text(kind->remedy), true);
    append_format(out, ",\"throttle\":%d}", kind->throttle);
}

struct buffer dashboard_json_queues(const struct node *node, struct instant now,
                                    const struct access_key *key)
{
    struct queue_listing listing = {.key = key};
    struct buffer *out = &listing.out;
    append_format(out, "{\"now_ms\":%" PRIu64 ",\"columns\":[", now.wall_ms);
    for (unsigned f = 0; f < wire__group_stats__descriptor.n_fields; f++)
        append_format(out, "%s\"%s\"", f ? "," : "", wire__group_stats__descriptor.fields[f].name);
    append_text(out, "],\"hold_kinds\":[");
    for (size_t kind = 0; kind < HOLD_KINDS; kind++)
        append_hold_kind(out, &hold_kinds[kind]);
    append_text(out, "],\"queues\":[");
    node_each_queue(node, append_queue, &listing);
    append_text(out, "],\"nodes\":["); /* This node comes first. */
    node_each_surveyed(node, now, append_node, &listing);
    append_text(out, "]}");
    return listing.out;
}
