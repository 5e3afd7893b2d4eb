/* Writes a message by its layout. */
#include "gateway/kafka/codec/codec.h"

#include "base/invariant.h"

enum {
    /* Room for what follows a large field, so that the buffer need not be moved for that. */
    SPARE_BYTES = 256
};

static int64_t load_number(const struct kafka_field *field, const void *from)
{
    if (field->type == KAFKA_BOOL)
        return *(const bool *)from;
    if (field->size == sizeof(int8_t))
        return *(const int8_t *)from;
    if (field->size == sizeof(int16_t))
        return *(const int16_t *)from;
    return field->size == sizeof(int32_t) ? *(const int32_t *)from : *(const int64_t *)from;
}

/* Null is -1. */
static void write_length(struct buffer *out, struct kafka_version version, size_t width,
                         int64_t length)
{
    if (version.flexible)
        wire_append_unsigned_varint(out, (uint64_t)(length + 1));
    else
        wire_append_int(out, width, length);
}

static void write_slice(struct buffer *out, const struct kafka_field *field,
                        struct kafka_version version, struct slice slice)
{
    size_t size = field->bytes ? slice.size : MIN(slice.size, INT16_MAX);
    bool null = !slice.data && field->nullable && !field->array;
    write_length(out, version, kafka_length_bytes(field), null ? -1 : (int64_t)size);
    buffer_reserve(out, size + SPARE_BYTES);
    buffer_append(out, slice.data, size);
}

static void write_value(struct buffer *out, const struct kafka_field *field,
                        struct kafka_version version, const uint8_t *from)
{
    if (field->type == KAFKA_BOOL || field->type == KAFKA_INTEGER) {
        wire_append_int(out, field->size, load_number(field, from));
    } else if (field->type == KAFKA_UUID) {
        buffer_append(out, from, field->size);
    } else if (field->type == KAFKA_SLICE) {
        write_slice(out, field, version, *(const struct slice *)from);
    } else if (field->array || !field->nullable) {
        INVARIANT(field->of && field->of->size == field->size);
        kafka_encode(out, field->of, version, from);
    } else {
        const void *present;
        memcpy(&present, from, sizeof(present));
        wire_append_int(out, 1, present ? 1 : -1);
        if (present)
            kafka_encode(out, field->of, version, present);
    }
}

static void write_field(struct buffer *out, const struct kafka_field *field,
                        struct kafka_version version, const uint8_t *from)
{
    if (!field->array) {
        write_value(out, field, version, from + field->offset);
        return;
    }
    struct kafka_any_array array;
    memcpy(&array, from + field->offset, sizeof(array));
    write_length(out, version, sizeof(int32_t),
                 !array.items && field->nullable ? -1 : (int64_t)array.count);
    for (size_t i = 0; i < array.count; i++)
        write_value(out, field, version, array.items + i * field->size);
}

static bool has_tagged(const struct kafka_field *field, struct kafka_version version,
                       const uint8_t *from)
{
    if (!field->tagged || !kafka_field_exists(field, version))
        return false;
    from += field->offset;
    if (!field->array && (field->type == KAFKA_BOOL || field->type == KAFKA_INTEGER))
        return load_number(field, from) != field->absent;
    size_t size = field->array ? sizeof(struct kafka_any_array) : field->size;
    while (size && !from[size - 1])
        size--;
    return size;
}

static void write_tagged(struct buffer *out, const struct kafka_layout *layout,
                         struct kafka_version version, const uint8_t *from)
{
    size_t count = 0;
    for (size_t i = 0; i < layout->field_count; i++)
        count += has_tagged(&layout->fields[i], version, from);
    wire_append_unsigned_varint(out, count);
    for (size_t i = 0; count && i < layout->field_count; i++) {
        const struct kafka_field *field = &layout->fields[i];
        if (!has_tagged(field, version, from))
            continue;
        struct buffer value = {0};
        write_field(&value, field, version, from);
        wire_append_unsigned_varint(out, field->tag);
        wire_append_unsigned_varint(out, value.size);
        buffer_append(out, value.data, value.size);
        buffer_free(&value);
    }
}

void kafka_encode(struct buffer *out, const struct kafka_layout *layout,
                  struct kafka_version version, const void *message)
{
    for (size_t i = 0; i < layout->field_count; i++)
        if (!layout->fields[i].tagged && kafka_field_exists(&layout->fields[i], version))
            write_field(out, &layout->fields[i], version, message);
    if (version.flexible)
        write_tagged(out, layout, version, message);
}
