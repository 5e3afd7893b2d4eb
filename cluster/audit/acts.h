/* Makes one event of the requests that carry out one administrative act.
 *
 * A purge is a request to each partition of its queue. Each owner logs what it has itself carried
 * out, so nothing rests on what a client says, or on its waiting for the answer. But it does so by
 * way of one node, which adds up the parts that have the same fingerprint. That node logs the act
 * when all its parts have come, or when no more seem to be coming. An owner keeps its part until it
 * hears that it is logged, and otherwise logs it itself. So a failure can split an event or repeat
 * a part of it, and loses only the parts of the node that has failed. */
#pragma once

#include "cluster/membership/peers.h"

/* These results mean something here. Any other is the name of a refusal. */
#define ACT_OK "ok"
#define ACT_UNCHANGED "unchanged"
#define ACT_UNKNOWN "unknown"

enum {
    ACT_QUIET_MS = 1000,    /* the wait for more parts, if the client has not said how many */
    ACT_PATIENCE_MS = 5000, /* and for a part or a retry that is expected: a takeover fits in it */
    ACT_LONGEST_MS = 30000,
    ACTS_KEPT = 1024, /* beyond these, the oldest is logged as it is */
};

struct acts {
    struct node_env *env;
    struct peers *peers;
    struct act *gathered; /* the oldest first; a logged one stays, so that a retry is known */
    size_t gathered_count;
    struct sent_part *sent; /* the oldest first */
    size_t sent_count;
    uint64_t review_at_ms;
};

/* Gathers the part here. `from` is the node that waits to hear that it is logged, or NULL. */
void acts_add(struct acts *acts, const Wire__AuditPart *part, struct peer *from);
/* Has another node gather it, and acts_confirmed() is that node's answer. */
void acts_send(struct acts *acts, Wire__AuditPart *part, struct peer *to);
void acts_confirmed(struct acts *acts, uint64_t part_id);

void acts_step(struct acts *acts);
/* Logs all that is left, and frees it. */
void acts_flush(struct acts *acts);
