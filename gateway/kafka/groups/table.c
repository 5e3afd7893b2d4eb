#include "gateway/kafka/groups/table.h"

#include "base/invariant.h"
#include "gateway/kafka/groups/coordinator.h"

#include <utlist.h>

enum {
    TURN_WAIT_MS = 20000,
    GROUP_OVERHEAD_BYTES = 4096, /* the group, its timer's job and its hash table of claims */
};

struct group_table {
    struct consumer_group *groups;
    struct group_budget budget;
};

static void free_group(struct group_table *table, struct consumer_group *group)
{
    INVARIANT(!group->visits);
    HASH_DEL(table->groups, group);
    membership_free(&group->membership);
    claims_clear(&group->claims);
    group_budget_give_back(&table->budget, GROUP_OVERHEAD_BYTES + group->id.size);
    buffer_free(&group->id);
    free(group);
}

static void free_table(void *state)
{
    struct group_table *table = state;
    struct consumer_group *group, *next;
    HASH_ITER (hh, table->groups, group, next)
        free_group(table, group);
}

static struct group_table *table_of(struct kafka_job *job)
{
    static const struct kafka_extension extension = {sizeof(struct group_table), free_table};
    struct group_table *table = kafka_gateway_state(job->gateway, &extension);
    table->budget.most_bytes = job->gateway->config.memory_bytes;
    return table;
}

struct consumer_group *groups_first(struct kafka_job *job)
{
    return table_of(job)->groups;
}

struct consumer_group *groups_find(struct kafka_job *job, const struct native_name *name)
{
    struct group_table *table = table_of(job);
    struct consumer_group *group;
    HASH_FIND_STR(table->groups, name->text, group);
    return group;
}

/* ---- The timer */

static struct group_visit *first_in_line(const struct consumer_group *group)
{
    struct group_visit *visit = group->visits;
    while (visit && !visit->queued)
        visit = visit->next;
    return visit;
}

/* Each group has one background job. It runs after every change and at the membership's deadlines,
 * wakes the requests that can go on, and ends with the group. */
static void tend(struct kafka_job *timer)
{
    struct consumer_group **own = timer->state;
    struct consumer_group *group = *own;
    uint64_t deadline_ms = membership_step(&group->membership, kafka_now_ms(timer));
    if (deadline_ms == NEVER && !group->visits) {
        free_group(group->table, group);
        *own = NULL;
        return;
    }
    const struct group_visit *first = first_in_line(group);
    for (const struct group_visit *visit = group->visits; visit; visit = visit->next)
        if (visit->queued ? visit == first : visit->wait.answered)
            job_wake(&visit->job->core);
    job_park(&timer->core, deadline_ms);
    kafka_then(timer, tend);
}

static void release_timer(struct kafka_job *timer)
{
    struct consumer_group *group = *(struct consumer_group **)timer->state;
    if (group)
        group->timer = NULL;
}

static void note_change(const struct consumer_group *group)
{
    if (group->timer)
        job_wake(&group->timer->core);
}

/* NULL if the budget has no room. */
static struct consumer_group *create_group(struct kafka_job *job, const struct native_name *name,
                                           struct slice id)
{
    static const struct kafka_api timer = {
        .state_bytes = sizeof(void *), .start = tend, .release = release_timer};
    struct group_table *table = table_of(job);
    if (!group_budget_take(&table->budget, GROUP_OVERHEAD_BYTES + id.size)) {
        kafka_warn(job->gateway, "consumer groups have used their memory up; raise --max-memory");
        return NULL;
    }
    struct consumer_group *group = NEW(struct consumer_group);
    *group = (struct consumer_group){.name = *name, .table = table};
    buffer_append(&group->id, id.data, id.size);
    uint64_t seed;
    job->gateway->config.io.random(&seed, sizeof(seed));
    membership_init(&group->membership, &table->budget, seed);
    group->claims.budget = &table->budget;
    group->timer = kafka_spawn(job->gateway, &timer, NULL);
    *(struct consumer_group **)group->timer->state = group;
    HASH_ADD_STR(table->groups, name.text, group);
    return group;
}

/* ---- Rights */

static bool claims_are_current(const struct consumer_group *group)
{
    return group->membership.state != MEMBERSHIP_EMPTY &&
           group->claims.epoch == group->membership.epoch;
}

bool group_reads(const struct consumer_group *group, struct slice topic)
{
    return claims_are_current(group) && claims_of_topic(&group->claims, topic);
}

bool group_allows(const struct kafka_job *job, const struct native_name *name,
                  const struct consumer_group *group, unsigned rights)
{
    const struct access_key *key = kafka_key(job->connection);
    if (!key)
        return !gateway_keys(job->core.gateway);
    const struct topic_claims *each =
        group && claims_are_current(group) ? group->claims.topics : NULL;
    unsigned held = each ? 0 : access_rights_in_some_queue(key, slice_of_text(name->text));
    for (; each && !(held & rights); each = each->hh.next)
        held = access_rights(key, slice_of_text(each->topic.text), slice_of_text(name->text));
    return held & rights;
}

/* ---- Visits */

enum kafka_error group_enter(struct kafka_job *job, struct slice group_id, unsigned rights)
{
    struct native_name name;
    enum kafka_error error = kafka_coordinator_check(job, group_id, &name);
    struct consumer_group *group = groups_find(job, &name);
    if (group)
        note_change(group);
    if (group && error == KAFKA_NOT_COORDINATOR)
        membership_expel_all(&group->membership, kafka_now_ms(job), error);
    if (error)
        return error;
    if (rights && !group_allows(job, &name, group, rights)) {
        kafka_audit_denial(job, rights, (struct slice){0}, &name);
        return KAFKA_GROUP_AUTHORIZATION_FAILED;
    }
    group = group ? group : create_group(job, &name, group_id);
    if (!group)
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    struct group_visit *visit = job->state;
    *visit = (struct group_visit){.group = group, .job = job};
    DL_APPEND(group->visits, visit);
    return KAFKA_NONE;
}

void group_leave(struct kafka_job *job)
{
    struct group_visit *visit = job->state;
    if (!visit->group)
        return;
    membership_abandon(&visit->group->membership, kafka_now_ms(job), &visit->wait);
    arena_free(&visit->wait.arena);
    DL_DELETE(visit->group->visits, visit);
    note_change(visit->group);
    *visit = (struct group_visit){0};
}

static void check_answer(struct kafka_job *job)
{
    struct group_visit *visit = job->state;
    if (kafka_must_hurry(job))
        membership_abandon(&visit->group->membership, kafka_now_ms(job), &visit->wait);
    if (!visit->wait.answered)
        job_park(&job->core, NEVER);
    kafka_then(job, visit->wait.answered ? visit->then : check_answer);
}

void group_await_answer(struct kafka_job *job, kafka_step *then)
{
    struct group_visit *visit = job->state;
    visit->then = then;
    check_answer(job);
}

bool group_has_turn(const struct kafka_job *job)
{
    const struct group_visit *visit = job->state;
    return first_in_line(visit->group) == visit;
}

/* A client may hang up right after a commit, so only a drain cuts this wait short. */
static void check_turn(struct kafka_job *job)
{
    const struct group_visit *visit = job->state;
    bool over = group_has_turn(job) || job->core.gateway->draining ||
                kafka_now_ms(job) >= visit->give_up_at_ms;
    if (over) {
        visit->then(job);
        return;
    }
    job_park(&job->core, visit->give_up_at_ms);
    kafka_then(job, check_turn);
}

void group_await_turn(struct kafka_job *job, kafka_step *then)
{
    struct group_visit *visit = job->state;
    INVARIANT(!visit->next);
    visit->queued = true;
    visit->epoch = visit->group->membership.epoch;
    visit->give_up_at_ms = kafka_now_ms(job) + TURN_WAIT_MS;
    visit->then = then;
    check_turn(job);
}

void group_end_turn(struct kafka_job *job)
{
    struct group_visit *visit = job->state;
    visit->queued = false;
    note_change(visit->group);
}

void group_lose_claims(struct kafka_job *job)
{
    const struct group_visit *visit = job->state;
    struct consumer_group *group = visit->group;
    group->claims.lost = true;
    if (!claims_are_current(group))
        return;
    kafka_warn(job->gateway,
               "the members of group %s must join again: a commit got no answer, or the group was "
               "deleted, or another node has coordinated it",
               group->name.text);
    membership_expel_all(&group->membership, kafka_now_ms(job), KAFKA_UNKNOWN_MEMBER_ID);
    note_change(group);
}
