/* Keeping what waits out of the brokers' page caches.
 *
 * The owner reads each shard from one replica. The other copies are read only after a failure, yet
 * each would stay in its machine's page cache, and push out what other queues and programs do read.
 * So while much waits in a partition, those replicas are told to evict each piece of its logs that
 * has outlived a few newer ones. What flows is trimmed before then.
 *
 * It is only advice. Nothing waits for the reply, and a request that is lost is not repeated. */
#include "proto/formats.h"
#include "sequencer/state.h"

static bool is_read_from(const struct log *log, const struct replica *replica)
{
    uint32_t shards = placement_mirrors(log->placement) ? 1 : log->width;
    for (uint32_t i = 0; i < shards; i++)
        if (placement_nearest(log->placement, log_shard(log, i)) == replica->member)
            return true;
    return false;
}

static void evict(struct log *log, struct range piece)
{
    piece.first = bitmap_next_absent(&log->trimmed, piece.first);
    if (piece.first > piece.last)
        return;
    Wire__Selection selection = log_selection(log, log->ledger->term, piece);
    VECTOR_EACH (replica, &log->replicas) {
        bool listens = replica->link->up && !replica->link->disk_hung;
        if (!replica->in_stripe || !listens || is_read_from(log, replica))
            continue;
        Wire__BrokerRequest request = log_request(log, WIRE__BROKER_REQUEST__OP__EVICT);
        request.selection = &selection;
        replica_send(log, replica, &request, NULL);
    }
}

void eviction_note_commit(struct log *log, const struct round *round)
{
    struct eviction *eviction = &log->eviction;
    struct range *newest = &eviction->pieces[eviction->rounds / ROUNDS_PER_PIECE % CACHED_PIECES];
    if (eviction->rounds++ % ROUNDS_PER_PIECE == 0) {
        if (newest->first && log->ledger->much_waits && log->env->format >= FORMAT_OF_EVICTIONS)
            evict(log, *newest);
        newest->first = round->first;
    }
    newest->last = round->last;
}
