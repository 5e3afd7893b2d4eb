#include "tests/sim/mirroring.h"

#include "tests/sim/admin.h"
#include "tests/sim/copy_model.h"
#include "tests/sim/history.h"
#include "tests/sim/mirror_process.h"
#include "tests/sim/switchover.h"
#include "tests/sim/workload.h"

#include <stdio.h>

enum {
    LAST_CALLS_US = 200000, /* for what a mirror has sent before it stopped */
};

struct mirroring {
    struct caller caller; /* of a deletion under the faults */
    VECTOR(char *) names; /* without the dead-letter queues, which a mirror adds by itself */
    VECTOR(const struct queue_model *) queues;
    VECTOR(struct mirror_process *) processes;
    struct switchover *switchover;
};

struct copy_name {
    char text[32];
};

static struct copy_name copy_of(const char *queue)
{
    struct copy_name name;
    snprintf(name.text, sizeof(name.text), COPY_PREFIX "%s", queue);
    return name;
}

void mirroring_create(struct world *world)
{
    history_create(world);
    world->mirroring = NEW(struct mirroring);
    if (world->shape.ending)
        world->mirroring->switchover = switchover_create(world);
    world->counters->mirrored_seeds++;
}

static void deleted(struct world *world, struct caller *caller, const struct client_result *result)
{
    (void)caller;
    if (result->status != SHARDQ_NO_QUEUE)
        REQUIRE_OK(world, result, "the deletion of a copy");
    world->counters->copies_begun_anew += result->status == SHARDQ_OK;
    world->workload->open_calls--;
}

/* An operator may have a copy start anew at any time, while the mirrors still work on the old one.
 */
static void deletion_due(struct world *world, const struct event *event)
{
    struct mirroring *self = event->subject;
    struct copy_name name =
        copy_of(self->queues.items[world_between(world, 0, self->queues.count - 1)]->name);
    Wire__DeleteQueue deletion = WIRE__DELETE_QUEUE__INIT;
    deletion.name = binary_of_text(name.text);
    self->caller.finished = deleted;
    world->workload->open_calls++;
    client_start(admin_client(world), &self->caller,
                 &REQUEST(DELETE_QUEUE, delete_queue, &deletion), name.text, ANY_PARTITION);
}

void mirroring_begin(struct world *world)
{
    struct mirroring *self = world->mirroring;
    VECTOR_EACH (queue, &world->workload->queues) {
        /* The paged queue has far more messages than the others. */
        bool is_paged =
            world->workload->paged_queue_beside && queue == &VECTOR_LAST(&world->workload->queues);
        if (is_paged && !world_chance(world, 250))
            continue;
        VECTOR_PUSH(&self->queues, *queue);
        if (!(*queue)->source)
            VECTOR_PUSH(&self->names, (char *)(*queue)->name);
    }
    if (self->switchover) {
        VECTOR_PUSH(&self->names, (char *)ORDERS);
        switchover_begin(world, self->switchover);
    }
    for (uint32_t i = 0; i < world->shape.mirrors; i++)
        VECTOR_PUSH(&self->processes,
                    mirror_process_create(world, self->names.items, self->names.count));
    /* The outcome of a call that spans a suspension is unknown. */
    if (world_chance(world, 300) && !world_has(world, FEATURE_SESSION_EXPIRY))
        workload_after(world, world_between(world, 0, world->shape.faults_ms * MS),
                       (struct event){.run = deletion_due, .subject = self});
}

/* ---- Catching up */

/* NULL if there is no such queue. */
static const struct client_result *call(struct world *world, Wire__Request request,
                                        const char *queue)
{
    const struct client_result *result = client_await(admin_client(world), &request, queue);
    if (result->status == SHARDQ_NO_QUEUE)
        return NULL;
    REQUIRE_OK(world, result, "a call of the mirrors' operator");
    return result;
}

static const struct client_result *describe(struct world *world, const char *queue)
{
    return call(world, REQUEST(DESCRIBE, describe, &(Wire__Empty)WIRE__EMPTY__INIT), queue);
}

static void delete_queue(struct world *world, const char *queue)
{
    Wire__DeleteQueue deletion = WIRE__DELETE_QUEUE__INIT;
    deletion.name = binary_of_text(queue);
    call(world, REQUEST(DELETE_QUEUE, delete_queue, &deletion), queue);
}

static void begin_anew(struct world *world, const char *copy)
{
    VECTOR_EACH (process, &world->mirroring->processes)
        mirror_process_keep_all(*process);
    delete_queue(world, copy);
    world->counters->copies_begun_anew++;
}

static bool copy_is_level(struct world *world, const char *copy)
{
    const struct client_result *result = describe(world, copy);
    bool level = result;
    for (const struct client_answer *answer = result ? result->answers : NULL; answer;
         answer = answer->next) {
        const Wire__CopyState *state = answer->response->partition->copy;
        if (state->broken) {
            begin_anew(world, copy);
            return false;
        }
        level &= state->whole && !state->lag_messages &&
                 copy_model_level(world, result->queue_id + answer->partition);
    }
    return level;
}

static bool source_sees_no_lag(struct world *world, const char *queue)
{
    for (const struct client_answer *answer = describe(world, queue)->answers; answer;
         answer = answer->next) {
        const Wire__PartitionState *state = answer->response->partition;
        if (state->n_mirrors != 1 || state->mirrors[0]->broken || state->mirrors[0]->lag_messages ||
            state->mirrors[0]->lag_ms)
            return false;
    }
    return true;
}

/* The queue that comes and goes has the copy of an earlier one, which follows no more. */
const char *mirroring_find_lag(struct world *world)
{
    const struct mirroring *self = world->mirroring;
    const char *lagging = self->switchover && !switchover_over(self->switchover) ? ORDERS : NULL;
    VECTOR_EACH (queue, &self->queues) {
        const char *name = (*queue)->name;
        if (!(*queue)->by_name &&
            !(copy_is_level(world, copy_of(name).text) && source_sees_no_lag(world, name)))
            lagging = name;
    }
    return lagging;
}

/* ---- The end */

void mirroring_end(struct world *world)
{
    struct mirroring *self = world->mirroring;
    if (self->switchover)
        switchover_audit(world, self->switchover);
    VECTOR_EACH (process, &self->processes)
        mirror_process_destroy(*process);
    /* This voids the faults that were planned for them. */
    world->hosts[HOST_WORKLOAD].life++;
    history_destroy(world);
    world_run_for(world, LAST_CALLS_US);
    VECTOR_EACH (queue, &self->queues) {
        delete_queue(world, copy_of((*queue)->name).text);
        call(world, REQUEST(UNMIRROR, unmirror, &(Wire__Unmirror)WIRE__UNMIRROR__INIT),
             (*queue)->name);
        world->counters->copies_level += !(*queue)->by_name;
    }
    if (self->switchover) {
        switchover_destroy(self->switchover);
        static const char *const names[] = {ORDERS, FAILED_ORDERS, COPY_PREFIX ORDERS,
                                            COPY_PREFIX FAILED_ORDERS};
        for (size_t i = 0; i < COUNT_OF(names); i++)
            delete_queue(world, names[i]);
    }
    VECTOR_FREE(&self->names);
    VECTOR_FREE(&self->queues);
    VECTOR_FREE(&self->processes);
    free(self);
    world->mirroring = NULL;
}
