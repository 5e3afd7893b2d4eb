/* A queue as its owners describe it, with each group's stats summed over the partitions. */
#pragma once

#include "client/shardq.h"

#include <jansson.h>

/* shardq_queue_describe() fills it, and it is valid until the client's next call. */
struct queue_view {
    const shardq_queue *queue;
    const shardq_partition_state *partitions;
};

/* All zero if the partition has no such group. */
shardq_group_state group_in_partition(const shardq_partition_state *partition, const char *group);
/* Sums the group's stats over the partitions, and takes the greatest age. Pointers do not add up,
 * so the result's pointer is 0. */
shardq_group_state group_in_queue(struct queue_view view, const char *group);

/* The messages that are neither leased nor delayed. Some may wait behind others of their key. */
uint64_t group_ready(shardq_group_state state);

/* Sets depth, leased and the other stats, but not the name or the pointer. */
json_t *group_stats_json(json_t *object, shardq_group_state state);
void group_table_print(struct queue_view view);
