/* The reference model: what clients asked and were told, and the rules that this must obey.
 *
 * Calls overlap, so the model knows each effect only to lie between two ticks: when its call was
 * made, and when it returned. model.c checks what one answer can break as it arrives; audit.c
 * checks the rest once every call has returned. The model sees every delivery, but for those of the
 * takes whose outcome is unknown, and it knows which takes these are. */
#pragma once

#include "base/clock.h"
#include "base/ranges.h"
#include "proto/client.pb-c.h"
#include "tests/sim/world.h"

#define SECOND_GROUP "second"

enum {
    MODEL_PARTITIONS = 2,
    MODEL_GROUPS = 2,
    BODY_MARK = '~', /* a body is this, its message's index in BODY_DIGITS digits, and filling */
    BODY_DIGITS = 5,
};

enum fate {
    FATE_OPEN, /* for good, if its outcome is unknown */
    FATE_STORED,
    FATE_DUPLICATE,
    FATE_REFUSED,
};

struct message {
    uint32_t index;
    struct partition_model *partition;
    struct slice body;
    char key[8];
    char dedup_id[8];
    uint32_t delay_ms; /* its own, or else its queue's */
    uint32_t batch;    /* the index of its batch's first message */
    uint64_t sent_tick;
    bool forfeited; /* see model_accept_loss() */

    enum fate fate;
    uint64_t seq;              /* 0 until a client is told */
    uint64_t id_birth, id_seq; /* likewise */
    uint64_t tail_before;      /* what clients knew of the partition's tail when it was sent */

    uint8_t copies[MAX_MACHINES];
    uint64_t stores_ever;     /* a bit for each store that has held it */
    uint32_t released_groups; /* a bit for each group that may be done with it */
};

struct model_delivery {
    struct partition_model *partition;
    const struct message *message;
    struct era *era; /* NULL if it is not known which */
    uint32_t group;
    uint32_t group_id;
    uint64_t seq;
    uint64_t id;
    uint32_t earlier;
    bool dequeued;
    uint64_t asked_tick, answered_tick;
    uint64_t held_until_us;    /* the least that its lease lasts */
    bool given_up;             /* an ack or a nack is on its way */
    uint64_t ack_tick;         /* when an ack was sent; 0 if never */
    bool acked_in_time;        /* it was answered while the lease lasted */
    uint64_t delayed_until_us; /* the least that its nack holds the message back */
    char reason[56];           /* that its nack gave */
    uint64_t reason_kept_tick; /* a client heard that the reason is kept; 0 if never */
};

/* What a dead letter has told of its failure. */
struct letter {
    uint64_t seq;
    uint32_t group;
    uint32_t deliveries;
    bool expired;
    const struct model_delivery *giver; /* of its reason, or NULL */
};

/* A selector. A condition that is 0, NULL or empty is left out. */
struct selection {
    uint64_t seq;
    const char *key;
    const char *origin_group;
    struct slice text; /* the start of a body */
};

struct slot {
    struct message *message; /* NULL until a client sees it */
    uint64_t known_tick;     /* from when clients knew that the tail had reached it */
    uint64_t time_ms;        /* its enqueue time; 0 until a client sees that */
    uint64_t dropped_tick;   /* a client first heard that it is no longer stored; 0 if never */
    uint32_t dead_letters[MODEL_GROUPS];
    uint32_t expired_letters[MODEL_GROUPS]; /* those of them that give expiry as the reason */
};

/* A take or a peek, from when it is made. */
struct asking {
    struct partition_model *partition;
    uint32_t group;
    uint64_t tick, answered_tick;
    uint64_t at_us;
    uint64_t tail;
};

/* A call that may have taken messages out of their turn, or without the model's seeing which. */
struct removal {
    enum removal_kind {
        REMOVAL_PURGE,
        REMOVAL_SKIP_SEQ,
        REMOVAL_SKIP_KEY, /* its oldest message */
        REMOVAL_SKIP_WHOLE_KEY,
        REMOVAL_UNSEEN_DEQUEUE,
        REMOVAL_UNSEEN_RECEIVE,
    } kind;
    uint32_t groups;                    /* a bit for each */
    const struct message *skipped;      /* or one that has the key */
    uint64_t asked_tick, answered_tick; /* the second is NEVER without an answer */
    uint64_t most;                      /* messages in one group */
};

struct partition_model {
    struct queue_model *queue;
    uint32_t index;
    VECTOR(struct slot) slots; /* seq_id 1 first */
    VECTOR(struct model_delivery *) leases;
    VECTOR(struct era *) eras; /* of all groups, oldest first */
    VECTOR(struct removal) removals;
    VECTOR(struct letter) letters; /* that have left it */
};

struct queue_model {
    const char *name;
    Wire__Settings settings;
    uint32_t group_count;
    bool redriven;                     /* its dead letters may come back, at new seq_ids */
    VECTOR(struct selection) redrives; /* if there are any, no redrive was without one */
    struct queue_model *source;        /* if this is a dead-letter queue */
    bool leased;                       /* its consumers mostly receive */

    /* It stands for whichever queue has the name. Each of those has a model of its own. */
    bool by_name;
    bool ever_deleted;
    bool deleting; /* or deleted */
    uint64_t deleted_tick;
    bool audited;

    uint32_t released_groups; /* a bit for each group that may be done with whatever is sent */
    uint32_t unseen_dequeues; /* likewise, for good, since one of its dequeues went unanswered */
    bool sent_only_dedup_ids; /* some batch has had one on every message */
    uint64_t loss_over_tick;  /* 0 without a loss, and NEVER while it lasts */

    /* For each group, whether it is paused or the queue is. */
    struct pause {
        uint64_t paused_tick;  /* a pause has been in force since then; 0 if none surely is */
        uint64_t resumed_tick; /* none has been in force since then; NEVER if one may be */
    } pauses[MODEL_GROUPS];

    /* Known once it is created. */
    uint64_t id;
    uint32_t group_ids[MODEL_GROUPS];

    struct partition_model partitions[MODEL_PARTITIONS];
};

struct model {
    VECTOR(struct queue_model *) queues;
    VECTOR(struct message *) messages;
    VECTOR(struct model_delivery *) deliveries;
    uint32_t reasons; /* how many nacks have given one */
};

void model_create(struct world *world);
void model_destroy(struct world *world);

struct queue_model *model_add_queue(struct world *world, const char *name);
/* The caller gives it a key, a dedup id and a delay, and sends it at once. */
struct message *model_add_message(struct world *world, struct partition_model *partition,
                                  size_t body_size);
/* The message whose body these bytes start with, or NULL. */
struct message *model_message_at(const struct world *world, struct slice bytes);

/* From now on these groups may be done with any message of the queue, so copies.c does not demand
 * copies for them. Clearing `queue->released_groups` ends that for the messages sent later. */
void model_release(struct world *world, struct queue_model *queue, uint32_t groups);

/* A batch is `count` messages from `first` on. */
void model_enqueued(struct world *world, struct partition_model *partition, uint32_t first,
                    uint32_t count, const Wire__Enqueued *enqueued);
void model_refused(struct world *world, uint32_t first, uint32_t count);

struct asking model_ask(struct world *world, struct partition_model *partition, uint32_t group);
/* `lease_ms` is 0 for a dequeue. `deliveries` gets one for each message. */
void model_taken(struct world *world, struct asking asking, uint32_t lease_ms,
                 const Wire__Messages *messages, struct model_delivery **deliveries);
void model_found_empty(struct world *world, struct asking asking);
void model_peeked(struct world *world, struct asking asking, uint32_t max_count,
                  const Wire__Messages *messages);
void model_found(struct world *world, struct asking asking, const struct selection *selection,
                 const Wire__Messages *messages);

/* For messages that are shown without regard to a group. */
void model_seen(struct world *world, struct asking asking, const Wire__Messages *messages);
void model_described(struct world *world, struct asking asking, const Wire__PartitionState *state);

/* Before a settle is sent, and once it is answered. `until_us` is when it was sent plus its
 * duration. */
void model_settling(struct world *world, struct model_delivery *delivery,
                    Wire__Settle__Action action);
void model_settled(struct world *world, struct model_delivery *delivery,
                   Wire__Settle__Action action, bool stale, uint64_t until_us);

/* For the loss of more disks than the cluster can stand.
 *
 * Only a seed with `shape.accepts_loss` may call these. Set that before shape.c chooses the
 * features: such a seed has no operator's calls, redrives or deleted queues.
 *
 * Call model_accept_loss() while the faults last and before the second disk goes, for each queue of
 * `world->workload->queues` that may be hit. It covers the queue's dead-letter queue too, and does
 * nothing when given that one. Call model_loss_over() for the same queues once `queue recover
 * --accept-loss` is in force on all their partitions, which may be after the faults have ended. The
 * pair may be called again for another loss.
 *
 * Every message that is sent before model_loss_over() is forfeited: it may be missing or come
 * again, and its seq_id may be given to another. A call that begins before then may fail in any
 * way. Later messages and calls are held to every rule, each producer must have a later batch
 * stored, and the queue must drain. */
void model_accept_loss(struct world *world, struct queue_model *queue);
void model_loss_over(struct world *world, struct queue_model *queue);

/* Once the partition is empty and no call is open. `state` is what its owner says. */
void model_audit(struct world *world, struct partition_model *partition,
                 const Wire__PartitionState *state);

static inline const char *model_group_name(uint32_t group)
{
    return group ? SECOND_GROUP : "default";
}

static inline struct slot *model_slot(const struct partition_model *partition, uint64_t seq)
{
    return &partition->slots.items[seq - 1];
}

/* False for a message that was redriven to this seq_id, and for one that no client saw. */
static inline bool model_is_original(const struct partition_model *partition, uint64_t seq)
{
    const struct message *message = model_slot(partition, seq)->message;
    return message && message->partition == partition && message->seq == seq;
}

static inline bool model_same_key(const struct message *a, const struct message *b)
{
    return a == b || (!a->partition->queue->settings.unordered && strcmp(a->key, b->key) == 0);
}

/* For messages about one seq_id. */
#define SEQ_FORMAT "%s/%u seq %lu"
#define SEQ_OF(partition, seq) (partition)->queue->name, (partition)->index, (uint64_t)(seq)
