#include "server/monitoring/queue_metrics.h"

#include "base/memory.h"
#include "base/vector.h"
#include "proto/binary.h"
#include "proto/holds.h"

enum {
    /* A key with no "/" is a tenant of its own, so keys that are used once would otherwise give
     * Prometheus new series at every scrape. */
    LEAST_TENANT_MESSAGES = 10,
    MOST_TENANTS = 1000, /* in one scrape */
};

enum family_scope {
    PER_GROUP,
    PER_PARTITION,
    PER_BOUNDED_PARTITION, /* those of queues that have max_bytes */
};

#define STAT(field) offsetof(Wire__GroupStats, field)

static const struct queue_family {
    const char *name;
    size_t offset;
    const char *help;
    enum family_scope scope;
} queue_families[] = {
    {"shardq_queue_enqueued_messages_total", STAT(enqueued), "Committed to the partition.",
     PER_PARTITION},
    {"shardq_queue_messages", STAT(depth), "The depth: not done, leased ones too.", PER_GROUP},
    {"shardq_queue_oldest_message_age_seconds", STAT(oldest_age_ms),
     "Of the oldest that is not done.", PER_GROUP},
    {"shardq_queue_leased_messages", STAT(leased), "Received, and not yet acked.", PER_GROUP},
    {"shardq_queue_delayed_messages", STAT(delayed), "Their own delay, or a nack's, has not ended.",
     PER_GROUP},
    {"shardq_queue_blocked_keys", STAT(blocked_keys),
     "Keys held by a lease or a delay while messages wait, and stuck keys.", PER_GROUP},
    {"shardq_queue_stuck_keys", STAT(stuck_keys), "Keys that wait for an operator.", PER_GROUP},
    {"shardq_queue_received_messages_total", STAT(received), "Handed out under a lease.",
     PER_GROUP},
    {"shardq_queue_released_messages_total", STAT(released), "Nacked, or their lease ran out.",
     PER_GROUP},
    {"shardq_queue_done_messages_total", STAT(done), "Dequeued, acked or given up in any way.",
     PER_GROUP},
    {"shardq_queue_expired_messages_total", STAT(expired), "Older than the queue's ttl.",
     PER_GROUP},
    {"shardq_queue_dead_lettered_messages_total", STAT(dead_lettered),
     "Moved to the dead-letter queue.", PER_GROUP},
    {"shardq_queue_stored_bytes", STAT(stored_bytes), "What counts towards --max-bytes.",
     PER_BOUNDED_PARTITION},
    {"shardq_queue_max_bytes", STAT(max_bytes), "The partition's part of --max-bytes.",
     PER_BOUNDED_PARTITION},
};

/* What a partition's groups have in common is taken from the first of them. */
static bool begins_partition(const Wire__Stats *stats, size_t index)
{
    if (!index)
        return true;
    const Wire__GroupStats *before = stats->groups[index - 1], *row = stats->groups[index];
    return before->partition != row->partition ||
           !slice_equal(binary_slice(before->queue), binary_slice(row->queue));
}

static void label_partition(struct exposition *page, const Wire__GroupStats *row,
                            struct buffer *scratch)
{
    scratch->size = 0;
    append_number(scratch, row->partition);
    expose_label(page, "queue", binary_slice(row->queue));
    expose_label(page, "partition", buffer_slice(scratch));
}

static void expose_figures(struct exposition *page, const struct queue_family *family,
                           const Wire__Stats *stats, struct buffer *scratch)
{
    expose_family(page, family->name, family->help);
    for (size_t i = 0; i < stats->n_groups; i++) {
        const Wire__GroupStats *row = stats->groups[i];
        if ((family->scope == PER_BOUNDED_PARTITION && !row->max_bytes) ||
            (family->scope != PER_GROUP && !begins_partition(stats, i)))
            continue;
        label_partition(page, row, scratch);
        if (family->scope == PER_GROUP)
            expose_label(page, "group", binary_slice(row->group));
        uint64_t value = *(const uint64_t *)((const char *)row + family->offset);
        if (family->offset == STAT(oldest_age_ms))
            expose_thousandths(page, value);
        else
            expose_count(page, value);
    }
}

static void expose_holds(struct exposition *page, const Wire__Stats *stats, struct buffer *scratch)
{
    expose_family(page, "shardq_queue_held", "1 while that limit holds the partition's work back.");
    for (size_t i = 0; i < stats->n_groups; i++) {
        const Wire__GroupStats *row = stats->groups[i];
        for (unsigned kind = 0; row->holds && kind < HOLD_KINDS; kind++) {
            if (!holds_have(row->holds, kind) || !begins_partition(stats, i))
                continue;
            label_partition(page, row, scratch);
            expose_label(page, "limit", slice_of_text(hold_kinds[kind].name));
            expose_count(page, 1);
        }
    }
}

/* ---- Tenants */

struct tenant_sample {
    const Wire__GroupStats *row;
    const Wire__TenantState *tenant;
    uint64_t messages;
};

typedef VECTOR(struct tenant_sample) tenant_samples;

static int most_messages_first(const void *first, const void *second)
{
    const struct tenant_sample *a = first, *b = second;
    return (a->messages < b->messages) - (a->messages > b->messages);
}

static tenant_samples choose_tenants(const Wire__Stats *stats)
{
    tenant_samples chosen = {0};
    for (size_t i = 0; i < stats->n_groups; i++) {
        const Wire__GroupStats *row = stats->groups[i];
        for (size_t t = 0; t < row->n_tenants && begins_partition(stats, i); t++) {
            uint64_t messages = row->tenants[t]->enqueued + row->tenants[t]->delivered;
            if (messages >= LEAST_TENANT_MESSAGES)
                VECTOR_PUSH(&chosen, (struct tenant_sample){row, row->tenants[t], messages});
        }
    }
    if (chosen.count > MOST_TENANTS) {
        qsort(chosen.items, chosen.count, sizeof(*chosen.items), most_messages_first);
        chosen.count = MOST_TENANTS;
    }
    return chosen;
}

/* A label shows a control code as \xNN. The name's own backslashes are shown in that way too, or
 * two tenants could have one series. */
static void label_tenant(struct exposition *page, const struct tenant_sample *sample,
                         struct buffer *scratch)
{
    label_partition(page, sample->row, scratch);
    struct slice name = binary_slice(sample->tenant->name);
    scratch->size = 0;
    for (size_t i = 0; i < name.size; i++) {
        if (name.data[i] == '\\')
            append_text(scratch, "\\x5c");
        else
            buffer_append(scratch, &name.data[i], 1);
    }
    expose_label(page, "tenant", buffer_slice(scratch));
}

static void expose_tenants(struct exposition *page, const Wire__Stats *stats,
                           struct buffer *scratch)
{
    tenant_samples chosen = choose_tenants(stats);
    expose_family(page, "shardq_tenant_enqueued_messages",
                  "Of one of the busiest tenants, in about the last minute.");
    VECTOR_EACH (sample, &chosen) {
        label_tenant(page, sample, scratch);
        expose_count(page, sample->tenant->enqueued);
    }
    expose_family(page, "shardq_tenant_delivered_messages",
                  "Of one of the busiest tenants, to all groups, in about the last minute.");
    VECTOR_EACH (sample, &chosen) {
        label_tenant(page, sample, scratch);
        expose_count(page, sample->tenant->delivered);
    }
    VECTOR_FREE(&chosen);
}

void queue_metrics_expose(struct exposition *page, const Wire__Stats *stats)
{
    struct buffer scratch = {0};
    for (size_t i = 0; i < COUNT_OF(queue_families); i++)
        expose_figures(page, &queue_families[i], stats, &scratch);
    expose_holds(page, stats, &scratch);
    expose_tenants(page, stats, &scratch);
    buffer_free(&scratch);
}
