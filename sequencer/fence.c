/* Confirming that the term is not sealed, for answers that write nothing.
 *
 * No takeover ends before R - W + 1 replicas of the journal's one shard are sealed. So if W of them
 * still accept this term, no later owner has committed anything. One round trip, with no fsync,
 * serves all the tickets taken before it left. */
#include "sequencer/state.h"

uint64_t ledger_fence(struct ledger *ledger)
{
    if (ledger->fences_confirmed == ledger->fences_taken)
        ledger->fence_at_ms = ledger->env->now_ms;
    return ++ledger->fences_taken;
}

bool ledger_confirmed(const struct ledger *ledger, uint64_t ticket)
{
    return ticket <= ledger->fences_confirmed;
}

void fence_send(struct ledger *ledger)
{
    struct log *journal = &ledger->logs[LOG_JOURNAL];
    if (ledger->fences_confirmed == ledger->fences_taken)
        return;
    VECTOR_EACH (replica, &journal->replicas) {
        if (!replica->in_stripe || replica->confirmed == ledger->fences_taken ||
            !pending_rpc_ready(journal, replica, &replica->confirm))
            continue;
        Wire__BrokerRequest request = log_request(journal, WIRE__BROKER_REQUEST__OP__CONFIRM);
        replica->confirming = ledger->fences_taken;
        pending_rpc_send(journal, replica, &replica->confirm, &request);
    }
}

void fence_replied(struct ledger *ledger, struct replica *replica, const Wire__BrokerReply *reply)
{
    if (pending_rpc_done(&ledger->logs[LOG_JOURNAL], &replica->confirm, reply))
        replica->confirmed = replica->confirming;
}

void fence_confirm(struct ledger *ledger)
{
    const struct log *journal = &ledger->logs[LOG_JOURNAL];
    VECTOR_EACH (candidate, &journal->replicas) {
        if (candidate->confirmed <= ledger->fences_confirmed)
            continue;
        uint32_t agreeing = 0;
        VECTOR_EACH (replica, &journal->replicas)
            agreeing += replica->confirmed >= candidate->confirmed;
        if (agreeing >= placement_quorum(journal->placement)) {
            ledger->fences_confirmed = candidate->confirmed;
            ledger->fence_at_ms = ledger->env->now_ms;
        }
    }
}
