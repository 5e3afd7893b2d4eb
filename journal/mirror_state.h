/* The mirrors that follow a partition, as their source knows them.
 *
 * A mirror begins with the cut of an export, under the id of its copy. From there on it reads both
 * logs, so the source keeps whatever the copy has not said that it has: the messages, and the
 * journal's entries even behind a snapshot. That word is journalled before anything is trimmed on
 * the strength of it, so no later owner looks for what is gone. A mirror that is broken keeps
 * nothing, and stays on record until it is replaced or forgotten. */
#pragma once

#include "base/bitmap.h"
#include "journal/backlog.h"
#include "proto/client.pb-c.h"
#include "proto/journal.pb-c.h"
#include "proto/limits.h"

struct partition_state;

struct mirror {
    Journal__MirrorRecord record; /* without its name */
    char name[LIMIT_NAME_BYTES + 1];

    /* What this owner knows besides. */
    uint64_t through, first_entry; /* as last heard, and so no lower than the record's */
    struct backlog messages, changes;
    bool measured; /* the backlogs reach up to the logs' tails */
    uint64_t noted_at_ms;
    uint64_t draining_until_ms;
    bool stopping; /* it is to be handed over once the message log has committed */
};

/* How far the transfers from here reach in another partition. */
struct arrival {
    uint64_t partition, seq;
};

struct mirrors {
    VECTOR(struct mirror) all;
    VECTOR(struct arrival) arrivals; /* kept with no mirror too, for the first feed of a new one */

    uint64_t changed_at;     /* the journal has the records once this entry is committed */
    uint64_t first_entry;    /* no entry from here on may be trimmed yet; 0 until that is known */
    uint64_t progress_entry; /* no later entry has a change that a mirror passes on */
    uint64_t message_bytes, journal_bytes; /* of the two logs, when the backlogs last grew */
};

struct mirror *mirrors_find(const struct partition_state *self, uint64_t copy_id);

/* Whether a copy needs the change in order to follow. It has no use for sessions, pages or the ends
 * of leases, and it learns the dedup ids from the messages. */
bool mirrors_pass_on(const Journal__Change *change);

/* Whether nothing is handed out or transferred, for the sake of a switch to a copy. */
bool mirrors_drain(const struct partition_state *self);
/* Whether the partition has been handed over to a copy, or is about to be, and so changes no more.
 */
bool mirrors_stop(const struct partition_state *self);

/* Takes out of `seqs` the messages that a copy may lack. */
void mirrors_spare(const struct partition_state *self, struct bitmap *seqs);
/* The journal's first entry that must stay for a mirror, or UINT64_MAX. */
uint64_t mirrors_first_entry(struct partition_state *self);

uint64_t mirror_behind_since_ms(const struct mirror *mirror);
/* The state borrows the mirror's name. */
Wire__MirrorState mirror_describe(const struct partition_state *self, const struct mirror *mirror,
                                  uint64_t wall_ms);
/* The change that notes `record`, which is given the name and must outlive it. */
Journal__Change mirror_change(Journal__MirrorRecord *record, const char *name);

/* For the journal's ARRIVED and MIRROR_ changes. False if one is malformed. */
bool mirrors_apply(struct partition_state *self, const Journal__Change *change);
void mirrors_write_arrivals(struct partition_state *self);
void mirrors_write_snapshot(struct partition_state *self);
void mirrors_free(struct mirrors *mirrors);
