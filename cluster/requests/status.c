/* The cluster as this node sees it, from the catalog and the latest heartbeats, and why the node
 * itself cannot serve. */
#include "cluster/requests/handlers.h"

#include <stdarg.h>

typedef VECTOR(char *) sentence_list;

struct status_draft {
    struct node *node;
    struct arena *arena;
    Wire__Cluster cluster;
    Wire__NodeState *states; /* by peer */
    sentence_list problems;
    sentence_list warnings;
    bool copying;
};

PRINTF(3)
static void say(struct status_draft *status, sentence_list *list, const char *format, ...)
{
    size_t size = 2 * (size_t)SENTENCE_BYTES;
    char *text = memory_must(arena_allocate(status->arena, size));
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    VECTOR_PUSH(list, text);
}

static Wire__NodeState *state_of(const struct status_draft *status, const struct link *link)
{
    size_t index = 0;
    while (&status->node->peers.all.items[index]->link != link)
        index++;
    return &status->states[index];
}

static char *state_name(const struct status_draft *status, const struct peer *peer)
{
    const struct node *node = status->node;
    if (!peer_serves(peer))
        return "draining";
    if (!peer->record->broker)
        return "active";
    const struct snapshot_member *member = catalog_member(&node->catalog, peer->link.id);
    if (!member || member->store_id != peer->record->store_id)
        return "joining";
    if (member->filling && !planner_settled(&node->catalog))
        return status->copying ? "copying" : "catching_up";
    return "active";
}

/* A node that the peer does not hear, unless this one misses it too and so calls it down. */
static const char *missed_by(const struct node *node, const struct peer *peer)
{
    for (size_t i = 0; i < peer->report.n_silent; i++) {
        const struct peer *other = peers_find(&node->peers, peer->report.silent[i]);
        if (!other || !peer_is_member(other) || other->link.up)
            return peer->report.silent[i];
    }
    return NULL;
}

static void describe_disk(struct status_draft *status, const struct peer *peer)
{
    const char *id = peer->link.id;
    if (peer->report.disk_hung)
        say(status, &status->problems,
            "the disk of node %s hangs; check it, and stop the node if it does not recover", id);
    if (peer->report.condemned && !status->node->env.config.standalone)
        say(status, &status->problems,
            "the store of node %s is damaged; it serves what it can, and is replaced once the "
            "other nodes are up and hold everything; if they cannot, add a node and drain this one",
            id);
    else if (peer->report.condemned)
        say(status, &status->problems,
            "the store of node %s is damaged; export its queues to a new node", id);
    if (peer->report.stores_set_aside)
        say(status, &status->warnings,
            "node %s keeps a store that it has set aside, until the cluster is whole without it; "
            "after an accepted loss, that is until you delete it",
            id);
    if (peer->report.full) {
        char why[SENTENCE_BYTES / 2];
        link_explain_full(&peer->link, why, sizeof(why));
        say(status, &status->warnings, "a full disk refuses enqueues and copies of shards: %s",
            why);
    }
}

/* A hung disk holds the metadata up too, and is then the cause. */
static void warn_of_node(struct status_draft *status, const struct peer *peer)
{
    const Wire__Report *report = &peer->report;
    char why[SENTENCE_BYTES];
    if ((report->metadata_down || *report->metadata_error) && !report->disk_hung)
        say(status, report->metadata_needs_operator ? &status->problems : &status->warnings,
            "node %s cannot use etcd, so takeovers and new queues wait: %s", peer->link.id,
            *report->metadata_error ? report->metadata_error : "it does not answer");
    if (*report->certificate_warning)
        say(status, &status->warnings, "on node %s, %s", peer->link.id,
            report->certificate_warning);
    if (clocks_explain(&status->node->peers, peer, why, sizeof(why)))
        say(status, &status->warnings, "%s", why);
}

static void describe_node(struct status_draft *status, struct peer *peer, Wire__NodeState *state)
{
    state->id = peer->link.id;
    state->address = peer->record->address;
    state->zone = peer->record->zone;
    state->weight = peer->record->weight;
    state->state = state_name(status, peer);
    state->up = peer->link.up;
    state->broker = peer->record->broker;
    state->sequencer = peer->record->sequencer;
    state->epoch = peer->report.epoch;
    state->stored_bytes = peer->report.stored_bytes;
    state->requests = peer->report.requests;
    state->recent_requests = (uint64_t)peer->requests.recent;
    state->full = peer->report.full != WIRE__FULLNESS__ROOMY;
    state->verifying = peer->report.verifying;
    state->version = *peer->record->version ? peer->record->version : FIRST_VERSION;
    state->format = format_named(peer->record->format);
    state->clock_skew_ms = clocks_skew_ms(&status->node->peers, peer);

    if (!state->up || peer->report.incarnation != peer->record->incarnation)
        say(status, &status->problems, "node %s is down", state->id);
    else if (strcmp(state->state, "active") != 0)
        say(status, &status->problems, "node %s is %s", state->id, state->state);
    else if (state->verifying)
        say(status, &status->problems, "node %s is verifying its store", state->id);
    else if (missed_by(status->node, peer))
        say(status, &status->problems, "node %s cannot reach node %s", state->id,
            missed_by(status->node, peer));
    if (!state->up)
        return;
    describe_disk(status, peer);
    if (*peer->report.trouble)
        say(status, &status->problems, "%s", peer->report.trouble);
    if (*peer->report.trouble && peer->report.unready > 1)
        say(status, &status->problems,
            "%u partitions of node %s do not serve, of which that is one", peer->report.unready,
            state->id);
    else if (!*peer->report.trouble && peer->report.unready)
        say(status, &status->problems, "node %s is taking over %u partitions", state->id,
            peer->report.unready);
    warn_of_node(status, peer);
}

static bool shard_short(const struct placement *placement, const bool *sound, uint32_t shard)
{
    for (uint32_t i = 0; i < placement->ring->plan.replicas; i++)
        if (!sound[snapshot_replicas(placement->ring, shard)[i]])
            return true;
    return false;
}

static void count_shards(struct status_draft *status)
{
    const struct node *node = status->node;
    const struct placement *placement = &node->catalog.ring->placement;
    const struct snapshot_plan *plan = &placement->ring->plan;
    bool *sound = memory_zeroed(plan->member_count, sizeof(bool));
    uint32_t *shards = memory_zeroed(plan->member_count, sizeof(uint32_t));
    for (size_t i = 0; i < (size_t)plan->shards * plan->replicas; i++)
        shards[placement->ring->table[i]]++;
    for (size_t i = 0; i < plan->member_count; i++) {
        const struct peer *peer = PEER_OF(placement->links[i]);
        sound[i] = peers_in_sync(&node->peers, catalog_ring(&node->catalog), peer);
        state_of(status, &peer->link)->shards = shards[i];
    }
    for (uint32_t shard = 0; shard < plan->shards; shard++)
        status->cluster.under_replicated += shard_short(placement, sound, shard);
    if (status->cluster.under_replicated)
        say(status, &status->problems, "%u shards are short of replicas, or still being checked",
            status->cluster.under_replicated);
    free(sound);
    free(shards);
}

static void warn_of_zones(struct status_draft *status)
{
    const struct snapshot *ring = catalog_ring(&status->node->catalog);
    uint64_t lightest = UINT64_MAX;
    uint64_t heaviest = 0;
    for (size_t i = 0; i < ring->plan.member_count; i++) {
        const char *zone = ring->plan.members[i].zone;
        uint64_t weight = 0;
        for (size_t j = 0; *zone && j < ring->plan.member_count; j++)
            weight +=
                strcmp(ring->plan.members[j].zone, zone) == 0 ? ring->plan.members[j].weight : 0;
        lightest = weight ? lesser(lightest, weight) : lightest;
        heaviest = greater(heaviest, weight);
    }
    if (heaviest > lightest)
        say(status, &status->warnings,
            "zones are unequal, with weights from %u to %u: nodes in the lightest fill up first",
            (unsigned)lightest, (unsigned)heaviest);
    if (ring->zone_shortfall)
        say(status, &status->warnings, "%u shards have two replicas in one zone; add a zone",
            ring->zone_shortfall);
}

/* A hold is a limit at work, and no fault of the cluster, so it is only a warning. So is a
 * mirror's trouble, through which this site goes on serving. */
static void warn_of_holds(struct status_draft *status)
{
    struct held_queues held[HELD_KINDS] = {0};
    EACH_PEER (peer, &status->node->peers)
        for (size_t i = 0; peer->link.up && i < peer->report.n_held; i++)
            held_queues_merge(&held[held_kind_of(peer->report.held[i]->hold)],
                              peer->report.held[i]);
    for (unsigned kind = 0; kind < HELD_KINDS; kind++) {
        if (!held[kind].count)
            continue;
        struct buffer text = {0};
        held_queues_explain(&held[kind], kind, &text);
        say(status, &status->warnings, "%.*s", (int)text.size, (const char *)text.data);
        buffer_free(&text);
    }
}

static void count_partitions(struct status_draft *status)
{
    const struct node *node = status->node;
    size_t ownerless = 0;
    EACH_PARTITION (partition, &node->catalog) {
        const Wire__PartitionRecord *record = partition->record;
        status->cluster.queues += partition->id % LIMIT_PARTITIONS == 0;
        const struct peer *owner = catalog_live_owner(&node->catalog, partition);
        if (owner && record->n_journal &&
            record->journal[record->n_journal - 1]->term == record->term)
            state_of(status, &owner->link)->partitions++;
        else
            ownerless++;
    }
    if (ownerless)
        say(status, &status->problems, "%zu partition%s no owner", ownerless,
            ownerless == 1 ? " has" : "s have");
}

static void describe_ring(struct status_draft *status)
{
    struct node *node = status->node;
    Wire__Cluster *cluster = &status->cluster;
    cluster->epoch = node->catalog.epoch;
    cluster->shards = node->catalog.cluster->shards;
    cluster->replicas = node->catalog.cluster->replicas;
    cluster->standalone = node->env.config.standalone;
    cluster->format = node->catalog.cluster->format;
    if (formats_common(&node->peers) > cluster->format)
        say(status, &status->warnings,
            "every node can read format %u; `shardq upgrade finalize` turns its features on, and "
            "ends the way back",
            formats_common(&node->peers));
    cluster->changing = node->catalog.ring && planner_changing(&node->catalog);
    if (!node->catalog.ring || *node->catalog.unreadable) {
        say(status, &status->problems, "%s", node_problem(node));
        return;
    }
    cluster->epoch_age_ms =
        node->env.now.wall_ms -
        lesser(node->env.now.wall_ms, catalog_ring(&node->catalog)->plan.activated_at_ms);
    if (cluster->changing)
        say(status, &status->problems, "the ring is changing");
    count_shards(status);
    warn_of_zones(status);
}

/* Moves the list into the arena. */
static char **keep(struct arena *arena, sentence_list *list)
{
    char **items = memory_must(arena_copy(arena, list->items, list->count * sizeof(char *)));
    VECTOR_FREE(list);
    return items;
}

Wire__Cluster *status_describe(struct node *node, struct arena *arena)
{
    struct status_draft status = {.node = node, .arena = arena, .cluster = WIRE__CLUSTER__INIT};
    Wire__Cluster *cluster = &status.cluster;
    size_t peer_count = node->peers.all.count;
    status.states = memory_must(arena_allocate(arena, peer_count * sizeof(Wire__NodeState)));
    cluster->nodes = memory_must(arena_allocate(arena, peer_count * sizeof(void *)));
    report_step(node);
    report_summarise(node);
    hold_watch_look(node);
    EACH_PEER (peer, &node->peers) {
        if (!peer->link.up)
            continue;
        status.copying |= peer->report.copying || peer->report.epoch < node->catalog.epoch;
        cluster->move_bytes_left += peer->report.move_bytes_left;
        cluster->move_bytes_per_second += peer->report.move_bytes_per_second;
    }
    for (size_t i = 0; i < peer_count; i++) {
        wire__node_state__init(&status.states[i]);
        if (!peer_is_member(node->peers.all.items[i]))
            continue;
        describe_node(&status, node->peers.all.items[i], &status.states[i]);
        cluster->nodes[cluster->n_nodes++] = &status.states[i];
    }
    describe_ring(&status);
    count_partitions(&status);
    warn_of_holds(&status);
    cluster->healthy = !status.problems.count;
    cluster->n_problems = status.problems.count;
    cluster->problems = keep(arena, &status.problems);
    cluster->n_warnings = status.warnings.count;
    cluster->warnings = keep(arena, &status.warnings);
    return memory_must(arena_copy(arena, cluster, sizeof(*cluster)));
}

bool status_respond_cluster(struct node *node, struct request *request)
{
    request_respond(request, &RESPONSE(CLUSTER, cluster, status_describe(node, &request->arena)));
    return true;
}

bool status_respond_ring(struct node *node, struct request *request)
{
    const struct snapshot *ring = catalog_ring(&node->catalog);
    if (ring)
        request_respond(request, &RESPONSE(RING, ring, binary_of(ring->encoded)));
    else
        request_respond(request, &FAILURE(WIRE__STATUS__UNAVAILABLE, node_problem(node)));
    return true;
}

/* The ids of the members that are down, for a sentence. */
static void name_missing(const struct node *node, char *names, size_t size)
{
    size_t used = 0;
    *names = '\0';
    EACH_PEER (peer, &node->peers)
        if (peer_is_member(peer) && !peer->link.up && used < size)
            used += (size_t)snprintf(names + used, size - used, "%s%s", used ? ", " : "",
                                     peer->link.id);
}

const char *node_problem(struct node *node)
{
    char *text = node->env.problem;
    char missing[SENTENCE_BYTES / 2];
    if (node->env.phase == NODE_REFUSED || node->env.phase == NODE_OUTDATED)
        return text;
    if (*node->catalog.unreadable)
        return node->catalog.unreadable;
    if (node->env.phase == NODE_STARTING && node->metadata.down) {
        snprintf(text, SENTENCE_BYTES, "waiting for etcd: %.490s", node->metadata.error);
    } else if (node->env.phase != NODE_RUNNING) {
        return node->env.phase == NODE_STARTING ? "starting" : "stopping";
    } else if (!node->catalog.ring) {
        snprintf(text, SENTENCE_BYTES, "the cluster needs %u brokers to start, and has %zu",
                 node->catalog.cluster->replicas, peers_serving(&node->peers, NULL).brokers);
    } else if (node->peers.self->report.cut_off) {
        name_missing(node, missing, sizeof(missing));
        snprintf(text, SENTENCE_BYTES, "no quorum, as these nodes are missing: %s; bring them back",
                 missing);
    } else {
        return NULL;
    }
    return text;
}

const char *node_startup_problem(struct node *node)
{
    const char *problem = node_problem(node);
    const struct peer *self = node->peers.self;
    if (problem || !self->record->broker || !peer_serves(self))
        return problem;
    /* Only a partition's owner knows what this node lacks of it. */
    EACH_PEER (peer, &node->peers)
        if (peer_is_member(peer) && !peer->link.up && !peers_agree_down(&node->peers, peer))
            return "waiting to hear from the other nodes";
    report_summarise(node);
    const struct snapshot_member *member = catalog_member(&node->catalog, self->link.id);
    if (!member || (member->filling && !planner_settled(&node->catalog)))
        return "joining the ring; `shardq status` shows the progress";
    if (!peers_in_sync(&node->peers, catalog_ring(&node->catalog), self))
        return "catching up on what it has missed";
    return NULL;
}
