/* The dashboard at /ui/: the page's files, from server/ui/, and what it asks for under /ui/api/.
 * It only reads, and with the rights of the key that the browser logs in with. */
#ifndef SHARDQ_SERVER_MONITORING_DASHBOARD_H
#define SHARDQ_SERVER_MONITORING_DASHBOARD_H

#include <stddef.h>

struct dashboard;
struct evhttp_request;
struct server;

/* Adds its routes. The server has its node, its HTTP port and its local clients. */
struct dashboard *dashboard_create(struct server *server);
/* Before any of those. */
void dashboard_destroy(struct dashboard *dashboard);

/* A handler that redirects from "/" or "/ui". */
void dashboard_point_there(struct evhttp_request *request, void *unused);

/* The build makes this table from server/ui/. It ends in a row of zeros. */
struct dashboard_file {
    const char *name;
    const char *data;
    size_t size;
};

extern const struct dashboard_file dashboard_files[];

#endif
