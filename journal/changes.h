/* The one way in which durable state changes. An owner that acts and an owner that loads the
 * journal run the same code, so they reach the same state. */
#pragma once

#include "journal/state.h"

/* Makes a change and writes it to the journal. */
void change_record(struct partition_state *self, const Journal__Change *change);
/* The same for a change with seq_ids. With none, nothing happens. */
void change_record_seqs(struct partition_state *self, const Journal__Change *change,
                        const struct bitmap *seqs);

/* Records that a group is done with messages that it was not handed. */
void change_give_up(struct partition_state *self, struct group *group, const struct bitmap *seqs);

/* Records that messages are another group's. They were never this one's, so no figure counts them.
 */
void change_hide(struct partition_state *self, const struct group *group,
                 const struct bitmap *seqs);

/* These record only what is a change. */
void change_add_to_set(struct partition_state *self, const struct group *group, enum group_set set,
                       const struct bitmap *seqs);
void change_remove_from_set(struct partition_state *self, const struct group *group,
                            enum group_set set, const struct bitmap *seqs);
/* Those of the messages that are stuck are no longer parked, and are judged again. */
void change_wake_stuck(struct partition_state *self, const struct group *group,
                       const struct bitmap *seqs);

/* Records deliveries that come from a page or from a backup. No figure counts them. */
void change_restore(struct partition_state *self, const struct group *group,
                    const struct delivery_record *delivery, const struct bitmap *seqs);

/* Records that the messages were leased once more at another site, where the lease stays. */
void change_count_delivery(struct partition_state *self, const struct group *group,
                           const struct bitmap *seqs, uint64_t time_ms);

/* Gives up the deliveries that are in pages, as if they had never been, and resets the index. */
void change_forget_paged(struct partition_state *self, const struct group *group);

/* Decodes the seq_ids that a change names. The caller frees them, even if they are malformed. */
bool change_seqs(const Journal__Change *change, struct bitmap *seqs);
/* False if the change is of a kind that this version does not know. */
bool change_replay(struct partition_state *self, const Journal__Change *change);
