/* Creating, deleting and moving a consumer group. */
#include "client/blocking/client.h"
#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"
#include "gateway/http/queues/summary.h"
#include "json/values.h"

static void change_group(struct api_job *job, Wire__Request__OpCase op)
{
    Wire__ChangeGroup change = WIRE__CHANGE_GROUP__INIT;
    change.queue = binary_of_text(job->queue);
    change.group = binary_of(job->item);
    Wire__Request request = REQUEST_OF(CREATE_GROUP, create_group, &change);
    request.op_case = op;
    api_ask(job, &request, summary_write_changed);
}

void api_create_group(struct api_job *job)
{
    change_group(job, WIRE__REQUEST__OP_CREATE_GROUP);
}

void api_delete_group(struct api_job *job)
{
    api_refuse_idempotency_key(job, "a deletion", LOOK_BEFORE_RETRY);
    change_group(job, WIRE__REQUEST__OP_DELETE_GROUP);
}

/* ---- Seeking */

struct seeking {
    Wire__Seek seek;
    struct client_request call;
};

static void write_depth(struct api_job *job)
{
    json_put_number(&job->out, "depth", api_total_count(job));
}

static void call_seek(struct api_job *job)
{
    struct seeking *seeking = job->state;
    Wire__Request request = REQUEST_OF(SEEK, seek, &seeking->seek);
    request.group = binary_of(job->item);
    struct client_request call = seeking->call;
    call.request = &request;
    bool one_message = seeking->seek.to_case == WIRE__SEEK__TO_SEQ && seeking->seek.seq > 1;
    if (!one_message || field_check_partition(job, call.pinned))
        api_call(job, call, write_depth);
}

static void read_target(struct api_job *job, Wire__Seek *seek)
{
    uint64_t seq = field_number(job, "seq", (struct number_rule){1, MOST_EXACT_NUMBER, 0});
    bool start = field_flag(job, "start"), end = field_flag(job, "end");
    bool timed = field_given(job, "time");
    if ((seq != 0) + start + end + timed != 1)
        api_fail(job, API_INVALID,
                 "say where to with one of \"seq\", \"time\", \"start\" and \"end\"");
    wire__seek__init(seek);
    if (timed) {
        seek->to_case = WIRE__SEEK__TO_TIME_MS;
        if (!parse_time(value_phrase(field_value(job, "time")).text, job->core.gateway->now.wall_ms,
                        &seek->time_ms))
            api_fail(job, API_INVALID,
                     "\"time\" must be a time with its zone, such as 2025-01-31T09:00:00Z, or an "
                     "age, such as \"2h ago\"");
    } else if (end) {
        seek->to_case = WIRE__SEEK__TO_END;
        seek->end = true;
    } else {
        seek->to_case = WIRE__SEEK__TO_SEQ;
        seek->seq = start ? 1 : seq;
    }
}

void api_seek_group(struct api_job *job)
{
    struct seeking *seeking = job->state = api_allocate(job, sizeof(*seeking));
    read_target(job, &seeking->seek);
    field_partition(job, &seeking->call);
    api_refuse_idempotency_key(job, "a seek", LOOK_BEFORE_RETRY);
    api_find_queue(job, false, call_seek);
}
