#include "gateway/kafka/share/members.h"

#include "base/invariant.h"

struct members {
    struct share_member *all; /* the one that was heard from longest ago is first */
    size_t bytes;
};

static size_t bytes_for(size_t topic_count)
{
    return sizeof(struct share_member) + topic_count * sizeof(struct subscribed_topic);
}

static void drop(struct members *members, struct share_member *member)
{
    members->bytes -= bytes_for(member->topics.count);
    HASH_DEL(members->all, member);
    INVARIANT(members->all != member);
    free(member->topics.items);
    free(member);
}

static void drop_silent(struct members *members, uint64_t now_ms)
{
    while (members->all && members->all->heard_ms + SHARE_MEMBER_TIMEOUT_MS <= now_ms)
        drop(members, members->all);
}

static void drop_all(void *members)
{
    drop_silent(members, NEVER);
}

static struct members *members_of(struct kafka_gateway *gateway)
{
    static const struct kafka_extension extension = {sizeof(struct members), drop_all};
    struct members *members = kafka_gateway_state(gateway, &extension);
    drop_silent(members, gateway->core->now.steady_ms);
    return members;
}

static void append(struct kafka_gateway *gateway, struct members *members,
                   struct share_member *member)
{
    member->heard_ms = gateway->core->now.steady_ms;
    HASH_ADD(hh, members->all, key, sizeof(member->key), member);
}

struct share_member *share_member_find(struct kafka_gateway *gateway,
                                       const struct share_member_key *key)
{
    struct members *members = members_of(gateway);
    struct share_member *member;
    HASH_FIND(hh, members->all, key, sizeof(*key), member);
    if (member) {
        HASH_DEL(members->all, member);
        append(gateway, members, member);
    }
    return member;
}

struct share_member *share_member_put(struct kafka_gateway *gateway,
                                      const struct share_member_key *key,
                                      const struct subscribed_topic *topics, size_t count)
{
    struct members *members = members_of(gateway);
    struct share_member *member = share_member_find(gateway, key);
    size_t bytes =
        members->bytes + bytes_for(count) - (member ? bytes_for(member->topics.count) : 0);
    if (bytes > gateway->config.memory_bytes / 4)
        return NULL;
    members->bytes = bytes;
    if (!member) {
        member = NEW(struct share_member);
        member->key = *key;
        append(gateway, members, member);
    }
    free(member->topics.items);
    member->topics.items = count ? memory_copy(topics, count * sizeof(*topics)) : NULL;
    member->topics.count = count;
    return member;
}

void share_member_remove(struct kafka_gateway *gateway, const struct share_member_key *key)
{
    struct share_member *member = share_member_find(gateway, key);
    if (member)
        drop(members_of(gateway), member);
}

const struct share_member *share_members(struct kafka_gateway *gateway)
{
    return members_of(gateway)->all;
}

bool share_group_has_members(struct kafka_gateway *gateway, const struct native_name *group)
{
    const struct share_member *member = share_members(gateway);
    while (member && strcmp(member->key.group.text, group->text) != 0)
        member = member->hh.next;
    return member != NULL;
}

struct assignment share_member_assignment(const struct share_member *member, struct kafka_job *job)
{
    int32_t *indexes = kafka_allocate(job, LIMIT_PARTITIONS, sizeof(*indexes));
    for (int32_t i = 0; i < LIMIT_PARTITIONS; i++)
        indexes[i] = i;
    struct assignment assignment = {
        {kafka_allocate(job, member->topics.count, sizeof(struct assigned_topic)), 0}};
    VECTOR_EACH (topic, &member->topics)
        if (topic->partitions)
            assignment.topics.items[assignment.topics.count++] = (struct assigned_topic){
                topic->id, slice_of_text(topic->name.text), {indexes, topic->partitions}};
    return assignment;
}

bool share_member_is_visible(const struct share_member *member, const struct kafka_job *job)
{
    VECTOR_EACH (topic, &member->topics)
        if (!kafka_allows(job, ACCESS_MONITOR, slice_of_text(topic->name.text)))
            return false;
    return true;
}
