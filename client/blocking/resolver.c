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

bool host_and_port_parse(const char *address, struct host_and_port *parsed)
{
    const char *colon = strrchr(address, ':');
    if (!colon)
        return false;
    const char *port = colon + 1;
    size_t host_size = (size_t)(colon - address);
    if (host_size >= 2 && address[0] == '[' && colon[-1] == ']') {
        address++;
        host_size -= 2;
    } else if (strcspn(address, ":/ ") < host_size) {
        return false;
    }
    size_t digits = strspn(port, "0123456789");
    unsigned long number = strtoul(port, NULL, 10);
    if (host_size == 0 || host_size >= sizeof(parsed->host) || port[digits] || number < 1 ||
        number > UINT16_MAX)
        return false;
    (void)snprintf(parsed->host, sizeof(parsed->host), "%.*s", (int)host_size, address);
    (void)snprintf(parsed->port, sizeof(parsed->port), "%lu", number);
    return true;
}

static void add_family(struct resolved *resolved, const struct addrinfo *found, int family)
{
    for (; found && resolved->count < RESOLVED_MOST; found = found->ai_next)
        if (found->ai_family == family)
            memcpy(&resolved->addresses[resolved->count++], found->ai_addr, found->ai_addrlen);
}

static bool resolve(const struct host_and_port *target, int flags, struct resolved *resolved)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    struct addrinfo *found;
    memset(resolved, 0, sizeof(*resolved));
    resolved->error = getaddrinfo(target->host, target->port, &hints, &found);
    if (resolved->error)
        return false;
    add_family(resolved, found, AF_INET);
    add_family(resolved, found, AF_INET6);
    freeaddrinfo(found);
    return resolved->count > 0;
}

bool resolve_now(const struct host_and_port *target, struct resolved *resolved)
{
    return resolve(target, 0, resolved);
}

bool resolve_number(const struct host_and_port *target, struct resolved *resolved)
{
    return resolve(target, AI_NUMERICHOST, resolved);
}

/* The thread shares nothing with its client but a socket, so neither waits for the other to end. */
static void *answer_question(void *socket_number)
{
    int fd = (int)(intptr_t)socket_number;
    struct host_and_port target;
    if (recv(fd, &target, sizeof(target), 0) == sizeof(target)) {
        struct resolved resolved;
        resolve_now(&target, &resolved);
        send(fd, &resolved, sizeof(resolved), MSG_NOSIGNAL);
    }
    close(fd);
    return NULL;
}

/* With every signal blocked: they are meant for the program's own threads. */
static int start_thread(int fd)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, answer_question, (void *)(intptr_t)fd);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        pthread_detach(thread);
    return error;
}

int resolve_name(const struct host_and_port *target)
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
