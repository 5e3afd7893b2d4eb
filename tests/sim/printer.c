#include "tests/sim/printer.h"

#include "proto/arena.h"

#include <ctype.h>
#include <stdio.h>

enum {
    LONGEST_TEXT_BYTES = 40
};

static void print_fields(const ProtobufCMessage *message);

static void print_bytes(const ProtobufCBinaryData *bytes)
{
    bool text = bytes->len <= LONGEST_TEXT_BYTES;
    for (size_t i = 0; text && i < bytes->len; i++)
        text = isprint(bytes->data[i]);
    if (text)
        printf("\"%.*s\"", (int)bytes->len, bytes->len ? (const char *)bytes->data : "");
    else
        printf("<%zu B>", bytes->len);
}

/* The schemas use no signed or floating types. */
static size_t value_size(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        return sizeof(uint64_t);
    default:
        return sizeof(uint32_t);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): no schema is recursive
static void print_value(const ProtobufCFieldDescriptor *field, const void *value)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        putchar('{');
        print_fields(*(const ProtobufCMessage *const *)value);
        printf(" }");
        break;
    case PROTOBUF_C_TYPE_BYTES:
        print_bytes(value);
        break;
    case PROTOBUF_C_TYPE_STRING:
        printf("\"%s\"", *(const char *const *)value);
        break;
    case PROTOBUF_C_TYPE_ENUM:
        printf("%s",
               protobuf_c_enum_descriptor_get_value(field->descriptor, *(const int *)value)->name);
        break;
    case PROTOBUF_C_TYPE_FIXED64:
        printf("%lx", *(const uint64_t *)value);
        break;
    default:
        printf("%lu", load_le(value, value_size(field->type)));
    }
}

/* Enums always count, because their first value has a name too. */
static bool is_set(const ProtobufCFieldDescriptor *field, const uint8_t *message)
{
    const void *value = message + field->offset;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return load_le(message + field->quantifier_offset, sizeof(uint32_t)) == field->id;
    if (field->type == PROTOBUF_C_TYPE_STRING)
        return **(const char *const *)value;
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return ((const ProtobufCBinaryData *)value)->len;
    return field->type == PROTOBUF_C_TYPE_ENUM || load_le(value, value_size(field->type));
}

// NOLINTNEXTLINE(misc-no-recursion): no schema is recursive
static void print_fields(const ProtobufCMessage *message)
{
    const uint8_t *bytes = (const uint8_t *)message;
    for (unsigned f = 0; f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        const uint8_t *values = bytes + field->offset;
        size_t count;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            memcpy(&count, bytes + field->quantifier_offset, sizeof(count));
            memcpy(&values, bytes + field->offset, sizeof(values));
        } else {
            count = is_set(field, bytes);
        }
        for (size_t i = 0; i < count; i++) {
            printf(i ? "," : " %s=", field->name);
            print_value(field, values + i * value_size(field->type));
        }
    }
}

void printer_line(const ProtobufCMessageDescriptor *type, struct slice bytes)
{
    struct arena arena = {0};
    const ProtobufCMessage *message = arena_decode(&arena, type, bytes.data, bytes.size);
    if (message)
        print_fields(message);
    puts(message ? "" : " (malformed)");
    arena_free(&arena);
}
