/* HOST:PORT addresses: their text, and listening on one. */
#pragma once

#include "client/blocking/resolver.h"

struct event_base;
struct evconnlistener;

enum {
    ADDRESS_TEXT_BYTES = ADDRESS_HOST_BYTES + 8,
};

void address_format(const struct address *address, char text[ADDRESS_TEXT_BYTES]);
bool address_is_wildcard(const struct address *address);
bool address_is_loopback(const struct sockaddr *socket);
/* The host and port of a socket's address, as numbers. */
struct address address_of_socket(const struct sockaddr *socket, socklen_t size);

/* Returns a listener with no callback yet, which rides out a shortage of descriptors. Port 0 is
 * replaced by the one chosen. On failure it logs what to do about `flag`, and returns NULL. */
struct evconnlistener *address_listen(struct address *address, struct event_base *base,
                                      const char *flag);
