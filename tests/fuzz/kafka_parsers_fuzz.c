/* Kafka's codec with the layouts of every API, record batches, and the names of groups. */
#include "tests/fuzz/fuzz.h"

#include "gateway/kafka/names.h"
#include "gateway/kafka/records/compression.h"
#include "gateway/kafka/records/records.h"
#include "tests/fuzz/kafka_samples.h"

#include <lz4frame.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

enum {
    MESSAGE = 1, /* the API's key, twice the version plus 1 for a response, and the message */
    BATCH,
    GROUP_ID,
    ROOM_BYTES = 64 << 10,
};

static const struct kafka_layout *layout_of(const struct kafka_api *api, int64_t form,
                                            struct kafka_version *version)
{
    *version = (struct kafka_version){(int16_t)(form / 2), form / 2 >= api->flexible_since};
    return form % 2 ? api->response : api->request;
}

static size_t compress_with(enum kafka_compression codec, struct slice plain, uint8_t *out)
{
    size_t size = ROOM_BYTES;
    if (codec == COMPRESSION_LZ4)
        return LZ4F_compressFrame(out, size, plain.data, plain.size, NULL);
    if (codec == COMPRESSION_ZSTD)
        return ZSTD_compress(out, size, plain.data, plain.size, 1);
    if (codec == COMPRESSION_SNAPPY) {
        snappy_compress((const char *)plain.data, plain.size, (char *)out, &size);
        return size;
    }
    z_stream stream = {.next_in = (uint8_t *)plain.data,
                       .avail_in = (uInt)plain.size,
                       .next_out = out,
                       .avail_out = ROOM_BYTES};
    deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 1, Z_DEFAULT_STRATEGY);
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    return stream.total_out;
}

static void seed_batches(void)
{
    struct buffer plain = {0};
    sample_batch(&plain);
    piece_seed(BATCH, buffer_slice(&plain));
    piece_seed(BATCH, (struct slice){plain.data, BATCH_HEADER_BYTES});
    struct slice records = {plain.data + BATCH_HEADER_BYTES, plain.size - BATCH_HEADER_BYTES};
    for (enum kafka_compression codec = COMPRESSION_GZIP; codec <= COMPRESSION_ZSTD; codec++) {
        struct buffer packed = {0};
        buffer_append(&packed, plain.data, BATCH_HEADER_BYTES);
        buffer_reserve(&packed, ROOM_BYTES);
        packed.size += compress_with(codec, records, packed.data + packed.size);
        wire_put_int(packed.data + BATCH_CRC_END, sizeof(int16_t), codec);
        piece_seed(BATCH, buffer_slice(&packed));
        buffer_free(&packed);
    }
    buffer_free(&plain);
    static const uint8_t old[] = {[BATCH_MAGIC_AT + 5] = 1, 'k', 0, 0, 0, 1, 'v'};
    piece_seed(BATCH, (struct slice){old, sizeof(old)});
}

void fuzz_seeds(void)
{
    for (const struct kafka_api *const *api = kafka_apis; *api; api++) {
        for (int form = 2 * (*api)->oldest; form < 2 * ((*api)->newest + 1); form++) {
            struct buffer seed = {0};
            struct kafka_version version;
            const struct kafka_layout *layout = layout_of(*api, form, &version);
            wire_append_int(&seed, 1, (*api)->key);
            wire_append_int(&seed, 1, form);
            sample_message(&seed, layout, version);
            piece_seed(MESSAGE, buffer_slice(&seed));
            buffer_free(&seed);
        }
    }
    seed_batches();
    piece_seed(GROUP_ID, slice_of_text("a group/with_-41"));
}

/* Whatever is decoded and written again must then stay the same through another round. */
static void read_message(struct slice bytes)
{
    struct wire_reader reader = wire_reader_of(bytes);
    const struct kafka_api *api = kafka_api_find((int16_t)wire_read_int(&reader, 1));
    int64_t form = wire_read_int(&reader, 1);
    if (!api || form < 0)
        return;
    struct kafka_version version;
    const struct kafka_layout *layout = layout_of(api, form, &version);
    struct arena arena = {0};
    struct buffer rounds[2] = {0};
    for (size_t i = 0; i < COUNT_OF(rounds); i++) {
        const void *message = kafka_decode(&reader, layout, version, &arena);
        INVARIANT(!i || (message && !wire_left(&reader)));
        if (!message)
            break;
        kafka_encode(&rounds[i], layout, version, message);
        reader = wire_reader_of(buffer_slice(&rounds[i]));
    }
    INVARIANT(rounds[0].size == rounds[1].size);
    for (size_t i = 0; i < rounds[0].size; i++)
        INVARIANT(rounds[0].data[i] == rounds[1].data[i]);
    buffer_free(&rounds[0]);
    buffer_free(&rounds[1]);
    arena_free(&arena);
}

/* A mutation would hardly ever get past the length and the checksum by itself. */
static void mend(uint8_t *data, size_t size)
{
    if (size < BATCH_CRC_END)
        return;
    wire_put_int(data + sizeof(int64_t), sizeof(int32_t), (int64_t)size - BATCH_LENGTH_END);
    if (data[BATCH_MAGIC_AT] == BATCH_MAGIC)
        wire_put_int(data + BATCH_MAGIC_AT + 1, sizeof(int32_t),
                     records_crc(data + BATCH_CRC_END, size - BATCH_CRC_END));
    else
        wire_put_int(data + BATCH_LENGTH_END, sizeof(int32_t),
                     (int64_t)crc32_z(0, data + BATCH_MAGIC_AT, size - BATCH_MAGIC_AT));
}

/* Appends what a consumer would get. What is taken must be a batch that a partition stores. */
static bool store_and_fetch(struct slice bytes, struct buffer *out)
{
    struct received_batch received = {0};
    bool taken = !records_read(bytes, &(size_t){ROOM_BYTES}, &received).error;
    if (taken) {
        Wire__Batch batch = batch_builder_view(&received.builder);
        INVARIANT(batch_check(&batch, &(const char *){0}) == WIRE__STATUS__OK);
        Wire__Messages messages = WIRE__MESSAGES__INIT;
        messages.batch = &batch;
        messages.n_seq_steps = messages.n_time_steps = batch.n_body_sizes;
        messages.seq_steps = messages.time_steps = memory_zeroed(batch.n_body_sizes, 8);
        for (size_t i = 0; i < batch.n_body_sizes; i++)
            messages.seq_steps[i] = 1;
        INVARIANT(records_write(out, &messages, SIZE_MAX, true) == batch.n_body_sizes);
        free(messages.seq_steps);
    }
    batch_builder_clear(&received.builder, 0);
    return taken;
}

/* Timestamps that lie too far apart come back in several batches, which no producer may send. */
static void read_batch(struct slice bytes)
{
    uint8_t *mended = memory_copy(bytes.data, bytes.size);
    mend(mended, bytes.size);
    struct buffer first = {0}, second = {0};
    if (store_and_fetch((struct slice){mended, bytes.size}, &first) &&
        store_and_fetch(buffer_slice(&first), &second))
        INVARIANT(slice_equal(buffer_slice(&first), buffer_slice(&second)));
    buffer_free(&first);
    buffer_free(&second);
    free(mended);

    /* A native client can store any extra bytes. */
    kafka_record_load(&(struct batch_row){.extra = bytes}, 1);
}

static void map_group(struct slice id)
{
    struct native_name name, room;
    if (!kafka_group_name(id, &name))
        return;
    struct slice native = slice_of_text(name.text);
    INVARIANT(name_valid(native.data, native.size));
    struct slice back = kafka_group_id(native, &room);
    INVARIANT(slice_equal(back, id) || native.size == LIMIT_NAME_BYTES);
}

void fuzz_one(struct slice input)
{
    for (struct piece piece; piece_next(&input, &piece);)
        if (piece.number == MESSAGE)
            read_message(piece.bytes);
        else if (piece.number == BATCH)
            read_batch(piece.bytes);
        else
            map_group(piece.bytes);
}
