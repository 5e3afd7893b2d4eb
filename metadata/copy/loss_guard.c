#include "metadata/copy/loss_guard.h"

#include "base/invariant.h"
#include "metadata/etcd/etcd.h"
#include "metadata/etcd/http_client.h"
#include "proto/metadata_keys.h"

#include <utlist.h>

enum {
    AUDIT_MS = 2000,
    AUDIT_KEYS_PER_MS = 10, /* counting costs etcd time, so many keys are counted less often */
    AUDIT_IN_TROUBLE_MS = 500,
    REFUSAL_DELAY_MS = 50, /* paces a caller that asks again at once */
    FOUNDING_DELAY_MS = 2500,
    MAX_ATTEMPTS = 5,
    MAX_UNCONFIRMED_HINT_BYTES = 8 << 20,
};

enum query_kind {
    QUERY_OF_LISTENER,
    QUERY_AUDIT,
    QUERY_WRITE_PROBE,
    QUERY_READ_MARK,
    QUERY_WRITE_MARK,
};

/* A request that etcd has been sent. Its address is its ticket. */
struct guard_query {
    struct guard_query *prev, *next;
    enum query_kind kind;
    struct metadata_job *job;
    struct baseline before;
    bool recognised_before;
    bool doubted; /* an earlier answer to it was not sound */
    int attempts;
};

struct loss_guard {
    struct metadata store;
    struct metadata *etcd;
    struct guard_query *asked;

    struct history history;
    /* It is VERDICT_SOUND, or VERDICT_MARKED while the mark stands, or else one that is final. */
    enum history_verdict verdict;
    uint64_t mark_revision;
    bool read_only;
    struct metadata_error write_refusal;

    struct event *audit_timer;
    bool auditing;
    bool audit_again;
    uint64_t gaps, gaps_at_audit, gaps_audited; /* counts of gaps in the watch */
    struct item_list unconfirmed_hints;
    size_t unconfirmed_hint_bytes;

    struct event *delay_timer;
    struct metadata_job *delayed;
    bool etcd_is_used; /* it has had a write, under whatever prefix */
};

static bool is_final(enum history_verdict verdict)
{
    return verdict == VERDICT_LOST || verdict == VERDICT_REPLACED ||
           verdict == VERDICT_STALE_REBUILD;
}

/* Adds the cluster's record and the loss mark to the checks, so that every answer shows them, and
 * no swap succeeds if either has changed. */
static void send_query(struct loss_guard *guard, struct guard_query *query)
{
    INVARIANT(query->attempts < MAX_ATTEMPTS);
    INVARIANT(query->job->request.check_count <= METADATA_MAX_ITEMS);
    struct metadata_request request = query->job->request;
    struct metadata_item checks[METADATA_MAX_ITEMS + 2];
    size_t count = request.check_count;
    for (size_t i = 0; i < count; i++)
        checks[i] = request.checks[i];
    struct metadata_item guarded[] = {{KEY_OF_CLUSTER.text, {0}, guard->history.cluster.revision},
                                      {LOSS_MARK_KEY, {0}, guard->mark_revision}};
    for (size_t i = 0; i < COUNT_OF(guarded); i++)
        if (!items_find(checks, count, guarded[i].key))
            checks[count++] = guarded[i];

    request.ticket = (uintptr_t)query;
    request.checks = checks;
    request.check_count = count;
    request.may_lag &= !query->doubted;
    query->before = guard->history.baseline;
    query->recognised_before = guard->history.recognised;
    query->attempts++;
    DL_APPEND(guard->asked, query);
    guard->etcd->take(guard->etcd, metadata_job_create(&request));
}

static void ask(struct loss_guard *guard, enum query_kind kind, struct metadata_job *job)
{
    struct guard_query *query = NEW(struct guard_query);
    *query = (struct guard_query){.kind = kind, .job = job};
    job->next = NULL;
    send_query(guard, query);
}

static void ask_own(struct loss_guard *guard, enum query_kind kind, struct metadata_request request)
{
    ask(guard, kind, metadata_job_create(&request));
}

static void on_audit_due(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct loss_guard *guard = context;
    guard->auditing = true;
    guard->audit_again = false;
    guard->gaps_at_audit = guard->gaps;
    bool routine = guard->gaps == guard->gaps_audited && guard->verdict == VERDICT_SOUND;
    if (is_final(guard->verdict))
        ask_own(guard, QUERY_READ_MARK, (struct metadata_request){.op = METADATA_GET});
    else
        ask_own(guard, QUERY_AUDIT,
                (struct metadata_request){
                    .op = METADATA_LIST, .after_revision = UINT64_MAX, .may_lag = routine});
}

static void audit_now(struct loss_guard *guard)
{
    guard->audit_again = true;
    if (!guard->auditing)
        timer_start_ms(guard->audit_timer, 0);
}

static void end_audit(struct loss_guard *guard, bool went_well)
{
    long delay_ms = AUDIT_MS + (long)(guard->history.baseline.key_count / AUDIT_KEYS_PER_MS);
    guard->auditing = false;
    timer_start_ms(guard->audit_timer, guard->audit_again ? 0
                                       : went_well        ? delay_ms
                                                          : AUDIT_IN_TROUBLE_MS);
}

static void on_gap(void *context)
{
    struct loss_guard *guard = context;
    guard->gaps++;
    audit_now(guard);
}

static void pass_hint(struct loss_guard *guard, const struct metadata_item *item)
{
    history_note(&guard->history, item);
    guard->store.listener.changed(guard->store.listener.context, item);
}

/* After a gap in the watch, a hint may be of another cluster. So it waits until an audit has shown
 * that etcd still holds this one. */
static void on_hint(void *context, const struct metadata_item *item)
{
    struct loss_guard *guard = context;
    struct lineage own = guard->history.cluster;
    struct lineage shown = lineage_among(item, 1, KEY_OF_CLUSTER.text);
    if (!guard->history.recognised || guard->verdict != VERDICT_SOUND)
        return;
    if (strcmp(item->key, LOSS_MARK_KEY) == 0 ||
        (shown.revision && (shown.id != own.id || shown.generation != own.generation))) {
        on_gap(guard);
    } else if (guard->gaps == guard->gaps_audited) {
        if (shown.revision > own.revision)
            guard->history.cluster = shown;
        pass_hint(guard, item);
    } else if (guard->unconfirmed_hint_bytes < MAX_UNCONFIRMED_HINT_BYTES) {
        guard->unconfirmed_hint_bytes += sizeof *item + strlen(item->key) + item->value.size;
        item_list_add(&guard->unconfirmed_hints, slice_of_text(item->key), item->value,
                      item->revision);
    }
}

static void settle_hints(struct loss_guard *guard, bool confirmed)
{
    struct item_list hints = guard->unconfirmed_hints;
    guard->unconfirmed_hints = (struct item_list){0};
    guard->unconfirmed_hint_bytes = 0;
    for (size_t i = 0; confirmed && i < hints.list.count; i++)
        pass_hint(guard, &hints.list.items[i]);
    item_list_free(&hints);
}

static void explain_verdict(const struct loss_guard *guard, struct metadata_error *error)
{
    if (guard->verdict == VERDICT_REPLACED)
        metadata_fail(error, "etcd has lost this node's cluster, and holds another or a rebuilt "
                             "one; restart the node after a rebuild, or else stop the nodes, empty "
                             "etcd, and run `shardq rebuild-etcd`");
    else if (guard->verdict == VERDICT_STALE_REBUILD)
        metadata_fail(error,
                      "etcd was rebuilt from older copies than this node has; stop the nodes, "
                      "empty etcd, and run `shardq rebuild-etcd` on their present folders");
    else if (guard->history.cluster.id)
        metadata_fail(error,
                      "etcd has lost records that %s node has seen; stop the nodes, and run "
                      "`shardq rebuild-etcd`",
                      guard->verdict == VERDICT_LOST ? "this" : "another");
    else
        metadata_fail(error,
                      "etcd has lost the records of a running cluster; run `shardq "
                      "rebuild-etcd`, or to give that cluster up, stop it and delete all "
                      "keys under %s",
                      etcd_prefix(guard->etcd));
}

static void refuse(struct loss_guard *guard, struct metadata_job *list)
{
    struct metadata_error error = guard->write_refusal;
    bool lost = guard->verdict != VERDICT_SOUND;
    if (lost)
        explain_verdict(guard, &error);
    metadata_jobs_report(&guard->store, list,
                         (struct metadata_result){.outcome = METADATA_UNKNOWN,
                                                  .error = error.text,
                                                  .read_only = !lost,
                                                  .records_lost = lost});
}

static bool must_refuse(const struct loss_guard *guard, const struct metadata_job *job)
{
    return guard->verdict != VERDICT_SOUND ||
           (guard->read_only && job->request.op == METADATA_SWAP);
}

static void on_delay_over(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct loss_guard *guard = context;
    struct metadata_job *delayed = guard->delayed, *job, *next;
    guard->delayed = NULL;
    DL_FOREACH_SAFE (delayed, job, next) {
        job->next = NULL;
        if (must_refuse(guard, job))
            refuse(guard, job);
        else
            ask(guard, QUERY_OF_LISTENER, job);
    }
}

/* A swap before any cluster is known founds one. If this etcd has been written to, a cluster's keys
 * may have been deleted a moment ago, so the swap first gives its nodes time to leave their mark.
 */
static void guard_take(struct metadata *store, struct metadata_job *job)
{
    struct loss_guard *guard = (struct loss_guard *)store;
    bool refused = must_refuse(guard, job);
    bool founds = job->request.op == METADATA_SWAP && !guard->history.recognised;
    if (!refused && !(founds && guard->etcd_is_used)) {
        ask(guard, QUERY_OF_LISTENER, job);
        return;
    }
    if (!guard->delayed)
        timer_start_ms(guard->delay_timer, refused ? REFUSAL_DELAY_MS : FOUNDING_DELAY_MS);
    DL_APPEND(guard->delayed, job);
}

/* Whether a swap has failed on none but the checks that the guard added. */
static bool conflicts_with_guard_alone(const struct metadata_request *request,
                                       const struct metadata_result *result)
{
    for (size_t i = 0; i < request->check_count; i++) {
        const struct metadata_item *found =
            items_find(result->items, result->item_count, request->checks[i].key);
        if ((found ? found->revision : 0) != request->checks[i].revision)
            return false;
    }
    return result->outcome == METADATA_CONFLICT;
}

/* Checks an answer against the history, and returns false if the query must be sent again. One bad
 * answer may be a stale read, so it only makes the query doubted, and a doubted query goes through
 * Raft. A second bad answer is believed. A swap that failed only on the guard's own checks is also
 * sent again, with their new revisions. */
static bool check_answer(struct loss_guard *guard, struct guard_query *query,
                         const struct metadata_result *result, enum history_verdict *verdict)
{
    INVARIANT(!is_final(guard->verdict) && result->outcome != METADATA_UNKNOWN);
    const struct metadata_request *request = &query->job->request;
    *verdict = history_check(&guard->history, query->before, request, result);
    /* Another answer may have shown the cluster while this query was in flight. This one may then
     * rightly be from before the cluster was founded. */
    bool overtaken = query->recognised_before != guard->history.recognised;
    if (*verdict != VERDICT_SOUND && (overtaken || !query->doubted)) {
        query->doubted = !overtaken;
        return false;
    }
    guard->etcd_is_used = result->revision > 1;
    if (request->op != METADATA_SWAP || result->outcome == METADATA_CONFLICT)
        guard->mark_revision =
            lineage_among(result->items, result->item_count, LOSS_MARK_KEY).revision;
    if (*verdict == VERDICT_SOUND) {
        history_accept(&guard->history, request, result);
    } else if (*verdict != VERDICT_UNRELATED) {
        guard->verdict = *verdict;
        settle_hints(guard, false);
        if (is_final(*verdict))
            audit_now(guard);
        return true;
    }
    return !conflicts_with_guard_alone(request, result);
}

static bool was_asked_for(const struct metadata_request *request, const struct metadata_item *item)
{
    if (request->op != METADATA_LIST)
        return items_find(request->checks, request->check_count, item->key);
    return item->revision > request->after_revision && strcmp(item->key, LOSS_MARK_KEY) != 0;
}

static void answer_listener(struct loss_guard *guard, struct metadata_job *job,
                            const struct metadata_result *result)
{
    if (guard->verdict != VERDICT_SOUND) {
        refuse(guard, job);
        return;
    }
    job->outcome = result->outcome;
    job->revision = result->revision;
    for (size_t i = 0; i < result->item_count; i++)
        if (was_asked_for(&job->request, &result->items[i]))
            VECTOR_PUSH(&job->found.list, result->items[i]);
    metadata_jobs_report(&guard->store, job, *result);
}

static void on_audited(struct loss_guard *guard, const struct metadata_result *result,
                       enum history_verdict verdict)
{
    bool passed = verdict == VERDICT_SOUND || verdict == VERDICT_UNRELATED;
    if (result->outcome == METADATA_UNKNOWN || is_final(guard->verdict) || !passed) {
        end_audit(guard, false);
        return;
    }
    guard->verdict = VERDICT_SOUND;
    guard->gaps_audited = guard->gaps_at_audit;
    if (guard->gaps_audited == guard->gaps)
        settle_hints(guard, verdict == VERDICT_SOUND);
    ask_own(guard, QUERY_WRITE_PROBE, (struct metadata_request){.op = METADATA_SWAP});
}

/* Writes the loss mark, but only into an etcd with no cluster, or with this node's own cluster in a
 * generation no later than its own. Any other cluster there is not this node's to stop. */
static void on_mark_read(struct loss_guard *guard, const struct metadata_result *result)
{
    struct lineage own = guard->history.cluster;
    struct lineage cluster = lineage_among(result->items, result->item_count, KEY_OF_CLUSTER.text);
    struct lineage mark = lineage_among(result->items, result->item_count, LOSS_MARK_KEY);
    if (result->outcome == METADATA_UNKNOWN || loss_mark_stands(mark, cluster) ||
        (cluster.id && (cluster.id != own.id || cluster.generation > own.generation))) {
        end_audit(guard, false);
        return;
    }
    struct buffer value = {0};
    loss_mark_encode(&value, own);
    struct metadata_item items[] = {{LOSS_MARK_KEY, buffer_slice(&value), mark.revision},
                                    {KEY_OF_CLUSTER.text, {0}, cluster.revision}};
    ask_own(guard, QUERY_WRITE_MARK,
            (struct metadata_request){.op = METADATA_SWAP,
                                      .checks = items,
                                      .check_count = COUNT_OF(items),
                                      .writes = items,
                                      .write_count = 1});
    buffer_free(&value);
}

/* The probe follows a read that was answered, so its failure is one of writes alone. A read that
 * fails shows that etcd is down altogether. */
static void note_writability(struct loss_guard *guard, const struct guard_query *query,
                             const struct metadata_result *result)
{
    bool probe = query->kind == QUERY_WRITE_PROBE;
    bool failed = result->outcome == METADATA_UNKNOWN;
    if (failed && (probe || result->read_only)) {
        if (!guard->read_only && !probe)
            audit_now(guard);
        guard->read_only = true;
        metadata_fail(&guard->write_refusal, "%s", result->error);
    } else if (probe || (failed && query->job->request.op == METADATA_LIST)) {
        guard->read_only = false;
    }
}

static void on_answer(void *context, const struct metadata_result *result)
{
    struct loss_guard *guard = context;
    struct guard_query *query = (struct guard_query *)(uintptr_t)result->ticket;
    DL_DELETE(guard->asked, query);
    note_writability(guard, query, result);

    enum history_verdict verdict = VERDICT_SOUND;
    struct metadata_result unsettled = {.outcome = METADATA_UNKNOWN,
                                        .error = "the cluster's record keeps changing"};
    bool judged = query->kind == QUERY_OF_LISTENER || query->kind == QUERY_AUDIT;
    if (judged && result->outcome != METADATA_UNKNOWN && !is_final(guard->verdict) &&
        !check_answer(guard, query, result, &verdict)) {
        if (query->attempts < MAX_ATTEMPTS) {
            send_query(guard, query);
            return;
        }
        result = &unsettled;
    }
    switch (query->kind) {
    case QUERY_OF_LISTENER:
        answer_listener(guard, query->job, result);
        query->job = NULL;
        break;
    case QUERY_AUDIT:
        on_audited(guard, result, verdict);
        break;
    case QUERY_READ_MARK:
        on_mark_read(guard, result);
        break;
    case QUERY_WRITE_PROBE:
    case QUERY_WRITE_MARK:
        end_audit(guard, result->outcome != METADATA_UNKNOWN);
        break;
    }
    metadata_jobs_free(query->job);
    free(query);
}

static void guard_close(struct metadata *store)
{
    struct loss_guard *guard = (struct loss_guard *)store;
    metadata_close(guard->etcd);
    struct guard_query *query, *next;
    DL_FOREACH_SAFE (guard->asked, query, next) {
        metadata_jobs_free(query->job);
        free(query);
    }
    metadata_jobs_free(guard->delayed);
    item_list_free(&guard->unconfirmed_hints);
    event_free(guard->audit_timer);
    event_free(guard->delay_timer);
    copy_free(&guard->history.seen);
    free(guard);
}

struct metadata *loss_guard_open(struct event_base *base, const struct metadata_etcd_config *config,
                                 uint64_t cluster_id, const struct copied_record *copied,
                                 const struct metadata_listener *listener,
                                 struct metadata_error *error)
{
    struct loss_guard *guard = NEW(struct loss_guard);
    guard->store = (struct metadata){*listener, guard_take, guard_close};
    guard->etcd = metadata_open_etcd(
        base, config, &(struct metadata_listener){guard, on_answer, on_hint}, on_gap, error);
    if (!guard->etcd) {
        free(guard);
        return NULL;
    }
    history_init(&guard->history, cluster_id, copied);
    guard->audit_timer = memory_must(evtimer_new(base, on_audit_due, guard));
    guard->delay_timer = memory_must(evtimer_new(base, on_delay_over, guard));
    timer_start_ms(guard->audit_timer, AUDIT_MS);
    return &guard->store;
}

const struct history *loss_guard_history(const struct metadata *store)
{
    return &((const struct loss_guard *)store)->history;
}

const char *loss_guard_write_refusal(const struct metadata *store)
{
    const struct loss_guard *guard = (const struct loss_guard *)store;
    return guard->read_only ? guard->write_refusal.text : NULL;
}
