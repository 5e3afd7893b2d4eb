/* A message as the log stores it. Integers are little-endian, and a flag announces each part in
 * brackets, so a plain message costs seven bytes more than its body.
 *
 *   flags:1 time:6  [more flags:2]
 *   [trailer: transfer:1 sender:8 number:8 count:4 size:4 (index:4 seq:8)...]
 *   [key: size:2 bytes]  [dedup id: size:2 bytes]  [delay:4]  [only group:4]
 *   [headers: count:1 (name size:4 value size:4)... bytes]
 *   [origin: partition:8 group:4 seq:8 reason:1 size:1 queue]
 *   [rest of the delay:1]  [path: count:1 (partition:8 group:4)...]  [id: birth:8 seq:8]
 *   [timestamp:6]  [extra: size:4 bytes]
 *   [failure, of an origin: deliveries:4 size:1 group's name size:2 nack's reason]
 *   body
 *
 * The first byte's last flag announces sixteen more. Format 2 has six of them, for the six
 * parts before the body, and one for `dedup_in_force`. The time is a stamp of sequencer/timeline.h.
 */
#pragma once

#include "base/bytes.h"
#include "base/random.h"
#include "proto/limits.h"

enum {
    MESSAGE_PLAIN_BYTES = 7, /* what a message without options costs besides its body */
    HEADER_SIZE_BYTES = 4,
    DUPLICATE_INDEX_BYTES = 4,
    DUPLICATE_SEQ_BYTES = 8,
    DUPLICATE_BYTES = DUPLICATE_INDEX_BYTES + DUPLICATE_SEQ_BYTES,
};

/* What names a message for good. It follows from where and when the message was first stored, so
 * only a copy has to store it: a dead letter, a redriven message or an imported one. */
struct message_id {
    uint64_t birth;
    uint64_t seq;
};

/* Where a dead letter came from. */
struct message_origin {
    struct slice queue;
    uint64_t partition;
    uint64_t seq;
    uint32_t group;
    uint8_t reason;
    /* Before format 2, the name is empty and the others are unknown. */
    struct slice group_name;
    uint32_t deliveries;
    struct slice failure;
};

/* On the last message of a batch: what a later owner needs to recognise a repeat of it. */
struct message_trailer {
    uint64_t sender; /* a session, or for a transfer a partition */
    uint64_t number;
    struct slice duplicates;
    uint32_t count; /* of the messages stored */
    bool transfer;
};

/* It borrows all its bytes. The fields after the flags mean something only when theirs is set. */
struct stored_message {
    uint64_t time_ms;
    uint64_t stamp_ms; /* set by message_parse(): the time as it is stored */
    struct slice body;
    struct slice key;
    struct slice dedup_id;
    struct slice
        path; /* where a dead letter has failed before `origin`: see consumer/dead_letter_path.h */
    struct slice extra;
    uint64_t delay_ms;
    uint64_t timestamp_ms; /* its producer's, or 0 */
    uint32_t weight;       /* set by message_parse(): the stored size without the trailer */
    uint8_t header_count;
    bool for_one_group;
    bool has_origin;
    bool has_trailer;
    bool is_copy;        /* it has `id`, and its dedup id is only for show */
    bool dedup_in_force; /* unless this is set too, as on what a mirror has brought */

    uint32_t only_group;
    const uint8_t *header_sizes;
    struct slice headers;
    struct message_origin origin;
    struct message_trailer trailer;
    struct message_id id;
};

size_t message_size(const struct stored_message *message);
void message_write(const struct stored_message *message, uint8_t *out);

/* False if the bytes are not a message within the limits. */
bool message_parse(struct slice bytes, struct stored_message *message);
/* Whether that is because they have a flag of a later format, which is no damage. */
bool message_is_newer(struct slice bytes);

/* A seq_id can be handed out twice: after an accepted loss, or by a store that was put back from a
 * copy. The stamp tells those messages apart. */
static inline struct message_id message_id_at(uint64_t partition, uint64_t seq, uint64_t stamp_ms)
{
    uint64_t state = partition ^ random_next(&stamp_ms);
    return (struct message_id){random_next(&state), seq};
}

/* For a message that was parsed from this place. */
static inline struct message_id message_id_of(const struct stored_message *message,
                                              uint64_t partition, uint64_t seq)
{
    return message->is_copy ? message->id : message_id_at(partition, seq, message->stamp_ms);
}

static inline bool message_is_for(const struct stored_message *message, uint32_t group)
{
    return !message->for_one_group || message->only_group == group;
}
