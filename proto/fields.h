/* What the encoder and the borrowing decoder both know of protobuf's fields. */
#pragma once

#include <protobuf-c/protobuf-c.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED_64 = 1,
    WIRE_SIZED = 2,
    WIRE_FIXED_32 = 5,
};

/* Gives where the field's values are, and how many it has. One that is not repeated counts even if
 * it is empty or NULL. */
static inline void *field_values(const ProtobufCMessage *message,
                                 const ProtobufCFieldDescriptor *field, size_t *count)
{
    void *member = (uint8_t *)message + field->offset;
    const void *quantifier = (const uint8_t *)message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        *count = *(const size_t *)quantifier;
        return *(void **)member;
    }
    *count =
        !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) || *(const uint32_t *)quantifier == field->id;
    return member;
}
