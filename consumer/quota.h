/* A partition's part of its queue's max_bytes. It measures the committed messages, mostly while
 * they are still in the cache, into journal/sizes.h. */
#pragma once

#include "journal/state.h"

/* 0 if the queue has no limit. */
static inline uint64_t quota_of(const Wire__Settings *settings)
{
    if (!settings || !settings->max_bytes)
        return 0;
    return greater(settings->max_bytes / greater(settings->partitions, 1), 1);
}

void quota_step(struct partition_state *self);
/* Counts the messages that have just been appended, until they are measured. */
void quota_note_appended(struct partition_state *self, uint64_t bytes);

uint64_t quota_used_bytes(const struct partition_state *self);
/* Whether a write is to wait, as the limit is new to this owner and the backlog is being measured.
 * It never waits long: what is not measured by then does not count yet. */
bool quota_is_unknown(struct partition_state *self);
