/* Each codec fills the room that it is given in one go, and is tried again with more if that was
 * too little. So no codec keeps a window, and a size that the input only claims takes no memory. */
#include "gateway/kafka/records/compression.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "gateway/kafka/codec/wire.h"

#include <lz4frame.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define JAVA_SNAPPY_MAGIC "\x82SNAPPY"

enum {
    GROWTH = 4,
    LEAST_ROOM_BYTES = 256 << 10,
    GZIP_WINDOW = MAX_WBITS + 16,
    JAVA_SNAPPY_HEADER_BYTES = sizeof(JAVA_SNAPPY_MAGIC) + 2 * sizeof(int32_t),
};

enum attempt {
    ATTEMPT_DONE,
    ATTEMPT_NO_ROOM,
    ATTEMPT_CORRUPT,
};

/* Each of these fills `out` up to its capacity. */

/* A gzip stream may be several members, one after another. */
static enum attempt try_gzip(struct slice input, struct buffer *out)
{
    z_stream stream = {.next_in = (uint8_t *)input.data,
                       .avail_in = (uInt)input.size,
                       .next_out = out->data,
                       .avail_out = (uInt)out->capacity};
    INVARIANT(inflateInit2(&stream, GZIP_WINDOW) == Z_OK);
    int status;
    while ((status = inflate(&stream, Z_FINISH)) == Z_STREAM_END && stream.avail_in)
        inflateReset(&stream);
    inflateEnd(&stream);
    out->size = out->capacity - stream.avail_out;
    if (status == Z_STREAM_END)
        return ATTEMPT_DONE;
    return status == Z_BUF_ERROR && !stream.avail_out ? ATTEMPT_NO_ROOM : ATTEMPT_CORRUPT;
}

static enum attempt try_snappy_block(struct slice block, struct buffer *out)
{
    size_t size = out->capacity - out->size;
    snappy_status status = snappy_uncompress((const char *)block.data, block.size,
                                             (char *)out->data + out->size, &size);
    if (status != SNAPPY_OK)
        return status == SNAPPY_BUFFER_TOO_SMALL ? ATTEMPT_NO_ROOM : ATTEMPT_CORRUPT;
    out->size += size;
    return ATTEMPT_DONE;
}

/* librdkafka sends one bare block. Java sends a header, and then blocks with their lengths. */
static enum attempt try_snappy(struct slice input, struct buffer *out)
{
    if (input.size < JAVA_SNAPPY_HEADER_BYTES ||
        memcmp(input.data, JAVA_SNAPPY_MAGIC, sizeof(JAVA_SNAPPY_MAGIC)) != 0)
        return try_snappy_block(input, out);
    struct wire_reader reader = wire_reader_of(input);
    wire_read_bytes(&reader, JAVA_SNAPPY_HEADER_BYTES);
    enum attempt attempt = ATTEMPT_DONE;
    while (attempt == ATTEMPT_DONE && wire_left(&reader)) {
        uint64_t size = (uint64_t)wire_read_int(&reader, sizeof(int32_t));
        attempt = try_snappy_block(wire_read_bytes(&reader, size), out);
    }
    return attempt;
}

static enum attempt try_lz4(struct slice input, struct buffer *out)
{
    LZ4F_dctx *context;
    INVARIANT(!LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)));
    size_t expected, taken;
    do {
        size_t written = out->capacity - out->size;
        taken = input.size;
        expected = LZ4F_decompress(context, out->data + out->size, &written, input.data, &taken,
                                   &(LZ4F_decompressOptions_t){.stableDst = true});
        out->size += written;
        input = (struct slice){input.data + taken, input.size - taken};
    } while (!expected && taken && input.size);
    LZ4F_freeDecompressionContext(context);
    if (!expected)
        return ATTEMPT_DONE;
    return !LZ4F_isError(expected) && out->size == out->capacity ? ATTEMPT_NO_ROOM
                                                                 : ATTEMPT_CORRUPT;
}

static enum attempt try_zstd(struct slice input, struct buffer *out)
{
    size_t size = ZSTD_decompress(out->data, out->capacity, input.data, input.size);
    if (ZSTD_isError(size))
        return ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall ? ATTEMPT_NO_ROOM
                                                                      : ATTEMPT_CORRUPT;
    out->size = size;
    return ATTEMPT_DONE;
}

struct kafka_failure kafka_decompress(enum kafka_compression codec, struct slice input,
                                      size_t limit_bytes, struct buffer *out)
{
    static enum attempt (*const codecs[COMPRESSION_MASK + 1])(struct slice, struct buffer *) = {
        [COMPRESSION_GZIP] = try_gzip,
        [COMPRESSION_SNAPPY] = try_snappy,
        [COMPRESSION_LZ4] = try_lz4,
        [COMPRESSION_ZSTD] = try_zstd};
    if (!codecs[codec])
        return (struct kafka_failure){KAFKA_UNSUPPORTED_COMPRESSION_TYPE,
                                      "compress with gzip, snappy, lz4 or zstd"};
    for (size_t room = MAX(GROWTH * input.size, LEAST_ROOM_BYTES);; room *= GROWTH) {
        buffer_free(out);
        buffer_reserve(out, MIN(room, limit_bytes + 1));
        enum attempt attempt = codecs[codec](input, out);
        if (attempt == ATTEMPT_CORRUPT)
            return (struct kafka_failure){KAFKA_CORRUPT_MESSAGE,
                                          "the batch cannot be decompressed"};
        if (attempt == ATTEMPT_DONE && out->size <= limit_bytes)
            return (struct kafka_failure){0};
        if (room > limit_bytes)
            return (struct kafka_failure){
                KAFKA_MESSAGE_TOO_LARGE,
                "once decompressed, a batch may be at most 16 MiB, and a request 32 MiB"};
    }
}
