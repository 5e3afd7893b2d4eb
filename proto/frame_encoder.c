/* Encoding a message as a frame, to the same bytes as protobuf-c would.
 *
 * protobuf-c writes a nested message before it knows the width of its size, and then moves it. So
 * it copies a large value once more for each message around it, and it cannot leave one where it
 * is. In a large message, this file writes the nested messages and the `bytes` fields itself. */
#include "proto/binary.h"
#include "proto/fields.h"
#include "proto/frame.h"

#include <stddef.h>

enum {
    LEAST_SEGMENT_BYTES = 4 << 10
};

struct encoder {
    struct frame *frame;
    uint8_t *at;
    struct payload *const *payloads; /* those whose values are yet to come */
    size_t payload_count;
};

static void put_varint(struct encoder *self, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *self->at++ = (uint8_t)(value | 0x80);
    *self->at++ = (uint8_t)value;
}

static void put_head(struct encoder *self, const ProtobufCFieldDescriptor *field, size_t size)
{
    put_varint(self, (uint64_t)field->id << 3 | WIRE_SIZED);
    put_varint(self, size);
}

/* NULL unless the value lies within the next payload. */
static struct payload *take_payload(struct encoder *self, struct slice value)
{
    struct payload *next = self->payload_count ? *self->payloads : NULL;
    if (!next || value.size > next->bytes.size ||
        (uintptr_t)value.data - (uintptr_t)next->bytes.data > next->bytes.size - value.size)
        return NULL;
    self->payloads++;
    self->payload_count--;
    return next;
}

static void put_bytes(struct encoder *self, struct slice value)
{
    struct frame *frame = self->frame;
    struct payload *payload = take_payload(self, value);
    if (payload && value.size >= LEAST_SEGMENT_BYTES && payload_is_mostly(payload, value))
        frame->segments[frame->segment_count++] =
            (struct frame_segment){(size_t)(self->at - frame->data), value, payload_hold(payload)};
    else if (value.size)
        self->at = mempcpy(self->at, value.data, value.size);
}

/* Has protobuf-c write one field, or with NULL the unknown ones, by showing it a copy of the
 * message whose type has no others. */
static void put_alone(struct encoder *self, const ProtobufCMessage *message, void *copy,
                      const ProtobufCFieldDescriptor *field)
{
    ProtobufCMessageDescriptor type = *message->descriptor;
    type.fields = field;
    type.n_fields = field != NULL;
    ProtobufCMessage head = {&type, field ? 0 : message->n_unknown_fields, message->unknown_fields};
    memcpy(copy, &head, sizeof(head));
    self->at += protobuf_c_message_pack(copy, self->at);
}

static void put_message(struct encoder *self, const ProtobufCMessage *message, size_t size);

/* No schema is recursive, so the depth is bounded. */
static void put_nested(struct encoder *self, const ProtobufCFieldDescriptor *field,
                       const ProtobufCMessage *nested)
{
    if (!nested)
        return;
    size_t size = protobuf_c_message_get_packed_size(nested);
    put_head(self, field, size);
    put_message(self, nested, size);
}

static void put_field(struct encoder *self, const ProtobufCMessage *message, void *copy,
                      const ProtobufCFieldDescriptor *field)
{
    size_t count;
    const void *values = field_values(message, field, &count);
    const ProtobufCBinaryData *bytes = values;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        for (size_t i = 0; i < count; i++)
            put_nested(self, field, ((ProtobufCMessage *const *)values)[i]);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES && count &&
               (bytes->len || field->label == PROTOBUF_C_LABEL_REPEATED)) {
        for (size_t i = 0; i < count; i++) {
            put_head(self, field, bytes[i].len);
            put_bytes(self, binary_slice(bytes[i]));
        }
    } else {
        put_alone(self, message, copy, field);
    }
}

static void put_message(struct encoder *self, const ProtobufCMessage *message, size_t size)
{
    if (size < LEAST_SEGMENT_BYTES) {
        self->at += protobuf_c_message_pack(message, self->at);
        return;
    }
    const ProtobufCMessageDescriptor *type = message->descriptor;
    max_align_t copy[type->sizeof_message / sizeof(max_align_t) + 1];
    memcpy(copy, message, type->sizeof_message);
    for (unsigned i = 0; i < type->n_fields; i++)
        put_field(self, message, copy, &type->fields[i]);
    put_alone(self, message, copy, NULL);
}

/* Gives back the room that the segments have left unused. */
static struct frame *finish(struct encoder *self)
{
    struct frame *frame = self->frame;
    if (!frame->segment_count) {
        free(frame->segments);
        frame->segments = NULL;
        return frame;
    }
    struct frame *smaller = realloc(frame, sizeof(*frame) + (size_t)(self->at - frame->data));
    return smaller ? smaller : frame;
}

struct frame *frame_encode_sharing(const ProtobufCMessage *message, const struct payloads *payloads)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    struct frame *frame = frame_create(size);
    if (!frame)
        return NULL;
    struct encoder self = {frame, frame->data + FRAME_PREFIX_BYTES, NULL, 0};
    /* Without memory for the segments, the values are copied. */
    if (payloads && payloads->count && size >= LEAST_SEGMENT_BYTES &&
        (frame->segments = calloc(payloads->count, sizeof(*frame->segments)))) {
        self.payloads = payloads->items;
        self.payload_count = payloads->count;
    }
    put_message(&self, message, size);
    return finish(&self);
}

struct frame *frame_encode(const ProtobufCMessage *message)
{
    return frame_encode_sharing(message, NULL);
}
