/* Writing batches to a partition's message log, and what must be remembered so that none is written
 * twice. All of it can be learned again from the messages themselves, so the journal may lag. */
#pragma once

#include "base/vector.h"
#include "proto/batch.h"
#include "sequencer/dedup.h"
#include "sequencer/log.h"
#include "sequencer/message.h"
#include "sequencer/timeline.h"
#include "sequencer/timestamps.h"

enum {
    /* So that a batch's list of duplicates fits in one entry. */
    LIMIT_DEDUP_BATCH_MESSAGES = 1 << 18
};

struct produced_batch {
    uint64_t sender; /* a session, or for a transfer a partition */
    uint64_t number;
    struct range seqs;
    struct buffer duplicates;
    uint32_t only_group;
    bool for_one_group;
    bool transfer;
};

/* The last transfer from another partition. */
struct transfer_source {
    uint64_t partition;
    uint64_t appended;
    uint64_t saved;
};

struct stamp_rise {
    uint64_t seq;
    uint64_t earlier_ms; /* the last stamp before that message */
};

struct producers {
    struct log *log;
    struct dedup dedup;
    VECTOR(struct produced_batch) unsaved; /* in the log, but not yet in the journal */
    VECTOR(struct transfer_source) sources;
    uint64_t last_time_ms; /* the last stamp */
    /* Where imported messages that the journal has yet to cover have raised it. */
    VECTOR(struct stamp_rise) rises;
    struct timeline timeline;
    struct timestamps timestamps;
    uint64_t last_keyed_seq;
    uint64_t last_delayed_seq;
    uint64_t last_due_ms;    /* the stamp at which the last delay ends */
    uint64_t appended_bytes; /* by this owner */
};

void producers_free(struct producers *producers);

/* A batch, with what is known of those of its dedup ids that are no longer in `dedup`. */
struct checked_batch {
    const Wire__Batch *batch;
    const uint64_t *paged_seqs; /* for each message, the seq_id that has its id, or 0; or NULL */
};

/* About what the batch would add to the log. */
size_t producers_plain_bytes(const Wire__Batch *batch);

/* What the batch's new dedup ids would add to the table. */
size_t producers_dedup_cost(const struct producers *producers, struct checked_batch checked);

/* Whether every message repeats a dedup id. If so, it adds them to `duplicates`. */
bool producers_all_duplicates(const struct producers *producers, struct checked_batch checked,
                              struct buffer *duplicates);

/* Sets all that a row says but its delay. `header_sizes` is room that the message borrows. */
void producers_fill_message(struct stored_message *message, const struct batch_row *row,
                            uint8_t *header_sizes);

/* Appends a checked batch that has a new message. The result lasts until `unsaved` changes. */
const struct produced_batch *producers_enqueue(struct producers *producers,
                                               struct checked_batch checked, uint64_t sender,
                                               uint64_t number, uint64_t wall_ms,
                                               uint64_t default_delay_ms);

bool producers_has_transfer(struct producers *producers, const Wire__Transfer *transfer);
/* Appends a transfer unless it has been appended before. False if it is malformed. */
bool producers_transfer(struct producers *producers, const Wire__Transfer *transfer,
                        uint64_t wall_ms);

/* Learns from a message that an earlier owner wrote. */
void producers_replay(struct producers *producers, uint64_t seq,
                      const struct stored_message *message);

/* It is added if it is new. */
struct transfer_source *producers_source(struct producers *producers, uint64_t partition);
