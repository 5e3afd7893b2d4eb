/* Turns an HTTP request into a job: who asks, in which encoding, and for which action. */
#include "gateway/sqs/job.h"
#include "gateway/sqs/signature.h"

#include <strings.h>
#include <utlist.h>

#define DEFAULT_REGION "us-east-1"
#define TARGET_PREFIX "AmazonSQS."

enum {
    HOST_BYTES = 262,
    REGION_BYTES = 64,
    /* A session can have only so many takes waiting, and each of its steps visits all its calls. */
    JOBS_PER_CALLER = LIMIT_UNSETTLED / 4,
};

struct sqs_gateway *sqs_gateway_create(const struct sqs_host *host, const char *account,
                                       uint64_t seed)
{
    struct sqs_gateway *gateway = NEW(struct sqs_gateway);
    *gateway =
        (struct sqs_gateway){.host = *host, .account = account, .seed = seed, .random = seed};
    return gateway;
}

void sqs_gateway_destroy(struct sqs_gateway *gateway)
{
    struct sqs_job *job, *next_job;
    DL_FOREACH_SAFE (gateway->jobs, job, next_job)
        job_free(job);
    struct caller *caller, *next_caller;
    LL_FOREACH_SAFE(gateway->callers, caller, next_caller)
    {
        free(caller->key_id);
        free(caller);
    }
    digest_destroy(&gateway->md5);
    digest_destroy(&gateway->sha256);
    digest_destroy(&gateway->signing_sha256);
    batch_builder_clear(&gateway->columns, 0);
    buffer_free(&gateway->reply);
    free(gateway);
}

struct slice sqs_request_header(const struct sqs_request *request, const char *name)
{
    for (size_t i = 0; i < request->header_count; i++)
        if (strcasecmp(request->headers[i].name, name) == 0)
            return slice_of_text(request->headers[i].value);
    return (struct slice){0};
}

/* ---- Who asks */

static void join_caller(struct sqs_job *job, struct slice key_id)
{
    struct sqs_gateway *gateway = job->gateway;
    struct caller **place = &gateway->callers;
    while (*place && ((*place)->jobs >= JOBS_PER_CALLER ||
                      !text_is(key_id, (*place)->key_id ? (*place)->key_id : "")))
        place = &(*place)->next;
    if (!*place) {
        *place = NEW(struct caller);
        if (key_id.size)
            (*place)->key_id = memory_must(strndup((const char *)key_id.data, key_id.size));
        (*place)->client = gateway->host.open_client(gateway->host.context, (*place)->key_id);
    }
    job->caller = *place;
    job->caller->jobs++;
}

static bool check_signature(struct sqs_job *job, const struct sqs_request *request,
                            const struct signature *signature)
{
    struct sqs_gateway *gateway = job->gateway;
    if (!sqs_request_header(request, "Authorization").size)
        return JOB_FAIL(job, FAULT_MISSING_AUTHENTICATION_TOKEN,
                        "this server has access keys: sign the request with one, in its "
                        "Authorization header");
    if (!signature)
        return JOB_FAIL(job, FAULT_INCOMPLETE_SIGNATURE,
                        "the Authorization header must be a Signature Version 4 for the service "
                        "sqs");
    if (!gateway->signing_sha256.state)
        gateway->signing_sha256 = digest_create("SHA256");
    struct signature_check check = {
        .request = request,
        .secret = gateway->host.secret_of(gateway->host.context, signature->key_id),
        .now_seconds = gateway->now.wall_ms / 1000,
        .sha256 = &gateway->signing_sha256,
        .arena = &job->arena,
    };
    if (!check.secret.size)
        return JOB_FAIL(job, FAULT_INVALID_CLIENT_TOKEN_ID,
                        "the access key id is not one of this server's");
    return signature_verify(signature, &check, &job->fault);
}

static bool names_loopback(struct slice host)
{
    if (text_begins(host, "[::1]"))
        return true;
    struct slice name = text_cut(&host, ':');
    return text_is(name, "localhost") || text_is(name, "127.0.0.1");
}

/* Without keys, nothing else keeps a page on any site from using this port. A browser marks every
 * POST as its own, but a plain GET only if that goes to loopback by such a name. */
static bool check_not_a_browser(struct sqs_job *job, const struct sqs_request *request)
{
    if (sqs_request_header(request, "Origin").size ||
        sqs_request_header(request, "Sec-Fetch-Site").size)
        return JOB_FAIL(job, FAULT_ACCESS_DENIED,
                        "a server without access keys takes no SQS request from a web browser");
    return strcmp(request->method, "POST") == 0 ||
           names_loopback(sqs_request_header(request, "Host")) ||
           JOB_FAIL(job, FAULT_ACCESS_DENIED,
                    "a server without access keys takes a GET only at localhost, as any other may "
                    "be from a web browser; use POST");
}

static bool admit(struct sqs_job *job, const struct sqs_request *request)
{
    struct signature signature;
    bool parsed = signature_parse(sqs_request_header(request, "Authorization"), &signature);
    if (request->must_be_signed ? !check_signature(job, request, parsed ? &signature : NULL)
                                : !check_not_a_browser(job, request))
        return false;
    /* A queue has no region, so its ARN names the one that the client believes in. */
    bool has_region = parsed && signature.region.size && signature.region.size <= REGION_BYTES &&
                      text_is_word(signature.region, "-");
    job->region = has_region ? text_copy(&job->arena, signature.region) : TEXT(DEFAULT_REGION);
    join_caller(job, request->must_be_signed ? signature.key_id : (struct slice){0});
    return true;
}

/* ---- What for */

static bool read_address(struct sqs_job *job, const struct sqs_request *request)
{
    struct slice host = sqs_request_header(request, "Host");
    if (!host.size || host.size > HOST_BYTES || !text_is_word(host, ".-_:[]"))
        return JOB_FAIL(job, FAULT_INVALID_ADDRESS,
                        "the request needs a Host header that is a host's name or address");
    job->host = text_copy(&job->arena, host);
    job->https =
        request->over_tls || text_is(sqs_request_header(request, "X-Forwarded-Proto"), "https");
    job->path = text_copy(&job->arena, slice_of_text(request->path));
    return true;
}

static bool read_params(struct sqs_job *job, const struct sqs_request *request)
{
    struct params *params = &job->params;
    params->arena = &job->arena;
    const char *error;
    if (job->encoding == ENCODING_JSON) {
        error = params_read_json(params, request->body, request->body_size);
    } else {
        struct slice query = text_copy(&job->arena, slice_of_text(request->query));
        error = params_read_query(params, (uint8_t *)query.data, query.size);
        error = error ? error : params_read_query(params, request->body, request->body_size);
        error = error ? error : params_shape_query(params);
    }
    enum fault_code code =
        job->encoding == ENCODING_JSON ? FAULT_SERIALIZATION : FAULT_MALFORMED_QUERY_STRING;
    return !error || JOB_FAIL(job, code, "the request cannot be read: %s", error);
}

static bool find_action(struct sqs_job *job, struct slice target)
{
    static const struct action *const tables[] = {
        send_actions, receive_actions, settle_actions,   queue_actions,
        tag_actions,  listing_actions, move_task_actions};
    struct slice name = target.size ? target : param_text(&job->params.root, "Action");
    if (text_begins(target, TARGET_PREFIX))
        name = text_from(target, strlen(TARGET_PREFIX));
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (job->action = tables[i]; job->action->name; job->action++)
            if (text_is(name, job->action->name))
                return true;
    job->action = NULL;
    if (name.size)
        return JOB_FAIL(job, FAULT_INVALID_ACTION, "SQS has no action %.*s", QUOTED(name));
    return JOB_FAIL(job, FAULT_MISSING_ACTION,
                    "this is the SQS API, and a request needs an X-Amz-Target header or an Action "
                    "parameter");
}

/* Not before the first request, since it costs a node megabytes of OpenSSL. */
static bool prepare_checksums(struct sqs_job *job)
{
    struct sqs_gateway *gateway = job->gateway;
    if (!gateway->md5.state)
        gateway->md5 = digest_create_checksum("MD5");
    if (!gateway->sha256.state)
        gateway->sha256 = digest_create_checksum("SHA256");
    return (gateway->md5.state && gateway->sha256.state) ||
           JOB_FAIL(job, FAULT_UNSUPPORTED_OPERATION,
                    "SQS needs %s for its checksums, and this node's OpenSSL is built without it; "
                    "use a native client, or another build of OpenSSL",
                    gateway->md5.state ? "SHA-256" : "MD5");
}

void sqs_gateway_serve(struct sqs_gateway *gateway, struct instant now,
                       const struct sqs_request *request)
{
    struct slice target = sqs_request_header(request, "X-Amz-Target");
    struct sqs_job *job = NEW(struct sqs_job);
    job->gateway = gateway;
    job->tag = request->tag;
    job->encoding = target.size ? ENCODING_JSON : ENCODING_XML;
    job->changes = gateway->changes;
    gateway->now = now;
    DL_APPEND(gateway->jobs, job);
    if (gateway->winding_down)
        JOB_FAIL(job, FAULT_SERVICE_UNAVAILABLE,
                 "this node is stopping, and did not carry out the request; send it to another");
    else if (admit(job, request) && prepare_checksums(job) && read_address(job, request) &&
             read_params(job, request))
        find_action(job, target);
    job_advance(job);
}

void sqs_gateway_finished(struct sqs_gateway *gateway, struct instant now, struct client_call *call)
{
    struct sqs_job *job = client_call_result(call)->tag;
    gateway->now = now;
    job->unfinished--;
    job_advance(job);
}

static void end_poll(struct sqs_job *job)
{
    if (job->polling && !job_last_result(job))
        job->gateway->host.cut_short(job->caller->client, VECTOR_LAST(&job->calls));
    job->polling = false;
}

void sqs_gateway_wind_down(struct sqs_gateway *gateway)
{
    gateway->winding_down = true;
    struct sqs_job *job;
    DL_FOREACH (gateway->jobs, job)
        end_poll(job);
}

void sqs_job_hung_up(struct sqs_job *job)
{
    job->hung_up = true;
    end_poll(job);
}
