/* Where things are: which node owns each partition, the running of those that this node owns, and
 * which brokers make up the ring. Each file named here owns the struct that precedes its functions,
 * and opens with the rules that it keeps. */
#pragma once

#include "cluster/catalog/metadata_client.h"

/* election.c only decides, and partition.c acts. */
struct election {
    uint64_t review_at_ms;       /* when a claim that had to wait may be made */
    uint64_t probation_until_ms; /* this node's disk or etcd has failed it lately, and may again */
};

bool election_eligible(const struct peer *peer);
/* Whether this node should take the partition over now. */
bool election_should_claim(struct node *node, const struct partition *partition);
/* Whether every partition must be considered again. The caller then does that. */
bool election_review_due(struct node *node);

/* deletion.c */
struct deletions {
    size_t drops_asked; /* partitions that are at DROP_ASKED */
};

/* Has this node's store drop the deleted partitions, and the catalog forget the oldest tombstones.
 * No partition may be awake. */
void deletions_step(struct node *node);
void deletion_replied(struct node *node, struct partition *partition, struct peer *peer,
                      const Wire__BrokerReply *reply);
/* Whether no owner can answer for it any more. If one might, this asks the brokers to drop it. */
bool deletion_enforce(const struct catalog *catalog, const struct partition *partition);

/* partition.c */
struct scheduler {
    size_t owned; /* partitions that have a ledger */
    VECTOR(struct partition *) awake;
    struct heap timers;
    struct deletions deletions;
};

void partition_take_over(struct node *node, struct partition *partition);
/* Does nothing to a partition that this node does not own. */
void partition_stop(struct node *node, struct partition *partition);
/* Has the partition step before the node sleeps. No partition's step may call this. */
void partition_wake(struct node *node, struct partition *partition);
void partition_record_changed(struct node *node, struct partition *partition);
/* Reads its record and its queue's again, unless that was done a moment ago. */
void partition_refresh(struct node *node, struct partition *partition);
struct txn *partition_txn(const struct partition *partition, enum txn_purpose purpose,
                          enum metadata_op op);
void partition_txn_done(struct node *node, const struct txn *txn,
                        const struct metadata_result *result);
void partition_replied(struct node *node, struct peer *peer, const Wire__BrokerReply *reply,
                       const struct payloads *blocks);
bool partition_ready(const struct partition *partition);
/* For one that this node owns. `needs` has bits of enum ledger_need. */
bool partition_stalled(const struct partition *partition, unsigned needs, char *why, size_t size);
/* `replaced` is the queue's earlier record. */
void partitions_queue_changed(struct node *node, const Wire__QueueRecord *replaced);
void partitions_wake_owned(struct node *node);
/* Takes over those that the election gives to this node. */
void partitions_claim(struct node *node);
/* Notes a client's request to a partition that this node owns, or an append to its store. Other
 * queues may then yield to it (consumer/pacing.h). */
void partitions_note_work(struct node *node, uint64_t partition);
void partitions_step(struct node *node);

/* partition_env.c */
void partition_env_init(struct node *node);

/* planner.c */
struct planner {
    bool writing; /* a TXN_PLAN is under way */
    uint64_t plan_at_ms;
};

/* Whether the catalog has all that was written together with the cluster's record. */
bool planner_view_complete(const struct catalog *catalog);
/* Whether no segment names an earlier epoch than the latest. */
bool planner_settled(const struct catalog *catalog);
/* Whether the desired state differs from the ring, or the ring has yet to settle. */
bool planner_changing(const struct catalog *catalog);
void planner_step(struct node *node);
