#include "server/net/dial.h"

#include "base/memory.h"
#include "server/net/address.h"
#include "server/system.h"

#include <errno.h>
#include <event2/event.h>
#include <string.h>
#include <unistd.h>

enum {
    LOOKUP_TIMEOUT_MS = 15000,
    CONNECT_TIMEOUT_MS = 5000,
};

struct dial {
    struct event_base *base;
    struct event *event;
    int socket; /* the resolver's during the look-up, then the one that is connecting; or -1 */
    struct resolved resolved;
    size_t tried;
    void (*done)(void *context, int socket);
    void *context;
};

static void drop_socket(struct dial *dial)
{
    if (dial->event)
        event_free(dial->event);
    if (dial->socket >= 0)
        close(dial->socket);
    dial->event = NULL;
    dial->socket = -1;
}

static void await_socket(struct dial *dial, short what, event_callback_fn then, uint64_t timeout_ms)
{
    struct timeval timeout = timeval_of_ms(timeout_ms);
    dial->event = memory_must(event_new(dial->base, dial->socket, what, then, dial));
    event_add(dial->event, &timeout);
}

static void finish(evutil_socket_t socket, short what, void *context)
{
    (void)what;
    struct dial *dial = context;
    struct dial finished = *dial;
    dial->socket = -1;
    dial_cancel(dial);
    finished.done(finished.context, socket);
}

static void on_connected(evutil_socket_t socket, short what, void *context);

static void try_next(struct dial *dial)
{
    for (drop_socket(dial); dial->tried < dial->resolved.count; drop_socket(dial)) {
        const struct sockaddr *address = &dial->resolved.addresses[dial->tried++].any;
        dial->socket = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (dial->socket >= 0 &&
            (!connect(dial->socket, address, resolved_size(address)) || errno == EINPROGRESS)) {
            await_socket(dial, EV_WRITE, on_connected, CONNECT_TIMEOUT_MS);
            return;
        }
    }
    await_socket(dial, 0, finish, 0);
}

/* A socket that dials a free port of its own host may be given that very port, and so connect to
 * itself. It would then keep the port's server from starting. */
static bool connected_to_another(int socket)
{
    struct sockaddr_storage near = {0};
    struct sockaddr_storage far = {0};
    socklen_t near_size = sizeof(near);
    socklen_t far_size = sizeof(far);
    return !getpeername(socket, (struct sockaddr *)&far, &far_size) &&
           !getsockname(socket, (struct sockaddr *)&near, &near_size) &&
           memcmp(&near, &far, far_size) != 0;
}

static void on_connected(evutil_socket_t socket, short what, void *context)
{
    if (connected_to_another(socket))
        finish(socket, what, context);
    else
        try_next(context);
}

static void on_resolved(evutil_socket_t socket, short what, void *context)
{
    (void)what;
    struct dial *dial = context;
    if (recv(socket, &dial->resolved, sizeof(dial->resolved), MSG_DONTWAIT) !=
        sizeof(dial->resolved))
        dial->resolved.count = 0;
    try_next(dial);
}

struct dial *dial_start(struct event_base *base, const char *address,
                        void (*done)(void *context, int socket), void *context)
{
    struct dial *dial = NEW(struct dial);
    *dial = (struct dial){.base = base, .socket = -1, .done = done, .context = context};
    struct address parsed;
    if (address_parse(&parsed, address)) {
        if (!resolve_number(&parsed, &dial->resolved))
            dial->socket = resolve_name(&parsed);
    }
    if (dial->socket >= 0)
        await_socket(dial, EV_READ, on_resolved, LOOKUP_TIMEOUT_MS);
    else
        try_next(dial);
    return dial;
}

void dial_cancel(struct dial *dial)
{
    drop_socket(dial);
    free(dial);
}
