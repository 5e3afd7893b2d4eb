/* One request to the API, as its route's handler sees it.
 *
 * A handler is a chain of steps. The first reads the request's fields and starts native calls, each
 * step names the next, and one that names none has written the answer's fields to `out`. The first
 * error ends the chain and becomes the answer. After an error, api_call() does nothing, so a step
 * can read all its fields and go on without checking each. */
#pragma once

#include "gateway/core/text.h"
#include "gateway/http/errors.h"
#include "gateway/http/gateway.h"
#include "proto/binary.h"
#include "proto/limits.h"
#include "json/reader.h"
#include "json/writer.h"

enum {
    API_MOST_MESSAGES = 10000, /* in one request or answer, and likewise receipts */
    API_MOST_FIELDS = 32,
};

#define LOOK_BEFORE_RETRY "send it without one, and look at the queue before you repeat it"

struct api_job;
typedef void api_step(struct api_job *job);

/* What the routes that move messages must know of a queue. */
struct queue_shape {
    uint32_t partitions;
};

struct api_job {
    struct gateway_job core;
    const struct api_config *config;
    struct http_responder *responder;
    const struct access_key *key; /* NULL without keys, and in any case after the first step */

    /* From the path and the headers. Each is empty if the request has none. */
    const char *queue;
    struct slice item; /* a group's name or a seq_id */
    struct slice idempotency_key;

    struct api_field {
        struct slice name;
        struct json_value value;
        bool known; /* the handler has asked for it */
    } fields[API_MOST_FIELDS];
    size_t field_count;
    bool fields_in_query; /* so they are all strings */

    api_step *next;
    struct api_error error;
    struct queue_shape shape; /* after api_find_queue() */
    api_step *after_lookup;
    bool changes_queue;

    void *state;          /* the handler's, in `arena` */
    struct arena arena;   /* lasts as long as the job */
    struct arena scratch; /* for a handler to free and fill again */
    struct buffer out;
    size_t charged_bytes; /* of its memory, those that the port has been told of */
};

/* Records the error unless there is one already, and returns false. */
__attribute__((format(printf, 3, 4))) bool api_fail(struct api_job *job, enum api_error_code code,
                                                    const char *format, ...);
void api_fail_as(struct api_job *job, const struct client_result *result);
/* For the calls from `first` on, which each did a part of the request and were tolerated. If some
 * failed and some did not, the outcome is unknown. A status of `harmless` counts as neither. */
bool api_check_parts(struct api_job *job, size_t first, shardq_status harmless);

/* The same for every request of this kind, access key and Idempotency-Key, on any node. Without an
 * Idempotency-Key it is random. Call it in the first step. */
uint64_t api_request_id(const struct api_job *job, const char *kind);

/* Fails the job if it has an Idempotency-Key. It is for a request whose repeat may do more than the
 * first did: the gateway remembers nothing, and a client that sends a key expects to retry blindly.
 */
void api_refuse_idempotency_key(struct api_job *job, const char *request, const char *remedy);

/* Zeroed memory that lasts as long as the job. */
void *api_allocate(struct api_job *job, size_t size);
/* Counts memory outside the job's arenas and `out` against the port's limit, until the answer. */
void api_charge(struct api_job *job, size_t bytes);

/* Refuses the request if it has a field that the handler has not asked for. Returns whether the
 * request is still good. api_call() does this first, so a misspelt field never changes anything. */
bool api_fields_end(struct api_job *job);

/* Starts a call on the job's queue, and has `next` run once all this step's calls have succeeded.
 */
void api_call(struct api_job *job, struct client_request call, api_step *next);
/* The same for a call with no options. */
void api_ask(struct api_job *job, const Wire__Request *request, api_step *next);
/* The last call's first answer, and the sum of the counts in all its answers. */
const Wire__Response *api_response(const struct api_job *job);
uint64_t api_total_count(const struct api_job *job);

/* Learns the queue's shape, mostly without a call, and then runs `next`. */
void api_find_queue(struct api_job *job, bool create, api_step *next);

/* Adds the warnings in the answers to the job's calls, if there are any. */
void api_put_warnings(struct api_job *job);
