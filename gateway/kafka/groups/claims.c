#include "gateway/kafka/groups/claims.h"

#include "base/invariant.h"

void claims_clear(struct claims *claims)
{
    struct topic_claims *topic = claims->topics;
    HASH_CLEAR(hh, claims->topics);
    for (struct topic_claims *next; topic; topic = next) {
        next = topic->hh.next;
        group_budget_give_back(claims->budget, sizeof(*topic));
        free(topic);
    }
}

bool claims_use_epoch(struct claims *claims, uint64_t epoch)
{
    INVARIANT(epoch >= claims->epoch);
    if (epoch > claims->epoch) {
        claims_clear(claims);
        claims->epoch = epoch;
        claims->lost = false;
    }
    return !claims->lost;
}

struct topic_claims *claims_of_topic(const struct claims *claims, struct slice topic)
{
    struct topic_claims *found;
    HASH_FIND(hh, claims->topics, topic.data, topic.size, found);
    return found;
}

uint64_t claims_generation(const struct claims *claims, struct slice topic, size_t partition)
{
    const struct topic_claims *found = claims_of_topic(claims, topic);
    return found && partition < LIMIT_PARTITIONS ? found->generations[partition] : 0;
}

bool claims_record(struct claims *claims, struct slice topic, size_t partition, uint64_t generation)
{
    struct topic_claims *found = claims_of_topic(claims, topic);
    if (!found) {
        if (!group_budget_take(claims->budget, sizeof(*found)))
            return false;
        found = NEW(struct topic_claims);
        kafka_queue_name(topic, &found->topic);
        HASH_ADD(hh, claims->topics, topic.text, topic.size, found);
    }
    found->generations[partition] = generation;
    return true;
}
