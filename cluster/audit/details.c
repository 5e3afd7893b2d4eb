#include "cluster/audit/details.h"

#include "base/memory.h"
#include "base/text.h"
#include "proto/binary.h"
#include "proto/limits.h"

#include <sys/param.h>

enum {
    MOST_DETAILS = 32,
    MOST_MESSAGES = 8, /* within one request */
};

static const char *const shown_texts[] = {"key", "origin_group", "destination", "dead_letter",
                                          "node"};
/* The event has these already, or they mean nothing to a reader. A queue's record is described
 * whatever its field is called. */
static const char *const omitted[] = {"name",   "queue",         "group",    "id",
                                      "fields", "archive",       "version",  "created_at_ms",
                                      "step",   "updated_at_ms", "handover", "copy"};

static bool among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static void add(Wire__AuditEvent *event, struct arena *arena, const char *name, struct slice value)
{
    if (!event->details)
        event->details = memory_must(arena_allocate(arena, MOST_DETAILS * sizeof(void *)));
    if (event->n_details == MOST_DETAILS)
        return;
    Wire__AuditDetail *detail = memory_must(arena_allocate(arena, sizeof(*detail)));
    wire__audit_detail__init(detail);
    detail->name = (char *)name;
    detail->value.len = MIN(value.size, LIMIT_KEY_BYTES);
    if (value.size)
        detail->value.data = memory_must(arena_copy(arena, value.data, detail->value.len));
    event->details[event->n_details++] = detail;
}

void details_add(Wire__AuditEvent *event, struct arena *arena, const char *name, const char *value)
{
    add(event, arena, name, slice_of_text(value));
}

static const void *member(const ProtobufCMessage *message, unsigned offset)
{
    return (const char *)message + offset;
}

/* Writes the field's value, and returns whether that is other than its default. */
static bool write_value(struct buffer *out, const ProtobufCMessage *message,
                        const ProtobufCFieldDescriptor *field)
{
    const void *value = member(message, field->offset);
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        size_t count = *(const size_t *)member(message, field->quantifier_offset);
        append_format(out, "%zu_items", count);
        return count;
    }
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        append_text(out, *(const protobuf_c_boolean *)value ? "true" : "false");
        return *(const protobuf_c_boolean *)value;
    case PROTOBUF_C_TYPE_UINT32:
        append_number(out, *(const uint32_t *)value);
        return *(const uint32_t *)value;
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        append_number(out, *(const uint64_t *)value);
        return *(const uint64_t *)value;
    case PROTOBUF_C_TYPE_ENUM: {
        const ProtobufCEnumValue *known =
            protobuf_c_enum_descriptor_get_value(field->descriptor, *(const int *)value);
        append_lower_case(out, known ? known->name : "other");
        return true;
    }
    case PROTOBUF_C_TYPE_BYTES: {
        const ProtobufCBinaryData *text = value;
        if (among(field->name, shown_texts, COUNT_OF(shown_texts)))
            buffer_append(out, text->data, MIN(text->len, LIMIT_KEY_BYTES));
        else
            append_format(out, "%zu_bytes", text->len);
        return text->len;
    }
    default:
        return false;
    }
}

/* A default is worth telling where it was chosen: in a oneof, and where a resume or an update
 * clears something. */
static bool was_chosen(const Wire__Request *request, const ProtobufCMessage *message,
                       const ProtobufCFieldDescriptor *field)
{
    bool puts = request->op_case == WIRE__REQUEST__OP_CREATE_QUEUE ||
                request->op_case == WIRE__REQUEST__OP_UPDATE_QUEUE;
    if (puts && message->descriptor == &wire__settings__descriptor)
        for (size_t i = 0; i < request->create_queue->n_fields; i++)
            if (request->create_queue->fields[i] == field->id)
                return true;
    return (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) ||
           (request->op_case == WIRE__REQUEST__OP_PAUSE_GROUP &&
            field->type == PROTOBUF_C_TYPE_BOOL);
}

static bool is_present(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    return !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) ||
           *(const uint32_t *)member(message, field->quantifier_offset) == field->id;
}

static const ProtobufCMessage *inner_message(const ProtobufCMessage *message,
                                             const ProtobufCFieldDescriptor *field)
{
    bool single =
        field->type == PROTOBUF_C_TYPE_MESSAGE && field->label != PROTOBUF_C_LABEL_REPEATED;
    return single ? *(const ProtobufCMessage *const *)member(message, field->offset) : NULL;
}

void details_describe(Wire__AuditEvent *event, struct arena *arena, const Wire__Request *request)
{
    const ProtobufCMessage *messages[MOST_MESSAGES] = {inner_message(
        &request->base,
        protobuf_c_message_descriptor_get_field(&wire__request__descriptor, request->op_case))};
    struct buffer value = {0};
    for (size_t at = 0, count = messages[0] != NULL; at < count; at++) {
        const ProtobufCMessage *message = messages[at];
        for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
            const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
            bool says_nothing = among(field->name, omitted, COUNT_OF(omitted)) &&
                                field->descriptor != &wire__queue__descriptor;
            if (says_nothing || !is_present(message, field))
                continue;
            const ProtobufCMessage *inner = inner_message(message, field);
            if (inner && count < MOST_MESSAGES)
                messages[count++] = inner;
            value.size = 0;
            if (!inner &&
                (write_value(&value, message, field) || was_chosen(request, message, field)))
                add(event, arena, field->name, buffer_slice(&value));
        }
    }
    buffer_free(&value);
}
