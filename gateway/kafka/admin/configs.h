/* Kafka's configs, as shardq has them.
 *
 * A topic has `retention.ms`, which sets both its queue's ttl and its retain, and one config for
 * each row of proto/settings.c, such as `shardq.lease.ms`. Topics, brokers and groups also have a
 * few constants, which may be set to the value that they have. Any other config is refused, because
 * it would have no effect. */
#pragma once

#include "gateway/kafka/job.h"

/* The numbers in these three are Kafka's. */
enum resource_type {
    RESOURCE_TOPIC = 2,
    RESOURCE_BROKER = 4,
    RESOURCE_GROUP = 32,
};

enum config_operation {
    CONFIG_SET,
    CONFIG_DELETE, /* back to the default */
};

enum config_source {
    SOURCE_TOPIC = 1,
    SOURCE_DEFAULT = 5,
};

struct config_change {
    struct slice name, value;
    int8_t operation;
};

struct config_changes {
    struct config_change *items;
    size_t count;
};

struct config {
    struct slice name, value, documentation;
    bool read_only, sensitive, is_default;
    int8_t source, type;
    KAFKA_ARRAY(int8_t) synonyms; /* always empty */
};

struct configs {
    struct config *items;
    size_t count;
};

/* `settings` are a topic's, and NULL for any other resource. The result lasts as long as the job
 * and the settings. */
struct configs configs_describe(struct kafka_job *job, enum resource_type type,
                                const Wire__Settings *settings);

/* A request that changes nothing of the queue so far. With `reset`, it returns every config that
 * can be changed to its default, except that it leaves a paused queue paused. */
Wire__PutQueue *configs_begin_update(struct kafka_job *job, const Wire__Queue *queue, bool reset);

/* Adds the changes to `put`, and checks the outcome as the node will. `current` is NULL for a new
 * topic. Both are NULL for any other resource. */
struct kafka_failure configs_apply(struct kafka_job *job, enum resource_type type,
                                   struct config_changes changes, const Wire__Settings *current,
                                   Wire__PutQueue *put);

/* Sets one setting, and lists it among the request's fields. */
void configs_put_number(Wire__PutQueue *put, const char *setting, uint64_t number);
