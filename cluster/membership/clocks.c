/* The nodes' wall clocks. Nothing's safety rests on them, but a partition's delays, times to live
 * and dedup windows follow its owner's time, and what has expired is gone for good. So a node that
 * most others disagree with takes their time, and the operator is told of its clock. */
#include "cluster/membership/membership.h"

#include "sequencer/timeline.h"

/* When this node's wall clock jumps, the others' clocks are taken not to have jumped with it, until
 * their next replies say otherwise. */
static void follow_own_jump(struct clocks *clocks)
{
    const struct peers *peers = clocks->peers;
    int64_t difference_ms = (int64_t)(peers->env->now.wall_ms - peers->env->now.steady_ms);
    int64_t jump_ms = difference_ms - clocks->wall_less_steady_ms;
    clocks->wall_less_steady_ms = difference_ms;
    if (imaxabs(jump_ms) <= CLOCK_TOLERANCE_MS)
        return;
    EACH_PEER (peer, peers) {
        if (peer == peers->self)
            continue;
        peer->clock_ahead_ms -= jump_ms;
        peer->asked_at_wall_ms += (uint64_t)jump_ms;
    }
    clocks->jumped = true;
}

/* The peer read its clock after the heartbeat left and before the reply came. So however slow the
 * network or either process, only a reading outside that span shows a difference. */
void clocks_hear(struct clocks *clocks, struct peer *peer, uint64_t wall_ms)
{
    const struct peers *peers = clocks->peers;
    follow_own_jump(clocks);
    wall_ms = lesser(wall_ms, INT64_MAX / 4); /* so that no difference overflows */
    uint64_t earliest_ms = lesser(peer->asked_at_wall_ms, peers->env->now.wall_ms);
    uint64_t nearest_ms = lesser(greater(wall_ms, earliest_ms), peers->env->now.wall_ms);
    peer->clock_ahead_ms = wall_ms ? (int64_t)(wall_ms - nearest_ms) : 0;
}

static int64_t median_clock(const struct peers *peers)
{
    EACH_PEER (candidate, peers) {
        size_t up = 0;
        size_t behind = 0;
        size_t ahead = 0;
        EACH_PEER (peer, peers) {
            up += peer->link.up;
            behind += peer->link.up && peer->clock_ahead_ms < candidate->clock_ahead_ms;
            ahead += peer->link.up && peer->clock_ahead_ms > candidate->clock_ahead_ms;
        }
        if (candidate->link.up && 2 * behind <= up && 2 * ahead <= up)
            return candidate->clock_ahead_ms;
    }
    return 0;
}

int64_t clocks_skew_ms(const struct peers *peers, const struct peer *peer)
{
    return peer->link.up ? peer->clock_ahead_ms - median_clock(peers) : 0;
}

bool clocks_explain(const struct peers *peers, const struct peer *peer, char *why, size_t size)
{
    int64_t skew_ms = clocks_skew_ms(peers, peer);
    if (imaxabs(skew_ms) <= CLOCK_TOLERANCE_MS)
        return false;
    snprintf(why, size,
             "the clock of node %s is %jd s %s the others'; set the clocks by NTP, since delays, "
             "times to live and dedup windows go by most of them",
             peer->link.id, (imaxabs(skew_ms) + 500) / 1000, skew_ms > 0 ? "ahead of" : "behind");
    return true;
}

/* Whether most nodes agree on a time that is not this node's. Of two nodes that disagree neither is
 * outvoted, and each goes by its own clock. */
static bool outvoted(const struct peers *peers)
{
    int64_t median_ms = median_clock(peers);
    size_t up = 0;
    size_t agreeing = 0;
    EACH_PEER (peer, peers) {
        up += peer->link.up;
        agreeing +=
            peer->link.up && imaxabs(peer->clock_ahead_ms - median_ms) <= CLOCK_TOLERANCE_MS;
    }
    return imaxabs(median_ms) > CLOCK_TOLERANCE_MS && 2 * agreeing > up;
}

struct instant clocks_agreed(const struct clocks *clocks, struct instant now)
{
    now.wall_ms -= (uint64_t)clocks->error_ms;
    return now;
}

bool clocks_step(struct clocks *clocks)
{
    const struct peers *peers = clocks->peers;
    follow_own_jump(clocks);
    bool jumped = clocks->jumped;
    clocks->jumped = false;
    if (!jumped && !peers->links_changed && peers->env->now.steady_ms < peers->heartbeat_at_ms)
        return false;
    int64_t error_ms = outvoted(peers) ? clocks_skew_ms(peers, peers->self) : 0;
    jumped |= imaxabs(error_ms - clocks->error_ms) > CLOCK_TOLERANCE_MS;
    clocks->error_ms = error_ms;

    char why[SENTENCE_BYTES];
    bool disagree = clocks_explain(peers, peers->self, why, sizeof(why));
    if (disagree && !clocks->warned)
        env_log(peers->env, NODE_WARNING, "%s", why);
    clocks->warned = disagree;
    return jumped;
}
