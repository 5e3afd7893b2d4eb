/* Pages of queues with their depths and counters. They come from the node's survey of the owners,
 * which wakes no partition, and so can be asked for again and again. No native request is involved,
 * so the caller's right to see each queue is checked here. */
#include "cluster/stats.h"

#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"
#include "gateway/http/queues/summary.h"
#include "json/mirroring.h"

enum {
    DEFAULT_PAGE_QUEUES = 1000,
    MOST_PAGE_QUEUES = 10000,
    PAGE_ROWS = 10000, /* a page ends with the queue that reaches this */
    SURVEY_POLL_MS = 10,
    SURVEY_TIMEOUT_MS = 500,
};

struct stats_request {
    struct slice prefix, cursor;
    size_t count;
    uint64_t until_ms;
};

struct stats_row {
    size_t queue; /* its index in the page */
    Wire__GroupStats stats;
    const char *node_id;
    uint64_t taken_at_ms;
};

struct stats_page {
    struct api_job *job;
    const struct access_key *key;
    VECTOR(const Wire__Queue *) queues;
    VECTOR(struct stats_row) rows;
};

static int compare_names(struct slice a, struct slice b)
{
    int order = a.size && b.size ? memcmp(a.data, b.data, MIN(a.size, b.size)) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static int compare_queues(const void *a, const void *b)
{
    return compare_names(binary_slice((*(const Wire__Queue *const *)a)->name),
                         binary_slice((*(const Wire__Queue *const *)b)->name));
}

/* During a takeover two nodes may report one partition. The later term then comes first. */
static int compare_rows(const void *first, const void *second)
{
    const struct stats_row *a = first, *b = second;
    if (a->queue != b->queue)
        return a->queue < b->queue ? -1 : 1;
    int order = compare_names(binary_slice(a->stats.group), binary_slice(b->stats.group));
    if (order || a->stats.partition != b->stats.partition)
        return order ? order : a->stats.partition < b->stats.partition ? -1 : 1;
    return (a->stats.term < b->stats.term) - (a->stats.term > b->stats.term);
}

static void consider_queue(void *context, const Wire__Queue *queue)
{
    struct stats_page *page = context;
    const struct stats_request *request = page->job->state;
    struct slice name = binary_slice(queue->name);
    if (slice_equal((struct slice){name.data, MIN(name.size, request->prefix.size)},
                    request->prefix) &&
        compare_names(name, request->cursor) > 0 &&
        (!page->key || access_allows(page->key, ACCESS_MONITOR, name)))
        VECTOR_PUSH(&page->queues, queue);
}

/* Returns whether queues are left for a later page. */
static bool choose_queues(struct stats_page *page, const struct node *node)
{
    node_each_queue(node, consider_queue, page);
    size_t all = page->queues.count, count = 0;
    if (all)
        qsort((void *)page->queues.items, all, sizeof(const Wire__Queue *), compare_queues);
    size_t most = MIN(all, ((const struct stats_request *)page->job->state)->count);
    for (size_t rows = 0; count < most && rows < PAGE_ROWS; count++)
        rows +=
            page->queues.items[count]->settings->partitions * page->queues.items[count]->n_groups;
    page->queues.count = count;
    return count < all;
}

/* This node's own stats do not outlast their visit. */
static void keep_row(struct arena *arena, Wire__GroupStats *stats)
{
    stats->group = binary_of(text_copy(arena, binary_slice(stats->group)));
    if (stats->copy)
        stats->copy = memory_must(arena_copy(arena, stats->copy, sizeof(*stats->copy)));
    if (stats->n_mirrors)
        stats->mirrors = (Wire__MirrorState **)memory_must(
            arena_copy(arena, (const void *)stats->mirrors, stats->n_mirrors * sizeof(void *)));
    for (size_t i = 0; i < stats->n_mirrors; i++) {
        Wire__MirrorState mirror = *stats->mirrors[i];
        mirror.name = binary_of(text_copy(arena, binary_slice(mirror.name)));
        stats->mirrors[i] = memory_must(arena_copy(arena, &mirror, sizeof(mirror)));
    }
}

static void collect_rows(void *context, const char *node_id, const Wire__Stats *stats)
{
    struct stats_page *page = context;
    for (size_t i = 0; i < stats->n_groups && page->queues.count; i++) {
        const Wire__Queue *named = &(Wire__Queue){.name = stats->groups[i]->queue};
        const Wire__Queue **found = (const Wire__Queue **)bsearch(
            (const void *)&named, (const void *)page->queues.items, page->queues.count,
            sizeof(const Wire__Queue *), compare_queues);
        if (!found)
            continue;
        struct stats_row row = {(size_t)(found - page->queues.items), *stats->groups[i], node_id,
                                stats->taken_at_ms};
        keep_row(&page->job->arena, &row.stats);
        VECTOR_PUSH(&page->rows, row);
    }
}

static void put_row(struct buffer *out, const struct stats_row *row)
{
    const Wire__GroupStats *stats = &row->stats;
    json_open(out, NULL, '{');
    json_put_number(out, "partition", stats->partition);
    json_put_text(out, "group", binary_slice(stats->group));
    json_put_string(out, "node", row->node_id);
    json_put_number(out, "term", stats->term);
    json_put_seconds(out, "taken_at", row->taken_at_ms);
    json_put_number(out, "depth", stats->depth);
    json_put_number(out, "leased", stats->leased);
    json_put_number(out, "delayed", stats->delayed);
    json_put_seconds(out, "oldest_age", stats->oldest_age_ms);
    json_put_number(out, "blocked_keys", stats->blocked_keys);
    json_put_number(out, "stuck_keys", stats->stuck_keys);
    json_open(out, "holds", '[');
    for (unsigned kind = 0; kind < HOLD_KINDS; kind++)
        if (holds_have(stats->holds, kind))
            json_put_string(out, NULL, hold_kinds[kind].name);
    json_close(out, ']');
    json_put_number(out, "enqueued", stats->enqueued);
    json_put_number(out, "received", stats->received);
    json_put_number(out, "released", stats->released);
    json_put_number(out, "done", stats->done);
    json_put_number(out, "expired", stats->expired);
    json_put_number(out, "dead_lettered", stats->dead_lettered);
    json_close(out, '}');
}

/* Writes the queue with its rows, which begin at `*at`, and moves `*at` past them. */
static void put_queue(struct buffer *out, const struct stats_page *page, size_t index, size_t *at)
{
    const Wire__Queue *queue = page->queues.items[index];
    json_open(out, NULL, '{');
    json_put_text(out, "name", binary_slice(queue->name));
    json_put_number(out, "partitions", queue->settings->partitions);
    json_put_flag(out, "paused", queue->settings->paused);
    json_put_flag(out, "is_copy", queue_is_copy(queue));
    json_put_text(out, "dead_letter", binary_slice(queue->settings->dead_letter));
    json_open(out, "stats", '[');
    uint64_t depth = 0, deepest = 0;
    struct mirroring mirroring = {0};
    const Wire__GroupStats *before = NULL;
    for (; *at < page->rows.count && page->rows.items[*at].queue == index; ++*at) {
        const Wire__GroupStats *stats = &page->rows.items[*at].stats;
        bool same_group =
            before && slice_equal(binary_slice(before->group), binary_slice(stats->group));
        if (same_group && before->partition == stats->partition)
            continue;
        put_row(out, &page->rows.items[*at]);
        depth = (same_group ? depth : 0) + stats->depth;
        deepest = MAX(deepest, depth);
        if (stats->copy || stats->n_mirrors)
            mirroring_add(&mirroring, stats->copy, stats->mirrors, stats->n_mirrors);
        before = stats;
    }
    json_close(out, ']');
    json_put_number(out, "depth", deepest);
    if (mirroring.partitions)
        json_put_mirroring(out, queue, &mirroring, JSON_IN_SECONDS);
    json_close(out, '}');
}

static void write_page(struct api_job *job, const struct access_key *key)
{
    const struct gateway *gateway = job->core.gateway;
    struct stats_page page = {.job = job, .key = key};
    bool more = choose_queues(&page, gateway->sessions.node);
    node_each_surveyed(gateway->sessions.node, gateway->now, collect_rows, &page);
    if (page.rows.count)
        qsort(page.rows.items, page.rows.count, sizeof(*page.rows.items), compare_rows);

    struct buffer *out = &job->out;
    json_put_string(out, "node", job->config->node_id);
    json_put_time(out, "now", gateway->now.wall_ms);
    json_open(out, "hold_kinds", '[');
    for (size_t kind = 0; kind < HOLD_KINDS; kind++) {
        json_open(out, NULL, '{');
        summary_put_hold(out, &hold_kinds[kind]);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_open(out, "queues", '[');
    for (size_t index = 0, at = 0; index < page.queues.count; index++)
        put_queue(out, &page, index, &at);
    json_close(out, ']');
    if (more && page.queues.count)
        json_put_text(out, "next", binary_slice(VECTOR_LAST(&page.queues)->name));
    else
        json_put_null(out, "next");
    VECTOR_FREE(&page.queues);
    VECTOR_FREE(&page.rows);
}

static void await_survey(struct api_job *job)
{
    const struct gateway *gateway = job->core.gateway;
    uint64_t now_ms = gateway->now.steady_ms;
    if (!node_surveyed(gateway->sessions.node) &&
        now_ms < ((const struct stats_request *)job->state)->until_ms) {
        job_park(&job->core, now_ms + SURVEY_POLL_MS);
        job->next = await_survey;
        return;
    }
    /* The keys may have been reloaded while the request waited. */
    const struct access_keys *keys = gateway_keys(gateway);
    const struct access_key *key =
        keys ? access_find(keys, slice_of_text(job->core.session->key_id)) : NULL;
    if (keys && !key)
        api_fail(job, API_UNAUTHENTICATED, "the access key has just been removed");
    else
        write_page(job, key);
}

void api_list_stats(struct api_job *job)
{
    struct stats_request *request = job->state = api_allocate(job, sizeof(*request));
    const struct gateway *gateway = job->core.gateway;
    request->prefix = field_text(job, "prefix", LIMIT_NAME_BYTES);
    request->cursor = field_text(job, "cursor", LIMIT_NAME_BYTES);
    request->count = field_count(job, DEFAULT_PAGE_QUEUES, MOST_PAGE_QUEUES);
    request->until_ms = gateway->now.steady_ms + SURVEY_TIMEOUT_MS;
    if (!api_fields_end(job))
        return;
    node_survey(gateway->sessions.node, gateway->now);
    job_park(&job->core, gateway->now.steady_ms); /* so that the node is stepped, and sends it */
    job->next = await_survey;
}
