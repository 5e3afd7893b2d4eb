/* The backup file: writing its records, and reading them back with every check that needs no
 * server. docs/backup-format.md describes it.
 *
 *   file:    signature 8 | version 4 | record...
 *   record:  size 4 | checksum 8 | an encoded ArchiveRecord
 *
 * Integers are little-endian. A checksum is seeded with the one before, so a record that is lost,
 * repeated or from another file fails the check just as a flipped bit does. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"
#include "proto/archive.pb-c.h"
#include "proto/arena.h"

#include <stdio.h>

enum {
    ARCHIVE_VERSION = 1,
    ARCHIVE_ERROR_BYTES = 256,
};

/* Start it as {.file = file}. */
struct archive_writer {
    FILE *file;
    uint64_t checksum;
    uint64_t bytes;
};

/* Both return false, with errno set, if the write fails. */
bool archive_write(struct archive_writer *writer, const Wire__ArchiveRecord *record);
bool archive_write_encoded(struct archive_writer *writer, struct slice record);

struct archive_reader {
    FILE *file;
    uint64_t checksum;
    uint64_t bytes;
    uint64_t record_at;
    char error[ARCHIVE_ERROR_BYTES]; /* follows the file's name in a sentence */

    const Wire__ArchiveHeader *header;
    VECTOR(Wire__Queue *) queues; /* by name */
    struct arena lasting;

    /* Where the last thing read belongs. */
    size_t queue;
    uint32_t partition;
    uint64_t number; /* of the part in its partition, from 1 */
    Wire__Part *part;

    uint64_t through;
    enum {
        ARCHIVE_SAME_PARTITION,
        ARCHIVE_NEXT_PARTITION,
        ARCHIVE_NEXT_QUEUE,
    } expecting;
    struct buffer encoded;
    const Wire__ArchiveRecord *record; /* the last one read */
    struct arena decoded;
};

/* Reads the header and the queues. Free the reader whatever this returns. */
bool archive_open(struct archive_reader *reader, FILE *file);
void archive_reader_free(struct archive_reader *reader);

enum archive_item {
    ARCHIVE_PART,    /* well formed, and valid until the next read */
    ARCHIVE_DELETED, /* the queue has no more parts, and is to be left out */
    ARCHIVE_END,     /* the file is whole */
    ARCHIVE_REFUSED,
};

enum archive_item archive_read(struct archive_reader *reader);

/* The index of the queue with this name, or the number of queues. */
size_t archive_find_queue(const struct archive_reader *reader, struct slice name);
