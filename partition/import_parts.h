/* Storing the parts of another partition's state, whether an import or a mirror brings them. */
#pragma once

#include "partition/task.h"
#include "proto/batch.h"

/* A walk over a part's messages. Start it as {.stored = stored}. */
struct row_cursor {
    const Wire__StoredMessages *stored;
    struct batch_cursor batch;
    size_t origin;
    size_t id_run, ids_used; /* of that run */
    uint64_t seq;
    struct stored_message message;
    uint8_t header_sizes[2 * LIMIT_HEADERS * HEADER_SIZE_BYTES];
};

/* Moves on to the next message, as it is to be stored here. False after the last. */
bool import_next_row(const struct partition_state *self, struct row_cursor *at);
/* Appends it as the log's next entry. */
void import_append(struct partition_state *self, struct stored_message message, bool ends_batch);
/* Appends one batch of what the log does not have yet. It passes over the seq_ids between the
 * messages, which must be durably dropped. */
void import_append_batch(struct partition_state *self, const Wire__StoredMessages *stored);

/* The seq_ids of a part's messages. */
struct bitmap import_seqs_of(const Wire__StoredMessages *stored);
/* Records that no group will see these messages. */
void import_drop(struct partition_state *self, const struct bitmap *seqs);

/* Each is false if the task must wait, or has failed. */
bool import_group(struct partition_state *self, struct task *task, const Wire__GroupProgress *part);
bool import_dedup_ids(struct partition_state *self, struct task *task, const Wire__DedupIds *ids);
