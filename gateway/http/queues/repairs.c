/* What an operator does about messages that are stuck: purge, skip and redrive. A request that the
 * first format can express is sent in that form, so it works before `upgrade finalize` too. */
#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"

static void write_purged(struct api_job *job)
{
    json_put_number(&job->out, "purged", api_total_count(job));
}

void api_purge(struct api_job *job)
{
    Wire__Purge purge = WIRE__PURGE__INIT;
    Wire__Request request = REQUEST_OF(PURGE, purge, &purge);
    request.group = field_name(job, "group");
    api_refuse_idempotency_key(job, "a purge", LOOK_BEFORE_RETRY);
    api_ask(job, &request, write_purged);
}

/* ---- Skipping */

struct skipping {
    Wire__Selector selector;
    Wire__Skip skip; /* used if its `which_case` is set */
    ProtobufCBinaryData group;
    struct client_request call;
};

static void write_skipped(struct api_job *job)
{
    json_put_number(&job->out, "skipped", api_total_count(job));
}

static void call_skip(struct api_job *job)
{
    struct skipping *skipping = job->state;
    Wire__Request request =
        skipping->skip.which_case
            ? (Wire__Request)REQUEST_OF(SKIP, skip, &skipping->skip)
            : (Wire__Request)REQUEST_OF(SKIP_SELECTED, skip_selected, &skipping->selector);
    request.group = skipping->group;
    struct client_request call = skipping->call;
    call.request = &request;
    if (!skipping->selector.seq || field_check_partition(job, call.pinned))
        api_call(job, call, write_skipped);
}

void api_skip(struct api_job *job)
{
    struct skipping *skipping = job->state = api_allocate(job, sizeof(*skipping));
    const Wire__Selector *selector = &skipping->selector;
    Wire__Skip *skip = &skipping->skip;
    wire__skip__init(skip);
    unsigned conditions = field_selector(job, &skipping->selector);
    bool all = field_flag(job, "all"), damaged = field_flag(job, "damaged");
    skipping->group = field_name(job, "group");
    field_partition(job, &skipping->call);
    if (api_fields_end(job) && damaged == (conditions != 0))
        api_fail(job, API_INVALID,
                 "say what to skip with \"seq\", \"key\", \"origin_group\" or \"text\", or else "
                 "with \"damaged\"");
    if (!selector->seq)
        api_refuse_idempotency_key(job, "a skip without \"seq\"", LOOK_BEFORE_RETRY);
    if (damaged) {
        skip->which_case = WIRE__SKIP__WHICH_DAMAGED;
        skip->damaged = true;
    } else if (conditions == 1 && selector->seq) {
        skip->which_case = WIRE__SKIP__WHICH_SEQ;
        skip->seq = selector->seq;
    } else if (conditions == 1 && selector->keyed_case && !all) {
        skip->which_case = WIRE__SKIP__WHICH_KEY;
        skip->key = selector->key;
    }
    api_find_queue(job, false, call_skip);
}

/* ---- Redriving */

static void write_redriving(struct api_job *job)
{
    json_put_number(&job->out, "redriving", api_total_count(job));
}

void api_redrive(struct api_job *job)
{
    Wire__Redrive redrive = WIRE__REDRIVE__INIT;
    redrive.destination = field_name(job, "destination");
    redrive.rate = (uint32_t)field_number(job, "rate", (struct number_rule){.most = UINT32_MAX});
    Wire__Selector selector;
    Wire__RedriveSelected selected = WIRE__REDRIVE_SELECTED__INIT;
    selected.redrive = &redrive;
    selected.selector = &selector;
    Wire__Request request =
        field_selector(job, &selector)
            ? (Wire__Request)REQUEST_OF(REDRIVE_SELECTED, redrive_selected, &selected)
            : (Wire__Request)REQUEST_OF(REDRIVE, redrive, &redrive);
    struct client_request call = {.request = &request};
    field_partition(job, &call);
    if (!selector.seq)
        api_refuse_idempotency_key(job, "a redrive without \"seq\"", LOOK_BEFORE_RETRY);
    api_call(job, call, write_redriving);
}

static void write_cancelled(struct api_job *job)
{
    json_put_flag(&job->out, "cancelled", true);
}

void api_cancel_redrive(struct api_job *job)
{
    Wire__Redrive redrive = WIRE__REDRIVE__INIT;
    redrive.cancel = true;
    api_ask(job, &(Wire__Request)REQUEST_OF(REDRIVE, redrive, &redrive), write_cancelled);
}
