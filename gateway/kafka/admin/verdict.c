#include "gateway/kafka/admin/verdict.h"

#include "gateway/kafka/topics.h"
#include "proto/binary.h"

void verdict_set(struct verdict *verdict, struct kafka_failure failure)
{
    verdict->error = failure.error;
    verdict->message = failure.message ? slice_of_text(failure.message) : (struct slice){0};
}

void verdict_call(struct verdict *verdict, struct kafka_job *job, const Wire__Request *request)
{
    verdict->call = 1 + job_call(&job->core, (struct client_request){.request = request});
}

void verdict_look_up(struct verdict *verdict, struct kafka_job *job, struct slice topic,
                     unsigned right)
{
    verdict_set(verdict, kafka_check_topic(job, topic));
    if (verdict->error)
        return;
    if (!kafka_require(job, right, topic, NULL)) {
        verdict->error = KAFKA_TOPIC_AUTHORIZATION_FAILED;
        verdict->message =
            kafka_format(job, "access key %s lacks the right %s=%s", job->connection->key_id,
                         access_right_name(right), (const char *)topic.data);
        return;
    }
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of(topic);
    verdict_call(verdict, job, &(Wire__Request)REQUEST_OF(LOOKUP, lookup, &lookup));
}

/* Administrative clients expect no error that speaks of a partition's leader. */
const Wire__Queue *verdict_collect(struct verdict *verdict, struct kafka_job *job)
{
    if (!verdict->call)
        return NULL;
    const struct client_result *result = job_result(&job->core, verdict->call - 1);
    verdict->call = 0;
    if (result->status == SHARDQ_OK) {
        const Wire__Response *response = result->answers ? result->answers->response : NULL;
        return response && response->result_case == WIRE__RESPONSE__RESULT_QUEUE ? response->queue
                                                                                 : NULL;
    }
    enum kafka_error error = kafka_error_of(result->status);
    if (error == KAFKA_NOT_LEADER_OR_FOLLOWER)
        error = KAFKA_REQUEST_TIMED_OUT;
    verdict_set(verdict, (struct kafka_failure){error, result->error});
    return NULL;
}
