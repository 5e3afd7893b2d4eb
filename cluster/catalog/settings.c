/* A queue's settings: their defaults, their limits, and which may change. */
#include "cluster/state.h"

enum {
    DEFAULT_LEASE_MS = 30 * 1000,
    DEFAULT_DEDUP_WINDOW_MS = 5 * 60 * 1000,
    MAX_LABELS = 1024,
    MAX_LABEL_BYTES = 32 << 10,
    MAX_LABEL_CHANGES = 1024,
};

#define MAX_AGE_MS ((uint64_t)3650 * 24 * 3600 * 1000)

Wire__Settings settings_default(void)
{
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    settings.partitions = 1;
    settings.lease_ms = DEFAULT_LEASE_MS;
    settings.dedup_window_ms = DEFAULT_DEDUP_WINDOW_MS;
    return settings;
}

static bool copy_field(Wire__Settings *to, const Wire__Settings *from, uint32_t number)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&wire__settings__descriptor, number);
    if (!field)
        return false;
    size_t size = sizeof(uint32_t); /* as is a bool */
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        size = sizeof(void *);
        memcpy((char *)to + field->quantifier_offset, (const char *)from + field->quantifier_offset,
               sizeof(size_t));
    } else if (field->type == PROTOBUF_C_TYPE_UINT64) {
        size = sizeof(uint64_t);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        size = sizeof(ProtobufCBinaryData);
    }
    memcpy((char *)to + field->offset, (const char *)from + field->offset, size);
    return true;
}

static const char *check_labels(const Wire__Settings *settings)
{
    if (settings->n_labels > MAX_LABELS)
        return "a queue may have at most 1024 labels";
    size_t label_bytes = 0;
    for (size_t i = 0; i < settings->n_labels; i++) {
        if (settings->labels[i]->base.n_unknown_fields)
            return "this server knows only a label's name and value; upgrade it";
        label_bytes += wire__label__get_packed_size(settings->labels[i]) + 1;
    }
    return label_bytes > MAX_LABEL_BYTES ? "a queue's labels may be 32 KiB in all" : NULL;
}

static const char *check(const Wire__Settings *settings, struct slice name, uint32_t shards)
{
    struct slice dead_letter = binary_slice(settings->dead_letter);
    if (settings->partitions < 1 || settings->partitions > LIMIT_PARTITIONS)
        return "a queue has 1 to 64 partitions";
    if (settings->stripe > shards)
        return "a stripe cannot be wider than the cluster's number of shards";
    if (settings->lease_ms < 1 || settings->lease_ms > LIMIT_LEASE_MS)
        return "a lease is from 1 ms to 12 hours";
    if (settings->delay_ms > LIMIT_DELAY_MS)
        return "a delay may be at most 12 hours";
    if (settings->dedup_window_ms < 1 || settings->dedup_window_ms > LIMIT_DEDUP_WINDOW_MS)
        return "a dedup window is from 1 ms to a day";
    if (settings->ttl_ms > MAX_AGE_MS || settings->retain_ms > MAX_AGE_MS)
        return "a time to live or to retain may be at most 3650 days";
    if (dead_letter.size && !name_valid(dead_letter.data, dead_letter.size))
        return "a dead-letter queue's name is " NAME_RULE;
    if (slice_equal(dead_letter, name))
        return "a queue cannot be its own dead-letter queue";
    return check_labels(settings);
}

const char *settings_change(Wire__Settings *settings, const Wire__PutQueue *put, bool created,
                            uint32_t shards)
{
    const Wire__Settings before = *settings;
    const Wire__Settings none = WIRE__SETTINGS__INIT;
    for (size_t i = 0; i < put->n_fields; i++)
        if (!copy_field(settings, put->settings ? put->settings : &none, put->fields[i]))
            return "this server does not know one of those settings; upgrade it";
    if (created && (settings->partitions != before.partitions ||
                    settings->unordered != before.unordered || settings->stripe != before.stripe))
        return "partitions, stripe and order are fixed when a queue is created; make a new queue";
    return check(settings, binary_slice(put->name), shards);
}

/* Its index, or n_labels. */
static size_t find_label(const Wire__Settings *settings, ProtobufCBinaryData name)
{
    size_t at = 0;
    while (at < settings->n_labels &&
           !slice_equal(binary_slice(settings->labels[at]->name), binary_slice(name)))
        at++;
    return at;
}

const char *settings_relabel(Wire__Settings *settings, const Wire__PutQueue *put,
                             struct arena *arena)
{
    if (!put->n_set_labels && !put->n_remove_labels)
        return NULL;
    if (put->n_set_labels + put->n_remove_labels > MAX_LABEL_CHANGES)
        return "one request may set and remove at most 1024 labels";
    const Wire__Settings before = *settings;
    settings->labels = memory_must(
        arena_allocate(arena, (before.n_labels + put->n_set_labels + 1) * sizeof(Wire__Label *)));
    settings->n_labels = 0;
    for (size_t i = 0; i < before.n_labels; i++) {
        bool removed = false;
        for (size_t j = 0; j < put->n_remove_labels && !removed; j++)
            removed = slice_equal(binary_slice(before.labels[i]->name),
                                  binary_slice(put->remove_labels[j]));
        if (!removed)
            settings->labels[settings->n_labels++] = before.labels[i];
    }
    for (size_t i = 0; i < put->n_set_labels; i++) {
        size_t at = find_label(settings, put->set_labels[i]->name);
        settings->n_labels += at == settings->n_labels;
        settings->labels[at] = put->set_labels[i];
    }
    return check_labels(settings);
}

bool settings_equal(const Wire__Settings *a, const Wire__Settings *b)
{
    struct buffer first = {0};
    struct buffer second = {0};
    binary_encode(&first, &a->base);
    binary_encode(&second, &b->base);
    bool equal = slice_equal(buffer_slice(&first), buffer_slice(&second));
    buffer_free(&first);
    buffer_free(&second);
    return equal;
}
