/* The event loop. A turn waits, gives the node all that has happened, steps it once, and then
 * starts its disk jobs and writes its frames. Nothing wakes it but an event or a deadline. */
#include "server/state.h"

#include "base/memory.h"
#include "gateway/core/gateway.h"
#include "server/disk/disk.h"
#include "server/kafka_port.h"
#include "server/log.h"
#include "server/net/network.h"
#include "server/system.h"

#include <event2/event.h>
#include <malloc.h>
#include <signal.h>
#include <sys/param.h>

enum {
    STALL_MS = 50,
    CATCH_UP_POLLS = 3,
    LEAVE_MS = 8000, /* within the ten seconds that a container is given */
    DRAIN_MS = 2000, /* the part of that time for the gateway's requests in progress */
    FIRST_IDLE_WINDOW_MS = 1000,
    BUSY_BYTES = 256 << 10, /* more than heartbeats come to, in a window */
};

struct loop {
    struct server *server;
    struct event *timer;
    uint64_t timer_ms; /* what it is set to */
    struct event *signals[2];
    uint64_t drain_by_ms;
    uint64_t leave_by_ms;
    uint64_t idle_window_ms;
    uint64_t idle_check_ms;
    bool announced;
};

static void on_timer(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    ((struct loop *)context)->timer_ms = NEVER;
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what;
    struct loop *loop = context;
    struct instant now = system_now();
    if (loop->leave_by_ms != NEVER) { /* A second signal stops the node at once. */
        loop->leave_by_ms = now.steady_ms;
        return;
    }
    log_event(NODE_INFO, "stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    restart_on_crash(RESTART_NONE, RESTART_NONE);
    loop->leave_by_ms = now.steady_ms + LEAVE_MS;
    loop->drain_by_ms = now.steady_ms + DRAIN_MS;
    gateway_drain(loop->server->gateway);
}

/* The node hands over its partitions only once the gateway has replied to its requests in progress,
 * or DRAIN_MS have passed. This runs right after a poll, which has written the last replies. */
static void leave_once_drained(struct loop *loop, struct instant now)
{
    if (loop->drain_by_ms == NEVER ||
        (now.steady_ms < loop->drain_by_ms && !gateway_is_drained(loop->server->gateway)))
        return;
    loop->drain_by_ms = NEVER;
    node_leave(loop->server->node, now);
}

/* Runs the events that come by the deadline, and returns the time for the next step.
 *
 * A process that stood still may wake to its timer while heartbeats wait unread, and would then
 * judge its peers dead. So after a poll that took long it polls again, and the time that it returns
 * is one at which the sockets have only just been read. */
static struct instant await_events(struct loop *loop, uint64_t deadline_ms)
{
    struct instant now = system_now();
    bool due = deadline_ms <= now.steady_ms;
    if (!due && deadline_ms != loop->timer_ms) {
        struct timeval delay = timeval_of_ms(deadline_ms - now.steady_ms);
        if (deadline_ms == NEVER)
            event_del(loop->timer);
        else
            event_add(loop->timer, &delay);
        loop->timer_ms = deadline_ms;
    }
    for (int polls = 0; polls <= CATCH_UP_POLLS; polls++) {
        uint64_t began_ms = now.steady_ms;
        event_base_loop(loop->server->base, EVLOOP_ONCE | (due || polls ? EVLOOP_NONBLOCK : 0));
        now = system_now();
        if (now.steady_ms - began_ms < STALL_MS)
            break;
    }
    return now;
}

/* Memory is kept while it is in demand, and given back after each quiet window. The windows double,
 * and go on for some minutes, because the node's caches and sessions expire in their own time. */
static void release_memory_if_idle(struct loop *loop, struct instant now)
{
    struct server *server = loop->server;
    bool busy = server->moved_bytes >= BUSY_BYTES;
    bool woke_up = busy && loop->idle_window_ms != FIRST_IDLE_WINDOW_MS;
    if (!woke_up && now.steady_ms < loop->idle_check_ms)
        return;
    server->moved_bytes = 0;
    if (!busy) {
        disk_release_memory(server->disk);
        malloc_trim(0);
    }
    loop->idle_window_ms = busy ? FIRST_IDLE_WINDOW_MS : 2 * loop->idle_window_ms;
    loop->idle_check_ms =
        loop->idle_window_ms > SESSION_IDLE_MS ? NEVER : now.steady_ms + loop->idle_window_ms;
}

static void announce_once_ready(struct loop *loop)
{
    const struct server *server = loop->server;
    if (loop->announced || node_problem(server->node))
        return;
    loop->announced = true;
    const struct settings *settings = &server->settings;
    bool usual = strcmp(settings->advertised, DEFAULT_SERVER) == 0;
    const char *flag = usual ? "" : " --server ";
    const char *address = usual ? "" : settings->advertised;
    log_event(NODE_INFO, "ready. Try these in another terminal:");
    log_event(NODE_INFO, "  %s enqueue jobs hello%s%s", server->program, flag, address);
    log_event(NODE_INFO, "  %s dequeue jobs%s%s", server->program, flag, address);
    char http[ADDRESS_TEXT_BYTES];
    address_format(&settings->http, http);
    log_event(NODE_INFO, "the dashboard is at %s://%s/ui/", server->security.tls ? "https" : "http",
              http);
}

static enum loop_end turn_until_done(struct loop *loop)
{
    struct server *server = loop->server;
    for (uint64_t deadline_ms = 0;;) {
        struct instant now = await_events(loop, deadline_ms);
        enum disk_state state = disk_report(server->disk, server->node, now);
        if (state == DISK_DAMAGED && loop->leave_by_ms == NEVER)
            restart_now(RESTART_DAMAGED);
        if (state != DISK_WORKING)
            return LOOP_FAILED;

        leave_once_drained(loop, now);
        gateway_step(server->gateway, now);
        /* A fetch's response leaves before the node reads ahead for the next. */
        bool replied = kafka_port_flush(server->kafka);
        deadline_ms = node_step(server->node, now);
        disk_flush(server->disk);
        if (network_flush(server->network))
            deadline_ms = 0;
        uint64_t gateway_deadline_ms = gateway_step(server->gateway, now);
        deadline_ms = MIN(deadline_ms, gateway_deadline_ms);
        if (kafka_port_flush(server->kafka) || replied)
            deadline_ms = 0;

        enum node_phase phase = node_phase(server->node);
        if (phase == NODE_REFUSED || phase == NODE_OUTDATED) {
            log_event(NODE_ERROR, "%s", node_problem(server->node));
            if (phase == NODE_OUTDATED && loop->leave_by_ms == NEVER)
                restart_now(RESTART_OUTDATED);
            return LOOP_FAILED;
        }
        if (phase == NODE_REMOVED)
            return LOOP_REMOVED;
        if (phase == NODE_STOPPED || now.steady_ms >= loop->leave_by_ms)
            return LOOP_STOPPED;
        announce_once_ready(loop);
        release_memory_if_idle(loop, now);
        deadline_ms = MIN(deadline_ms, MIN(disk_deadline_ms(server->disk), loop->drain_by_ms));
        deadline_ms = MIN(deadline_ms, MIN(loop->leave_by_ms, loop->idle_check_ms));
    }
}

enum loop_end loop_run(struct server *server)
{
    struct loop loop = {
        .server = server,
        .timer = memory_must(evtimer_new(server->base, on_timer, &loop)),
        .timer_ms = NEVER,
        .signals = {evsignal_new(server->base, SIGTERM, on_signal, &loop),
                    evsignal_new(server->base, SIGINT, on_signal, &loop)},
        .drain_by_ms = NEVER,
        .leave_by_ms = NEVER,
        .idle_check_ms = NEVER,
    };
    for (size_t i = 0; i < COUNT_OF(loop.signals); i++)
        event_add(memory_must(loop.signals[i]), NULL);
    enum loop_end end = turn_until_done(&loop);
    for (size_t i = 0; i < COUNT_OF(loop.signals); i++)
        event_free(loop.signals[i]);
    event_free(loop.timer);
    return end;
}
