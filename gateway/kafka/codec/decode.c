/* Reads a message by its layout. The depth of the recursion is that of the tables, and every count
 * is checked against the bytes that are left and the limits before memory is taken for it. */
#include "gateway/kafka/codec/codec.h"

#include "base/invariant.h"
#include "base/memory.h"

struct decoder {
    struct wire_reader reader;
    struct kafka_version version;
    struct arena *arena;
    size_t items_left;
};

static void read_struct(struct decoder *decoder, const struct kafka_layout *layout, uint8_t *into);

/* The result has a zero byte to spare, and so is never NULL. */
static uint8_t *allocate(struct decoder *decoder, size_t size)
{
    return memset(memory_must(arena_allocate(decoder->arena, size + 1)), 0, size + 1);
}

static void store_number(const struct kafka_field *field, void *into, int64_t value)
{
    if (field->type == KAFKA_BOOL)
        *(bool *)into = value != 0;
    else if (field->size == sizeof(int8_t))
        *(int8_t *)into = (int8_t)value;
    else if (field->size == sizeof(int16_t))
        *(int16_t *)into = (int16_t)value;
    else if (field->size == sizeof(int32_t))
        *(int32_t *)into = (int32_t)value;
    else
        *(int64_t *)into = value;
}

/* Null is -1. */
static int64_t read_length(struct decoder *decoder, size_t width, bool nullable)
{
    struct wire_reader *reader = &decoder->reader;
    int64_t length = decoder->version.flexible ? (int64_t)(wire_read_unsigned_varint(reader) - 1)
                                               : wire_read_int(reader, width);
    if (length < (nullable ? -1 : 0) || length > (int64_t)wire_left(reader))
        wire_fail(reader);
    return reader->failed ? 0 : length;
}

static struct slice read_slice(struct decoder *decoder, const struct kafka_field *field)
{
    int64_t length =
        read_length(decoder, kafka_length_bytes(field), field->nullable && !field->array);
    struct slice slice = wire_read_nullable(&decoder->reader, length);
    if (field->bytes || !slice.data)
        return slice;
    if (slice.size <= INT16_MAX)
        return (struct slice){memcpy(allocate(decoder, slice.size), slice.data, slice.size),
                              slice.size};
    wire_fail(&decoder->reader);
    return (struct slice){0};
}

static void read_value(struct decoder *decoder, const struct kafka_field *field, uint8_t *into)
{
    struct wire_reader *reader = &decoder->reader;
    if (field->type == KAFKA_BOOL || field->type == KAFKA_INTEGER) {
        store_number(field, into, wire_read_int(reader, field->size));
    } else if (field->type == KAFKA_UUID) {
        struct slice bytes = wire_read_bytes(reader, field->size);
        memcpy(into, bytes.data, bytes.size);
    } else if (field->type == KAFKA_SLICE) {
        *(struct slice *)into = read_slice(decoder, field);
    } else if (field->array || !field->nullable) {
        INVARIANT(field->of && field->of->size == field->size);
        read_struct(decoder, field->of, into);
    } else if (wire_read_int(reader, 1) > 0) {
        uint8_t *present = allocate(decoder, field->of->size);
        read_struct(decoder, field->of, present);
        memcpy(into, &present, sizeof(present));
    }
}

static void read_field(struct decoder *decoder, const struct kafka_field *field, uint8_t *into)
{
    if (!field->array) {
        read_value(decoder, field, into + field->offset);
        return;
    }
    int64_t count = read_length(decoder, sizeof(int32_t), field->nullable);
    if (count > (int64_t)MIN(field->most ? field->most : KAFKA_ARRAY_ITEMS, decoder->items_left))
        wire_fail(&decoder->reader);
    if (count < 0 || decoder->reader.failed)
        return;
    decoder->items_left -= (size_t)count;
    struct kafka_any_array array = {allocate(decoder, (size_t)count * field->size), (size_t)count};
    for (size_t i = 0; i < array.count && !decoder->reader.failed; i++)
        read_value(decoder, field, array.items + i * field->size);
    memcpy(into + field->offset, &array, sizeof(array));
}

/* Tags must rise, as in Kafka, so no field is read twice. Unknown ones are passed over. */
static void read_tagged(struct decoder *decoder, const struct kafka_layout *layout, uint8_t *into)
{
    struct wire_reader *reader = &decoder->reader;
    uint64_t count = wire_read_unsigned_varint(reader);
    for (uint64_t least = 0; count && !reader->failed; count--) {
        uint64_t tag = wire_read_unsigned_varint(reader);
        struct slice bytes = wire_read_bytes(reader, wire_read_unsigned_varint(reader));
        if (tag < least || tag > INT32_MAX)
            wire_fail(reader);
        least = tag + 1;
        for (size_t i = 0; i < layout->field_count && !reader->failed; i++) {
            const struct kafka_field *field = &layout->fields[i];
            if (!field->tagged || field->tag != tag || !kafka_field_exists(field, decoder->version))
                continue;
            struct wire_reader outer = *reader;
            *reader = wire_reader_of(bytes);
            read_field(decoder, field, into);
            if (!reader->failed)
                *reader = outer;
        }
    }
}

static void read_struct(struct decoder *decoder, const struct kafka_layout *layout, uint8_t *into)
{
    for (size_t i = 0; i < layout->field_count; i++) {
        const struct kafka_field *field = &layout->fields[i];
        if (!field->tagged && kafka_field_exists(field, decoder->version))
            read_field(decoder, field, into);
        else if (field->absent)
            store_number(field, into + field->offset, field->absent);
    }
    if (decoder->version.flexible)
        read_tagged(decoder, layout, into);
}

void *kafka_decode(struct wire_reader *reader, const struct kafka_layout *layout,
                   struct kafka_version version, struct arena *arena)
{
    struct decoder decoder = {*reader, version, arena, KAFKA_REQUEST_ITEMS};
    uint8_t *message = allocate(&decoder, layout->size);
    read_struct(&decoder, layout, message);
    if (decoder.reader.failed)
        wire_fail(reader);
    else
        *reader = decoder.reader;
    return reader->failed ? NULL : message;
}
