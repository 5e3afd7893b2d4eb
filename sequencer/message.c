#include "sequencer/message.h"

enum {
    HAS_TRAILER = 1 << 0,
    HAS_KEY = 1 << 1,
    HAS_DEDUP_ID = 1 << 2,
    HAS_DELAY = 1 << 3,
    HAS_ONLY_GROUP = 1 << 4,
    HAS_HEADERS = 1 << 5,
    HAS_ORIGIN = 1 << 6,
    HAS_MORE_FLAGS = 1 << 7,
    HAS_LONG_DELAY = 1 << 8,
    HAS_PATH = 1 << 9,
    HAS_ID = 1 << 10,
    HAS_TIMESTAMP = 1 << 11,
    HAS_EXTRA = 1 << 12,
    HAS_FAILURE = 1 << 13,
    DEDUP_IN_FORCE = 1 << 14,
    KNOWN_FLAGS = 2 * DEDUP_IN_FORCE - 1,

    TIME_BYTES = 6,
    MORE_FLAGS_BYTES = 2,
};

/* With no `out` it only measures. */
struct message_writer {
    uint8_t *out;
    size_t size;
};

static inline void put_number(struct message_writer *writer, size_t width, uint64_t value)
{
    if (writer->out)
        store_le(writer->out + writer->size, width, value);
    writer->size += width;
}

static inline void put_bytes(struct message_writer *writer, struct slice bytes)
{
    if (writer->out && bytes.size)
        memcpy(writer->out + writer->size, bytes.data, bytes.size);
    writer->size += bytes.size;
}

static inline void put_sized(struct message_writer *writer, size_t width, struct slice bytes)
{
    put_number(writer, width, bytes.size);
    put_bytes(writer, bytes);
}

static inline unsigned flags_of(const struct stored_message *message)
{
    unsigned more =
        (message->delay_ms >> 32 ? HAS_LONG_DELAY : 0) | (message->path.size ? HAS_PATH : 0) |
        (message->is_copy ? HAS_ID : 0) | (message->timestamp_ms ? HAS_TIMESTAMP : 0) |
        (message->extra.size ? HAS_EXTRA : 0) | (message->dedup_in_force ? DEDUP_IN_FORCE : 0) |
        (message->has_origin && message->origin.group_name.size ? HAS_FAILURE : 0);
    return (more ? more | HAS_MORE_FLAGS : 0) | (message->has_trailer ? HAS_TRAILER : 0) |
           (message->key.size ? HAS_KEY : 0) | (message->dedup_id.size ? HAS_DEDUP_ID : 0) |
           (message->delay_ms ? HAS_DELAY : 0) | (message->for_one_group ? HAS_ONLY_GROUP : 0) |
           (message->header_count ? HAS_HEADERS : 0) | (message->has_origin ? HAS_ORIGIN : 0);
}

static size_t header_sizes_bytes(const struct stored_message *message)
{
    return (size_t)message->header_count * 2 * HEADER_SIZE_BYTES;
}

static void put_options(struct message_writer *writer, const struct stored_message *message)
{
    unsigned flags = flags_of(message);
    if (flags & HAS_MORE_FLAGS)
        put_number(writer, MORE_FLAGS_BYTES, flags >> 8);
    if (message->has_trailer) {
        put_number(writer, 1, message->trailer.transfer);
        put_number(writer, 8, message->trailer.sender);
        put_number(writer, 8, message->trailer.number);
        put_number(writer, 4, message->trailer.count);
        put_sized(writer, 4, message->trailer.duplicates);
    }
    if (message->key.size)
        put_sized(writer, 2, message->key);
    if (message->dedup_id.size)
        put_sized(writer, 2, message->dedup_id);
    if (message->delay_ms)
        put_number(writer, 4, message->delay_ms);
    if (message->for_one_group)
        put_number(writer, 4, message->only_group);
    if (message->header_count) {
        put_number(writer, 1, message->header_count);
        put_bytes(writer, (struct slice){message->header_sizes, header_sizes_bytes(message)});
        put_bytes(writer, message->headers);
    }
    if (message->has_origin) {
        put_number(writer, 8, message->origin.partition);
        put_number(writer, 4, message->origin.group);
        put_number(writer, 8, message->origin.seq);
        put_number(writer, 1, message->origin.reason);
        put_sized(writer, 1, message->origin.queue);
    }
    if (flags & HAS_LONG_DELAY)
        put_number(writer, 1, message->delay_ms >> 32);
    if (flags & HAS_PATH) {
        put_number(writer, 1, message->path.size / PATH_STEP_BYTES);
        put_bytes(writer, message->path);
    }
    if (flags & HAS_ID) {
        put_number(writer, 8, message->id.birth);
        put_number(writer, 8, message->id.seq);
    }
    if (flags & HAS_TIMESTAMP)
        put_number(writer, TIME_BYTES, message->timestamp_ms);
    if (flags & HAS_EXTRA)
        put_sized(writer, 4, message->extra);
    if (flags & HAS_FAILURE) {
        put_number(writer, 4, message->origin.deliveries);
        put_sized(writer, 1, message->origin.group_name);
        put_sized(writer, 2, message->origin.failure);
    }
}

size_t message_size(const struct stored_message *message)
{
    struct message_writer writer = {NULL, MESSAGE_PLAIN_BYTES + message->body.size};
    if (flags_of(message))
        put_options(&writer, message);
    return writer.size;
}

void message_write(const struct stored_message *message, uint8_t *out)
{
    unsigned flags = flags_of(message);
    out[0] = (uint8_t)flags;
    store_le(out + 1, TIME_BYTES, message->time_ms);
    struct message_writer writer = {out, MESSAGE_PLAIN_BYTES};
    if (flags)
        put_options(&writer, message);
    put_bytes(&writer, message->body);
}

/* Past the end it gives zeros and nothing, and says so in `overrun`. */
struct message_reader {
    struct slice rest;
    bool overrun;
};

static inline struct slice get_bytes(struct message_reader *reader, uint64_t size)
{
    if (size > reader->rest.size) {
        reader->overrun = true;
        size = 0;
    }
    struct slice bytes = {reader->rest.data, size};
    reader->rest.data += size;
    reader->rest.size -= size;
    return bytes;
}

static inline uint64_t get_number(struct message_reader *reader, size_t width)
{
    struct slice bytes = get_bytes(reader, width);
    return bytes.size ? load_le(bytes.data, width) : 0;
}

static inline struct slice get_sized(struct message_reader *reader, size_t width)
{
    return get_bytes(reader, get_number(reader, width));
}

static bool get_trailer(struct message_reader *reader, struct message_trailer *trailer)
{
    trailer->transfer = get_number(reader, 1);
    trailer->sender = get_number(reader, 8);
    trailer->number = get_number(reader, 8);
    trailer->count = (uint32_t)get_number(reader, 4);
    trailer->duplicates = get_sized(reader, 4);
    return trailer->count && trailer->duplicates.size % DUPLICATE_BYTES == 0;
}

static bool get_headers(struct message_reader *reader, struct stored_message *message)
{
    message->header_count = (uint8_t)get_number(reader, 1);
    struct slice sizes = get_bytes(reader, header_sizes_bytes(message));
    uint64_t total = 0;
    for (size_t at = 0; at < sizes.size; at += HEADER_SIZE_BYTES)
        total += load_le(sizes.data + at, HEADER_SIZE_BYTES);
    message->header_sizes = sizes.data;
    message->headers = get_bytes(reader, total);
    return message->header_count <= LIMIT_HEADERS && total <= LIMIT_MESSAGE_BYTES;
}

static void get_origin(struct message_reader *reader, struct message_origin *origin)
{
    *origin = (struct message_origin){.partition = get_number(reader, 8)};
    origin->group = (uint32_t)get_number(reader, 4);
    origin->seq = get_number(reader, 8);
    origin->reason = (uint8_t)get_number(reader, 1);
    origin->queue = get_sized(reader, 1);
}

static bool get_failure(struct message_reader *reader, struct message_origin *origin)
{
    origin->deliveries = (uint32_t)get_number(reader, 4);
    origin->group_name = get_sized(reader, 1);
    origin->failure = get_sized(reader, 2);
    return origin->group_name.size && origin->failure.size <= LIMIT_REASON_BYTES;
}

static bool get_options(struct message_reader *reader, unsigned flags,
                        struct stored_message *message)
{
    if (flags & HAS_MORE_FLAGS) {
        flags |= (unsigned)get_number(reader, MORE_FLAGS_BYTES) << 8;
        if (flags < HAS_LONG_DELAY)
            return false;
    }
    if (message->has_trailer && !get_trailer(reader, &message->trailer))
        return false;
    message->weight = (uint32_t)(MESSAGE_PLAIN_BYTES + reader->rest.size);
    if (flags & HAS_KEY)
        message->key = get_sized(reader, 2);
    if (flags & HAS_DEDUP_ID)
        message->dedup_id = get_sized(reader, 2);
    if (flags & HAS_DELAY)
        message->delay_ms = get_number(reader, 4);
    if (message->for_one_group)
        message->only_group = (uint32_t)get_number(reader, 4);
    if ((flags & HAS_HEADERS) && !get_headers(reader, message))
        return false;
    if (message->has_origin)
        get_origin(reader, &message->origin);
    if (flags & HAS_LONG_DELAY)
        message->delay_ms |= get_number(reader, 1) << 32;
    if (flags & HAS_PATH)
        message->path = get_bytes(reader, get_number(reader, 1) * PATH_STEP_BYTES);
    message->is_copy = flags & HAS_ID;
    message->dedup_in_force = flags & DEDUP_IN_FORCE;
    if (message->is_copy) {
        message->id.birth = get_number(reader, 8);
        message->id.seq = get_number(reader, 8);
    }
    if (flags & HAS_TIMESTAMP)
        message->timestamp_ms = get_number(reader, TIME_BYTES);
    if (flags & HAS_EXTRA)
        message->extra = get_sized(reader, 4);
    if ((flags & HAS_FAILURE) && !(message->has_origin && get_failure(reader, &message->origin)))
        return false;
    return !reader->overrun && message->extra.size <= LIMIT_MESSAGE_BYTES && flags <= KNOWN_FLAGS &&
           message->key.size <= LIMIT_KEY_BYTES && message->dedup_id.size <= LIMIT_KEY_BYTES;
}

bool message_parse(struct slice bytes, struct stored_message *message)
{
    if (bytes.size < MESSAGE_PLAIN_BYTES)
        return false;
    unsigned flags = bytes.data[0];
    /* Field by field: clearing the whole struct would double the cost of a plain message. */
    message->time_ms = load_le(bytes.data + 1, TIME_BYTES);
    message->stamp_ms = message->time_ms;
    message->is_copy = message->dedup_in_force = false;
    message->key = message->dedup_id = message->path = message->extra = (struct slice){0};
    message->delay_ms = message->timestamp_ms = 0;
    message->weight = (uint32_t)bytes.size;
    message->header_count = 0;
    message->for_one_group = flags & HAS_ONLY_GROUP;
    message->has_origin = flags & HAS_ORIGIN;
    message->has_trailer = flags & HAS_TRAILER;
    struct message_reader reader = {
        {bytes.data + MESSAGE_PLAIN_BYTES, bytes.size - MESSAGE_PLAIN_BYTES}, false};
    if (flags && !get_options(&reader, flags, message))
        return false;
    message->body = reader.rest;
    return message->body.size <= LIMIT_MESSAGE_BYTES;
}

bool message_is_newer(struct slice bytes)
{
    return bytes.size >= MESSAGE_PLAIN_BYTES + MORE_FLAGS_BYTES &&
           (bytes.data[0] & HAS_MORE_FLAGS) &&
           load_le(bytes.data + MESSAGE_PLAIN_BYTES, MORE_FLAGS_BYTES) << 8 > KNOWN_FLAGS;
}
