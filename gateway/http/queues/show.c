/* A queue's state, and its groups': its record, and what the owner of each partition says. */
#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"
#include "gateway/http/queues/summary.h"
#include "gateway/http/queues/view.h"
#include "json/mirroring.h"

struct showing {
    struct queue_view view;
    struct slice group; /* that the request names, or empty */
};

/* ---- Groups */

/* It is all zero if the owner has yet to hear of the group. */
static const Wire__GroupState *state_of(const Wire__PartitionState *partition, struct slice group)
{
    static const Wire__GroupState none = WIRE__GROUP_STATE__INIT;
    for (size_t i = 0; i < partition->n_groups; i++)
        if (slice_equal(binary_slice(partition->groups[i]->name), group))
            return partition->groups[i];
    return &none;
}

static void put_counts(struct buffer *out, const struct queue_view *view, struct slice group)
{
    Wire__GroupState sum = WIRE__GROUP_STATE__INIT;
    for (size_t i = 0; i < view->count; i++) {
        const Wire__GroupState *state = state_of(view->partitions[i], group);
        sum.depth += state->depth;
        sum.leased += state->leased;
        sum.delayed += state->delayed;
        sum.oldest_age_ms = MAX(sum.oldest_age_ms, state->oldest_age_ms);
        sum.expired += state->expired;
        sum.dead_lettered += state->dead_lettered;
        sum.redriving += state->redriving;
    }
    json_put_number(out, "depth", sum.depth);
    json_put_number(out, "ready", sum.depth - MIN(sum.depth, sum.leased + sum.delayed));
    json_put_number(out, "leased", sum.leased);
    json_put_number(out, "delayed", sum.delayed);
    json_put_seconds(out, "oldest_age", sum.oldest_age_ms);
    json_put_number(out, "expired", sum.expired);
    json_put_number(out, "dead_lettered", sum.dead_lettered);
    json_put_number(out, "redriving", sum.redriving);
}

static void write_groups(struct api_job *job)
{
    const struct queue_view *view = job->state;
    struct buffer *out = &job->out;
    json_open(out, "groups", '[');
    for (size_t g = 0; g < view->queue->n_groups; g++) {
        struct slice name = binary_slice(view->queue->groups[g]->name);
        json_open(out, NULL, '{');
        json_put_text(out, "name", name);
        json_put_flag(out, "paused", view->queue->groups[g]->paused);
        json_open(out, "pointers", '[');
        for (size_t i = 0; i < view->count; i++)
            json_put_number(out, NULL, state_of(view->partitions[i], name)->pointer);
        json_close(out, ']');
        put_counts(out, view, name);
        json_close(out, '}');
    }
    json_close(out, ']');
}

void api_list_groups(struct api_job *job)
{
    job->state = api_allocate(job, sizeof(struct queue_view));
    view_look_up(job, write_groups);
}

/* ---- The queue */

/* Owners count the bytes only of a queue that has a limit on them. */
static void put_stored_bytes(struct buffer *out, const struct queue_view *view, uint64_t bytes)
{
    if (view->queue->settings->max_bytes)
        json_put_number(out, "stored_bytes", bytes);
    else
        json_put_null(out, "stored_bytes");
}

static void put_partition(struct buffer *out, const struct queue_view *view, size_t index,
                          struct slice group)
{
    static const Wire__Route no_route = WIRE__ROUTE__INIT;
    const Wire__PartitionState *partition = view->partitions[index];
    const Wire__Route *route = partition->route ? partition->route : &no_route;
    json_open(out, NULL, '{');
    json_put_string(out, "owner", route->owner);
    json_put_string(out, "address", route->address);
    json_put_number(out, "term", route->term);
    json_put_number(out, "tail", partition->tail);
    json_put_number(out, "pointer", state_of(partition, group)->pointer);
    json_put_number(out, "depth", state_of(partition, group)->depth);
    json_put_number(out, "oldest_stored", partition->oldest_stored);
    put_stored_bytes(out, view, partition->stored_bytes);
    json_open(out, "damaged", '[');
    for (size_t i = 0; i < partition->n_damaged; i++) {
        json_open(out, NULL, '{');
        json_put_number(out, "first", partition->damaged[i]->first);
        json_put_number(out, "last", partition->damaged[i]->last);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_close(out, '}');
}

static void put_holds(struct buffer *out, const struct queue_view *view)
{
    uint32_t anywhere = 0;
    for (size_t i = 0; i < view->count; i++)
        anywhere |= view->partitions[i]->holds;
    json_open(out, "holds", '[');
    for (unsigned kind = 0; kind < HOLD_KINDS; kind++) {
        if (!holds_have(anywhere, kind))
            continue;
        json_open(out, NULL, '{');
        summary_put_hold(out, &hold_kinds[kind]);
        json_open(out, "partitions", '[');
        for (size_t i = 0; i < view->count; i++)
            if (holds_have(view->partitions[i]->holds, kind))
                json_put_number(out, NULL, i);
        json_close(out, ']');
        json_close(out, '}');
    }
    json_close(out, ']');
}

typedef VECTOR(Wire__TenantState) tenant_list;

static void add_tenant(tenant_list *sums, const Wire__TenantState *tenant)
{
    VECTOR_EACH (sum, sums) {
        if (slice_equal(binary_slice(sum->name), binary_slice(tenant->name))) {
            sum->enqueued += tenant->enqueued;
            sum->delivered += tenant->delivered;
            return;
        }
    }
    VECTOR_PUSH(sums, *tenant);
}

static int busier_first(const void *first, const void *second)
{
    const Wire__TenantState *a = first, *b = second;
    uint64_t of_a = a->enqueued + a->delivered, of_b = b->enqueued + b->delivered;
    return (of_a < of_b) - (of_a > of_b);
}

static void put_tenants(struct buffer *out, const struct queue_view *view)
{
    tenant_list sums = {0};
    for (size_t i = 0; i < view->count; i++)
        for (size_t t = 0; t < view->partitions[i]->n_tenants; t++)
            add_tenant(&sums, view->partitions[i]->tenants[t]);
    if (sums.count)
        qsort(sums.items, sums.count, sizeof(*sums.items), busier_first);
    json_open(out, "tenants", '[');
    for (size_t i = 0; i < MIN(sums.count, LIMIT_BUSIEST_TENANTS); i++) {
        json_open(out, NULL, '{');
        json_put_bytes(out, "name", binary_slice(sums.items[i].name));
        json_put_number(out, "enqueued", sums.items[i].enqueued);
        json_put_number(out, "delivered", sums.items[i].delivered);
        json_close(out, '}');
    }
    json_close(out, ']');
    VECTOR_FREE(&sums);
}

static bool has_group(const Wire__Queue *queue, struct slice group)
{
    for (size_t i = 0; i < queue->n_groups; i++)
        if (slice_equal(binary_slice(queue->groups[i]->name), group))
            return true;
    return false;
}

static void write_queue(struct api_job *job)
{
    const struct showing *showing = job->state;
    const struct queue_view *view = &showing->view;
    if (showing->group.size && !has_group(view->queue, showing->group)) {
        api_fail(job, API_NO_GROUP, "the queue %s has no group %.*s", job->queue,
                 QUOTED(showing->group));
        return;
    }
    struct slice group = showing->group.size ? showing->group : TEXT(DEFAULT_GROUP);
    struct buffer *out = &job->out;
    summary_put(out, view->queue);
    json_put_text(out, "group", group);
    put_counts(out, view, group);
    uint64_t stored_bytes = 0;
    json_open(out, "partitions", '[');
    for (size_t i = 0; i < view->count; i++) {
        put_partition(out, view, i, group);
        stored_bytes += view->partitions[i]->stored_bytes;
    }
    json_close(out, ']');
    put_stored_bytes(out, view, stored_bytes);
    put_holds(out, view);
    put_tenants(out, view);
    json_put_mirroring(out, view->queue, &view->mirroring, JSON_IN_SECONDS);
}

void api_show_queue(struct api_job *job)
{
    struct showing *showing = job->state = api_allocate(job, sizeof(*showing));
    showing->group = binary_slice(field_name(job, "group"));
    view_look_up(job, write_queue);
}
