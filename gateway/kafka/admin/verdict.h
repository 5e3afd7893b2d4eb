/* What an administrative request says of each thing that it names. */
#pragma once

#include "gateway/kafka/job.h"

/* All zero is success so far. */
struct verdict {
    int16_t error;
    struct slice message;
    size_t call; /* one more than the index of the call that it waits for, or 0 */
};

void verdict_set(struct verdict *verdict, struct kafka_failure failure);

/* Starts a call on the verdict's behalf. */
void verdict_call(struct verdict *verdict, struct kafka_job *job, const Wire__Request *request);
/* Checks the topic's name and that the client has that right to it. If so, it starts a look-up,
 * which sees every change that any node has made. */
void verdict_look_up(struct verdict *verdict, struct kafka_job *job, struct slice topic,
                     unsigned right);
/* Takes the outcome of its call, if it has one. Returns the queue if the call has given one. */
const Wire__Queue *verdict_collect(struct verdict *verdict, struct kafka_job *job);
