#include "gateway/http/queues/summary.h"

#include "proto/copies.h"

struct phrase summary_setting_name(const struct setting *setting)
{
    size_t suffix = setting->type == SETTING_DURATION ? strlen("_ms") : 0;
    return phrase("%.*s", (int)(strlen(setting->name) - suffix), setting->name);
}

static void put_settings(struct buffer *out, const Wire__Settings *settings)
{
    json_open(out, "settings", '{');
    for (const struct setting *setting = queue_settings; setting->name; setting++) {
        if (!setting->help)
            continue;
        struct phrase name = summary_setting_name(setting);
        struct setting_value value = setting_get(setting, settings);
        if (setting->type == SETTING_QUEUE)
            json_put_text(out, name.text, value.text);
        else if (setting->type == SETTING_SWITCH)
            json_put_flag(out, name.text, value.number);
        else if (setting->type == SETTING_DURATION)
            json_put_seconds(out, name.text, value.number);
        else
            json_put_number(out, name.text, value.number);
    }
    json_close(out, '}');
}

static void put_group_names(struct buffer *out, const char *name, const Wire__Queue *queue,
                            bool only_paused)
{
    json_open(out, name, '[');
    for (size_t i = 0; i < queue->n_groups; i++)
        if (!only_paused || queue->groups[i]->paused)
            json_put_text(out, NULL, binary_slice(queue->groups[i]->name));
    json_close(out, ']');
}

void summary_put(struct buffer *out, const Wire__Queue *queue)
{
    json_put_text(out, "name", binary_slice(queue->name));
    json_put_flag(out, "paused", queue->settings->paused);
    json_put_flag(out, "importing", queue->importing);
    json_put_flag(out, "is_copy", queue_is_copy(queue));
    json_put_time(out, "created_at", queue->created_at_ms);
    put_settings(out, queue->settings);
    put_group_names(out, "groups", queue, false);
    put_group_names(out, "paused_groups", queue, true);
}

void summary_put_hold(struct buffer *out, const struct hold_kind *kind)
{
    json_put_string(out, "limit", kind->name);
    json_put_string(out, "cause", kind->cause);
    json_put_string(out, "remedy", kind->remedy);
    json_put_flag(out, "throttle", kind->throttle);
}

void summary_write_changed(struct api_job *job)
{
    summary_put(&job->out, api_response(job)->queue);
    api_put_warnings(job);
}
