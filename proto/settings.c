#include "proto/settings.h"

#include "proto/binary.h"
#include "proto/formats.h"
#include "proto/limits.h"

#define LIMIT_AGE_MS ((uint64_t)3650 * 24 * 3600 * 1000)
#define AGE_REFUSAL "a time to live or to retain may be at most 3650 days"
#define LIMIT_MAX_BYTES ((uint64_t)1 << 50)

const struct setting queue_settings[] = {
    {"partitions", SETTING_NUMBER, .fixed = true, .initial = 1, .least = 1,
     .most = LIMIT_PARTITIONS, .refusal = "a queue has 1 to 64 partitions",
     .help = "independent orders that the keys are spread over"},

    {"unordered", SETTING_SWITCH, .fixed = true, .help = "deliver in parallel, whatever the keys"},

    {"stripe", SETTING_NUMBER, .fixed = true, .most = LIMIT_SHARDS,
     .refusal = "a stripe cannot be wider than the cluster's number of shards",
     .help = "spread a partition over this many shards, not all"},

    {"lease_ms", SETTING_DURATION, .initial = DEFAULT_LEASE_MS, .least = 1, .most = LIMIT_LEASE_MS,
     .refusal = "a lease is from 1 ms to 12 hours", .help = "how long a received message is held",
     .label = "lease"},

    {"max_deliveries", SETTING_NUMBER,
     .help = "stop delivering a message after this many; 0 is never", .label = "max deliveries",
     .if_zero = "no limit"},

    {"dead_letter", SETTING_QUEUE, .refusal = "a dead-letter queue's name is " NAME_RULE,
     .help = "where such messages, and expired ones, go; '' is nowhere", .label = "dead letters to",
     .if_zero = "-"},

    {"dedup_window_ms", SETTING_DURATION, .initial = DEFAULT_DEDUP_WINDOW_MS, .least = 1,
     .most = LIMIT_DEDUP_WINDOW_MS, .refusal = "a dedup window is from 1 ms to a day",
     .send_below_least = true, .help = "how long a dedup id is remembered",
     .label = "dedup window"},

    {"ttl_ms", SETTING_DURATION, .most = LIMIT_AGE_MS, .refusal = AGE_REFUSAL,
     .send_above_most = true, .help = "messages expire at this age; 0 is never", .label = "ttl",
     .if_zero = "none"},

    {"retain_ms", SETTING_DURATION, .most = LIMIT_AGE_MS, .refusal = AGE_REFUSAL,
     .send_above_most = true, .help = "keep consumed messages until this age, for 'group seek'",
     .label = "retain", .if_zero = "none"},

    {"paused", SETTING_SWITCH, .help = NULL},

    {"delay_ms", SETTING_DURATION, .format = FORMAT_OF_LONG_DELAYS,
     .first_most = LIMIT_SHORT_DELAY_MS, .most = LIMIT_DELAY_MS, .refusal = DELAY_REFUSAL,
     .help = "the delay of messages that name none", .label = "delay", .if_zero = "none"},

    {"rate", SETTING_NUMBER, .help = "slow producers to this many messages a second; 0 is no limit",
     .label = "rate limit", .unit = " messages a second"},

    {"max_bytes", SETTING_SIZE, .format = FORMAT_OF_MAX_BYTES, .most = LIMIT_MAX_BYTES,
     .refusal = "a queue's size may be limited to at most 1024 TiB",
     .help = "refuse enqueues while the queue stores this much; 0 is no limit",
     .label = "max bytes"},

    {"fair", SETTING_SWITCH, .format = FORMAT_OF_TENANTS,
     .help = "serve tenants in turn; --fair=false turns that off", .label = "fair"},

    {"tenant_rate", SETTING_NUMBER, .format = FORMAT_OF_TENANTS,
     .help = "deliver at most this many of a tenant's messages a second; 0 is no limit",
     .label = "tenant rate", .unit = " messages a second, to each group from each partition"},

    {"tenant_leases", SETTING_NUMBER, .format = FORMAT_OF_TENANTS,
     .help = "lease at most this many of a tenant's messages at once; 0 is no limit",
     .label = "tenant leases", .unit = " at once, to each group from each partition"},

    {0},
};

const struct setting *setting_named(const char *name)
{
    for (const struct setting *setting = queue_settings; setting->name; setting++)
        if (strcmp(setting->name, name) == 0)
            return setting;
    return NULL;
}

static const ProtobufCFieldDescriptor *field_of(const struct setting *setting)
{
    return protobuf_c_message_descriptor_get_field_by_name(&wire__settings__descriptor,
                                                           setting->name);
}

static bool is_the_delay(const ProtobufCFieldDescriptor *field)
{
    return field->offset == offsetof(Wire__Settings, delay_ms);
}

/* A program that knows only the first field may send back the mark that it has read there. That
 * must not pass for a delay, so it is past any limit. */
uint64_t settings_delay_ms(const Wire__Settings *settings)
{
    if (settings->delay_ms != DELAY_IS_LONG)
        return settings->delay_ms;
    return settings->long_delay_ms ? settings->long_delay_ms : UINT64_MAX;
}

static void set_delay(Wire__Settings *settings, uint64_t delay_ms)
{
    settings->delay_ms = delay_ms < DELAY_IS_LONG ? (uint32_t)delay_ms : DELAY_IS_LONG;
    settings->long_delay_ms = delay_ms < DELAY_IS_LONG ? 0 : delay_ms;
}

uint32_t setting_field_number(const struct setting *setting)
{
    return field_of(setting)->id;
}

uint64_t setting_capacity(const struct setting *setting)
{
    if (setting->type == SETTING_SWITCH)
        return 1;
    const ProtobufCFieldDescriptor *field = field_of(setting);
    return field->type == PROTOBUF_C_TYPE_UINT64 || is_the_delay(field) ? UINT64_MAX : UINT32_MAX;
}

/* protobuf-c keeps a bool in 32 bits, so a switch is read and written as a uint32 is. */
struct setting_value setting_get(const struct setting *setting, const Wire__Settings *from)
{
    const ProtobufCFieldDescriptor *field = field_of(setting);
    const void *member = (const char *)from + field->offset;
    if (is_the_delay(field))
        return (struct setting_value){.number = settings_delay_ms(from)};
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return (struct setting_value){.text = binary_slice(*(const ProtobufCBinaryData *)member)};
    if (field->type == PROTOBUF_C_TYPE_UINT64)
        return (struct setting_value){.number = *(const uint64_t *)member};
    return (struct setting_value){.number = *(const uint32_t *)member};
}

void setting_set(const struct setting *setting, Wire__Settings *to, struct setting_value value)
{
    const ProtobufCFieldDescriptor *field = field_of(setting);
    void *member = (char *)to + field->offset;
    if (is_the_delay(field))
        set_delay(to, value.number);
    else if (field->type == PROTOBUF_C_TYPE_BYTES)
        *(ProtobufCBinaryData *)member = binary_of(value.text);
    else if (field->type == PROTOBUF_C_TYPE_UINT64)
        *(uint64_t *)member = value.number;
    else
        *(uint32_t *)member = (uint32_t)value.number;
}

Wire__Settings settings_default(void)
{
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    for (const struct setting *setting = queue_settings; setting->name; setting++)
        setting_set(setting, &settings, (struct setting_value){.number = setting->initial});
    return settings;
}
