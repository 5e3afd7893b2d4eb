/* A log's replicas, and the requests that go to them. */
#include "sequencer/state.h"

static void mark_stripe(struct log *log)
{
    const struct snapshot *ring = log->placement->ring;
    size_t marked = 0;
    for (uint32_t i = 0; i < log->width && marked < log->replicas.count; i++) {
        const uint16_t *members = snapshot_replicas(ring, log_shard(log, i));
        for (uint32_t r = 0; r < ring->plan.replicas; r++) {
            marked += !log->replicas.items[members[r]].in_stripe;
            log->replicas.items[members[r]].in_stripe = true;
        }
    }
}

void replica_resend_trims(const struct log *log, struct replica *replica)
{
    bitmap_unite(&replica->unsent_trims, &log->trimmed);
    replica->may_be_sparse_anywhere = true;
}

void replicas_place(struct log *log, const struct placement *placement)
{
    replicas_free(log);
    log->placement = placement;
    for (size_t i = 0; i < placement->ring->plan.member_count; i++) {
        struct link *link = placement->links[i];
        struct replica replica = {
            .link = link,
            .store_id = placement->ring->plan.members[i].store_id,
            .member = (uint16_t)i,
            .sent = log->commit,
            .stored = log->commit,
            .may_have_leftovers = log->tail || log->ledger->term > 1,
            .leftovers_through = log->tail,
            .generation = link->generation,
            .rewrite.generation = link->generation,
            .suspicions = link->suspicions,
            .verify = link->suspicions > 0 || !log_switched(log),
        };
        ranges_add(&replica.unaudited, 1, log->commit);
        replica_resend_trims(log, &replica);
        VECTOR_PUSH(&log->replicas, replica);
    }
    mark_stripe(log);
}

void replicas_free(struct log *log)
{
    VECTOR_EACH (replica, &log->replicas) {
        VECTOR_FREE(&replica->appends);
        bitmap_free(&replica->unsent_trims);
        bitmap_free(&replica->sent_trims);
        ranges_free(&replica->sparse);
        ranges_free(&replica->unaudited);
        ranges_free(&replica->missing);
        ranges_free(&replica->copied);
        ranges_free(&replica->surplus);
    }
    VECTOR_FREE(&log->replicas);
}

struct replica *replica_on(struct log *log, const struct link *link)
{
    VECTOR_EACH (replica, &log->replicas)
        if (replica->link == link)
            return replica;
    return NULL;
}

void replica_note_result(struct replica *replica, const Wire__BrokerReply *reply)
{
    replica->failing = reply->result != WIRE__BROKER_REPLY__RESULT__OK;
    replica->broken = reply->result == WIRE__BROKER_REPLY__RESULT__FAILED && !replica->link->full;
}

Wire__BrokerRequest log_request(const struct log *log, Wire__BrokerRequest__Op op)
{
    Wire__BrokerRequest request = WIRE__BROKER_REQUEST__INIT;
    request.op = op;
    request.ticket = ++log->ledger->tickets;
    request.partition = log->ledger->partition;
    request.term = log->ledger->term;
    request.epoch = log->ledger->epoch;
    request.log = log->kind;
    request.commit = log->commit;
    request.budget_bytes = ROUNDS_PER_FRAME * log->env->round_bytes;
    return request;
}

Wire__Selection log_selection(const struct log *log, uint64_t term, struct range range)
{
    Wire__Selection selection = WIRE__SELECTION__INIT;
    selection.segment_term = term;
    selection.first = range.first;
    selection.last = range.last;
    selection.first_shard = log->first_shard;
    selection.width = log->width;
    selection.shards = log->shards;
    return selection;
}

uint64_t replica_send(struct log *log, struct replica *replica, Wire__BrokerRequest *request,
                      const struct payloads *blocks)
{
    request->store_id = replica->store_id;
    log->env->send(log->env->context, replica->link, request, blocks);
    return request->ticket;
}

bool pending_rpc_ready(struct log *log, const struct replica *replica, struct pending_rpc *rpc)
{
    if (rpc->generation != replica->link->generation)
        *rpc = (struct pending_rpc){.generation = replica->link->generation};
    return !rpc->ticket && replica->link->up && ledger_reached(log->ledger, rpc->retry_at_ms);
}

void pending_rpc_send(struct log *log, struct replica *replica, struct pending_rpc *rpc,
                      Wire__BrokerRequest *request)
{
    rpc->ticket = replica_send(log, replica, request, NULL);
}

bool pending_rpc_done(struct log *log, struct pending_rpc *rpc, const Wire__BrokerReply *reply)
{
    if (rpc->ticket != reply->ticket)
        return false;
    rpc->ticket = 0;
    if (reply->result != WIRE__BROKER_REPLY__RESULT__OK)
        rpc->retry_at_ms = log->env->now_ms + RETRY_MS;
    return reply->result == WIRE__BROKER_REPLY__RESULT__OK;
}
