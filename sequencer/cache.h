/* Committed rounds in memory, for all of a node's logs under one budget: fresh ones, so that a
 * consumer that keeps up reads no disk, and those read back for a backlog. */
#pragma once

#include "base/lock.h"
#include "sequencer/round.h"

struct cache {
    size_t limit_bytes;
    size_t used_bytes;
    struct round *rounds; /* the least recently used first */
    struct lock lock;     /* guards `used_bytes` and the list; a round belongs to its log alone */
};

/* The index in log->cached of the first round that ends at or after `seq`. */
size_t cache_search(const struct log *log, uint64_t seq);
/* Takes the round. */
void cache_insert(struct log *log, struct round *round);
/* Marks a round as just used, and charges for what it has gained. */
void cache_touch(struct round *round);
void cache_drop(struct round *round);
void cache_drop_trimmed(struct log *log);
void cache_drop_all(struct log *log);
