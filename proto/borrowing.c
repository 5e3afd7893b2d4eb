/* protobuf-c is given a skeleton of the message, in which every `bytes` field that is at least as
 * long as a stand-in has been replaced by one. A stand-in says where the field's value lies. So in
 * what protobuf-c returns, the fields of exactly that length are the stand-ins, however it has
 * merged or dropped repeats. */
#include "proto/borrowing.h"

#include "proto/fields.h"

struct stand_in {
    size_t offset; /* in the encoded message */
    size_t size;
};

struct skeleton {
    struct slice encoded;
    struct buffer bytes;
};

static void advance(struct slice *rest, size_t size)
{
    rest->data += size;
    rest->size -= size;
}

static bool take_varint(struct slice *rest, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; rest->size && shift < 64; shift += 7) {
        uint8_t byte = rest->data[0];
        advance(rest, 1);
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Leading zeros let a smaller number take the place of a larger one. */
static void overwrite_varint(uint8_t *at, size_t width, size_t value)
{
    for (size_t i = 0; i < width; i++, value >>= 7)
        at[i] = (value & 0x7f) | (i + 1 < width ? 0x80 : 0);
}

struct wire_field {
    uint32_t number;
    struct slice head; /* the tag, and then the size or the varint */
    size_t size_width; /* of that size, or 0 if it has none */
    struct slice value;
};

static bool take_field(struct slice *rest, struct wire_field *field)
{
    const uint8_t *start = rest->data;
    uint64_t tag, size = 0, unused;
    if (!take_varint(rest, &tag) || tag > UINT32_MAX)
        return false;
    size_t after_tag = rest->size;
    enum wire_type type = (enum wire_type)(tag & 7);
    if (type == WIRE_FIXED_64 || type == WIRE_FIXED_32)
        size = type == WIRE_FIXED_64 ? 8 : 4;
    else if (type != WIRE_SIZED && type != WIRE_VARINT)
        return false;
    else if (!take_varint(rest, type == WIRE_SIZED ? &size : &unused))
        return false;
    if (size > rest->size)
        return false;
    *field = (struct wire_field){.number = (uint32_t)(tag >> 3),
                                 .head = {start, (size_t)(rest->data - start)},
                                 .size_width = type == WIRE_SIZED ? after_tag - rest->size : 0,
                                 .value = {rest->data, size}};
    advance(rest, size);
    return true;
}

/* No schema is recursive, so the depth is bounded. */
static bool add_skeleton(struct skeleton *self, const ProtobufCMessageDescriptor *type,
                         struct slice rest)
{
    for (struct wire_field field; rest.size;) {
        if (!take_field(&rest, &field) ||
            !buffer_try_append(&self->bytes, field.head.data, field.head.size))
            return false;
        const ProtobufCFieldDescriptor *known =
            field.size_width && field.value.size >= sizeof(struct stand_in)
                ? protobuf_c_message_descriptor_get_field(type, field.number)
                : NULL;
        struct stand_in stand_in = {(size_t)(field.value.data - self->encoded.data),
                                    field.value.size};
        size_t value_at = self->bytes.size;
        bool added;
        if (known && known->type == PROTOBUF_C_TYPE_MESSAGE)
            added = add_skeleton(self, known->descriptor, field.value);
        else if (known && known->type == PROTOBUF_C_TYPE_BYTES)
            added = buffer_try_append(&self->bytes, &stand_in, sizeof(stand_in));
        else
            added = buffer_try_append(&self->bytes, field.value.data, field.value.size);
        if (!added)
            return false;
        overwrite_varint(self->bytes.data + value_at - field.size_width, field.size_width,
                         self->bytes.size - value_at);
    }
    return true;
}

/* The bounds are checked, so that memory is safe even if protobuf-c read the skeleton otherwise. */
static bool restore_value(ProtobufCBinaryData *value, struct slice encoded)
{
    struct stand_in stand_in;
    if (value->len != sizeof(stand_in))
        return true;
    memcpy(&stand_in, value->data, sizeof(stand_in));
    if (stand_in.offset > encoded.size || stand_in.size > encoded.size - stand_in.offset)
        return false;
    *value = (ProtobufCBinaryData){stand_in.size, (uint8_t *)encoded.data + stand_in.offset};
    return true;
}

static bool restore(ProtobufCMessage *message, struct slice encoded)
{
    bool sound = true;
    for (unsigned f = 0; message && f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        size_t count;
        void *values = field_values(message, field, &count);
        for (size_t i = 0; field->type == PROTOBUF_C_TYPE_BYTES && i < count; i++)
            sound &= restore_value((ProtobufCBinaryData *)values + i, encoded);
        for (size_t i = 0; field->type == PROTOBUF_C_TYPE_MESSAGE && i < count; i++)
            sound &= restore(((ProtobufCMessage **)values)[i], encoded);
    }
    return sound;
}

void *decode_borrowing(struct arena *arena, const ProtobufCMessageDescriptor *type,
                       struct slice encoded, struct payload *payload)
{
    struct skeleton skeleton = {.encoded = encoded};
    if (!payload || !add_skeleton(&skeleton, type, encoded) ||
        encoded.size - skeleton.bytes.size < payload->bytes.capacity / 2) {
        free(skeleton.bytes.data);
        return arena_decode(arena, type, encoded.data, encoded.size);
    }
    /* What is borrowed counts against a cap as it would if it were copied. */
    size_t borrowed_bytes = encoded.size - skeleton.bytes.size;
    arena->used_bytes += borrowed_bytes;
    void *message = arena_decode(arena, type, skeleton.bytes.data, skeleton.bytes.size);
    arena->used_bytes -= borrowed_bytes;
    free(skeleton.bytes.data);
    return message && restore(message, encoded) && arena_hold(arena, payload) ? message : NULL;
}
