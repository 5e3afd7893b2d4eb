/* The node's copy of the metadata: the cluster's record, the rings, queues, partitions and stores,
 * and the nodes' records, which it keeps in their peers.
 *
 * Records come from watches, listings, reads and the node's own writes, in any order, and the
 * higher revision wins. The copy may be stale, so whatever must be safe rests on a compare-and-swap
 * or on a fresh read. The catalog acts on nothing: catalog_apply() returns what has changed.
 *
 * A deleted queue or partition leaves a tombstone, which stays in the metadata store for good. The
 * catalog keeps those apart from the live records, and only for a while: placement/deletion.c has
 * it forget the oldest. One that is needed again is read again, like any record that is not here.
 */
#pragma once

#include "cluster/membership/peers.h"

#include <uthash.h>

/* Partition ids have this bit and none above it, which tells them from connection ids. A queue's id
 * is that of its first partition, and a multiple of LIMIT_PARTITIONS. */
#define PARTITION_ID_BIT ((uint64_t)1 << 61)

struct ring_epoch {
    struct placement placement;
    uint64_t revision;
};

struct store_entry {
    uint64_t id;
    uint64_t writes;
    uint64_t revision;
    UT_hash_handle hh;
};

struct queue_entry {
    char name[LIMIT_NAME_BYTES + 1];
    Wire__QueueRecord *record;
    uint64_t revision;
    uint64_t make_fair_at_ms; /* this node makes no attempt at Lookup.make_fair before then */
    uint64_t applied_at_ms;
    UT_hash_handle hh;
};

/* An entry stays at its address until its tombstone is forgotten. */
struct partition {
    uint64_t id;
    Wire__PartitionRecord *record;
    uint64_t revision;
    uint64_t applied_at_ms;
    UT_hash_handle hh;

    /* The rest belongs to placement/. It lies here so that a request needs only one look-up. */
    struct ledger *ledger;           /* from the start of a takeover until the node loses it */
    struct coordinator *coordinator; /* once the ledger is open and the settings are fresh */
    uint64_t tenure;                 /* counts the ledgers, to tell an earlier one's results */
    enum {
        SETTINGS_STALE,
        SETTINGS_ASKED,
        SETTINGS_FRESH
    } settings;
    uint64_t version_wanted;   /* the latest version of its queue that a request has named */
    bool accepts_loss;         /* until the operator has been told that it serves again */
    uint64_t loss_told_to;     /* the id of the request that was told so; its answer may be lost */
    bool resigned;             /* this process has found it in a form that it cannot read */
    uint64_t backoff_until_ms; /* after losing it, so that two nodes do not fight over it */
    uint64_t refresh_at_ms;
    uint64_t step_at_ms;
    uint64_t put_off_in_step; /* the node's step in which it let others go first, or 0 */
    struct heap_node timer;
    bool awake;
    VECTOR(struct peer *) dropped_on; /* the brokers that have dropped it, once it is deleted */
    enum {
        DROP_WANTED,
        DROP_ASKED,
        DROP_DONE
    } own_drop; /* from this node's store */

    /* Sets of held kinds, which belong to membership/hold_watch.c. */
    struct {
        uint32_t last;      /* at the last look */
        uint32_t in_period; /* at any look of the current period */
        uint32_t logged;
    } holds;
};

struct catalog {
    struct peers *peers;
    struct arena entries;         /* of rings and stores */
    Wire__ClusterRecord *cluster; /* NULL until it has been seen */
    uint64_t cluster_revision;
    uint64_t listed_revision; /* the catalog has every write up to this one */
    VECTOR(struct ring_epoch *) rings;
    const struct ring_epoch *ring; /* the latest, or NULL before the first */
    uint64_t epoch;                /* of that ring, or 0 */
    struct queue_entry *queues;    /* the live ones */
    struct partition *partitions;
    uint64_t queue_keys; /* about how many the metadata store has, tombstones included */

    /* Tombstones, in the order in which they were applied. */
    struct queue_entry *deleted_queues;
    struct partition *deleted_partitions;
    struct partition *next_to_drop; /* the first of those that deletion.c has yet to see */
    uint64_t forgotten_revision;    /* of the latest tombstone that has been forgotten */

    struct store_entry *stores;
    char unreadable[SENTENCE_BYTES]; /* names the last record that did not decode, if any */
};

/* Leaves out the deleted ones. */
#define EACH_PARTITION(partition, catalog)                               \
    for (struct partition *partition = (catalog)->partitions; partition; \
         (partition) = (partition)->hh.next)

/* At most one field is set, and none if the record was old, unreadable or a store's. */
struct catalog_change {
    bool cluster;
    bool ring; /* there is a new latest epoch */
    struct peer *peer;
    struct partition *partition;
    /* A queue's earlier record, to which coordinators may still point. The caller frees it with
     * catalog_free_record() once they have the new one. */
    Wire__QueueRecord *replaced_queue;
};

struct catalog_change catalog_apply(struct catalog *catalog, const struct metadata_item *item);
/* Each frees the oldest tombstone of its kind, whose revision must have been listed. */
void catalog_forget_queue(struct catalog *catalog);
void catalog_forget_partition(struct catalog *catalog);
void catalog_free_record(void *record);
void catalog_free(struct catalog *catalog);

/* Each of these is NULL, or all zero, if the catalog has none. */
const struct snapshot *catalog_ring(const struct catalog *catalog);
const struct snapshot_member *catalog_member(const struct catalog *catalog, const char *id);
const struct placement *catalog_placement(const struct catalog *catalog, uint64_t epoch);
struct partition *catalog_partition(const struct catalog *catalog, uint64_t id);
struct store_entry catalog_store(const struct catalog *catalog, uint64_t id);
/* The first finds a tombstone too, as catalog_partition() does, and the other two do not. */
struct queue_entry *catalog_queue(const struct catalog *catalog, struct slice name);
const Wire__Queue *catalog_live_queue(const struct catalog *catalog, struct slice name);
const Wire__Queue *catalog_queue_of(const struct catalog *catalog,
                                    const struct partition *partition);
/* Empty if that queue is not known, or has no group with that id. */
struct slice catalog_group_name(const struct catalog *catalog, const struct partition *partition,
                                uint32_t group_id);
/* The owner that the partition's record names, if that very process is up. */
struct peer *catalog_live_owner(const struct catalog *catalog, const struct partition *partition);
