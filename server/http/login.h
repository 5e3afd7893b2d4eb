/* Who is asking on the HTTP port: an access key, as the user name and password of HTTP Basic.
 * Each function has answered the request with the refusal if it is false. */
#ifndef SHARDQ_SERVER_HTTP_LOGIN_H
#define SHARDQ_SERVER_HTTP_LOGIN_H

#include <stdbool.h>

struct access_key;
struct evhttp_request;
struct server;

/* `*key` is NULL on a node without keys, and otherwise lasts for this turn of the loop. */
bool login_require(struct evhttp_request *request, const struct server *server,
                   const struct access_key **key);

/* The right to monitor the whole cluster. */
bool login_require_everywhere(struct evhttp_request *request, const struct access_key *key);

/* A node without keys may rely on listening on loopback alone. But a web site can point its own
 * name at 127.0.0.1, and have a visitor's browser read from there: so there, names are refused. */
bool login_require_own_host(struct evhttp_request *request);

#endif
