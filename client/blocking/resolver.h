/* From "HOST:PORT" to socket addresses, without blocking. A name that does not resolve, such as a
 * container's from outside its network, can take many seconds to say so. Nodes use it too. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

enum {
    ADDRESS_HOST_BYTES = 256,
    RESOLVED_MOST = 8,
};

struct address {
    char host[ADDRESS_HOST_BYTES];
    uint16_t port;
};

/* IPv4 comes first, as that is where a node listens if its name has both. */
struct resolved {
    int error; /* getaddrinfo()'s */
    unsigned count;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } addresses[RESOLVED_MOST];
};

static inline socklen_t resolved_size(const struct sockaddr *address)
{
    return address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

/* Takes HOST:PORT, [IPV6]:PORT, or :PORT for every interface. Port 0 means any free port. */
bool address_parse(struct address *address, const char *text);
/* The same for an address to connect to, which needs a host and a port other than 0. */
bool address_parse_remote(struct address *address, const char *text);

/* Resolves a name, and may block while it does. Returns false if there is no such host. */
bool resolve_now(const struct address *target, struct resolved *resolved);
/* Never blocks. Returns false if the host is a name and not a number. */
bool resolve_number(const struct address *target, struct resolved *resolved);
/* Resolves a name on another thread. Returns a socket from which one struct resolved can be read,
 * or -1 with errno. The socket may be closed early. */
int resolve_name(const struct address *target);
