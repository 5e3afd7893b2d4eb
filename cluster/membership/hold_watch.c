/* Watches what holds this node's partitions back, puts that in its report, and logs each hold when
 * it begins. It only reads what the coordinators know, so it wakes no partition. A mirror's
 * troubles are watched in the same way.
 *
 * A limit that is reached and left many times a second must not fill the log. So a partition
 * remembers that it has logged a hold until a whole period has passed without that hold. */
#include "base/text.h"
#include "cluster/state.h"

#include <assert.h>

enum {
    LOOK_EVERY_MS = 1000,
    PERIOD_MS = 60 * 1000,
};

/* Takes the holds of this look, and returns those that are to be logged. */
static uint32_t remember(struct partition *partition, uint32_t holds, uint64_t periods_ended)
{
    if (periods_ended) {
        /* No look was due in any further period, so nothing changed after the last one. */
        partition->holds.logged =
            periods_ended == 1 ? partition->holds.in_period : partition->holds.last;
        partition->holds.in_period = partition->holds.last;
    }
    uint32_t begun = holds & ~partition->holds.logged;
    partition->holds.last = holds;
    partition->holds.in_period |= holds;
    partition->holds.logged |= holds;
    return begun;
}

static void add_to_each(struct held_queues *by_kind, uint32_t holds, struct slice queue)
{
    for (unsigned kind = 0; holds && kind < HELD_KINDS; kind++)
        if (holds >> kind & 1)
            held_queues_add(&by_kind[kind], queue);
}

/* A full disk holds every queue back at once, so those that begin together share a line. */
static void log_begun(struct node_env *env, const struct held_queues *begun, unsigned kind)
{
    struct buffer text = {0};
    held_queues_explain(begun, kind, &text);
    env_log(env, held_kind_is_throttle(kind) ? NODE_INFO : NODE_WARNING, "%.*s", (int)text.size,
            (const char *)text.data);
    buffer_free(&text);
}

static Wire__HeldQueues *report_kind(struct hold_watch *watch, unsigned kind)
{
    struct held_queues *held = &watch->held[kind];
    Wire__HeldQueues *row = &watch->rows[kind];
    wire__held_queues__init(row);
    row->hold = held_kind_number(kind);
    row->partitions = held->partitions;
    row->more = held->more;
    row->queues = watch->names[kind];
    for (; row->n_queues < held->count; row->n_queues++)
        row->queues[row->n_queues] = held->names[row->n_queues];
    return row;
}

/* Returns a set of kinds. Sets `*ageing` if the partition has a mirror, or is a copy, that can fall
 * behind or silent by the clock alone. */
static uint32_t look_at(const struct partition *partition, struct instant now, bool *ageing)
{
    static_assert(HELD_KINDS <= 32, "a set of kinds has 32 bits");
    if (!partition_ready(partition))
        return 0;
    uint32_t kinds = coordinator_holds(partition->coordinator, now);
    uint32_t statuses = coordinator_mirror_statuses(partition->coordinator, now);
    for (unsigned status = 0; statuses >> status; status++) {
        if (!(statuses >> status & 1))
            continue;
        *ageing |= !mirror_status_kinds[status].ended;
        if (mirror_status_kinds[status].trouble)
            kinds |= 1U << (HOLD_KINDS + status);
    }
    return kinds;
}

void hold_watch_look(struct node *node)
{
    struct hold_watch *watch = &node->hold_watch;
    struct instant now = clocks_agreed(&node->clocks, node->env.now);
    uint64_t periods_ended = now.steady_ms / PERIOD_MS - watch->looked_at_ms / PERIOD_MS;
    struct held_queues begun[HELD_KINDS] = {0};
    bool ageing = false;
    memset(watch->held, 0, sizeof(watch->held));
    EACH_PARTITION (partition, &node->catalog) {
        uint32_t holds = look_at(partition, now, &ageing);
        uint32_t new_holds = remember(partition, holds, periods_ended);
        if (!holds)
            continue;
        add_to_each(watch->held, holds, binary_slice(partition->record->queue));
        add_to_each(begun, new_holds, binary_slice(partition->record->queue));
    }

    Wire__Report *report = &node->peers.self->report;
    report->held = watch->reported;
    report->n_held = 0;
    for (unsigned kind = 0; kind < HELD_KINDS; kind++) {
        if (watch->held[kind].partitions)
            report->held[report->n_held++] = report_kind(watch, kind);
        if (begun[kind].partitions)
            log_begun(&node->env, &begun[kind], kind);
    }
    watch->looked_at_ms = now.steady_ms;
    /* A hold may end by the clock alone, with no step of its partition. */
    watch->stale = report->n_held > 0 || ageing;
}

void hold_watch_step(struct node *node)
{
    struct hold_watch *watch = &node->hold_watch;
    if (!watch->stale || !env_due(&node->env, watch->looked_at_ms + LOOK_EVERY_MS))
        return;
    hold_watch_look(node);
    if (watch->stale)
        env_due(&node->env, watch->looked_at_ms + LOOK_EVERY_MS);
}
