/* Choosing the messages of the next transfer (transfer.h): dead letters, or those of a redrive. */
#pragma once

#include "journal/state.h"

enum {
    TRANSFER_RETRY_MS = 500
};

/* Journals the beginning of a transfer, if the group has messages that can leave now. */
void transfer_begin_for(struct partition_state *self, struct group *group);

/* The queue that a dead letter came from, or its copy here. NULL if that has been deleted. */
const Wire__Queue *transfer_origin_queue(const struct partition_state *self,
                                         const struct message_origin *origin);
/* Whether a message is a dead letter whose queue and group still exist. */
bool transfer_can_return(const struct partition_state *self, const struct stored_message *message);

bool transfer_lacks_its_queue(const struct partition_state *self);
bool transfer_will_free_a_key(const struct partition_state *self, const struct group *group);
