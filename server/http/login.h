/* Authenticates a request on the HTTP port by HTTP Basic, with an access key's id as the user name
 * and its secret as the password. A function that returns false has already sent the refusal, and
 * logged it. */
#pragma once

#include <stdbool.h>

struct access_key;
struct evhttp_request;
struct server;

/* `*key` is NULL on a node without keys, and otherwise lasts for this turn of the loop. */
bool login_require(struct evhttp_request *request, const struct server *server,
                   const struct access_key **key);

/* Requires the right to monitor the whole cluster. */
bool login_require_everywhere(struct evhttp_request *request, const struct server *server,
                              const struct access_key *key);
