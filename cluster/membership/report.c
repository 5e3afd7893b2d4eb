/* What a heartbeat says: how a node is, whom it cannot hear, and how its partitions are doing. */
#include "cluster/state.h"

enum {
    CONFIRM_MS = 300, /* by then the others would have said that they miss a broker too */
    RATE_MS = 1000,
    PROBATION_MS = 15000,
    MAX_RESIGNED = 1024, /* in one report; the node keeps any more, and they stay stopped */
};

static bool heard_by_another(const struct node *node, const struct peer *peer)
{
    EACH_PEER (other, &node->peers)
        if (other->link.up && !other->link.local && !peer_misses(other, peer))
            return true;
    return false;
}

/* Whether this node has lost a quorum that another node may still have, so that its partitions are
 * better off elsewhere. That is so if it hears too few brokers for any quorum, if it is on the
 * smaller side of a split that leaves a shard short, or if it alone misses more brokers than a
 * shard can spare. */
static bool cut_off(const struct node *node)
{
    if (!node->catalog.ring)
        return false;
    const struct placement *placement = &node->catalog.ring->placement;
    const struct snapshot_plan *plan = &placement->ring->plan;
    size_t quorum = plan->replicas / 2 + 1;
    size_t up = 0;
    size_t missed_alone = 0;
    for (size_t i = 0; i < plan->member_count; i++) {
        const struct peer *peer = PEER_OF(placement->links[i]);
        up += peer->link.up;
        missed_alone += !peer->link.up &&
                        peer->changed_at_ms + CONFIRM_MS <= node->env.now.steady_ms &&
                        heard_by_another(node, peer);
    }
    return up < quorum || (2 * up < plan->member_count && peers_short_of_quorum(placement)) ||
           missed_alone > plan->replicas - quorum;
}

static void mark_behind(struct link *link)
{
    PEER_OF(link)->behind = true;
}

/* Whether requests wait for a version of the queue that this node has no way to learn. */
static bool lacks_settings(const struct node *node, const struct partition *partition)
{
    const Wire__Queue *queue = catalog_queue_of(&node->catalog, partition);
    return queue && partition->version_wanted > queue->version && node->metadata.down;
}

static void summarise_partition(struct node *node, const struct partition *partition)
{
    Wire__Report *report = &node->peers.self->report;
    char why[SENTENCE_BYTES - LIMIT_NAME_BYTES - 16];
    bool stalled = partition_stalled(partition, LEDGER_NEED_ALL, why, sizeof(why));
    if (!stalled && partition_ready(partition) &&
        log_damaged(ledger_messages(partition->ledger))->count) {
        snprintf(why, sizeof(why),
                 "some messages have no intact copy; `shardq queue show` names them");
        stalled = true;
    }
    if (!stalled && lacks_settings(node, partition)) {
        snprintf(why, sizeof(why), "its settings have changed, and its owner cannot read them");
        stalled = true;
    }
    if (stalled)
        snprintf(node->reporter.trouble, SENTENCE_BYTES, "queue %.*s: %s",
                 (int)partition->record->queue.len, (char *)partition->record->queue.data, why);
    report->unready += stalled || !partition_ready(partition);
    struct ledger_progress progress = ledger_progress(partition->ledger, mark_behind);
    report->copying += progress.copying;
    report->move_bytes_left += progress.bytes_left;
}

void report_summarise(struct node *node)
{
    Wire__Report *report = &node->peers.self->report;
    report->unready = report->copying = 0;
    report->move_bytes_left = 0;
    bool had_trouble = *node->reporter.trouble;
    *node->reporter.trouble = '\0';
    node->reporter.resigned.count = 0;
    EACH_PARTITION (partition, &node->catalog) {
        if (partition->ledger)
            summarise_partition(node, partition);
        if (partition->resigned && node->reporter.resigned.count < MAX_RESIGNED)
            VECTOR_PUSH(&node->reporter.resigned, partition->id);
    }
    if (*node->reporter.trouble && !had_trouble)
        env_log(&node->env, NODE_WARNING, "%s", node->reporter.trouble);
    report->resigned = node->reporter.resigned.items;
    report->n_resigned = node->reporter.resigned.count;
    node->reporter.behind.count = 0;
    EACH_PEER (peer, &node->peers) {
        if (peer->behind)
            VECTOR_PUSH(&node->reporter.behind, peer->link.id);
        peer->behind = false;
    }
    report->behind = node->reporter.behind.items;
    report->n_behind = node->reporter.behind.count;
    report->trouble = node->reporter.trouble;
    node->reporter.summarised_at_ms = node->env.now.steady_ms;
    node->reporter.stale = report->unready > 0;
}

static void measure_rate(struct node *node)
{
    uint64_t elapsed_ms = node->env.now.steady_ms - node->reporter.moved_at_ms;
    if (elapsed_ms < RATE_MS)
        return;
    uint64_t moved = node->ledger_env.moved_bytes;
    node->peers.self->report.move_bytes_per_second =
        (moved - node->reporter.moved_bytes) * 1000 / elapsed_ms;
    node->reporter.moved_bytes = moved;
    node->reporter.moved_at_ms = node->env.now.steady_ms;
}

void report_step(struct node *node)
{
    Wire__Report *report = &node->peers.self->report;
    Wire__Report before = *report;
    node->reporter.silent.count = 0;
    EACH_PEER (peer, &node->peers)
        if (peer_is_member(peer) && peer->tried && !peer->link.up)
            VECTOR_PUSH(&node->reporter.silent, peer->link.id);
    report->silent = node->reporter.silent.items;
    report->n_silent = node->reporter.silent.count;
    report->incarnation = node->ledger_env.incarnation;
    report->epoch = node->catalog.epoch;
    report->leaving = node->env.phase == NODE_LEAVING;
    report->cut_off = cut_off(node);
    report->metadata_down = node->metadata.down;
    report->metadata_error = node->metadata.error;
    report->metadata_needs_operator = report->metadata_down && !node->metadata.may_return_soon;
    report->certificate_warning = node->certificate_warning;
    report->disk_hung = node->peers.self->link.disk_hung;
    report->condemned = node->disk.condemned;
    report->stores_set_aside = node->disk.stores_set_aside;
    report->store_id = node->peers.self->store.id;
    if (report->disk_hung || report->metadata_down)
        node->election.probation_until_ms = node->env.now.steady_ms + PROBATION_MS;
    if (report->metadata_down != before.metadata_down)
        node->peers.self->metadata_changed_at_ms = node->env.now.steady_ms;
    report->full = node->disk.full;
    report->verifying =
        node->disk.verifying || node->env.now.steady_ms < node->reporter.damage_news_until_ms;
    report->damage_found = node->disk.damage_found;
    report->stored_bytes = node->disk.stored_bytes;
    if (!reports_equally_eligible(report, &before))
        node->peers.view_changed = node->peers.report_urgent = true;

    measure_rate(node);
    if (node->reporter.stale && !node->env.config.standalone &&
        node->reporter.summarised_at_ms + HEARTBEAT_MS <= node->env.now.steady_ms)
        report_summarise(node);
}
