/* What a heartbeat says: how a node is, whom it cannot hear, and how its partitions are doing. */
#include "cluster/state.h"

#include <stdio.h>

enum {
    LONELY_MS = 300, /* by when the others would have said that they miss a broker too */
    RATE_MS = 1000,
    PROBATION_MS = 15000,
    MAX_RESIGNED = 1024, /* in a report. It keeps any more, and says why they have stopped. */
};

bool report_lists(char *const *ids, size_t count, const struct peer *peer)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(ids[i], peer->link.id) == 0)
            return true;
    return false;
}

bool report_sound(const struct node *node, const struct peer *peer)
{
    const struct snapshot_member *member = snapshot_member(node_ring(node), peer->link.id);
    if (!member || !peer->link.up || !peer->record || peer->record->store_id != member->store_id)
        return false;
    VECTOR_EACH (owner, &node->peers)
        if ((*owner)->link.up &&
            report_lists((*owner)->report.behind, (*owner)->report.n_behind, peer))
            return false;
    return true;
}

static bool misses(const struct peer *listener, const struct peer *peer)
{
    return report_lists(listener->report.silent, listener->report.n_silent, peer);
}

bool report_agree_down(const struct node *node, const struct peer *peer)
{
    size_t voters = 0;
    size_t agreeing = 0;
    VECTOR_EACH (voter, &node->peers) {
        if (!(*voter)->link.up || !peer_is_member(*voter) || !(*voter)->record->broker)
            continue;
        voters++;
        agreeing += misses(*voter, peer);
    }
    return !peer->link.up && peer->tried && 2 * agreeing > voters;
}

static bool heard_by_another(const struct node *node, const struct peer *peer)
{
    VECTOR_EACH (other, &node->peers)
        if ((*other)->link.up && !(*other)->link.local && !misses(*other, peer))
            return true;
    return false;
}

/* A quorum is lost, and this node is on the smaller side, or the fault is its own. */
static bool cut_off(const struct node *node)
{
    if (!node->ring)
        return false;
    const struct snapshot_plan *plan = &node_ring(node)->plan;
    size_t quorum = plan->replicas / 2 + 1;
    size_t up = 0;
    size_t missed_alone = 0;
    for (size_t i = 0; i < plan->member_count; i++) {
        const struct peer *peer = OWNER_OF(node->ring->placement.links[i], struct peer, link);
        up += peer->link.up;
        missed_alone += !peer->link.up && peer->changed_at_ms + LONELY_MS <= node->now.steady_ms &&
                        heard_by_another(node, peer);
    }
    return up < quorum || (2 * up < plan->member_count && peers_short_of_quorum(node)) ||
           missed_alone > plan->replicas - quorum;
}

static void mark_behind(struct link *link)
{
    OWNER_OF(link, struct peer, link)->behind = true;
}

static void summarise_partition(struct node *node, const struct partition *partition)
{
    Wire__Report *report = &node->self->report;
    char why[SENTENCE_BYTES - LIMIT_NAME_BYTES - 16];
    bool stalled = partition_stalled(partition, LEDGER_NEED_ALL, why, sizeof(why));
    if (!stalled && partition_ready(partition) &&
        log_damaged(ledger_messages(partition->ledger))->count) {
        snprintf(why, sizeof(why),
                 "some messages have no intact copy; `shardq queue show` names them");
        stalled = true;
    }
    if (!stalled && partition_lacks_settings(node, partition)) {
        snprintf(why, sizeof(why), "its settings have changed, and its owner cannot read them");
        stalled = true;
    }
    if (stalled)
        snprintf(node->summary.trouble, SENTENCE_BYTES, "queue %.*s: %s",
                 (int)partition->record->queue.len, (char *)partition->record->queue.data, why);
    report->unready += stalled || !partition_ready(partition);
    struct ledger_progress progress = ledger_progress(partition->ledger, mark_behind);
    report->copying += progress.copying;
    report->move_bytes_left += progress.bytes_left;
}

void report_summarise(struct node *node)
{
    Wire__Report *report = &node->self->report;
    report->unready = report->copying = 0;
    report->move_bytes_left = 0;
    bool had_trouble = *node->summary.trouble;
    *node->summary.trouble = '\0';
    node->summary.resigned.count = 0;
    EACH_PARTITION (partition, node) {
        if (partition->ledger)
            summarise_partition(node, partition);
        if (partition->resigned && node->summary.resigned.count < MAX_RESIGNED)
            VECTOR_PUSH(&node->summary.resigned, partition->id);
    }
    if (*node->summary.trouble && !had_trouble)
        node_log(node, NODE_WARNING, "%s", node->summary.trouble);
    report->resigned = node->summary.resigned.items;
    report->n_resigned = node->summary.resigned.count;
    node->summary.behind.count = 0;
    VECTOR_EACH (peer, &node->peers) {
        if ((*peer)->behind)
            VECTOR_PUSH(&node->summary.behind, (*peer)->link.id);
        (*peer)->behind = false;
    }
    report->behind = node->summary.behind.items;
    report->n_behind = node->summary.behind.count;
    report->trouble = node->summary.trouble;
    node->summary.at_ms = node->now.steady_ms;
    node->summary.stale = report->unready > 0;
}

static void measure_rate(struct node *node)
{
    uint64_t elapsed_ms = node->now.steady_ms - node->summary.moved_at_ms;
    if (elapsed_ms < RATE_MS)
        return;
    uint64_t moved = node->ledger_env.moved_bytes;
    node->self->report.move_bytes_per_second =
        (moved - node->summary.moved_bytes) * 1000 / elapsed_ms;
    node->summary.moved_bytes = moved;
    node->summary.moved_at_ms = node->now.steady_ms;
}

static bool same_fitness(const Wire__Report *a, const Wire__Report *b)
{
    return a->incarnation == b->incarnation && a->leaving == b->leaving &&
           a->cut_off == b->cut_off && a->metadata_down == b->metadata_down &&
           a->disk_hung == b->disk_hung && a->n_resigned == b->n_resigned;
}

void report_step(struct node *node)
{
    Wire__Report *report = &node->self->report;
    Wire__Report before = *report;
    node->summary.silent.count = 0;
    VECTOR_EACH (peer, &node->peers)
        if (peer_is_member(*peer) && (*peer)->tried && !(*peer)->link.up)
            VECTOR_PUSH(&node->summary.silent, (*peer)->link.id);
    report->silent = node->summary.silent.items;
    report->n_silent = node->summary.silent.count;
    report->incarnation = node->ledger_env.incarnation;
    report->epoch = node->ledger_env.epoch;
    report->leaving = node->phase == NODE_LEAVING;
    report->cut_off = cut_off(node);
    report->metadata_down = node->ledger_env.metadata_down;
    report->metadata_error = node->metadata_error;
    report->metadata_needs_operator =
        report->metadata_down && !node->metadata_state.may_return_soon;
    report->disk_hung = node->self->link.disk_hung;
    report->condemned = node->disk.condemned;
    report->stores_set_aside = node->disk.stores_set_aside;
    report->store_id = node->self->store.id;
    if (report->disk_hung || report->metadata_down)
        node->on_probation_until_ms = node->now.steady_ms + PROBATION_MS;
    if (report->metadata_down != before.metadata_down)
        node->self->metadata_changed_at_ms = node->now.steady_ms;
    report->full = node->disk.full;
    report->verifying = node->disk.verifying || node->now.steady_ms < node->damage_news_until_ms;
    report->damage_found = node->disk.damage_found;
    report->stored_bytes = node->disk.stored_bytes;
    if (!same_fitness(report, &before))
        node->view_changed = node->report_urgent = true;

    measure_rate(node);
    if (node->summary.stale && !node->config.standalone &&
        node->summary.at_ms + HEARTBEAT_MS <= node->now.steady_ms)
        report_summarise(node);
}

static bool same_silence(const Wire__Report *a, const Wire__Report *b)
{
    bool same = a->n_silent == b->n_silent;
    for (size_t i = 0; same && i < a->n_silent; i++)
        same = strcmp(a->silent[i], b->silent[i]) == 0;
    return same;
}

void report_take(struct node *node, struct peer *peer, const Wire__Report *report,
                 struct arena *arena)
{
    const Wire__Report *last = &peer->report;
    bool restarted = report->incarnation > last->incarnation;
    if (!restarted && (report->incarnation < last->incarnation || report->number <= last->number))
        return;
    if (report->damage_found > (restarted ? 0 : last->damage_found) ||
        (report->condemned && (restarted || !last->condemned))) {
        peer->link.suspicions++;
        node->links_changed = true;
    }
    node->links_changed |= report->full != peer->link.full;
    node->view_changed |= (report->metadata_down && report->unready != last->unready) ||
                          !same_fitness(report, last) || !same_silence(report, last);
    peer->link.full = report->full;
    peer->link.disk_hung = report->disk_hung;
    peer->link.condemned = report->condemned;
    if (report->metadata_down != last->metadata_down)
        peer->metadata_changed_at_ms = node->now.steady_ms;
    arena_free(&peer->report_arena);
    peer->report = *report;
    peer->report_arena = *arena;
    *arena = (struct arena){0};
    if (report->epoch > node->ledger_env.epoch)
        queries_poll_soon(node);
}
