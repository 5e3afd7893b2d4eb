#include "server/monitoring/dashboard.h"

#include "server/http/http.h"
#include "server/http/login.h"
#include "server/state.h"

#include <string.h>

#define PAGE_PATH "/ui/"

/* The page shows bodies that anyone may have written. This policy keeps its scripts from turning a
 * string into markup, and from loading anything from another site. */
#define POLICY                                                                          \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "         \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static const char *content_type(const char *name)
{
    const char *suffix = strrchr(name, '.');
    if (strcmp(suffix, ".js") == 0)
        return "text/javascript; charset=utf-8";
    if (strcmp(suffix, ".css") == 0)
        return "text/css; charset=utf-8";
    return strcmp(suffix, ".svg") == 0 ? "image/svg+xml" : "text/html; charset=utf-8";
}

static void on_file(struct evhttp_request *request, void *server)
{
    const struct access_key *key;
    if (!login_require(request, server, &key))
        return;
    const char *name = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    name += strlen(PAGE_PATH);
    const struct dashboard_file *file = dashboard_files;
    while (file->name && strcmp(file->name, *name ? name : "index.html") != 0)
        file++;
    if (!file->name) {
        http_reply_text(request, HTTP_NOTFOUND, "not found");
        return;
    }
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Security-Policy",
                      POLICY);
    http_reply(request, HTTP_OK, content_type(file->name),
               (struct slice){(const uint8_t *)file->data, file->size});
}

void dashboard_redirect(struct evhttp_request *request, void *unused)
{
    (void)unused;
    evhttp_add_header(evhttp_request_get_output_headers(request), "Location", "ui/");
    http_reply_text(request, HTTP_MOVEPERM, "the dashboard is at " PAGE_PATH);
}

void dashboard_add_routes(struct server *server)
{
    http_route(server->http, "/ui", HTTP_READS, dashboard_redirect, NULL);
    http_route(server->http, PAGE_PATH, HTTP_READS, on_file, server);
}
