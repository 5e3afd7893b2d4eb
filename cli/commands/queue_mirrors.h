/* The part of `queue show` and `queue list` that is about a queue's mirrors, or about the queue as
 * a mirror's copy. */
#pragma once

#include "cli/commands/queue_view.h"
#include "cli/framework/table.h"

bool queue_is_a_copy(const shardq_queue *queue);
/* Whether it has a mirror, or is or was a copy. */
bool queue_is_mirrored(struct queue_view view);
/* What follows the name of a queue that refuses changes, or else "". A view without partitions
 * cannot show that the queue has been handed over. */
const char *queue_mirrors_mark(struct queue_view view);

/* Sets mirrors, handed_over and copy. */
void queue_mirrors_json(json_t *object, struct queue_view view);
/* Adds a few rows for the copy and for each mirror to a table of two columns. */
void queue_mirrors_add_rows(struct table *table, struct queue_view view);

#define QUEUE_MIRRORS_HEADING "QUEUE\tROLE\tSTATE\tLAG"

/* Adds one row for the copy and for each mirror, under that heading. */
void queue_mirrors_add_listing(struct table *table, struct queue_view view);
