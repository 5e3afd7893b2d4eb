/* Promoting a mirror's copy, and ending a mirror at its source.
 *
 * A planned switch may outlast any request, so its route only asks for it, and the caller watches
 * the queue. No route looks at the queue again after its change: were that to fail, the error would
 * say that nothing had been done. */
#include "client/blocking/client.h"
#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"
#include "gateway/http/queues/view.h"
#include "json/mirroring.h"

enum {
    DEFAULT_DRAIN_MS = 30 * 1000,
};

struct promotion {
    struct queue_view view;
    enum promotion_kind kind;
    uint32_t drain_ms;
};

static void call_unmirror(struct api_job *job, bool take_back, api_step *next)
{
    Wire__Unmirror unmirror = WIRE__UNMIRROR__INIT;
    unmirror.take_back = take_back;
    api_ask(job, &(Wire__Request)REQUEST_OF(UNMIRROR, unmirror, &unmirror), next);
}

static void write_mirroring(struct api_job *job, const Wire__Queue *queue)
{
    const struct queue_view *view = job->state;
    json_put_string(&job->out, "name", job->queue);
    json_put_mirroring(&job->out, queue, &view->mirroring, JSON_IN_SECONDS);
}

static void write_taken_back(struct api_job *job)
{
    struct queue_view *view = job->state;
    view->mirroring.mirror_count = 0;
    view->mirroring.handed_over = false;
    write_mirroring(job, view->queue);
}

static void write_moved(struct api_job *job)
{
    const struct promotion *promotion = job->state;
    const Wire__Queue *queue = api_response(job)->queue;
    if (promotion->kind == PROMOTION_CANCELLED &&
        queue->copy->state >= WIRE__COPY__STATE__SWITCHING)
        api_fail(job, API_INVALID, "it is too late to call the switch off, as %s has %s",
                 job->queue,
                 queue_is_copy(queue) ? "begun to take its source's place" : "been promoted");
    else
        write_mirroring(job, queue);
}

static void move(struct api_job *job)
{
    static const Wire__Copy__State states[] = {
        [PROMOTION_PLANNED] = WIRE__COPY__STATE__ASKED,
        [PROMOTION_FORCED] = WIRE__COPY__STATE__FORCED,
        [PROMOTION_CANCELLED] = WIRE__COPY__STATE__FOLLOWING,
    };
    const struct promotion *promotion = job->state;
    const struct queue_view *view = &promotion->view;
    struct mirror_words refusal = promotion_refusal(view->queue, &view->mirroring, promotion->kind);
    if (*refusal.text) {
        api_fail(job, API_INVALID, "%s", refusal.text);
        return;
    }
    if (view->mirroring.handed_over) {
        call_unmirror(job, true, write_taken_back);
        return;
    }
    Wire__Promote promote = WIRE__PROMOTE__INIT;
    promote.name = binary_of_text(job->queue);
    promote.id = view->queue->id;
    promote.state = states[promotion->kind];
    promote.attempt = promotion_attempt(view->queue->copy);
    promote.drain_ms = promotion->drain_ms;
    api_ask(job, &(Wire__Request)REQUEST_OF(PROMOTE, promote, &promote), write_moved);
}

void api_promote(struct api_job *job)
{
    struct promotion *promotion = job->state = api_allocate(job, sizeof(*promotion));
    promotion->kind = field_flag(job, "force") ? PROMOTION_FORCED : PROMOTION_PLANNED;
    promotion->drain_ms = field_given(job, "drain")
                              ? (uint32_t)field_duration(job, "drain", LIMIT_LEASE_MS)
                              : DEFAULT_DRAIN_MS;
    /* By the time of a retry, the queue may have been handed over, and would be taken back. */
    if (promotion->kind == PROMOTION_FORCED)
        api_refuse_idempotency_key(job, "a forced promotion", LOOK_BEFORE_RETRY);
    view_look_up(job, move);
}

void api_cancel_promotion(struct api_job *job)
{
    struct promotion *promotion = job->state = api_allocate(job, sizeof(*promotion));
    promotion->kind = PROMOTION_CANCELLED;
    view_look_up(job, move);
}

/* Each partition counts the same mirrors. */
static void write_unmirrored(struct api_job *job)
{
    uint64_t count = 0;
    for (const struct client_answer *answer = job_last_result(&job->core)->answers; answer;
         answer = answer->next)
        count = MAX(count, answer->response->count);
    json_put_number(&job->out, "unmirrored", count);
}

void api_unmirror(struct api_job *job)
{
    api_refuse_idempotency_key(job, "an unmirror", LOOK_BEFORE_RETRY);
    call_unmirror(job, false, write_unmirrored);
}
