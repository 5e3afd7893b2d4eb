/* A partition's consumer coordinator: it answers every request that is addressed to a partition,
 * on the ledger of one term. It starts by loading the journal. */
#ifndef SHARDQ_CONSUMER_COORDINATOR_H
#define SHARDQ_CONSUMER_COORDINATOR_H

#include "base/clock.h"
#include "proto/client.pb-c.h"
#include "proto/figures.pb-c.h"
#include "sequencer/ledger.h"

struct coordinator;

/* A request that the node holds until it is answered. */
struct call {
    const Wire__Request *request;
    uint64_t access_key; /* the mark of the key that sent it, or 0 */
    bool abandoned; /* nobody hears the answer any more: a wait must end, having taken nothing */
};

/* What the node gives all its coordinators. No callback calls back into one. Coordinators may
 * step on several threads at once, so what they change here is atomic. */
struct coordinator_host {
    void *context;
    /* Exactly once for each call, which it frees. It fills in the id and any route. */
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

    uint32_t round_bytes; /* the scale of journal entries and snapshots */
    /* The node's budgets, and what all its coordinators together use of them. */
    size_t index_limit_bytes, table_limit_bytes, reply_limit_bytes;
    _Atomic size_t index_bytes;       /* waiting messages, keys and leases */
    _Atomic size_t index_share_bytes; /* the groups' indexes, each counted up to its share */
    _Atomic size_t table_bytes;       /* sessions, their answers, and dedup ids */
    _Atomic size_t reply_bytes;       /* answers that are being put together */
    /* Answers that clients have yet to read count with those. May be NULL. */
    size_t (*unsent_bytes)(void *context);
};

/* `queue` stays valid until the next coordinator_configure(). */
struct coordinator *coordinator_create(struct coordinator_host *host, struct ledger *ledger,
                                       uint64_t partition, const Wire__Queue *queue);
/* Before the first step, if an operator has ever accepted a loss in this partition. */
void coordinator_salvage(struct coordinator *self, struct accepted_loss loss);
/* Answers MOVED to the calls that it holds. The ledger is still there. */
void coordinator_destroy(struct coordinator *self);

void coordinator_configure(struct coordinator *self, const Wire__Queue *queue);

/* Whether the journal is loaded; and why the partition cannot be served, or NULL. */
bool coordinator_ready(const struct coordinator *self);
const char *coordinator_problem(const struct coordinator *self);
/* Whether the problem is a form that this version does not know, and another node might. */
bool coordinator_too_old(const struct coordinator *self);

/* Only when ready. The node has checked `partition`, `version` and `term`, and nothing else. */
void coordinator_call(struct coordinator *self, struct instant now, struct call *call);

/* OK: the target has them durably. NO_QUEUE: it is deleted. Anything else: try again. */
void coordinator_transferred(struct coordinator *self, uint64_t number, Wire__Status status);

/* Only when ready. Fills in a group's figures as of the last step, and needs no step after it. */
void coordinator_figures(const struct coordinator *self, uint32_t group_id, struct instant now,
                         Wire__GroupFigures *figures);

/* Follows every other call here, every change in the ledger and every abandoned call. The ledger
 * steps right after it. Returns the steady_ms of its next step, or NEVER when it is idle. */
uint64_t coordinator_step(struct coordinator *self, struct instant now);

#endif
