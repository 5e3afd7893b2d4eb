#include "client/blocking/dialer.h"

#include "base/clock.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ADDRESS_TRIAL_MS = 500, /* for each address but the last */
};

struct dialed_name {
    struct dialed_name *next;
    unsigned dials;
    char address[];
};

void dialed_names_free(struct dialed_name *names)
{
    for (struct dialed_name *next; names; names = next) {
        next = names->next;
        free(names);
    }
}

/* Returns the number of dials before this one. Without memory, every dial is the first. */
static unsigned count_dial(struct dialed_name **names, const char *address)
{
    while (*names && strcmp((*names)->address, address) != 0)
        names = &(*names)->next;
    size_t size = strlen(address) + 1;
    if (!*names && (*names = calloc(1, sizeof(**names) + size)))
        memcpy((*names)->address, address, size);
    return *names ? (*names)->dials++ : 0;
}

static void close_socket(struct dialer *dialer)
{
    if (dialer->socket >= 0)
        close(dialer->socket);
    dialer->socket = -1;
    dialer->move_on_at_ms = NEVER;
}

static void fail(struct dialer *dialer, const char *failure)
{
    close_socket(dialer);
    dialer->state = DIALER_FAILED;
    dialer->failure = failure;
}

/* `error` is why the address before has failed. */
static void connect_next(struct dialer *dialer, int error, uint64_t now_ms)
{
    unsigned count = dialer->resolved.count;
    while (dialer->tried < count) {
        const struct sockaddr *address =
            &dialer->resolved.addresses[(dialer->first + dialer->tried++) % count].any;
        close_socket(dialer);
        dialer->socket = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (dialer->socket >= 0 && (connect(dialer->socket, address, resolved_size(address)) == 0 ||
                                    errno == EINPROGRESS)) {
            dialer->state = DIALER_CONNECTING;
            dialer->move_on_at_ms = dialer->tried < count ? now_ms + ADDRESS_TRIAL_MS : NEVER;
            return;
        }
        error = errno;
    }
    fail(dialer, strerror(error));
}

static void finish_resolving(struct dialer *dialer, uint64_t now_ms)
{
    if (recv(dialer->socket, &dialer->resolved, sizeof(dialer->resolved), 0) !=
        sizeof(dialer->resolved))
        fail(dialer, "the name could not be looked up");
    else if (dialer->resolved.error)
        fail(dialer, gai_strerror(dialer->resolved.error));
    else
        connect_next(dialer, EADDRNOTAVAIL, now_ms);
}

static void finish_connecting(struct dialer *dialer, uint64_t now_ms)
{
    int error = 0;
    if (getsockopt(dialer->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)}) != 0)
        error = errno;
    if (error) {
        connect_next(dialer, error, now_ms);
        return;
    }
    setsockopt(dialer->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    dialer->state = DIALER_CONNECTED;
    dialer->move_on_at_ms = NEVER;
}

void dialer_start(struct dialer *dialer, struct dialed_name **names, const char *address,
                  uint64_t now_ms)
{
    *dialer = (struct dialer){.socket = -1, .move_on_at_ms = NEVER};
    if (!address_parse_remote(&dialer->target, address))
        fail(dialer, "it is not HOST:PORT");
    else if (resolve_number(&dialer->target, &dialer->resolved))
        connect_next(dialer, EADDRNOTAVAIL, now_ms);
    else if ((dialer->socket = resolve_name(&dialer->target)) < 0)
        fail(dialer, strerror(errno));
    else
        dialer->first = count_dial(names, address);
}

void dialer_step(struct dialer *dialer, bool ready, uint64_t now_ms)
{
    if (!ready)
        connect_next(dialer, ETIMEDOUT, now_ms);
    else if (dialer->state == DIALER_RESOLVING)
        finish_resolving(dialer, now_ms);
    else
        finish_connecting(dialer, now_ms);
}
