/* The API's errors. A code never changes its meaning, and all but API_OUTCOME_UNKNOWN promise
 * that the request was not carried out. */
#pragma once

#include "client/shardq.h"
#include "gateway/core/http.h"

enum api_error_code {
    API_OK,
    API_INVALID,
    API_UNAUTHENTICATED,
    API_DENIED,
    API_CROSS_SITE,
    API_NO_ROUTE,
    API_NO_QUEUE,
    API_NO_GROUP,
    API_NO_MESSAGE,
    API_WRONG_METHOD,
    API_EXISTS,
    API_UNSUPPORTED,
    API_TOO_LARGE,
    API_DAMAGED,
    API_UNAVAILABLE,
    API_OUTCOME_UNKNOWN,
    API_FULL,
};

struct api_error {
    enum api_error_code code;
    const char *message;
    const char *allowed_methods; /* with API_WRONG_METHOD */
};

enum api_error_code api_error_of_status(shardq_status status);
void api_error_respond(struct api_error error, struct http_responder *responder);
