#include "json/mirroring.h"

#include "base/units.h"
#include "proto/binary.h"
#include "json/writer.h"

#include <sys/param.h>

static void put_duration(struct buffer *out, const char *name, uint64_t duration_ms,
                         enum json_durations unit)
{
    if (unit == JSON_IN_MS)
        json_put_number(out, phrase("%s_ms", name).text, duration_ms);
    else
        json_put_seconds(out, name, duration_ms);
}

static void put_string_or_null(struct buffer *out, const char *name, const char *text)
{
    if (text)
        json_put_string(out, name, text);
    else
        json_put_null(out, name);
}

static void put_status(struct buffer *out, enum mirror_status status, Wire__Break broken)
{
    const struct mirror_status_kind *kind = &mirror_status_kinds[status];
    json_put_string(out, "state", kind->name);
    json_put_string(out, "description", mirror_status_describe(status, broken).text);
    put_string_or_null(out, "remedy", kind->remedy);
    json_put_flag(out, "trouble", kind->trouble);
    put_string_or_null(out, "broken", broken ? break_name(broken) : NULL);
}

/* A source no longer measures the lag of a mirror that has ended. */
static void put_mirror(struct buffer *out, const struct mirror_sum *mirror,
                       enum json_durations unit)
{
    const Wire__MirrorState *state = &mirror->state;
    enum mirror_status status = mirror_status_at_source(state);
    json_open(out, NULL, '{');
    json_put_text(out, "name", binary_slice(state->name));
    put_status(out, status, state->broken);
    if (mirror_status_kinds[status].ended) {
        json_put_null(out, "lag_messages");
        json_put_null(out, unit == JSON_IN_MS ? "lag_ms" : "lag");
    } else {
        json_put_number(out, "lag_messages", state->lag_messages);
        put_duration(out, "lag", state->lag_ms, unit);
    }
    json_put_number(out, "kept_bytes", state->kept_bytes);
    /* Many parsers refuse a larger integer. */
    json_put_number(out, "keep_bytes", MIN(state->keep_bytes, INT64_MAX));
    json_put_number(out, "fullest_percent", mirror->fullest_percent);
    json_close(out, '}');
}

static void put_copy(struct buffer *out, const Wire__Copy *record, const Wire__CopyState *state,
                     enum json_durations unit)
{
    json_open(out, "copy", '{');
    put_status(out, mirror_status_at_copy(record, state), state->broken);
    json_put_number(out, "lag_messages", state->lag_messages);
    put_duration(out, "lag", state->lag_ms, unit);
    put_duration(out, "silent", state->silent_ms, unit);
    json_put_flag(out, "whole", state->whole);
    json_put_flag(out, "switching", copy_is_switching(record));
    json_put_flag(out, "forced", record->state == WIRE__COPY__STATE__FORCED);
    json_close(out, '}');
}

void json_put_mirroring(struct buffer *out, const Wire__Queue *queue, const struct mirroring *sum,
                        enum json_durations unit)
{
    json_open(out, "mirrors", '[');
    for (size_t i = 0; i < sum->mirror_count; i++)
        put_mirror(out, &sum->mirrors[i], unit);
    json_close(out, ']');
    json_put_flag(out, "handed_over", sum->handed_over);
    if (queue->copy)
        put_copy(out, queue->copy, &sum->copy, unit);
    else
        json_put_null(out, "copy");
}
