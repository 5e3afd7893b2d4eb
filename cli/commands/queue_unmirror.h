/* Having a source forget its mirrors, which `queue promote --force` does too. */
#pragma once

#include "client/shardq.h"

/* A mirror that the queue has been handed over to stays, unless `take_back`: then the queue serves
 * again. `count` gets the number that were forgotten. */
shardq_status queue_unmirror(shardq_client *client, const char *queue, bool take_back,
                             uint64_t *count);
