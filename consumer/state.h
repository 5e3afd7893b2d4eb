/* What a coordinator knows, shared by the files of this folder and by nothing else.
 *
 * Durable state changes only through changes.h. Requests are tasks (task.h), which each step runs
 * until they conclude, and which are answered once all that they saw is committed. */
#ifndef SHARDQ_CONSUMER_STATE_H
#define SHARDQ_CONSUMER_STATE_H

#include "consumer/env.h"
#include "consumer/exports.h"
#include "consumer/group.h"
#include "consumer/horizon.h"
#include "consumer/journal.h"
#include "consumer/sessions.h"
#include "proto/binary.h"
#include "sequencer/ledger.h"
#include "sequencer/producers.h"
#include "sequencer/throttle.h"

/* The one transfer to another partition that may be under way. */
struct move {
    uint64_t number; /* of this move, or of the last */
    uint64_t target;
    uint32_t group;
    Journal__Change__Cause cause;
    struct ranges seqs; /* empty when there is none */

    uint64_t journal_seq; /* nothing is sent before this is committed */
    uint64_t gathered;    /* `letters` has the messages up to here */
    VECTOR(ProtobufCBinaryData) letters;
    uint64_t next_try_ms;
    size_t turn; /* which group is asked first for the next move */
};

/* How far an import has filled the partition. */
struct imported {
    uint64_t parts;
    uint64_t through; /* their messages reach up to here */
    bool whole;
};

/* The dedup ids that go ahead of the next snapshot. */
struct prelude {
    uint64_t first; /* its first entry, or 0 if none is under way */
    uint64_t last;  /* of the last piece */
    uint64_t place; /* in the table */
    uint64_t cost;
    uint64_t journal_cost; /* since the last snapshot, after the last piece */
    bool demanded;
};

struct trimming {
    bool wanted;
    uint64_t due_ms;
    uint64_t swept;           /* up to here, only `newly_done` may have become fit to drop */
    struct ranges newly_done; /* in some group, since the last pass */
    struct ranges untrimmed;  /* dropped, and not yet in `seqs` */
    struct ranges seqs;       /* to be trimmed once journal_seq is committed */
    uint64_t journal_seq;
};

struct loading {
    enum {
        LOADING_LAST_ENTRY,
        LOADING_JOURNAL,
        LOADING_MESSAGES,
        LOADED,
        /* After an accepted loss, these stand in for the first two... */
        SALVAGING_SNAPSHOT,
        SALVAGING_JOURNAL,
        SALVAGING_SEQS,
        /* ...and this comes before the last. */
        SALVAGED,
    } stage;
    uint64_t next;
    uint64_t commit; /* of the messages, when it was loaded */
    bool met_damage;
    struct accepted_loss loss; /* if it is salvaging */
    char *problem;
    bool too_old; /* the problem is that a newer shardq has written the partition */
};

struct coordinator {
    struct coordinator_env *env;
    struct ledger *ledger;
    struct log *messages;
    uint64_t partition;
    const Wire__Queue *queue;
    const Wire__Settings *settings;
    bool reconfigured;
    bool knows_groups; /* also those that the journal has never heard of */

    struct journal journal;
    struct prelude prelude;
    struct producers producers;
    uint64_t produced;         /* the journal has the producers' state up to here */
    uint64_t save_by_ms;       /* when it is to have the rest; 0 if it has all */
    bool timeline_changed;     /* since the journal last had it */
    uint64_t last_delayed_seq; /* enqueued in this term with a delay of its own */
    struct throttle throttle;
    struct sessions sessions;
    VECTOR(struct group *) groups;
    struct ranges dropped; /* done in every group, for good */
    uint64_t last_delivery;
    struct move move;
    VECTOR(struct export_state) exports;
    struct imported imported;

    struct loading loading;
    struct trimming trimming;
    struct horizon expiry;
    uint64_t expiry_as_of_ms; /* when its latest search began, by the steady clock */
    struct horizon retention;
    struct ranges damaged;
    struct task *running;   /* in order of arrival */
    struct task *concluded; /* their answers wait for commits */

    /* Of this step. */
    struct instant now;
    uint64_t commit; /* of the messages */
    uint64_t wake_ms;
    uint64_t moment; /* grows whenever a waiting take may have something new to find */
    uint32_t scan_allowance;
};

enum reading {
    READ_DONE,
    READ_WAITING,
    READ_DAMAGED,
};

/* A committed message that is not trimmed, valid until the step ends. */
enum reading state_read(struct coordinator *self, uint64_t seq, enum log_access access,
                        struct stored_message *message);
/* The same, with the stamp that is stored in place of the time that it stands for. */
enum reading state_read_stamped(struct coordinator *self, uint64_t seq, enum log_access access,
                                struct stored_message *message);

/* Says why this owner cannot serve the partition. The first reason stays. */
__attribute__((format(printf, 2, 3))) void state_stop(struct coordinator *self, const char *format,
                                                      ...);

/* The damaged messages that are not dropped. */
const struct ranges *state_damaged(struct coordinator *self);

struct group *state_group(const struct coordinator *self, uint32_t id);
struct group *state_group_or_new(struct coordinator *self, uint32_t id);

/* Messages that the group is not done with. */
uint64_t state_depth(const struct coordinator *self, const struct group *group);

/* What the move under way is taking from the group. */
const struct ranges *state_moving(const struct coordinator *self, const struct group *group);

const Wire__Group *queue_group_with_id(const Wire__Queue *queue, uint32_t id);

/* `asked_ms`, or the queue's lease if that is 0. */
uint32_t state_lease_ms(const struct coordinator *self, uint32_t asked_ms);

/* Whether the partition is from a backup, and lacks some of its parts. */
static inline bool state_lacks_parts(const struct coordinator *self)
{
    return self->queue->archive && !self->imported.whole;
}

static inline void state_wake(struct coordinator *self, uint64_t steady_ms)
{
    self->wake_ms = lesser(self->wake_ms, steady_ms);
}

#endif
