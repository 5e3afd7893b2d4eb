#include "cluster/membership/peers.h"

enum {
    REDIAL_MIN_MS = 20,
    REDIAL_MAX_MS = 500,
};

struct peer *peers_find(const struct peers *peers, const char *id)
{
    EACH_PEER (peer, peers)
        if (strcmp(peer->link.id, id) == 0)
            return peer;
    return NULL;
}

struct peer *peers_ensure(struct peers *peers, const char *id)
{
    struct peer *peer = peers_find(peers, id);
    if (peer)
        return peer;
    peer = NEW(struct peer);
    snprintf(peer->link.id, sizeof(peer->link.id), "%s", id);
    peer->link.generation = 1;
    peer->changed_at_ms = peers->env->now.steady_ms;
    wire__report__init(&peer->report);
    size_t index = 0;
    while (index < peers->all.count && strcmp(peers->all.items[index]->link.id, id) < 0)
        index++;
    VECTOR_INSERT(&peers->all, index, peer);
    return peer;
}

struct peer *peers_on(const struct peers *peers, uint64_t connection)
{
    EACH_PEER (peer, peers)
        if (peer->connection == connection)
            return peer;
    return NULL;
}

/* Sends the withheld frames, or drops them if there is no connection. */
static void release_withheld(struct peers *peers, struct peer *peer)
{
    VECTOR_EACH (frame, &peer->withheld) {
        if (peer->connection)
            peers->env->io.send(peers->env->io.context, peer->connection, *frame);
        else
            free(*frame);
    }
    VECTOR_FREE(&peer->withheld);
}

void peers_free(struct peers *peers)
{
    EACH_PEER (peer, peers) {
        protobuf_c_message_free_unpacked((ProtobufCMessage *)peer->record, NULL);
        arena_free(&peer->report_arena);
        arena_free(&peer->stats_arena);
        release_withheld(peers, peer);
        free(peer);
    }
    VECTOR_FREE(&peers->all);
}

struct serving peers_serving(const struct peers *peers, const struct peer *but)
{
    struct serving count = {0};
    EACH_PEER (peer, peers) {
        if (peer == but || !peer_serves(peer))
            continue;
        count.brokers += peer->record->broker != 0;
        count.brokers_up += peer->record->broker && peer->link.up;
        count.sequencers += peer->record->sequencer != 0;
    }
    return count;
}

bool peers_short_of_quorum(const struct placement *placement)
{
    const struct snapshot *ring = placement->ring;
    for (uint32_t shard = 0; shard < ring->plan.shards; shard++) {
        uint32_t up = 0;
        for (uint32_t i = 0; i < ring->plan.replicas; i++)
            up += placement->links[snapshot_replicas(ring, shard)[i]]->up;
        if (up <= ring->plan.replicas / 2)
            return true;
    }
    return false;
}

void peers_init(struct peers *peers, struct node_env *env)
{
    *peers = (struct peers){.env = env};
    peers->self = peers_ensure(peers, env->config.id);
    peers->self->link.local = peers->self->link.up = peers->self->tried = true;
    peers->self->store.id = env->config.store_id;
}

static void send_sharing(struct peers *peers, struct peer *peer, const Wire__PeerFrame *frame,
                         const struct payloads *payloads)
{
    if (peers->env->keys && peer->connection && !peer->established) {
        env_lock(peers->env);
        VECTOR_PUSH(&peer->withheld, memory_must(frame_encode(&frame->base)));
        env_unlock(peers->env);
    } else if (peer->link.local || peer->connection) {
        env_send_sharing(peers->env, peer->connection, &frame->base, payloads);
    }
}

void peers_send(struct peers *peers, struct peer *peer, const Wire__PeerFrame *frame)
{
    send_sharing(peers, peer, frame, NULL);
}

void peers_mark_established(struct peers *peers, struct peer *peer)
{
    INVARIANT(peer->connection && !peer->established);
    peer->established = true;
    release_withheld(peers, peer);
}

static void set_up(struct peers *peers, struct peer *peer, bool up)
{
    if (peer->link.up != up) {
        peer->changed_at_ms = peers->up_changed_at_ms = peers->env->now.steady_ms;
        peers->links_changed = true;
    }
    if (peer->link.up != up || !peer->tried)
        peers->view_changed = peers->report_urgent = true;
    peer->link.up = up;
    peer->tried = true;
}

void peers_mark_up(struct peers *peers, struct peer *peer)
{
    INVARIANT(peer->established);
    set_up(peers, peer, true);
}

void peers_mark_down(struct peers *peers, struct peer *peer)
{
    if (peer->link.up)
        peer->backoff_ms = 0;
    peer->connection = 0;
    peer->established = false;
    peer->key = NULL;
    release_withheld(peers, peer);
    peer->unanswered_heartbeats = 0;
    peer->link.generation++;
    peer->link.unanswered_bytes = 0;
    peer->dial_at_ms = peers->env->now.steady_ms + peer->backoff_ms;
    peer->backoff_ms = lesser(REDIAL_MAX_MS, greater(REDIAL_MIN_MS, 2 * peer->backoff_ms));
    set_up(peers, peer, false);
}

void peers_redial_soon(struct peers *peers, struct peer *peer)
{
    if (peer->backoff_ms > REDIAL_MIN_MS)
        peer->dial_at_ms = lesser(peer->dial_at_ms, peers->env->now.steady_ms + REDIAL_MIN_MS);
}

void peers_ask_broker(struct peers *peers, struct peer *peer, Wire__BrokerRequest *request,
                      const struct payloads *blocks)
{
    for (size_t i = 0; i < request->n_blocks; i++)
        peer->link.unanswered_bytes += request->blocks[i].len;
    request->sender_writes = peers->self->store.writes;
    if (peer->link.local && request->n_blocks)
        env_send_blocks_to_self(peers->env, *request, blocks);
    else
        send_sharing(peers, peer, &PEER_FRAME(BROKER_REQUEST, broker_request, request), blocks);
}

static bool lists(char *const *ids, size_t count, const struct peer *peer)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(ids[i], peer->link.id) == 0)
            return true;
    return false;
}

bool peers_in_sync(const struct peers *peers, const struct snapshot *ring, const struct peer *peer)
{
    const struct snapshot_member *member = snapshot_member(ring, peer->link.id);
    if (!member || !peer->link.up || !peer->record || peer->record->store_id != member->store_id)
        return false;
    EACH_PEER (owner, peers)
        if (owner->link.up && lists(owner->report.behind, owner->report.n_behind, peer))
            return false;
    return true;
}

bool peer_misses(const struct peer *listener, const struct peer *peer)
{
    return lists(listener->report.silent, listener->report.n_silent, peer);
}

bool peers_agree_down(const struct peers *peers, const struct peer *peer)
{
    size_t voters = 0;
    size_t agreeing = 0;
    EACH_PEER (voter, peers) {
        if (!voter->link.up || !peer_is_member(voter) || !voter->record->broker)
            continue;
        voters++;
        agreeing += peer_misses(voter, peer);
    }
    return !peer->link.up && peer->tried && 2 * agreeing > voters;
}

bool reports_equally_eligible(const Wire__Report *a, const Wire__Report *b)
{
    return a->incarnation == b->incarnation && a->leaving == b->leaving &&
           a->cut_off == b->cut_off && a->metadata_down == b->metadata_down &&
           a->disk_hung == b->disk_hung && a->n_resigned == b->n_resigned;
}

static bool same_silence(const Wire__Report *a, const Wire__Report *b)
{
    bool same = a->n_silent == b->n_silent;
    for (size_t i = 0; same && i < a->n_silent; i++)
        same = strcmp(a->silent[i], b->silent[i]) == 0;
    return same;
}

/* Reports come on both connections, so an older one may come later. */
/* A total says nothing of when its requests came, so the first from each process only sets where
 * the counting starts. */
void peers_count_requests(struct peers *peers)
{
    static const double minute_ms = 60000;
    uint64_t elapsed_ms = peers->env->now.steady_ms - peers->requests_counted_at_ms;
    peers->requests_counted_at_ms = peers->env->now.steady_ms;
    EACH_PEER (peer, peers) {
        if (peer->requests.incarnation == peer->report.incarnation)
            peer->requests.recent += (double)(peer->report.requests - peer->requests.total);
        peer->requests.recent *= minute_ms / (minute_ms + (double)elapsed_ms);
        peer->requests.incarnation = peer->report.incarnation;
        peer->requests.total = peer->report.requests;
    }
}

bool peers_take_report(struct peers *peers, struct peer *peer, const Wire__Report *report,
                       struct arena *arena)
{
    const Wire__Report *last = &peer->report;
    bool restarted = report->incarnation > last->incarnation;
    if (!restarted && (report->incarnation < last->incarnation || report->number <= last->number))
        return false;
    if (report->damage_found > (restarted ? 0 : last->damage_found) ||
        (report->condemned && (restarted || !last->condemned))) {
        peer->link.suspicions++;
        peers->links_changed = true;
    }
    peers->links_changed |= report->full != peer->link.full;
    peers->view_changed |= (report->metadata_down && report->unready != last->unready) ||
                           !reports_equally_eligible(report, last) || !same_silence(report, last);
    peer->link.full = report->full;
    peer->link.disk_hung = report->disk_hung;
    peer->link.condemned = report->condemned;
    if (report->metadata_down != last->metadata_down)
        peer->metadata_changed_at_ms = peers->env->now.steady_ms;
    arena_free(&peer->report_arena);
    peer->report = *report;
    peer->report_arena = *arena;
    *arena = (struct arena){0};
    return true;
}
