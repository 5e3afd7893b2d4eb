/* Joins the HTTP port to the gateways that speak HTTP: it passes them their requests,
 * sends their responses, and reports a client's hang-up to its long poll. */
#pragma once

#include "gateway/core/http.h"

struct evhttp_request;
struct server;
struct server_config;

/* The SQS API with the server's settings. Its warnings go to the log. */
struct sqs_gateway *gateways_create_sqs(struct gateway *core, const struct server_config *config);

/* The http_handler for "/", whose context is the struct server. It serves the SQS API there and
 * under an account's digits, and points a browser to the dashboard. */
void gateways_serve_sqs(struct evhttp_request *request, void *server);

/* Adds the API under /v1/. The server must have its gateway and its HTTP port. */
void gateways_route_api(struct server *server, const struct server_config *config);
