/* Saying why a ledger makes no progress. One that is only slow is not stalled: some broker, or the
 * metadata store, must be missing. */
#include "sequencer/state.h"

#include "base/text.h"

#include <stdio.h>

enum {
    STALLED_MS = 500
};

static void add_name(char *names, size_t size, const char *id)
{
    size_t used = strlen(names);
    snprintf(names + used, size - used, "%s%s", used ? ", " : "", id);
}

void link_explain_full(const struct link *link, char *why, size_t why_size)
{
    if (link->full == WIRE__FULLNESS__AT_MAX_DISK)
        snprintf(why, why_size,
                 "the store of node %s is full, at its --max-disk; consume or purge messages, or "
                 "raise that limit",
                 link->id);
    else
        snprintf(why, why_size,
                 "the file system of node %s is full; consume or purge messages, or make room on "
                 "the disk that holds its data folder",
                 link->id);
}

bool ledger_is_full(const struct ledger *ledger, char *why, size_t why_size)
{
    VECTOR_EACH (replica, &ledger->logs[LOG_MESSAGES].replicas) {
        if (replica->in_stripe && replica->link->up && replica->link->full) {
            link_explain_full(replica->link, why, why_size);
            return true;
        }
    }
    return false;
}

/* Why a replica is of no help. For the first three, it is enough to bring it back. */
enum excuse {
    EXCUSE_MISSING,
    EXCUSE_HUNG,
    EXCUSE_FULL,
    EXCUSE_LOST,
    EXCUSE_DAMAGED,
    EXCUSES,
    EXCUSE_NONE = EXCUSES,
};

struct blame {
    char names[EXCUSES][128];
    const struct link *full;
    uint32_t count;
    uint32_t for_good;
    uint32_t to_spare;
};

static enum excuse excuse_of(const struct log *log, const struct replica *replica)
{
    const struct link *link = replica->link;
    if (replica_lost(replica))
        return EXCUSE_LOST;
    if (!link->up)
        return EXCUSE_MISSING;
    if (link->disk_hung)
        return EXCUSE_HUNG;
    if (replica->broken || recovery_doubts(log, replica))
        return EXCUSE_DAMAGED;
    if (replica->failing)
        return link->full ? EXCUSE_FULL : EXCUSE_MISSING;
    return EXCUSE_NONE;
}

static struct blame blame_replicas(const struct log *log)
{
    struct blame blame = {0};
    VECTOR_EACH (replica, &log->replicas) {
        enum excuse excuse = replica->in_stripe ? excuse_of(log, replica) : EXCUSE_NONE;
        if (excuse == EXCUSE_NONE)
            continue;
        add_name(blame.names[excuse], sizeof(blame.names[excuse]), replica->link->id);
        blame.full = excuse == EXCUSE_FULL ? replica->link : blame.full;
        blame.count++;
        blame.for_good += excuse >= EXCUSE_LOST;
        blame.to_spare = log->placement->ring->plan.replicas - placement_quorum(log->placement);
    }
    return blame;
}

/* While any replica is only away, it may have all that the takeover is waiting for. */
static bool needs_loss(const struct ledger *ledger, const struct blame *blame)
{
    return ledger->phase < LEDGER_OPEN && blame->for_good > blame->to_spare &&
           blame->for_good == blame->count;
}

static bool blame_brokers(const struct log *log, char *why, size_t why_size)
{
    static const char *const causes[EXCUSES] = {
        [EXCUSE_MISSING] = "these nodes are missing",
        [EXCUSE_HUNG] = "the disks of these nodes hang",
        [EXCUSE_LOST] = "these nodes have lost their stores",
        [EXCUSE_DAMAGED] = "the end of the log is damaged on these nodes",
    };
    struct blame blame = blame_replicas(log);
    if (blame.count <= blame.to_spare)
        return false;
    if (blame.full) {
        link_explain_full(blame.full, why, why_size);
        return true;
    }
    struct buffer text = {0};
    for (enum excuse excuse = 0; excuse < EXCUSES; excuse++)
        if (*blame.names[excuse])
            append_format(&text, "%s %s: %s", text.size ? ", and" : "no quorum, as", causes[excuse],
                          blame.names[excuse]);
    if (*blame.names[EXCUSE_MISSING])
        append_text(&text,
                    blame.for_good ? "; bring back those that are missing" : "; bring them back");
    else if (needs_loss(log->ledger, &blame))
        append_format(&text,
                      "; put one of those stores back, or go on from the replicas that are left by "
                      "`shardq queue recover %.*s --accept-loss`",
                      (int)log->ledger->queue.size, (const char *)log->ledger->queue.data);
    snprintf(why, why_size, "%.*s", (int)text.size, (const char *)text.data);
    buffer_free(&text);
    return true;
}

static bool blame_sources(const struct log *log, char *why, size_t why_size)
{
    char missing[256] = "";
    uint64_t epoch = log->segments.items[0].epoch;
    const struct placement *placement = log->env->placement(log->env->context, epoch);
    for (size_t i = 0; placement && i < placement->ring->plan.member_count; i++)
        if (!placement->links[i]->up)
            add_name(missing, sizeof(missing), placement->links[i]->id);
    snprintf(why, why_size, "stored messages cannot be read from the brokers that answer%s%s",
             *missing ? ", and these nodes are missing: " : "", missing);
    return true;
}

static bool long_ago(const struct ledger *ledger, uint64_t at_ms)
{
    return at_ms + STALLED_MS <= ledger->env->now_ms;
}

static bool log_stalled(const struct log *log, unsigned needs, char *why, size_t why_size)
{
    const struct ledger *ledger = log->ledger;
    bool journal = log->kind == LOG_JOURNAL;
    bool writing = log->pending.count && long_ago(ledger, log->progress_at_ms);
    bool fencing = journal && ledger->fences_confirmed < ledger->fences_taken &&
                   long_ago(ledger, ledger->fence_at_ms);
    bool needed = needs & (journal ? LEDGER_NEED_JOURNAL : LEDGER_NEED_APPENDS);
    bool sealing = log->recovery && long_ago(ledger, ledger->phase_at_ms);
    if ((sealing || (needed && (writing || fencing))) && blame_brokers(log, why, why_size))
        return true;
    return (needs & LEDGER_NEED_READS) && log->unreachable_until_ms > ledger->env->now_ms &&
           blame_sources(log, why, why_size);
}

bool ledger_stalled(const struct ledger *ledger, unsigned needs, char *why, size_t why_size)
{
    bool needs_metadata = ledger->phase == LEDGER_CLAIMING || ledger->phase == LEDGER_OPENING ||
                          ledger_rolling(ledger);
    if (needs_metadata && ledger->env->metadata_down) {
        snprintf(why, why_size,
                 "a %s is waiting for etcd; `shardq status` says what is wrong with that",
                 ledger->phase == LEDGER_OPEN ? "ring change" : "takeover");
        return true;
    }
    return log_stalled(&ledger->logs[LOG_JOURNAL], needs, why, why_size) ||
           log_stalled(&ledger->logs[LOG_MESSAGES], needs, why, why_size);
}

bool ledger_needs_loss(const struct ledger *ledger)
{
    for (const struct log *log = ledger->logs; log < ledger->logs + LOG_KINDS; log++) {
        struct blame blame = blame_replicas(log);
        if ((log->recovery || log->pending.count) && needs_loss(ledger, &blame) &&
            long_ago(ledger, ledger->phase_at_ms))
            return true;
    }
    return false;
}
