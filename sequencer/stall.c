/* Saying why a ledger is not getting on. Slow is not stalled: something must be missing. */
#include "sequencer/state.h"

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

static bool blame_brokers(const struct log *log, char *why, size_t why_size)
{
    char missing[256] = "";
    char damaged[256] = "";
    const struct link *full = NULL;
    uint32_t lost = 0;
    VECTOR_EACH (replica, &log->replicas) {
        if (!replica->in_stripe)
            continue;
        if (replica->link->up && replica->failing && replica->link->full)
            full = replica->link;
        else if (!replica->link->up || replica->failing)
            add_name(missing, sizeof(missing), replica->link->id);
        else if (recovery_doubts(log, replica))
            add_name(damaged, sizeof(damaged), replica->link->id);
        else
            continue;
        lost++;
    }
    if (!lost || lost <= log->placement->ring->plan.replicas - placement_quorum(log->placement))
        return false;
    if (full)
        link_explain_full(full, why, why_size);
    else if (*damaged)
        snprintf(why, why_size, "the end of the log is damaged on %s%s%s", damaged,
                 *missing ? ", and these nodes are missing: " : "", missing);
    else
        snprintf(why, why_size, "no quorum, as these nodes are missing: %s; bring them back",
                 missing);
    return true;
}

static bool blame_sources(const struct log *log, char *why, size_t why_size)
{
    char missing[256] = "";
    uint64_t epoch = log->segments.items[0].epoch;
    const struct placement *placement = log->host->placement(log->host->context, epoch);
    for (size_t i = 0; placement && i < placement->ring->plan.member_count; i++)
        if (!placement->links[i]->up)
            add_name(missing, sizeof(missing), placement->links[i]->id);
    snprintf(why, why_size, "stored messages cannot be read from the brokers that answer%s%s",
             *missing ? ", and these nodes are missing: " : "", missing);
    return true;
}

static bool long_ago(const struct ledger *ledger, uint64_t at_ms)
{
    return at_ms + STALLED_MS <= ledger->host->now_ms;
}

static bool log_stalled(const struct log *log, unsigned needs, char *why, size_t why_size)
{
    const struct ledger *ledger = log->ledger;
    bool journal = log->kind == LOG_JOURNAL;
    bool writing = log->pending.count && long_ago(ledger, log->moved_at_ms);
    bool fencing = journal && ledger->fences_confirmed < ledger->fences_taken &&
                   long_ago(ledger, ledger->fence_at_ms);
    bool needed = needs & (journal ? LEDGER_NEED_JOURNAL : LEDGER_NEED_APPENDS);
    bool sealing = log->recovery && long_ago(ledger, ledger->phase_at_ms);
    if ((sealing || (needed && (writing || fencing))) && blame_brokers(log, why, why_size))
        return true;
    return (needs & LEDGER_NEED_READS) && log->unreachable_until_ms > ledger->host->now_ms &&
           blame_sources(log, why, why_size);
}

bool ledger_stalled(const struct ledger *ledger, unsigned needs, char *why, size_t why_size)
{
    bool needs_metadata =
        ledger->phase == LEDGER_CLAIMING || ledger->phase == LEDGER_OPENING || ledger_held(ledger);
    if (needs_metadata && ledger->host->metadata_down) {
        snprintf(why, why_size, "a %s is waiting for etcd, which does not answer",
                 ledger->phase == LEDGER_OPEN ? "ring change" : "takeover");
        return true;
    }
    return log_stalled(&ledger->logs[LOG_JOURNAL], needs, why, why_size) ||
           log_stalled(&ledger->logs[LOG_MESSAGES], needs, why, why_size);
}
