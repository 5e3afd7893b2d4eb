/* What the model knows of enqueue times, and of the delays, times to live and retention that run
 * from them.
 *
 * Where the clocks are right, these rules are exact to the millisecond. In a seed with
 * `shape.wrong_clocks`, each of those periods may end at any moment after the message was sent, or
 * last until the queue has drained. */
#pragma once

#include "tests/sim/model.h"

/* An answer has given the message's enqueue time. */
void times_learn(struct world *world, struct partition_model *partition, uint64_t seq,
                 uint64_t time_ms);
/* It is neither early nor expired. */
void times_check_delivery(struct world *world, const struct model_delivery *delivery);

/* The first and the last tick at which the message can have become `age_ms` old. */
uint64_t times_first_aged(const struct world *world, const struct partition_model *partition,
                          uint64_t seq, uint64_t age_ms);
uint64_t times_last_aged(const struct world *world, const struct partition_model *partition,
                         uint64_t seq, uint64_t age_ms);

/* The first tick at which it can have expired, or NEVER. */
uint64_t times_first_expiry(const struct world *world, const struct partition_model *partition,
                            uint64_t seq);
