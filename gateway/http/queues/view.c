#include "gateway/http/queues/view.h"

#include "client/blocking/client.h"

static void described(struct api_job *job)
{
    struct queue_view *view = job->state;
    for (const struct client_answer *answer = job_last_result(&job->core)->answers; answer;
         answer = answer->next) {
        view->partitions[view->count++] = answer->response->partition;
        mirroring_add_partition(&view->mirroring, answer->response->partition);
    }
    view->next(job);
}

static void describe(struct api_job *job)
{
    struct queue_view *view = job->state;
    view->queue = api_response(job)->queue;
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = REQUEST_OF(DESCRIBE, describe, &empty);
    api_call(job,
             (struct client_request){.request = &request,
                                     .partitions = view->queue->settings->partitions},
             described);
}

void view_look_up(struct api_job *job, api_step *next)
{
    struct queue_view *view = job->state;
    view->next = next;
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of_text(job->queue);
    api_ask(job, &(Wire__Request)REQUEST_OF(LOOKUP, lookup, &lookup), describe);
}
