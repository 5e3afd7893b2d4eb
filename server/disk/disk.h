/* Owns the store while the node runs. It carries the node's jobs to the worker threads and back,
 * runs the scrubber, and keeps the node informed of space and damage.
 *
 * It never destroys a copy that may be needed. A damaged store is set aside, not deleted, and one
 * that was set aside is deleted only once the cluster is whole without it. */
#pragma once

#include "base/durations.h"
#include "cluster/node.h"
#include "server/disk/folder.h"
#include "server/restart.h"
#include "server/server.h"

struct disk;
struct event_base;

/* NULL, with the reason logged, if the node cannot have a store. The folder is borrowed. */
struct disk *disk_open(struct event_base *base, struct folder *folder,
                       const struct server_config *config, enum restart_cause cause);
/* Marks the folder clean, unless the store is in any doubt. */
void disk_close(struct disk *disk);

uint64_t disk_store_id(const struct disk *disk);

/* Jobs start at the next flush. */
void disk_add(struct disk *disk, struct broker_job *job);
void disk_flush(struct disk *disk);

enum disk_state {
    DISK_WORKING,
    DISK_FAILED,  /* the node must stop */
    DISK_DAMAGED, /* the node must start over, to examine its store or on a new one */
};

/* Gives the node its finished jobs, and what has changed. Call it before each step. */
enum disk_state disk_report(struct disk *disk, struct node *node, struct instant now);

/* When to report again, even if nothing wakes the event loop. */
uint64_t disk_deadline_ms(const struct disk *disk);

struct disk_stats {
    struct durations commits;
    uint64_t file_bytes;
    uint64_t available_bytes; /* before enqueues are refused */
};

struct disk_stats disk_stats(const struct disk *disk);

void disk_release_memory(struct disk *disk);
