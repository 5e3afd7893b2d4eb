/* A server's access keys and certificates: read at the start, and again on SIGHUP. A file that is
 * bad by then changes nothing, and the log says why. */
#pragma once

#include "security/access/access.h"
#include "security/tls/tls.h"
#include "server/certificates.h"

struct evconnlistener;
struct event_base;
struct node;

/* All zero is a server with neither. */
struct security {
    const struct server_config *config;
    struct access_keys *keys;
    struct tls_files tls_files;
    struct tls *tls;
    struct certificates certificates;
    struct node *node;
    struct event *hang_up;
};

/* Each of these logs why it fails. `config` is borrowed for the whole run. */
bool security_open(struct security *security, const struct server_config *config,
                   struct event_base *base);
/* Whether the server may listen where that socket does. */
bool security_permits(const struct security *security, struct evconnlistener *socket,
                      const char *flag);

/* Gives the node the keys, now and after each reload. */
void security_guard_node(struct security *security, struct node *node);
/* Call it after the node and all connections are destroyed, and before the event base is. */
void security_close(struct security *security);

/* Appends a file that holds keys. It stops one byte past ACCESS_FILE_BYTES, so that the parser can
 * refuse a file that is too large. If false, see errno. */
bool security_read_file(const char *path, struct buffer *text);
/* As access_parse(), from a file. */
struct access_keys *security_read_keys(const char *path, struct access_error *error);
