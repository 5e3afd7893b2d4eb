/* What a node lends the partitions that it owns: its memory budgets, look-ups in its catalog, and
 * the ways to answer a client and to reach another partition. */
#pragma once

#include "base/bytes.h"
#include "proto/client.pb-c.h"
#include "proto/payload.h"

/* A request that the node holds until it is answered. */
struct call {
    const Wire__Request *request;
    uint64_t access_key; /* a fingerprint of the access key that sent it, or 0 */
    bool abandoned; /* nobody hears the answer any more: a wait must end, having taken nothing */
    const struct payloads *bodies; /* set while it is being answered with messages */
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
    /* An index, or a table of dedup ids, is written to pages once it is this large, however much
     * room there is. That bounds the step in which it is written. */
    size_t spill_bytes;
    /* The last two queues that the node has worked for, the latest first. So a partition finds the
     * latest that is not its own. */
    struct active_queue {
        uint64_t queue;
        uint64_t until_ms;
    } active[2];
    /* The node's budgets, and what all its coordinators together use of them. journal/budget.h says
     * how the first is shared. */
    size_t waiting_limit_bytes, session_limit_bytes, reply_limit_bytes;
    _Atomic size_t index_bytes;   /* waiting messages, keys, leases and exports */
    _Atomic size_t dedup_bytes;   /* dedup ids that are not in pages yet */
    _Atomic size_t summary_bytes; /* copies of the pages' filters and fences */
    _Atomic size_t session_bytes; /* sessions and their answers */
    _Atomic size_t reply_bytes;   /* answers that are being put together */
    /* The answers that clients have yet to read, which count towards the same budget. May be NULL.
     */
    size_t (*unsent_bytes)(void *context);
};
