/* Which broker coordinates a group, of any kind.
 *
 * Every node picks from the brokers that it sees, by rendezvous hashing. So a broker's death moves
 * only its own groups, and they move back when it returns. Two nodes may disagree for a while, and
 * nothing that must be safe rests on the choice. */
#pragma once

#include "gateway/kafka/brokers.h"
#include "gateway/kafka/names.h"

/* NULL if there is no broker. */
const struct kafka_broker *kafka_coordinator_of(struct kafka_brokers brokers,
                                                const struct native_name *group);
bool kafka_coordinator_is_here(const struct kafka_job *job, struct kafka_brokers brokers,
                               const struct native_name *group);

/* Gives the group's native name, and an error unless this node is to serve its requests. */
enum kafka_error kafka_coordinator_check(struct kafka_job *job, struct slice group_id,
                                         struct native_name *group);
