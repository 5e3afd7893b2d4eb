#include "cli/commands/queue_limits.h"

#include "base/units.h"
#include "cli/framework/connection.h"
#include "cli/framework/json.h"
#include "proto/holds.h"
#include "proto/limits.h"

#include <inttypes.h>

/* ---- Stored bytes, which owners count only in a queue that has a limit on them */

static uint64_t max_bytes(struct queue_view view)
{
    return shardq_queue_setting(view.queue, "max_bytes").number;
}

static uint64_t stored_bytes(struct queue_view view)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < view.queue->settings.partitions; i++)
        sum += shardq_partition_stored_bytes(&view.partitions[i]);
    return sum;
}

static void set_stored_bytes(json_t *object, struct queue_view view, uint64_t bytes)
{
    json_object_set_new(object, "stored_bytes",
                        max_bytes(view) ? json_integer((json_int_t)bytes) : json_null());
}

/* ---- Holds */

typedef VECTOR(size_t) partition_list;

static partition_list partitions_held(struct queue_view view, const struct hold_kind *kind)
{
    partition_list held = {0};
    for (size_t i = 0; i < view.queue->settings.partitions; i++) {
        const shardq_hold *hold;
        for (size_t index = 0; (hold = shardq_partition_hold(&view.partitions[i], index)); index++)
            if (strcmp(hold->limit, kind->name) == 0)
                VECTOR_PUSH(&held, i);
    }
    return held;
}

static void set_holds(json_t *object, struct queue_view view)
{
    json_t *holds = json_set_array(object, "holds");
    for (const struct hold_kind *kind = hold_kinds; kind < hold_kinds + HOLD_KINDS; kind++) {
        partition_list held = partitions_held(view, kind);
        if (!held.count)
            continue;
        json_t *hold = json_pack("{ss ss ss}", "limit", kind->name, "cause", kind->cause, "remedy",
                                 kind->remedy);
        json_t *partitions = json_set_array(hold, "partitions");
        VECTOR_EACH (index, &held)
            json_array_append_new(partitions, json_integer((json_int_t)*index));
        json_array_append_new(holds, hold);
        VECTOR_FREE(&held);
    }
}

static void add_hold_rows(struct table *table, struct queue_view view, const struct hold_kind *kind)
{
    partition_list held = partitions_held(view, kind);
    if (!held.count)
        return;
    struct phrase where = phrase("%s", "");
    for (size_t i = 0; view.queue->settings.partitions > 1 && i < held.count; i++) {
        const char *opening = held.count > 1 ? " in partitions" : " in partition";
        where = phrase("%s%s %zu", where.text, i ? "," : opening, held.items[i]);
    }
    table_row(table, "held back\tby %s%s: %s", kind->name, where.text, kind->cause);
    table_row(table, "  remedy\t%s", kind->remedy);
    VECTOR_FREE(&held);
}

/* ---- Tenants */

struct tenant_sum {
    struct slice name;
    uint64_t enqueued;
    uint64_t delivered;
};

typedef VECTOR(struct tenant_sum) tenant_list;

static int busier_first(const void *first, const void *second)
{
    const struct tenant_sum *a = first, *b = second;
    uint64_t of_a = a->enqueued + a->delivered, of_b = b->enqueued + b->delivered;
    return (of_a < of_b) - (of_a > of_b);
}

static void add_tenant(tenant_list *sums, const shardq_tenant *tenant)
{
    struct slice name = slice_of_bytes(tenant->name);
    size_t at = 0;
    while (at < sums->count && !slice_equal(sums->items[at].name, name))
        at++;
    if (at == sums->count)
        VECTOR_PUSH(sums, (struct tenant_sum){.name = name});
    sums->items[at].enqueued += tenant->enqueued;
    sums->items[at].delivered += tenant->delivered;
}

static tenant_list busiest_tenants(struct queue_view view)
{
    tenant_list sums = {0};
    for (size_t i = 0; i < view.queue->settings.partitions; i++) {
        const shardq_tenant *tenant;
        for (size_t index = 0; (tenant = shardq_partition_tenant(&view.partitions[i], index));
             index++)
            add_tenant(&sums, tenant);
    }
    if (sums.count)
        qsort(sums.items, sums.count, sizeof(*sums.items), busier_first);
    sums.count = MIN(sums.count, LIMIT_BUSIEST_TENANTS);
    return sums;
}

static void set_tenants(json_t *object, struct queue_view view)
{
    json_t *array = json_set_array(object, "tenants");
    tenant_list tenants = busiest_tenants(view);
    VECTOR_EACH (tenant, &tenants) {
        json_t *entry = json_object();
        json_set_bytes(entry, "name", tenant->name);
        json_set_number(entry, "enqueued", tenant->enqueued);
        json_set_number(entry, "delivered", tenant->delivered);
        json_array_append_new(array, entry);
    }
    VECTOR_FREE(&tenants);
}

void queue_limits_print_tenants(struct queue_view view)
{
    tenant_list tenants = busiest_tenants(view);
    if (!tenants.count)
        return;
    struct table table = {0};
    struct buffer scratch = {0};
    table_row(&table, "BUSIEST TENANTS\tENQUEUED\tDELIVERED\t(in about the last minute)");
    VECTOR_EACH (tenant, &tenants)
        table_row(&table, "%s\t%" PRIu64 "\t%" PRIu64,
                  tenant->name.size ? printable(&scratch, tenant->name) : "-", tenant->enqueued,
                  tenant->delivered);
    table_print(&table);
    putchar('\n');
    buffer_free(&scratch);
    VECTOR_FREE(&tenants);
}

/* ---- Together */

void queue_limits_json(json_t *object, struct queue_view view)
{
    set_stored_bytes(object, view, stored_bytes(view));
    set_holds(object, view);
    set_tenants(object, view);
}

void partition_limits_json(json_t *object, struct queue_view view, size_t partition)
{
    set_stored_bytes(object, view, shardq_partition_stored_bytes(&view.partitions[partition]));
}

void queue_limits_add_rows(struct table *table, struct queue_view view)
{
    if (max_bytes(view))
        table_row(table, "stored\t%s of %s", format_size(stored_bytes(view)).text,
                  format_size(max_bytes(view)).text);
    for (size_t kind = 0; kind < HOLD_KINDS; kind++)
        add_hold_rows(table, view, &hold_kinds[kind]);
}
