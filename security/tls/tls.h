/* What a process needs for TLS: whom it trusts and, if it is a server, its own certificate. Clients
 * show none, since access keys say who they are. libshardq uses this, so nothing here aborts. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>

struct tls;

/* Paths of PEM files. */
struct tls_files {
    const char *cert; /* with any intermediates after it; NULL in a client */
    const char *key;
    const char *ca; /* NULL for the system's authorities */
};

struct tls_error {
    char text[512];
};

/* NULL on failure. Free it only after the channels that it has secured. NULL may be freed. */
struct tls *tls_create(const struct tls_files *files, struct tls_error *error);
void tls_free(struct tls *tls);

/* Reads the files again, for new connections. On failure nothing changes. */
bool tls_reload(struct tls *tls, const struct tls_files *files, struct tls_error *error);

/* A connection's state, not yet on a socket. Without `host` it is a server's. With it, it is a
 * client's that accepts only a certificate for that name or address. NULL when out of memory. */
SSL *tls_begin(const struct tls *tls, const char *host);
/* Puts it on a non-blocking socket, which it does not own and writes without raising SIGPIPE. */
bool tls_attach(const struct tls *tls, SSL *ssl, int socket);
