#include "tests/sim/model.h"

#include "proto/batch.h"
#include "tests/sim/copies.h"

#include <ctype.h>
#include <stdio.h>

void model_create(struct world *world)
{
    world->model = NEW(struct model);
}

static void free_partition(struct partition_model *partition)
{
    VECTOR_EACH (slot, &partition->slots) {
        for (int group = 0; group < MODEL_GROUPS; group++) {
            VECTOR_EACH (delivery, &slot->groups[group].deliveries)
                free(*delivery);
            VECTOR_FREE(&slot->groups[group].deliveries);
        }
    }
    VECTOR_FREE(&partition->slots);
    VECTOR_FREE(&partition->leases);
    VECTOR_FREE(&partition->empty_takes);
}

void model_destroy(struct world *world)
{
    struct model *model = world->model;
    VECTOR_EACH (queue, &model->queues) {
        for (int i = 0; i < MODEL_PARTITIONS; i++)
            free_partition(&(*queue)->partitions[i]);
        free(*queue);
    }
    VECTOR_EACH (message, &model->messages)
        free(*message);
    VECTOR_FREE(&model->queues);
    VECTOR_FREE(&model->messages);
    free(model);
}

struct queue_model *model_add_queue(struct world *world, const char *name)
{
    struct queue_model *queue = NEW(struct queue_model);
    *queue = (struct queue_model){.name = name, .settings = WIRE__SETTINGS__INIT, .group_count = 1};
    queue->settings.partitions = 1;
    for (uint32_t i = 0; i < MODEL_PARTITIONS; i++)
        queue->partitions[i] = (struct partition_model){.queue = queue, .index = i};
    VECTOR_PUSH(&world->model->queues, queue);
    return queue;
}

struct message *model_add_message(struct world *world, struct partition_model *partition,
                                  size_t body_size)
{
    struct message *message = memory_zeroed(1, sizeof(*message) + body_size);
    char *body = (char *)(message + 1);
    message->index = (uint32_t)world->model->messages.count;
    message->partition = partition;
    message->body = (struct slice){(const uint8_t *)body, body_size};
    message->tail_before = partition->slots.count;
    size_t size =
        (size_t)snprintf(body, body_size, "%c%0*u", BODY_MARK, BODY_DIGITS, message->index);
    /* The filling follows the index, so that a flipped digit does not give another body. */
    for (; size < body_size; size++)
        body[size] = (char)('a' + (message->index >> size % 4 * 4) % 16);
    VECTOR_PUSH(&world->model->messages, message);
    return message;
}

struct message *model_message_at(const struct world *world, struct slice bytes)
{
    size_t index = 0;
    for (size_t i = 1; i <= BODY_DIGITS; i++) {
        if (i >= bytes.size || !isdigit(bytes.data[i]))
            return NULL;
        index = index * 10 + bytes.data[i] - '0';
    }
    if (index >= world->model->messages.count)
        return NULL;
    struct message *message = world->model->messages.items[index];
    bool whole = bytes.size >= message->body.size &&
                 memcmp(bytes.data, message->body.data, message->body.size) == 0;
    return whole ? message : NULL;
}

static struct slot *slot_at(const struct partition_model *partition, uint64_t seq)
{
    return &partition->slots.items[seq - 1];
}

/* A client has been told that `seq` holds `message`. */
static void place(struct world *world, struct partition_model *partition, uint64_t seq,
                  struct message *message)
{
    REQUIRE(world, seq > 0 && seq <= 100 * world->model->messages.count, SEQ_FORMAT " cannot exist",
            SEQ_OF(partition, seq));
    while (partition->slots.count < seq)
        VECTOR_PUSH(&partition->slots, (struct slot){.known_tick = ++world->tick});
    struct slot *slot = slot_at(partition, seq);
    REQUIRE(world, !slot->message || slot->message == message,
            SEQ_FORMAT " was message %u, and now is %u", SEQ_OF(partition, seq),
            slot->message->index, message->index);
    slot->message = message;
    copies_check_quorum(world, message);
}

static void learn_seq(struct world *world, struct message *message, uint64_t seq)
{
    struct partition_model *partition = message->partition;
    REQUIRE(world, !message->seq || message->seq == seq,
            "message %u is stored twice: as " SEQ_FORMAT " and as seq %lu", message->index,
            SEQ_OF(partition, seq), message->seq);
    REQUIRE(world, seq > message->tail_before,
            "message %u is " SEQ_FORMAT ", though seq %lu was there before it was sent",
            message->index, SEQ_OF(partition, seq), message->tail_before);
    message->seq = seq;
    place(world, partition, seq, message);
}

static void decide(struct world *world, struct message *message, enum fate fate)
{
    message->fate = fate;
    VECTOR_EACH (slot, &message->partition->slots)
        REQUIRE(world, fate == FATE_STORED || slot->message != message,
                "message %u was delivered, yet its producer hears that it is not stored",
                message->index);
}

/* A message that was sent to a name belongs to the first queue that shows it. */
static bool belongs(struct message *message, struct partition_model *partition)
{
    const struct queue_model *addressed = message->partition->queue;
    if (addressed->by_name && addressed->name == partition->queue->name)
        message->partition = partition;
    return message->partition == partition;
}

void model_refused(struct world *world, uint32_t first, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        decide(world, world->model->messages.items[first + i], FATE_REFUSED);
    world->counters->messages_refused += count;
}

void model_enqueued(struct world *world, struct partition_model *partition, uint32_t first,
                    uint32_t count, const Wire__Enqueued *enqueued)
{
    size_t duplicates = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct message *message = world->model->messages.items[first + i];
        REQUIRE(world, belongs(message, partition), "message %u is in two queues", message->index);
        if (duplicates < enqueued->n_duplicate_indexes &&
            enqueued->duplicate_indexes[duplicates] == i) {
            decide(world, message, FATE_DUPLICATE);
            message->seq = enqueued->duplicate_seqs[duplicates++];
            world->counters->dedup_hits++;
        } else {
            decide(world, message, FATE_STORED);
            learn_seq(world, message, enqueued->first_seq + i - duplicates);
            world->counters->messages_enqueued++;
        }
    }
}

struct asking model_ask(struct world *world, struct partition_model *partition, uint32_t group)
{
    return (struct asking){.partition = partition,
                           .group = group,
                           .tick = ++world->tick,
                           .at_us = world->now_us,
                           .tail = partition->slots.count};
}

/* Walks an answer, and checks that each message is one that was sent, whole and in its place. */
struct reading {
    const Wire__Messages *messages;
    struct batch_cursor cursor;
    size_t index;
    uint64_t seq;
    struct message *message;
};

static struct reading begin_reading(struct world *world, const Wire__Messages *messages)
{
    size_t count = messages->batch ? messages->batch->n_body_sizes : 0;
    REQUIRE(world, count == messages->n_seq_steps && (!count || batch_well_formed(messages->batch)),
            "an answer's columns disagree");
    return (struct reading){messages, {.batch = messages->batch}, SIZE_MAX, 0, NULL};
}

static bool read_next(struct world *world, const struct asking *asking, struct reading *reading)
{
    struct partition_model *partition = asking->partition;
    struct batch_row row;
    if (++reading->index == reading->messages->n_seq_steps || !batch_next(&reading->cursor, &row))
        return false;
    uint64_t before = reading->seq;
    uint64_t seq = reading->seq += reading->messages->seq_steps[reading->index];
    struct message *message = reading->message = model_message_at(world, row.body);
    REQUIRE(world, seq > before, SEQ_FORMAT " is out of order", SEQ_OF(partition, seq));
    REQUIRE(world,
            message && message->body.size == row.body.size &&
                slice_equal(row.key, slice_of_text(message->key)),
            SEQ_FORMAT " is not a message that was sent", SEQ_OF(partition, seq));
    REQUIRE(world,
            belongs(message, partition) || message->partition->queue == partition->queue->source,
            SEQ_FORMAT " is message %u, which was sent elsewhere", SEQ_OF(partition, seq),
            message->index);
    REQUIRE(world, message->fate == FATE_OPEN || message->fate == FATE_STORED,
            SEQ_FORMAT " is message %u, which was refused or a duplicate", SEQ_OF(partition, seq),
            message->index);
    if (partition->queue->source || partition->queue->redriven)
        place(world, partition, seq, message);
    else
        learn_seq(world, message, seq);

    uint64_t done_tick = slot_at(partition, seq)->groups[asking->group].done_tick;
    REQUIRE(world, !done_tick || done_tick > asking->tick,
            SEQ_FORMAT " is back, though it was dequeued or acked", SEQ_OF(partition, seq));
    return true;
}

static void take_dead_letter(struct world *world, const struct reading *reading)
{
    struct message *message = reading->message;
    struct partition_model *source = message->partition;
    REQUIRE(world, reading->messages->n_origins == reading->messages->n_seq_steps,
            "a dead letter has no origin");
    const Wire__Origin *origin = reading->messages->origins[reading->index];
    uint32_t group = origin->group_id != source->queue->group_ids[0];
    REQUIRE(world,
            origin->partition == source->queue->id + source->index &&
                origin->group_id == source->queue->group_ids[group],
            "the dead letter of message %u names the wrong origin", message->index);
    place(world, source, origin->seq, message);
    struct standing *standing = &slot_at(source, origin->seq)->groups[group];
    REQUIRE(world, !standing->dead_letter_taken, SEQ_FORMAT " is dead-lettered twice",
            SEQ_OF(source, origin->seq));
    standing->dead_letter_taken = true;
    message->released_groups |= 1U << group;
    world->counters->dead_letters++;
}

static void check_exclusive(struct world *world, const struct delivery *delivery)
{
    struct partition_model *partition = delivery->partition;
    const struct message *message = slot_at(partition, delivery->seq)->message;
    for (size_t i = partition->leases.count; i-- > 0;) {
        const struct delivery *lease = partition->leases.items[i];
        if (lease->given_up || lease->held_until_us <= world->now_us) {
            VECTOR_REMOVE(&partition->leases, i, 1);
            continue;
        }
        /* That lease holds now. Unless it came first, this one must hold too for a clash. */
        bool clash = lease->group == delivery->group && lease->asked_tick != delivery->asked_tick &&
                     model_same_key(slot_at(partition, lease->seq)->message, message) &&
                     (lease->answered_tick < delivery->asked_tick ||
                      delivery->held_until_us > world->now_us);
        REQUIRE(world, !clash, SEQ_FORMAT " is handed out while seq %lu, of its key, is leased",
                SEQ_OF(partition, delivery->seq), lease->seq);
    }
}

static uint64_t surely_before(uint64_t lease_end_us)
{
    return lease_end_us - MS; /* nodes count whole milliseconds */
}

static void deliver(struct world *world, struct delivery *delivery, struct message *message)
{
    struct partition_model *partition = delivery->partition;
    struct standing *standing = &slot_at(partition, delivery->seq)->groups[delivery->group];
    size_t at = 0;
    VECTOR_EACH (other, &standing->deliveries) {
        REQUIRE(world, (*other)->earlier != delivery->earlier,
                SEQ_FORMAT " has had its delivery number %u twice",
                SEQ_OF(partition, delivery->seq), delivery->earlier + 1);
        at += (*other)->earlier < delivery->earlier;
    }
    VECTOR_INSERT(&standing->deliveries, at, delivery);
    check_exclusive(world, delivery);
    world->counters->redeliveries += delivery->earlier > 0;
    if (delivery->dequeued) {
        standing->done_tick = delivery->answered_tick;
        if (!partition->queue->source)
            message->released_groups |= 1U << delivery->group;
        world->counters->messages_dequeued++;
    } else {
        VECTOR_PUSH(&partition->leases, delivery);
        world->counters->messages_leased++;
    }
}

void model_taken(struct world *world, struct asking asking, uint32_t lease_ms,
                 const Wire__Messages *messages, struct delivery **deliveries)
{
    struct reading reading = begin_reading(world, messages);
    asking.answered_tick = ++world->tick;
    while (read_next(world, &asking, &reading)) {
        struct delivery *delivery = deliveries[reading.index] = NEW(struct delivery);
        *delivery = (struct delivery){
            .partition = asking.partition,
            .group = asking.group,
            .group_id = messages->group_id,
            .seq = reading.seq,
            .id = messages->delivery,
            .earlier =
                messages->n_earlier_deliveries ? messages->earlier_deliveries[reading.index] : 0,
            .dequeued = !lease_ms,
            .asked_tick = asking.tick,
            .answered_tick = asking.answered_tick,
            .held_until_us = lease_ms ? surely_before(asking.at_us + lease_ms * MS) : 0,
        };
        deliver(world, delivery, reading.message);
        if (asking.partition->queue->source)
            take_dead_letter(world, &reading);
    }
}

void model_found_empty(struct world *world, struct asking asking)
{
    asking.answered_tick = ++world->tick;
    VECTOR_PUSH(&asking.partition->empty_takes, asking);
    world->counters->empty_answers++;
}

static void omit(struct world *world, const struct asking *asking, uint64_t first, uint64_t last)
{
    for (uint64_t seq = first; seq <= last; seq++) {
        struct standing *standing = &slot_at(asking->partition, seq)->groups[asking->group];
        if (!standing->omitted_tick)
            standing->omitted_tick = ++world->tick;
    }
}

void model_peeked(struct world *world, struct asking asking, uint32_t max_count,
                  const Wire__Messages *messages)
{
    struct reading reading = begin_reading(world, messages);
    uint64_t next = 1;
    for (; read_next(world, &asking, &reading); next = reading.seq + 1)
        omit(world, &asking, next, reading.seq - 1);
    if (messages->n_seq_steps < max_count && !messages->more)
        omit(world, &asking, next, asking.tail);
    world->counters->peeks++;
}

void model_settling(struct world *world, struct delivery *delivery, Wire__Settle__Action action)
{
    delivery->given_up = action != WIRE__SETTLE__ACTION__EXTEND;
    if (action == WIRE__SETTLE__ACTION__ACK) {
        delivery->ack_tick = ++world->tick;
        slot_at(delivery->partition, delivery->seq)->message->released_groups |= 1U
                                                                                 << delivery->group;
    }
}

static void acked(struct world *world, struct delivery *delivery)
{
    struct standing *standing =
        &slot_at(delivery->partition, delivery->seq)->groups[delivery->group];
    if (!standing->done_tick)
        standing->done_tick = ++world->tick;
}

static void extended(struct delivery *delivery, uint64_t until_us)
{
    delivery->held_until_us = surely_before(until_us);
    VECTOR_EACH (lease, &delivery->partition->leases)
        if (*lease == delivery)
            return;
    VECTOR_PUSH(&delivery->partition->leases, delivery);
}

void model_settled(struct world *world, struct delivery *delivery, Wire__Settle__Action action,
                   bool stale, uint64_t extended_until_us)
{
    bool in_time = world->now_us < delivery->held_until_us;
    if (stale) {
        REQUIRE(world, !in_time || action == WIRE__SETTLE__ACTION__NACK,
                "the receipt of " SEQ_FORMAT " is stale within its lease",
                SEQ_OF(delivery->partition, delivery->seq));
        world->counters->stale_receipts++;
    } else if (action == WIRE__SETTLE__ACTION__ACK) {
        delivery->acked_in_time = in_time;
        acked(world, delivery);
        world->counters->acks++;
    } else if (action == WIRE__SETTLE__ACTION__EXTEND) {
        extended(delivery, extended_until_us);
        world->counters->extends++;
    } else {
        world->counters->nacks++;
    }
}
