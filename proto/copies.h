/* What both sites, and the mirror between them, must agree on about a queue and its copy. */
#pragma once

#include "proto/client.pb-c.h"

#include <stdbool.h>

enum {
    POSITION_INDEX_BITS = 20, /* of a position in a journal: see FeedChanges */
    LIMIT_FORMER_IDS = 16,
    LIMIT_MIRRORS = 8,          /* of one queue */
    MIRROR_HEARTBEAT_MS = 2000, /* a mirror that is idle tells the copy so this often */
};

/* An error's printf format, which takes the queue's name. */
#define IS_A_COPY                                                                              \
    "queue %.*s is a mirror's copy, and can only be read; use its source, or make it a queue " \
    "with `shardq queue promote`"

/* Whether it is a copy that has not been promoted. */
static inline bool queue_is_copy(const Wire__Queue *queue)
{
    return queue->copy && queue->copy->state < WIRE__COPY__STATE__PROMOTED;
}

/* The id that a partition has in this queue, if it is one of the queue's or of a queue that this
 * one is a copy of. Otherwise 0. */
uint64_t queue_partition_for(const Wire__Queue *queue, uint64_t partition);

/* Writes the former ids of a copy of `source`, and gives their count. */
size_t queue_former_ids_after(const Wire__Queue *source, uint64_t ids[LIMIT_FORMER_IDS]);

/* A word for JSON, and a phrase for people that follows "because". */
const char *break_name(Wire__Break broken);
const char *break_cause(Wire__Break broken);
