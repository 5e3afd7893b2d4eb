/* InitProducerId. An id is 63 random bits, so nodes need not agree on anything to give one out. */
#include "gateway/kafka/apis.h"

struct request {
    struct slice transactional_id;
    int32_t transaction_timeout_ms;
};
LAYOUT(request, FIELD(request, transactional_id, .nullable = true),
       FIELD(request, transaction_timeout_ms));

struct response {
    int32_t throttle_time_ms;
    int16_t error;
    int64_t producer_id;
    int16_t epoch;
};
LAYOUT(response, FIELD(response, throttle_time_ms), FIELD(response, error),
       FIELD(response, producer_id), FIELD(response, epoch));

/* Of the errors that a broker may give here, every client gives up at once only on this one. */
static void give_id(struct kafka_job *job)
{
    const struct request *request = job->request;
    struct response *response = job->response;
    if (request->transactional_id.data) {
        kafka_warn(job->gateway,
                   "%s asked for transactions, which shardq does not have; unset its "
                   "transactional.id",
                   job->connection->host);
        *response = (struct response){
            .error = KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED, .producer_id = -1, .epoch = -1};
        return;
    }
    job->gateway->config.io.random(&response->producer_id, sizeof(response->producer_id));
    response->producer_id &= INT64_MAX;
}

const struct kafka_api kafka_init_producer_id_api = {
    .name = "InitProducerId",
    .key = 22,
    .newest = 1,
    .flexible_since = 2,
    .request = &request_layout,
    .response = &response_layout,
    .start = give_id,
};
