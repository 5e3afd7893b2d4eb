/* Keep-alive HTTP connections on one thread, with one request in flight on each, as an SDK has.
 * It reads only what shardq writes: answers with a Content-Length. Any error ends in plan_fail().
 */
#pragma once

#include "base/bytes.h"

struct http_connection {
    const char *address;
    int socket;
    struct buffer input;
};

/* `address` is HOST:PORT, and outlives the connection. */
void http_connect(struct http_connection *connection, const char *address);
void http_close(struct http_connection *connection);

/* Each line of `headers` ends in CRLF. */
void http_post(struct http_connection *connection, const char *path, const char *headers,
               struct slice json);

/* Reads once, which blocks unless there is input. Returns the body of an answer that is whole,
 * as text that lasts until the next read, or else NULL. An answer other than 200 is an error. */
const char *http_read(struct http_connection *connection);

/* Finds the next string value of `key`, as it is written, in an answer from `*at` on. */
bool http_next_value(const char **at, const char *key, struct slice *value);
