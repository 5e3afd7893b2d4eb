#include "tests/sim/model.h"

#include "proto/batch.h"
#include "proto/formats.h"
#include "tests/sim/copies.h"
#include "tests/sim/era.h"
#include "tests/sim/observer.h"
#include "tests/sim/reasons.h"
#include "tests/sim/removal.h"
#include "tests/sim/selection.h"
#include "tests/sim/times.h"

#include <ctype.h>
#include <stdio.h>

void model_create(struct world *world)
{
    world->model = NEW(struct model);
}

static void free_partition(struct partition_model *partition)
{
    eras_free(partition);
    VECTOR_FREE(&partition->slots);
    VECTOR_FREE(&partition->leases);
    VECTOR_FREE(&partition->removals);
    VECTOR_FREE(&partition->letters);
}

void model_destroy(struct world *world)
{
    struct model *model = world->model;
    VECTOR_EACH (queue, &model->queues) {
        for (int i = 0; i < MODEL_PARTITIONS; i++)
            free_partition(&(*queue)->partitions[i]);
        VECTOR_FREE(&(*queue)->redrives);
        free(*queue);
    }
    VECTOR_EACH (message, &model->messages)
        free(*message);
    VECTOR_EACH (delivery, &model->deliveries)
        free(*delivery);
    VECTOR_FREE(&model->deliveries);
    VECTOR_FREE(&model->queues);
    VECTOR_FREE(&model->messages);
    free(model);
}

struct queue_model *model_add_queue(struct world *world, const char *name)
{
    struct queue_model *queue = NEW(struct queue_model);
    *queue = (struct queue_model){.name = name, .settings = WIRE__SETTINGS__INIT, .group_count = 1};
    queue->settings.partitions = 1;
    for (uint32_t i = 0; i < MODEL_PARTITIONS; i++) {
        queue->partitions[i] = (struct partition_model){.queue = queue, .index = i};
        eras_begin(&queue->partitions[i]);
    }
    VECTOR_PUSH(&world->model->queues, queue);
    return queue;
}

static void release(struct message *message, uint32_t groups)
{
    message->released_groups |= groups & ((1U << message->partition->queue->group_count) - 1);
}

void model_release(struct world *world, struct queue_model *queue, uint32_t groups)
{
    queue->released_groups |= groups;
    VECTOR_EACH (message, &world->model->messages)
        if ((*message)->partition->queue == queue)
            release(*message, groups);
}

static void expiry_due(struct world *world, const struct event *event)
{
    (void)world;
    release(event->subject, UINT32_MAX);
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
    message->sent_tick = world_tick(world);
    message->forfeited = partition->queue->loss_over_tick == NEVER;
    release(message, message->forfeited
                         ? UINT32_MAX
                         : partition->queue->released_groups | partition->queue->unseen_dequeues);
    uint64_t ttl_us = partition->queue->settings.ttl_ms * MS;
    if (ttl_us)
        world_after(world, world->shape.wrong_clocks ? 0 : ttl_us - MS,
                    (struct event){.run = expiry_due, .subject = message});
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

/* A client has been told that `seq` holds `message`. */
static void place(struct world *world, struct partition_model *partition, uint64_t seq,
                  struct message *message)
{
    REQUIRE(world, seq > 0 && seq <= 100 * world->model->messages.count, SEQ_FORMAT " cannot exist",
            SEQ_OF(partition, seq));
    while (partition->slots.count < seq)
        VECTOR_PUSH(&partition->slots, (struct slot){.known_tick = world_tick(world)});
    struct slot *slot = model_slot(partition, seq);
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

/* A dead letter, and a message that may have been redriven, is not at the seq_id that it was given.
 */
static void place_delivered(struct world *world, struct partition_model *partition, uint64_t seq,
                            struct message *message)
{
    if (partition->queue->source || partition->queue->redriven)
        place(world, partition, seq, message);
    else
        learn_seq(world, message, seq);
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
    for (uint32_t i = 0; i < count && !world->model->messages.items[first]->forfeited; i++)
        decide(world, world->model->messages.items[first + i], FATE_REFUSED);
    world->counters->messages_refused += count;
}

void model_enqueued(struct world *world, struct partition_model *partition, uint32_t first,
                    uint32_t count, const Wire__Enqueued *enqueued)
{
    if (world->model->messages.items[first]->forfeited)
        return;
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
                           .tick = world_tick(world),
                           .at_us = world->now_us,
                           .tail = partition->slots.count};
}

/* Walks an answer, and checks that each message is one that was sent, whole and in its place. */
struct reading {
    const Wire__Messages *messages;
    struct batch_cursor cursor;
    size_t index;
    uint64_t seq;
    uint64_t time_ms;
    struct message *message;
    size_t id_run, ids_used;
};

static struct reading begin_reading(struct world *world, const Wire__Messages *messages)
{
    size_t count = messages->batch ? messages->batch->n_body_sizes : 0;
    REQUIRE(world, count == messages->n_seq_steps && (!count || batch_well_formed(messages->batch)),
            "an answer's columns disagree");
    return (struct reading){
        .messages = messages, .cursor = {.batch = messages->batch}, .index = SIZE_MAX};
}

/* No two messages ever share an id, not even a lost one and the one that gets its seq_id. A message
 * keeps its id wherever it goes, once the cluster's format lets a copy store it. */
static void check_id(struct world *world, struct reading *reading)
{
    const Wire__Messages *messages = reading->messages;
    struct message *message = reading->message;
    REQUIRE(world, reading->id_run < messages->n_id_counts, "message %u has no id", message->index);
    uint64_t birth = messages->id_births[reading->id_run];
    uint64_t seq = reading->seq + messages->id_shifts[reading->id_run];
    if (++reading->ids_used == messages->id_counts[reading->id_run]) {
        reading->id_run++;
        reading->ids_used = 0;
    }
    if (message->id_birth == birth && message->id_seq == seq)
        return;
    REQUIRE(world, !message->id_seq || world->shape.upgrades || message->forfeited,
            "message %u has changed its id", message->index);
    VECTOR_EACH (other, &world->model->messages)
        REQUIRE(world, (*other)->id_birth != birth || (*other)->id_seq != seq,
                "messages %u and %u have one id", (*other)->index, message->index);
    message->id_birth = birth;
    message->id_seq = seq;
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
    reading->time_ms += reading->messages->time_steps[reading->index];
    check_id(world, reading);
    if (message->forfeited)
        return true;
    REQUIRE(world, message->fate == FATE_OPEN || message->fate == FATE_STORED,
            SEQ_FORMAT " is message %u, which was refused or a duplicate", SEQ_OF(partition, seq),
            message->index);
    place_delivered(world, partition, seq, message);
    times_learn(world, partition, seq, reading->time_ms);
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
    place_delivered(world, source, origin->seq, message);
    struct slot *slot = model_slot(source, origin->seq);
    REQUIRE(world, ++slot->dead_letters[group] <= eras_count(source, group),
            SEQ_FORMAT " is dead-lettered twice", SEQ_OF(source, origin->seq));
    if (origin->reason == WIRE__ORIGIN__REASON__EXPIRED) {
        REQUIRE(world, times_first_expiry(world, source, origin->seq) < world_tick(world),
                SEQ_FORMAT " is dead-lettered as expired before its time",
                SEQ_OF(source, origin->seq));
        slot->expired_letters[group]++;
        world->counters->expired_dead_letters++;
    }
    reasons_dead_letter(world, source, group, origin);
    release(message, 1U << group);
    world->counters->dead_letters++;
}

/* Whether nothing but its time running out can have ended the lease. */
static bool lease_stands(const struct model_delivery *lease)
{
    return lease->era && lease->era->closing_tick == NEVER && !removals_may_void(lease);
}

static void check_exclusive(struct world *world, const struct model_delivery *delivery)
{
    struct partition_model *partition = delivery->partition;
    uint32_t tenant_leases = 0;
    for (size_t i = partition->leases.count; i-- > 0;) {
        const struct model_delivery *lease = partition->leases.items[i];
        if (lease->given_up || lease->held_until_us <= world->now_us || !lease_stands(lease)) {
            VECTOR_REMOVE(&partition->leases, i, 1);
            continue;
        }
        /* That lease holds now. Unless it came first, this one must hold too for a clash. */
        bool clash = lease->group == delivery->group && lease->asked_tick != delivery->asked_tick &&
                     model_same_key(lease->message, delivery->message) &&
                     (lease->answered_tick < delivery->asked_tick ||
                      (delivery->held_until_us > world->now_us && lease_stands(delivery)));
        REQUIRE(world, !clash, SEQ_FORMAT " is handed out while seq %lu, of its key, is leased",
                SEQ_OF(partition, delivery->seq), lease->seq);
        /* A key's first character is its tenant. */
        tenant_leases += lease->group == delivery->group &&
                         *lease->message->key == *delivery->message->key &&
                         (lease->answered_tick < delivery->asked_tick ||
                          lease->asked_tick == delivery->asked_tick);
    }
    uint32_t limit = partition->queue->settings.tenant_leases;
    REQUIRE(world, !limit || delivery->dequeued || tenant_leases < limit,
            SEQ_FORMAT " is leased beyond its tenant's limit", SEQ_OF(partition, delivery->seq));
}

static uint64_t surely_before(uint64_t lease_end_us)
{
    return lease_end_us - MS; /* nodes count whole milliseconds */
}

static bool is_paused(const struct queue_model *queue, uint32_t group, uint64_t asked_tick)
{
    return queue->pauses[group].paused_tick && queue->pauses[group].paused_tick < asked_tick;
}

static void deliver(struct world *world, struct model_delivery *delivery, struct message *message)
{
    struct partition_model *partition = delivery->partition;
    REQUIRE(world, !is_paused(partition->queue, delivery->group, delivery->asked_tick),
            SEQ_FORMAT " is handed out while its queue or its group is paused",
            SEQ_OF(partition, delivery->seq));
    world->counters->deliveries_beside_pauses +=
        is_paused(partition->queue, !delivery->group, delivery->asked_tick);
    times_check_delivery(world, delivery);
    eras_add_delivery(world, delivery);
    if (delivery->era)
        check_exclusive(world, delivery);
    world->counters->redeliveries += delivery->earlier > 0;
    if (delivery->dequeued) {
        era_note_done(delivery, delivery->answered_tick);
        if (!partition->queue->source)
            release(message, 1U << delivery->group);
        world->counters->messages_dequeued++;
    } else {
        VECTOR_PUSH(&partition->leases, delivery);
        world->counters->messages_leased++;
    }
}

void model_taken(struct world *world, struct asking asking, uint32_t lease_ms,
                 const Wire__Messages *messages, struct model_delivery **deliveries)
{
    struct reading reading = begin_reading(world, messages);
    asking.answered_tick = world_tick(world);
    while (read_next(world, &asking, &reading)) {
        struct model_delivery *delivery = deliveries[reading.index] = NEW(struct model_delivery);
        *delivery = (struct model_delivery){
            .partition = asking.partition,
            .message = reading.message,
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
        VECTOR_PUSH(&world->model->deliveries, delivery);
        if (reading.message->forfeited)
            continue;
        deliver(world, delivery, reading.message);
        if (asking.partition->queue->source)
            take_dead_letter(world, &reading);
    }
}

void model_found_empty(struct world *world, struct asking asking)
{
    const struct queue_model *queue = asking.partition->queue;
    asking.answered_tick = world_tick(world);
    struct era *era = era_of(world, &asking);
    if (era && asking.tick > queue->pauses[asking.group].resumed_tick)
        VECTOR_PUSH(&era->empty_takes, asking);
    world->counters->takes_while_paused += is_paused(queue, asking.group, asking.tick);
    world->counters->empty_answers++;
}

void model_peeked(struct world *world, struct asking asking, uint32_t max_count,
                  const Wire__Messages *messages)
{
    struct reading reading = begin_reading(world, messages);
    asking.answered_tick = world_tick(world);
    struct era *era = era_of(world, &asking);
    uint64_t next = 1;
    for (; read_next(world, &asking, &reading); next = reading.seq + 1) {
        if (!era || reading.message->forfeited)
            continue;
        era_note_omitted(era, (struct range){next, reading.seq - 1}, world_tick(world));
        era_note_shown(world, era, reading.seq, asking.tick);
        reasons_shown(world, &asking, reading.seq, reasons_at(messages, reading.index));
    }
    if (era && messages->n_seq_steps < max_count && !messages->more)
        era_note_omitted(era, (struct range){next, asking.tail}, world_tick(world));
    world->counters->peeks++;
}

/* The name of the group that the message has failed in, or NULL if it is no dead letter. */
static const char *origin_group(const struct queue_model *queue, const struct reading *reading)
{
    if (!queue->source || reading->index >= reading->messages->n_origins)
        return NULL;
    const Wire__Origin *origin = reading->messages->origins[reading->index];
    return model_group_name(origin->group_id != queue->source->group_ids[0]);
}

static void note_omitted_matches(struct era *era, const struct selection *selection,
                                 struct range seqs, uint64_t answered_tick)
{
    for (uint64_t seq = seqs.first; seq <= lesser(seqs.last, era->partition->slots.count); seq++) {
        const struct message *message = model_slot(era->partition, seq)->message;
        if (message && selection_matches(selection, seq, message, NULL))
            era_note_omitted(era, (struct range){seq, seq}, answered_tick);
    }
}

void model_found(struct world *world, struct asking asking, const struct selection *selection,
                 const Wire__Messages *messages)
{
    REQUIRE(world, observer_format(world) >= FORMAT_OF_SELECTORS,
            "a find is answered in the first format");
    struct reading reading = begin_reading(world, messages);
    asking.answered_tick = world_tick(world);
    struct era *era = era_of(world, &asking);
    uint64_t next = 1;
    for (; read_next(world, &asking, &reading); next = reading.seq + 1) {
        REQUIRE(world,
                reading.seq <= messages->through &&
                    selection_matches(selection, reading.seq, reading.message,
                                      origin_group(asking.partition->queue, &reading)),
                SEQ_FORMAT " is found, and does not match", SEQ_OF(asking.partition, reading.seq));
        world->counters->messages_found++;
        if (!era || reading.message->forfeited)
            continue;
        note_omitted_matches(era, selection, (struct range){next, reading.seq - 1},
                             world_tick(world));
        era_note_shown(world, era, reading.seq, asking.tick);
        reasons_shown(world, &asking, reading.seq, reasons_at(messages, reading.index));
    }
    uint64_t last = greater(messages->through, messages->more ? 0 : asking.tail);
    if (era)
        note_omitted_matches(era, selection, (struct range){next, last}, world_tick(world));
    world->counters->finds++;
}

void model_seen(struct world *world, struct asking asking, const Wire__Messages *messages)
{
    struct reading reading = begin_reading(world, messages);
    while (read_next(world, &asking, &reading))
        continue;
}

void model_described(struct world *world, struct asking asking, const Wire__PartitionState *state)
{
    struct partition_model *partition = asking.partition;
    REQUIRE(world, state->tail >= asking.tail,
            SEQ_FORMAT " is described as the tail, after seq %lu", SEQ_OF(partition, state->tail),
            asking.tail);
    for (uint64_t seq = 1; seq < state->oldest_stored && seq <= partition->slots.count; seq++)
        if (!model_slot(partition, seq)->dropped_tick)
            model_slot(partition, seq)->dropped_tick = world_tick(world);
}

void model_settling(struct world *world, struct model_delivery *delivery,
                    Wire__Settle__Action action)
{
    delivery->given_up = action != WIRE__SETTLE__ACTION__EXTEND;
    if (action == WIRE__SETTLE__ACTION__ACK) {
        delivery->ack_tick = world_tick(world);
        release(world->model->messages.items[delivery->message->index], 1U << delivery->group);
    }
}

static void extended(struct model_delivery *delivery, uint64_t until_us)
{
    delivery->held_until_us = surely_before(until_us);
    VECTOR_EACH (lease, &delivery->partition->leases)
        if (*lease == delivery)
            return;
    VECTOR_PUSH(&delivery->partition->leases, delivery);
}

void model_settled(struct world *world, struct model_delivery *delivery,
                   Wire__Settle__Action action, bool stale, uint64_t until_us)
{
    if (delivery->message->forfeited)
        return;
    bool in_time = world->now_us < delivery->held_until_us;
    if (stale) {
        REQUIRE(world, !in_time || action == WIRE__SETTLE__ACTION__NACK || !lease_stands(delivery),
                "the receipt of " SEQ_FORMAT " is stale within its lease",
                SEQ_OF(delivery->partition, delivery->seq));
        world->counters->stale_receipts++;
    } else if (action == WIRE__SETTLE__ACTION__ACK) {
        delivery->acked_in_time = in_time;
        era_note_done(delivery, world_tick(world));
        world->counters->acks++;
    } else if (action == WIRE__SETTLE__ACTION__EXTEND) {
        extended(delivery, until_us);
        world->counters->extends++;
    } else {
        delivery->delayed_until_us = surely_before(until_us);
        world->counters->nacks++;
    }
}

static void set_loss(struct world *world, const struct queue_model *hit, uint64_t over_tick)
{
    REQUIRE(world, world->shape.accepts_loss, "a loss is accepted in a seed that expects none");
    VECTOR_EACH (each, &world->model->queues) {
        struct queue_model *queue = *each;
        if ((queue->source ? queue->source : queue) != hit)
            continue;
        queue->loss_over_tick = over_tick;
        for (int i = 0; i < MODEL_PARTITIONS && over_tick == NEVER; i++) {
            struct partition_model *partition = &queue->partitions[i];
            partition->slots.count = partition->leases.count = partition->letters.count = 0;
            eras_free(partition);
            eras_begin(partition);
        }
    }
}

void model_accept_loss(struct world *world, struct queue_model *queue)
{
    set_loss(world, queue, NEVER);
    VECTOR_EACH (message, &world->model->messages) {
        if ((*message)->partition->queue != queue || (*message)->forfeited)
            continue;
        (*message)->forfeited = true;
        release(*message, UINT32_MAX);
        world->counters->messages_forfeited++;
    }
}

void model_loss_over(struct world *world, struct queue_model *queue)
{
    set_loss(world, queue, world_tick(world));
}
