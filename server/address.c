#include "server/address.h"

#include "base/memory.h"
#include "server/log.h"
#include "server/system.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum {
    ACCEPT_PAUSE_MS = 500
};

bool address_parse(struct address *address, const char *text)
{
    const char *colon = strrchr(text, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return false;
    unsigned long port = strtoul(colon + 1, NULL, 10);
    size_t size = (size_t)(colon - text);
    bool bracketed = size > 2 && text[0] == '[' && colon[-1] == ']';
    if (bracketed) {
        text++;
        size -= 2;
    }
    if (port > UINT16_MAX || size >= sizeof(address->host) ||
        strcspn(text, bracketed ? "[]/, " : "[]/, :") < size)
        return false;
    *address = (struct address){.host = "0.0.0.0", .port = (uint16_t)port};
    if (size)
        snprintf(address->host, sizeof(address->host), "%.*s", (int)size, text);
    return true;
}

void address_format(const struct address *address, char text[ADDRESS_TEXT_BYTES])
{
    snprintf(text, ADDRESS_TEXT_BYTES, strchr(address->host, ':') ? "[%s]:%u" : "%s:%u",
             address->host, address->port);
}

bool address_is_wildcard(const struct address *address)
{
    return !address->host[strspn(address->host, "0.:")];
}

bool address_is_loopback(const struct sockaddr *socket)
{
    if (socket->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)socket)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return socket->sa_family == AF_INET6 &&
           IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)socket)->sin6_addr);
}

struct address address_of_socket(const struct sockaddr *socket, socklen_t size)
{
    struct address address = {0};
    char port[8] = "";
    getnameinfo(socket, size, address.host, sizeof(address.host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    address.port = (uint16_t)strtoul(port, NULL, 10);
    return address;
}

static void add_family(struct endpoints *endpoints, const struct addrinfo *found, int family)
{
    for (; found && endpoints->count < COUNT_OF(endpoints->items); found = found->ai_next) {
        if (found->ai_family != family)
            continue;
        struct endpoint *endpoint = &endpoints->items[endpoints->count++];
        endpoint->size = found->ai_addrlen;
        memcpy(&endpoint->socket, found->ai_addr, found->ai_addrlen);
    }
}

static bool resolve(const struct address *address, int flags, struct endpoints *endpoints)
{
    char port[8];
    snprintf(port, sizeof(port), "%u", address->port);
    struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    *endpoints = (struct endpoints){0};
    if (getaddrinfo(address->host, port, &hints, &found))
        return false;
    add_family(endpoints, found, AF_INET);
    add_family(endpoints, found, AF_INET6);
    freeaddrinfo(found);
    return endpoints->count > 0;
}

bool address_resolve_numeric(const struct address *address, struct endpoints *endpoints)
{
    return resolve(address, AI_NUMERICHOST, endpoints);
}

struct lookup {
    struct address address;
    int answer_socket;
};

static void *look_up(void *argument)
{
    struct lookup *lookup = argument;
    struct endpoints endpoints;
    resolve(&lookup->address, 0, &endpoints);
    send(lookup->answer_socket, &endpoints, sizeof(endpoints), MSG_NOSIGNAL);
    close(lookup->answer_socket);
    free(lookup);
    return NULL;
}

int address_resolve_later(const struct address *address)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair))
        return -1;
    struct lookup *lookup = NEW(struct lookup);
    *lookup = (struct lookup){*address, pair[1]};
    pthread_t thread;
    if (pthread_create(&thread, NULL, look_up, lookup)) {
        close(pair[0]);
        close(pair[1]);
        free(lookup);
        return -1;
    }
    pthread_detach(thread);
    return pair[0];
}

static void resume_accepting(evutil_socket_t unused, short what, void *listener)
{
    (void)unused, (void)what;
    evconnlistener_enable(listener);
}

/* The connection stays in the backlog, so trying again at once would spin. */
static void pause_accepting(struct evconnlistener *listener, void *unused)
{
    (void)unused;
    log_event(NODE_WARNING, "cannot accept connections for now: %m. Check ulimit -n.");
    struct timeval pause = timeval_of_ms(ACCEPT_PAUSE_MS);
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting, listener,
                    &pause);
}

struct evconnlistener *address_listen(struct address *address, struct event_base *base,
                                      const char *flag)
{
    char text[ADDRESS_TEXT_BYTES];
    address_format(address, text);
    struct endpoints endpoints;
    if (!resolve(address, 0, &endpoints)) {
        log_event(NODE_ERROR, "cannot listen on %s: no such host. Check %s.", text, flag);
        return NULL;
    }
    struct endpoint *endpoint = &endpoints.items[0];
    struct sockaddr *socket = (struct sockaddr *)&endpoint->socket;
    struct evconnlistener *listener = evconnlistener_new_bind(
        base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
        SOMAXCONN, socket, (int)endpoint->size);
    if (!listener) {
        log_event(NODE_ERROR, "cannot listen on %s: %m. %s with %s HOST:PORT.", text,
                  errno == EADDRINUSE ? "Stop the program that has this port, or choose another"
                                      : "Choose another address",
                  flag);
        return NULL;
    }
    evconnlistener_set_error_cb(listener, pause_accepting);
    getsockname(evconnlistener_get_fd(listener), socket, &endpoint->size);
    address->port = address_of_socket(socket, endpoint->size).port;
    return listener;
}
