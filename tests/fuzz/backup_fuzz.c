/* A backup file. Piece 1 is a file as it stands. Pieces 2 are records, which get their checksums
 * here so that the fuzzer reaches what lies behind them. Whatever the reader accepts is imported
 * into a real node, which is then restarted and drained. */
#include "backup/archive.h"
#include "proto/binary.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/rig.h"

#define WIRE(type, ...)                                                           \
    {                                                                             \
        .base = PROTOBUF_C_MESSAGE_INIT(&wire__##type##__descriptor), __VA_ARGS__ \
    }
#define TEXT(text) binary_of(slice_of_text(text))
#define LIST(type, field, ...) \
    .field = (type[]){__VA_ARGS__}, .n_##field = COUNT_OF(((type[]){__VA_ARGS__}))
#define REQUEST(OP, field, value) \
    (Wire__Request) WIRE(request, .op_case = WIRE__REQUEST__OP_##OP, .field = (value))

enum {
    WHOLE_FILE = 1,
    RECORD = 2,
};

static struct slice pass(void *context, struct slice bytes)
{
    (void)context;
    return bytes;
}

static bool import_queue(struct fuzz_rig *rig, const struct archive_reader *reader, bool finish)
{
    Wire__Queue queue = *reader->queues.items[0];
    queue.archive = reader->header->id;
    Wire__ImportQueue import = WIRE(import_queue, .queue = &queue, .finish = finish);
    return rig_call(rig, NULL, REQUEST(IMPORT_QUEUE, import_queue, &import))->status == SHARDQ_OK;
}

static void drain(struct fuzz_rig *rig)
{
    Wire__Take take = WIRE(take, .max_count = 100, .lease = true);
    Wire__Redrive redrive = WIRE__REDRIVE__INIT;
    Wire__Peek peek = WIRE(peek, .max_count = 100);
    INVARIANT(rig_call(rig, "q", REQUEST(PEEK, peek, &peek))->status != SHARDQ_DAMAGED);
    rig_call(rig, "q", REQUEST(REDRIVE, redrive, &redrive));
    INVARIANT(rig_call(rig, "q", REQUEST(TAKE, take, &take))->status != SHARDQ_DAMAGED);
    rig_wait(rig, 300);
}

/* The rig sends a part to every partition of a queue, so only a queue of one is imported. */
static struct fuzz_rig *begin_import(const struct archive_reader *reader)
{
    const Wire__Queue *queue = reader->queues.count ? reader->queues.items[0] : NULL;
    if (!queue || queue->settings->partitions != 1 ||
        !slice_equal(binary_slice(queue->name), slice_of_text("q")))
        return NULL;
    struct fuzz_rig *rig = rig_create(1, (struct tap){.pass = pass});
    if (import_queue(rig, reader, false))
        return rig;
    rig_destroy(rig);
    return NULL;
}

static void import_part(struct fuzz_rig *rig, const struct archive_reader *reader)
{
    Wire__Import import =
        WIRE(import, .archive = reader->header->id, .number = reader->number, .part = reader->part);
    INVARIANT(rig_call(rig, "q", REQUEST(IMPORT_PARTITION, import_partition, &import))->status ==
              SHARDQ_OK);
}

/* Whether it is whole. */
static bool read_file(struct slice bytes)
{
    FILE *file = memory_must(fmemopen((void *)bytes.data, bytes.size, "r"));
    struct archive_reader reader;
    enum archive_item item = archive_open(&reader, file) ? ARCHIVE_PART : ARCHIVE_REFUSED;
    struct fuzz_rig *rig = item == ARCHIVE_PART ? begin_import(&reader) : NULL;
    bool ended = false;
    while (item != ARCHIVE_END && item != ARCHIVE_REFUSED) {
        item = archive_read(&reader);
        if (rig && item == ARCHIVE_PART && reader.queue == 0) {
            import_part(rig, &reader);
            ended = reader.part->kind_case == WIRE__PART__KIND_END;
        }
    }
    INVARIANT((item == ARCHIVE_REFUSED) == (reader.error[0] != '\0'));
    if (rig) {
        rig_restart(rig);
        if (ended && import_queue(rig, &reader, true))
            drain(rig);
        rig_destroy(rig);
    }
    archive_reader_free(&reader);
    fclose(file);
    return item == ARCHIVE_END;
}

/* The caller frees its data. */
static struct slice sign(struct slice input)
{
    char *data = NULL;
    size_t size = 0;
    struct archive_writer writer = {.file = memory_must(open_memstream(&data, &size))};
    for (struct piece piece; piece_next(&input, &piece);)
        if (piece.number == RECORD)
            archive_write_encoded(&writer, piece.bytes);
        else
            fwrite(piece.bytes.data, 1, piece.bytes.size, writer.file);
    fclose(writer.file);
    return (struct slice){(uint8_t *)data, size};
}

void fuzz_one(struct slice input)
{
    struct slice file = sign(input);
    if (file.size)
        read_file(file);
    free((void *)file.data);
}

static void add_record(struct buffer *input, Wire__ArchiveRecord__KindCase kind, void *contents)
{
    Wire__ArchiveRecord record = WIRE(archive_record, .kind_case = kind, .end = contents);
    struct buffer encoded = {0};
    binary_encode(&encoded, &record.base);
    piece_append(input, (struct piece){RECORD, buffer_slice(&encoded)});
    buffer_free(&encoded);
}

static void add_part(struct buffer *input, Wire__Part__KindCase kind, void *contents)
{
    add_record(input, WIRE__ARCHIVE_RECORD__KIND_PART,
               &(Wire__Part)WIRE(part, .kind_case = kind, .end = contents));
}

static void add_queue(struct buffer *input, const char *name, const char *dead_letter)
{
    Wire__Settings settings =
        WIRE(settings, .partitions = 1, .lease_ms = 100, .dedup_window_ms = 9000,
             .max_deliveries = 2, .dead_letter = TEXT(dead_letter));
    Wire__Group first = WIRE(group, .id = 1, .name = TEXT("default"));
    Wire__Group second = WIRE(group, .id = 2, .name = TEXT("audit"));
    add_record(input, WIRE__ARCHIVE_RECORD__KIND_QUEUE,
               &(Wire__Queue)WIRE(queue, .name = TEXT(name), .version = 2, .settings = &settings,
                                  LIST(Wire__Group *, groups, &first, &second)));
}

static void add_partition(struct buffer *input)
{
    Wire__Batch batch =
        WIRE(batch, LIST(uint32_t, body_sizes, 3, 3, 5), .bodies = TEXT("onetwothree"),
             LIST(uint32_t, key_sizes, 1, 0, 1), .keys = TEXT("ab"),
             LIST(uint32_t, dedup_id_sizes, 1, 0, 0), .dedup_ids = TEXT("d"),
             LIST(uint32_t, header_counts, 0, 1, 0), LIST(uint32_t, header_sizes, 4, 5),
             .headers = TEXT("namevalue"), LIST(uint32_t, delays_ms, 0, 0, 50));
    Wire__Origin origin = WIRE(origin, .index = 1, .queue = TEXT("r"), .group_id = 1, .seq = 7);
    Wire__Messages messages = WIRE(
        messages, .batch = &batch, LIST(uint64_t, seq_steps, 2, 3, 1000000),
        LIST(uint64_t, time_steps, 1700000000000, 0, 5), LIST(Wire__Origin *, origins, &origin));
    add_part(input, WIRE__PART__KIND_MESSAGES,
             &(Wire__StoredMessages)WIRE(stored_messages, .through = 1000009, .messages = &messages,
                                         LIST(uint32_t, only_groups, 0, 0, 2)));
    add_part(input, WIRE__PART__KIND_MESSAGES,
             &(Wire__StoredMessages)WIRE(stored_messages, .through = 9000000));
    add_part(input, WIRE__PART__KIND_GROUP,
             &(Wire__GroupProgress)WIRE(
                 group_progress, .id = 1, .expired = 1, LIST(uint64_t, done, 1, 2, 4, 9),
                 LIST(uint64_t, delivered_seqs, 5), LIST(uint32_t, delivery_counts, 1),
                 LIST(uint64_t, first_delivered_at_ms, 3), LIST(uint64_t, released_at_ms, 4),
                 LIST(uint64_t, delays_ms, 10)));
    add_part(input, WIRE__PART__KIND_DEDUP_IDS,
             &(Wire__DedupIds)WIRE(dedup_ids, LIST(uint32_t, sizes, 1), .ids = TEXT("d"),
                                   LIST(uint64_t, seqs, 2),
                                   LIST(uint64_t, times_ms, 1700000000000)));
    add_part(input, WIRE__PART__KIND_END, &(Wire__Empty)WIRE__EMPTY__INIT);
}

void fuzz_seeds(void)
{
    struct buffer input = {0};
    Wire__Empty empty = WIRE__EMPTY__INIT;
    add_record(&input, WIRE__ARCHIVE_RECORD__KIND_HEADER,
               &(Wire__ArchiveHeader)WIRE(archive_header, .id = 7, .queues = 2, .messages = 3));
    add_queue(&input, "q", "r");
    add_queue(&input, "r", "");
    add_partition(&input);
    add_record(&input, WIRE__ARCHIVE_RECORD__KIND_DELETED, &empty);
    add_record(&input, WIRE__ARCHIVE_RECORD__KIND_END, &empty);
    fuzz_seed(buffer_slice(&input));

    struct slice file = sign(buffer_slice(&input));
    INVARIANT(read_file(file));
    piece_seed(WHOLE_FILE, file);
    free((void *)file.data);
    buffer_free(&input);
}
