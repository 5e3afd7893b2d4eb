/* /metrics, in Prometheus' text format. The names are a promise: docs/monitoring.md lists them. */
#ifndef SHARDQ_SERVER_MONITORING_METRICS_H
#define SHARDQ_SERVER_MONITORING_METRICS_H

struct evhttp_request;

/* An http_handler, whose context is the struct server. */
void metrics_serve(struct evhttp_request *request, void *server);

#endif
