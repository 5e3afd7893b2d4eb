/* What the handler of a Kafka API works with. To add an API:
 *
 * 1. Describe its request and its response as structs with layouts (codec/codec.h).
 * 2. Write its handler, as one step or several. A step reads job->request and fills job->response.
 *    If it names no next step, it is the last, and the response is sent. Otherwise the next step
 *    runs once all its native calls have finished and it is not parked:
 *
 *        static void ask(struct kafka_job *job)
 *        {
 *            job_call(&job->core, (struct client_request){...});    gateway/core/job.h
 *            kafka_then(job, answer);                               which reads job_result()
 *        }
 *
 *    To wait for a time or for another request, a step calls job_park() as well, and the other
 *    request calls job_wake(). A hang-up and a drain wake every job too, so a step that follows a
 *    park must look at why it runs, and should reply if kafka_must_hurry().
 * 3. Define a `const struct kafka_api`, and add its row to the list in apis.h.
 *
 * log/list_offsets.c is a short model. A connection's requests run one at a time, as in Kafka, and
 * with the rights of the key that it has logged in with. */
#pragma once

#include "gateway/core/job.h"
#include "gateway/kafka/codec/codec.h"
#include "gateway/kafka/errors.h"
#include "gateway/kafka/names.h"
#include "gateway/kafka/state.h"

struct kafka_job;
typedef void kafka_step(struct kafka_job *job);

struct kafka_api {
    const char *name;
    int16_t key;
    int16_t oldest, newest; /* versions */
    int16_t flexible_since; /* the first flexible version, even if that is above `newest` */
    const struct kafka_layout *request, *response;
    bool before_login; /* on a node with keys, a client may send it before it has logged in */

    size_t state_bytes; /* of job->state */
    kafka_step *start;
    /* Frees what the state holds, and takes the job out of whatever points to it. It runs when the
     * job ends, after its response is encoded or when it is abandoned. May be NULL. */
    kafka_step *release;
};

struct kafka_job {
    struct gateway_job core;
    struct kafka_gateway *gateway;
    struct kafka_connection *connection; /* NULL in a background job */
    const struct kafka_api *api;
    int16_t version;
    struct slice client_id;
    const void *request;
    void *response; /* zeroed at first, as is `state` */
    void *state;
    struct arena arena;

    bool silent; /* a step sets this to send no response */
    bool closes; /* and this to close the connection afterwards */

    /* These belong to the gateway. */
    int32_t correlation_id;
    struct kafka_turn *turn;
    kafka_step *next;
    bool overlaps;
    struct topic_search *search; /* topics.c's */
};

static inline void kafka_then(struct kafka_job *job, kafka_step *next)
{
    job->next = next;
}

static inline uint64_t kafka_now_ms(const struct kafka_job *job)
{
    return job->core.gateway->now.steady_ms;
}

/* Whether the client has gone or the node is stopping, so that the job should wait no longer. */
static inline bool kafka_must_hurry(const struct kafka_job *job)
{
    return job->core.hung_up || job->core.gateway->draining;
}

/* For cluster/directory.h. */
static inline const struct node *kafka_node(const struct kafka_job *job)
{
    return job->core.gateway->sessions.node;
}

/* Each of these lasts as long as the job, and is never NULL. Memory is zeroed, and text ends with a
 * zero byte. */
void *kafka_allocate(struct kafka_job *job, size_t count, size_t size);
struct slice kafka_copy(struct kafka_job *job, struct slice text);
__attribute__((format(printf, 2, 3))) struct slice kafka_format(struct kafka_job *job,
                                                                const char *format, ...);

/* Gives a KAFKA_ARRAY of a response that many zeroed items. */
#define KAFKA_RESIZE(job, array, item_count) \
    ((array)->count = (item_count),          \
     (array)->items = kafka_allocate(job, (array)->count, sizeof(*(array)->items)))

/* Starts a job that belongs to no request, for timers and for calls that outlive a request. Of
 * `api` it uses `state_bytes`, `start` and `release`. Its calls are made for `client`, which may be
 * NULL if it makes none. Its first step runs later, so the caller can fill in its state. It ends
 * after its last step or with job_cancel(), and a drain does not wait for it unless it sets
 * `holds_drain`. */
struct kafka_job *kafka_spawn(struct kafka_gateway *gateway, const struct kafka_api *api,
                              const struct kafka_connection *client);

void *kafka_gateway_state(struct kafka_gateway *gateway, const struct kafka_extension *extension);
void *kafka_connection_state(struct kafka_connection *connection,
                             const struct kafka_extension *extension);

/* Gives the connection's later requests the rights of `key`. If that is removed or gets another
 * secret, the connection is closed at its next request. */
void kafka_log_in(struct kafka_connection *connection, const struct access_key *key);
/* The connection's key, or NULL. It lasts only for this turn of the event loop. */
const struct access_key *kafka_key(const struct kafka_connection *connection);
/* Whether the client has any of those rights to the queue, in any of its groups, as all have on a
 * node without keys. The node checks every native call itself, so this is for what a handler does
 * without one. */
bool kafka_allows(const struct kafka_job *job, unsigned rights, struct slice queue);
/* The same, for a request that is refused if this is false: the denial is logged. The right to
 * consume must hold for `group`, which may be NULL for any other right. */
bool kafka_require(const struct kafka_job *job, enum access_right right, struct slice queue,
                   const struct native_name *group);
/* Logs that the request is denied for lack of that right. `queue` may be empty, and `group` NULL.
 */
void kafka_audit_denial(const struct kafka_job *job, enum access_right right, struct slice queue,
                        const struct native_name *group);

/* Logs at most one warning a second, since any client can cause one. */
__attribute__((format(printf, 2, 3))) void kafka_warn(struct kafka_gateway *gateway,
                                                      const char *format, ...);
/* An error, which it also logs, if the cluster's format is too old for Kafka's clients. */
struct kafka_failure kafka_check_format(struct kafka_job *job);

/* Lets the connection's next requests of the same API start before this one has ended. Their calls
 * go through the same native session, which keeps them in order. */
void kafka_allow_overlap(struct kafka_job *job);
/* Whether the connection's earlier requests have all ended. If not, the job is parked until then.
 */
bool kafka_await_earlier(struct kafka_job *job);
/* Frees the request's bytes early. Its fields of the type `bytes` are invalid from then on. */
void kafka_drop_request_bytes(struct kafka_job *job);

/* These are for gateway.c alone. */

/* Decodes the turn's request and runs its job. False if it is malformed. */
bool kafka_job_start(struct kafka_connection *connection, struct kafka_turn *turn,
                     const struct kafka_api *api);
void kafka_jobs_cancel(struct kafka_gateway *gateway);
void kafka_mark_changed(struct kafka_connection *connection);
void kafka_attachments_free(kafka_attachments *attachments);

enum {
    KAFKA_API_VERSIONS_KEY = 18
};
