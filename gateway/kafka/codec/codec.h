/* The one codec for Kafka's requests and responses. A message is a C struct, and its layout is a
 * table that lists the struct's members in their order on the wire, as Kafka's own schemas do:
 *
 *     struct topic {
 *         struct slice name;
 *         KAFKA_ARRAY(struct partition) partitions;
 *         KAFKA_ARRAY(int32_t) replicas;
 *         int32_t epoch;
 *     };
 *     LAYOUT(topic,                                           defines topic_layout
 *            FIELD(topic, name, .nullable = true),
 *            ARRAY(topic, partitions, .of = &partition_layout),
 *            ARRAY(topic, replicas, .since = 1, .before = 5),
 *            FIELD(topic, epoch, .since = 7, .absent = -1));
 *
 * A member's C type gives its type on the wire:
 *
 *     bool, int8_t, int16_t, int32_t, int64_t, struct kafka_uuid     the same
 *     struct slice             a string, or with `.bytes` bytes or records; null has NULL data
 *     any other struct         the struct that `.of` describes
 *     a pointer to a struct    the same with `.nullable`; null is NULL
 *     KAFKA_ARRAY(any above)   an array; null has NULL items
 *
 * A field that is not nullable is written as empty if it is NULL. The compact lengths and tagged
 * fields of the flexible versions need nothing from the table. */
#pragma once

#include "gateway/kafka/codec/wire.h"
#include "proto/arena.h"

#include <stddef.h>

enum {
    KAFKA_ARRAY_ITEMS = 16384,   /* in one array of a request, unless its field allows fewer */
    KAFKA_REQUEST_ITEMS = 65536, /* in all its arrays */
};

struct kafka_uuid {
    uint8_t bytes[16];
};

#define KAFKA_ARRAY(type) \
    struct {              \
        type *items;      \
        size_t count;     \
    }

enum kafka_type {
    KAFKA_BOOL,
    KAFKA_INTEGER,
    KAFKA_UUID,
    KAFKA_SLICE,
    KAFKA_STRUCT,
};

struct kafka_field {
    enum kafka_type type;
    size_t offset;
    size_t size; /* of the member, or of one item of an array */
    bool array;

    int16_t since;  /* its first version */
    int16_t before; /* the first version without it, or 0 if there is none */
    bool nullable;
    bool bytes;
    bool tagged; /* it is sent under `tag`, unless it is all zero, or an integer that is `absent` */
    uint32_t tag;
    int64_t absent; /* what an integer or a bool is when the message does not have it */
    size_t most;    /* items, for an array that must stay below KAFKA_ARRAY_ITEMS */
    const struct kafka_layout *of;
};

struct kafka_layout {
    size_t size;
    const struct kafka_field *fields; /* the tagged ones in the order of their tags */
    size_t field_count;
};

/* clang-format off */
#define KAFKA_TYPE_OF(value)                                                                       \
    _Generic(value, bool: KAFKA_BOOL, int8_t: KAFKA_INTEGER, int16_t: KAFKA_INTEGER,               \
             int32_t: KAFKA_INTEGER, int64_t: KAFKA_INTEGER, struct kafka_uuid: KAFKA_UUID,        \
             struct slice: KAFKA_SLICE, default: KAFKA_STRUCT)
/* clang-format on */

#define KAFKA_FIELD_OF(name, member, value, ...)                                            \
    {                                                                                       \
        .type = KAFKA_TYPE_OF(((struct name *)0)->value),                                   \
        .size = sizeof(((struct name *)0)->value), .offset = offsetof(struct name, member), \
        __VA_ARGS__                                                                         \
    }
#define FIELD(name, member, ...) KAFKA_FIELD_OF(name, member, member, __VA_ARGS__)
#define ARRAY(name, member, ...) \
    KAFKA_FIELD_OF(name, member, member.items[0], .array = true, __VA_ARGS__)

/* A struct may have several layouts, such as one in a request and another in its response. */
#define LAYOUT_AS(name, type, ...)                                   \
    static const struct kafka_field name##_fields[] = {__VA_ARGS__}; \
    static const struct kafka_layout name##_layout = {               \
        sizeof(struct type), name##_fields, sizeof(name##_fields) / sizeof(*name##_fields)}
#define LAYOUT(name, ...) LAYOUT_AS(name, name, __VA_ARGS__)

struct kafka_version {
    int16_t number;
    bool flexible;
};

/* Returns the struct, or NULL if the message is malformed or passes the limits on arrays. Strings
 * are copied into the arena and end with a zero byte. Bytes point into the reader's. */
void *kafka_decode(struct wire_reader *reader, const struct kafka_layout *layout,
                   struct kafka_version version, struct arena *arena);

void kafka_encode(struct buffer *out, const struct kafka_layout *layout,
                  struct kafka_version version, const void *message);

/* These are for decode.c and encode.c. */

/* Every KAFKA_ARRAY is laid out like this, and is copied to and from it. */
struct kafka_any_array {
    uint8_t *items;
    size_t count;
};

static inline bool kafka_field_exists(const struct kafka_field *field, struct kafka_version version)
{
    return version.number >= field->since && (!field->before || version.number < field->before);
}

/* The width of a length in the versions that are not flexible. */
static inline size_t kafka_length_bytes(const struct kafka_field *field)
{
    return field->bytes ? sizeof(int32_t) : sizeof(int16_t);
}
