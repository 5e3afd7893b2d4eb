/* Writes the messages of a native answer, which come as columns, as JSON objects. */
#pragma once

#include "gateway/http/job.h"

struct row_style {
    bool taken;             /* the answer is itself a delivery, which counts */
    bool with_receipt;      /* it is also a lease */
    bool bare;              /* its one message's fields go into the object that is open */
    size_t most_body_bytes; /* a longer body is cut, and the message gets its "size"; 0 for all */
};

/* Adds them to the array that is open in the job's `out`, and returns the last one's seq_id. */
uint64_t rows_put(struct api_job *job, const struct client_result *result,
                  const struct client_answer *answer, struct row_style style);
