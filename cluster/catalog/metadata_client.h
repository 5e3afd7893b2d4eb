/* The node's side of the metadata store: the transactions under way, whether the store can be used,
 * and the poll that makes up for what a watch has lost.
 *
 * A transaction is a read, a listing or a compare-and-swap. Build one, and txn_send() it. node.c
 * puts its result into the catalog first, and then tells the part that its purpose names. */
#pragma once

#include "cluster/catalog/catalog.h"
#include "proto/audit.pb-c.h"

enum txn_purpose {
    TXN_POLL,
    TXN_REFRESH, /* nobody waits for it: it only brings the catalog up to date */
    TXN_JOIN,
    TXN_PLAN,
    TXN_STORE,    /* records the count of a store's writes */
    TXN_LEDGER,   /* swaps a partition's record for its ledger */
    TXN_SETTINGS, /* reads the queue of a partition that is being taken over */
    TXN_READ,     /* comes before `request` is decided */
    TXN_WRITE,    /* carries `request` out */
};

struct txn {
    uint64_t ticket;
    enum txn_purpose purpose;
    enum metadata_op op;
    struct request *request; /* which it holds, for TXN_READ and TXN_WRITE */
    uint64_t partition;      /* with its tenure, for TXN_LEDGER and TXN_SETTINGS */
    uint64_t tenure;
    Wire__AuditPart *act; /* in `arena`, for an administrative write that holds no request */
    struct arena arena;
    VECTOR(struct metadata_item) checks;
    VECTOR(struct metadata_item) writes;
    UT_hash_handle hh;
};

struct metadata_client {
    struct node_env *env;
    const struct catalog *catalog;
    struct txn *pending;
    uint64_t tickets;

    bool polling;
    uint64_t polled_at_ms;
    uint64_t list_at_ms;
    uint64_t answered_at_ms;

    bool down; /* the store cannot be used, for the reason in `error` */
    char error[SENTENCE_BYTES];
    bool disk_hung;           /* results wait for the node's own copy of the metadata */
    bool may_return_soon;     /* the trouble may pass by itself, so polls come more often */
    unsigned logged_troubles; /* a bit for each kind, since the store could last be used */
};

struct txn *txn_create(enum txn_purpose purpose, enum metadata_op op);
/* A read of what has changed. Unless `must_list`, it may cover only the cluster and the next ring.
 */
struct txn *txn_for_news(struct metadata_client *client, enum txn_purpose purpose, bool must_list);
/* A write of the cluster's record, which happens only if that record and the latest epoch are still
 * as the catalog has them. Every change of the membership is one, so no two can cross. */
struct txn *txn_swap_cluster(const struct catalog *catalog, enum txn_purpose purpose,
                             const Wire__ClusterRecord *cluster);
void txn_free(struct txn *txn);

/* Adds a key to a read. */
void txn_read(struct txn *txn, struct metadata_key key);
/* Has a swap happen only if the key is at that revision, where 0 means that it is absent. */
void txn_check(struct txn *txn, struct metadata_key key, uint64_t revision);
void txn_write(struct txn *txn, struct metadata_key key, const ProtobufCMessage *record);
void txn_write_bytes(struct txn *txn, struct metadata_key key, struct slice value);
/* Writes a node's record, if that is still as the catalog has it. */
void txn_write_node(struct txn *txn, const struct peer *peer, const Wire__NodeRecord *record);

void txn_send(struct metadata_client *client, struct txn *txn);
/* Sends a transaction that holds the request until its result has come. */
void txn_send_for(struct metadata_client *client, struct txn *txn, struct request *request);
/* Notes what the result says of the store's health, and gives its transaction to the caller. It is
 * NULL if there is none of that ticket. */
struct txn *txn_finish(struct metadata_client *client, const struct metadata_result *result);

/* For a part that has seen a sign that the catalog is behind. */
void metadata_client_poll_soon(struct metadata_client *client);
void metadata_client_step(struct metadata_client *client);
