/* The nodes' wall clocks. Nothing's safety rests on them, but a partition's delays, times to live
 * and dedup windows follow its owner's time, and what has expired is gone for good. So a node that
 * most others disagree with takes their time, and the operator is told of its clock. */
#include "cluster/state.h"

#include "sequencer/timeline.h"

/* The others' clocks have not jumped with it, unless their next replies say so. */
static void follow_own_jump(struct node *node)
{
    int64_t difference_ms = (int64_t)(node->now.wall_ms - node->now.steady_ms);
    int64_t jump_ms = difference_ms - node->wall_less_steady_ms;
    node->wall_less_steady_ms = difference_ms;
    if (imaxabs(jump_ms) <= CLOCK_TOLERANCE_MS)
        return;
    VECTOR_EACH (peer, &node->peers) {
        if (*peer == node->self)
            continue;
        (*peer)->clock_ahead_ms -= jump_ms;
        (*peer)->asked_at_wall_ms += (uint64_t)jump_ms;
    }
    node->clock_jumped = true;
}

/* The peer read its clock after the heartbeat left and before the reply came. So however slow the
 * network or either process, only a reading outside that span shows a difference. */
void clocks_hear(struct node *node, struct peer *peer, uint64_t wall_ms)
{
    follow_own_jump(node);
    wall_ms = lesser(wall_ms, INT64_MAX / 4); /* so that no difference overflows */
    uint64_t earliest_ms = lesser(peer->asked_at_wall_ms, node->now.wall_ms);
    uint64_t nearest_ms = lesser(greater(wall_ms, earliest_ms), node->now.wall_ms);
    peer->clock_ahead_ms = wall_ms ? (int64_t)(wall_ms - nearest_ms) : 0;
}

static int64_t middle_clock(const struct node *node)
{
    VECTOR_EACH (candidate, &node->peers) {
        size_t up = 0;
        size_t behind = 0;
        size_t ahead = 0;
        VECTOR_EACH (peer, &node->peers) {
            up += (*peer)->link.up;
            behind += (*peer)->link.up && (*peer)->clock_ahead_ms < (*candidate)->clock_ahead_ms;
            ahead += (*peer)->link.up && (*peer)->clock_ahead_ms > (*candidate)->clock_ahead_ms;
        }
        if ((*candidate)->link.up && 2 * behind <= up && 2 * ahead <= up)
            return (*candidate)->clock_ahead_ms;
    }
    return 0;
}

int64_t clocks_skew_ms(const struct node *node, const struct peer *peer)
{
    return peer->link.up ? peer->clock_ahead_ms - middle_clock(node) : 0;
}

bool clocks_explain(const struct node *node, const struct peer *peer, char *why, size_t size)
{
    int64_t skew_ms = clocks_skew_ms(node, peer);
    if (imaxabs(skew_ms) <= CLOCK_TOLERANCE_MS)
        return false;
    snprintf(why, size,
             "the clock of node %s is %jd s %s the others'; set the clocks by NTP, since delays, "
             "times to live and dedup windows go by most of them",
             peer->link.id, (imaxabs(skew_ms) + 500) / 1000, skew_ms > 0 ? "ahead of" : "behind");
    return true;
}

/* Of two that disagree neither is believed, and each goes by its own. */
static bool outvoted(const struct node *node)
{
    int64_t middle_ms = middle_clock(node);
    size_t up = 0;
    size_t agreeing = 0;
    VECTOR_EACH (peer, &node->peers) {
        up += (*peer)->link.up;
        agreeing +=
            (*peer)->link.up && imaxabs((*peer)->clock_ahead_ms - middle_ms) <= CLOCK_TOLERANCE_MS;
    }
    return imaxabs(middle_ms) > CLOCK_TOLERANCE_MS && 2 * agreeing > up;
}

struct instant clocks_agreed(const struct node *node, struct instant now)
{
    now.wall_ms -= (uint64_t)node->clock_error_ms;
    return now;
}

void clocks_step(struct node *node)
{
    follow_own_jump(node);
    bool jumped = node->clock_jumped;
    node->clock_jumped = false;
    if (!jumped && !node->links_changed && node->now.steady_ms < node->heartbeat_at_ms)
        return;
    int64_t error_ms = outvoted(node) ? clocks_skew_ms(node, node->self) : 0;
    /* Partitions have turned times of day into deadlines, which a jump makes wrong. */
    if (jumped || imaxabs(error_ms - node->clock_error_ms) > CLOCK_TOLERANCE_MS)
        partitions_wake_owned(node);
    node->clock_error_ms = error_ms;

    char why[SENTENCE_BYTES];
    bool disagree = clocks_explain(node, node->self, why, sizeof(why));
    if (disagree && !node->clocks_disagree)
        node_log(node, NODE_WARNING, "%s", why);
    node->clocks_disagree = disagree;
}
