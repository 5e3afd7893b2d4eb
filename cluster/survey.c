/* Getting the other nodes' partition stats, for as long as someone asks for them. */
#include "cluster/state.h"

enum {
    SURVEY_EVERY_MS = 1000,
    SURVEY_KEPT_MS = 5000,
    /* A frame too large to decode would cost the connection, which replication needs. */
    SURVEY_GROUPS = 20000,
};

static void forget_answers(struct node *node)
{
    VECTOR_EACH (peer, &node->peers) {
        arena_free(&(*peer)->stats_arena);
        (*peer)->stats = NULL;
    }
}

void node_survey(struct node *node, struct instant now)
{
    node->now = now;
    if (node->surveyed_at_ms && now.steady_ms < node->surveyed_at_ms + SURVEY_EVERY_MS)
        return;
    node->surveyed_at_ms = now.steady_ms;
    forget_answers(node);
    Wire__PeerFrame frame = WIRE__PEER_FRAME__INIT;
    frame.kind_case = WIRE__PEER_FRAME__KIND_SURVEY;
    VECTOR_EACH (peer, &node->peers)
        if ((*peer)->link.up && !(*peer)->link.local)
            peer_send(node, *peer, &frame);
}

void survey_answer(struct node *node, uint64_t connection)
{
    struct arena arena = {0};
    Wire__PeerFrame frame = WIRE__PEER_FRAME__INIT;
    frame.kind_case = WIRE__PEER_FRAME__KIND_STATS;
    frame.stats = node_partition_stats(node, node->now, &arena);
    frame.stats->n_groups = lesser(frame.stats->n_groups, SURVEY_GROUPS);
    node_send(node, connection, &frame.base);
    arena_free(&arena);
}

void survey_take(struct node *node, struct peer *peer, const Wire__Stats *stats,
                 struct arena *arena)
{
    if (!node->surveyed_at_ms)
        return;
    arena_free(&peer->stats_arena);
    peer->stats = stats;
    peer->stats_arena = *arena;
    *arena = (struct arena){0};
}

void survey_expire(struct node *node)
{
    if (!node->surveyed_at_ms || !node_reached(node, node->surveyed_at_ms + SURVEY_KEPT_MS))
        return;
    node->surveyed_at_ms = 0;
    forget_answers(node);
}

bool node_surveyed(const struct node *node)
{
    VECTOR_EACH (peer, &node->peers)
        if ((*peer)->link.up && !(*peer)->link.local && !(*peer)->stats)
            return false;
    return true;
}

void node_each_surveyed(const struct node *node, struct instant now,
                        void (*visit)(void *context, const char *node_id, const Wire__Stats *),
                        void *context)
{
    struct arena arena = {0};
    visit(context, node->config.id, node_partition_stats(node, now, &arena));
    arena_free(&arena);
    VECTOR_EACH (peer, &node->peers)
        if ((*peer)->stats)
            visit(context, (*peer)->link.id, (*peer)->stats);
}
