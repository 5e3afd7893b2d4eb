#include "gateway/http/gateway.h"

#include "gateway/core/audit.h"
#include "gateway/core/queue_cache.h"
#include "gateway/http/fields.h"
#include "gateway/http/routes.h"
#include "gateway/http/sites.h"

enum {
    /* This outlasts many takeovers, and is within the 30 s after which many clients give up. */
    CALL_TIMEOUT_MS = 25000,
    IDEMPOTENCY_KEY_BYTES = 255,
};

/* ---- Running a handler */

static void respond(struct api_job *job)
{
    if (job->changes_queue)
        queue_cache_invalidate(job->core.gateway);
    if (!api_fields_end(job)) {
        api_error_respond(job->error, job->responder);
        return;
    }
    buffer_append(&job->out, "}\n", 2);
    job->responder->respond(job->responder,
                            &(struct http_response){.status = 200,
                                                    .content_type = "application/json",
                                                    .body = buffer_slice(&job->out)});
}

/* The port counts the request's bytes. What the job keeps while it waits is added to those. */
static void charge_memory(struct api_job *job)
{
    size_t bytes =
        sizeof(*job) + job->arena.used_bytes + job->scratch.used_bytes + job->out.capacity;
    if (bytes > job->charged_bytes)
        api_charge(job, bytes - job->charged_bytes);
    job->charged_bytes = MAX(job->charged_bytes, bytes);
}

static bool run_step(struct gateway_job *core, size_t number)
{
    (void)number;
    struct api_job *job = (struct api_job *)core;
    if (core->failure)
        api_fail_as(job, core->failure);
    api_step *step = job->next;
    job->next = NULL;
    if (!job->error.code)
        step(job);
    job->key = NULL;
    if (!job->next) {
        respond(job);
        return false;
    }
    charge_memory(job);
    return true;
}

static void free_job(struct gateway_job *core, bool abandoned)
{
    struct api_job *job = (struct api_job *)core;
    if (abandoned)
        job->responder->respond(job->responder, NULL);
    arena_free(&job->arena);
    arena_free(&job->scratch);
    buffer_free(&job->out);
    free(job);
}

static const struct gateway_protocol changing_protocol = {
    .sessions = {.name = "HTTP", .timeout_ms = CALL_TIMEOUT_MS, .shared = true},
    .step = run_step,
    .free = free_job,
    .audited_as = WIRE__AUDIT_PROTOCOL__HTTP,
};

/* A node that is stopping does not wait for these, since a search can take minutes. */
static const struct gateway_protocol reading_protocol = {
    .sessions = {.name = "HTTP", .timeout_ms = CALL_TIMEOUT_MS, .shared = true},
    .read_only = true,
    .step = run_step,
    .free = free_job,
    .audited_as = WIRE__AUDIT_PROTOCOL__HTTP,
};

/* ---- Admitting a request */

static bool check_site(struct api_job *job, const struct http_request *request, bool changes)
{
    if (site_is_foreign(request))
        api_fail(job, API_CROSS_SITE, "the request comes from another site's page");
    else if (!gateway_keys(job->core.gateway) &&
             site_may_be_rebound(request, changes, job->config->own_hosts))
        api_fail(job, API_CROSS_SITE,
                 "a node without --auth-file serves a browser only at an IP address, at a name "
                 "without a dot, or at one in its --http-hosts");
    else
        return true;
    job_audit(&job->core,
              (struct audit_report){.act = "login", .denial = WIRE__DENIAL__CROSS_SITE});
    return false;
}

static bool log_in(struct api_job *job, const struct http_request *request)
{
    struct http_login login = http_log_in(job->core.gateway, request);
    if (login.refusal)
        return api_fail(job, login.challenge ? API_UNAUTHENTICATED : API_DENIED, "%s",
                        login.refusal);
    job->key = login.key;
    job_authorize(&job->core, login.key);
    return true;
}

static bool read_idempotency_key(struct api_job *job, const struct http_request *request)
{
    struct slice key = http_request_header(request, "Idempotency-Key");
    if (key.size > IDEMPOTENCY_KEY_BYTES)
        return api_fail(job, API_INVALID, "an Idempotency-Key may have at most %d bytes",
                        IDEMPOTENCY_KEY_BYTES);
    if (key.size)
        job->idempotency_key = text_copy(&job->arena, key);
    return true;
}

static void admit(struct api_job *job, const struct http_request *request, bool changes)
{
    if (!check_site(job, request, changes))
        return;
    const struct api_route *route =
        routes_find(job, changes ? request->method : "GET", request->path);
    if (!route || (!route->open && !log_in(job, request)))
        return;
    if (job->core.gateway->draining)
        api_fail(job, API_UNAVAILABLE, "this node is stopping; send the request to another");
    else if (read_idempotency_key(job, request))
        fields_read(job, request, !changes);
    job->changes_queue = route->changes_queue;
    job->next = route->start;
}

void api_serve(const struct api_config *config, struct instant now,
               const struct http_request *request, struct http_responder *responder)
{
    bool changes = !http_request_only_reads(request);
    struct api_job *job = NEW(struct api_job);
    job_begin(&job->core, config->core, changes ? &changing_protocol : &reading_protocol,
              request->address, now);
    job->config = config;
    job->responder = responder;
    json_open(&job->out, NULL, '{');
    admit(job, request, changes);
    job_run(&job->core);
}

void api_refuse(const char *cause, struct http_responder *responder)
{
    api_error_respond((struct api_error){.code = API_UNAVAILABLE, .message = cause}, responder);
}
