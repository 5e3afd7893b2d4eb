/* DescribeConfigs, AlterConfigs and IncrementalAlterConfigs. The last changes only the configs that
 * it names, while AlterConfigs also returns all the others to their defaults. */
#include "gateway/core/queue_cache.h"
#include "gateway/kafka/admin/configs.h"
#include "gateway/kafka/admin/verdict.h"
#include "gateway/kafka/apis.h"
#include "gateway/kafka/topics.h"

enum {
    ALTER_CONFIGS_KEY = 33,
    RESOURCE_CONFIGS = 256,
};

/* A request's resources become those of its response. */
struct resource {
    int8_t type;
    struct slice name;
    KAFKA_ARRAY(struct slice) wanted; /* null or empty for all */
    struct config_changes changes;

    struct verdict verdict;
    struct configs configs;
};

struct message {
    KAFKA_ARRAY(struct resource) resources;
    bool synonyms, documentation, validate_only;
    int32_t throttle_time_ms;
};

/* A group's configs are constants that any client may learn. */
static void find_resources(struct kafka_job *job, unsigned right, kafka_step *next)
{
    struct message *response = job->response;
    response->resources = ((const struct message *)job->request)->resources;
    const struct access_key *key = kafka_key(job->connection);
    VECTOR_EACH (resource, &response->resources) {
        if (resource->type == RESOURCE_TOPIC) {
            verdict_look_up(&resource->verdict, job, resource->name, right);
        } else if (resource->type != RESOURCE_BROKER && resource->type != RESOURCE_GROUP) {
            verdict_set(&resource->verdict,
                        (struct kafka_failure){KAFKA_INVALID_REQUEST,
                                               "only topics, brokers and groups have configs"});
        } else if (resource->type == RESOURCE_BROKER && key &&
                   !access_allows_everywhere(key, right)) {
            kafka_audit_denial(job, right, (struct slice){0}, NULL);
            resource->verdict.error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
            resource->verdict.message = kafka_format(job, "access key %s lacks the right %s=*",
                                                     key->id, access_right_name(right));
        }
    }
    kafka_then(job, next);
}

/* ---- Describing */

LAYOUT_AS(asked_resource, resource, FIELD(resource, type), FIELD(resource, name),
          ARRAY(resource, wanted, .nullable = true));
LAYOUT_AS(question, message,
          ARRAY(message, resources, .of = &asked_resource_layout, .most = KAFKA_REQUEST_TOPICS),
          FIELD(message, synonyms, .since = 1), FIELD(message, documentation, .since = 3));

LAYOUT(config, FIELD(config, name), FIELD(config, value, .nullable = true),
       FIELD(config, read_only), FIELD(config, is_default, .before = 1),
       FIELD(config, source, .since = 1), FIELD(config, sensitive),
       ARRAY(config, synonyms, .since = 1), FIELD(config, type, .since = 3),
       FIELD(config, documentation, .since = 3, .nullable = true));
LAYOUT_AS(described_resource, resource, FIELD(resource, verdict.error),
          FIELD(resource, verdict.message, .nullable = true), FIELD(resource, type),
          FIELD(resource, name), ARRAY(resource, configs, .of = &config_layout));
LAYOUT_AS(description, message, FIELD(message, throttle_time_ms),
          ARRAY(message, resources, .of = &described_resource_layout));

static bool is_wanted(const struct resource *resource, const struct config *config)
{
    VECTOR_EACH (name, &resource->wanted)
        if (slice_equal(*name, config->name))
            return true;
    return !resource->wanted.count;
}

static void describe(struct kafka_job *job)
{
    const struct message *request = job->request;
    VECTOR_EACH (resource, &((struct message *)job->response)->resources) {
        const Wire__Queue *queue = verdict_collect(&resource->verdict, job);
        if (resource->verdict.error)
            continue;
        struct configs all =
            configs_describe(job, (uint8_t)resource->type, queue ? queue->settings : NULL);
        resource->configs.items = all.items;
        VECTOR_EACH (config, &all) {
            if (!request->documentation)
                config->documentation = (struct slice){0};
            if (is_wanted(resource, config))
                resource->configs.items[resource->configs.count++] = *config;
        }
    }
}

static void start_describing(struct kafka_job *job)
{
    find_resources(job, ACCESS_MONITOR, describe);
}

const struct kafka_api kafka_describe_configs_api = {
    .name = "DescribeConfigs",
    .key = 32,
    .newest = 4,
    .flexible_since = 4,
    .request = &question_layout,
    .response = &description_layout,
    .start = start_describing,
};

/* ---- Altering */

LAYOUT_AS(value, config_change, FIELD(config_change, name),
          FIELD(config_change, value, .nullable = true));
LAYOUT_AS(replaced_resource, resource, FIELD(resource, type), FIELD(resource, name),
          ARRAY(resource, changes, .of = &value_layout, .most = RESOURCE_CONFIGS));
LAYOUT_AS(replacement, message,
          ARRAY(message, resources, .of = &replaced_resource_layout, .most = KAFKA_REQUEST_TOPICS),
          FIELD(message, validate_only));

LAYOUT(config_change, FIELD(config_change, name), FIELD(config_change, operation),
       FIELD(config_change, value, .nullable = true));
LAYOUT_AS(amended_resource, resource, FIELD(resource, type), FIELD(resource, name),
          ARRAY(resource, changes, .of = &config_change_layout, .most = RESOURCE_CONFIGS));
LAYOUT_AS(amendment, message,
          ARRAY(message, resources, .of = &amended_resource_layout, .most = KAFKA_REQUEST_TOPICS),
          FIELD(message, validate_only));

LAYOUT_AS(altered_resource, resource, FIELD(resource, verdict.error),
          FIELD(resource, verdict.message, .nullable = true), FIELD(resource, type),
          FIELD(resource, name));
LAYOUT_AS(alteration, message, FIELD(message, throttle_time_ms),
          ARRAY(message, resources, .of = &altered_resource_layout));

static void report(struct kafka_job *job)
{
    queue_cache_invalidate(job->core.gateway);
    VECTOR_EACH (resource, &((struct message *)job->response)->resources)
        verdict_collect(&resource->verdict, job);
}

static void alter(struct kafka_job *job)
{
    const struct message *request = job->request;
    VECTOR_EACH (resource, &((struct message *)job->response)->resources) {
        struct verdict *verdict = &resource->verdict;
        const Wire__Queue *queue = verdict_collect(verdict, job);
        if (verdict->error)
            continue;
        Wire__PutQueue *put =
            queue ? configs_begin_update(job, queue, job->api->key == ALTER_CONFIGS_KEY) : NULL;
        verdict_set(verdict, configs_apply(job, (uint8_t)resource->type, resource->changes,
                                           queue ? queue->settings : NULL, put));
        if (put && !verdict->error && !request->validate_only)
            verdict_call(verdict, job, &(Wire__Request)REQUEST_OF(UPDATE_QUEUE, update_queue, put));
    }
    kafka_then(job, report);
}

static void start_altering(struct kafka_job *job)
{
    find_resources(job, ACCESS_ADMIN, alter);
}

const struct kafka_api kafka_alter_configs_api = {
    .name = "AlterConfigs",
    .key = ALTER_CONFIGS_KEY,
    .newest = 2,
    .flexible_since = 2,
    .request = &replacement_layout,
    .response = &alteration_layout,
    .start = start_altering,
};

const struct kafka_api kafka_incremental_alter_configs_api = {
    .name = "IncrementalAlterConfigs",
    .key = 44,
    .newest = 1,
    .flexible_since = 1,
    .request = &amendment_layout,
    .response = &alteration_layout,
    .start = start_altering,
};
