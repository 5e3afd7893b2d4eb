#include "tests/sim/switchover.h"

#include "proto/copies.h"
#include "tests/sim/mirror_process.h"
#include "tests/sim/workload.h"

enum {
    COPIES = 2,
    PAUSE_US = 50000,
    DRAIN_TIMEOUT_US = 30000000,
};

static const char *const copy_names[COPIES] = {COPY_PREFIX ORDERS, COPY_PREFIX FAILED_ORDERS};

struct promotion {
    uint64_t id; /* 0 until the copy is there */
    bool whole;
    bool promoted;
    uint32_t attempt;
};

/* The operator turns to each copy in turn. It describes it, and then asks for the next state. */
struct switchover {
    struct caller caller;
    struct client *client;
    struct orders orders;
    struct promotion promotions[COPIES];
    size_t turn;
    uint32_t drain_ms;
    bool calling_off;
    bool given_up;
};

static bool is_planned(const struct world *world)
{
    return world->shape.ending == ENDING_PLANNED;
}

/* ---- The operator */

static void turn_due(struct world *world, const struct event *event);

static void pass_turn(struct world *world, struct switchover *self)
{
    bool promoted = self->promotions[0].promoted && self->promotions[1].promoted;
    self->orders.stopped = promoted || self->given_up;
    world->counters->switches_under_faults += promoted && world_faulty(world);
    if (!self->promotions[!self->turn].promoted)
        self->turn = !self->turn;
    if (!self->orders.stopped)
        workload_after(world, world_between(world, 0, 2 * (uint64_t)PAUSE_US),
                       (struct event){.run = turn_due, .subject = self});
}

static void moved(struct world *world, struct caller *caller, const struct client_result *result)
{
    struct switchover *self = (struct switchover *)caller;
    struct promotion *promotion = &self->promotions[self->turn];
    REQUIRE_OK(world, result, "a promotion");
    const Wire__Queue *queue = result->answers->response->queue;
    promotion->promoted = !queue_is_copy(queue);
    if (queue->copy->state == WIRE__COPY__STATE__FOLLOWING) {
        REQUIRE(world, self->calling_off, "%s does not begin its switch", copy_names[self->turn]);
        promotion->attempt++;
        world->counters->switches_called_off++;
    }
    pass_turn(world, self);
}

static void promote(struct world *world, struct switchover *self)
{
    const struct promotion *promotion = &self->promotions[self->turn];
    self->calling_off = is_planned(world) && world_faulty(world) && world_chance(world, 100);
    Wire__Promote asked = WIRE__PROMOTE__INIT;
    asked.name = binary_of_text(copy_names[self->turn]);
    asked.id = promotion->id;
    asked.state = !is_planned(world)  ? WIRE__COPY__STATE__FORCED
                  : self->calling_off ? WIRE__COPY__STATE__FOLLOWING
                                      : WIRE__COPY__STATE__ASKED;
    asked.attempt = promotion->attempt + 1;
    asked.drain_ms = self->drain_ms;
    self->caller.finished = moved;
    client_start(self->client, &self->caller, &REQUEST(PROMOTE, promote, &asked), NULL,
                 ANY_PARTITION);
}

static void described(struct world *world, struct caller *caller,
                      const struct client_result *result)
{
    struct switchover *self = (struct switchover *)caller;
    struct promotion *promotion = &self->promotions[self->turn];
    if (result->status != SHARDQ_NO_QUEUE) {
        REQUIRE_OK(world, result, "describing a copy");
        promotion->id = result->queue_id;
        promotion->whole = true;
    }
    for (const struct client_answer *answer = result->answers; answer; answer = answer->next) {
        promotion->whole &= answer->response->partition->copy->whole;
        self->given_up |= answer->response->partition->copy->broken != 0;
    }
    bool ready = is_planned(world) ? self->promotions[0].id && self->promotions[1].id
                                   : self->promotions[0].whole && self->promotions[1].whole;
    (ready && !self->given_up ? promote : pass_turn)(world, self);
}

static void turn_due(struct world *world, const struct event *event)
{
    (void)world;
    struct switchover *self = event->subject;
    self->caller.finished = described;
    client_start(self->client, &self->caller,
                 &REQUEST(DESCRIBE, describe, &(Wire__Empty)WIRE__EMPTY__INIT),
                 copy_names[self->turn], ANY_PARTITION);
}

struct switchover *switchover_create(struct world *world)
{
    struct switchover *self = NEW(struct switchover);
    self->client = client_create(world, "promoter");
    self->turn = world_between(world, 0, COPIES - 1);
    self->drain_ms = ONE_OF(world, 0, 100, 5000);
    orders_create(world, &self->orders);
    return self;
}

void switchover_begin(struct world *world, struct switchover *self)
{
    uint64_t faults_us = world->shape.faults_ms * MS;
    orders_begin(world, &self->orders);
    workload_after(world, world_between(world, faults_us / 4, faults_us * 3 / 4),
                   (struct event){.run = turn_due, .subject = self});
}

void switchover_destroy(struct switchover *self)
{
    client_destroy(self->orders.client);
    client_destroy(self->client);
    free(self);
}

bool switchover_over(const struct switchover *self)
{
    return self->orders.stopped && !self->orders.open_calls;
}

/* ---- The audit */

/* What the new site has. */
struct findings {
    uint64_t tails[MODEL_PARTITIONS]; /* of the orders' copy, when it was promoted */
    uint32_t deliveries[MOST_ORDERS];
};

static const struct client_result *call(struct world *world, struct switchover *self,
                                        Wire__Request request, const char *queue)
{
    const struct client_result *result = client_await(self->client, &request, queue);
    REQUIRE_OK(world, result, "a call on a promoted copy");
    return result;
}

static const struct client_answer *describe(struct world *world, struct switchover *self,
                                            const char *queue)
{
    return call(world, self, REQUEST(DESCRIBE, describe, &(Wire__Empty)WIRE__EMPTY__INIT), queue)
        ->answers;
}

static bool take_all(struct world *world, struct switchover *self, const char *queue,
                     struct findings *findings)
{
    Wire__Take take = WIRE__TAKE__INIT;
    take.max_count = MOST_ORDERS;
    const struct client_answer *answer =
        call(world, self, REQUEST(TAKE, take, &take), queue)->answers;
    for (; answer; answer = answer->next)
        for (size_t i = 0; i < answer->response->messages->n_seq_steps; i++)
            findings->deliveries[orders_index_at(answer->response->messages, i)]++;
    for (answer = describe(world, self, queue); answer; answer = answer->next)
        if (answer->response->partition->groups[0]->depth)
            return false;
    return true;
}

/* Dead letters go on moving from the first copy to the second. */
static void drain(struct world *world, struct switchover *self, struct findings *findings)
{
    uint64_t limit_us = world->now_us + DRAIN_TIMEOUT_US;
    for (size_t i = 0; i < COPIES; i++) {
        while (!take_all(world, self, copy_names[i], findings)) {
            REQUIRE(world, world->now_us < limit_us, "%s does not drain", copy_names[i]);
            world_run_for(world, PAUSE_US);
        }
    }
}

static bool was_copied(const struct order *order, const struct findings *findings)
{
    return order->seq && order->seq <= findings->tails[order->partition];
}

static void audit_order(struct world *world, const struct order *order, uint32_t index,
                        const struct findings *findings)
{
    uint32_t deliveries = findings->deliveries[index];
    bool lost = order->seq && !was_copied(order, findings);
    REQUIRE(world, !lost || !is_planned(world), "order %u is lost in a planned switch", index);
    REQUIRE(world, !order->acked || !deliveries || !is_planned(world),
            "order %u was acked, and is delivered again after a planned switch", index);
    REQUIRE(world, !order->refused || !deliveries, "order %u was refused, and is in a copy", index);
    REQUIRE(world, deliveries || order->ack_sent || !was_copied(order, findings),
            "order %u was copied and never acked, and is in neither copy", index);
    REQUIRE(world, deliveries <= COPIES, "order %u is in the copies %u times", index, deliveries);
    world->counters->messages_after_promotion += deliveries;
    world->counters->messages_lost_by_force += lost;
    world->counters->acks_lost_by_force += order->acked && deliveries;
    world->counters->dead_letters_in_both_copies += deliveries == COPIES;
}

/* A producer that is in doubt sends all again. The copy must store just those that it lacks. */
static void audit_dedup_ids(struct world *world, struct switchover *self, uint32_t partition,
                            const struct findings *findings)
{
    uint32_t indexes[MOST_ORDERS];
    size_t count = 0, copied = 0;
    for (uint32_t i = 0; i < self->orders.count; i++)
        if (self->orders.all[i].seq && self->orders.all[i].partition == partition)
            indexes[count++] = i;
    if (!count)
        return;
    struct order_batch parts;
    Wire__Request request = orders_enqueue(&parts, indexes, count);
    const struct client_result *result =
        client_await_partition(self->client, &request, copy_names[0], partition);
    REQUIRE_OK(world, result, "an enqueue on a promoted copy");
    const Wire__Enqueued *enqueued = result->answers->response->enqueued;
    for (size_t i = 0; i < count; i++) {
        const struct order *order = &self->orders.all[indexes[i]];
        if (!was_copied(order, findings))
            continue;
        REQUIRE(world,
                copied < enqueued->n_duplicate_seqs && enqueued->duplicate_indexes[copied] == i &&
                    enqueued->duplicate_seqs[copied] == order->seq,
                "the copy has order %u, and not its dedup id", indexes[i]);
        copied++;
    }
    REQUIRE(world, copied == enqueued->n_duplicate_seqs,
            "the copy has the dedup id of an order that it lacks");
    world->counters->dedup_hits_after_promotion += copied;
}

static void audit_source_refuses(struct world *world, struct switchover *self, uint32_t partition)
{
    struct order_batch parts;
    Wire__Take take = WIRE__TAKE__INIT;
    take.max_count = 1;
    const Wire__Request requests[] = {orders_enqueue(&parts, &self->orders.count, 1),
                                      REQUEST(TAKE, take, &take)};
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        REQUIRE(world,
                strstr(client_await_partition(self->client, &requests[i], ORDERS, partition)->error,
                       "handed over"),
                "a source serves after a planned switch");
}

void switchover_audit(struct world *world, struct switchover *self)
{
    world->counters->switches_given_up += self->given_up;
    if (self->given_up)
        return;
    struct findings findings = {0};
    for (const struct client_answer *answer = describe(world, self, copy_names[0]); answer;
         answer = answer->next)
        findings.tails[answer->partition] = answer->response->partition->copy->tail;
    drain(world, self, &findings);
    for (uint32_t i = 0; i < self->orders.count; i++)
        audit_order(world, &self->orders.all[i], i, &findings);
    for (uint32_t partition = 0; partition < self->orders.partitions; partition++) {
        if (!world->shape.wrong_clocks)
            audit_dedup_ids(world, self, partition, &findings);
        if (is_planned(world))
            audit_source_refuses(world, self, partition);
    }
    ++*(is_planned(world) ? &world->counters->planned_switches
                          : &world->counters->forced_promotions);
}
