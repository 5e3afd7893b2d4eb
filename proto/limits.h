/* The limits that clients and servers agree on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* A hello offers this range, and the welcome names the newest that both sides speak. */
    PROTOCOL_OLDEST = 1,
    PROTOCOL_VERSION = 1,

    LIMIT_MESSAGE_BYTES = 1 << 20, /* body, header names and header values */
    LIMIT_BATCH_BYTES = 16 << 20,  /* the same with keys and dedup ids, over one batch */
    LIMIT_BATCH_MESSAGES = 1 << 20,
    LIMIT_BATCH_HEADERS = 1 << 21,
    LIMIT_FRAME_BYTES = 32 << 20,
    LIMIT_DECODED_GROWTH_BYTES = 32 << 20, /* more than the columns of any legal batch need */
    LIMIT_ANSWER_BYTES = 2 << 20, /* a take or peek stops at the message that passes this */
    LIMIT_ANSWER_MESSAGES = 1 << 16,
    LIMIT_HEADERS = 64,
    LIMIT_KEY_CHARACTERS = 128, /* of a key or dedup id; UTF-8 continuation bytes are free */
    LIMIT_KEY_BYTES = 4 * LIMIT_KEY_CHARACTERS,
    LIMIT_NAME_BYTES = 80, /* of a queue, group, node or zone */
    LIMIT_COMMIT_METADATA_BYTES = 4096,
    LIMIT_REASON_BYTES = 1024, /* of a nack, and of the text that a selector looks for */
    PATH_STEP_BYTES = 8 + 4,   /* of a dead letter's path: see consumer/dead_letter_path.h */
    PATH_MOST_STEPS = 255,
    LIMIT_PARTITIONS = 64,
    LIMIT_GROUPS = 64,
    LIMIT_SHARDS = 1 << 16,
    LIMIT_UNSETTLED = 1024, /* how far a request's number may be above `settled` */

    LIMIT_LEASE_MS = 12 * 3600 * 1000,
    LIMIT_SHORT_DELAY_MS = 12 * 3600 * 1000, /* a longer one needs FORMAT_OF_LONG_DELAYS */
    LIMIT_BUSIEST_TENANTS = 5,
    LIMIT_DEDUP_WINDOW_MS = 24 * 3600 * 1000,
    LIMIT_WAIT_MS = 60 * 1000,
    SESSION_IDLE_MS = 5 * 60 * 1000, /* an owner forgets a session that is silent this long */

    /* An owner ends an export whose client is silent for the time that the client asked for, which
     * must lie between these. */
    EXPORT_TIMEOUT_LEAST_MS = 1000,
    EXPORT_TIMEOUT_MOST_MS = 3600 * 1000,
};

#define LIMIT_TIMESTAMP_MS ((UINT64_C(1) << 48) - 1)

/* A year, even if it is a leap year. */
#define LIMIT_DELAY_MS (UINT64_C(366) * 24 * 3600 * 1000)
#define DELAY_REFUSAL "a delay may be at most a year (366 days)"

/* In a field of 32 bits, these say that the delay, or the time at which it ends, is elsewhere. */
#define DELAY_IS_LONG UINT32_MAX
#define DELAY_IS_A_TIME (UINT32_MAX - 1)

#define NAME_RULE "1 to 80 characters of A-Z a-z 0-9 _ . -"
#define DEFAULT_SERVER "127.0.0.1:7470" /* where a node listens, and where a client looks */
#define DEFAULT_GROUP "default"

bool name_valid(const uint8_t *name, size_t size);
bool key_valid(const uint8_t *key, size_t size);

/* The partition, of `partitions`, that a key's messages go to: CRC-32 of the key, modulo. */
uint32_t key_partition(const uint8_t *key, size_t size, uint32_t partitions);
