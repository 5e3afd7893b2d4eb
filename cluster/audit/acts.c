#include "cluster/audit/acts.h"

#include "base/random.h"
#include "cluster/audit/event.h"

#include <utlist.h>

enum {
    REMEMBERED_MS = 60000, /* twice a client's usual timeout */
};

struct kept_part {
    struct arena arena;
    Wire__AuditPart *part;
};

struct sent_part {
    struct sent_part *prev, *next;
    struct kept_part kept;
    struct peer *to;
    uint64_t overdue_at_ms;
};

/* What one partition has done. */
struct act_share {
    uint32_t partition;
    uint64_t session, number;
    char result[16];
    bool counted;
    uint64_t count;
};

struct confirmation {
    struct peer *to;
    uint64_t part_id;
};

struct act {
    struct act *prev, *next;
    uint64_t fingerprint;
    struct kept_part first;
    VECTOR(struct act_share) shares;
    VECTOR(struct confirmation) confirmations;
    bool logged;
    uint64_t began_at_ms;
    uint64_t due_at_ms; /* to be logged, and after that to be forgotten */
};

static struct kept_part keep(const Wire__AuditPart *part)
{
    struct kept_part kept = {0};
    kept.part = audit_copy_part(&kept.arena, part);
    return kept;
}

static bool share_is(const struct act_share *share, const char *result)
{
    return strcmp(share->result, result) == 0;
}

static bool any_share_is(const struct act *act, const char *result)
{
    VECTOR_EACH (share, &act->shares)
        if (share_is(share, result))
            return true;
    return false;
}

/* ---- Logging */

static const char *result_of(const struct act *act)
{
    if (any_share_is(act, ACT_UNKNOWN))
        return ACT_UNKNOWN;
    const char *first = act->shares.items[0].result;
    VECTOR_EACH (share, &act->shares)
        if (!share_is(share, first) && any_share_is(act, ACT_OK))
            return "partial";
    return first;
}

static void confirm(struct acts *acts, struct act *act)
{
    VECTOR_EACH (each, &act->confirmations)
        peers_send(acts->peers, each->to, &PEER_FRAME(AUDIT_LOGGED, audit_logged, each->part_id));
    VECTOR_FREE(&act->confirmations);
}

static void log_act(struct acts *acts, struct act *act)
{
    INVARIANT(!act->logged && act->shares.count);
    Wire__AuditEvent event = *act->first.part->event;
    event.result = (char *)result_of(act);
    event.partitions = act->first.part->queue_id ? (uint32_t)act->shares.count : 0;
    event.count = 0;
    VECTOR_EACH (share, &act->shares) {
        event.count += share->count;
        if (share->counted)
            event.counted_case = WIRE__AUDIT_EVENT__COUNTED_COUNT;
    }
    audit_write(acts->env, &event);
    confirm(acts, act);
    act->logged = true;
    act->due_at_ms = acts->env->now.steady_ms + (act->first.part->number ? REMEMBERED_MS : 0);
}

static void forget(struct acts *acts, struct act *act)
{
    if (!act->logged)
        log_act(acts, act);
    DL_DELETE(acts->gathered, act);
    acts->gathered_count--;
    arena_free(&act->first.arena);
    VECTOR_FREE(&act->shares);
    free(act);
}

/* ---- Gathering */

static struct act_share *share_of(const struct act *act, uint32_t partition)
{
    VECTOR_EACH (share, &act->shares)
        if (share->partition == partition)
            return share;
    return NULL;
}

/* Whether `share` is another attempt at a request that the act has already. A numbered request
 * runs once however often it is sent, so its repeat is news only if the first result was unknown.
 * Any other may have run twice, and so only takes the place of an unknown one. */
static bool is_retry(const struct act *act, const struct act_share *share)
{
    const struct act_share *earlier = share_of(act, share->partition);
    if (!earlier || earlier->session != share->session || earlier->number != share->number)
        return false;
    if (share_is(earlier, ACT_UNKNOWN))
        return !act->logged;
    return share->number && (share_is(share, ACT_UNKNOWN) ||
                             (share_is(share, earlier->result) && share->count == earlier->count));
}

static struct act *act_for(struct acts *acts, const Wire__AuditPart *part,
                           const struct act_share *share)
{
    uint64_t fingerprint = audit_fingerprint(part);
    struct act *lacking = NULL;
    for (struct act *act = acts->gathered; act; act = act->next) {
        if (act->fingerprint != fingerprint)
            continue;
        if (is_retry(act, share))
            return act;
        if (!lacking && !act->logged && !share_of(act, share->partition))
            lacking = act;
    }
    if (lacking)
        return lacking;
    if (acts->gathered_count == ACTS_KEPT)
        forget(acts, acts->gathered);
    struct act *act = NEW(struct act);
    *act = (struct act){
        .fingerprint = fingerprint, .first = keep(part), .began_at_ms = acts->env->now.steady_ms};
    DL_APPEND(acts->gathered, act);
    acts->gathered_count++;
    return act;
}

static void put_share(struct act *act, struct act_share share)
{
    struct act_share *earlier = share_of(act, share.partition);
    if (!earlier) {
        VECTOR_PUSH(&act->shares, share);
    } else if (share_is(earlier, ACT_UNKNOWN)) {
        /* The retry has found that the first attempt's change is there. */
        if (share_is(&share, ACT_UNCHANGED))
            snprintf(share.result, sizeof(share.result), ACT_OK);
        *earlier = share;
    }
}

void acts_add(struct acts *acts, const Wire__AuditPart *part, struct peer *from)
{
    struct act_share share = {.partition = part->partition,
                              .session = part->session,
                              .number = part->number,
                              .counted = part->event->counted_case,
                              .count = part->event->count};
    snprintf(share.result, sizeof(share.result), "%s", part->event->result);
    struct act *act = act_for(acts, part, &share);
    if (from)
        VECTOR_PUSH(&act->confirmations, (struct confirmation){from, part->id});
    if (act->logged) {
        confirm(acts, act);
        return;
    }
    put_share(act, share);
    const Wire__AuditPart *first = act->first.part;
    size_t expected = first->fanout ? lesser(first->fanout, first->partitions) : first->partitions;
    bool in_doubt = any_share_is(act, ACT_UNKNOWN);
    uint64_t wait_ms = first->fanout || in_doubt ? ACT_PATIENCE_MS : ACT_QUIET_MS;
    act->due_at_ms = lesser(acts->env->now.steady_ms + wait_ms, act->began_at_ms + ACT_LONGEST_MS);
    if (act->shares.count >= expected && !in_doubt)
        log_act(acts, act);
}

/* ---- Parts that another node gathers */

static void drop_sent(struct acts *acts, struct sent_part *sent)
{
    DL_DELETE(acts->sent, sent);
    acts->sent_count--;
    arena_free(&sent->kept.arena);
    free(sent);
}

static void take_back(struct acts *acts, struct sent_part *sent)
{
    acts_add(acts, sent->kept.part, NULL);
    drop_sent(acts, sent);
}

void acts_send(struct acts *acts, Wire__AuditPart *part, struct peer *to)
{
    if (acts->sent_count == ACTS_KEPT)
        take_back(acts, acts->sent);
    /* An answer that was meant for this node's last run must match no part of this one. */
    part->id = random_next(&acts->env->random);
    struct sent_part *sent = NEW(struct sent_part);
    *sent = (struct sent_part){.kept = keep(part),
                               .to = to,
                               .overdue_at_ms =
                                   acts->env->now.steady_ms + ACT_LONGEST_MS + ACT_PATIENCE_MS};
    DL_APPEND(acts->sent, sent);
    acts->sent_count++;
    peers_send(acts->peers, to, &PEER_FRAME(AUDIT_PART, audit_part, part));
}

void acts_confirmed(struct acts *acts, uint64_t part_id)
{
    struct sent_part *sent = acts->sent;
    while (sent && sent->kept.part->id != part_id)
        sent = sent->next;
    if (sent)
        drop_sent(acts, sent);
}

void acts_step(struct acts *acts)
{
    struct sent_part *sent, *next_sent;
    DL_FOREACH_SAFE (acts->sent, sent, next_sent)
        if (!sent->to->link.up || env_due(acts->env, sent->overdue_at_ms))
            take_back(acts, sent);
    if (!acts->gathered || !env_due(acts->env, acts->review_at_ms))
        return;
    acts->review_at_ms = acts->env->now.steady_ms + HEARTBEAT_MS;
    env_due(acts->env, acts->review_at_ms);
    struct act *act, *next;
    DL_FOREACH_SAFE (acts->gathered, act, next) {
        /* A node that is stopping logs at once, while it can still tell the others so. */
        bool due = act->due_at_ms <= acts->env->now.steady_ms;
        if (!act->logged && (due || acts->env->phase == NODE_LEAVING))
            log_act(acts, act);
        else if (due)
            forget(acts, act);
    }
}

void acts_flush(struct acts *acts)
{
    while (acts->sent)
        take_back(acts, acts->sent);
    while (acts->gathered)
        forget(acts, acts->gathered);
}
