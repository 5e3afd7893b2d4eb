/* /metrics, in Prometheus' text format. The names are a promise: docs/monitoring.md lists them. */
#pragma once

struct evhttp_request;

/* An http_handler, whose context is the struct server. */
void metrics_serve(struct evhttp_request *request, void *server);
