#include "gateway/kafka/admin/configs.h"

#include "cluster/catalog/settings.h"
#include "cluster/directory.h"
#include "gateway/kafka/share/members.h"
#include "gateway/kafka/topics.h"
#include "proto/binary.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#define RETENTION "retention.ms"
#define PREFIX "shardq."
#define FOR_EVER INT64_C(-1)
#define QUOTED(slice) (int)MIN((slice).size, 80), (slice).data ? (const char *)(slice).data : ""
#define INVALID(job, ...)                                                       \
    (struct kafka_failure)                                                      \
    {                                                                           \
        KAFKA_INVALID_CONFIG, (const char *)kafka_format(job, __VA_ARGS__).data \
    }

enum config_type {
    TYPE_BOOLEAN = 1,
    TYPE_STRING = 2,
    TYPE_INT = 3,
    TYPE_LONG = 5,
    TYPE_LIST = 7,
};

/* ---- Constants */

static uint64_t replicas(const struct kafka_job *job)
{
    return node_cluster_record(kafka_node(job))->replicas;
}

static uint64_t write_quorum(const struct kafka_job *job)
{
    return replicas(job) / 2 + 1;
}

/* Its value is `text`, or else what `compute` gives, or else `number`. */
struct constant {
    enum resource_type resource;
    enum config_type type;
    const char *name;
    const char *reason;
    const char *text;
    uint64_t (*compute)(const struct kafka_job *job);
    uint64_t number;
};

static const struct constant constants[] = {
    {RESOURCE_TOPIC, TYPE_LIST, "cleanup.policy", "shardq has no compaction", .text = "delete"},
    {RESOURCE_TOPIC, TYPE_STRING, "compression.type", "records are stored uncompressed",
     .text = "uncompressed"},
    {RESOURCE_TOPIC, TYPE_LONG, "flush.messages", "every write is fsynced", .number = 1},
    {RESOURCE_TOPIC, TYPE_INT, "max.message.bytes", "all queues have the same limit",
     .number = LIMIT_MESSAGE_BYTES},
    {RESOURCE_TOPIC, TYPE_STRING, "message.timestamp.type", "a record keeps its producer's time",
     .text = "CreateTime"},
    {RESOURCE_TOPIC, TYPE_INT, "min.insync.replicas", "every write needs most of its replicas",
     .compute = write_quorum},
    {RESOURCE_TOPIC, TYPE_LONG, "retention.bytes",
     "no record is dropped to make room, though shardq.max.bytes can refuse new ones",
     .text = "-1"},
    {RESOURCE_TOPIC, TYPE_BOOLEAN, "unclean.leader.election.enable",
     "only `shardq queue recover` accepts a loss", .text = "false"},

    {RESOURCE_BROKER, TYPE_BOOLEAN, "auto.create.topics.enable",
     "a client that may produce to a topic may make it", .text = "true"},
    {RESOURCE_BROKER, TYPE_INT, "default.replication.factor", "it is the cluster's --replicas",
     .compute = replicas},
    {RESOURCE_BROKER, TYPE_LONG, "log.retention.ms", "each topic may have its own " RETENTION,
     .number = KAFKA_RETENTION_MS},
    {RESOURCE_BROKER, TYPE_INT, "message.max.bytes", "all queues have the same limit",
     .number = LIMIT_MESSAGE_BYTES},
    {RESOURCE_BROKER, TYPE_INT, "num.partitions", "a topic gets more only if it is made with more",
     .number = 1},

    {RESOURCE_GROUP, TYPE_STRING, "share.auto.offset.reset",
     "a new group starts at the oldest record, and `shardq group seek` moves it",
     .text = "earliest"},
    {RESOURCE_GROUP, TYPE_INT, "share.heartbeat.interval.ms", "all groups have the same",
     .number = SHARE_HEARTBEAT_INTERVAL_MS},
    {RESOURCE_GROUP, TYPE_INT, "share.session.timeout.ms", "all groups have the same",
     .number = SHARE_MEMBER_TIMEOUT_MS},
};

static struct slice constant_value(struct kafka_job *job, const struct constant *constant)
{
    if (constant->text)
        return slice_of_text(constant->text);
    return kafka_format(job, "%" PRIu64,
                        constant->compute ? constant->compute(job) : constant->number);
}

/* ---- Retention */

/* How long a message is kept, read or not. The longest that a queue allows stands for ever. */
static int64_t retention_of(const Wire__Settings *settings)
{
    if (settings->ttl_ms)
        return (int64_t)MIN(settings->ttl_ms, settings->retain_ms);
    return settings->retain_ms == setting_named("retain_ms")->most ? FOR_EVER
                                                                   : (int64_t)settings->retain_ms;
}

/* The settings of a topic that has been given that retention, and no other config. */
static Wire__Settings defaults_for(int64_t retention_ms)
{
    Wire__Settings settings = settings_default();
    settings.ttl_ms = retention_ms == FOR_EVER ? 0 : (uint64_t)retention_ms;
    settings.retain_ms =
        retention_ms == FOR_EVER ? setting_named("retain_ms")->most : (uint64_t)retention_ms;
    return settings;
}

/* ---- Settings */

/* Kafka gives the number of partitions apart from the configs. */
static bool is_config(const struct setting *setting)
{
    return strcmp(setting->name, "partitions") != 0;
}

static struct native_name config_name(const struct setting *setting)
{
    struct native_name name;
    snprintf(name.text, sizeof(name.text), PREFIX "%s", setting->name);
    for (char *at = name.text; (at = strchr(at, '_'));)
        *at = '.';
    return name;
}

static const struct setting *setting_of(struct slice name)
{
    for (const struct setting *setting = queue_settings; setting->name; setting++) {
        struct native_name own = config_name(setting);
        if (is_config(setting) && slice_equal(slice_of_text(own.text), name))
            return setting;
    }
    return NULL;
}

/* ---- Describing */

static struct config config_of(struct slice name, struct slice value, enum config_type type,
                               bool is_default, const char *documentation)
{
    return (struct config){.name = name,
                           .value = value,
                           .type = (int8_t)type,
                           .is_default = is_default,
                           .source = is_default ? SOURCE_DEFAULT : SOURCE_TOPIC,
                           .documentation =
                               documentation ? slice_of_text(documentation) : (struct slice){0}};
}

/* The ttl and the retain count as defaults while they follow the retention. Otherwise a client that
 * sends back all that is not a default, with a new retention, would undo its own change. */
static struct config describe_setting(struct kafka_job *job, const struct setting *setting,
                                      const Wire__Settings *settings)
{
    Wire__Settings defaults = defaults_for(retention_of(settings));
    struct setting_value value = setting_get(setting, settings);
    bool is_default = value.number == setting_get(setting, &defaults).number && !value.text.size;
    enum config_type type = setting->type == SETTING_SWITCH  ? TYPE_BOOLEAN
                            : setting->type == SETTING_QUEUE ? TYPE_STRING
                                                             : TYPE_LONG;
    struct slice text = type == TYPE_BOOLEAN  ? slice_of_text(value.number ? "true" : "false")
                        : type == TYPE_STRING ? kafka_copy(job, value.text)
                                              : kafka_format(job, "%" PRIu64, value.number);
    struct native_name name = config_name(setting);
    struct config config =
        config_of(kafka_copy(job, slice_of_text(name.text)), text, type, is_default, setting->help);
    config.read_only = setting->fixed;
    return config;
}

struct configs configs_describe(struct kafka_job *job, enum resource_type type,
                                const Wire__Settings *settings)
{
    size_t most = COUNT_OF(constants) + wire__settings__descriptor.n_fields;
    struct configs configs = {kafka_allocate(job, most, sizeof(struct config)), 0};
    for (const struct constant *each = constants; each < constants + COUNT_OF(constants); each++) {
        if (each->resource != type)
            continue;
        configs.items[configs.count] = config_of(
            slice_of_text(each->name), constant_value(job, each), each->type, true, each->reason);
        configs.items[configs.count++].read_only = true;
    }
    if (!settings)
        return configs;
    int64_t retention_ms = retention_of(settings);
    configs.items[configs.count++] =
        config_of(slice_of_text(RETENTION), kafka_format(job, "%" PRId64, retention_ms), TYPE_LONG,
                  retention_ms == (int64_t)KAFKA_RETENTION_MS,
                  "keep every record this long, read or not; -1 is for ever, and 0 until consumed");
    for (const struct setting *setting = queue_settings; setting->name; setting++)
        if (is_config(setting))
            configs.items[configs.count++] = describe_setting(job, setting, settings);
    return configs;
}

/* ---- Changing */

static void put_value(Wire__PutQueue *put, const struct setting *setting,
                      struct setting_value value)
{
    setting_set(setting, put->settings, value);
    for (size_t i = 0; i < put->n_fields; i++)
        if (put->fields[i] == setting_field_number(setting))
            return;
    put->fields[put->n_fields++] = setting_field_number(setting);
}

void configs_put_number(Wire__PutQueue *put, const char *setting, uint64_t number)
{
    put_value(put, setting_named(setting), (struct setting_value){.number = number});
}

Wire__PutQueue *configs_begin_update(struct kafka_job *job, const Wire__Queue *queue, bool reset)
{
    Wire__PutQueue *put = kafka_topic_defaults(job, binary_slice(queue->name));
    Wire__Settings defaults = defaults_for(KAFKA_RETENTION_MS);
    put->n_fields = 0;
    for (const struct setting *setting = queue_settings; reset && setting->name; setting++)
        if (!setting->fixed && setting != setting_named("paused"))
            put_value(put, setting, setting_get(setting, &defaults));
    return put;
}

/* The codec has ended the text with a zero byte. */
static bool read_integer(struct slice text, int64_t *number)
{
    if (!text.size)
        return false;
    char *end;
    errno = 0;
    *number = strtoll((const char *)text.data, &end, 10);
    return !errno && end == (const char *)text.data + text.size;
}

static bool has_word(struct slice text, const char *word)
{
    return text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0;
}

static struct kafka_failure change_retention(struct kafka_job *job,
                                             const struct config_change *change,
                                             Wire__PutQueue *put, int64_t *retention_ms)
{
    *retention_ms = KAFKA_RETENTION_MS;
    if (change->operation == CONFIG_SET &&
        (!read_integer(change->value, retention_ms) || *retention_ms < FOR_EVER ||
         *retention_ms > (int64_t)setting_named("retain_ms")->most))
        return INVALID(job, RETENTION " must be milliseconds, up to 3650 days, or -1 for ever");
    Wire__Settings implied = defaults_for(*retention_ms);
    configs_put_number(put, "ttl_ms", implied.ttl_ms);
    configs_put_number(put, "retain_ms", implied.retain_ms);
    return (struct kafka_failure){0};
}

static struct kafka_failure change_setting(struct kafka_job *job, const struct setting *setting,
                                           const struct config_change *change, Wire__PutQueue *put,
                                           int64_t retention_ms)
{
    Wire__Settings defaults = defaults_for(retention_ms);
    struct setting_value value = {0};
    int64_t number;
    if (change->operation == CONFIG_DELETE) {
        value = setting_get(setting, &defaults);
    } else if (setting->type == SETTING_QUEUE) {
        value.text = change->value;
    } else if (setting->type == SETTING_SWITCH) {
        value.number = has_word(change->value, "true");
        if (!value.number && !has_word(change->value, "false"))
            return INVALID(job, "%.*s must be true or false", QUOTED(change->name));
    } else if (read_integer(change->value, &number) && number >= 0 &&
               (uint64_t)number <= setting_capacity(setting)) {
        value.number = (uint64_t)number;
    } else {
        return INVALID(job, "%.*s must be a whole number from 0 to %" PRIu64, QUOTED(change->name),
                       setting->most ? setting->most : setting_capacity(setting));
    }
    put_value(put, setting, value);
    return (struct kafka_failure){0};
}

static struct kafka_failure check_constant(struct kafka_job *job, enum resource_type type,
                                           const struct config_change *change)
{
    for (const struct constant *each = constants; each < constants + COUNT_OF(constants); each++) {
        if (each->resource != type || !slice_equal(slice_of_text(each->name), change->name))
            continue;
        struct slice value = constant_value(job, each);
        if (change->operation == CONFIG_DELETE || has_word(change->value, (const char *)value.data))
            return (struct kafka_failure){0};
        return INVALID(job, "%s can only be %.*s: %s", each->name, QUOTED(value), each->reason);
    }
    return INVALID(job, "%.*s would have no effect in shardq; %s", QUOTED(change->name),
                   type == RESOURCE_BROKER ? "a node is configured by the flags of `shardq serve`"
                   : type == RESOURCE_GROUP
                       ? "leases and deliveries are limited by the topic's shardq.* configs"
                       : "describe a topic's configs to see those that it has");
}

static struct kafka_failure check_form(struct kafka_job *job, struct config_changes changes,
                                       const struct config_change *change)
{
    for (const struct config_change *earlier = changes.items; earlier < change; earlier++)
        if (slice_equal(earlier->name, change->name))
            return INVALID(job, "%.*s is given twice", QUOTED(change->name));
    if (change->operation != CONFIG_SET && change->operation != CONFIG_DELETE)
        return INVALID(job, "%.*s can only be set or deleted", QUOTED(change->name));
    if (change->operation == CONFIG_SET && !change->value.data)
        return INVALID(job, "%.*s needs a value", QUOTED(change->name));
    return (struct kafka_failure){0};
}

static struct kafka_failure check_outcome(struct kafka_job *job, const Wire__Settings *current,
                                          const Wire__PutQueue *put, Wire__Settings *outcome)
{
    *outcome = current ? *current : settings_default();
    const char *refusal =
        settings_change(outcome, put, current != NULL, node_cluster_record(kafka_node(job)));
    if (refusal)
        return (struct kafka_failure){KAFKA_INVALID_CONFIG, refusal};
    struct slice dead_letter = binary_slice(put->settings->dead_letter);
    if (dead_letter.size && !kafka_require(job, ACCESS_PRODUCE, dead_letter, NULL))
        return (struct kafka_failure){
            KAFKA_TOPIC_AUTHORIZATION_FAILED,
            "naming a dead-letter queue needs the right to produce to it"};
    return (struct kafka_failure){0};
}

/* The retention goes first, so that the ttl or the retain can be given apart from it. */
struct kafka_failure configs_apply(struct kafka_job *job, enum resource_type type,
                                   struct config_changes changes, const Wire__Settings *current,
                                   Wire__PutQueue *put)
{
    struct kafka_failure failure = {0};
    const struct config_change *retention = NULL;
    VECTOR_EACH (change, &changes) {
        failure = failure.error ? failure : check_form(job, changes, change);
        if (put && slice_equal(change->name, slice_of_text(RETENTION)))
            retention = change;
    }
    int64_t retention_ms = current ? retention_of(current) : (int64_t)KAFKA_RETENTION_MS;
    if (retention && !failure.error)
        failure = change_retention(job, retention, put, &retention_ms);
    VECTOR_EACH (change, &changes) {
        if (failure.error || change == retention)
            continue;
        const struct setting *setting = put ? setting_of(change->name) : NULL;
        failure = setting ? change_setting(job, setting, change, put, retention_ms)
                          : check_constant(job, type, change);
    }
    if (failure.error || !put)
        return failure;
    Wire__Settings outcome;
    failure = check_outcome(job, current, put, &outcome);
    if (!failure.error && retention && retention_of(&outcome) != retention_ms)
        return INVALID(job, "shardq.ttl.ms or shardq.retain.ms contradicts " RETENTION);
    return failure;
}
