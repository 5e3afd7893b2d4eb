/* For each message in each era, the audit works out two ticks: the first at which anything can
 * explain that the group is done with it, and the one by which the group surely was. A message
 * that nothing explains is lost. Peeks, empty answers and the order within a key must fit the first
 * tick, and whatever shows the message must fit the second. */
#include "tests/sim/audit_eras.h"

#include "tests/sim/era.h"
#include "tests/sim/removal.h"
#include "tests/sim/selection.h"
#include "tests/sim/times.h"

/* What is known of one seq_id. */
struct findings {
    /* In the era at hand. Each may be NEVER. */
    uint64_t first_end_tick;
    uint64_t done_tick;

    /* Over the eras so far. */
    uint64_t first_release_ticks[MODEL_GROUPS];
    uint32_t chances_to_die[MODEL_GROUPS];
    uint32_t delivering_eras[MODEL_GROUPS];
};

struct audit {
    struct world *world;
    struct partition_model *partition;
    struct findings *findings; /* by seq_id */

    struct era *era;
    /* How many messages of the era only one cause explains: each removal, and then expiry. */
    uint64_t *charges;
    uint64_t all_charges; /* with those that several of them explain */
};

#define AUDIT(audit, condition, seq, text) \
    REQUIRE((audit)->world, condition, SEQ_FORMAT " " text, SEQ_OF((audit)->partition, seq))

static const struct model_delivery *last_delivery(const struct standing *standing)
{
    return standing->deliveries.count ? VECTOR_LAST(&standing->deliveries) : NULL;
}

static bool ended_for_sure(const struct model_delivery *delivery)
{
    return delivery && (delivery->dequeued || delivery->acked_in_time);
}

/* It is forfeited, or was redriven for another group. */
static bool is_exempt(const struct audit *audit, uint64_t seq)
{
    if (!model_slot(audit->partition, seq)->message)
        return audit->partition->queue->loss_over_tick;
    return !model_is_original(audit->partition, seq) &&
           !era_standing(audit->era, seq)->deliveries.count;
}

static bool reaches(const struct audit *audit, const struct removal *removal, uint64_t seq)
{
    return era_overlaps(audit->era, removal->asked_tick, removal->answered_tick) &&
           removal_may_reach(removal, audit->era->group, model_slot(audit->partition, seq));
}

/* ---- Deliveries */

struct unseen {
    uint32_t count;
    uint64_t first_tick;
};

/* The deliveries that a message may have had beyond those that the era lists. */
static struct unseen unseen_deliveries(const struct audit *audit, uint64_t seq)
{
    struct unseen unseen = {0, NEVER};
    VECTOR_EACH (delivery, &era_standing(audit->era, seq)->doubtful)
        unseen =
            (struct unseen){unseen.count + 1, lesser(unseen.first_tick, (*delivery)->asked_tick)};
    VECTOR_EACH (removal, &audit->partition->removals)
        if (removal->kind == REMOVAL_UNSEEN_RECEIVE && reaches(audit, removal, seq))
            unseen =
                (struct unseen){unseen.count + 1, lesser(unseen.first_tick, removal->asked_tick)};
    return unseen;
}

static void audit_deliveries(struct audit *audit, uint64_t seq)
{
    struct world *world = audit->world;
    const struct standing *standing = era_standing(audit->era, seq);
    const struct model_delivery *last = last_delivery(standing);
    if (!last)
        return;
    uint32_t seen = (uint32_t)standing->deliveries.count;
    uint32_t counted = last->earlier + 1;
    uint32_t limit = audit->partition->queue->settings.max_deliveries;
    REQUIRE(world,
            counted - seen <= unseen_deliveries(audit, seq).count && (!limit || counted <= limit),
            SEQ_FORMAT " was delivered %u times, and counts %u", SEQ_OF(audit->partition, seq),
            seen, counted);
    world->counters->deliveries_unseen += counted - seen;
    world->counters->messages_replayed +=
        audit->findings[seq].delivering_eras[audit->era->group]++ > 0;
    for (size_t i = 0; i + 1 < seen; i++) {
        const struct model_delivery *delivery = standing->deliveries.items[i];
        uint64_t next_us = tick_us(standing->deliveries.items[i + 1]->answered_tick);
        AUDIT(audit, !ended_for_sure(delivery), seq, "was delivered after its dequeue or ack");
        AUDIT(audit, world->shape.wrong_clocks || next_us >= delivery->delayed_until_us, seq,
              "was delivered before its nack's delay was over");
        world->counters->delayed_nacks +=
            delivery->delayed_until_us > tick_us(delivery->answered_tick) + 99 * MS;
    }
}

/* ---- Dead letters */

static uint32_t count_deaths(const struct audit *audit, uint64_t seq, uint32_t group)
{
    const struct partition_model *partition = audit->partition;
    const struct slot *slot = model_slot(partition, seq);
    /* A queue whose dead letters come back has only the groups' first eras. */
    for (uint64_t later = seq + 1; partition->queue->redriven && later <= partition->slots.count;
         later++)
        if (model_slot(partition, later)->message == slot->message &&
            era_standing(partition->eras.items[group], later)->deliveries.count)
            return slot->dead_letters[group] + 1;
    return slot->dead_letters[group];
}

/* The first tick at which the era can have sent the message to the dead-letter queue, or NEVER. */
static uint64_t first_death_tick(const struct audit *audit, uint64_t seq)
{
    const struct model_delivery *last = last_delivery(era_standing(audit->era, seq));
    uint32_t group = audit->era->group;
    uint32_t deaths = count_deaths(audit, seq, group);
    uint32_t expiries = model_slot(audit->partition, seq)->expired_letters[group];
    if (!deaths || ended_for_sure(last))
        return NEVER;
    uint64_t tick = expiries ? times_first_expiry(audit->world, audit->partition, seq) : NEVER;
    uint32_t counted = last ? last->earlier + 1 : 0;
    struct unseen unseen = unseen_deliveries(audit, seq);
    if (deaths > expiries &&
        counted + unseen.count >= audit->partition->queue->settings.max_deliveries)
        tick = lesser(tick, last ? last->asked_tick : unseen.first_tick);
    return tick;
}

/* ---- Endings */

/* The first tick at which the message can have left the stores, as far as the eras so far tell. */
static uint64_t first_drop_tick(const struct audit *audit, uint64_t seq)
{
    const struct queue_model *queue = audit->partition->queue;
    uint64_t tick =
        times_first_aged(audit->world, audit->partition, seq, queue->settings.retain_ms);
    for (uint32_t group = 0; group < queue->group_count; group++)
        tick = greater(tick, audit->findings[seq].first_release_ticks[group]);
    return tick;
}

enum certainty {
    SURELY_NOT,
    PERHAPS,
    SURELY,
};

/* Whether the seek that began the era went past the message. */
static enum certainty sought_past(const struct audit *audit, uint64_t seq)
{
    const struct era *era = audit->era;
    const struct slot *slot = model_slot(audit->partition, seq);
    if (!era->opening_tick || (slot->message && slot->message->sent_tick > era->opened_tick))
        return SURELY_NOT;
    enum certainty stored = slot->known_tick < era->opening_tick ? SURELY : PERHAPS;
    if (era->seek.to_case == WIRE__SEEK__TO_SEQ)
        return seq < era->seek.seq ? stored : SURELY_NOT;
    if (era->seek.to_case == WIRE__SEEK__TO_END)
        return stored;
    uint64_t tick = tick_at((era->seek.time_ms - WALL_START_MS) * MS);
    if (times_first_aged(audit->world, audit->partition, seq, 0) >= tick)
        return SURELY_NOT;
    return times_last_aged(audit->world, audit->partition, seq, 0) < tick ? stored : PERHAPS;
}

/* A seek cannot bring back what is no longer stored, nor stop a dead letter that is on its way. */
static bool may_begin_done(const struct audit *audit, uint64_t seq)
{
    const struct era *era = audit->era;
    return era->opening_tick && (sought_past(audit, seq) != SURELY_NOT ||
                                 first_drop_tick(audit, seq) < era->opened_tick ||
                                 audit->findings[seq].chances_to_die[era->group]);
}

/* The first end that needs no removal and no silent expiry. */
static uint64_t first_plain_end_tick(struct audit *audit, uint64_t seq)
{
    const struct standing *standing = era_standing(audit->era, seq);
    const struct model_delivery *last = last_delivery(standing);
    uint64_t tick = !last && may_begin_done(audit, seq) ? audit->era->opening_tick : NEVER;
    if (last && (last->dequeued || last->ack_tick))
        tick = last->dequeued ? last->asked_tick : last->ack_tick;
    VECTOR_EACH (delivery, &standing->doubtful)
        if ((*delivery)->dequeued || (*delivery)->ack_tick)
            tick = lesser(tick, (*delivery)->asked_tick);
    uint64_t death_tick = first_death_tick(audit, seq);
    audit->findings[seq].chances_to_die[audit->era->group] += death_tick != NEVER;
    return lesser(tick, death_tick);
}

static uint64_t first_end_tick(struct audit *audit, uint64_t seq)
{
    const struct partition_model *partition = audit->partition;
    const struct standing *standing = era_standing(audit->era, seq);
    const struct model_delivery *last = last_delivery(standing);
    uint64_t plain_tick = first_plain_end_tick(audit, seq);
    if (last && last->dequeued)
        return last->asked_tick;

    uint64_t tick = NEVER;
    size_t cause = 0, causes = 0;
    for (size_t i = 0; i < partition->removals.count; i++) {
        const struct removal *removal = &partition->removals.items[i];
        if (removal->kind == REMOVAL_UNSEEN_RECEIVE || !reaches(audit, removal, seq) ||
            removal->answered_tick < standing->shown_tick)
            continue;
        tick = lesser(tick, removal->asked_tick);
        cause = i;
        causes++;
    }
    if (partition->queue->settings.ttl_ms && !partition->queue->settings.dead_letter.len) {
        tick = lesser(tick, times_first_expiry(audit->world, partition, seq));
        cause = partition->removals.count;
        causes++;
    }
    if (plain_tick == NEVER && causes) {
        audit->charges[cause] += causes == 1;
        audit->all_charges++;
    }
    return lesser(plain_tick, greater(tick, standing->shown_tick));
}

static uint64_t done_tick(const struct audit *audit, uint64_t seq)
{
    const struct era *era = audit->era;
    const struct standing *standing = era_standing(audit->era, seq);
    uint64_t tick = standing->done_tick ? standing->done_tick : NEVER;
    if (sought_past(audit, seq) == SURELY) {
        AUDIT(audit, !standing->shown_tick, seq, "is there after a seek went past it");
        return era->opened_tick;
    }
    VECTOR_EACH (removal, &audit->partition->removals) {
        if (!era_overlaps(era, removal->asked_tick, removal->answered_tick) ||
            !removal_covers(removal, era->group, model_slot(audit->partition, seq)))
            continue;
        AUDIT(audit, standing->shown_tick < removal->answered_tick, seq,
              "is back, though it was purged or skipped");
        tick = lesser(tick, removal->answered_tick);
    }
    return tick;
}

static void audit_ending(struct audit *audit, uint64_t seq)
{
    const struct era *era = audit->era;
    const struct standing *standing = era_standing(audit->era, seq);
    struct findings *findings = &audit->findings[seq];
    findings->done_tick = done_tick(audit, seq);
    uint64_t end_tick = first_end_tick(audit, seq);
    findings->first_end_tick = lesser(end_tick, era->closing_tick);
    if (standing->deliveries.count)
        AUDIT(audit, findings->first_end_tick != NEVER, seq,
              "is lost: its last delivery was never acked");
    AUDIT(audit, findings->first_end_tick != NEVER, seq, "is lost: a group never got it");
    AUDIT(audit, findings->first_end_tick <= findings->done_tick, seq,
          "was taken for done before anything ended it");
    AUDIT(audit, !standing->omitted_tick || standing->omitted_tick > findings->first_end_tick, seq,
          "was left out of a peek, a find or an export before anything ended it");
    AUDIT(audit,
          !standing->reason_missed_tick || standing->reason_missed_tick > findings->first_end_tick,
          seq, "has lost its nack's reason");

    /* A seek ends an era without releasing its messages, and a group's deletion releases them. */
    uint64_t *release_tick = &findings->first_release_ticks[era->group];
    if (era->ends_in_deletion || end_tick < era->closed_tick)
        *release_tick = lesser(*release_tick, findings->first_end_tick);
}

/* In a group's last era, no cause explains more messages than the owner counted for it. */
static void audit_charges(const struct audit *audit, uint64_t expired)
{
    const struct partition_model *partition = audit->partition;
    uint64_t allowed = 0;
    for (size_t i = 0; i <= partition->removals.count; i++) {
        bool expiry = i == partition->removals.count;
        uint64_t most = expiry ? expired : partition->removals.items[i].most;
        REQUIRE(audit->world, audit->charges[i] <= most,
                "%s/%u has lost %lu messages to %s, which accounts for %lu", partition->queue->name,
                partition->index, audit->charges[i],
                expiry ? "expiry" : "a purge, a skip or an unanswered take", most);
        allowed += most;
    }
    REQUIRE(audit->world, audit->all_charges <= allowed,
            "%s/%u has lost %lu messages, of which only %lu are accounted for",
            partition->queue->name, partition->index, audit->all_charges, allowed);
}

/* ---- Order */

static bool delivered_with(const struct standing *standing, const struct model_delivery *delivery)
{
    VECTOR_EACH (other, &standing->deliveries)
        if ((*other)->asked_tick == delivery->asked_tick)
            return true;
    return false;
}

/* Checks that a message waited for those before it with its key. Returns the tick from which they
 * surely no longer held it up, or NEVER. */
static uint64_t audit_key_order(const struct audit *audit, uint64_t seq)
{
    const struct partition_model *partition = audit->partition;
    const struct message *message = model_slot(partition, seq)->message;
    uint64_t free_tick = 0;
    for (uint64_t before = 1; before < seq; before++) {
        const struct message *earlier = model_slot(partition, before)->message;
        if (!earlier && !partition->queue->settings.unordered)
            free_tick = greater(free_tick, audit->findings[before].done_tick);
        if (!earlier || !model_same_key(earlier, message) || is_exempt(audit, before))
            continue;
        const struct standing *standing = era_standing(audit->era, before);
        VECTOR_EACH (delivery, &era_standing(audit->era, seq)->deliveries)
            REQUIRE(audit->world,
                    audit->findings[before].first_end_tick < (*delivery)->answered_tick ||
                        delivered_with(standing, *delivery),
                    SEQ_FORMAT " overtook seq %lu, of its key", SEQ_OF(partition, seq), before);
        /* Whatever was in front of a dequeued message was done, or went with it. */
        const struct model_delivery *last = last_delivery(standing);
        free_tick =
            greater(last && last->dequeued ? 0 : free_tick, audit->findings[before].done_tick);
    }
    return free_tick;
}

/* No take finds nothing from when the message is free until it is first taken or ends. */
static void audit_empty_takes(const struct audit *audit, uint64_t seq, uint64_t free_tick)
{
    const struct partition_model *partition = audit->partition;
    const struct slot *slot = model_slot(partition, seq);
    const struct standing *standing = era_standing(audit->era, seq);
    /* The model does not know when a tenant is at a limit. Such a queue must still drain. */
    if (partition->queue->settings.tenant_leases || partition->queue->settings.tenant_rate)
        return;
    free_tick = greater(free_tick, slot->known_tick);
    if (slot->message->delay_ms && model_is_original(partition, seq))
        free_tick = greater(free_tick,
                            times_last_aged(audit->world, partition, seq, slot->message->delay_ms));

    const struct model_delivery *first =
        standing->deliveries.count ? standing->deliveries.items[0] : NULL;
    uint64_t taken_tick = lesser(audit->findings[seq].first_end_tick,
                                 times_first_expiry(audit->world, partition, seq));
    if (first)
        taken_tick = lesser(taken_tick, first->asked_tick);
    if (!first || first->earlier)
        taken_tick = lesser(taken_tick, unseen_deliveries(audit, seq).first_tick);
    VECTOR_EACH (empty, &audit->era->empty_takes)
        REQUIRE(audit->world, empty->tick < free_tick || empty->answered_tick > taken_tick,
                "a take at %.3f ms got a stale \"empty\", while " SEQ_FORMAT " was free",
                (double)empty->at_us / MS, SEQ_OF(partition, seq));
}

/* ---- The whole */

static void audit_era(struct audit *audit, const Wire__PartitionState *state)
{
    const struct partition_model *partition = audit->partition;
    const struct era *era = audit->era;
    audit->charges = memory_zeroed(partition->removals.count + 1, sizeof(*audit->charges));
    audit->all_charges = 0;
    for (uint64_t seq = 1; seq <= partition->slots.count; seq++) {
        audit->findings[seq].done_tick = NEVER;
        if (is_exempt(audit, seq)) {
            audit->findings[seq].first_release_ticks[era->group] = 0;
            continue;
        }
        audit_deliveries(audit, seq);
        audit_ending(audit, seq);
        if (model_slot(partition, seq)->message)
            audit_empty_takes(audit, seq, audit_key_order(audit, seq));
    }
    if (era->closing_tick == NEVER) {
        REQUIRE(audit->world, era->group < state->n_groups, "%s has lost a group",
                partition->queue->name);
        audit_charges(audit, state->groups[era->group]->expired);
        audit->world->counters->messages_expired += state->groups[era->group]->expired;
    }
    free(audit->charges);
}

/* In a queue that has had a redrive, only its producer's answer tells a message's own seq_id. If
 * that answer never came, the first seq_id at which the message was seen may be its own. */
static bool may_be_original(const struct partition_model *partition, uint64_t seq)
{
    const struct message *message = model_slot(partition, seq)->message;
    for (uint64_t earlier = 1; !message->seq && earlier < seq; earlier++)
        if (model_slot(partition, earlier)->message == message)
            return false;
    return !message->seq || model_is_original(partition, seq);
}

static void audit_redriven(const struct audit *audit, uint64_t seq)
{
    const struct queue_model *queue = audit->partition->queue;
    const struct message *message = model_slot(audit->partition, seq)->message;
    const char *group = model_group_name(!audit->findings[seq].delivering_eras[0]);
    bool selected = false;
    VECTOR_EACH (selection, &queue->redrives)
        selected |= selection_matches(selection, 0, message, group);
    AUDIT(audit, selected || !queue->redrives.count, seq, "was redriven, and matches no selector");
    audit->world->counters->messages_redriven++;
    audit->world->counters->messages_redriven_by_selector += selected;
}

static void audit_slot(const struct audit *audit, uint64_t seq)
{
    const struct partition_model *partition = audit->partition;
    const struct slot *slot = model_slot(partition, seq);
    const struct findings *findings = &audit->findings[seq];
    uint32_t groups = 0;
    for (uint32_t group = 0; group < MODEL_GROUPS; group++) {
        AUDIT(audit,
              count_deaths(audit, seq, group) <= findings->chances_to_die[group] ||
                  !(model_is_original(partition, seq) || findings->delivering_eras[group]),
              seq, "was dead-lettered twice, too early or after its ack");
        groups += findings->delivering_eras[group] > 0;
    }
    if (slot->message && !may_be_original(partition, seq)) {
        REQUIRE(audit->world, seq > slot->message->seq && groups == 1,
                SEQ_FORMAT " repeats seq %lu, and is no redrive for one group",
                SEQ_OF(partition, seq), slot->message->seq);
        audit_redriven(audit, seq);
    }
    AUDIT(audit, !slot->dropped_tick || slot->dropped_tick > first_drop_tick(audit, seq), seq,
          "was dropped while a group or the queue's retention needed it");
    audit->world->counters->drops_after_retention +=
        slot->dropped_tick && partition->queue->settings.retain_ms;
}

void audit_eras(struct world *world, struct partition_model *partition,
                const Wire__PartitionState *state)
{
    struct audit audit = {.world = world, .partition = partition};
    uint64_t tail = partition->slots.count;
    audit.findings = memory_zeroed(tail + 1, sizeof(*audit.findings));
    for (uint64_t seq = 1; seq <= tail; seq++)
        for (uint32_t group = 0; group < MODEL_GROUPS; group++)
            audit.findings[seq].first_release_ticks[group] = NEVER;
    VECTOR_EACH (era, &partition->eras) {
        audit.era = *era;
        /* Growing the standings later would move those that the checks point at. */
        if (tail)
            era_standing(*era, tail);
        if ((*era)->group < partition->queue->group_count)
            audit_era(&audit, state);
    }
    for (uint64_t seq = 1; seq <= tail; seq++)
        audit_slot(&audit, seq);
    free(audit.findings);
}
