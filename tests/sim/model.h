/* The reference model: what clients asked and were told, and the rules that this must obey.
 *
 * Calls overlap, so the model knows each effect only to lie between two ticks: when its call was
 * made, and when it returned. model.c checks what one answer can break as it arrives; audit.c
 * checks the rest once every call has returned. No call may end with its outcome unknown, unless
 * its queue is being deleted, so the model sees every delivery. */
#ifndef SHARDQ_TESTS_SIM_MODEL_H
#define SHARDQ_TESTS_SIM_MODEL_H

#include "proto/client.pb-c.h"
#include "tests/sim/world.h"

enum {
    MODEL_PARTITIONS = 2,
    MODEL_GROUPS = 2,
    BODY_MARK = '~', /* a body is this, its message's index in BODY_DIGITS digits, and filling */
    BODY_DIGITS = 5,
};

enum fate {
    FATE_OPEN,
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

    enum fate fate;
    uint64_t seq;         /* 0 until a client is told */
    uint64_t tail_before; /* what clients knew of the partition's tail when it was sent */

    uint8_t copies[MAX_MACHINES];
    uint64_t stores_ever;     /* a bit for each store that has held it */
    uint32_t released_groups; /* a bit for each group that may be done with it */
};

struct delivery {
    struct partition_model *partition;
    uint32_t group;
    uint32_t group_id;
    uint64_t seq;
    uint64_t id;
    uint32_t earlier;
    bool dequeued;
    uint64_t asked_tick, answered_tick;
    uint64_t held_until_us; /* the least that its lease lasts */
    bool given_up;          /* an ack or a nack is on its way */
    uint64_t ack_tick;      /* when an ack was sent; 0 if never */
    bool acked_in_time;     /* it was answered while the lease lasted */
};

/* One message at one seq_id, as one group has it. A tick of 0 is never. */
struct standing {
    VECTOR(struct delivery *) deliveries;
    uint64_t done_tick;    /* a client heard that it was dequeued or acked */
    uint64_t omitted_tick; /* a peek first passed over it */
    bool dead_letter_taken;
};

struct slot {
    struct message *message; /* NULL until a client sees it */
    uint64_t known_tick;     /* from when clients knew that the tail had reached it */
    struct standing groups[MODEL_GROUPS];
};

/* A take or a peek, from when it is made. */
struct asking {
    struct partition_model *partition;
    uint32_t group;
    uint64_t tick, answered_tick;
    uint64_t at_us;
    uint64_t tail;
};

struct partition_model {
    struct queue_model *queue;
    uint32_t index;
    VECTOR(struct slot) slots; /* seq_id 1 first */
    VECTOR(struct delivery *) leases;
    VECTOR(struct asking) empty_takes;
};

struct queue_model {
    const char *name;
    Wire__Settings settings;
    uint32_t group_count;
    bool redriven;              /* its dead letters may come back, at new seq_ids */
    struct queue_model *source; /* if this is a dead-letter queue */
    bool leased;                /* its consumers mostly receive */

    /* It stands for whichever queue has the name. Each of those has a model of its own. */
    bool by_name;
    bool ever_deleted;
    bool deleting; /* or deleted */
    uint64_t deleted_tick;
    bool audited;

    /* Known once it is created. */
    uint64_t id;
    uint32_t group_ids[MODEL_GROUPS];

    struct partition_model partitions[MODEL_PARTITIONS];
};

struct model {
    VECTOR(struct queue_model *) queues;
    VECTOR(struct message *) messages;
};

void model_create(struct world *world);
void model_destroy(struct world *world);

struct queue_model *model_add_queue(struct world *world, const char *name);
/* The caller gives it a key and a dedup id, and sends it at once. */
struct message *model_add_message(struct world *world, struct partition_model *partition,
                                  size_t body_size);
/* The message whose body these bytes start with, or NULL. */
struct message *model_message_at(const struct world *world, struct slice bytes);

/* A batch is `count` messages from `first` on. */
void model_enqueued(struct world *world, struct partition_model *partition, uint32_t first,
                    uint32_t count, const Wire__Enqueued *enqueued);
void model_refused(struct world *world, uint32_t first, uint32_t count);

struct asking model_ask(struct world *world, struct partition_model *partition, uint32_t group);
/* `lease_ms` is 0 for a dequeue. `deliveries` gets one for each message. */
void model_taken(struct world *world, struct asking asking, uint32_t lease_ms,
                 const Wire__Messages *messages, struct delivery **deliveries);
void model_found_empty(struct world *world, struct asking asking);
void model_peeked(struct world *world, struct asking asking, uint32_t max_count,
                  const Wire__Messages *messages);

/* Before a settle is sent, and once it is answered. */
void model_settling(struct world *world, struct delivery *delivery, Wire__Settle__Action action);
void model_settled(struct world *world, struct delivery *delivery, Wire__Settle__Action action,
                   bool stale, uint64_t extended_until_us);

/* Once the partition is empty and no call is open. `tail` is what its owner says. */
void model_audit(struct world *world, const struct partition_model *partition, uint64_t tail);

static inline bool model_same_key(const struct message *a, const struct message *b)
{
    return a == b || (!a->partition->queue->settings.unordered && strcmp(a->key, b->key) == 0);
}

/* For messages about one seq_id. */
#define SEQ_FORMAT "%s/%u seq %lu"
#define SEQ_OF(partition, seq) (partition)->queue->name, (partition)->index, (uint64_t)(seq)

#endif
