#include "tests/sim/consumer.h"

#include "tests/sim/era.h"
#include "tests/sim/paging.h"
#include "tests/sim/reasons.h"
#include "tests/sim/removal.h"
#include "tests/sim/selection.h"

enum {
    MOST_TAKEN = 16,
    PIPELINE_DEPTH = 3,
    POISON_EVERY = 5, /* where deliveries are limited, these messages are never acked */
};

struct consumer {
    struct client *client;
    struct queue_model *queue;
    struct consumer_style style;
    uint32_t pause_ms;
    bool group_gone;
    uint32_t in_flight;                      /* fetches */
    uint64_t turn;                           /* only the latest timer counts */
    uint64_t served_ticks[MODEL_PARTITIONS]; /* when the last take that got messages was made */
};

enum fetch_kind {
    FETCH_TAKE,
    FETCH_PEEK,
    FETCH_FIND,
    FETCH_BLOCKED,
};

struct consumer_fetch {
    struct caller caller;
    struct consumer *consumer;
    uint32_t partition;
    uint32_t max_count;
    uint32_t lease_ms;
    enum fetch_kind kind;
    struct selection selection; /* of a find */
    struct asking askings[MODEL_PARTITIONS];
};

struct settlement {
    struct caller caller;
    struct consumer *consumer;
    Wire__Settle__Action action;
    uint32_t lease_ms;
    uint64_t sent_tick;
    uint32_t duration_ms;
    size_t count;
    struct model_delivery *deliveries[MOST_TAKEN];
};

static bool draining(const struct world *world)
{
    return world->workload->phase != WORKLOAD_MIXED;
}

/* Whether the client's death or sleep, or a loss of disks, explains that a call has failed. */
static bool outcome_lost(const struct consumer *consumer, const struct client_result *result,
                         uint64_t asked_tick)
{
    return (result->status == SHARDQ_OUTCOME_UNKNOWN && client_excused(consumer->client)) ||
           (result->status != SHARDQ_OK && asked_tick < consumer->queue->loss_over_tick);
}

/* ---- Settling */

static void plan_settlement(struct world *world, const struct settlement *held);

static void note_reasons(struct world *world, const struct settlement *settlement,
                         const Wire__Response *response, const bool *stale)
{
    for (size_t i = 0; i < response->n_warnings; i++) {
        if (!strstr(response->warnings[i], "upgrade finalize"))
            continue;
        REQUIRE(world, world->shape.upgrades, "a new cluster drops a nack's reason");
        world->counters->reasons_dropped++;
        return;
    }
    /* An attempt whose answer was lost may have run in the first format, and begun the delay. The
     * next one then has nothing to do. */
    if (world->shape.upgrades && settlement->duration_ms)
        return;
    for (size_t i = 0; i < settlement->count; i++)
        if (!stale[i])
            reasons_kept(world, settlement->deliveries[i]);
}

static void settlement_finished(struct world *world, struct caller *caller,
                                const struct client_result *result)
{
    struct settlement *settlement = (struct settlement *)caller;
    /* A nack whose answer was lost may have made its own receipt stale. */
    bool doubtful = settlement->action == WIRE__SETTLE__ACTION__NACK &&
                    result->status == SHARDQ_OUTCOME_UNKNOWN;
    if (!doubtful && !workload_excuses(settlement->consumer->queue, result) &&
        !outcome_lost(settlement->consumer, result, settlement->sent_tick)) {
        REQUIRE_OK(world, result, "a settle");
        const Wire__Settled *settled = result->answers->response->settled;
        bool stale[MOST_TAKEN] = {0};
        for (size_t i = 0; i < settled->n_stale_indexes; i++)
            stale[settled->stale_indexes[i] % MOST_TAKEN] = true;
        for (size_t i = 0; i < settlement->count; i++)
            model_settled(world, settlement->deliveries[i], settlement->action, stale[i],
                          tick_us(settlement->sent_tick) + settlement->duration_ms * MS);
        if (settlement->action == WIRE__SETTLE__ACTION__NACK)
            note_reasons(world, settlement, result->answers->response, stale);
        if (settlement->action == WIRE__SETTLE__ACTION__EXTEND)
            plan_settlement(world, settlement);
    }
    world->workload->open_calls--;
    free(settlement);
}

static void settlement_due(struct world *world, const struct event *event)
{
    struct settlement *settlement = event->payload;
    const struct partition_model *partition = settlement->deliveries[0]->partition;
    uint64_t seqs[MOST_TAKEN], ids[MOST_TAKEN];
    for (size_t i = 0; i < settlement->count; i++) {
        seqs[i] = settlement->deliveries[i]->seq;
        ids[i] = settlement->deliveries[i]->id;
        model_settling(world, settlement->deliveries[i], settlement->action);
    }
    Wire__Settle settle = WIRE__SETTLE__INIT;
    settle.action = settlement->action;
    if (settle.action == WIRE__SETTLE__ACTION__EXTEND)
        settle.duration_ms = settlement->lease_ms;
    if (settle.action == WIRE__SETTLE__ACTION__NACK) {
        settle.duration_ms = ONE_OF(world, 0, 0, world_has(world, FEATURE_DELAYS) ? 600 : 100);
        settle.reason = reasons_choose(world, settlement->deliveries, settlement->count);
    }
    settle.group_id = settlement->deliveries[0]->group_id;
    settle.n_seqs = settle.n_deliveries = settlement->count;
    settle.seqs = seqs;
    settle.deliveries = ids;
    Wire__Request request = REQUEST(SETTLE, settle, &settle);
    request.partition = partition->queue->id + partition->index;
    settlement->sent_tick = world_tick(world);
    settlement->duration_ms = settle.duration_ms;
    client_start(settlement->consumer->client, &settlement->caller, &request,
                 partition->queue->name, ANY_PARTITION);
}

static bool poisonous(const struct model_delivery *delivery)
{
    return delivery->partition->queue->settings.max_deliveries &&
           delivery->message->index % POISON_EVERY == 0;
}

/* Decides what to do with each leased message, and when. */
static void plan_settlement(struct world *world, const struct settlement *held)
{
    enum {
        ACK,
        NACK,
        EXTEND,
        LAPSE
    };
    struct settlement plans[LAPSE + 1] = {0};
    uint32_t choice = ACK;
    for (size_t i = 0; i < held->count; i++) {
        if (!draining(world) && (i == 0 || world_chance(world, 200)))
            choice = ONE_OF(world, ACK, ACK, ACK, ACK, ACK, NACK, EXTEND, LAPSE);
        struct settlement *plan =
            &plans[choice == ACK && poisonous(held->deliveries[i]) ? NACK : choice];
        plan->deliveries[plan->count++] = held->deliveries[i];
    }
    for (int action = ACK; action < LAPSE; action++) {
        if (!plans[action].count)
            continue;
        struct settlement *plan = memory_copy(&plans[action], sizeof(*plan));
        plan->caller.finished = settlement_finished;
        plan->consumer = held->consumer;
        plan->action = (Wire__Settle__Action)action;
        plan->lease_ms = held->lease_ms;
        uint64_t longest_ms = draining(world) ? 0 : ONE_OF(world, 1, 1, 30, 3 * held->lease_ms);
        world->workload->open_calls++;
        workload_after(world, world_between(world, 0, longest_ms * MS),
                       (struct event){.run = settlement_due, .payload = plan});
    }
}

/* ---- Taking and peeking */

static void turn_due(struct world *world, const struct event *event);

static void pause_for(struct world *world, struct consumer *consumer, uint64_t pause_us)
{
    workload_after(
        world, pause_us,
        (struct event){.run = turn_due, .subject = consumer, .number = ++consumer->turn});
}

static void end_fetch(struct world *world, struct consumer_fetch *fetch, bool fruitful)
{
    struct consumer *consumer = fetch->consumer;
    uint64_t pause_ms = consumer->pause_ms * (fruitful ? 1 : 4);
    if (consumer->style.for_pages && paging_lack(world))
        pause_ms = fruitful ? 5 : 40;
    if (draining(world))
        pause_ms = fruitful ? 0 : 100;
    if (--consumer->in_flight == 0)
        pause_for(world, consumer, world_between(world, 0, pause_ms * MS));
    world->workload->open_calls--;
    free(fetch);
}

static struct asking answered(struct world *world, const struct consumer_fetch *fetch,
                              uint32_t partition, const struct client_result *result)
{
    struct asking asking = fetch->askings[partition];
    struct queue_model *queue =
        workload_answering(world, fetch->consumer->queue, result, asking.tick);
    asking.partition = &queue->partitions[partition];
    return asking;
}

static bool fetch_excused(const struct consumer_fetch *fetch, const struct client_result *result)
{
    const struct consumer *consumer = fetch->consumer;
    return workload_excuses(consumer->queue, result) ||
           outcome_lost(consumer, result, fetch->askings[0].tick) ||
           ((result->status == SHARDQ_NO_GROUP || result->status == SHARDQ_OUTCOME_UNKNOWN) &&
            eras_group_deleting(consumer->queue, consumer->style.group));
}

/* A recovery may forget sessions. A consumer learns that only when it next takes from the
 * partition, which may be long afterwards. */
static bool session_may_predate_loss(const struct consumer_fetch *fetch)
{
    const struct consumer *consumer = fetch->consumer;
    for (uint32_t i = 0; i < consumer->queue->settings.partitions; i++)
        if ((fetch->partition == i || fetch->partition == ANY_PARTITION) &&
            consumer->served_ticks[i] < consumer->queue->loss_over_tick)
            return true;
    return false;
}

static void note_unseen_take(struct world *world, const struct consumer_fetch *fetch)
{
    for (uint32_t i = 0; i < fetch->consumer->queue->settings.partitions; i++)
        if (fetch->partition == i || fetch->partition == ANY_PARTITION)
            removal_add_unseen_take(world, &fetch->askings[i], fetch->lease_ms, fetch->max_count);
    world->counters->takes_unknown++;
}

static void take_finished(struct world *world, struct caller *caller,
                          const struct client_result *result)
{
    struct consumer_fetch *fetch = (struct consumer_fetch *)caller;
    struct consumer *consumer = fetch->consumer;
    bool forgotten = result->status == SHARDQ_OUTCOME_UNKNOWN && session_may_predate_loss(fetch);
    if (!forgotten && !fetch_excused(fetch, result))
        REQUIRE_OK(world, result, "a take");
    if (forgotten || outcome_lost(consumer, result, fetch->askings[0].tick))
        note_unseen_take(world, fetch);
    if (result->answers) {
        consumer->served_ticks[result->answers->partition] = fetch->askings[0].tick;
        const Wire__Messages *messages = result->answers->response->messages;
        struct settlement held = {
            .consumer = consumer, .lease_ms = fetch->lease_ms, .count = messages->n_seq_steps};
        model_taken(world, answered(world, fetch, result->answers->partition, result),
                    fetch->lease_ms, messages, held.deliveries);
        if (fetch->lease_ms)
            plan_settlement(world, &held);
    } else if (result->status == SHARDQ_OK && !consumer->style.chained) {
        for (uint32_t i = 0; i < consumer->queue->settings.partitions; i++)
            if (fetch->partition == i || fetch->partition == ANY_PARTITION)
                model_found_empty(world, answered(world, fetch, i, result));
    }
    consumer->group_gone |= result->status == SHARDQ_NO_GROUP;
    end_fetch(world, fetch, result->answers);
}

static void note_look(struct world *world, const struct consumer_fetch *fetch, struct asking asking,
                      const Wire__Response *response)
{
    if (fetch->kind == FETCH_PEEK)
        model_peeked(world, asking, fetch->max_count, response->messages);
    else if (fetch->kind == FETCH_FIND)
        model_found(world, asking, &fetch->selection, response->messages);
    else
        reasons_blocked(world, asking, response->blocked);
}

static void look_finished(struct world *world, struct caller *caller,
                          const struct client_result *result)
{
    struct consumer_fetch *fetch = (struct consumer_fetch *)caller;
    if (fetch->kind == FETCH_FIND && world->shape.upgrades &&
        result->status == SHARDQ_UNSUPPORTED) {
        world->counters->finds_refused++;
    } else if (!fetch_excused(fetch, result)) {
        REQUIRE_OK(world, result, "a peek, a find or a list of blocked keys");
        for (const struct client_answer *answer = result->answers; answer; answer = answer->next)
            note_look(world, fetch, answered(world, fetch, answer->partition, result),
                      answer->response);
    }
    end_fetch(world, fetch, false);
}

static void start_fetch(struct world *world, struct consumer *consumer, enum fetch_kind kind,
                        uint32_t partition)
{
    struct queue_model *queue = consumer->queue;
    struct consumer_fetch *fetch = NEW(struct consumer_fetch);
    fetch->caller.finished = kind == FETCH_TAKE ? take_finished : look_finished;
    fetch->kind = kind;
    fetch->consumer = consumer;
    fetch->partition = partition;
    fetch->max_count = draining(world) ? MOST_TAKEN : ONE_OF(world, 1, 3, 6, MOST_TAKEN);
    if (world_chance(world, consumer->style.lease_permille))
        fetch->lease_ms = consumer->style.for_pages ? 150 : ONE_OF(world, 150, 400);
    for (uint32_t i = 0; i < queue->settings.partitions; i++)
        fetch->askings[i] = model_ask(world, &queue->partitions[i], consumer->style.group);

    Wire__Peek peek = WIRE__PEEK__INIT;
    peek.max_count = fetch->max_count;
    if (kind == FETCH_FIND)
        fetch->selection = selection_for_find(world, queue);
    Wire__Selector selector = selection_on_wire(&fetch->selection);
    Wire__Find find = WIRE__FIND__INIT;
    find.selector = &selector;
    find.max_count = fetch->max_count;
    Wire__ListBlocked list = WIRE__LIST_BLOCKED__INIT;
    list.max_count = fetch->max_count;
    list.worst_first = true;
    Wire__Take take = WIRE__TAKE__INIT;
    take.max_count = fetch->max_count;
    take.wait_ms = consumer->style.chained || draining(world) ? 0 : ONE_OF(world, 0, 50, 300);
    take.lease = fetch->lease_ms > 0;
    take.lease_ms = fetch->lease_ms;
    take.chained = consumer->style.chained;
    take.allows_body_parts = ONE_OF(world, false, true);
    const Wire__Request requests[] = {
        [FETCH_TAKE] = REQUEST(TAKE, take, &take),
        [FETCH_PEEK] = REQUEST(PEEK, peek, &peek),
        [FETCH_FIND] = REQUEST(FIND, find, &find),
        [FETCH_BLOCKED] = REQUEST(LIST_BLOCKED, list_blocked, &list),
    };
    Wire__Request request = requests[kind];
    request.group = binary_of_text(consumer->style.group ? SECOND_GROUP : "");
    consumer->in_flight++;
    world->workload->open_calls++;
    client_start(consumer->client, &fetch->caller, &request, queue->name, fetch->partition);
}

static void turn_due(struct world *world, const struct event *event)
{
    struct consumer *consumer = event->subject;
    if (event->number != consumer->turn || world->workload->phase == WORKLOAD_ENDING ||
        consumer->group_gone)
        return;
    uint32_t partition = ONE_OF(world, 0, consumer->queue->settings.partitions - 1, ANY_PARTITION);
    if (!draining(world) && (consumer->style.lazy || world_chance(world, 200))) {
        start_fetch(world, consumer,
                    ONE_OF(world, FETCH_PEEK, FETCH_PEEK, FETCH_FIND,
                           consumer->queue->leased ? FETCH_BLOCKED : FETCH_PEEK),
                    partition);
        return;
    }
    for (int i = 0; i < (consumer->style.chained ? PIPELINE_DEPTH : 1); i++)
        start_fetch(world, consumer, FETCH_TAKE, partition);
}

void consumer_take_last(struct world *world, struct consumer *consumer)
{
    for (uint32_t i = 0; i < consumer->queue->settings.partitions; i++)
        start_fetch(world, consumer, FETCH_TAKE, i);
}

void consumer_wake(struct world *world, struct consumer *consumer)
{
    if (!consumer->in_flight)
        pause_for(world, consumer, world_between(world, 0, world->shape.disk_us));
}

struct consumer *consumer_create(struct world *world, struct client *client,
                                 struct queue_model *queue, struct consumer_style style)
{
    struct consumer *consumer = NEW(struct consumer);
    *consumer = (struct consumer){.client = client, .queue = queue, .style = style};
    consumer->pause_ms =
        style.lazy || style.chained || style.for_pages ? 400 : ONE_OF(world, 60, 150, 400);
    consumer_wake(world, consumer);
    return consumer;
}

void consumer_destroy(struct consumer *consumer)
{
    free(consumer);
}
