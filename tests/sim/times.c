#include "tests/sim/times.h"

static uint64_t wall_ms_at(uint64_t tick)
{
    return WALL_START_MS + tick_us(tick) / MS;
}

static uint64_t tick_of_wall(uint64_t wall_ms)
{
    return tick_at((wall_ms - WALL_START_MS) * MS);
}

void times_learn(struct world *world, struct partition_model *partition, uint64_t seq,
                 uint64_t time_ms)
{
    struct slot *slot = model_slot(partition, seq);
    if (world->shape.wrong_clocks)
        return;
    REQUIRE(world,
            time_ms >= wall_ms_at(slot->message->sent_tick) &&
                time_ms <= wall_ms_at(slot->known_tick) &&
                (!slot->time_ms || slot->time_ms == time_ms),
            SEQ_FORMAT " has the wrong enqueue time", SEQ_OF(partition, seq));
    slot->time_ms = time_ms;
}

uint64_t times_first_aged(const struct world *world, const struct partition_model *partition,
                          uint64_t seq, uint64_t age_ms)
{
    const struct slot *slot = model_slot(partition, seq);
    uint64_t sent_tick = slot->message ? slot->message->sent_tick : 0;
    if (world->shape.wrong_clocks)
        return sent_tick;
    return tick_of_wall((slot->time_ms ? slot->time_ms : wall_ms_at(sent_tick)) + age_ms);
}

uint64_t times_last_aged(const struct world *world, const struct partition_model *partition,
                         uint64_t seq, uint64_t age_ms)
{
    const struct slot *slot = model_slot(partition, seq);
    if (world->shape.wrong_clocks)
        return NEVER;
    return tick_of_wall((slot->time_ms ? slot->time_ms : wall_ms_at(slot->known_tick)) + age_ms);
}

uint64_t times_first_expiry(const struct world *world, const struct partition_model *partition,
                            uint64_t seq)
{
    uint64_t ttl_ms = partition->queue->settings.ttl_ms;
    return ttl_ms ? times_first_aged(world, partition, seq, ttl_ms) : NEVER;
}

void times_check_delivery(struct world *world, const struct model_delivery *delivery)
{
    const struct partition_model *partition = delivery->partition;
    uint64_t seq = delivery->seq;
    uint64_t ttl_ms = partition->queue->settings.ttl_ms;
    REQUIRE(world, !ttl_ms || delivery->asked_tick < times_last_aged(world, partition, seq, ttl_ms),
            SEQ_FORMAT " is handed out, though it had expired before the take was made",
            SEQ_OF(partition, seq));
    uint32_t delay_ms = delivery->message->delay_ms;
    if (!delay_ms || !model_is_original(partition, seq))
        return;
    REQUIRE(world, delivery->answered_tick > times_first_aged(world, partition, seq, delay_ms),
            SEQ_FORMAT " is handed out before its delay is over", SEQ_OF(partition, seq));
    world->counters->delayed_deliveries++;
}
