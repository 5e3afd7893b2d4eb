#include "tests/sim/era.h"

static struct era *add_era(struct partition_model *partition, uint32_t group)
{
    struct era *era = NEW(struct era);
    *era = (struct era){
        .partition = partition, .group = group, .closing_tick = NEVER, .closed_tick = NEVER};
    VECTOR_PUSH(&partition->eras, era);
    return era;
}

void eras_begin(struct partition_model *partition)
{
    for (uint32_t group = 0; group < MODEL_GROUPS; group++)
        add_era(partition, group);
}

void eras_free(struct partition_model *partition)
{
    VECTOR_EACH (era, &partition->eras) {
        VECTOR_EACH (standing, &(*era)->standings) {
            VECTOR_FREE(&standing->deliveries);
            VECTOR_FREE(&standing->doubtful);
        }
        VECTOR_FREE(&(*era)->standings);
        VECTOR_FREE(&(*era)->empty_takes);
        free(*era);
    }
    VECTOR_FREE(&partition->eras);
}

uint32_t eras_count(const struct partition_model *partition, uint32_t group)
{
    uint32_t count = 0;
    VECTOR_EACH (era, &partition->eras)
        count += (*era)->group == group;
    return count;
}

static struct era *latest_era(const struct partition_model *partition, uint32_t group)
{
    size_t index = partition->eras.count - 1;
    while (partition->eras.items[index]->group != group)
        index--;
    return partition->eras.items[index];
}

void eras_seeking(struct world *world, struct partition_model *partition, uint32_t group,
                  const Wire__Seek *seek)
{
    uint64_t tick = latest_era(partition, group)->closing_tick = world_tick(world);
    struct era *era = add_era(partition, group);
    era->seek = *seek;
    era->opening_tick = tick;
    era->opened_tick = NEVER;
    model_release(world, partition->queue, 1U << group);
}

void eras_sought(struct world *world, struct partition_model *partition)
{
    struct era *era = VECTOR_LAST(&partition->eras);
    era->opened_tick = world_tick(world);
    VECTOR_EACH (earlier, &partition->eras)
        if ((*earlier)->closing_tick == era->opening_tick)
            (*earlier)->closed_tick = era->opened_tick;
    world->counters->seeks++;
}

void eras_deleting_group(struct world *world, struct queue_model *queue, uint32_t group)
{
    for (int i = 0; i < MODEL_PARTITIONS; i++) {
        struct era *era = latest_era(&queue->partitions[i], group);
        era->closing_tick = world_tick(world);
        era->ends_in_deletion = true;
    }
    model_release(world, queue, 1U << group);
}

void eras_deleted_group(struct world *world, struct queue_model *queue, uint32_t group)
{
    for (int i = 0; i < MODEL_PARTITIONS; i++)
        latest_era(&queue->partitions[i], group)->closed_tick = world_tick(world);
    world->counters->groups_deleted++;
}

bool eras_group_deleting(const struct queue_model *queue, uint32_t group)
{
    return latest_era(&queue->partitions[0], group)->ends_in_deletion;
}

bool era_overlaps(const struct era *era, uint64_t asked_tick, uint64_t answered_tick)
{
    return answered_tick > era->opening_tick && asked_tick < era->closed_tick;
}

struct era *era_of(struct world *world, const struct asking *asking)
{
    const struct partition_model *partition = asking->partition;
    struct era *found = NULL;
    uint32_t count = 0;
    VECTOR_EACH (era, &partition->eras) {
        if ((*era)->group == asking->group &&
            era_overlaps(*era, asking->tick, asking->answered_tick)) {
            found = *era;
            count++;
        }
    }
    REQUIRE(world, count, "%s/%u answers for a group that was deleted", partition->queue->name,
            partition->index);
    return count == 1 && asking->tick > partition->queue->loss_over_tick ? found : NULL;
}

struct standing *era_standing(struct era *era, uint64_t seq)
{
    while (era->standings.count < seq)
        VECTOR_PUSH(&era->standings, (struct standing){0});
    return &era->standings.items[seq - 1];
}

void era_note_shown(struct world *world, struct era *era, uint64_t seq, uint64_t asked_tick)
{
    struct standing *standing = era_standing(era, seq);
    REQUIRE(world, !standing->done_tick || standing->done_tick > asked_tick,
            SEQ_FORMAT " is back, though it was dequeued or acked", SEQ_OF(era->partition, seq));
    standing->shown_tick = greater(standing->shown_tick, asked_tick);
}

void era_note_omitted(struct era *era, struct range seqs, uint64_t answered_tick)
{
    for (uint64_t seq = seqs.first; seq <= seqs.last; seq++) {
        struct standing *standing = era_standing(era, seq);
        if (!standing->omitted_tick || answered_tick < standing->omitted_tick)
            standing->omitted_tick = answered_tick;
    }
}

void era_note_done(const struct model_delivery *delivery, uint64_t tick)
{
    struct standing *standing = delivery->era ? era_standing(delivery->era, delivery->seq) : NULL;
    if (standing && !standing->done_tick)
        standing->done_tick = tick;
}

static void add_doubtful(struct world *world, struct model_delivery *delivery)
{
    VECTOR_EACH (era, &delivery->partition->eras)
        if ((*era)->group == delivery->group &&
            era_overlaps(*era, delivery->asked_tick, delivery->answered_tick))
            VECTOR_PUSH(&era_standing(*era, delivery->seq)->doubtful, delivery);
    world->counters->takes_across_seeks++;
}

void eras_add_delivery(struct world *world, struct model_delivery *delivery)
{
    struct asking asking = {.partition = delivery->partition,
                            .group = delivery->group,
                            .tick = delivery->asked_tick,
                            .answered_tick = delivery->answered_tick};
    struct era *era = delivery->era = era_of(world, &asking);
    if (!era) {
        add_doubtful(world, delivery);
        return;
    }
    era_note_shown(world, era, delivery->seq, delivery->asked_tick);
    struct standing *standing = era_standing(era, delivery->seq);
    size_t at = 0;
    VECTOR_EACH (other, &standing->deliveries) {
        REQUIRE(world, (*other)->earlier != delivery->earlier,
                SEQ_FORMAT " has had its delivery number %u twice",
                SEQ_OF(era->partition, delivery->seq), delivery->earlier + 1);
        at += (*other)->earlier < delivery->earlier;
    }
    VECTOR_INSERT(&standing->deliveries, at, delivery);
}
