/* What a node has seen of etcd, and whether an answer can follow from that. It does no I/O.
 *
 * Nodes never delete a record, and etcd's revision only grows. So an answer contradicts the history
 * if it is older than what was known before the query, lacks a key that was known, counts too
 * few keys, or shows another cluster's record.
 *
 * The records of deleted queues and partitions stay in etcd for good, so the history does not keep
 * a row for each. It forgets them once they have been listed, and goes on counting their keys. */
#pragma once

#include "metadata/copy/copy.h"
#include "metadata/copy/loss_mark.h"

/* The least that a linearizable answer must show. */
struct baseline {
    uint64_t rank;
    size_t key_count; /* of the keys seen in that rank's generation */
};

struct history {
    struct lineage cluster; /* its id is 0 until a new node has found one */
    bool recognised;        /* etcd has shown that cluster since this process began */
    struct baseline baseline;
    struct copied_record *seen; /* without values; the owner frees it with copy_free() */
    size_t tombstones;          /* among those */
    uint64_t listed_revision;   /* every key that existed at this revision has been counted */
    uint64_t forgotten_rank;    /* a key up to this rank that has no row ended as a tombstone */
};

enum history_verdict {
    VERDICT_SOUND,
    VERDICT_UNRELATED, /* the node is starting, and etcd has no cluster or another one */
    VERDICT_MARKED,    /* another node has found records missing */
    VERDICT_LOST,
    VERDICT_REPLACED,      /* by another cluster, or by a rebuild of this one */
    VERDICT_STALE_REBUILD, /* etcd was rebuilt from copies that are older than this node's */
};

/* Starts from the records in the node's copies. Without a `cluster_id` there must be none. */
void history_init(struct history *history, uint64_t cluster_id, const struct copied_record *copied);

/* `before` is the baseline as it was when the request was sent. Unless the result is that of a swap
 * that is done, it must show the cluster's record and the loss mark, where they exist. */
enum history_verdict history_check(const struct history *history, struct baseline before,
                                   const struct metadata_request *request,
                                   const struct metadata_result *result);

/* These take in a sound result, and a hint. */
void history_accept(struct history *history, const struct metadata_request *request,
                    const struct metadata_result *result);
void history_note(struct history *history, const struct metadata_item *item);
