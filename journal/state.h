/* All that a partition's owner knows about it, above the two logs.
 *
 * The durable part changes only through changes.h, which writes each change to the journal, so a
 * new owner that replays the journal reaches the same state. The rest is derived from the logs, or
 * belongs to one step, and a new owner starts it afresh. */
#pragma once

#include "base/invariant.h"
#include "journal/budget.h"
#include "journal/busiest.h"
#include "journal/copy_state.h"
#include "journal/export_state.h"
#include "journal/groups/group.h"
#include "journal/mirror_state.h"
#include "journal/sessions.h"
#include "journal/sizes.h"
#include "journal/writer.h"
#include "proto/binary.h"
#include "proto/copies.h"
#include "sequencer/ledger.h"
#include "sequencer/producers.h"
#include "sequencer/throttle.h"

/* How far a search by time has come: see consumer/horizon.h. All zero if it has not begun. */
struct horizon {
    uint64_t seq; /* every stored message up to here was enqueued by `time_ms` */
    uint64_t time_ms;
    uint64_t later_seq;     /* unless 0, messages from here on are not known to be that old */
    uint64_t later_time_ms; /* unless 0, when the first of those was enqueued */
    uint64_t goal_ms;
    uint64_t stride; /* 0 between searches */
};

/* What a dead letter is to tell of its deliveries. */
struct failure {
    uint32_t deliveries;
    struct buffer reason;
};

/* The one transfer to another partition that may be under way. */
struct transfer {
    uint64_t number; /* of this transfer, or of the last */
    uint64_t target;
    uint32_t group;
    uint32_t only_group; /* unless 0, the one group of the target that dead letters return to */
    Journal__Change__Cause cause;
    struct bitmap seqs; /* empty when there is none */

    uint64_t journal_seq; /* nothing is sent before this is committed */
    uint64_t gathered;    /* `letters` has the messages up to here */
    VECTOR(ProtobufCBinaryData) letters;
    VECTOR(struct failure) failures; /* one for each of `seqs`, once they are known */
    struct recall recall;            /* of those that are in pages */
    uint64_t next_try_ms;
    bool refused; /* the target has no room for it */
    size_t turn;  /* which group is asked first for the next transfer */
};

/* How far an import has filled the partition. */
struct imported {
    uint64_t parts;
    uint64_t through; /* their messages reach up to here */
    bool whole;
};

/* The dedup ids and sessions that are written ahead of the next snapshot, in pieces: see
 * snapshot.h. */
struct prelude {
    uint64_t first;        /* its first entry, or 0 if none is under way */
    uint64_t last;         /* the last entry of its latest piece */
    uint64_t place;        /* how far it has come in the table of dedup ids */
    uint64_t cost;         /* of its pieces, as the journal counts them */
    uint64_t journal_cost; /* what the journal had counted when the latest piece ended */
    bool demanded;         /* a snapshot is to be written although none is due */
};

/* The dedup ids that have left memory: see dedup_pages.h. */
struct paged_dedup {
    uint64_t through;         /* those of the messages up to here */
    struct bitmap forgotten;  /* messages whose ids count no more */
    uint64_t expired_ms;      /* nor do ids with a stamp up to this, which follows the clock */
    uint64_t spill_after_seq; /* the next spill waits until this message is committed */
};

/* The clock of the timers in pages: see consumer/timers.h. */
struct timer_clock {
    uint64_t noted_ms;  /* it has read at least this */
    uint64_t lead_ms;   /* how far it was then ahead of the wall clock */
    bool started;       /* by this owner */
    uint64_t offset_ms; /* from the steady clock, modulo 2^64 */
};

struct trimming {
    bool wanted;
    uint64_t due_ms;
    uint64_t swept;           /* up to here, only `newly_done` may have become fit to drop */
    struct bitmap newly_done; /* in some group, since the last pass */
    struct bitmap untrimmed;  /* dropped, and not yet in `seqs` */
    struct bitmap seqs;       /* to be trimmed once journal_seq is committed */
    uint64_t journal_seq;
    bool sparing; /* the sessions' answers are still being taken out of `seqs` */
};

struct loading {
    enum {
        LOADING_LAST_ENTRY,
        LOADING_JOURNAL,
        LOADING_MESSAGES,
        LOADED,
        /* After an accepted loss, these take the place of the first two. */
        SALVAGING_SNAPSHOT,
        SALVAGING_JOURNAL,
        SALVAGING_SEQS,
        /* The snapshot of what was salvaged is waiting to commit. */
        SALVAGED,
    } stage;
    uint64_t next;
    uint64_t commit; /* of the messages, when it was loaded */
    uint64_t ended_at_ms;
    bool met_damage;
    struct accepted_loss loss; /* if it is salvaging */
    char *problem;
    bool too_old; /* the problem is that a newer shardq has written the partition */
};

struct partition_state {
    /* What the node has given it. */
    struct coordinator_env *env;
    struct ledger *ledger;
    struct log *messages;
    uint64_t partition;
    const Wire__Queue *queue;
    const Wire__Settings *settings;

    /* The durable state. */
    struct producers producers; /* producer_state.h says how this one reaches the journal */
    uint64_t produced;          /* the journal has the producers' state up to this seq_id */
    struct sessions sessions;
    VECTOR(struct group *) groups;
    struct bitmap dropped;  /* done in every group, for good */
    uint64_t last_delivery; /* the number of the newest lease */
    struct transfer transfer;
    VECTOR(struct export_state) exports;
    struct imported imported;
    struct mirrors mirrors;
    struct copy copy;
    struct pages pages;
    struct paged_dedup paged_dedup;
    struct timer_clock timer_clock;
    struct sizes sizes;

    /* This owner's work on the journal. */
    struct journal journal;
    struct loading loading;
    struct prelude prelude;
    struct trimming trimming;
    uint64_t save_by_ms;   /* when the producers' state is next saved; 0 if it is all saved */
    bool timeline_changed; /* since the journal last had it */

    /* What this owner has learnt since it took over. */
    struct horizon expiry;    /* the messages that have outlived their time to live */
    uint64_t expiry_as_of_ms; /* when the latest search for those began, by the steady clock */
    struct horizon retention; /* the messages that need no longer be retained */
    struct bitmap damaged;
    struct busiest *busiest;
    uint32_t holds;         /* a set of wire.Hold, of those that have lately held something back */
    uint32_t earlier_holds; /* the same, for the period before */
    uint64_t holds_period;
    uint64_t configured_at_ms; /* when this owner last learnt of new settings */
    uint64_t configured_tail;  /* and where the messages then ended */
    struct throttle throttle;

    /* The current step. */
    struct instant now;
    bool yielding;          /* see consumer/pacing.h */
    size_t spill_bytes;     /* the node's, or fewer while it yields */
    uint64_t commit;        /* the message log's commit point */
    uint64_t wake_ms;       /* when the next step is needed at the latest */
    uint64_t generation;    /* grows whenever a waiting take may have something new to find */
    int64_t scan_allowance; /* how many more messages this step may scan */
    size_t taken_in_step;   /* messages that takes have chosen */
    size_t ids_ahead;       /* of the enqueues that have been found waiting for their turn */
};

void state_init(struct partition_state *self, struct coordinator_env *env, struct ledger *ledger,
                uint64_t partition);
void state_free(struct partition_state *self);

/* Aborts unless all of the state is consistent. It visits everything, so only tests call it. */
void state_check(const struct partition_state *self);

/* A committed message that is not trimmed, valid until the step ends. */
enum reading state_read(struct partition_state *self, uint64_t seq, enum log_access access,
                        struct stored_message *message);
/* The same, with the stamp that is stored in place of the time that it stands for. */
enum reading state_read_stamped(struct partition_state *self, uint64_t seq, enum log_access access,
                                struct stored_message *message);

/* Reads the first of some scattered messages. If it has to wait, it fetches the next ones too. */
enum reading state_read_among(struct partition_state *self, const struct bitmap *seqs, uint64_t seq,
                              struct stored_message *message);

/* What may stay in memory before it is spilled, of a share of which the node uses `used_bytes`. */
static inline size_t state_allowance(const struct partition_state *self, size_t share_bytes,
                                     size_t used_bytes)
{
    size_t bytes = budget_allowance(share_bytes, used_bytes);
    return budget_may_page(self->env) ? lesser(bytes, self->spill_bytes) : bytes;
}

static inline size_t state_index_allowance(const struct partition_state *self)
{
    return state_allowance(self, self->env->waiting_limit_bytes / 2, self->env->index_bytes);
}

/* Writing an id to pages takes longer than writing as many bytes of an index. */
static inline size_t state_dedup_allowance(const struct partition_state *self)
{
    return state_allowance(self, self->env->waiting_limit_bytes / 4, self->env->dedup_bytes) / 2;
}

/* Notes that something has just been held back. It shows in state_recent_holds() for some seconds.
 */
void state_hold(struct partition_state *self, Wire__Hold hold);
uint32_t state_recent_holds(const struct partition_state *self, uint64_t steady_ms);

/* The hash under which the partition's tables have a name. Each kind of name has its own. */
enum name_kind {
    NAME_OF_KEY,
    NAME_OF_TENANT,
    NAME_OF_ATTEMPT,
    NAME_OF_DEDUP_ID,
};
uint64_t state_hash(const struct partition_state *self, enum name_kind kind, struct slice name);

/* Says why this owner cannot serve the partition. The first reason stays. */
__attribute__((format(printf, 2, 3))) void state_stop(struct partition_state *self,
                                                      const char *format, ...);

/* The damaged messages that are not dropped. */
const struct bitmap *state_damaged(struct partition_state *self);

struct group *state_group(const struct partition_state *self, uint32_t id);
struct group *state_group_or_new(struct partition_state *self, uint32_t id);

/* Messages that the group is not done with. */
uint64_t state_depth(const struct partition_state *self, const struct group *group);

/* What the transfer under way is taking from the group. */
const struct bitmap *state_in_transfer(const struct partition_state *self,
                                       const struct group *group);

/* Leaves no transfer under way. Its number stays. */
void transfer_clear(struct transfer *transfer);

const Wire__Group *queue_group_with_id(const Wire__Queue *queue, uint32_t id);

/* `asked_ms`, or the queue's lease if that is 0. */
uint32_t state_lease_ms(const struct partition_state *self, uint32_t asked_ms);

/* Whether the queue is paused, or the group is, or a switch to a copy has them wait. */
bool state_is_paused(const struct partition_state *self, const struct group *group);

static inline bool state_has_tenants(const struct partition_state *self)
{
    return self->settings->fair || self->settings->tenant_rate || self->settings->tenant_leases;
}

static inline struct table *state_table(const struct partition_state *self,
                                        const struct group *group, Journal__Change__Table kind)
{
    return table_find(&self->pages, group_table(group, kind));
}

/* Whether the partition is from a backup or a mirror, and lacks some of its parts. */
static inline bool state_lacks_parts(const struct partition_state *self)
{
    return self->queue->archive && !self->imported.whole;
}

static inline bool state_importing(const struct partition_state *self)
{
    return self->queue->importing || state_lacks_parts(self);
}

static inline bool state_is_copy(const struct partition_state *self)
{
    return queue_is_copy(self->queue);
}

/* Whether it changes only as an import or a mirror says: nothing expires, lapses or moves on. */
static inline bool state_is_passive(const struct partition_state *self)
{
    return state_importing(self) || state_is_copy(self);
}

/* Asks for a step no later than that. */
static inline void state_wake(struct partition_state *self, uint64_t steady_ms)
{
    self->wake_ms = lesser(self->wake_ms, steady_ms);
}
