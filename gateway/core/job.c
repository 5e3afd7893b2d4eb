#include "gateway/core/job.h"

#include "base/invariant.h"

#include <utlist.h>

void job_begin(struct gateway_job *job, struct gateway *gateway,
               const struct gateway_protocol *protocol, struct instant now)
{
    *job = (struct gateway_job){
        .gateway = gateway, .protocol = protocol, .queue_changes = gateway->queue_changes};
    gateway->now = now;
    DL_APPEND(gateway->jobs, job);
}

void job_authorize(struct gateway_job *job, const struct access_key *key)
{
    INVARIANT(!job->session);
    job->session =
        sessions_acquire(&job->gateway->sessions, &job->protocol->sessions, key ? key->id : "");
}

void job_end(struct gateway_job *job, bool abandoned)
{
    VECTOR_EACH (call, &job->calls)
        client_call_free(*call);
    VECTOR_FREE(&job->calls);
    if (job->session)
        job->session->jobs--;
    DL_DELETE(job->gateway->jobs, job);
    job->protocol->free(job, abandoned);
}

void job_run(struct gateway_job *job)
{
    while (!job->unfinished_calls) {
        for (; job->checked_calls < job->calls.count && !job->failure; job->checked_calls++)
            if (job_result(job, job->checked_calls)->status != SHARDQ_OK)
                job->failure = job_result(job, job->checked_calls);
        if (!job->protocol->step(job, job->next_step++)) {
            /* A reply that did not wait for a call could not say whether it was carried out. */
            INVARIANT(!job->unfinished_calls);
            job_end(job, false);
            return;
        }
    }
}

size_t job_call(struct gateway_job *job, struct client_request request)
{
    INVARIANT(job->session);
    request.tag = job;
    VECTOR_PUSH(&job->calls, session_call(job->session, job->gateway->now.steady_ms, &request));
    job->unfinished_calls++;
    return job->calls.count - 1;
}

void job_call_finished(struct gateway_job *job)
{
    INVARIANT(job->unfinished_calls);
    job->unfinished_calls--;
    job_run(job);
}

void job_tolerate_failures(struct gateway_job *job)
{
    job->checked_calls = job->calls.count;
}

const struct client_result *job_result(const struct gateway_job *job, size_t call)
{
    INVARIANT(call < job->calls.count);
    return client_call_result(job->calls.items[call]);
}

const struct client_result *job_last_result(const struct gateway_job *job)
{
    return job_result(job, job->calls.count - 1);
}

void job_end_poll(struct gateway_job *job)
{
    if (job->polling && !job_last_result(job))
        session_cut_short(job->session, VECTOR_LAST(&job->calls));
    job->polling = false;
}

void job_hang_up(struct gateway_job *job)
{
    job->hung_up = true;
    job_end_poll(job);
}
