/* Receives and dequeues, with long polls.
 *
 * An Idempotency-Key becomes the take's attempt id, which the partition journals with the lease.
 * The node that gets a retry cannot know which partition served the first attempt, so with several
 * it asks them all for that attempt's messages before it takes new ones.
 *
 * A dequeue leaves nothing that a retry could find, so it takes no Idempotency-Key. */
#include "base/units.h"
#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"
#include "gateway/http/messages/rows.h"
#include "proto/batch.h"
#include "proto/formats.h"

struct taking {
    Wire__Take take;
    ProtobufCBinaryData group;
    const struct client_result *result; /* the call that got the messages */
};

static void call_take(struct api_job *job, Wire__Take *take, struct client_request call,
                      api_step *next)
{
    Wire__Request request = REQUEST_OF(TAKE, take, take);
    request.group = ((const struct taking *)job->state)->group;
    call.request = &request;
    call.enough_bytes = LIMIT_ANSWER_BYTES;
    /* A second take in the same partition would be a retry of the first, and repeat its messages.
     */
    call.one_answer = take->attempt != 0;
    api_call(job, call, next);
}

static void give_back(struct api_job *job, api_step *next)
{
    const struct client_result *result = ((const struct taking *)job->state)->result;
    for (const struct client_answer *answer = result->answers; answer; answer = answer->next) {
        const Wire__Messages *messages = answer->response->messages;
        Wire__Settle settle = WIRE__SETTLE__INIT;
        settle.action = WIRE__SETTLE__ACTION__NACK;
        settle.group_id = messages->group_id;
        settle.n_seqs = settle.n_deliveries = messages->n_seq_steps;
        settle.seqs = api_allocate(job, settle.n_seqs * sizeof(uint64_t));
        settle.deliveries = api_allocate(job, settle.n_seqs * sizeof(uint64_t));
        for (size_t i = 0; i < settle.n_seqs; i++) {
            settle.seqs[i] = (i ? settle.seqs[i - 1] : 0) + messages->seq_steps[i];
            settle.deliveries[i] = messages->delivery;
        }
        Wire__Request request = REQUEST_OF(SETTLE, settle, &settle);
        request.partition = result->queue_id + answer->partition;
        api_ask(job, &request, next);
        api_charge(job, batch_bytes(messages->batch));
    }
}

static void write_no_messages(struct api_job *job)
{
    json_open(&job->out, "messages", '[');
    json_close(&job->out, ']');
}

static void write_messages(struct api_job *job)
{
    const struct taking *taking = job->state;
    const struct client_result *result = taking->result;
    json_open(&job->out, "messages", '[');
    for (const struct client_answer *answer = result->answers; answer; answer = answer->next)
        rows_put(job, result, answer,
                 (struct row_style){.taken = true, .with_receipt = taking->take.lease});
    json_close(&job->out, ']');
    /* These messages must reach the client, and so must the news that others may be lost. */
    if (result->status == SHARDQ_OUTCOME_UNKNOWN) {
        json_open(&job->out, "warnings", '[');
        json_put_string(&job->out, NULL,
                        phrase("more messages may have been taken: %.400s", result->error).text);
        json_close(&job->out, ']');
    }
}

static void hand_over(struct api_job *job, const struct client_result *result)
{
    struct taking *taking = job->state;
    taking->result = result;
    if (!result->answers && result->status != SHARDQ_OK && result->status != SHARDQ_INTERRUPTED) {
        api_fail_as(job, result);
    } else if (!result->answers || (job->core.hung_up && taking->take.attempt)) {
        /* What an attempt has leased stays so for its retry, which may have the messages already.
         */
        write_no_messages(job);
    } else if (job->core.hung_up && taking->take.lease) {
        /* They were leased just as the client hung up, and would be hidden until the lease ends. */
        give_back(job, write_no_messages);
    } else {
        write_messages(job);
    }
}

static void took(struct api_job *job)
{
    job->core.polling = false;
    hand_over(job, job_last_result(&job->core));
}

static void take_new(struct api_job *job)
{
    Wire__Take *take = &((struct taking *)job->state)->take;
    if (job->core.gateway->draining)
        take->wait_ms = 0;
    call_take(job, take, (struct client_request){0}, took);
    job_tolerate_failures(&job->core);
    job->core.polling = job->next && take->wait_ms;
    if (job->core.polling)
        job->responder->watch(job->responder, &job->core);
}

static void resume_or_take_new(struct api_job *job)
{
    for (size_t call = 0; call < job->core.calls.count; call++) {
        if (job_result(&job->core, call)->answers) {
            hand_over(job, job_result(&job->core, call));
            return;
        }
    }
    /* A partition that has not answered may hold the attempt's messages. */
    for (size_t call = 0; call < job->core.calls.count; call++)
        if (job_result(&job->core, call)->status != SHARDQ_OK)
            api_fail_as(job, job_result(&job->core, call));
    take_new(job);
}

static void look_for_attempt(struct api_job *job)
{
    if (job->shape.partitions == 1) {
        take_new(job);
        return;
    }
    if (gateway_format(job->core.gateway) < FORMAT_OF_ONLY_RETRY) {
        api_fail(
            job, API_UNSUPPORTED,
            "an Idempotency-Key on a queue of several partitions needs the cluster's format 2");
        return;
    }
    Wire__Take probe = ((const struct taking *)job->state)->take;
    probe.only_retry = true;
    probe.wait_ms = 0;
    for (uint32_t partition = 0; partition < job->shape.partitions; partition++)
        call_take(job, &probe, (struct client_request){.pinned = true, .partition = partition},
                  resume_or_take_new);
    job_tolerate_failures(&job->core);
}

static void start_take(struct api_job *job, bool receiving)
{
    struct taking *taking = job->state = api_allocate(job, sizeof(*taking));
    Wire__Take *take = &taking->take;
    wire__take__init(take);
    take->lease = receiving;
    taking->group = field_name(job, "group");
    take->max_count = field_count(job, 1, API_MOST_MESSAGES);
    take->wait_ms = (uint32_t)field_duration(job, "wait", LIMIT_WAIT_MS);
    if (receiving)
        take->lease_ms = (uint32_t)field_duration(job, "lease", LIMIT_LEASE_MS);
    else
        api_refuse_idempotency_key(job, "a dequeue", "use receive with the key, and then ack");
    if (job->idempotency_key.size) {
        take->attempt = api_request_id(job, "receive") | 1;
        api_find_queue(job, false, look_for_attempt);
    } else {
        take_new(job);
    }
}

void api_receive(struct api_job *job)
{
    start_take(job, true);
}

void api_dequeue(struct api_job *job)
{
    start_take(job, false);
}
