/* A survey asks every other node for the stats of its partitions, and keeps the answers for as long
 * as someone goes on asking. cluster/stats.h has the side that monitoring calls. */
#include "cluster/state.h"

enum {
    SURVEY_EVERY_MS = 1000,
    SURVEY_KEPT_MS = 5000,
    /* A frame too large to decode would cost the connection, which replication needs. */
    SURVEY_GROUPS = 20000,
};

static void forget_answers(struct node *node)
{
    EACH_PEER (peer, &node->peers) {
        arena_free(&peer->stats_arena);
        peer->stats = NULL;
    }
}

void node_survey(struct node *node, struct instant now)
{
    node->env.now = now;
    if (node->surveyed_at_ms && now.steady_ms < node->surveyed_at_ms + SURVEY_EVERY_MS)
        return;
    node->surveyed_at_ms = now.steady_ms;
    forget_answers(node);
    EACH_PEER (peer, &node->peers)
        if (peer->link.up && !peer->link.local)
            peers_send(&node->peers, peer, &PEER_FRAME(SURVEY, survey, false));
}

void survey_answer(struct node *node, uint64_t connection)
{
    struct arena arena = {0};
    Wire__PeerFrame frame =
        PEER_FRAME(STATS, stats, node_partition_stats(node, node->env.now, &arena));
    frame.stats->n_groups = lesser(frame.stats->n_groups, SURVEY_GROUPS);
    for (size_t i = 0; i < frame.stats->n_groups; i++)
        frame.stats->groups[i]->n_tenants = 0; /* Their names could be many times the rest. */
    env_send(&node->env, connection, &frame.base);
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
    if (!node->surveyed_at_ms || !env_due(&node->env, node->surveyed_at_ms + SURVEY_KEPT_MS))
        return;
    node->surveyed_at_ms = 0;
    forget_answers(node);
}

bool node_surveyed(const struct node *node)
{
    EACH_PEER (peer, &node->peers)
        if (peer->link.up && !peer->link.local && !peer->stats)
            return false;
    return true;
}

void node_each_surveyed(const struct node *node, struct instant now,
                        void (*visit)(void *context, const char *node_id, const Wire__Stats *),
                        void *context)
{
    struct arena arena = {0};
    visit(context, node->env.config.id, node_partition_stats(node, now, &arena));
    arena_free(&arena);
    EACH_PEER (peer, &node->peers)
        if (peer->stats)
            visit(context, peer->link.id, peer->stats);
}
