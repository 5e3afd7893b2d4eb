/* Turns an HTTP request into a job: who asks, in which encoding, and for which action. */
#include "base/invariant.h"
#include "gateway/core/audit.h"
#include "gateway/core/queue_cache.h"
#include "gateway/sqs/codec/signature.h"
#include "gateway/sqs/job.h"

#include <ctype.h>

#define DEFAULT_REGION "us-east-1"
#define FORM_TYPE "application/x-www-form-urlencoded"
#define TARGET_PREFIX "AmazonSQS."

enum {
    HOST_BYTES = 262,
    REGION_BYTES = 64,
    /* This outlasts many takeovers, and is within the 30 s that the hastiest SDK waits to read. */
    CALL_TIMEOUT_MS = 25000,
};

struct sqs_gateway *sqs_gateway_create(struct gateway *core, struct sqs_config config)
{
    struct sqs_gateway *gateway = NEW(struct sqs_gateway);
    *gateway = (struct sqs_gateway){.core = core, .config = config, .random = config.seed};
    return gateway;
}

void sqs_gateway_destroy(struct sqs_gateway *gateway)
{
    digest_destroy(&gateway->md5);
    digest_destroy(&gateway->sha256);
    digest_destroy(&gateway->signing_sha256);
    batch_builder_clear(&gateway->columns, 0);
    buffer_free(&gateway->reply);
    free(gateway);
}

/* ---- Authentication */

static bool check_signature(struct sqs_job *job, const struct http_request *request,
                            const struct signature *signature, const struct access_key *key)
{
    struct sqs_gateway *gateway = job->gateway;
    if (!http_request_header(request, "Authorization").size)
        return JOB_FAIL(job, ERROR_MISSING_AUTHENTICATION_TOKEN,
                        "this server has access keys: sign the request with one, in its "
                        "Authorization header");
    if (!signature)
        return JOB_FAIL(job, ERROR_INCOMPLETE_SIGNATURE,
                        "the Authorization header must be a Signature Version 4 for the service "
                        "sqs");
    if (!gateway->signing_sha256.state)
        gateway->signing_sha256 = digest_create("SHA256");
    if (!key)
        return JOB_FAIL(job, ERROR_INVALID_CLIENT_TOKEN_ID,
                        "the access key id is not one of this server's");
    struct signature_check check = {
        .request = request,
        .secret = slice_of_text(key->secret),
        .now_seconds = gateway->core->now.wall_ms / 1000,
        .sha256 = &gateway->signing_sha256,
        .arena = &job->arena,
    };
    return signature_verify(signature, &check, &job->error);
}

static bool names_loopback(struct slice host)
{
    if (text_begins(host, "[::1]"))
        return true;
    struct slice name = text_cut(&host, ':');
    return text_is(name, "localhost") || text_is(name, "127.0.0.1");
}

/* On a node without keys, only this check keeps a web page on any site from using the port. A
 * browser adds Origin or Sec-Fetch-Site to every POST, but to a plain GET only if the host is named
 * as loopback. So a GET to any other name cannot be told from a browser's, and is refused. */
static bool check_not_a_browser(struct sqs_job *job, const struct http_request *request)
{
    if (http_request_header(request, "Origin").size ||
        http_request_header(request, "Sec-Fetch-Site").size)
        return JOB_FAIL(job, ERROR_ACCESS_DENIED,
                        "a server without access keys takes no SQS request from a web browser");
    return strcmp(request->method, "POST") == 0 ||
           names_loopback(http_request_header(request, "Host")) ||
           JOB_FAIL(job, ERROR_ACCESS_DENIED,
                    "a server without access keys takes a GET only at localhost, as any other may "
                    "be from a web browser; use POST");
}

static Wire__Denial denial_of(enum sqs_error_code code)
{
    switch (code) {
    case ERROR_MISSING_AUTHENTICATION_TOKEN:
        return WIRE__DENIAL__NO_KEY;
    case ERROR_INVALID_CLIENT_TOKEN_ID:
        return WIRE__DENIAL__UNKNOWN_KEY;
    case ERROR_SIGNATURE_DOES_NOT_MATCH:
        return WIRE__DENIAL__WRONG_SECRET;
    case ERROR_ACCESS_DENIED:
        return WIRE__DENIAL__CROSS_SITE;
    default:
        return WIRE__DENIAL__BAD_CREDENTIALS;
    }
}

static bool authenticate(struct sqs_job *job, const struct http_request *request)
{
    struct signature signature;
    bool parsed = signature_parse(http_request_header(request, "Authorization"), &signature);
    const struct access_keys *keys = gateway_keys(job->gateway->core);
    const struct access_key *key = keys && parsed ? access_find(keys, signature.key_id) : NULL;
    if (keys ? !check_signature(job, request, parsed ? &signature : NULL, key)
             : !check_not_a_browser(job, request)) {
        job_audit(&job->core, (struct audit_report){.act = "login",
                                                    .key_id = key ? key->id : NULL,
                                                    .denial = denial_of(job->error.code)});
        return false;
    }
    /* A queue has no region, so its ARN names the one that the client believes in. */
    bool has_region = parsed && signature.region.size && signature.region.size <= REGION_BYTES &&
                      text_is_word(signature.region, "-");
    job->region = has_region ? text_copy(&job->arena, signature.region) : TEXT(DEFAULT_REGION);
    job_authorize(&job->core, key);
    return true;
}

/* ---- Parsing */

static bool read_address(struct sqs_job *job, const struct http_request *request)
{
    struct slice host = http_request_header(request, "Host");
    if (!host.size || host.size > HOST_BYTES || !text_is_word(host, ".-_:[]"))
        return JOB_FAIL(job, ERROR_INVALID_ADDRESS,
                        "the request needs a Host header that is a host's name or address");
    job->host = text_copy(&job->arena, host);
    job->https =
        request->over_tls || text_is(http_request_header(request, "X-Forwarded-Proto"), "https");
    job->path = text_copy(&job->arena, slice_of_text(request->path));
    return true;
}

/* Proxies add this header as well as programs, so a bad one is no reason to refuse a request. */
static void read_trace(struct sqs_job *job, const struct http_request *request)
{
    struct slice trace = http_request_header(request, "X-Amzn-Trace-Id");
    if (trace.size && text_valid(trace))
        job->trace = text_copy(&job->arena, trace);
}

static bool has_action(struct slice form)
{
    while (form.size)
        if (text_begins(text_cut(&form, '&'), "Action="))
            return true;
    return false;
}

static bool opens_json_object(struct slice body)
{
    if (text_begins(body, "\xef\xbb\xbf"))
        body = text_from(body, 3);
    while (body.size && isspace(body.data[0]))
        body = text_from(body, 1);
    return text_begins(body, "{");
}

/* Some clients send a form beside an X-Amz-Target header. Others, such as curl, call any body a
 * form, even JSON. So neither header decides alone. */
static enum encoding encoding_of(const struct http_request *request, struct slice target)
{
    struct slice body = {request->body, request->body_size};
    if (!target.size)
        return ENCODING_XML;
    if (opens_json_object(body))
        return ENCODING_JSON;
    struct slice type = http_request_header(request, "Content-Type");
    bool form = body.size && text_is_in_any_case(text_cut(&type, ';'), FORM_TYPE);
    return form || has_action(body) || has_action(slice_of_text(request->query)) ? ENCODING_XML
                                                                                 : ENCODING_JSON;
}

static bool read_params(struct sqs_job *job, const struct http_request *request)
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
    enum sqs_error_code code =
        job->encoding == ENCODING_JSON ? ERROR_SERIALIZATION : ERROR_MALFORMED_QUERY_STRING;
    return !error || JOB_FAIL(job, code, "the request cannot be read: %s", error);
}

static bool find_action(struct sqs_job *job, struct slice target)
{
    static const struct action *const tables[] = {
        send_actions, receive_actions, settle_actions,   queue_actions,
        tag_actions,  listing_actions, move_task_actions};
    struct slice name = param_text(&job->params.root, "Action");
    if (!name.size || job->encoding == ENCODING_JSON)
        name = text_from(target, text_begins(target, TARGET_PREFIX) ? strlen(TARGET_PREFIX) : 0);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (job->action = tables[i]; job->action->name; job->action++)
            if (text_is(name, job->action->name))
                return true;
    job->action = NULL;
    if (name.size)
        return JOB_FAIL(job, ERROR_INVALID_ACTION, "SQS has no action %.*s", QUOTED(name));
    return JOB_FAIL(job, ERROR_MISSING_ACTION,
                    "this is the SQS API, and a request needs an X-Amz-Target header or an Action "
                    "parameter");
}

/* The digests are set up at the first request, because loading them costs megabytes that a node
 * without SQS clients should not pay. */
static bool prepare_checksums(struct sqs_job *job)
{
    struct sqs_gateway *gateway = job->gateway;
    if (!gateway->md5.state)
        gateway->md5 = digest_create_checksum("MD5");
    if (!gateway->sha256.state)
        gateway->sha256 = digest_create_checksum("SHA256");
    return (gateway->md5.state && gateway->sha256.state) ||
           JOB_FAIL(job, ERROR_UNSUPPORTED_OPERATION,
                    "SQS needs %s for its checksums, and this node's OpenSSL is built without it; "
                    "use a native client, or another build of OpenSSL",
                    gateway->md5.state ? "SHA-256" : "MD5");
}

/* ---- Running the action */

static bool run_step(struct gateway_job *core, size_t number)
{
    struct sqs_job *job = (struct sqs_job *)core;
    if (core->failure && !job->error.code)
        job->error = sqs_error_of(job, core->failure);
    INVARIANT(number + 1 < ACTION_STEPS);
    /* The step that writes the result is left to sqs_reply(), which first opens the envelope. */
    if (!job->error.code && job->action->steps[job->action->no_result ? number : number + 1]) {
        job->action->steps[number](job);
        return true;
    }
    if (job->action && job->action->changes_queue)
        queue_cache_invalidate(core->gateway);
    sqs_reply(job, number);
    return false;
}

static void free_job(struct gateway_job *core, bool abandoned)
{
    struct sqs_job *job = (struct sqs_job *)core;
    if (abandoned)
        job->responder->respond(job->responder, NULL);
    arena_free(&job->arena);
    free(job);
}

static const struct gateway_protocol sqs_protocol = {
    .sessions = {.name = "SQS", .timeout_ms = CALL_TIMEOUT_MS, .shared = true},
    .step = run_step,
    .free = free_job,
    .audited_as = WIRE__AUDIT_PROTOCOL__SQS,
};

void sqs_gateway_serve(struct sqs_gateway *gateway, struct instant now,
                       const struct http_request *request, struct http_responder *responder)
{
    struct slice target = http_request_header(request, "X-Amz-Target");
    struct sqs_job *job = NEW(struct sqs_job);
    job_begin(&job->core, gateway->core, &sqs_protocol, request->address, now);
    job->gateway = gateway;
    job->responder = responder;
    job->encoding = encoding_of(request, target);
    read_trace(job, request);
    if (gateway->core->draining)
        JOB_FAIL(job, ERROR_SERVICE_UNAVAILABLE,
                 "this node is stopping, and did not carry out the request; send it to another");
    else if (authenticate(job, request) && prepare_checksums(job) && read_address(job, request) &&
             read_params(job, request))
        find_action(job, target);
    job_run(&job->core);
}
