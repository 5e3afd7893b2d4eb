/* A connected non-blocking socket, read and written as it is or through TLS.
 *
 * Either way poll() on the socket can be relied on. Nothing that could be read is left buffered,
 * provided that each read has CHANNEL_RECORD_BYTES of room; and nothing counts as written before
 * the socket has it, provided that a write which was cut short is repeated with at least the same
 * bytes. The handshake happens within reads and writes. */
#pragma once

#include "security/tls/tls.h"

#include <sys/uio.h>

enum {
    CHANNEL_RECORD_BYTES = 16 << 10
};

enum channel_fault {
    CHANNEL_SOUND,
    CHANNEL_ENDED,     /* closed or reset, as any socket may be */
    CHANNEL_PLAINTEXT, /* the other end has no TLS. A caller may still be told so, in plaintext. */
    CHANNEL_UNTRUSTED, /* the server's certificate is not trusted */
    CHANNEL_GARBLED,
};

/* {socket} alone is a plaintext channel. */
struct channel {
    int socket;
    SSL *ssl;
    bool awaits_first_byte; /* it was accepted, and no byte has come yet */
    enum channel_fault fault;
    const char *detail; /* static */
};

/* Call it before any read or write. `host` is as for tls_begin(). False when out of memory. */
bool channel_secure(struct channel *channel, const struct tls *tls, const char *host);
/* Closes the socket if there is one, and sets `socket` to -1. */
void channel_close(struct channel *channel);

/* As readv() and writev(), but without SIGPIPE. A failure of TLS is EPROTO. */
ssize_t channel_readv(struct channel *channel, const struct iovec *parts, size_t count);
ssize_t channel_writev(struct channel *channel, const struct iovec *parts, size_t count);

/* Whether to wait for the socket to become writable. Ask again when it has. */
bool channel_awaits_room(struct channel *channel, bool has_output);

/* The cause and the remedy, if TLS is why the channel failed. */
bool channel_explain(const struct channel *channel, char *text, size_t size);
