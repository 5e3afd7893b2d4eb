#include "backup/archive.h"

#include "base/ranges.h"
#include "proto/binary.h"
#include "proto/limits.h"
#include "proto/part.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <xxhash.h>

/* As in PNG, a copy that drops the high bit or changes line ends spoils the signature. */
#define SIGNATURE "\x89SHQ\r\n\x1a\n"

enum {
    SIGNATURE_BYTES = sizeof(SIGNATURE) - 1,
    VERSION_BYTES = 4,
    SIZE_BYTES = 4,
    CHECKSUM_BYTES = 8,
    MAX_RECORD_BYTES = 16 << 20,
    MAX_QUEUE_BYTES = 64 << 10, /* these records stay in memory */
};

/* ---- Writing */

static bool put(struct archive_writer *writer, const void *data, size_t size)
{
    writer->bytes += size;
    return fwrite(data, 1, size, writer->file) == size;
}

bool archive_write_encoded(struct archive_writer *writer, struct slice record)
{
    if (!writer->bytes) {
        uint8_t opening[SIGNATURE_BYTES + VERSION_BYTES] = SIGNATURE;
        store_le(opening + SIGNATURE_BYTES, VERSION_BYTES, ARCHIVE_VERSION);
        writer->checksum = ARCHIVE_VERSION;
        if (!put(writer, opening, sizeof(opening)))
            return false;
    }
    uint8_t prefix[SIZE_BYTES + CHECKSUM_BYTES];
    writer->checksum = XXH3_64bits_withSeed(record.data, record.size, writer->checksum);
    store_le(prefix, SIZE_BYTES, record.size);
    store_le(prefix + SIZE_BYTES, CHECKSUM_BYTES, writer->checksum);
    return put(writer, prefix, sizeof(prefix)) && put(writer, record.data, record.size);
}

bool archive_write(struct archive_writer *writer, const Wire__ArchiveRecord *record)
{
    struct buffer encoded = {0};
    binary_encode(&encoded, &record->base);
    bool written = archive_write_encoded(writer, buffer_slice(&encoded));
    buffer_free(&encoded);
    return written;
}

/* ---- Reading records */

__attribute__((format(printf, 2, 3))) static bool refuse(struct archive_reader *reader,
                                                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reader->error, sizeof(reader->error), format, arguments);
    va_end(arguments);
    return false;
}

static bool refuse_record(struct archive_reader *reader, const char *why)
{
    return refuse(reader, "is damaged in the record at byte %" PRIu64 " (%s); use another copy",
                  reader->record_at, why);
}

static bool get(struct archive_reader *reader, void *data, size_t size)
{
    size_t got = fread(data, 1, size, reader->file);
    reader->bytes += got;
    if (ferror(reader->file))
        return refuse(reader, "cannot be read: %s", strerror(errno));
    return got == size ||
           refuse(reader,
                  "is truncated: it stops after %" PRIu64 " bytes, before its end mark; the export "
                  "or a copy of it did not finish",
                  reader->bytes);
}

static bool read_opening(struct archive_reader *reader)
{
    uint8_t opening[SIGNATURE_BYTES + VERSION_BYTES];
    bool whole = get(reader, opening, sizeof(opening));
    if (memcmp(opening, SIGNATURE, lesser(reader->bytes, SIGNATURE_BYTES)) != 0)
        return refuse(reader, "is not a backup as `shardq export` writes one; unpack it if it is "
                              "compressed, and copy it as binary and not as text");
    if (!whole)
        return false;
    uint64_t version = reader->checksum = load_le(opening + SIGNATURE_BYTES, VERSION_BYTES);
    return version <= ARCHIVE_VERSION ||
           refuse(reader,
                  "has the newer backup format %" PRIu64 ", and shardq %s reads format %d; upgrade "
                  "shardq",
                  version, SHARDQ_VERSION, ARCHIVE_VERSION);
}

/* Reads the next record into reader->record, which is decoded into `arena`. */
static bool read_record(struct archive_reader *reader, struct arena *arena)
{
    uint8_t prefix[SIZE_BYTES + CHECKSUM_BYTES];
    reader->record_at = reader->bytes;
    if (!get(reader, prefix, sizeof(prefix)))
        return false;
    size_t size = load_le(prefix, SIZE_BYTES);
    if (!size || size > MAX_RECORD_BYTES)
        return refuse_record(reader, "its size is out of range");
    reader->encoded.size = 0;
    uint8_t *encoded = buffer_extend(&reader->encoded, size);
    if (!get(reader, encoded, size))
        return false;
    reader->checksum = XXH3_64bits_withSeed(encoded, size, reader->checksum);
    if (reader->checksum != load_le(prefix + SIZE_BYTES, CHECKSUM_BYTES))
        return refuse_record(reader, "its checksum does not match");
    reader->record = arena_decode(arena, &wire__archive_record__descriptor, encoded, size);
    return reader->record || refuse_record(reader, "it does not decode");
}

/* ---- Their order */

static int compare_names(struct slice a, struct slice b)
{
    int order = a.size && b.size ? memcmp(a.data, b.data, lesser(a.size, b.size)) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static bool read_queue(struct archive_reader *reader)
{
    if (!read_record(reader, &reader->lasting))
        return false;
    if (reader->record->kind_case != WIRE__ARCHIVE_RECORD__KIND_QUEUE)
        return refuse_record(reader, "a queue is missing");
    Wire__Queue *queue = reader->record->queue;
    if (reader->encoded.size > MAX_QUEUE_BYTES || !name_valid(queue->name.data, queue->name.len) ||
        !queue->settings || queue->settings->partitions < 1 ||
        queue->settings->partitions > LIMIT_PARTITIONS)
        return refuse_record(reader, "a queue's name or settings are out of range");
    if (reader->queues.count && compare_names(binary_slice(VECTOR_LAST(&reader->queues)->name),
                                              binary_slice(queue->name)) >= 0)
        return refuse_record(reader, "the queues are out of order");
    VECTOR_PUSH(&reader->queues, queue);
    return true;
}

bool archive_open(struct archive_reader *reader, FILE *file)
{
    *reader = (struct archive_reader){.file = file};
    if (!read_opening(reader) || !read_record(reader, &reader->lasting))
        return false;
    const Wire__ArchiveRecord *record = reader->record;
    if (record->kind_case != WIRE__ARCHIVE_RECORD__KIND_HEADER || !record->header->id)
        return refuse_record(reader, "the header is missing");
    reader->header = record->header;
    while (reader->queues.count < reader->header->queues)
        if (!read_queue(reader))
            return false;
    return true;
}

void archive_reader_free(struct archive_reader *reader)
{
    VECTOR_FREE(&reader->queues);
    arena_free(&reader->lasting);
    arena_free(&reader->decoded);
    buffer_free(&reader->encoded);
}

size_t archive_find_queue(const struct archive_reader *reader, struct slice name)
{
    for (size_t low = 0, high = reader->queues.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = compare_names(binary_slice(reader->queues.items[middle]->name), name);
        if (!order)
            return middle;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return reader->queues.count;
}

static void move_on(struct archive_reader *reader)
{
    if (reader->expecting == ARCHIVE_SAME_PARTITION)
        return;
    if (reader->expecting == ARCHIVE_NEXT_QUEUE ||
        ++reader->partition == reader->queues.items[reader->queue]->settings->partitions) {
        reader->queue++;
        reader->partition = 0;
    }
    reader->number = reader->through = 0;
    reader->expecting = ARCHIVE_SAME_PARTITION;
}

static bool take_part(struct archive_reader *reader, const Wire__ArchiveRecord *record)
{
    const char *error = record->kind_case == WIRE__ARCHIVE_RECORD__KIND_PART
                            ? part_check(record->part, reader->through)
                            : "a partition is not whole";
    if (error)
        return refuse_record(reader, error);
    reader->part = record->part;
    reader->number++;
    if (reader->part->kind_case == WIRE__PART__KIND_MESSAGES)
        reader->through = reader->part->messages->through;
    if (reader->part->kind_case == WIRE__PART__KIND_END)
        reader->expecting = ARCHIVE_NEXT_PARTITION;
    return true;
}

static bool take_end(struct archive_reader *reader, const Wire__ArchiveRecord *record)
{
    if (record->kind_case != WIRE__ARCHIVE_RECORD__KIND_END)
        return refuse_record(reader, "it is not the end mark that is due");
    return fgetc(reader->file) == EOF ||
           refuse(reader,
                  "goes on past its end mark, at byte %" PRIu64 "; it is damaged, or several "
                  "backups were joined",
                  reader->bytes);
}

enum archive_item archive_read(struct archive_reader *reader)
{
    move_on(reader);
    arena_free(&reader->decoded);
    if (!read_record(reader, &reader->decoded))
        return ARCHIVE_REFUSED;
    const Wire__ArchiveRecord *record = reader->record;
    if (reader->queue == reader->queues.count)
        return take_end(reader, record) ? ARCHIVE_END : ARCHIVE_REFUSED;
    if (record->kind_case != WIRE__ARCHIVE_RECORD__KIND_DELETED)
        return take_part(reader, record) ? ARCHIVE_PART : ARCHIVE_REFUSED;
    reader->expecting = ARCHIVE_NEXT_QUEUE;
    return ARCHIVE_DELETED;
}
