/* The insides of a ledger and its logs, for the files of this folder alone.
 *
 *   ledger.c     the term's life: claim, open, roll, switch; each a compare-and-swap
 *   recovery.c   sealing, and finding where a dead term's log ends
 *   log.c        numbering entries and cutting rounds
 *   skip.c       passing over seq_ids, for an import
 *   replica.c    a log's replicas, and requests to them
 *   replicate.c  sending rounds, and moving the commit point
 *   fence.c      confirming the term for reads
 *   reader.c     reading committed entries back
 *   trim.c       telling brokers what they may delete
 *   rewrite.c    having them rewrite the rounds that are mostly trimmed
 *   eviction.c   having them drop from memory the copies that nobody reads
 *   repair.c     auditing brokers, and filling or emptying them
 *   stall.c      saying what a ledger is waiting for
 *   invariants.c checking all of it, for tests
 */
#pragma once

#include "base/vector.h"
#include "sequencer/env.h"

enum {
    RETRY_MS = 200,         /* after a broker has refused or failed */
    ROUNDS_PER_FRAME = 16,  /* usual ones: the budget of an append, a copy or a first read */
    ROUNDS_PER_PIECE = 128, /* that is evicted at once */
    CACHED_PIECES = 4,
};

struct segment {
    uint64_t first;
    uint64_t term;
    uint64_t epoch;
};

struct segments {
    struct segment *items;
    size_t count;
    size_t capacity;
};

/* The one request of some kind that may be on its way to a broker. With ticket 0, none is. */
struct pending_rpc {
    uint64_t ticket;
    uint64_t generation;
    uint64_t retry_at_ms;
};

struct append_in_flight {
    uint64_t ticket;
    uint64_t through;
};

/* A member of the open segment's ring, as one log sees it. */
struct replica {
    struct link *link;
    uint64_t store_id;
    uint16_t member;
    bool in_stripe; /* it holds some shard of this log */

    /* It has been sent, and has stored, its share of the uncommitted rounds up to here. */
    uint64_t sent;
    uint64_t stored;
    uint64_t generation;
    uint64_t resend_at_ms;
    bool failing;
    bool broken; /* its store fails requests that it has room for */
    VECTOR(struct append_in_flight) appends;

    bool sealed; /* it is known to refuse requests of earlier terms and epochs */
    uint64_t commit_sent;
    struct pending_rpc trim;
    struct bitmap unsent_trims;
    struct bitmap sent_trims;
    /* It may hold entries from before this ring: those up to here, and any of a dead term's. */
    bool may_have_leftovers;
    uint64_t leftovers_through;

    /* For rewrite.c: where it may hold rounds that are partly trimmed. */
    struct ranges sparse;
    bool may_be_sparse_anywhere;
    struct pending_rpc rewrite;
    struct range rewriting; /* what the latest request of this pass is about */

    /* For repair.c. The broker is known to hold a committed entry unless one of the first three
     * sets has it. */
    struct ranges unaudited;
    struct ranges missing;
    struct ranges copied;  /* to be audited again */
    struct ranges surplus; /* where it holds shards that are no longer its own */
    bool verify;           /* audits are to check each entry's checksum too */
    bool second_pass;      /* audits are of what was copied */
    uint64_t suspicions;   /* the link's, when the audits began */
    struct pending_rpc repair;
    struct range repairing;
    uint64_t asked_at_ms; /* for the latest audit or shed */

    /* For fence.c: the newest ticket that it has been asked about, and has confirmed. */
    struct pending_rpc confirm;
    uint64_t confirming;
    uint64_t confirmed;
};

/* The newest pieces of a log, which stay in every replica's page cache. */
struct eviction {
    struct range pieces[CACHED_PIECES]; /* a ring */
    uint64_t rounds;                    /* that this term has committed */
};

struct log {
    struct ledger *ledger;
    struct ledger_env *env;
    enum log_kind kind;
    uint64_t id;
    uint32_t first_shard, width, shards;
    struct segments segments;

    uint64_t tail;
    uint64_t commit;
    uint64_t progress_at_ms; /* when the commit point last moved, or the wait for it began */
    struct buffer open_round;
    VECTOR(uint32_t) open_offsets;
    VECTOR(struct round *) pending;
    size_t pending_bytes;
    size_t entry_bytes; /* a recent average */

    const struct placement *placement; /* the open segment's */
    VECTOR(struct replica) replicas;   /* by member */
    struct recovery *recovery;

    VECTOR(struct round *) cached; /* by seq_id */
    struct round *current;
    bool reads_ahead;         /* of `current` */
    uint64_t fetched_through; /* where the last fetch stopped */
    uint32_t stream_frames;   /* the size of the last that read ahead */
    VECTOR(struct fetch *) fetches;
    uint64_t refused_since_ms;     /* a fetch has waited for the node's budget; or 0 */
    uint64_t unreachable_until_ms; /* a read has failed for want of brokers */
    struct bitmap damaged;

    struct bitmap trimmed;
    bool newly_trimmed;
    struct eviction eviction;
};

struct ledger {
    struct ledger_env *env;
    uint64_t partition;
    struct buffer queue;
    uint32_t stripe;
    uint64_t term;
    uint64_t epoch; /* of the open segments */
    uint64_t revision;
    enum ledger_phase phase;
    uint64_t phase_at_ms;
    bool loaded;
    bool accepts_loss; /* in this takeover */
    struct accepted_loss loss;
    struct log logs[LOG_KINDS];

    /* The compare-and-swap under way, if `record` is not empty. */
    struct {
        struct buffer record;
        struct segments segments[LOG_KINDS];
        uint64_t epoch; /* if it opens segments */
        bool sent;
        uint64_t began_at_ms;
        uint64_t retry_at_ms;
    } swap;
    uint64_t switched_at_ms;

    uint64_t fences_taken, fences_confirmed;
    uint64_t fence_at_ms;

    bool yielding;   /* see ledger_yield() */
    bool much_waits; /* see ledger_expect_waiting() */
    uint64_t tickets;
    uint64_t wake_at_ms;
};

static inline uint32_t log_shard(const struct log *log, uint64_t seq)
{
    return (log->first_shard + (uint32_t)(seq % log->width)) % log->shards;
}

static inline uint32_t placement_quorum(const struct placement *placement)
{
    return placement->ring->plan.replicas / 2 + 1;
}

static inline bool placement_has(const struct placement *placement, uint32_t shard, size_t member)
{
    const uint16_t *members = snapshot_replicas(placement->ring, shard);
    for (uint32_t i = 0; i < placement->ring->plan.replicas; i++)
        if (members[i] == member)
            return true;
    return false;
}

/* With no more brokers than replicas, every broker holds every entry. */
static inline bool placement_mirrors(const struct placement *placement)
{
    return placement->ring->plan.member_count == placement->ring->plan.replicas;
}

static inline bool replica_holds(const struct log *log, const struct replica *replica, uint64_t seq)
{
    return placement_mirrors(log->placement) ||
           placement_has(log->placement, log_shard(log, seq), replica->member);
}

/* Whether the store that the ring names is gone, as far as anyone knows for good. */
static inline bool replica_lost(const struct replica *replica)
{
    const struct link *link = replica->link;
    return link->given_up || (link->store_id && link->store_id != replica->store_id);
}

static inline void log_drop_trimmed_start(const struct log *log, struct ranges *set)
{
    while (set->count && bitmap_has(&log->trimmed, set->items[0].first))
        ranges_remove(set, 0, bitmap_next_absent(&log->trimmed, set->items[0].first) - 1);
}

static inline void ledger_wake_at(struct ledger *ledger, uint64_t at_ms)
{
    ledger->wake_at_ms = lesser(ledger->wake_at_ms, at_ms);
}

/* Whether that time has come; if not, the ledger steps again then. */
static inline bool ledger_reached(struct ledger *ledger, uint64_t at_ms)
{
    if (at_ms > ledger->env->now_ms)
        ledger_wake_at(ledger, at_ms);
    return at_ms <= ledger->env->now_ms;
}

/* Whether a roll's outcome is unknown. Nothing commits meanwhile, because nobody knows which ring's
 * brokers a takeover would ask. */
static inline bool ledger_rolling(const struct ledger *ledger)
{
    return ledger->swap.record.size && ledger->swap.epoch;
}

/* log.c */
void log_init(struct log *log, struct ledger *ledger, enum log_kind kind);
/* Where a round of such entries is cut. */
size_t log_round_bytes(const struct log *log, size_t entry_bytes);
/* The segment that holds `seq`, and the last seq_id that it can hold. */
struct segment log_segment(const struct log *log, uint64_t seq, uint64_t *last);
/* Whether every closed segment is on the open one's epoch. */
bool log_switched(const struct log *log);
/* Takes a round that is to be replicated. */
void log_add_pending(struct log *log, struct round *round);

/* replica.c */
/* Starts afresh with the members of a ring, knowing nothing of what they hold. */
void replicas_place(struct log *log, const struct placement *placement);
void replicas_free(struct log *log);
/* Has every trim sent to the replica again. */
void replica_resend_trims(const struct log *log, struct replica *replica);
struct replica *replica_on(struct log *log, const struct link *link);
/* Notes how the replica has answered a request that a takeover or a commit waits for. */
void replica_note_result(struct replica *replica, const Wire__BrokerReply *reply);
Wire__BrokerRequest log_request(const struct log *log, Wire__BrokerRequest__Op op);
Wire__Selection log_selection(const struct log *log, uint64_t term, struct range range);
/* Gives the ticket. `blocks` is as for the env's `send`. */
uint64_t replica_send(struct log *log, struct replica *replica, Wire__BrokerRequest *request,
                      const struct payloads *blocks);
/* Whether a request may go out now. One whose link has broken is forgotten. */
bool pending_rpc_ready(struct log *log, const struct replica *replica, struct pending_rpc *rpc);
void pending_rpc_send(struct log *log, struct replica *replica, struct pending_rpc *rpc,
                      Wire__BrokerRequest *request);
/* Whether this is the request's reply, and says OK. After a failure, the next attempt waits. */
bool pending_rpc_done(struct log *log, struct pending_rpc *rpc, const Wire__BrokerReply *reply);

/* replicate.c */
void replicate_send(struct log *log);
void replicate_replied(struct log *log, struct replica *replica, const Wire__BrokerReply *reply);
void replicate_commit(struct log *log);

/* recovery.c */
void recovery_begin(struct log *log);
void recovery_send(struct log *log);
void recovery_replied(struct log *log, struct replica *replica, const Wire__BrokerReply *reply);
/* Once the end is certain: sets the tail, queues what must be written again, and frees itself. */
void recovery_conclude(struct log *log);
/* Whether the replica answers, but cannot show a round that it should hold. */
bool recovery_doubts(const struct log *log, const struct replica *replica);
void recovery_free(struct log *log);

/* fence.c */
void fence_send(struct ledger *ledger);
void fence_replied(struct ledger *ledger, struct replica *replica, const Wire__BrokerReply *reply);
void fence_confirm(struct ledger *ledger);

/* reader.c */
/* The member that a shard is read from, or -1 if none is up. */
int placement_nearest(const struct placement *placement, uint32_t shard);
/* The cached round that has the entry; or NULL, and it is fetched. */
const struct round *reader_round(struct log *log, uint64_t seq, enum log_access access);
void reader_replied(struct log *log, const struct link *link, const Wire__BrokerReply *reply,
                    const struct payloads *blocks);
void reader_advance(struct log *log);
void reader_free(struct log *log);

/* trim.c */
void trim_send(struct log *log);
void trim_replied(struct log *log, struct replica *replica, const Wire__BrokerReply *reply);

/* rewrite.c */
bool rewrite_applies(const struct log *log);
/* Notes that these entries have been trimmed, and may have left their rounds sparse. */
void rewrite_note(const struct log *log, struct replica *replica, const struct bitmap *seqs);
/* The seq_ids that one request to rewrite is about. */
struct range rewrite_span_of(uint64_t seq);
void rewrite_send(struct log *log);
void rewrite_replied(struct log *log, struct replica *replica, const Wire__BrokerReply *reply);

/* eviction.c */
void eviction_note_commit(struct log *log, const struct round *round);

/* repair.c */
void repair_send(struct log *log);
void repair_replied(struct log *log, struct replica *replica, const Wire__BrokerReply *reply);
/* Whether the open ring's brokers hold all closed segments, so that those may switch to it. */
bool repair_verified(const struct log *log);
