/* A mirror's name is its user's text, and two mirrors may share one. So it is no label: a partition
 * has one set of series as a source, with the worst of its mirrors, and one as a copy. */
#include "server/monitoring/mirror_metrics.h"

#include "base/vector.h"
#include "proto/binary.h"
#include "proto/mirroring.h"

/* One partition, as a source or as a copy. */
struct mirror_side {
    const Wire__GroupStats *row;
    const char *role;
    uint32_t in_status[MIRROR_STATUSES];
    bool read_only;
    bool has_lag; /* some mirror has not ended */
    uint64_t lag_messages, lag_ms;
    const Wire__MirrorState *fullest; /* at a source, of those that have not ended */
};

typedef VECTOR(struct mirror_side) mirror_sides;

/* Returns whether the mirror goes on. */
static bool count_mirror(struct mirror_side *side, enum mirror_status status, uint64_t lag_messages,
                         uint64_t lag_ms)
{
    side->in_status[status]++;
    if (mirror_status_kinds[status].ended)
        return false;
    side->has_lag = true;
    side->lag_messages = MAX(side->lag_messages, lag_messages);
    side->lag_ms = MAX(side->lag_ms, lag_ms);
    return true;
}

static struct mirror_side as_source(const Wire__GroupStats *row)
{
    struct mirror_side side = {.row = row, .role = "source"};
    for (size_t i = 0; i < row->n_mirrors; i++) {
        const Wire__MirrorState *state = row->mirrors[i];
        side.read_only |= state->handed_over;
        if (count_mirror(&side, mirror_status_at_source(state), state->lag_messages,
                         state->lag_ms) &&
            (!side.fullest || mirror_kept_percent(state) > mirror_kept_percent(side.fullest)))
            side.fullest = state;
    }
    return side;
}

static struct mirror_side as_copy(const Wire__GroupStats *row, const Wire__Queue *queue)
{
    struct mirror_side side = {.row = row, .role = "copy", .read_only = queue_is_copy(queue)};
    count_mirror(&side, mirror_status_at_copy(queue->copy, row->copy), row->copy->lag_messages,
                 row->copy->lag_ms);
    return side;
}

static void label_side(struct exposition *page, const struct mirror_side *side)
{
    struct buffer index = {0};
    append_number(&index, side->row->partition);
    expose_label(page, "queue", binary_slice(side->row->queue));
    expose_label(page, "partition", buffer_slice(&index));
    expose_label(page, "role", slice_of_text(side->role));
    buffer_free(&index);
}

static void expose_states(struct exposition *page, const mirror_sides *sides)
{
    expose_family(page, "shardq_mirror_state", "How many mirrors, or copies, are in that state.");
    VECTOR_EACH (side, sides) {
        for (size_t status = 0; status < MIRROR_STATUSES; status++) {
            if (!side->in_status[status])
                continue;
            label_side(page, side);
            expose_label(page, "state", slice_of_text(mirror_status_kinds[status].name));
            expose_count(page, side->in_status[status]);
        }
    }
}

enum mirror_figure {
    READ_ONLY,
    LAG_MESSAGES,
    LAG_SECONDS,
    KEPT_BYTES,
    KEEP_BYTES,
    MIRROR_FIGURES,
};

static const struct {
    const char *name, *help;
} families[MIRROR_FIGURES] = {
    [READ_ONLY] = {"shardq_queue_read_only", "1 for a copy, and for a source that is handed over."},
    [LAG_MESSAGES] = {"shardq_mirror_lag_messages", "The messages that the copy lacks."},
    [LAG_SECONDS] = {"shardq_mirror_lag_seconds", "The age of the oldest change that it lacks."},
    [KEPT_BYTES] = {"shardq_mirror_kept_bytes", "What the source keeps for the copy."},
    [KEEP_BYTES] = {"shardq_mirror_keep_bytes", "The partition's part of the mirror's --keep."},
};

/* False if the figure does not apply to that side. */
static bool read_figure(const struct mirror_side *side, enum mirror_figure figure, uint64_t *value)
{
    if (figure == READ_ONLY) {
        *value = 1;
        return side->read_only;
    }
    if (figure == LAG_MESSAGES || figure == LAG_SECONDS) {
        *value = figure == LAG_MESSAGES ? side->lag_messages : side->lag_ms;
        return side->has_lag;
    }
    if (side->fullest)
        *value = figure == KEPT_BYTES ? side->fullest->kept_bytes : side->fullest->keep_bytes;
    return side->fullest;
}

static void expose_figure(struct exposition *page, const mirror_sides *sides,
                          enum mirror_figure figure)
{
    expose_family(page, families[figure].name, families[figure].help);
    VECTOR_EACH (side, sides) {
        uint64_t value;
        if (!read_figure(side, figure, &value))
            continue;
        label_side(page, side);
        (figure == LAG_SECONDS ? expose_thousandths : expose_count)(page, value);
    }
}

void mirror_metrics_expose(struct exposition *page, const struct node *node,
                           const Wire__Stats *stats)
{
    mirror_sides sides = {0};
    for (size_t i = 0; i < stats->n_groups; i++) {
        const Wire__GroupStats *row = stats->groups[i];
        const Wire__Queue *queue = row->copy ? node_queue(node, binary_slice(row->queue)) : NULL;
        if (queue && queue->copy)
            VECTOR_PUSH(&sides, as_copy(row, queue));
        if (row->n_mirrors)
            VECTOR_PUSH(&sides, as_source(row));
    }
    expose_states(page, &sides);
    for (enum mirror_figure figure = 0; figure < MIRROR_FIGURES; figure++)
        expose_figure(page, &sides, figure);
    VECTOR_FREE(&sides);
}
