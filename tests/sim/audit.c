/* The model's checks that need a partition's whole history. */
#include "tests/sim/model.h"

#include "base/clock.h"

static uint64_t seq_of(const struct partition_model *partition, const struct slot *slot)
{
    return (uint64_t)(slot - partition->slots.items) + 1;
}

static bool is_original(const struct partition_model *partition, const struct slot *slot)
{
    return slot->message->seq == seq_of(partition, slot);
}

static void audit_density(struct world *world, const struct partition_model *partition,
                          uint64_t tail)
{
    REQUIRE(world, tail == partition->slots.count,
            SEQ_FORMAT " is the tail, but clients saw up to seq %zu", SEQ_OF(partition, tail),
            partition->slots.count);
    VECTOR_EACH (slot, &partition->slots) {
        uint64_t seq = seq_of(partition, slot);
        REQUIRE(world, slot->message, SEQ_FORMAT " is a hole", SEQ_OF(partition, seq));
        uint32_t groups = 0;
        for (uint32_t group = 0; group < MODEL_GROUPS; group++)
            groups += slot->groups[group].deliveries.count > 0;
        if (is_original(partition, slot)) {
            REQUIRE(world, groups == partition->queue->group_count,
                    SEQ_FORMAT " is lost: a group never got it", SEQ_OF(partition, seq));
        } else {
            REQUIRE(world, seq > slot->message->seq && groups == 1,
                    SEQ_FORMAT " repeats seq %lu, and is no redrive for one group",
                    SEQ_OF(partition, seq), slot->message->seq);
            world->counters->messages_redriven++;
        }
    }
}

static void audit_dedup(struct world *world, const struct partition_model *partition)
{
    VECTOR_EACH (each, &world->model->messages) {
        const struct message *message = *each;
        if (message->partition != partition || message->fate == FATE_REFUSED)
            continue;
        REQUIRE(world, message->dedup_id[0] || message->fate == FATE_STORED,
                "message %u has no dedup id, yet is not stored", message->index);
        if (!message->dedup_id[0])
            continue;
        const struct slot *first = partition->slots.items;
        const struct slot *end = first + partition->slots.count;
        while (first < end && strcmp(first->message->dedup_id, message->dedup_id) != 0)
            first++;
        REQUIRE(world, first < end && message->seq == seq_of(partition, first),
                "message %u got " SEQ_FORMAT ", which is not the first with its dedup id",
                message->index, SEQ_OF(partition, message->seq));
    }
}

static bool comes_again(const struct partition_model *partition, const struct slot *slot,
                        uint32_t group)
{
    if (!partition->queue->redriven)
        return false;
    VECTOR_EACH (later, &partition->slots)
        if (later > slot && later->message == slot->message &&
            later->groups[group].deliveries.count)
            return true;
    return false;
}

/* A message ends in one way: dequeued, acked, taken as a dead letter, or redriven. Returns the
 * earliest tick at which it can have. */
static uint64_t audit_ending(struct world *world, const struct partition_model *partition,
                             const struct slot *slot, uint32_t group)
{
    const struct standing *standing = &slot->groups[group];
    const struct delivery *last = VECTOR_LAST(&standing->deliveries);
    uint32_t count = (uint32_t)standing->deliveries.count;
    uint32_t limit = partition->queue->settings.max_deliveries;
    REQUIRE(world, last->earlier + 1 == count && (!limit || count <= limit),
            SEQ_FORMAT " was delivered %u times, and counts %u", SEQ_OF(partition, last->seq),
            count, last->earlier + 1);
    VECTOR_EACH (delivery, &standing->deliveries)
        REQUIRE(world, *delivery == last || !((*delivery)->dequeued || (*delivery)->acked_in_time),
                SEQ_FORMAT " was delivered after its dequeue or ack", SEQ_OF(partition, last->seq));

    uint32_t deaths = standing->dead_letter_taken + comes_again(partition, slot, group);
    if (deaths) {
        REQUIRE(world, deaths == 1 && count == limit && !last->dequeued && !last->acked_in_time,
                SEQ_FORMAT " was dead-lettered twice, too early or after its ack",
                SEQ_OF(partition, last->seq));
        return last->asked_tick;
    }
    REQUIRE(world, last->dequeued || last->ack_tick,
            SEQ_FORMAT " is lost: its last delivery was never acked", SEQ_OF(partition, last->seq));
    return last->dequeued ? last->asked_tick : last->ack_tick;
}

static bool delivered_with(const struct standing *standing, const struct delivery *delivery)
{
    VECTOR_EACH (other, &standing->deliveries)
        if ((*other)->asked_tick == delivery->asked_tick)
            return true;
    return false;
}

/* Checks that a message waited for those before it with its key. Returns the tick from which it
 * was surely free to be handed out, or NEVER. */
static uint64_t audit_key_order(struct world *world, const struct partition_model *partition,
                                const struct slot *slot, uint32_t group, const uint64_t *end_ticks)
{
    uint64_t free_tick = slot->known_tick;
    for (const struct slot *before = partition->slots.items; before < slot; before++) {
        const struct standing *standing = &before->groups[group];
        if (!standing->deliveries.count || !model_same_key(before->message, slot->message))
            continue;
        uint64_t seq = seq_of(partition, before);
        VECTOR_EACH (delivery, &slot->groups[group].deliveries)
            REQUIRE(world,
                    end_ticks[seq] < (*delivery)->answered_tick ||
                        delivered_with(standing, *delivery),
                    SEQ_FORMAT " overtook seq %lu, of its key", SEQ_OF(partition, (*delivery)->seq),
                    seq);
        uint64_t done_tick = standing->done_tick ? standing->done_tick : NEVER;
        free_tick = done_tick > free_tick ? done_tick : free_tick;
    }
    return free_tick;
}

static void audit_group(struct world *world, const struct partition_model *partition,
                        uint32_t group)
{
    uint64_t *end_ticks = memory_zeroed(partition->slots.count + 1, sizeof(*end_ticks));
    VECTOR_EACH (slot, &partition->slots) {
        const struct standing *standing = &slot->groups[group];
        if (!standing->deliveries.count)
            continue;
        uint64_t seq = seq_of(partition, slot);
        end_ticks[seq] = audit_ending(world, partition, slot, group);
        REQUIRE(world, !standing->omitted_tick || standing->omitted_tick > end_ticks[seq],
                "a stale peek left out " SEQ_FORMAT, SEQ_OF(partition, seq));

        uint64_t free_tick = audit_key_order(world, partition, slot, group, end_ticks);
        uint64_t taken_tick = standing->deliveries.items[0]->asked_tick;
        VECTOR_EACH (empty, &partition->empty_takes)
            REQUIRE(world,
                    empty->group != group || empty->tick < free_tick ||
                        empty->answered_tick > taken_tick,
                    "a take at %.3f ms got a stale \"empty\", while " SEQ_FORMAT " was free",
                    (double)empty->at_us / MS, SEQ_OF(partition, seq));
    }
    free(end_ticks);
}

void model_audit(struct world *world, const struct partition_model *partition, uint64_t tail)
{
    audit_density(world, partition, tail);
    audit_dedup(world, partition);
    for (uint32_t group = 0; group < partition->queue->group_count; group++)
        audit_group(world, partition, group);
}
