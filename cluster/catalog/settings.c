#include "cluster/catalog/settings.h"

#include "base/memory.h"
#include "proto/binary.h"
#include "proto/limits.h"

enum {
    LABELS_FIELD = 12, /* of Settings */
    MAX_LABELS = 1024,
    MAX_LABEL_BYTES = 32 << 10,
    MAX_LABEL_CHANGES = 1024,
};

/* False if this version has no field of that number. */
static bool copy_field(Wire__Settings *to, const Wire__Settings *from, uint32_t number)
{
    for (const struct setting *setting = queue_settings; setting->name; setting++) {
        if (setting_field_number(setting) == number) {
            setting_set(setting, to, setting_get(setting, from));
            return true;
        }
    }
    if (number == LABELS_FIELD) {
        to->labels = from->labels;
        to->n_labels = from->n_labels;
    }
    return number == LABELS_FIELD;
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

static const char *check_limits(const Wire__Settings *settings, const Wire__ClusterRecord *cluster)
{
    for (const struct setting *setting = queue_settings; setting->name; setting++) {
        struct setting_value value = setting_get(setting, settings);
        uint64_t most = setting == setting_named("stripe") ? cluster->shards : setting->most;
        if (value.number < setting->least || (most && value.number > most))
            return setting->refusal;
        if ((value.number > setting->first_most || value.text.size) &&
            setting->format > cluster->format)
            return "one of those settings needs a newer format; upgrade every node, and run "
                   "`shardq upgrade finalize`";
    }
    return NULL;
}

static const char *check_names(const Wire__Settings *settings, struct slice queue)
{
    for (const struct setting *setting = queue_settings; setting->name; setting++) {
        struct slice name = setting_get(setting, settings).text;
        if (name.size && !name_valid(name.data, name.size))
            return setting->refusal;
    }
    if (slice_equal(binary_slice(settings->dead_letter), queue))
        return "a queue cannot be its own dead-letter queue";
    return NULL;
}

static bool changes_a_fixed_setting(const Wire__Settings *before, const Wire__Settings *after)
{
    for (const struct setting *setting = queue_settings; setting->name; setting++) {
        struct setting_value old = setting_get(setting, before);
        struct setting_value new = setting_get(setting, after);
        if (setting->fixed && (old.number != new.number || !slice_equal(old.text, new.text)))
            return true;
    }
    return false;
}

const char *settings_change(Wire__Settings *settings, const Wire__PutQueue *put, bool update,
                            const Wire__ClusterRecord *cluster)
{
    const Wire__Settings before = *settings;
    const Wire__Settings none = WIRE__SETTINGS__INIT;
    for (size_t i = 0; i < put->n_fields; i++)
        if (!copy_field(settings, put->settings ? put->settings : &none, put->fields[i]))
            return "this server does not know one of those settings; upgrade it";
    if (update && changes_a_fixed_setting(&before, settings))
        return "partitions, stripe and order are fixed when a queue is created; make a new queue";
    const char *refusal = check_limits(settings, cluster);
    refusal = refusal ? refusal : check_names(settings, binary_slice(put->name));
    return refusal ? refusal : check_labels(settings);
}

/* The index of the label of that name, or n_labels if there is none. */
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
