#include "gateway/core/gateway.h"

#include "cluster/node.h"
#include "gateway/core/job.h"

#include <utlist.h>

struct gateway *gateway_create(struct node *node, const char *address, uint64_t seed)
{
    struct gateway *gateway = NEW(struct gateway);
    gateway->sessions = (struct session_pool){.node = node, .address = address, .random = seed};
    return gateway;
}

void gateway_destroy(struct gateway *gateway)
{
    while (gateway->jobs)
        job_cancel(gateway->jobs);
    sessions_free(&gateway->sessions);
    free(gateway);
}

uint64_t gateway_step(struct gateway *gateway, struct instant now)
{
    gateway->now = now;
    sessions_receive(&gateway->sessions, now.steady_ms);
    if (gateway->timer_ms <= now.steady_ms) {
        gateway->timer_ms = NEVER;
        for (struct gateway_job *job = gateway->jobs; job; job = job->next)
            job_check_timers(job);
    }
    while (gateway->due)
        job_run(gateway->due);
    struct native_session *session;
    DL_FOREACH (gateway->sessions.all, session)
        for (struct client_call *call; (call = session_next_finished(session, now.steady_ms));)
            job_call_finished(client_call_result(call)->tag);
    uint64_t deadline_ms = sessions_flush(&gateway->sessions, now);
    return gateway->due ? 0 : MIN(deadline_ms, gateway->timer_ms);
}

void gateway_drain(struct gateway *gateway)
{
    gateway->draining = true;
    struct gateway_job *job;
    DL_FOREACH (gateway->jobs, job)
        job_end_poll(job);
}

bool gateway_is_drained(const struct gateway *gateway)
{
    const struct gateway_job *job = gateway->jobs;
    while (job && job->protocol->read_only && !job->holds_drain)
        job = job->next;
    return !job;
}

const struct access_keys *gateway_keys(const struct gateway *gateway)
{
    return node_keys(gateway->sessions.node);
}

/* The list is in the order of the numbers, and the job is most likely one of the newest. */
const struct gateway_job *gateway_find_job(const struct gateway *gateway, uint64_t caller)
{
    const struct gateway_job *job = gateway->jobs ? gateway->jobs->prev : NULL;
    while (job && job->number > caller && job != gateway->jobs)
        job = job->prev;
    return job && job->number == caller ? job : NULL;
}

uint32_t gateway_format(const struct gateway *gateway)
{
    return node_format(gateway->sessions.node);
}
