/* A client_session's connections, on non-blocking sockets and poll(). */
#pragma once

#include "client/core/session.h"

#include <poll.h>

/* All zero is a set with no connection. */
struct sockets {
    struct client_socket *list;
    uint64_t last_id;
    struct dialed_name *names;
    struct tls *tls;      /* its own; NULL for plaintext */
    struct buffer polled; /* of struct pollfd */
};

struct client_io sockets_io(struct sockets *sockets);
/* In a forked child: drops every connection, and leaves it as it is for the parent. */
void sockets_disown(struct sockets *sockets);
/* After the session has been destroyed. */
void sockets_free(struct sockets *sockets);

/* Writes what it can without blocking. */
void sockets_flush(struct sockets *sockets);
/* Waits until something happens to a connection or to one of `others`, whose revents it sets, or
 * until `deadline_ms`. Reports to the session what has happened. */
void sockets_poll(struct sockets *sockets, struct client_session *session, uint64_t deadline_ms,
                  struct pollfd *others, size_t other_count);

/* For a caller that waits on several sets at once: adds the struct pollfd that sockets_poll() would
 * wait for, and gives `deadline_ms` or the earlier time at which that is to be called anyway. */
uint64_t sockets_watch(const struct sockets *sockets, struct buffer *polled, uint64_t deadline_ms);

uint64_t sockets_now_ms(void);
