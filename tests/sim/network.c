#include "tests/sim/network.h"

#include "proto/client.pb-c.h"
#include "proto/peer.pb-c.h"
#include "tests/sim/printer.h"

#include <stdio.h>

enum {
    SHARED_FROM_BYTES = 200, /* far less than on a real network, as frames are small here */
    FIRST_CONNECTION = 2
};

/* A connection is two ends side by side: the even one dialled. An end's index is its id. */
struct end {
    int host;
    bool open;     /* its process has neither closed it nor been told that it closed */
    bool ending;   /* that news is on its way, and nothing follows it */
    bool dropping; /* what was in flight to it is lost */
    uint64_t frames_received;
    uint64_t last_arrival_us;
};

struct sim_network {
    VECTOR(struct end) ends;
    struct frame_receiver receivers[MAX_HOSTS];
    uint64_t silent_until_us[MAX_HOSTS];
};

void network_create(struct world *world)
{
    world->network = NEW(struct sim_network);
    for (int i = 0; i < FIRST_CONNECTION; i++)
        VECTOR_PUSH(&world->network->ends, (struct end){.host = HOST_NONE});
}

void network_destroy(struct world *world)
{
    VECTOR_FREE(&world->network->ends);
    free(world->network);
}

static struct end *end_of(const struct world *world, uint64_t id)
{
    return &world->network->ends.items[id];
}

static bool dialled(uint64_t id)
{
    return id % 2 == 0;
}

static void trace_frame(const struct world *world, uint64_t id, struct slice message)
{
    const struct end *end = end_of(world, id);
    int from = end_of(world, id ^ 1)->host;
    const ProtobufCMessageDescriptor *type =
        dialled(id) ? &wire__response__descriptor : &wire__request__descriptor;
    if (from < MAX_MACHINES && end->host < MAX_MACHINES && end->frames_received)
        type = &wire__peer_frame__descriptor;
    world_trace(world, "%s > %s #%lu:", world->hosts[from].name, world->hosts[end->host].name,
                id / 2);
    printer_line(type, message);
}

static void frame_arrives(struct world *world, const struct event *event)
{
    struct frame *frame = event->payload;
    struct end *end = end_of(world, event->number);
    struct slice message = network_message_of(frame);
    struct payload *payload = memory_must(frame_into_payload(frame));
    if (end->open && !end->dropping) {
        if (world->tracing)
            trace_frame(world, event->number, message);
        world_record(world, message);
        world->counters->frames++;
        end->frames_received++;
        const struct frame_receiver *receiver = &world->network->receivers[end->host];
        receiver->frame(receiver->context, event->number, message,
                        message.size >= SHARED_FROM_BYTES ? payload : NULL);
    }
    payload_release(payload);
}

static void close_arrives(struct world *world, const struct event *event)
{
    struct end *end = end_of(world, event->number);
    bool known = end->open && (dialled(event->number) || end->frames_received);
    end->open = false;
    if (!known)
        return;
    TRACE(world, "%s sees #%lu close", world->hosts[end->host].name, event->number / 2);
    const struct frame_receiver *receiver = &world->network->receivers[end->host];
    receiver->closed(receiver->context, event->number);
}

/* Sends the event to an end, behind all that is on its way there. */
static void transmit(struct world *world, uint64_t id, uint64_t delay_us, struct event event)
{
    struct end *end = end_of(world, id);
    uint64_t arrival_us = world->now_us + delay_us + world_latency(world, world->shape.network_us);
    if (end->last_arrival_us < arrival_us)
        end->last_arrival_us = arrival_us;
    event.number = id;
    world_send(world, end_of(world, id ^ 1)->host, end->host, end->last_arrival_us - world->now_us,
               event);
}

static void tell_closed(struct world *world, uint64_t id, uint64_t delay_us, bool dropping)
{
    struct end *end = end_of(world, id);
    if (!end->open || end->ending)
        return;
    end->ending = true;
    end->dropping = dropping;
    transmit(world, id, delay_us, (struct event){.run = close_arrives});
}

void network_attach(struct world *world, int host, struct frame_receiver receiver)
{
    world->network->receivers[host] = receiver;
}

void network_detach(struct world *world, int host, uint64_t silence_us)
{
    struct sim_network *network = world->network;
    network->receivers[host] = (struct frame_receiver){0};
    network->silent_until_us[host] = world->now_us + silence_us;
    for (uint64_t id = FIRST_CONNECTION; id < network->ends.count; id++) {
        struct end *end = end_of(world, id);
        if (end->host != host || !end->open)
            continue;
        end->open = false;
        tell_closed(world, id ^ 1, silence_us, world_chance(world, 300));
    }
}

static int resolve(const struct world *world, const char *address)
{
    for (int host = 0; host < MAX_MACHINES; host++) {
        size_t length = strlen(world->hosts[host].name);
        if (strncmp(address, world->hosts[host].name, length) == 0 &&
            strcmp(address + length, ADDRESS_SUFFIX) == 0)
            return host;
    }
    world_fail(world, "\"%s\" was dialled, which is no node's address", address);
}

uint64_t network_dial(struct world *world, int host, const char *address)
{
    struct sim_network *network = world->network;
    int target = resolve(world, address);
    bool listening = network->receivers[target].frame;
    uint64_t id = network->ends.count;
    VECTOR_PUSH(&network->ends, (struct end){.host = host, .open = true});
    VECTOR_PUSH(&network->ends, (struct end){.host = target, .open = listening});
    TRACE(world, "%s dials %s #%lu", world->hosts[host].name, address, id / 2);
    if (!listening) {
        uint64_t until_us = network->silent_until_us[target];
        tell_closed(world, id, until_us > world->now_us ? until_us - world->now_us : 0, false);
    }
    return id;
}

void network_send(struct world *world, uint64_t connection, struct frame *frame)
{
    frame = memory_must(frame_flatten(frame));
    const struct end *peer = end_of(world, connection ^ 1);
    if (end_of(world, connection)->open && peer->open && !peer->ending)
        transmit(world, connection ^ 1, 0, (struct event){.run = frame_arrives, .payload = frame});
    else
        free(frame);
}

void network_close(struct world *world, uint64_t connection)
{
    struct end *end = end_of(world, connection);
    if (!end->open)
        return;
    TRACE(world, "%s closes #%lu", world->hosts[end->host].name, connection / 2);
    end->open = false;
    tell_closed(world, connection ^ 1, 0, false);
}

void network_reset(struct world *world, int host, uint32_t permille)
{
    for (uint64_t id = FIRST_CONNECTION; id < world->network->ends.count; id++) {
        const struct end *end = end_of(world, id);
        if (end->host != host || !end->open || !world_chance(world, permille))
            continue;
        for (uint64_t side = 0; side < 2; side++) {
            uint64_t delay_us = ONE_OF(world, 0, 0, 0, 200) * MS;
            tell_closed(world, id ^ side, delay_us, world_chance(world, 600));
        }
        world->counters->resets++;
    }
}
