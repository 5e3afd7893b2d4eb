/* An era is one group's progress in one partition, from the group's creation or a seek up to the
 * next seek or the group's deletion. Within an era, what is done never comes back.
 *
 * A call that overlaps a seek may have run on either side of it. Its deliveries are then doubtful
 * in both eras: they can explain a message's end, and prove nothing. */
#pragma once

#include "tests/sim/model.h"

/* One message at one seq_id, as one era has it. A tick of 0 is never. */
struct standing {
    VECTOR(struct model_delivery *) deliveries; /* by their number */
    VECTOR(struct model_delivery *) doubtful;
    uint64_t done_tick;          /* a client heard that it was dequeued or acked */
    uint64_t omitted_tick;       /* a peek first passed over it */
    uint64_t reason_missed_tick; /* it was first shown without the reason of an answered nack */
    uint64_t shown_tick;         /* the last call that found it not done was made */
};

struct era {
    struct partition_model *partition;
    uint32_t group;
    Wire__Seek seek; /* that began it, if one did */

    /* The call that began it was made and answered, and likewise the one that ends it. Each is
     * NEVER until then. */
    uint64_t opening_tick, opened_tick;
    uint64_t closing_tick, closed_tick;
    bool ends_in_deletion;

    VECTOR(struct standing) standings; /* seq_id 1 first */
    VECTOR(struct asking) empty_takes;
};

/* Gives each group its first era. */
void eras_begin(struct partition_model *partition);
void eras_free(struct partition_model *partition);
uint32_t eras_count(const struct partition_model *partition, uint32_t group);

/* Each pair is called before the request is sent, and once it is answered. */
void eras_seeking(struct world *world, struct partition_model *partition, uint32_t group,
                  const Wire__Seek *seek);
void eras_sought(struct world *world, struct partition_model *partition);
void eras_deleting_group(struct world *world, struct queue_model *queue, uint32_t group);
void eras_deleted_group(struct world *world, struct queue_model *queue, uint32_t group);
/* Or deleted. */
bool eras_group_deleting(const struct queue_model *queue, uint32_t group);

/* The era in which an answered call surely ran, or NULL. */
struct era *era_of(struct world *world, const struct asking *asking);
/* Whether a call between these ticks can have run in the era. */
bool era_overlaps(const struct era *era, uint64_t asked_tick, uint64_t answered_tick);
struct standing *era_standing(struct era *era, uint64_t seq);

/* Sets the delivery's era. */
void eras_add_delivery(struct world *world, struct model_delivery *delivery);
void era_note_done(const struct model_delivery *delivery, uint64_t tick);
void era_note_shown(struct world *world, struct era *era, uint64_t seq, uint64_t asked_tick);
void era_note_omitted(struct era *era, struct range seqs, uint64_t answered_tick);
