#include "cli/commands/queue_mirrors.h"

#include "base/text.h"
#include "base/units.h"
#include "client/blocking/queues.h"
#include "proto/binary.h"
#include "json/mirroring.h"
#include "json/writer.h"

#include <inttypes.h>

static struct mirroring sum_partitions(struct queue_view view)
{
    struct mirroring sum = {0};
    for (size_t i = 0; i < view.queue->settings.partitions; i++)
        mirroring_add_partition(&sum, client_partition_answer(&view.partitions[i]));
    return sum;
}

bool queue_is_a_copy(const shardq_queue *queue)
{
    return queue_is_copy(client_queue_answer(queue));
}

bool queue_is_mirrored(struct queue_view view)
{
    return client_queue_answer(view.queue)->copy || sum_partitions(view).mirror_count;
}

const char *queue_mirrors_mark(struct queue_view view)
{
    if (queue_is_a_copy(view.queue))
        return " (copy)";
    return view.partitions && sum_partitions(view).handed_over ? " (handed over)" : "";
}

void queue_mirrors_json(json_t *object, struct queue_view view)
{
    struct mirroring sum = sum_partitions(view);
    struct buffer text = {0};
    json_open(&text, NULL, '{');
    json_put_mirroring(&text, client_queue_answer(view.queue), &sum, JSON_IN_MS);
    json_close(&text, '}');
    json_object_update_new(object,
                           json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, NULL));
    buffer_free(&text);
}

/* ---- Text */

static struct phrase format_lag(uint64_t messages, uint64_t lag_ms)
{
    return phrase("%" PRIu64 " message%s, %s", messages, messages == 1 ? "" : "s",
                  format_duration(lag_ms).text);
}

static struct phrase format_name(const Wire__MirrorState *state)
{
    struct buffer scratch = {0};
    struct phrase name = phrase("%s", printable(&scratch, binary_slice(state->name)));
    buffer_free(&scratch);
    return name;
}

static struct phrase format_status(enum mirror_status status, Wire__Break broken)
{
    const struct mirror_status_kind *kind = &mirror_status_kinds[status];
    if (status == MIRROR_BROKEN)
        return phrase("%s, because %s", kind->title, break_cause(broken));
    if (status == MIRROR_FOLLOWING)
        return phrase("%s", kind->title);
    return phrase("%s: %s", kind->title, kind->description);
}

static void add_remedy_row(struct table *table, enum mirror_status status)
{
    if (mirror_status_kinds[status].remedy)
        table_row(table, "  remedy\t%s", mirror_status_kinds[status].remedy);
}

static void add_copy_rows(struct table *table, const Wire__Copy *record,
                          const Wire__CopyState *state)
{
    enum mirror_status status = mirror_status_at_copy(record, state);
    struct phrase lag = format_lag(state->lag_messages, state->lag_ms);
    table_row(table, "copy\t%s", format_status(status, state->broken).text);
    if (record->state == WIRE__COPY__STATE__FORCED)
        table_row(table, "  by force\tat a lag of %s", lag.text);
    else if (state->silent_ms)
        table_row(table, "  lag\tat least %s; last heard %s ago", lag.text,
                  format_duration(state->silent_ms).text);
    else if (status != MIRROR_PROMOTED)
        table_row(table, "  lag\t%s", lag.text);
    if (copy_is_switching(record))
        table_row(table, "  switch\t%s",
                  record->state == WIRE__COPY__STATE__ASKED
                      ? "asked for; `shardq queue promote --cancel` calls it off"
                      : "decided, so the source may have stopped; `shardq mirror` finishes it");
    add_remedy_row(table, status);
}

static void add_mirror_rows(struct table *table, const struct mirror_sum *mirror, size_t partitions)
{
    const Wire__MirrorState *state = &mirror->state;
    enum mirror_status status = mirror_status_at_source(state);
    /* A source knows only the lag, so it does not claim that a mirror with none is running. */
    if (status == MIRROR_FOLLOWING)
        table_row(table, "mirror\t%s", format_name(state).text);
    else
        table_row(table, "mirror\t%s is %s", format_name(state).text,
                  format_status(status, state->broken).text);
    if (!mirror_status_kinds[status].ended) {
        struct phrase fullest =
            phrase("; the fullest partition has used %u%% of its part", mirror->fullest_percent);
        table_row(table, "  lag\t%s", format_lag(state->lag_messages, state->lag_ms).text);
        table_row(table, "  kept\t%s of %s%s", format_size(state->kept_bytes).text,
                  format_size(state->keep_bytes).text,
                  partitions > 1 && mirror->fullest_percent ? fullest.text : "");
    }
    add_remedy_row(table, status);
}

void queue_mirrors_add_rows(struct table *table, struct queue_view view)
{
    struct mirroring sum = sum_partitions(view);
    const Wire__Copy *record = client_queue_answer(view.queue)->copy;
    if (record)
        add_copy_rows(table, record, &sum.copy);
    for (size_t i = 0; i < sum.mirror_count; i++)
        add_mirror_rows(table, &sum.mirrors[i], sum.partitions);
}

static void add_listed(struct table *table, const char *queue, const char *role,
                       enum mirror_status status, struct phrase lag)
{
    const struct mirror_status_kind *kind = &mirror_status_kinds[status];
    table_row(table, "%s\t%s\t%s\t%s", queue, role, kind->title, kind->ended ? "-" : lag.text);
}

void queue_mirrors_add_listing(struct table *table, struct queue_view view)
{
    struct mirroring sum = sum_partitions(view);
    const Wire__Copy *record = client_queue_answer(view.queue)->copy;
    if (record)
        add_listed(table, view.queue->name, "copy", mirror_status_at_copy(record, &sum.copy),
                   format_lag(sum.copy.lag_messages, sum.copy.lag_ms));
    for (size_t i = 0; i < sum.mirror_count; i++) {
        const Wire__MirrorState *state = &sum.mirrors[i].state;
        add_listed(table, view.queue->name, phrase("source of %s", format_name(state).text).text,
                   mirror_status_at_source(state), format_lag(state->lag_messages, state->lag_ms));
    }
}
