/* The answers behind a queue's description, for the commands that show more than shardq.h has. Each
 * lasts as long as the description does. */
#pragma once

#include "client/shardq.h"
#include "proto/client.pb-c.h"

const Wire__Queue *client_queue_answer(const shardq_queue *queue);
const Wire__PartitionState *client_partition_answer(const shardq_partition_state *partition);
