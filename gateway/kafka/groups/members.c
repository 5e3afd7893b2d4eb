#include "gateway/kafka/groups/members.h"

#include "base/invariant.h"

bool group_budget_take(struct group_budget *budget, size_t bytes)
{
    if (bytes > budget->most_bytes - budget->used_bytes)
        return false;
    budget->used_bytes += bytes;
    return true;
}

void group_budget_give_back(struct group_budget *budget, size_t bytes)
{
    INVARIANT(bytes <= budget->used_bytes);
    budget->used_bytes -= bytes;
}

static bool budget_exchange(struct group_budget *budget, size_t old_bytes, size_t new_bytes)
{
    if (new_bytes > old_bytes)
        return group_budget_take(budget, new_bytes - old_bytes);
    group_budget_give_back(budget, old_bytes - new_bytes);
    return true;
}

static size_t profile_bytes(const struct member_profile *profile)
{
    size_t bytes = profile->id.size + profile->instance_id.size + profile->client_id.size +
                   profile->client_host.size + profile->protocol_type.size;
    for (size_t i = 0; i < profile->protocol_count; i++)
        bytes += sizeof(struct member_protocol) + profile->protocols[i].name.size +
                 profile->protocols[i].metadata.size;
    return bytes;
}

/* Copies the bytes to `*at`, which it advances. */
static struct slice keep(uint8_t **at, struct slice bytes)
{
    struct slice kept = {*at, bytes.size};
    if (bytes.size)
        memcpy(*at, bytes.data, bytes.size);
    *at += bytes.size;
    return kept;
}

bool members_update(struct members *members, struct member *member,
                    const struct member_profile *profile)
{
    size_t bytes = profile_bytes(profile);
    if (!budget_exchange(members->budget, member->storage_bytes, bytes))
        return false;
    struct member_protocol *protocols = memory_zeroed(1, bytes);
    uint8_t *at = (uint8_t *)(protocols + profile->protocol_count);
    struct member_profile kept = *profile;
    kept.protocols = protocols;
    kept.id = keep(&at, profile->id);
    kept.instance_id = keep(&at, profile->instance_id);
    kept.client_id = keep(&at, profile->client_id);
    kept.client_host = keep(&at, profile->client_host);
    kept.protocol_type = keep(&at, profile->protocol_type);
    for (size_t i = 0; i < profile->protocol_count; i++) {
        protocols[i].name = keep(&at, profile->protocols[i].name);
        protocols[i].metadata = keep(&at, profile->protocols[i].metadata);
    }
    free(member->storage);
    member->storage = protocols;
    member->storage_bytes = bytes;
    member->profile = kept;
    return true;
}

struct member *members_add(struct members *members, const struct member_profile *profile)
{
    if (!group_budget_take(members->budget, sizeof(struct member)))
        return NULL;
    struct member *member = NEW(struct member);
    VECTOR_PUSH(&members->all, member);
    if (members_update(members, member, profile))
        return member;
    members_remove(members, member);
    return NULL;
}

bool members_assign(struct members *members, struct member *member, struct slice assignment)
{
    if (!budget_exchange(members->budget, member->assignment.size, assignment.size))
        return false;
    buffer_free(&member->assignment);
    member->assignment = (struct buffer){0};
    buffer_append(&member->assignment, assignment.data, assignment.size);
    return true;
}

void members_remove(struct members *members, struct member *member)
{
    INVARIANT(!member->wait);
    size_t index = members->all.count - 1;
    while (members->all.items[index] != member)
        index--;
    VECTOR_REMOVE(&members->all, index, 1);
    group_budget_give_back(members->budget,
                           sizeof(*member) + member->storage_bytes + member->assignment.size);
    buffer_free(&member->assignment);
    free(member->storage);
    free(member);
}

void members_clear(struct members *members)
{
    while (members->all.count)
        members_remove(members, VECTOR_LAST(&members->all));
    VECTOR_FREE(&members->all);
}

struct member *members_find(const struct members *members, struct slice id)
{
    VECTOR_EACH (member, &members->all)
        if (slice_equal((*member)->profile.id, id))
            return *member;
    return NULL;
}

struct member *members_find_instance(const struct members *members, struct slice instance_id)
{
    VECTOR_EACH (member, &members->all)
        if (instance_id.size && slice_equal((*member)->profile.instance_id, instance_id))
            return *member;
    return NULL;
}

const struct member_protocol *member_protocol_named(const struct member_profile *profile,
                                                    struct slice name)
{
    for (size_t i = 0; i < profile->protocol_count; i++)
        if (slice_equal(profile->protocols[i].name, name))
            return &profile->protocols[i];
    return NULL;
}

bool member_protocols_equal(const struct member_profile *a, const struct member_profile *b)
{
    bool equal = a->protocol_count == b->protocol_count;
    for (size_t i = 0; equal && i < a->protocol_count; i++)
        equal = slice_equal(a->protocols[i].name, b->protocols[i].name) &&
                slice_equal(a->protocols[i].metadata, b->protocols[i].metadata);
    return equal;
}

static bool all_have(const struct members *members, struct slice protocol,
                     const struct member *except)
{
    VECTOR_EACH (member, &members->all)
        if (*member != except && !member_protocol_named(&(*member)->profile, protocol))
            return false;
    return true;
}

bool members_agree_with(const struct members *members, const struct member_profile *profile,
                        const struct member *except)
{
    VECTOR_EACH (member, &members->all)
        if (*member != except &&
            !slice_equal((*member)->profile.protocol_type, profile->protocol_type))
            return false;
    for (size_t i = 0; i < profile->protocol_count; i++)
        if (all_have(members, profile->protocols[i].name, except))
            return true;
    return false;
}

/* The candidates are among the oldest member's protocols, whose order also breaks a tie. */
struct slice members_elect_protocol(const struct members *members)
{
    const struct member_profile *oldest = &members->all.items[0]->profile;
    bool common[MEMBER_MOST_PROTOCOLS] = {0};
    size_t votes[MEMBER_MOST_PROTOCOLS] = {0};
    for (size_t i = 0; i < oldest->protocol_count; i++)
        common[i] = all_have(members, oldest->protocols[i].name, NULL);
    VECTOR_EACH (member, &members->all) {
        const struct member_profile *voter = &(*member)->profile;
        for (size_t i = 0; i < voter->protocol_count; i++) {
            const struct member_protocol *choice =
                member_protocol_named(oldest, voter->protocols[i].name);
            if (choice && common[choice - oldest->protocols]) {
                votes[choice - oldest->protocols]++;
                break;
            }
        }
    }
    size_t winner = 0;
    for (size_t i = 1; i < oldest->protocol_count; i++)
        winner = votes[i] > votes[winner] ? i : winner;
    INVARIANT(votes[winner]);
    return oldest->protocols[winner].name;
}
