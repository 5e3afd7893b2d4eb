/* The one mapping between Kafka's names and shardq's. No two Kafka names share a native one.
 *
 * A topic has the name of its queue. Both allow the same characters, and a topic's name that is
 * longer than a queue's may be is refused.
 *
 * A group's id may be any text. Each byte that a native name cannot have is written as "_-" and two
 * hexadecimal digits, and so is the "_" of a "_-" in the id itself. If the result is too long, its
 * end gives way to "_--" and 128 bits of the id's SHA-256. */
#pragma once

#include "base/bytes.h"
#include "proto/limits.h"

struct native_name {
    char text[LIMIT_NAME_BYTES + 1];
};

/* False if no queue can have that name, which is Kafka's INVALID_TOPIC_EXCEPTION. */
bool kafka_queue_name(struct slice topic, struct native_name *queue);
/* False if the id is empty, which is Kafka's INVALID_GROUP_ID. */
bool kafka_group_name(struct slice group_id, struct native_name *group);

/* The id that maps to a native group's name, which is written to `room`. If none does, or the name
 * ends in a hash, this is the name itself. */
struct slice kafka_group_id(struct slice group, struct native_name *room);
