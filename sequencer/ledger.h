/* A partition's two logs, messages and journal, under one term, as its coordinator uses them once a
 * takeover has settled where both end. The node creates, steps and destroys a ledger through env.h.
 */
#pragma once

#include "sequencer/log.h"

struct ledger;

/* Where both logs were taken to end, when an operator last gave up replicas that a takeover could
 * not do without. */
struct accepted_loss {
    bool accepted;
    uint64_t messages_end;
    uint64_t journal_end;
    uint64_t epoch;
};

uint64_t ledger_term(const struct ledger *ledger);
struct log *ledger_messages(struct ledger *ledger);
struct log *ledger_journal(struct ledger *ledger);

/* Call this once the journal is loaded and its trims have been passed to log_trim() again. Repair
 * waits for it, or it would take trimmed entries for missing ones. */
void ledger_loaded(struct ledger *ledger);

/* For an answer that writes nothing. Take a ticket once the request has arrived; when it is
 * confirmed, no other owner can have committed anything before the ticket was taken. */
uint64_t ledger_fence(struct ledger *ledger);
bool ledger_confirmed(const struct ledger *ledger, uint64_t ticket);

/* Whether to take another enqueue: false while too much is uncommitted, here or on the node. */
bool ledger_has_room(const struct ledger *ledger);

/* A ledger that yields keeps the brokers' commits short, for the sake of others that share them.
 * Each log sends only a few rounds beyond those that a quorum holds, and trims and audits in small
 * pieces. */
void ledger_yield(struct ledger *ledger, bool yielding);
/* Says whether much of what is appended is likely to stay for long. The copies that the owner does
 * not read are then kept out of the brokers' memory. */
void ledger_expect_waiting(struct ledger *ledger, bool much_waits);

/* Whether some broker's disk is too full for more messages. If so, says which and why. */
bool ledger_is_full(const struct ledger *ledger, char *why, size_t why_size);
