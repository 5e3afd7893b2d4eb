#include "server/net/address.h"

#include "server/log.h"
#include "server/system.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ACCEPT_PAUSE_MS = 500
};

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

static void resume_accepting(evutil_socket_t unused, short what, void *listener)
{
    (void)unused, (void)what;
    evconnlistener_enable(listener);
}

/* When accept() fails, the connection stays in the backlog, so trying again at once would spin. */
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
    struct resolved resolved;
    if (!resolve_now(address, &resolved)) {
        log_event(NODE_ERROR, "cannot listen on %s: no such host. Check %s.", text, flag);
        return NULL;
    }
    struct sockaddr *socket = &resolved.addresses[0].any;
    socklen_t size = resolved_size(socket);
    struct evconnlistener *listener = evconnlistener_new_bind(
        base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
        SOMAXCONN, socket, (int)size);
    if (!listener) {
        log_event(NODE_ERROR, "cannot listen on %s: %m. %s with %s HOST:PORT.", text,
                  errno == EADDRINUSE ? "Stop the program that has this port, or choose another"
                                      : "Choose another address",
                  flag);
        return NULL;
    }
    evconnlistener_set_error_cb(listener, pause_accepting);
    getsockname(evconnlistener_get_fd(listener), socket, &size);
    address->port = address_of_socket(socket, size).port;
    return listener;
}
