/* Building a column batch a message at a time, and reading back what became of each message. */
#ifndef SHARDQ_CLIENT_BLOCKING_COLUMNS_H
#define SHARDQ_CLIENT_BLOCKING_COLUMNS_H

#include "client/blocking/client.h"

enum column {
    COLUMN_BODY_SIZES,
    COLUMN_BODIES,
    COLUMN_KEY_SIZES,
    COLUMN_KEYS,
    COLUMN_DEDUP_ID_SIZES,
    COLUMN_DEDUP_IDS,
    COLUMN_HEADER_COUNTS,
    COLUMN_HEADER_SIZES,
    COLUMN_HEADERS,
    COLUMN_DELAYS,
    COLUMN_COUNT,
};

/* All zero is an empty batch. */
struct columns {
    struct buffer of[COLUMN_COUNT];
    size_t count;
};

/* Refuses a message that is past a limit. `*bytes` gets its size, as the limits count it. */
shardq_status outgoing_check(shardq_client *client, const shardq_outgoing *message, size_t *bytes);

/* Adds a message that was checked. When out of memory, it returns false and adds nothing. */
bool columns_add(struct columns *columns, const shardq_outgoing *message);
/* It points into the columns. */
Wire__Batch columns_batch(const struct columns *columns);
/* Empties them, and keeps their memory if that is no more than `keep_bytes`. */
void columns_clear(struct columns *columns, size_t keep_bytes);

/* Start it as {.answer = answer}. */
struct enqueued_cursor {
    const struct client_answer *answer;
    size_t index;
    size_t duplicates;
};

static inline shardq_enqueued enqueued_next(struct enqueued_cursor *cursor)
{
    const Wire__Enqueued *enqueued = cursor->answer->response->enqueued;
    size_t index = cursor->index++;
    shardq_enqueued result = {.seq = enqueued->first_seq + index - cursor->duplicates,
                              .partition = cursor->answer->partition};
    if (cursor->duplicates < enqueued->n_duplicate_indexes &&
        enqueued->duplicate_indexes[cursor->duplicates] == index) {
        result.seq = enqueued->duplicate_seqs[cursor->duplicates++];
        result.duplicate = true;
    }
    return result;
}

#endif
