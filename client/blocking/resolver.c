#include "client/blocking/resolver.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
        (void)snprintf(address->host, sizeof(address->host), "%.*s", (int)size, text);
    return true;
}

bool address_parse_remote(struct address *address, const char *text)
{
    return text[0] != ':' && address_parse(address, text) && address->port != 0;
}

static void add_family(struct resolved *resolved, const struct addrinfo *found, int family)
{
    for (; found && resolved->count < RESOLVED_MOST; found = found->ai_next)
        if (found->ai_family == family)
            memcpy(&resolved->addresses[resolved->count++], found->ai_addr, found->ai_addrlen);
}

static bool resolve(const struct address *target, int flags, struct resolved *resolved)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    struct addrinfo *found;
    char port[sizeof("65535")];
    (void)snprintf(port, sizeof(port), "%u", target->port);
    memset(resolved, 0, sizeof(*resolved));
    resolved->error = getaddrinfo(target->host, port, &hints, &found);
    if (resolved->error)
        return false;
    add_family(resolved, found, AF_INET);
    add_family(resolved, found, AF_INET6);
    freeaddrinfo(found);
    return resolved->count > 0;
}

bool resolve_now(const struct address *target, struct resolved *resolved)
{
    return resolve(target, 0, resolved);
}

bool resolve_number(const struct address *target, struct resolved *resolved)
{
    return resolve(target, AI_NUMERICHOST, resolved);
}

/* The thread shares nothing with its client but a socket, so neither waits for the other to end. */
static void *resolve_on_thread(void *socket_number)
{
    int fd = (int)(intptr_t)socket_number;
    struct address target;
    if (recv(fd, &target, sizeof(target), 0) == sizeof(target)) {
        struct resolved resolved;
        resolve_now(&target, &resolved);
        send(fd, &resolved, sizeof(resolved), MSG_NOSIGNAL);
    }
    close(fd);
    return NULL;
}

/* The thread starts with every signal blocked, as signals are meant for the program's own threads.
 */
static int start_thread(int fd)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, resolve_on_thread, (void *)(intptr_t)fd);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        pthread_detach(thread);
    return error;
}

int resolve_name(const struct address *target)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    int error =
        send(ends[0], target, sizeof(*target), MSG_NOSIGNAL) < 0 ? errno : start_thread(ends[1]);
    if (!error)
        return ends[0];
    close(ends[0]);
    close(ends[1]);
    errno = error;
    return -1;
}
