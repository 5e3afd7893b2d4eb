/* `shardq queue recover --accept-loss`, at a partition's owner.
 *
 * The owner begins its takeover again, under the rules for an accepted loss (sequencer/recovery.c
 * and journal/salvage.h). The client repeats its request until the partition serves, so an owner
 * that dies meanwhile need not have stored the operator's decision. A partition that can do without
 * it, because it serves or because the nodes that it waits for may yet return, is left as it is. */
#include "cluster/requests/handlers.h"

static bool needs_loss(const struct partition *partition)
{
    const struct coordinator *coordinator = partition->coordinator;
    if (coordinator)
        return coordinator_problem(coordinator) && !coordinator_too_old(coordinator);
    return ledger_needs_loss(partition->ledger);
}

static void take_over_with_loss(struct node *node, struct partition *partition)
{
    env_log(&node->env, NODE_WARNING,
            "accepting the loss in partition %" PRIu64 " of queue %.*s, on an operator's word",
            partition->id % LIMIT_PARTITIONS, (int)partition->record->queue.len,
            (const char *)partition->record->queue.data);
    partition_stop(node, partition);
    partition_take_over(node, partition);
    ledger_accept_loss(partition->ledger);
    partition->accepts_loss = true;
}

void loss_decide(struct node *node, struct request *request)
{
    struct partition *partition =
        catalog_partition(&node->catalog, request->call.request->partition);
    char why[SENTENCE_BYTES] = "the partition is being taken over";
    if (partition_ready(partition) && !coordinator_problem(partition->coordinator)) {
        uint64_t id = request->call.request->accept_loss->id;
        bool recovered = partition->accepts_loss || (id && id == partition->loss_told_to);
        Wire__Response response = RESPONSE(COUNT, count, recovered);
        if (recovered)
            partition->loss_told_to = id;
        partition->accepts_loss = false;
        request_answer(request, &response);
        return;
    }
    if (partition->ledger && !partition->accepts_loss && needs_loss(partition))
        take_over_with_loss(node, partition);
    if (partition->accepts_loss)
        request->effect = EFFECT_POSSIBLE;
    if (partition->ledger)
        partition_stalled(partition, LEDGER_NEED_ALL, why, sizeof(why));
    request_fail(request, partition->accepts_loss ? WIRE__STATUS__UNAVAILABLE : WIRE__STATUS__BUSY,
                 "%s", why);
}
