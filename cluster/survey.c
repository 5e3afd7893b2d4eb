/* Getting the other nodes' partition figures, for as long as someone asks for them. */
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
        arena_free(&(*peer)->figures_arena);
        (*peer)->figures = NULL;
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
    frame.kind_case = WIRE__PEER_FRAME__KIND_FIGURES;
    frame.figures = node_partition_figures(node, node->now, &arena);
    frame.figures->n_groups = lesser(frame.figures->n_groups, SURVEY_GROUPS);
    node_send(node, connection, &frame.base);
    arena_free(&arena);
}

void survey_take(struct node *node, struct peer *peer, const Wire__Figures *figures,
                 struct arena *arena)
{
    if (!node->surveyed_at_ms)
        return;
    arena_free(&peer->figures_arena);
    peer->figures = figures;
    peer->figures_arena = *arena;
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
        if ((*peer)->link.up && !(*peer)->link.local && !(*peer)->figures)
            return false;
    return true;
}

void node_each_surveyed(const struct node *node, struct instant now,
                        void (*visit)(void *context, const char *node_id, const Wire__Figures *),
                        void *context)
{
    struct arena arena = {0};
    visit(context, node->config.id, node_partition_figures(node, now, &arena));
    arena_free(&arena);
    VECTOR_EACH (peer, &node->peers)
        if ((*peer)->figures)
            visit(context, (*peer)->link.id, (*peer)->figures);
}
