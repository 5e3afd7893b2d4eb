#include "server/monitoring/dashboard_json.h"

#include "base/text.h"
#include "cluster/stats.h"
#include "proto/batch.h"
#include "proto/binary.h"
#include "ring/ring.h"

#include <sys/param.h>

enum {
    SHOWN_BYTES = 2048, /* of a body, or of a header's name or value */
    POSITION_SHIFT = 40 /* a place on the ring keeps 24 bits */
};

/* Begins the next item of an array or an object. */
static void separate(struct buffer *out)
{
    if (!strchr("[{:", out->data[out->size - 1]))
        append_text(out, ",");
}

static void put(struct buffer *out, const char *json)
{
    separate(out);
    append_text(out, json);
}

static void put_number(struct buffer *out, uint64_t number)
{
    separate(out);
    append_number(out, number);
}

static void put_text(struct buffer *out, struct slice text)
{
    separate(out);
    append_quoted(out, (struct slice){text.data, MIN(text.size, SHOWN_BYTES)}, true);
}

static void put_name(struct buffer *out, const char *name)
{
    put_text(out, slice_of_text(name));
    append_text(out, ":");
}

/* ---- Answers */

static void put_message(struct buffer *out, const ProtobufCMessage *message);

static void put_enum(struct buffer *out, const ProtobufCEnumDescriptor *type, int number)
{
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
    put(out, "\"");
    append_lower_case(out, value ? value->name : "unknown");
    append_text(out, "\"");
}

static void put_value(struct buffer *out, const ProtobufCFieldDescriptor *field, const void *values,
                      size_t index)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT32:
        put_number(out, ((const uint32_t *)values)[index]);
        break;
    case PROTOBUF_C_TYPE_UINT64:
        put_number(out, ((const uint64_t *)values)[index]);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        put(out, ((const protobuf_c_boolean *)values)[index] ? "true" : "false");
        break;
    case PROTOBUF_C_TYPE_ENUM:
        put_enum(out, field->descriptor, ((const int *)values)[index]);
        break;
    case PROTOBUF_C_TYPE_STRING:
        put_text(out, slice_of_text(((const char *const *)values)[index]));
        break;
    case PROTOBUF_C_TYPE_BYTES:
        put_text(out, binary_slice(((const ProtobufCBinaryData *)values)[index]));
        break;
    case PROTOBUF_C_TYPE_MESSAGE:
        put_message(out, ((const ProtobufCMessage *const *)values)[index]);
        break;
    default: /* ids, which a JavaScript number cannot hold */
        put(out, "null");
    }
}

static void put_field(struct buffer *out, const ProtobufCMessage *message,
                      const ProtobufCFieldDescriptor *field)
{
    const char *member = (const char *)message + field->offset;
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        put_value(out, field, member, 0);
        return;
    }
    size_t count = *(const size_t *)((const char *)message + field->quantifier_offset);
    put(out, "[");
    for (size_t i = 0; i < count; i++)
        put_value(out, field, *(const void *const *)member, i);
    append_text(out, "]");
}

static void put_message(struct buffer *out, const ProtobufCMessage *message)
{
    if (!message) {
        put(out, "null");
        return;
    }
    put(out, "{");
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF &&
            *(const uint32_t *)((const char *)message + field->quantifier_offset) != field->id)
            continue;
        put_name(out, field->name);
        put_field(out, message, field);
    }
    append_text(out, "}");
}

static void put_row(struct buffer *out, const struct batch_row *row)
{
    put_name(out, "key");
    put_text(out, row->key);
    put_name(out, "body");
    put_text(out, row->body);
    put_name(out, "size");
    put_number(out, row->body.size);
    put_name(out, "cut");
    put(out, row->body.size > SHOWN_BYTES ? "true" : "false");
    put_name(out, "headers"); /* name, value, name, value, ... */
    put(out, "[");
    for (size_t i = 0, at = 0; i < 2 * (size_t)row->header_count; at += row->header_sizes[i++])
        put_text(out, (struct slice){row->header_sizes[i] ? row->headers.data + at : NULL,
                                     row->header_sizes[i]});
    append_text(out, "]");
}

static void put_messages(struct buffer *out, const Wire__Messages *messages)
{
    struct batch_cursor cursor = {.batch = messages->batch};
    struct batch_row row;
    uint64_t seq = 0;
    uint64_t time_ms = 0;
    put(out, "[");
    for (size_t i = 0; i < messages->n_seq_steps && batch_next(&cursor, &row); i++) {
        put(out, "{");
        put_name(out, "seq");
        put_number(out, seq += messages->seq_steps[i]);
        put_name(out, "enqueued_at_ms");
        put_number(out, time_ms += messages->time_steps[i]);
        put_name(out, "deliveries");
        put_number(out, messages->n_earlier_deliveries ? messages->earlier_deliveries[i] : 0);
        put_row(out, &row);
        for (size_t o = 0; o < messages->n_origins; o++) {
            if (messages->origins[o]->index != i)
                continue;
            put_name(out, "origin");
            put_message(out, &messages->origins[o]->base);
        }
        append_text(out, "}");
    }
    append_text(out, "]");
}

void dashboard_json_answers(struct buffer *out, const struct client_answer *answers)
{
    append_text(out, "[");
    for (const struct client_answer *answer = answers; answer; answer = answer->next) {
        const Wire__Response *response = answer->response;
        const ProtobufCFieldDescriptor *result = protobuf_c_message_descriptor_get_field(
            &wire__response__descriptor, response->result_case);
        if (response->result_case == WIRE__RESPONSE__RESULT_MESSAGES)
            put_messages(out, response->messages);
        else if (result)
            put_field(out, &response->base, result);
    }
    append_text(out, "]");
}

/* ---- Queues. There may be tens of thousands, so each is an array and not an object. */

struct listing {
    struct buffer *out;
    const struct access_key *key;
};

static bool may_list(const struct listing *listing, ProtobufCBinaryData queue)
{
    return !listing->key || access_allows(listing->key, ACCESS_MONITOR, binary_slice(queue));
}

static void put_queue(void *context, const Wire__Queue *queue)
{
    const struct listing *listing = context;
    if (!may_list(listing, queue->name))
        return;
    put(listing->out, "[");
    put_text(listing->out, binary_slice(queue->name));
    put_number(listing->out, queue->settings->partitions);
    put_number(listing->out, queue->settings->paused);
    put_text(listing->out, binary_slice(queue->settings->dead_letter));
    append_text(listing->out, "]");
}

static void put_stats(void *context, const char *node_id, const Wire__Stats *stats)
{
    const struct listing *listing = context;
    struct buffer *out = listing->out;
    put(out, "{\"id\":");
    put_text(out, slice_of_text(node_id));
    put_name(out, "taken_at_ms");
    put_number(out, stats->taken_at_ms);
    put(out, "\"groups\":[");
    for (size_t i = 0; i < stats->n_groups; i++) {
        const Wire__GroupStats *row = stats->groups[i];
        if (!may_list(listing, row->queue))
            continue;
        put(out, "[");
        for (unsigned f = 0; f < wire__group_stats__descriptor.n_fields; f++)
            put_field(out, &row->base, &wire__group_stats__descriptor.fields[f]);
        append_text(out, "]");
    }
    append_text(out, "]}");
}

void dashboard_json_queues(struct buffer *out, const struct node *node, struct instant now,
                           const struct access_key *key)
{
    struct listing listing = {out, key};
    append_text(out, "{\"now_ms\":");
    put_number(out, now.wall_ms);
    put(out, "\"columns\":[");
    for (unsigned f = 0; f < wire__group_stats__descriptor.n_fields; f++)
        put_text(out, slice_of_text(wire__group_stats__descriptor.fields[f].name));
    append_text(out, "],\"queues\":[");
    node_each_queue(node, put_queue, &listing);
    append_text(out, "],\"nodes\":["); /* this one first */
    node_each_surveyed(node, now, put_stats, &listing);
    append_text(out, "]}");
}

/* ---- Rings */

static void put_ring(struct buffer *out, const struct snapshot *ring)
{
    if (!ring) {
        put(out, "null");
        return;
    }
    const struct snapshot_plan *plan = &ring->plan;
    put(out, "{\"epoch\":");
    put_number(out, plan->epoch);
    put_name(out, "replicas");
    put_number(out, plan->replicas);
    put(out, "\"members\":[");
    for (size_t i = 0; i < plan->member_count; i++)
        put_text(out, slice_of_text(plan->members[i].id));
    append_text(out, "],\"table\":["); /* for each shard, its replicas' indexes in `members` */
    for (size_t i = 0; i < (size_t)plan->shards * plan->replicas; i++)
        put_number(out, ring->table[i]);
    append_text(out, "],\"positions\":[");
    char key[SNAPSHOT_SHARD_KEY_BYTES];
    for (uint32_t shard = 0; shard < plan->shards; shard++)
        put_number(out, ring_hash(snapshot_shard_key(shard, key), plan->seed) >> POSITION_SHIFT);
    append_text(out, "]}");
}

void dashboard_json_rings(struct buffer *out, const struct node *node)
{
    append_text(out, "{\"current\":");
    put_ring(out, node_current_ring(node));
    put_name(out, "former");
    put_ring(out, node_former_ring(node));
    append_text(out, "}");
}
