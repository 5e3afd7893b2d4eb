#include "tests/sim/world.h"

#include "base/random.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    LONGEST_STALL_US = 300000,
    MOST_TICKS = 2000000,
};

struct pending {
    struct heap_node node;
    struct event event;
    int from, to;
    uint64_t life;
};

void world_send(struct world *world, int from, int to, uint64_t delay_us, struct event event)
{
    struct pending *pending = memory_resize(NULL, sizeof(*pending));
    *pending = (struct pending){.event = event, .from = from, .to = to};
    if (to != HOST_NONE)
        pending->life = world->hosts[to].life;
    heap_set(&world->events, &pending->node, world_tick(world) + tick_at(delay_us));
}

void world_after(struct world *world, uint64_t delay_us, struct event event)
{
    world_send(world, HOST_NONE, HOST_NONE, delay_us, event);
}

static void discard(struct world *world, struct pending *pending)
{
    heap_remove(&world->events, &pending->node);
    (pending->event.discard ? pending->event.discard : free)(pending->event.payload);
    free(pending);
}

static uint64_t held_until_us(const struct host *host, int from)
{
    uint64_t deaf_until_us = from == HOST_NONE ? 0 : host->deaf_until_us[from];
    return deaf_until_us > host->frozen_until_us ? deaf_until_us : host->frozen_until_us;
}

void world_run_next(struct world *world)
{
    struct pending *pending = OWNER_OF(heap_top(&world->events), struct pending, node);
    world->now_us = tick_us(pending->node.key);
    if (pending->to != HOST_NONE) {
        const struct host *host = &world->hosts[pending->to];
        uint64_t until_us = held_until_us(host, pending->from);
        if (host->life != pending->life) {
            discard(world, pending);
            return;
        }
        if (until_us > world->now_us) {
            heap_set(&world->events, &pending->node,
                     tick_at(until_us) | (uint32_t)pending->node.key);
            return;
        }
    }
    heap_remove(&world->events, &pending->node);
    REQUIRE(world, world->tick < MOST_TICKS, "something spins: the events have no end");
    world->counters->events++;
    pending->event.run(world, &pending->event);
    free(pending);
}

static void ring_alarm(struct world *world, const struct event *event)
{
    (void)world;
    *(bool *)event->subject = true;
}

void world_run_for(struct world *world, uint64_t duration_us)
{
    bool rung = false;
    world_after(world, duration_us, (struct event){.run = ring_alarm, .subject = &rung});
    while (!rung)
        world_run_next(world);
}

void world_suspend(struct world *world, uint64_t duration_us)
{
    TRACE(world, "every host is suspended for %lu ms", duration_us / MS);
    for (int host = 0; host < MAX_HOSTS; host++)
        world->hosts[host].frozen_until_us = world->now_us + duration_us;
}

void world_discard_events(struct world *world)
{
    while (world->events.count)
        discard(world, OWNER_OF(VECTOR_LAST(&world->events).node, struct pending, node));
    VECTOR_FREE(&world->events);
}

bool world_chance(struct world *world, uint32_t permille)
{
    return random_below(&world->random, 1000) < permille;
}

uint64_t world_between(struct world *world, uint64_t low, uint64_t high)
{
    return low + random_below(&world->random, high - low + 1);
}

uint64_t world_latency(struct world *world, uint32_t usual_us)
{
    if (world_faulty(world) && world_chance(world, world->shape.stall_permille))
        return world_between(world, usual_us, LONGEST_STALL_US);
    return world_between(world, usual_us / 4, usual_us * 7 / 4);
}

void world_record(struct world *world, struct slice bytes)
{
    world->trace_hash =
        XXH3_64bits_withSeed(bytes.data, bytes.size, world->trace_hash + world->now_us);
}

void world_trace(const struct world *world, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%10.3f ", (double)world->now_us / MS);
    vprintf(format, arguments);
    /* A line that ends in a colon is the caller's to finish. */
    if (format[strlen(format) - 1] != ':')
        putchar('\n');
    va_end(arguments);
}

void world_fail(const struct world *world, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    printf("seed %lu, at %.3f ms: %s\n", world->seed, (double)world->now_us / MS, text);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}
