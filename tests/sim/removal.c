#include "tests/sim/removal.h"

bool removal_is_unseen_take(const struct removal *removal)
{
    return removal->kind == REMOVAL_UNSEEN_DEQUEUE || removal->kind == REMOVAL_UNSEEN_RECEIVE;
}

void removal_begin(struct world *world, struct partition_model *partition, struct removal removal)
{
    removal.asked_tick = world_tick(world);
    removal.answered_tick = NEVER;
    removal.most = UINT64_MAX;
    VECTOR_PUSH(&partition->removals, removal);
    model_release(world, partition->queue, removal.groups);
}

void removal_end(struct world *world, struct partition_model *partition, uint64_t count)
{
    struct removal *removal = &VECTOR_LAST(&partition->removals);
    while (removal_is_unseen_take(removal))
        removal--;
    removal->answered_tick = world_tick(world);
    removal->most = count;
    if (removal->kind == REMOVAL_PURGE) {
        world->counters->purges++;
        world->counters->messages_purged += count;
    } else {
        REQUIRE(world, count <= 1 || removal->kind == REMOVAL_SKIP_WHOLE_KEY,
                "a skip gave up %lu messages", count);
        world->counters->messages_skipped += count;
    }
}

/* The request may still be on its way, so there is no tick by which it has run. */
void removal_add_unseen_take(struct world *world, const struct asking *asking, uint32_t lease_ms,
                             uint32_t max_count)
{
    struct removal removal = {.kind = lease_ms ? REMOVAL_UNSEEN_RECEIVE : REMOVAL_UNSEEN_DEQUEUE,
                              .groups = 1U << asking->group,
                              .asked_tick = asking->tick,
                              .answered_tick = NEVER,
                              .most = max_count};
    VECTOR_PUSH(&asking->partition->removals, removal);
    if (lease_ms)
        return;
    asking->partition->queue->unseen_dequeues |= removal.groups;
    model_release(world, asking->partition->queue, removal.groups);
}

bool removal_may_reach(const struct removal *removal, uint32_t group, const struct slot *slot)
{
    const struct message *message = slot->message;
    if (!(removal->groups & 1U << group) || !removal->most ||
        (message && message->sent_tick > removal->answered_tick))
        return false;
    if (removal->kind == REMOVAL_SKIP_SEQ)
        return message == removal->skipped;
    if (removal->kind == REMOVAL_SKIP_WHOLE_KEY)
        return !message || strcmp(message->key, removal->skipped->key) == 0;
    return removal->kind != REMOVAL_SKIP_KEY || !message ||
           model_same_key(message, removal->skipped);
}

bool removal_covers(const struct removal *removal, uint32_t group, const struct slot *slot)
{
    if (!(removal->groups & 1U << group) || slot->known_tick > removal->asked_tick)
        return false;
    if (removal->kind == REMOVAL_SKIP_SEQ)
        return slot->message == removal->skipped;
    if (removal->kind == REMOVAL_SKIP_WHOLE_KEY)
        return slot->message && strcmp(slot->message->key, removal->skipped->key) == 0;
    if (removal->kind == REMOVAL_SKIP_KEY)
        return !removal->most && slot->message && model_same_key(slot->message, removal->skipped);
    return removal->kind == REMOVAL_PURGE;
}

bool removals_may_void(const struct model_delivery *lease)
{
    const struct slot *slot = model_slot(lease->partition, lease->seq);
    VECTOR_EACH (removal, &lease->partition->removals)
        if (!removal_is_unseen_take(removal) && removal->answered_tick > lease->asked_tick &&
            removal_may_reach(removal, lease->group, slot))
            return true;
    return false;
}
