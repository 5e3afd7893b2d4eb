/* The dashboard at /ui/: the page's files, from server/ui/, and what it asks for under /ui/api/.
 * It only reads, and with the rights of the key that the browser logs in with. */
#pragma once

#include <stddef.h>

struct dashboard;
struct evhttp_request;
struct server;

/* Adds its routes. The server must have its node, its gateway and its HTTP port. */
struct dashboard *dashboard_create(struct server *server);
/* Call it after the gateway is destroyed, and before the HTTP port is. */
void dashboard_destroy(struct dashboard *dashboard);

/* A handler that redirects from "/" or "/ui". */
void dashboard_redirect(struct evhttp_request *request, void *unused);

/* The build makes this table from server/ui/. It ends in a row of zeros. */
struct dashboard_file {
    const char *name;
    const char *data;
    size_t size;
};

extern const struct dashboard_file dashboard_files[];
