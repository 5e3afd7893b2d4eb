/* The ids of the messages that a client has handed over, for shardq_message_id(). */
#pragma once

#include "client/blocking/client.h"

/* Keeps the ids of an answer whose messages are about to join `memory->items`. False when out of
 * memory. */
bool message_ids_keep(struct result_memory *memory, const Wire__Messages *from);
