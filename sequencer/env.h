/* Between a node and the ledgers that it owns: what it lends them, and how it drives them.
 * Ledgers may flush on several threads at once, so what they change here is atomic. */
#pragma once

#include "base/clock.h"
#include "proto/metadata.pb-c.h"
#include "proto/metadata_request.h"
#include "proto/payload.h"
#include "proto/peer.pb-c.h"
#include "ring/snapshot.h"
#include "sequencer/cache.h"
#include "sequencer/ledger.h"

/* The way to one broker. Within a generation every request gets its reply, and writes in order. */
struct link {
    char id[LIMIT_NAME_BYTES + 1];
    bool local;
    bool up;
    uint64_t generation;
    uint64_t store_id;               /* that it last registered, or 0 if that is not known */
    _Atomic size_t unanswered_bytes; /* of blocks */
    Wire__Fullness full;
    bool disk_hung;
    bool condemned;      /* what its store fails to read, it will never give */
    bool given_up;       /* by the operator: its copies will not come back */
    uint64_t suspicions; /* grows whenever its store may hold damage that owners have not seen */
};

/* Says why the broker is full, and what to do about it. */
void link_explain_full(const struct link *link, char *why, size_t why_size);

/* A ring, with the link to each of its members. */
struct placement {
    const struct snapshot *ring;
    struct link **links;
};

struct ledger_env {
    void *context;
    /* `blocks` has a payload for each of the request's blocks, or is NULL if it has none. */
    void (*send)(void *context, struct link *link, Wire__BrokerRequest *request,
                 const struct payloads *blocks);
    /* NULL while the node has not got that epoch. */
    const struct placement *(*placement)(void *context, uint64_t epoch);
    /* Writes the record if it is at `revision` and, unless `epoch` is 0, no later epoch exists.
     * ledger_swapped() follows. */
    void (*swap)(void *context, uint64_t partition, struct slice record, uint64_t revision,
                 uint64_t epoch);

    const char *node_id;
    uint64_t incarnation;
    _Atomic uint64_t changes; /* to partition records, so that no two writes look alike */
    uint64_t now_ms;
    uint64_t epoch;
    bool metadata_down;
    uint32_t format; /* the cluster's, or an earlier one */

    uint32_t round_bytes;
    size_t uncommitted_limit_bytes;
    _Atomic size_t uncommitted_bytes;
    size_t lag_limit_bytes; /* of a link's unanswered_bytes */
    size_t fetch_limit_bytes;
    _Atomic size_t fetch_bytes;
    _Atomic size_t overdue_fetches; /* those that have begun in spite of the limit */
    struct cache cache;

    uint64_t move_bytes_per_second;
    _Atomic uint64_t move_paid_until_us; /* no repair starts anything before this */
    uint64_t moved_bytes;
};

/* Begins the takeover of a partition whose record is this, at this revision. */
struct ledger *ledger_create(struct ledger_env *env, uint64_t partition,
                             const Wire__PartitionRecord *record, uint64_t revision);
void ledger_destroy(struct ledger *ledger);

/* Whether a takeover cannot end, as too many replicas are lost or damaged and not merely away. */
bool ledger_needs_loss(const struct ledger *ledger);
/* Has a new ledger end both logs where the replicas that are left say, however few they are. */
void ledger_accept_loss(struct ledger *ledger);
struct accepted_loss ledger_loss(const struct ledger *ledger);

enum ledger_phase {
    LEDGER_CLAIMING,   /* the next term, in the metadata store */
    LEDGER_SEALING,    /* the brokers, and finding where both logs end */
    LEDGER_RECOVERING, /* writing those ends to a quorum */
    LEDGER_OPENING,    /* this term's segments, in the metadata store */
    LEDGER_OPEN,
    LEDGER_DEPOSED,
};

enum ledger_phase ledger_phase(const struct ledger *ledger);

/* `blocks` is NULL, or has a payload for each of the reply's. */
void ledger_replied(struct ledger *ledger, struct link *link, const Wire__BrokerReply *reply,
                    const struct payloads *blocks);
/* `stored` is the record as a conflict found it, or as it was written. */
void ledger_swapped(struct ledger *ledger, enum metadata_outcome outcome,
                    struct metadata_item stored);
/* After a link's `up`, generation or suspicions have changed. */
void ledger_links_changed(struct ledger *ledger);

/* The two halves of a step, around the coordinator's. The first takes in what has happened; the
 * second sends what is due, and gives the time of the next step. */
void ledger_advance(struct ledger *ledger);
uint64_t ledger_flush(struct ledger *ledger);

/* Evicts from the cache what is over its budget or long unused, and gives the time to call it
 * again. Call it only after the ledgers have stepped, so that what was just read is used at least
 * once. */
uint64_t cache_evict(struct cache *cache, uint64_t now_ms);

/* Between steps: aborts unless the whole state is consistent. It is too slow for a server. */
void ledger_check(const struct ledger *ledger);

enum ledger_need {
    LEDGER_NEED_JOURNAL = 1,
    LEDGER_NEED_APPENDS = 2,
    LEDGER_NEED_READS = 4,
    LEDGER_NEED_ALL = 7,
};

/* Whether any of `needs` has been held up for a while by what is missing. If so, says what. */
bool ledger_stalled(const struct ledger *ledger, unsigned needs, char *why, size_t why_size);

struct ledger_progress {
    bool copying;
    uint64_t bytes_left; /* an estimate */
};

/* Calls `behind` for the brokers that are not known to hold their whole share. */
struct ledger_progress ledger_progress(const struct ledger *ledger,
                                       void (*behind)(struct link *link));
