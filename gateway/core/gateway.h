/* What every foreign protocol needs in order to be a client of the native one. A protocol's own
 * folder adds a codec, which reads its requests and writes its replies, and a mapping from those
 * requests to native calls.
 *
 *   gateway.h       the side that the server drives: stepping, draining, and the access keys
 *   job.h           the side that a protocol uses: one request, run as a series of native calls
 *   audit.h         the denials and acts that a protocol decides without the node
 *   sessions.h      the native client sessions, and their in-memory connections to the node
 *   queue_cache.h   a few milliseconds' memory of what queues are like
 *   http.h          requests and responses, for the protocols that HTTP carries
 *   text.h          slices of a request's text
 *
 * A node has one gateway, which all protocols share. It holds no durable state, does no I/O and
 * reads no clock. It reaches queues only through native requests, so the node applies the same
 * rights and limits to them as to those of any other client. */
#pragma once

#include "gateway/core/sessions.h"
#include "proto/audit.pb-c.h"
#include "security/access/access.h"

/* Protocols may read these fields. Only this folder writes them. */
struct gateway {
    struct instant now;     /* of the latest step or new job */
    bool draining;          /* the node is about to stop */
    uint64_t queue_changes; /* how often a job may have changed a queue's settings */
    uint64_t jobs_begun;
    struct gateway_job *jobs;
    struct gateway_job *due; /* those whose next step waits for nothing more */
    uint64_t timer_ms;       /* no job has a timer before this */
    struct session_pool sessions;
};

/* `address` is the node's own, as advertised, and must outlive the gateway. */
struct gateway *gateway_create(struct node *node, const char *address, uint64_t seed);
/* Abandons the jobs in progress. Destroy the node first, because it closes its connections. */
void gateway_destroy(struct gateway *gateway);

/* Gives the sessions their answers, runs the jobs that were waiting for them, and gives the node
 * the new requests. Returns the steady_ms by which this and node_step() must be called again. */
uint64_t gateway_step(struct gateway *gateway, struct instant now);

/* Prepares for the node to stop. Long polls end now and other jobs run to their end, because a
 * client that gets no reply repeats its request, and a repeated send may be a duplicate. Protocols
 * that write must refuse new requests from now on. */
void gateway_drain(struct gateway *gateway);
/* Whether every job of a protocol that writes has ended. */
bool gateway_is_drained(const struct gateway *gateway);

/* The one table of keys and rights, or NULL if the node has none. Each protocol checks its own kind
 * of credential against it, and passes the key to job_authorize(). A reload replaces the table, so
 * do not keep it past the current turn of the event loop. */
const struct access_keys *gateway_keys(const struct gateway *gateway);

/* The job whose requests have that Request.caller, or NULL if it has ended. */
const struct gateway_job *gateway_find_job(const struct gateway *gateway, uint64_t caller);

/* The cluster's format, or an earlier one. */
uint32_t gateway_format(const struct gateway *gateway);
