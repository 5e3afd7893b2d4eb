/* Watches for the expiry of the certificates that a node depends on, and warns of it in the log and
 * in `status`. Each file counts by the first of its certificates to expire. */
#pragma once

#include "server/server.h"

struct event_base;
struct exposition;
struct node;

enum certificate_file {
    CERTIFICATE_OF_NODE,
    CERTIFICATE_AUTHORITIES,
    CERTIFICATE_FOR_ETCD,
    CERTIFICATE_AUTHORITIES_OF_ETCD,
    CERTIFICATE_FILES,
};

/* All zero watches nothing. */
struct certificates {
    const char *paths[CERTIFICATE_FILES];  /* NULL for a flag that is not given */
    int64_t expires_at[CERTIFICATE_FILES]; /* in seconds since 1970, or 0 if that is not known */
    int64_t warn_again_at[CERTIFICATE_FILES];
    struct node *node;
    struct event *timer;
};

/* `config` is borrowed for the whole run. */
void certificates_open(struct certificates *certificates, const struct server_config *config,
                       struct event_base *base);
/* The warnings begin once there is a node. */
void certificates_warn_through(struct certificates *certificates, struct node *node);
/* Follows a SIGHUP. Unless `tls_reloaded`, the node still uses the certificates that it had. */
void certificates_reread(struct certificates *certificates, bool tls_reloaded);
void certificates_expose(const struct certificates *certificates, struct exposition *page);
void certificates_close(struct certificates *certificates);
