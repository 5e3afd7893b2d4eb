/* Looking at messages without taking them: pages of a group's messages, and one by its seq_id.
 *
 * A page is filled from one partition after another, so the job never holds more than one answer. A
 * cursor is PARTITION-SEQ: the page begins in that partition, after that seq_id. */
#include "base/units.h"
#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"
#include "gateway/http/messages/rows.h"

#include <inttypes.h>

enum {
    DEFAULT_PAGE_MESSAGES = 10,
    PAGE_MS = 2000, /* after this, a page asks no further partition */
};

struct peeking {
    Wire__Selector selector;
    bool searching;
    ProtobufCBinaryData group;
    struct client_request only; /* pinned if the request names a partition */
    struct row_style style;
    uint32_t wanted;
    uint32_t partition;
    uint64_t after_seq;
    uint64_t until_ms;
};

static void add_to_page(struct api_job *job);

static void ask_partition(struct api_job *job)
{
    struct peeking *peeking = job->state;
    Wire__Peek peek = WIRE__PEEK__INIT;
    Wire__Find find = WIRE__FIND__INIT;
    peek.max_count = find.max_count = peeking->wanted;
    peek.after_seq = find.after_seq = peeking->after_seq;
    find.selector = &peeking->selector;
    Wire__Request request = peeking->searching ? (Wire__Request)REQUEST_OF(FIND, find, &find)
                                               : (Wire__Request)REQUEST_OF(PEEK, peek, &peek);
    request.group = peeking->group;
    api_call(job,
             (struct client_request){
                 .request = &request, .pinned = true, .partition = peeking->partition},
             add_to_page);
}

static void add_to_page(struct api_job *job)
{
    struct peeking *peeking = job->state;
    const struct client_result *result = job_last_result(&job->core);
    const Wire__Messages *messages = result->answers->response->messages;
    uint64_t last_seq = rows_put(job, result, result->answers, peeking->style);
    peeking->wanted -= (uint32_t)messages->n_seq_steps;
    peeking->after_seq =
        messages->more ? MAX(MAX(last_seq, messages->through), peeking->after_seq) : 0;
    peeking->partition += !messages->more;
    bool ended =
        !messages->more && (peeking->only.pinned || peeking->partition >= job->shape.partitions);
    job_clear_calls(&job->core);
    if (!ended && peeking->wanted && job->out.size < LIMIT_ANSWER_BYTES &&
        job->core.gateway->now.steady_ms < peeking->until_ms) {
        ask_partition(job);
        return;
    }
    json_close(&job->out, ']');
    if (ended)
        json_put_null(&job->out, "next");
    else
        json_put_string(
            &job->out, "next",
            phrase("%" PRIu32 "-%" PRIu64, peeking->partition, peeking->after_seq).text);
}

static void read_cursor(struct api_job *job, struct peeking *peeking)
{
    struct slice cursor = field_text(job, "cursor", SIZE_MAX);
    uint64_t partition = peeking->only.partition;
    if (cursor.size &&
        !(text_to_number(text_cut(&cursor, '-'), &partition) &&
          text_to_number(cursor, &peeking->after_seq) && partition < LIMIT_PARTITIONS &&
          (!peeking->only.pinned || partition == peeking->only.partition)))
        api_fail(job, API_INVALID, BAD_CURSOR);
    peeking->partition = (uint32_t)partition;
}

void api_peek(struct api_job *job)
{
    struct peeking *peeking = job->state = api_allocate(job, sizeof(*peeking));
    peeking->searching = field_selector(job, &peeking->selector) != 0;
    peeking->group = field_name(job, "group");
    peeking->wanted = field_count(job, DEFAULT_PAGE_MESSAGES, API_MOST_MESSAGES);
    peeking->style.most_body_bytes =
        field_number(job, "max_body", (struct number_rule){1, LIMIT_MESSAGE_BYTES, 0});
    peeking->until_ms = job->core.gateway->now.steady_ms + PAGE_MS;
    field_partition(job, &peeking->only);
    read_cursor(job, peeking);
    json_open(&job->out, "messages", '[');
    api_find_queue(job, false, ask_partition);
}

/* ---- One message */

struct reading {
    uint64_t seq;
    struct client_request call;
};

/* A read begins at the first message from that seq_id on that is still stored. */
static void write_message(struct api_job *job)
{
    uint64_t seq = ((const struct reading *)job->state)->seq;
    const struct client_result *result = job_last_result(&job->core);
    const Wire__Messages *messages = result->answers->response->messages;
    if (messages->n_seq_steps && messages->seq_steps[0] == seq)
        rows_put(job, result, result->answers, (struct row_style){.bare = true});
    else if (seq > messages->tail)
        api_fail(job, API_NO_MESSAGE, "the partition's newest message has the seq_id %" PRIu64,
                 messages->tail);
    else
        api_fail(job, API_NO_MESSAGE,
                 "message %" PRIu64 " is no longer stored, or was redriven for one group, in which "
                 "a peek finds it",
                 seq);
}

static void ask_for_message(struct api_job *job)
{
    const struct reading *reading = job->state;
    Wire__Read read = WIRE__READ__INIT;
    read.first_seq = reading->seq;
    read.max_count = 1;
    Wire__Request request = REQUEST_OF(READ, read, &read);
    struct client_request call = reading->call;
    call.request = &request;
    if (field_check_partition(job, call.pinned))
        api_call(job, call, write_message);
}

void api_read(struct api_job *job)
{
    struct reading *reading = job->state = api_allocate(job, sizeof(*reading));
    if (!text_to_number(job->item, &reading->seq) || !reading->seq)
        api_fail(job, API_INVALID, "a seq_id is a whole number from 1 up");
    field_partition(job, &reading->call);
    api_find_queue(job, false, ask_for_message);
}
