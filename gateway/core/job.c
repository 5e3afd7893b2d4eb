#include "gateway/core/job.h"

#include "base/invariant.h"

#include <utlist.h>

void job_begin(struct gateway_job *job, struct gateway *gateway,
               const struct gateway_protocol *protocol, const char *address, struct instant now)
{
    *job = (struct gateway_job){
        .gateway = gateway, .protocol = protocol, .queue_changes = gateway->queue_changes};
    job->number = ++gateway->jobs_begun;
    memcpy(job->address, address, strnlen(address, sizeof(job->address) - 1));
    gateway->now = now;
    DL_APPEND(gateway->jobs, job);
}

void job_authorize(struct gateway_job *job, const struct access_key *key)
{
    INVARIANT(!job->session);
    job->session =
        sessions_acquire(&job->gateway->sessions, &job->protocol->sessions, key ? key->id : "");
}

void job_share_session(struct gateway_job *job, const struct gateway_job *other)
{
    INVARIANT(!job->session && other->session);
    job->session = other->session;
    job->session->jobs++;
}

static void unschedule(struct gateway_job *job)
{
    if (job->due_prev)
        DL_DELETE2(job->gateway->due, job, due_prev, due_next);
    job->due_prev = NULL;
}

static void schedule_if_ready(struct gateway_job *job)
{
    if (!job->parked && !job->unfinished_calls && !job->due_prev)
        DL_APPEND2(job->gateway->due, job, due_prev, due_next);
}

static void job_end(struct gateway_job *job, bool abandoned)
{
    unschedule(job);
    VECTOR_EACH (call, &job->calls)
        client_call_free(*call);
    VECTOR_FREE(&job->calls);
    if (job->session)
        job->session->jobs--;
    DL_DELETE(job->gateway->jobs, job);
    job->protocol->free(job, abandoned);
}

void job_cancel(struct gateway_job *job)
{
    job_end(job, true);
}

void job_park(struct gateway_job *job, uint64_t until_ms)
{
    job->parked = true;
    job->wake_at_ms = until_ms;
    job->gateway->timer_ms = MIN(job->gateway->timer_ms, until_ms);
}

void job_wake(struct gateway_job *job)
{
    if (!job->parked)
        return;
    job->parked = false;
    schedule_if_ready(job);
}

void job_limit_calls(struct gateway_job *job, uint64_t until_ms)
{
    job->calls_until_ms = until_ms;
    job->gateway->timer_ms = MIN(job->gateway->timer_ms, until_ms);
}

static void abandon_calls(struct gateway_job *job)
{
    VECTOR_EACH (call, &job->calls) {
        if (!*call || client_call_result(*call))
            continue;
        client_call_free(*call);
        *call = NULL;
        job->unfinished_calls--;
    }
    job->calls_until_ms = 0;
    schedule_if_ready(job);
}

void job_check_timers(struct gateway_job *job)
{
    uint64_t now_ms = job->gateway->now.steady_ms;
    if (job->calls_until_ms > now_ms)
        job_limit_calls(job, job->calls_until_ms);
    else if (job->calls_until_ms)
        abandon_calls(job);
    if (job->parked && job->wake_at_ms > now_ms)
        job_park(job, job->wake_at_ms);
    else
        job_wake(job);
}

void job_clear_calls(struct gateway_job *job)
{
    INVARIANT(!job->unfinished_calls);
    VECTOR_EACH (call, &job->calls)
        client_call_free(*call);
    job->calls.count = job->checked_calls = 0;
    job->failure = NULL;
    job->polling = false;
}

void job_run(struct gateway_job *job)
{
    for (unschedule(job); !job->unfinished_calls && !job->parked; unschedule(job)) {
        job->calls_until_ms = 0;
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
    request.caller = job->number;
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
    static const struct client_result abandoned = {.status = SHARDQ_OUTCOME_UNKNOWN,
                                                   .error = "no answer in time"};
    INVARIANT(call < job->calls.count);
    return job->calls.items[call] ? client_call_result(job->calls.items[call]) : &abandoned;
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
    job_wake(job);
}

void job_hang_up(struct gateway_job *job)
{
    job->hung_up = true;
    job_end_poll(job);
}
