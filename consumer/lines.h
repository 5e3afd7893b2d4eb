/* Loading the lines of keys and tenants: what the pages list of each, oldest first.
 *
 * A load only finds seq_ids. It **summons** those messages, which unparks them and has the scan
 * read them before anything is chosen. The key or tenant stays in its loading heap until that is
 * over. */
#pragma once

#include "journal/state.h"

/* For a name that is not in memory. NULL if the pages cannot list anything of it. */
struct line *lines_open_key(const struct partition_state *self, const struct group *group);
struct tenant *lines_add_tenant(const struct partition_state *self, struct group *group,
                                uint64_t hash);

/* These ask for more of a line than the index has. */
void lines_extend_key(struct group *group, struct key_queue *key);
void lines_extend_tenant(struct group *group, struct tenant *tenant);
/* The tenant's bookmark is done, so it needs another. */
void lines_mark_again(struct group *group, struct tenant *tenant);

/* Summons those of the messages that are listed, and are neither done nor in memory. */
void lines_summon(struct partition_state *self, struct group *group, const struct bitmap *seqs);

/* Takes every load a step further. False while any waits. With `sparingly`, a load that begins
 * fetches a single message. */
bool lines_load(struct partition_state *self, struct group *group, bool sparingly);

/* Once every load is over and its messages are read. False if nothing was loading. */
bool lines_conclude(struct partition_state *self, struct group *group);
