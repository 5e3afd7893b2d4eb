/* What a node lends the partitions that it owns: its memory budgets, look-ups in its catalog, and
 * the ways to answer a client and to reach another partition. */
#pragma once

#include "base/bytes.h"
#include "proto/client.pb-c.h"

/* A request that the node holds until it is answered. */
struct call {
    const Wire__Request *request;
    uint64_t access_key; /* a fingerprint of the access key that sent it, or 0 */
    bool abandoned; /* nobody hears the answer any more: a wait must end, having taken nothing */
};

/* What the node gives all its coordinators. No callback calls back into one. Coordinators may
 * step on several threads at once, so what they change here is atomic. */
struct coordinator_env {
    void *context;
    /* It is called exactly once for each call, and frees it. It fills in the id and any route. */
    void (*answer)(void *context, struct call *call, Wire__Response *response);
    /* The live queue of that name, or with that partition; else NULL. Borrowed for the step. */
    const Wire__Queue *(*queue_named)(void *context, struct slice name);
    const Wire__Queue *(*queue_of)(void *context, uint64_t partition);
    /* Whether a call that has an access key may send dead letters back to that queue. */
    bool (*may_return)(void *context, const struct call *call, const Wire__Queue *origin);
    /* One attempt to send dead letters. coordinator_transferred() may follow, or nothing. */
    void (*transfer)(void *context, uint64_t target, const Wire__Transfer *transfer);
    /* The queue's last stamp was this far ahead, and now counts as the present. May be NULL. */
    void (*clock_corrected)(void *context, const Wire__Queue *queue, uint64_t ahead_ms);

    uint32_t format;      /* the cluster's, or an earlier one */
    uint32_t round_bytes; /* journal entries and snapshots are sized in multiples of this */
    /* The node's budgets, and what all its coordinators together use of them. */
    size_t index_limit_bytes, table_limit_bytes, reply_limit_bytes;
    _Atomic size_t index_bytes;       /* waiting messages, keys and leases */
    _Atomic size_t index_share_bytes; /* the groups' indexes, each counted up to its share */
    _Atomic size_t table_bytes;       /* sessions, their answers, and dedup ids */
    _Atomic size_t reply_bytes;       /* answers that are being put together */
    /* The answers that clients have yet to read, which count towards the same budget. May be NULL.
     */
    size_t (*unsent_bytes)(void *context);
};
