#include "tests/sim/reasons.h"

#include "proto/binary.h"
#include "proto/formats.h"
#include "tests/sim/era.h"
#include "tests/sim/observer.h"
#include "tests/sim/removal.h"

#include <stdio.h>

ProtobufCBinaryData reasons_choose(struct world *world, struct model_delivery **deliveries,
                                   size_t count)
{
    if (world_chance(world, 250))
        return (ProtobufCBinaryData){0};
    char *reason = deliveries[0]->reason;
    int size = snprintf(reason, sizeof(deliveries[0]->reason), "why %0*u",
                        (int)ONE_OF(world, 1, 1, 10, 50), ++world->model->reasons);
    for (size_t i = 1; i < count; i++)
        memcpy(deliveries[i]->reason, reason, (size_t)size);
    return (ProtobufCBinaryData){(size_t)size, (uint8_t *)reason};
}

void reasons_kept(struct world *world, struct model_delivery *delivery)
{
    if (!*delivery->reason)
        return;
    REQUIRE(world, observer_format(world) >= FORMAT_OF_REASONS,
            "the reason of " SEQ_FORMAT " is dropped without a warning",
            SEQ_OF(delivery->partition, delivery->seq));
    delivery->reason_kept_tick = world_tick(world);
    world->counters->reasons_given++;
}

/* The delivery whose nack gave the reason, or NULL for an empty one. */
static const struct model_delivery *giver_of(struct world *world,
                                             const struct partition_model *partition,
                                             uint32_t group, uint64_t seq, struct slice reason)
{
    if (!reason.size)
        return NULL;
    REQUIRE(world, observer_format(world) >= FORMAT_OF_REASONS,
            SEQ_FORMAT " has a reason in the first format", SEQ_OF(partition, seq));
    VECTOR_EACH (each, &world->model->deliveries) {
        const struct model_delivery *delivery = *each;
        if (delivery->partition == partition && delivery->seq == seq && delivery->group == group &&
            slice_equal(reason, slice_of_text(delivery->reason)))
            return delivery;
    }
    world_fail(world, SEQ_FORMAT " has a reason that no nack gave for it in that group",
               SEQ_OF(partition, seq));
}

/* The last delivery whose reason was known to be kept before `tick`, or NULL. */
static const struct model_delivery *last_kept(const struct standing *standing, uint64_t tick)
{
    const struct model_delivery *last = NULL;
    VECTOR_EACH (delivery, &standing->deliveries)
        if ((*delivery)->reason_kept_tick && (*delivery)->reason_kept_tick < tick)
            last = *delivery;
    return last;
}

void reasons_shown(struct world *world, const struct asking *asking, uint64_t seq,
                   struct slice reason)
{
    const struct partition_model *partition = asking->partition;
    const struct model_delivery *giver = giver_of(world, partition, asking->group, seq, reason);
    struct era *era = era_of(world, asking);
    if (!era)
        return;
    struct standing *standing = era_standing(era, seq);
    const struct model_delivery *kept = last_kept(standing, asking->tick);
    /* A peek that waits for a read may show a message that has ended meanwhile, and whose reason
     * has gone with it. Only the audit can tell that from a loss. */
    if (kept && !giver && !standing->reason_missed_tick)
        standing->reason_missed_tick = asking->answered_tick;
    if (!giver || giver->message->forfeited)
        return;
    REQUIRE(world, !giver->era || giver->era == era, SEQ_FORMAT " has a reason from before a seek",
            SEQ_OF(partition, seq));
    REQUIRE(world, !kept || giver->id >= kept->id, SEQ_FORMAT " has an older reason again",
            SEQ_OF(partition, seq));
    world->counters->reasons_shown++;
}

struct slice reasons_at(const Wire__Messages *messages, size_t index)
{
    for (size_t i = 0; i < messages->n_failures; i++)
        if (messages->failures[i]->index == index)
            return binary_slice(messages->failures[i]->reason);
    return (struct slice){0};
}

/* Keys that need an operator are the worst, and then those with the most failed deliveries. */
static uint64_t badness(const Wire__BlockedKey *key)
{
    if (key->reason == WIRE__BLOCKED_KEY__REASON__LEASED)
        return greater(key->deliveries, 1) - 1;
    return (key->reason == WIRE__BLOCKED_KEY__REASON__DELAYED ? 0 : UINT64_C(1) << 32) +
           key->deliveries;
}

void reasons_blocked(struct world *world, struct asking asking, const Wire__BlockedKeys *blocked)
{
    asking.answered_tick = world_tick(world);
    for (size_t i = 0; i < blocked->n_keys; i++) {
        const Wire__BlockedKey *key = blocked->keys[i];
        REQUIRE(world, !i || badness(blocked->keys[i - 1]) >= badness(key),
                "the key of " SEQ_FORMAT " is listed after one that is less blocked",
                SEQ_OF(asking.partition, key->seq));
        reasons_shown(world, &asking, key->seq, binary_slice(key->failure));
        world->counters->blocked_keys_listed++;
    }
}

void reasons_dead_letter(struct world *world, struct partition_model *source, uint32_t group,
                         const Wire__Origin *origin)
{
    const struct model_delivery *giver =
        giver_of(world, source, group, origin->seq, binary_slice(origin->failure));
    if (!origin->group.len && (world->shape.upgrades || eras_group_deleting(source->queue, group)))
        return;
    REQUIRE(world,
            observer_format(world) >= FORMAT_OF_REASONS &&
                slice_equal(binary_slice(origin->group), slice_of_text(model_group_name(group))),
            "the dead letter of " SEQ_FORMAT " names the wrong group", SEQ_OF(source, origin->seq));
    VECTOR_PUSH(&source->letters,
                (struct letter){.seq = origin->seq,
                                .group = group,
                                .deliveries = origin->deliveries,
                                .expired = origin->reason == WIRE__ORIGIN__REASON__EXPIRED,
                                .giver = giver});
}

/* A message that is purged, skipped or sought past while it is on its way still arrives, but its
 * deliveries may have been forgotten by then. */
static void audit_letter(struct world *world, struct partition_model *partition,
                         const struct letter *letter)
{
    uint32_t unseen = 0;
    VECTOR_EACH (removal, &partition->removals) {
        if (!removal_may_reach(removal, letter->group, model_slot(partition, letter->seq)))
            continue;
        if (!removal_is_unseen_take(removal) && !letter->deliveries)
            return;
        unseen += removal->kind == REMOVAL_UNSEEN_RECEIVE;
    }
    struct era *era = partition->eras.items[letter->group];
    if (era->closing_tick != NEVER)
        return;
    const struct standing *standing = era_standing(era, letter->seq);
    uint32_t seen = (uint32_t)(standing->deliveries.count + standing->doubtful.count);
    uint32_t least =
        standing->deliveries.count ? VECTOR_LAST(&standing->deliveries)->earlier + 1 : 0;
    REQUIRE(
        world,
        letter->deliveries >= least && letter->deliveries <= seen + unseen &&
            (letter->expired || letter->deliveries == partition->queue->settings.max_deliveries),
        "the dead letter of " SEQ_FORMAT " counts %u deliveries, and clients saw %u",
        SEQ_OF(partition, letter->seq), letter->deliveries, seen);
    const struct model_delivery *kept = last_kept(standing, NEVER);
    REQUIRE(world, !kept || (letter->giver && letter->giver->id >= kept->id),
            "the dead letter of " SEQ_FORMAT " lacks its last nack's reason",
            SEQ_OF(partition, letter->seq));
    world->counters->dead_letters_counted++;
    world->counters->dead_letters_with_reasons += letter->giver != NULL;
}

void reasons_audit(struct world *world, struct partition_model *partition)
{
    VECTOR_EACH (letter, &partition->letters)
        audit_letter(world, partition, letter);
}
