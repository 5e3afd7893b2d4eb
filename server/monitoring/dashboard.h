/* Serves the dashboard's files, from server/ui/, at /ui/. The page gets all that it shows, and does
 * all that it does, through the API under /v1, with the key that the browser logs in with. */
#pragma once

#include <stddef.h>

struct evhttp_request;
struct server;

/* The server must have its gateway and its HTTP port. */
void dashboard_add_routes(struct server *server);

/* A handler that redirects from "/" or "/ui". */
void dashboard_redirect(struct evhttp_request *request, void *unused);

/* The build makes this table from server/ui/. It ends in a row of zeros. */
struct dashboard_file {
    const char *name;
    const char *data;
    size_t size;
};

extern const struct dashboard_file dashboard_files[];
