/* A user's outgoing messages: checking each, adding it to a batch, and reading from the answer what
 * became of it. */
#pragma once

#include "client/blocking/client.h"
#include "proto/batch_builder.h"

/* Refuses a size that no version of shardq_scheduled has had. */
shardq_status outgoing_check_size(shardq_client *client, size_t size);
/* Copies a message from a program whose shardq_scheduled has `size` bytes. A shardq_outgoing is its
 * first member, and so may be given too. What this version cannot obey is refused. */
shardq_status outgoing_read(shardq_client *client, const void *given, size_t size,
                            shardq_scheduled *message);

/* Refuses a message that is past a limit. `*bytes` gets its size, as the limits count it. */
shardq_status outgoing_check(shardq_client *client, const shardq_scheduled *scheduled,
                             size_t *bytes);
/* The part of that which needs no clock and no client. A refusal has a static sentence. */
shardq_status outgoing_check_limits(const shardq_scheduled *scheduled, size_t *bytes,
                                    const char **error);

/* Adds a message that was checked. Returns false when out of memory. */
bool outgoing_add(struct batch_builder *builder, const shardq_scheduled *scheduled);

/* Walks the answer to an enqueue, a message at a time. Start it as {.answer = answer}. */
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
