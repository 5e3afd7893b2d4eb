/* Message move tasks. A task is a native redrive, which each partition of the source carries out
 * and remembers under one id. Its handle is that id and the source's name. */
#include "base/random.h"
#include "gateway/sqs/queues/queue_attributes.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    MOST_RATE = 500,
    MOST_LISTED = 10,
};

#define ID_BOUND UINT64_C(1000000000000000000) /* what text_to_number() can read */

struct move_request {
    uint64_t id;
    uint64_t rate;
    uint64_t listed;
    uint64_t moved; /* before the cancellation */
    const char *destination;
};

static bool read_arn(struct sqs_job *job, const char *parameter, const char **queue)
{
    struct slice arn;
    if (!sqs_read_text(job, &job->params.root, parameter, &arn, &job->error))
        return false;
    *queue = names_read_arn(job, arn);
    return *queue || JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE,
                              "The %s %.*s is not a queue's ARN.", parameter, QUOTED(arn));
}

/* These actions report a missing queue as ResourceNotFoundException, so they check their calls. */
static bool check_found(struct sqs_job *job)
{
    for (size_t i = 0; i < job->core.calls.count && !job->error.code; i++)
        if (job_result(&job->core, i)->status != SHARDQ_OK)
            job->error = sqs_error_of(job, job_result(&job->core, i));
    if (job->error.code == ERROR_QUEUE_DOES_NOT_EXIST)
        job->error.code = ERROR_RESOURCE_NOT_FOUND;
    return !job->error.code;
}

static void call_redrive(struct sqs_job *job, Wire__Redrive *redrive)
{
    Wire__Request request = REQUEST_OF(REDRIVE, redrive, redrive);
    sqs_call(job, &request);
    job_tolerate_failures(&job->core);
}

static void write_handle(struct sqs_job *job, uint64_t id)
{
    writer_text(job->writer, "TaskHandle",
                text_format(&job->arena, "%" PRIu64 "-%s", id, job->queue));
}

/* ---- Starting */

static void read_start(struct sqs_job *job)
{
    struct move_request *move = job->state = sqs_allocate(job, sizeof(*move));
    struct bounds rate = {"MaxNumberOfMessagesPerSecond", 1, MOST_RATE};
    if (!read_arn(job, "SourceArn", &job->queue) ||
        !sqs_read_number(job, &job->params.root, rate, &move->rate, &job->error) ||
        (param_text(&job->params.root, "DestinationArn").size &&
         !read_arn(job, "DestinationArn", &move->destination)))
        return;
    sqs_look_up_queue(job);
    if (move->destination)
        sqs_look_up(job, move->destination);
    job_tolerate_failures(&job->core);
}

static void start(struct sqs_job *job)
{
    struct move_request *move = job->state;
    if (!check_found(job))
        return;
    const Wire__Queue *source = sqs_found_queue(job, 0);
    if (move->destination && queue_is_fifo(sqs_found_queue(job, 1)) != queue_is_fifo(source)) {
        JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE,
                 "The source and the destination must both be FIFO queues, or neither.");
        return;
    }
    Wire__Redrive redrive = WIRE__REDRIVE__INIT;
    redrive.id = move->id = 1 + random_below(&job->gateway->random, ID_BOUND - 1);
    redrive.rate = (uint32_t)move->rate;
    if (move->destination)
        redrive.destination = binary_of_text(move->destination);
    call_redrive(job, &redrive);
}

static void write_started(struct sqs_job *job)
{
    if (check_found(job))
        write_handle(job, ((const struct move_request *)job->state)->id);
}

/* ---- Listing */

static void add_share(Wire__RedriveRun *task, const Wire__RedriveRun *share)
{
    task->count += share->count;
    task->moved += share->moved;
    task->running |= share->running;
    task->cancelled |= share->cancelled;
    task->failed |= share->failed;
}

/* Adds up the partitions' shares of each task. Returns how many tasks there are, newest first. */
static size_t collect(struct sqs_job *job, Wire__RedriveRun **found)
{
    const struct client_answer *answers = job_last_result(&job->core)->answers;
    size_t room = 0, count = 0;
    for (const struct client_answer *answer = answers; answer; answer = answer->next)
        room += sqs_group_state(answer) ? sqs_group_state(answer)->n_redrives : 0;
    Wire__RedriveRun *tasks = *found = sqs_allocate(job, room * sizeof(*tasks));
    for (const struct client_answer *answer = answers; answer; answer = answer->next) {
        const Wire__GroupState *group = sqs_group_state(answer);
        for (size_t i = 0; group && i < group->n_redrives; i++) {
            const Wire__RedriveRun *share = group->redrives[i];
            size_t at = 0;
            while (at < count && tasks[at].id != share->id)
                at++;
            if (at < count) {
                add_share(&tasks[at], share);
                continue;
            }
            for (count++; at && tasks[at - 1].started_at_ms <= share->started_at_ms; at--)
                tasks[at] = tasks[at - 1];
            tasks[at] = *share;
        }
    }
    return count;
}

static void describe(struct sqs_job *job)
{
    sqs_describe(job);
    job_tolerate_failures(&job->core);
}

static void read_list(struct sqs_job *job)
{
    struct move_request *move = job->state = sqs_allocate(job, sizeof(*move));
    move->listed = 1;
    if (read_arn(job, "SourceArn", &job->queue) &&
        sqs_read_number(job, &job->params.root, (struct bounds){"MaxResults", 1, MOST_LISTED},
                        &move->listed, &job->error))
        describe(job);
}

static void write_number(struct sqs_job *job, const char *name, uint64_t number)
{
    writer_literal(job->writer, name, text_of_number(&job->arena, number, 1));
}

static const char *status_of(const Wire__RedriveRun *task)
{
    if (task->cancelled)
        return task->running ? "CANCELLING" : "CANCELLED";
    if (task->running)
        return "RUNNING";
    return task->failed ? "FAILED" : "COMPLETED";
}

static void write_task(struct sqs_job *job, const Wire__RedriveRun *task)
{
    struct sqs_writer *writer = job->writer;
    struct slice status = slice_of_text(status_of(task));
    writer_open_member(writer, (struct slice){0});
    if (text_is(status, "RUNNING"))
        write_handle(job, task->id);
    writer_text(writer, "Status", status);
    writer_text(writer, "SourceArn", names_arn(job, slice_of_text(job->queue)));
    if (task->destination.len)
        writer_text(writer, "DestinationArn", names_arn(job, binary_slice(task->destination)));
    if (task->rate)
        write_number(job, "MaxNumberOfMessagesPerSecond", task->rate);
    write_number(job, "ApproximateNumberOfMessagesMoved", task->moved);
    write_number(job, "ApproximateNumberOfMessagesToMove", task->count);
    if (text_is(status, "FAILED"))
        writer_text(writer, "FailureReason",
                    slice_of_text(error_names(ERROR_QUEUE_DOES_NOT_EXIST).code));
    write_number(job, "StartedTimestamp", task->started_at_ms);
    writer_close(writer);
}

static void write_tasks(struct sqs_job *job)
{
    if (!check_found(job))
        return;
    Wire__RedriveRun *tasks;
    size_t count = collect(job, &tasks);
    writer_open_collection(
        job->writer,
        (struct collection_names){"Results", "ListMessageMoveTasksResultEntry", NULL, true});
    for (size_t i = 0; i < MIN(count, ((const struct move_request *)job->state)->listed); i++)
        write_task(job, &tasks[i]);
    writer_close(job->writer);
}

/* ---- Cancelling */

static void fail_not_running(struct sqs_job *job)
{
    JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE, "Only active tasks can be cancelled.");
}

static void read_handle(struct sqs_job *job)
{
    struct move_request *move = job->state = sqs_allocate(job, sizeof(*move));
    struct slice rest;
    if (!sqs_read_text(job, &job->params.root, "TaskHandle", &rest, &job->error))
        return;
    if (!text_to_number(text_cut(&rest, '-'), &move->id) || !name_valid(rest.data, rest.size)) {
        JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE, "The TaskHandle is not one of this server's.");
        return;
    }
    job->queue = (const char *)text_copy(&job->arena, rest).data;
    describe(job);
}

/* The result is all zero if there is no such task. */
static Wire__RedriveRun find_task(struct sqs_job *job)
{
    Wire__RedriveRun *tasks;
    for (size_t i = collect(job, &tasks); i--;)
        if (tasks[i].id == ((const struct move_request *)job->state)->id)
            return tasks[i];
    return (Wire__RedriveRun){0};
}

static void cancel(struct sqs_job *job)
{
    if (!check_found(job))
        return;
    Wire__RedriveRun task = find_task(job);
    ((struct move_request *)job->state)->moved = task.moved;
    Wire__Redrive redrive = WIRE__REDRIVE__INIT;
    redrive.id = task.id;
    redrive.cancel = true;
    if (!task.id)
        JOB_FAIL(job, ERROR_RESOURCE_NOT_FOUND, "There is no task with that TaskHandle.");
    else if (!task.running || task.cancelled)
        fail_not_running(job);
    else
        call_redrive(job, &redrive);
}

static void describe_again(struct sqs_job *job)
{
    if (check_found(job))
        describe(job);
}

/* The cancellation has been made, so a failure to look at the task afterwards is no refusal. But a
 * task that is seen to have run to its end just before it was not cancelled. */
static void write_cancelled(struct sqs_job *job)
{
    const struct move_request *move = job->state;
    Wire__RedriveRun task = {0};
    if (job_last_result(&job->core)->status == SHARDQ_OK)
        task = find_task(job);
    if (task.id && !task.cancelled)
        fail_not_running(job);
    else
        write_number(job, "ApproximateNumberOfMessagesMoved", MAX(task.moved, move->moved));
}

const struct action move_task_actions[] = {
    {.name = "StartMessageMoveTask", .steps = {read_start, start, write_started}},
    {.name = "ListMessageMoveTasks", .steps = {read_list, write_tasks}},
    {.name = "CancelMessageMoveTask",
     .steps = {read_handle, cancel, describe_again, write_cancelled}},
    {0},
};
