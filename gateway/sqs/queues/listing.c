/* ListQueues and ListDeadLetterSourceQueues. They read native pages until one SQS page is full. A
 * NextToken is the last name given, so it works on any node and never expires. */
#include "gateway/sqs/job.h"

enum {
    MOST_RESULTS = 1000
};

struct queue_page {
    uint64_t room;
    struct slice after;
    bool asked;
    bool more;
    size_t count;
    struct slice names[MOST_RESULTS];
};

static void begin(struct sqs_job *job)
{
    struct queue_page *page = job->state = sqs_allocate(job, sizeof(*page));
    const struct param *params = &job->params.root;
    page->room = MOST_RESULTS;
    page->after = param_text(params, "NextToken");
    if (sqs_read_number(job, params, (struct bounds){"MaxResults", 1, MOST_RESULTS}, &page->room,
                        &job->error) &&
        page->after.size && !name_valid(page->after.data, page->after.size))
        JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE, "The NextToken is not one of this server's.");
}

/* Adds the queues of one native answer. Returns whether the page needs another answer. */
static bool add_to_page(const struct sqs_job *job, struct queue_page *page,
                        const Wire__Queues *answer)
{
    for (size_t i = 0; i < answer->n_queues; i++) {
        const Wire__Queue *queue = answer->queues[i];
        page->after = binary_slice(queue->name);
        if (job->queue && !text_is(binary_slice(queue->settings->dead_letter), job->queue))
            continue;
        page->more = page->count == page->room;
        if (page->more)
            return false;
        page->names[page->count++] = page->after;
    }
    return answer->more;
}

/* If the job has a queue, it lists only the queues whose dead letters go to that one. */
static void gather(struct sqs_job *job)
{
    struct queue_page *page = job->state;
    if (page->asked &&
        !add_to_page(job, page, job_last_result(&job->core)->answers->response->queues))
        return;
    Wire__ListQueues list = WIRE__LIST_QUEUES__INIT;
    list.after = binary_of(page->after);
    if (!job->queue) {
        list.prefix = binary_of(param_text(&job->params.root, "QueueNamePrefix"));
        list.max_count = (uint32_t)(page->room - page->count + 1) % (MOST_RESULTS + 1);
    }
    Wire__Request request = REQUEST_OF(LIST_QUEUES, list_queues, &list);
    sqs_call(job, &request);
    page->asked = true;
    job->core.next_step--; /* Runs this step again, on the answer. */
}

static void write_page(struct sqs_job *job)
{
    const struct queue_page *page = job->state;
    struct collection_names names = {job->queue ? "queueUrls" : "QueueUrls", "QueueUrl", NULL,
                                     job->queue != NULL};
    writer_open_collection(job->writer, names);
    for (size_t i = 0; i < page->count; i++)
        writer_member(job->writer, (struct slice){0}, names_url(job, page->names[i]));
    writer_close(job->writer);
    if (page->more && param_find(&job->params.root, "MaxResults"))
        writer_text(job->writer, "NextToken", page->names[page->count - 1]);
}

const struct action listing_actions[] = {
    {.name = "ListQueues", .steps = {begin, gather, write_page}},
    {.name = "ListDeadLetterSourceQueues",
     .steps = {names_read_queue_url, sqs_look_up_queue, begin, gather, write_page}},
    {0},
};
