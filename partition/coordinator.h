/* A partition's coordinator. It answers every request that is addressed to the partition, for as
 * long as one term lasts, and begins by loading the journal. It does no I/O: it appends to the
 * ledger's logs, and answers a request once those have committed. */
#pragma once

#include "base/clock.h"
#include "journal/env.h"
#include "proto/arena.h"
#include "proto/stats.pb-c.h"
#include "sequencer/ledger.h"

struct coordinator;

/* `queue` stays valid until the next coordinator_configure(). */
struct coordinator *coordinator_create(struct coordinator_env *env, struct ledger *ledger,
                                       uint64_t partition, const Wire__Queue *queue);
/* Before the first step, if an operator has ever accepted a loss in this partition. */
void coordinator_salvage(struct coordinator *self, struct accepted_loss loss);
/* Ends the calls that it holds with MOVED. They may have run, so routing_answer() tells the client
 * UNAVAILABLE. Call this before destroying the ledger. */
void coordinator_destroy(struct coordinator *self);

void coordinator_configure(struct coordinator *self, const Wire__Queue *queue);

/* Whether the journal is loaded; and why the partition cannot be served, or NULL. */
bool coordinator_ready(const struct coordinator *self);
const char *coordinator_problem(const struct coordinator *self);
/* Whether the problem is a form that this version does not know, and another node might. */
bool coordinator_too_old(const struct coordinator *self);

/* Whether it yielded to other queues in its last step (consumer/pacing.h). */
bool coordinator_yields(const struct coordinator *self);

/* Only when ready. The node has checked `partition`, `version` and `term`, and nothing else. */
void coordinator_call(struct coordinator *self, struct instant now, struct call *call);

/* OK: the target has them durably. NO_QUEUE: it is deleted. Anything else, such as FULL: try again.
 */
void coordinator_transferred(struct coordinator *self, uint64_t number, Wire__Status status,
                             uint64_t target_tail);

/* Only when ready. Fills in a group's stats as of the last step, and needs no step after it. */
void coordinator_stats(const struct coordinator *self, uint32_t group_id, struct instant now,
                       struct arena *arena, Wire__GroupStats *stats);

/* Only when ready. What holds its work back, as a set of Hold. It needs no step after it. */
uint32_t coordinator_holds(const struct coordinator *self, struct instant now);
/* Likewise, the mirror_status of each of its mirrors and of itself as a copy, as a set. */
uint32_t coordinator_mirror_statuses(const struct coordinator *self, struct instant now);

/* Follows every other call here, every change in the ledger and every abandoned call. The ledger
 * steps right after it. Returns the steady_ms of its next step, or NEVER when it is idle. */
uint64_t coordinator_step(struct coordinator *self, struct instant now);

/* Between steps: aborts unless the whole state is consistent. It is too slow for a server. */
void coordinator_check(const struct coordinator *self);
