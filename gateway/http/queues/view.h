/* A queue's record together with what the owner of each partition says. */
#pragma once

#include "gateway/http/job.h"
#include "proto/mirroring.h"

struct queue_view {
    api_step *next;
    const Wire__Queue *queue;
    const Wire__PartitionState *partitions[LIMIT_PARTITIONS];
    size_t count;
    struct mirroring mirroring;
};

/* Fills the view, and then runs `next`. The job's state must begin with a zeroed view. */
void view_look_up(struct api_job *job, api_step *next);
