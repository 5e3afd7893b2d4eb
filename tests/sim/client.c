#include "tests/sim/client.h"

#include "base/random.h"
#include "base/ranges.h"
#include "tests/sim/machine.h"
#include "tests/sim/network.h"

#include <stdio.h>

enum {
    TIMEOUT_MS = 25000, /* far beyond the end of any run's faults */
};

struct client {
    struct world *world;
    int host;
    struct client_session *session;
    uint64_t step_due_us;
    struct client_call *awaited;
    VECTOR(struct caller *) callers; /* of the open calls, oldest first */
    bool dying;
    bool was_suspended;
    bool counts_updates;
    uint64_t updates_sent;
    void (*stepped)(void *context);
    void *borrower;
};

/* A call that is given to a frozen client begins when that thaws. */
uint64_t client_now_ms(const struct client *client)
{
    const struct world *world = client->world;
    return 1 + greater(world->now_us, world->hosts[client->host].frozen_until_us) / MS;
}

static void step_due(struct world *world, const struct event *event);

static void step_at(struct client *client, uint64_t due_us)
{
    struct world *world = client->world;
    if (due_us >= client->step_due_us)
        return;
    client->step_due_us = due_us;
    world_send(world, HOST_NONE, client->host, due_us > world->now_us ? due_us - world->now_us : 0,
               (struct event){.run = step_due, .subject = client, .number = due_us});
}

static void finish(struct client *client, struct caller *caller, const struct client_result *result)
{
    size_t index = 0;
    while (client->callers.items[index] != caller)
        index++;
    VECTOR_REMOVE(&client->callers, index, 1);
    client->world->counters->calls_outliving_sessions +=
        client->was_suspended && result->status == SHARDQ_OUTCOME_UNKNOWN;
    caller->finished(client->world, caller, result);
}

static void step_due(struct world *world, const struct event *event)
{
    struct client *client = event->subject;
    if (event->number != client->step_due_us)
        return;
    client->step_due_us = NEVER;
    uint64_t deadline_ms = client_session_step(client->session, client_now_ms(client));
    if (deadline_ms != NEVER)
        step_at(client, (deadline_ms - 1) * MS);
    for (struct client_call *call; (call = client_session_finished(client->session));) {
        const struct client_result *result = client_call_result(call);
        struct caller *caller = result->tag;
        if (result->status != SHARDQ_OK)
            TRACE(world, "%s has a call end as \"%s\": %s", world->hosts[client->host].name,
                  shardq_status_text(result->status), result->error);
        if (caller) {
            finish(client, caller, result);
            client_call_free(call);
        } else if (client->stepped) {
            client->stepped(client->borrower);
        }
    }
}

static void frame_received(void *context, uint64_t connection, struct slice message,
                           struct payload *payload)
{
    struct client *client = context;
    client_session_frame(client->session, client_now_ms(client), connection, message, payload);
    step_at(client, client->world->now_us);
}

static void connection_closed(void *context, uint64_t connection)
{
    struct client *client = context;
    client_session_closed(client->session, client_now_ms(client), connection, "Connection reset");
    step_at(client, client->world->now_us);
}

static uint64_t io_dial(void *context, const char *address)
{
    const struct client *client = context;
    return network_dial(client->world, client->host, address);
}

static void io_send(void *context, uint64_t connection, struct frame *frame)
{
    struct client *client = context;
    if (client->counts_updates) {
        struct arena arena = {0};
        struct slice message = network_message_of(frame);
        const Wire__Request *request =
            arena_decode(&arena, &wire__request__descriptor, message.data, message.size);
        client->updates_sent += request->op_case == WIRE__REQUEST__OP_UPDATE_QUEUE ||
                                request->op_case == WIRE__REQUEST__OP_PAUSE_GROUP;
        arena_free(&arena);
    }
    network_send(client->world, connection, frame);
}

static void io_close(void *context, uint64_t connection)
{
    const struct client *client = context;
    network_close(client->world, connection);
}

static void start_process(struct client *client)
{
    struct world *world = client->world;
    const char *name = world->hosts[client->host].name;
    client->step_due_us = NEVER;

    /* Every address, since all the first nodes may be drained. One that runs comes first. */
    const char *addresses[MAX_MACHINES];
    size_t count = world->shape.standalone ? 1 : MAX_MACHINES;
    size_t first = world_between(world, 0, world->shape.nodes - 1);
    for (size_t i = 0; i < count; i++)
        addresses[i] = world->machines[(first + i) % count]->address;
    struct client_config config = {addresses, count, name, TIMEOUT_MS, random_next(&world->random)};
    struct client_io io = {client, io_dial, io_send, io_close};
    network_attach(world, client->host,
                   (struct frame_receiver){client, frame_received, connection_closed});
    client->session = memory_must(client_session_create(&config, &io));
}

struct client *client_create(struct world *world, const char *role)
{
    struct client *client = NEW(struct client);
    *client = (struct client){.world = world, .host = HOST_FIRST_CLIENT};
    while (world->hosts[client->host].name[0])
        client->host++;
    char *name = world->hosts[client->host].name;
    snprintf(name, sizeof(world->hosts->name), "%s%d", role, client->host - HOST_FIRST_CLIENT);
    start_process(client);
    return client;
}

void client_destroy(struct client *client)
{
    client_session_destroy(client->session);
    client->world->hosts[client->host].life++;
    VECTOR_FREE(&client->callers);
    free(client);
}

void client_set_timeout(struct client *client, uint32_t timeout_ms)
{
    client_session_set_timeout(client->session, timeout_ms ? timeout_ms : TIMEOUT_MS);
}

void client_kill(struct client *client)
{
    struct world *world = client->world;
    TRACE(world, "%s is killed", world->hosts[client->host].name);
    world->counters->clients_killed++;
    /* With its connections gone first, the session's farewells reach nobody. */
    network_detach(world, client->host, ONE_OF(world, 0, 0, 500) * MS);
    client_session_destroy(client->session);
    world->hosts[client->host].life++;
    start_process(client);
    client->dying = true;
    struct client_result result = {.status = SHARDQ_OUTCOME_UNKNOWN, .error = "it was killed"};
    for (size_t open = client->callers.count; open > 0; open--)
        finish(client, client->callers.items[0], &result);
    client->dying = false;
}

bool client_excused(const struct client *client)
{
    return client->dying || client->was_suspended;
}

void client_note_suspension(struct client *client)
{
    struct world *world = client->world;
    client->was_suspended = true;
    /* It wakes with the nodes or after them, and the answers on their way to it may be lost. */
    world->hosts[client->host].frozen_until_us += ONE_OF(world, 0, 20, 500) * MS;
    network_reset(world, client->host, ONE_OF(world, 0, 1000, 1000));
}

uint64_t client_updates_sent(struct client *client)
{
    client->counts_updates = true;
    return client->updates_sent;
}

struct client_session *client_lend(struct client *client, void (*stepped)(void *context),
                                   void *context)
{
    client->stepped = stepped;
    client->borrower = context;
    return client->session;
}

void client_wake(struct client *client)
{
    step_at(client, client->world->now_us);
}

int client_host(const struct client *client)
{
    return client->host;
}

static struct client_call *start(struct client *client, struct client_request request)
{
    client_wake(client);
    return memory_must(client_call_start(client->session, client_now_ms(client), &request));
}

void client_start(struct client *client, struct caller *caller, const Wire__Request *request,
                  const char *queue, uint32_t partition)
{
    VECTOR_PUSH(&client->callers, caller);
    /* With one answer, a take ends as soon as it has messages: the model hears of them at once. */
    start(client, (struct client_request){.request = request,
                                          .queue = queue,
                                          .tag = caller,
                                          .pinned = partition != ANY_PARTITION,
                                          .partition = partition,
                                          .one_answer = true});
}

const struct client_result *client_await(struct client *client, const Wire__Request *request,
                                         const char *queue)
{
    return client_await_partition(client, request, queue, ANY_PARTITION);
}

const struct client_result *client_await_partition(struct client *client,
                                                   const Wire__Request *request, const char *queue,
                                                   uint32_t partition)
{
    client_call_free(client->awaited);
    client->awaited = start(client, (struct client_request){.request = request,
                                                            .queue = queue,
                                                            .pinned = partition != ANY_PARTITION,
                                                            .partition = partition});
    while (!client_call_result(client->awaited))
        world_run_next(client->world);
    return client_call_result(client->awaited);
}
