/* What an answer says of its messages that the released structs have no member for. */
#pragma once

#include "client/blocking/client.h"

/* Keeps the ids and reasons of the messages that are about to be added to `memory->items`, and sets
 * the origins of `messages`, which are those. Returns false when out of memory. */
bool message_details_keep(struct result_memory *memory, const Wire__Messages *from,
                          shardq_message *messages);
