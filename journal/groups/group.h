/* A consumer group on one partition: what it is done with, and what it has been handed. Only
 * journalled changes alter the first part of the struct; a new owner rebuilds the rest. */
#pragma once

#include "base/clock.h"
#include "journal/groups/attempts.h"
#include "journal/groups/delivery.h"
#include "journal/groups/keys.h"
#include "proto/limits.h"

/* The sets of messages that a group keeps besides `done`. consumer/spill.h says how they work
 * together. The journal stores these numbers. */
enum group_set {
    SET_LEASED = 0,  /* whether their deliveries are in memory or in pages */
    SET_PAGED = 1,   /* their deliveries are in pages, and not in memory */
    SET_PARKED = 2,  /* they are not read again until something wakes them */
    SET_DELAYED = 3, /* they were delayed when they left memory, and have timers */
    SET_STUCK = 4,   /* they were out of deliveries, or had to leave and could not */
    SET_SPENT = 5,   /* those of the stuck that were out of deliveries */
    SET_SOLE = 6,    /* no other message of their keys was waiting */
    SET_BACKLOG = 7, /* they are ready, and parked until their tenants ask for more */
    /* A message stays in these two when it is done, and on disk, until it has been read once more.
     */
    SET_ANCHORS = 8,   /* other messages of their keys are parked behind them */
    SET_BOOKMARKS = 9, /* their tenants have a backlog */
    GROUP_SETS,
};

/* The settings under which a group's index was built. */
struct layout {
    bool tenants, tenant_leases;
    uint32_t max_deliveries;
    uint64_t ttl_ms;
};

static inline Journal__Layout layout_encode(struct layout layout)
{
    Journal__Layout encoded = JOURNAL__LAYOUT__INIT;
    encoded.tenants = layout.tenants;
    encoded.tenant_leases = layout.tenant_leases;
    encoded.max_deliveries = layout.max_deliveries;
    encoded.ttl_ms = layout.ttl_ms;
    return encoded;
}

/* Deliveries on their way from the pages into memory: see consumer/recall.h. All zero is none. */
struct recall {
    struct bitmap asked;
    VECTOR(struct search) searches;
    struct places found; /* each a seq_id, and where its row's data begins */
    struct buffer data;  /* each row's size:2 and bytes */
    uint32_t group;      /* whose deliveries they are */
    uint64_t pagings;    /* the group's, when these were last known to be current */
};

void recall_clear(struct recall *recall);

/* How far the timers that have come due are dealt with: see consumer/timers.h. */
struct timers {
    uint64_t next_ms; /* no other is due before this, by the timers' clock; 0 if that is unknown */
    uint64_t target_ms;     /* unless 0, a pass is under way for those that are due by then */
    uint64_t began_at_ms;   /* that pass, by the steady clock */
    uint64_t cleared_at_ms; /* the last one that has ended */
    bool any_due;
    struct search search;
    struct bitmap to_recall;
    struct recall recall;
};

/* What a group needs only once some of its index has left memory. */
struct spilled {
    uint64_t listed; /* the pages list every message up to here that is not done */

    /* A new owner derives the rest. These first four are of listed messages. */
    struct bitmap loaded; /* in memory again */
    struct bitmap woken;  /* neither parked nor loaded: to be read when more are wanted */
    struct bitmap urgent; /* those of the woken that must be read before anything is chosen */
    struct bitmap ghosts; /* anchors and bookmarks that must be read for their keys and tenants */
    struct bitmap used_anchors, used_bookmarks; /* to be given up once their lines are loaded */
    /* Bookmarks of tenants that are at a limit and too many to keep, and when to look again. */
    struct bitmap resting;
    uint64_t resting_until_ms;
    bool lease_ended; /* on a message that is not in memory */

    uint64_t pagings; /* how often deliveries were paged */
    struct bitmap last_paged;
    struct recall recall; /* for the scan */
    struct timers timers;
    size_t kept_bytes; /* what the last spill could not free */
    bool overdrawn;    /* a line was loaded although memory was full */
};

/* See consumer/pacing.h. */
struct pace {
    uint64_t listed;        /* when the scan last rested */
    uint64_t tail, scanned; /* when it first spilled after that; 0 until it has */
    bool scanning_far;      /* it went ahead by itself, and the last step was not enough */
};

/* What a group that reads the partition as a log has last committed: see partition/commit.c. */
struct group_commit {
    uint64_t generation;
    bool made;
    uint64_t next_seq;
    uint64_t pointer; /* the group's, just after it */
    struct buffer metadata;
};

struct redrive_record {
    uint64_t number;
    uint64_t id;
    uint64_t started_at_ms;
    char destination[LIMIT_NAME_BYTES + 1];
    uint32_t rate;
    uint64_t count, moved;
    bool cancelled, failed;
};

struct group {
    uint32_t id;
    struct bitmap done;
    struct bitmap moved;    /* those of the done that went to another queue, or are long past */
    struct bitmap rejected; /* they count as out of deliveries */
    struct group_commit commit;
    struct bitmap sets[GROUP_SETS];
    struct spilled *spilled; /* NULL until the first spill */
    struct layout layout;
    struct bitmap redrive;                  /* dead letters that are to be sent back */
    VECTOR(struct redrive_record) redrives; /* the last is the one that `redrive` belongs to */
    struct delivery *deliveries;            /* those in memory */
    struct attempts attempts;
    uint64_t expired;
    uint64_t dead_lettered;

    uint64_t seeks;             /* how many there were; a search that spans a seek begins again */
    uint64_t moved_exact_after; /* up to here, `moved` has more than the messages that moved */
    uint64_t redrive_due_ms;    /* when its rate lets the redrive go on */
    size_t reason_bytes;        /* of the deliveries in memory, as their pages would have them */
    struct heap leases;         /* of the deliveries in memory */
    uint64_t highest_delivered; /* no delivery in memory is above it */
    struct keys keys;
    uint64_t scanned;       /* the index has everything up to here */
    uint64_t latest_due_ms; /* no delay ends after it */
    /* A message may be done without a delivery, as by a skip. If it was the oldest of its key, the
     * key is in the wrong heap. These say that the KEY_DELAYED or KEY_LEAVING heap may have such
     * keys. */
    bool recheck_delayed_keys;
    bool recheck_leaving_keys;
    bool may_have_expired;  /* it is worth looking for expired messages again */
    uint64_t expired_swept; /* up to here, only `released` may have expired messages to give up */
    struct bitmap released;
    uint64_t expired_recheck_ms; /* unless 0, when expired_held begins again */
    uint64_t expired_held; /* up to here, every expired message waits for a lease on its key */
    const void *taker;     /* the take that waits for reads; others queue behind it */
    /* The selection that is waiting for reads. order_select() begins it and ends it. If its take
     * goes away, order_step() finishes it in the background. */
    struct {
        uint64_t began_at_ms; /* 0 if there is none */
        uint64_t last;        /* in a fair queue, how far it needs to know the tenants */
        int steps_to_wait;    /* nothing else spills until it has been silent for so many */
        bool in_background;
        bool relieved;            /* it has made room once without having to */
        size_t unscanned, weight; /* of its scan, if that goes on in the next step */
    } choosing;
    struct pace pace;
    uint64_t damaged_seq; /* what the last FIND_DAMAGED met, or 0 if that was a page */
    bool planning;        /* a transfer is waiting to know some keys, which are to stay in memory */
    bool scanned_ahead;   /* since the last take, and found something ready */
    uint64_t settled_at_ms;              /* when a lease was last acked or nacked */
    uint64_t taken_at_ms;                /* when a take last looked */
    uint64_t empty_generation;           /* the state's generation when a take last found nothing */
    uint64_t oldest_seq, oldest_time_ms; /* its oldest message, when the stats last read it */
    uint64_t oldest_sought;              /* the message that the stats are reading, or 0 */
    uint64_t oldest_look_ms;             /* the stats begin no other read before this */
    struct {
        uint64_t after, last;
    } unsearched; /* messages that may be another group's: see consumer/foreign.h */
    struct {
        uint64_t received, released, done, expired, dead_lettered;
    } counted; /* in this term */
};

struct group *group_create(uint32_t id, const struct bitmap *dropped, struct coordinator_env *env);
void group_destroy(struct group *group);

/* Everything at or below it is done. */
uint64_t group_pointer(const struct group *group);

/* Its last commit, or where the pointer has moved since. */
static inline uint64_t group_committed_seq(const struct group *group)
{
    uint64_t pointer = group_pointer(group);
    return group->commit.made && pointer == group->commit.pointer ? group->commit.next_seq
                                                                  : pointer + 1;
}

struct delivery *group_look_up(const struct group *group, uint64_t seq);

static inline struct delivery *group_delivery(const struct group *group, uint64_t seq)
{
    return seq <= group->highest_delivered ? group_look_up(group, seq) : NULL;
}

static inline bool group_has(const struct group *group, enum group_set set, uint64_t seq)
{
    return group->sets[set].count && bitmap_has(&group->sets[set], seq);
}

static inline uint64_t group_listed(const struct group *group)
{
    return group->spilled ? group->spilled->listed : 0;
}

/* Whether a message that is not done is in the index in memory. */
static inline bool group_has_indexed(const struct group *group, uint64_t seq)
{
    return seq > group_listed(group) ? seq <= group->scanned
                                     : bitmap_has(&group->spilled->loaded, seq);
}

/* Those of the messages that are listed, and are not in the index in memory. */
struct bitmap group_unloaded(const struct group *group, const struct bitmap *seqs);

/* What its index and its deliveries take of the node's budget. */
size_t group_bytes(const struct group *group);
size_t group_delivery_bytes(const struct group *group);

static inline struct table_name group_table(const struct group *group, Journal__Change__Table kind)
{
    return (struct table_name){kind, group->id, 0};
}

struct lease_terms {
    uint64_t token;
    uint32_t count; /* 0 for one more than before, in a new lease */
    uint64_t lease_ms;
    struct slice holder;
    uint64_t first_at_ms; /* the time of the first lease, for messages that have had none */
    uint64_t attempt;
};

void group_lease(struct group *group, const struct bitmap *seqs, struct lease_terms terms,
                 struct instant now);
void group_extend(struct group *group, const struct bitmap *seqs, uint64_t lease_ms,
                  struct instant now);
void group_release(struct group *group, const struct bitmap *seqs, uint64_t delay_ms,
                   uint64_t released_at_ms, struct instant now);
/* An empty reason takes theirs away. It may be one that some of them have. */
void group_set_reason(struct group *group, const struct bitmap *seqs, struct slice text);
void group_finish(struct group *group, const struct bitmap *seqs);

/* Starts afresh, done with `dropped` and with everything up to `seq`. */
void group_seek(struct group *group, uint64_t seq, const struct bitmap *dropped);

/* It is made if the group has none yet. */
struct spilled *group_spilled(struct group *group);
void group_add_to_set(struct group *group, enum group_set set, const struct bitmap *seqs);
void group_remove_from_set(struct group *group, enum group_set set, const struct bitmap *seqs);
/* The index in memory is emptied, as the pages now list every message up to `listed`. */
void group_note_spill(struct group *group, uint64_t listed);
/* Nothing is listed or parked any more, and the scan begins again. Deliveries stay as they are. */
void group_reset_index(struct group *group);

/* After a load: starts every lease in memory again, and derives what there is to read. */
void group_resume(struct group *group, struct instant now);

/* Tells a message's delivery, if it has one, which key it holds up. */
void group_attach(struct group *group, uint64_t seq, struct key_queue *key);

/* The steady_ms at which a delay ends. However the wall clock jumps, it is never longer. */
uint64_t delay_end(uint64_t began_at_ms, uint64_t delay_ms, struct instant now);
