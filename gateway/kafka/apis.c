/* The list of APIs, and ApiVersions, which shows it to clients. */
#include "gateway/kafka/apis.h"

#define LIST_API(name) &kafka_##name##_api,
const struct kafka_api *const kafka_apis[] = {KAFKA_APIS(LIST_API) NULL};

const struct kafka_api *kafka_api_find(int16_t key)
{
    const struct kafka_api *const *api = kafka_apis;
    while (*api && (*api)->key != key)
        api++;
    return *api;
}

struct request {
    struct slice software_name, software_version;
};
LAYOUT(request, FIELD(request, software_name, .since = 3),
       FIELD(request, software_version, .since = 3));

struct range {
    int16_t key, oldest, newest;
};
LAYOUT(range, FIELD(range, key), FIELD(range, oldest), FIELD(range, newest));

struct response {
    int16_t error;
    KAFKA_ARRAY(struct range) ranges;
    int32_t throttle_time_ms;
};
LAYOUT(response, FIELD(response, error), ARRAY(response, ranges, .of = &range_layout),
       FIELD(response, throttle_time_ms, .since = 1));

/* A client whose version is too new gets the list with its error, and asks again. */
static void list_versions(struct kafka_job *job)
{
    struct response *response = job->response;
    if (job->version > job->api->newest)
        response->error = KAFKA_UNSUPPORTED_VERSION;
    KAFKA_RESIZE(job, &response->ranges, COUNT_OF(kafka_apis) - 1);
    for (size_t i = 0; kafka_apis[i]; i++)
        response->ranges.items[i] =
            (struct range){kafka_apis[i]->key, kafka_apis[i]->oldest, kafka_apis[i]->newest};
}

const struct kafka_api kafka_api_versions_api = {
    .name = "ApiVersions",
    .key = KAFKA_API_VERSIONS_KEY,
    .newest = 4,
    .flexible_since = 3,
    .request = &request_layout,
    .response = &response_layout,
    .before_login = true,
    .start = list_versions,
};
