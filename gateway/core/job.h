/* A job is one request of a foreign protocol, from its arrival to its reply. It runs as numbered
 * steps. A step starts any number of native calls, and the next step runs once they have all
 * finished, so nothing ever blocks the event loop. The step that replies is the last.
 *
 * A protocol makes this struct the first member of its own, and calls job_begin(), job_authorize()
 * and job_run() in that order. The job owns its calls, and their results last until it ends. */
#pragma once

#include "gateway/core/gateway.h"

struct gateway_protocol {
    struct session_policy sessions;
    bool read_only; /* none of its requests changes anything, so a drain does not wait for them */

    /* Runs the step with this number. Returns false if it has replied, which ends the job. */
    bool (*step)(struct gateway_job *job, size_t number);
    /* Frees the protocol's struct. If `abandoned`, the node is stopping before the last step. */
    void (*free)(struct gateway_job *job, bool abandoned);

    Wire__AuditProtocol audited_as;
};

struct gateway_job {
    struct gateway_job *prev, *next;
    struct gateway *gateway;
    const struct gateway_protocol *protocol;
    uint64_t number;
    char address[CLIENT_ADDRESS_BYTES]; /* the client's */
    struct native_session *session;     /* NULL until job_authorize() */
    uint64_t queue_changes;             /* the gateway's count when the job began */

    size_t next_step; /* a step may decrement this in order to run again */
    VECTOR(struct client_call *) calls;
    size_t unfinished_calls;
    size_t checked_calls;                /* these can no longer become the `failure` */
    const struct client_result *failure; /* the first failed call that was not tolerated */

    /* A step sets `polling` when its last call waits for messages. A hang-up or a drain then cuts
     * that call short. */
    bool polling;
    bool hung_up;     /* the client has gone, so the job must not keep messages for it */
    bool holds_drain; /* a drain waits for it, even if its protocol is read-only */

    bool parked;
    uint64_t wake_at_ms;                     /* while it is parked */
    uint64_t calls_until_ms;                 /* of the current step, or 0 */
    struct gateway_job *due_prev, *due_next; /* set while it is in the gateway's `due` */
};

/* `address` is the client's IP address, which the audit log gives for all that the job does. */
void job_begin(struct gateway_job *job, struct gateway *gateway,
               const struct gateway_protocol *protocol, const char *address, struct instant now);
/* Gives the job's calls the rights of `key`, which the protocol has authenticated. With NULL they
 * have every right on a node without keys, and none on a node with keys. A job that is refused
 * before it makes any call may skip this. */
void job_authorize(struct gateway_job *job, const struct access_key *key);
/* In place of that, uses the session of another job, so that the enqueues of both keep their order.
 */
void job_share_session(struct gateway_job *job, const struct gateway_job *other);
/* Runs steps until one has calls to wait for. The job may have been freed when this returns. */
void job_run(struct gateway_job *job);
/* Reports that the client of a job that has not replied yet has closed its connection. */
void job_hang_up(struct gateway_job *job);

/* Ends a job other than the one whose step is running, with no further step. */
void job_cancel(struct gateway_job *job);

/* Makes the next step wait for job_wake() or for that steady_ms, which may be NEVER, as well as for
 * its calls. A hang-up and a drain wake it too. */
void job_park(struct gateway_job *job, uint64_t until_ms);
/* Does nothing unless the job is parked. Its step runs later, and never within this call. */
void job_wake(struct gateway_job *job);

/* Starts a call, and returns its index among the job's calls. The request is copied. */
size_t job_call(struct gateway_job *job, struct client_request request);
/* Keeps the calls made so far from becoming the `failure`: the next step checks them itself. */
void job_tolerate_failures(struct gateway_job *job);
/* Gives up this step's calls that are unfinished at that steady_ms. They get
 * SHARDQ_OUTCOME_UNKNOWN. It is not for enqueues, since those behind an abandoned one fail too. */
void job_limit_calls(struct gateway_job *job, uint64_t until_ms);
/* Frees the calls, which must all have finished, and their results. The next has the index 0. */
void job_clear_calls(struct gateway_job *job);
/* Each is NULL until that call has finished. */
const struct client_result *job_result(const struct gateway_job *job, size_t call);
const struct client_result *job_last_result(const struct gateway_job *job);

/* These are for gateway.c alone. */
void job_call_finished(struct gateway_job *job);
void job_end_poll(struct gateway_job *job);
void job_check_timers(struct gateway_job *job);
