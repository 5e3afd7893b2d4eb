#include "server/audit_log.h"

#include "base/text.h"
#include "proto/binary.h"
#include "proto/limits.h"
#include "server/log.h"

#include <sys/param.h>

enum {
    /* No name or key is longer, but a request that is denied has not been checked for that. */
    VALUE_BYTES = LIMIT_KEY_BYTES
};

/* An event's fields, as the members of a JSON object or as NAME=VALUE. */
struct fields {
    struct buffer text;
    bool json;
    const char *prefix;
};

static void begin_field(struct fields *fields, const char *name)
{
    if (fields->json)
        append_format(&fields->text, "%s\"%s\":", fields->prefix, name);
    else
        append_format(&fields->text, "%s%s=", fields->prefix, name);
}

/* A plain value has no blank and no equals sign, so that not even grep can take a part of it for
 * another field. */
static void append_word(struct buffer *out, struct slice value)
{
    for (size_t i = 0; i < value.size; i++) {
        uint8_t byte = value.data[i];
        if (byte > ' ' && byte <= '~' && !strchr("=\\\"", byte))
            buffer_append(out, &byte, 1);
        else
            append_format(out, "\\x%02x", byte);
    }
}

static void add_value(struct fields *fields, const char *name, struct slice value)
{
    value.size = MIN(value.size, VALUE_BYTES);
    begin_field(fields, name);
    if (fields->json)
        append_quoted(&fields->text, value, false);
    else
        append_word(&fields->text, value);
}

static void add_if_any(struct fields *fields, const char *name, struct slice value)
{
    if (value.size)
        add_value(fields, name, value);
}

static void add_number(struct fields *fields, const char *name, uint64_t number)
{
    begin_field(fields, name);
    append_number(&fields->text, number);
}

static void add_enum(struct fields *fields, const char *name, const ProtobufCEnumDescriptor *type,
                     int value)
{
    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(type, value);
    struct buffer word = {0};
    append_lower_case(&word, known ? known->name : "other");
    add_value(fields, name, buffer_slice(&word));
    buffer_free(&word);
}

static void add_details(struct fields *fields, const Wire__AuditEvent *event)
{
    if (!event->n_details)
        return;
    fields->prefix = fields->json ? ",\"details\":{" : " details.";
    for (size_t i = 0; i < event->n_details; i++) {
        /* The name may have come from another node. */
        const char *name = event->details[i]->name;
        bool plain = name_valid((const uint8_t *)name, strlen(name));
        add_value(fields, plain ? name : "other", binary_slice(event->details[i]->value));
        fields->prefix = fields->json ? "," : " details.";
    }
    append_text(&fields->text, fields->json ? "}" : "");
}

void audit_log_write(const Wire__AuditEvent *event)
{
    struct fields fields = {.json = log_is_json(), .prefix = log_is_json() ? "," : " "};
    bool denied = event->denial && !*event->result;
    add_if_any(&fields, "act", slice_of_text(event->act));
    add_value(&fields, "result", slice_of_text(denied ? "denied" : event->result));
    if (event->denial)
        add_enum(&fields, "reason", &wire__denial__descriptor, event->denial);
    add_if_any(&fields, "key_id", slice_of_text(event->key_id));
    add_if_any(&fields, "address", slice_of_text(event->address));
    add_enum(&fields, "protocol", &wire__audit_protocol__descriptor, event->protocol);
    add_if_any(&fields, "queue", binary_slice(event->queue));
    add_if_any(&fields, "group", binary_slice(event->group));
    if (event->counted_case)
        add_number(&fields, "count", event->count);
    if (event->partitions)
        add_number(&fields, "partitions", event->partitions);
    if (event->left_out)
        add_number(&fields, "left_out", event->left_out);
    add_details(&fields, event);
    log_fields(denied ? NODE_WARNING : NODE_INFO, "audit", buffer_slice(&fields.text));
    buffer_free(&fields.text);
}
