/* Decides when a store counts as full. That is early enough that the rounds in flight, the journal,
 * seals and trims still fit, so consumers can always empty it. */
#pragma once

#include "broker/store/lmdb_store.h"
#include "proto/peer.pb-c.h"

struct capacity {
    uint64_t max_disk_bytes; /* 0 for no limit */
    uint64_t system_bytes;   /* the file system's size; 0 if that is not known */
    uint64_t system_free_bytes;
    uint64_t waiting_bytes; /* of messages on their way into the store */
};

/* A store that `was_full` needs a little more room than it had then, so that it does not flap. */
Wire__Fullness capacity_judge(struct capacity capacity, struct lmdb_usage usage, bool was_full);

/* How many more bytes of messages the store can take before it is full. */
uint64_t capacity_available(struct capacity capacity, struct lmdb_usage usage);
