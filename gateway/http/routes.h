/* Which handler answers a method and a path. */
#pragma once

#include "gateway/http/job.h"

struct api_route {
    const char *method;
    const char *path; /* after /v1/. {queue} becomes the job's `queue`, and any other its `item`. */
    api_step *start;
    bool changes_queue; /* its existence or its settings */
    bool open;          /* it needs no access key */
};

/* Fills in the job's names from the path. Fails the job and returns NULL if there is no route. */
const struct api_route *routes_find(struct api_job *job, const char *method, const char *path);
