#include "metadata/copy/guard.h"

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

enum question_kind {
    QUESTION_OF_LISTENER,
    QUESTION_AUDIT,
    QUESTION_WRITE_PROBE,
    QUESTION_READ_MARK,
    QUESTION_WRITE_MARK,
};

/* A request that etcd has been sent. Its address is its ticket. */
struct question {
    struct question *prev, *next;
    enum question_kind kind;
    struct inquiry *inquiry;
    struct baseline before;
    bool recognised_before;
    bool doubted; /* an earlier answer to it was not sound */
    int attempts;
};

struct guard {
    struct metadata store;
    struct metadata *etcd;
    struct question *asked;

    struct history history;
    enum verdict verdict; /* SOUND, MARKED while the mark stands, or else one that is final */
    uint64_t mark_revision;
    bool read_only;
    struct metadata_error write_refusal;

    struct event *audit_timer;
    bool auditing;
    bool audit_again;
    uint64_t gaps, gaps_at_audit, gaps_audited; /* in the watch */
    struct item_list unconfirmed_hints;
    size_t unconfirmed_hint_bytes;

    struct event *delay_timer;
    struct inquiry *delayed;
    bool etcd_is_used; /* it has had a write, under whatever prefix */
};

static bool is_final(enum verdict verdict)
{
    return verdict == VERDICT_LOST || verdict == VERDICT_REPLACED ||
           verdict == VERDICT_STALE_REBUILD;
}

static void send_question(struct guard *guard, struct question *question)
{
    struct metadata_request request = question->inquiry->request;
    struct metadata_item checks[METADATA_MAX_ITEMS + 2];
    size_t count = request.check_count;
    for (size_t i = 0; i < count; i++)
        checks[i] = request.checks[i];
    struct metadata_item guarded[] = {{KEY_OF_CLUSTER.text, {0}, guard->history.cluster.revision},
                                      {LOSS_MARK_KEY, {0}, guard->mark_revision}};
    for (size_t i = 0; i < COUNT_OF(guarded); i++)
        if (!items_find(checks, count, guarded[i].key))
            checks[count++] = guarded[i];

    request.ticket = (uintptr_t)question;
    request.checks = checks;
    request.check_count = count;
    request.may_lag &= !question->doubted;
    question->before = guard->history.baseline;
    question->recognised_before = guard->history.recognised;
    question->attempts++;
    DL_APPEND(guard->asked, question);
    guard->etcd->take(guard->etcd, inquiry_create(&request));
}

static void ask(struct guard *guard, enum question_kind kind, struct inquiry *inquiry)
{
    struct question *question = NEW(struct question);
    *question = (struct question){.kind = kind, .inquiry = inquiry};
    inquiry->next = NULL;
    send_question(guard, question);
}

static void ask_own(struct guard *guard, enum question_kind kind, struct metadata_request request)
{
    ask(guard, kind, inquiry_create(&request));
}

static void on_audit_due(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct guard *guard = context;
    guard->auditing = true;
    guard->audit_again = false;
    guard->gaps_at_audit = guard->gaps;
    bool routine = guard->gaps == guard->gaps_audited && guard->verdict == VERDICT_SOUND;
    if (is_final(guard->verdict))
        ask_own(guard, QUESTION_READ_MARK, (struct metadata_request){.op = METADATA_GET});
    else
        ask_own(guard, QUESTION_AUDIT,
                (struct metadata_request){
                    .op = METADATA_LIST, .after_revision = UINT64_MAX, .may_lag = routine});
}

static void audit_now(struct guard *guard)
{
    guard->audit_again = true;
    if (!guard->auditing)
        timer_start_ms(guard->audit_timer, 0);
}

static void end_audit(struct guard *guard, bool went_well)
{
    long delay_ms = AUDIT_MS + (long)(guard->history.baseline.key_count / AUDIT_KEYS_PER_MS);
    guard->auditing = false;
    timer_start_ms(guard->audit_timer, guard->audit_again ? 0
                                       : went_well        ? delay_ms
                                                          : AUDIT_IN_TROUBLE_MS);
}

static void on_gap(void *context)
{
    struct guard *guard = context;
    guard->gaps++;
    audit_now(guard);
}

static void pass_hint(struct guard *guard, const struct metadata_item *item)
{
    history_note(&guard->history, item->key, item->revision);
    guard->store.listener.changed(guard->store.listener.context, item);
}

/* After a gap, a hint may be of another cluster. It waits until an audit has shown our own. */
static void on_hint(void *context, const struct metadata_item *item)
{
    struct guard *guard = context;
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

static void settle_hints(struct guard *guard, bool confirmed)
{
    struct item_list hints = guard->unconfirmed_hints;
    guard->unconfirmed_hints = (struct item_list){0};
    guard->unconfirmed_hint_bytes = 0;
    for (size_t i = 0; confirmed && i < hints.list.count; i++)
        pass_hint(guard, &hints.list.items[i]);
    item_list_free(&hints);
}

static void explain_verdict(const struct guard *guard, struct metadata_error *error)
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

static void refuse(struct guard *guard, struct inquiry *list)
{
    struct metadata_error error = guard->write_refusal;
    bool lost = guard->verdict != VERDICT_SOUND;
    if (lost)
        explain_verdict(guard, &error);
    inquiries_report(&guard->store, list,
                     (struct metadata_result){.outcome = METADATA_UNKNOWN,
                                              .error = error.text,
                                              .read_only = !lost,
                                              .records_lost = lost});
}

static bool must_refuse(const struct guard *guard, const struct inquiry *inquiry)
{
    return guard->verdict != VERDICT_SOUND ||
           (guard->read_only && inquiry->request.op == METADATA_SWAP);
}

static void on_delay_over(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct guard *guard = context;
    struct inquiry *delayed = guard->delayed, *inquiry, *next;
    guard->delayed = NULL;
    DL_FOREACH_SAFE (delayed, inquiry, next) {
        inquiry->next = NULL;
        if (must_refuse(guard, inquiry))
            refuse(guard, inquiry);
        else
            ask(guard, QUESTION_OF_LISTENER, inquiry);
    }
}

/* A swap without a cluster founds one. Where a cluster's keys may have been deleted a moment ago,
 * it first gives that cluster's nodes the time to leave their mark. */
static void guard_take(struct metadata *store, struct inquiry *inquiry)
{
    struct guard *guard = (struct guard *)store;
    bool refused = must_refuse(guard, inquiry);
    bool founds = inquiry->request.op == METADATA_SWAP && !guard->history.recognised;
    if (!refused && !(founds && guard->etcd_is_used)) {
        ask(guard, QUESTION_OF_LISTENER, inquiry);
        return;
    }
    if (!guard->delayed)
        timer_start_ms(guard->delay_timer, refused ? REFUSAL_DELAY_MS : FOUNDING_DELAY_MS);
    DL_APPEND(guard->delayed, inquiry);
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

/* Takes in an answer. False if the question must be asked again. */
static bool weigh(struct guard *guard, struct question *question,
                  const struct metadata_result *result, enum verdict *verdict)
{
    const struct metadata_request *request = &question->inquiry->request;
    *verdict = history_judge(&guard->history, question->before, request, result);
    /* An answer that another has overtaken may rightly be from before the cluster was founded. */
    bool overtaken = question->recognised_before != guard->history.recognised;
    if (*verdict != VERDICT_SOUND && (overtaken || !question->doubted)) {
        question->doubted = !overtaken;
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

static void answer_listener(struct guard *guard, struct inquiry *inquiry,
                            const struct metadata_result *result)
{
    if (guard->verdict != VERDICT_SOUND) {
        refuse(guard, inquiry);
        return;
    }
    inquiry->outcome = result->outcome;
    inquiry->revision = result->revision;
    for (size_t i = 0; i < result->item_count; i++)
        if (was_asked_for(&inquiry->request, &result->items[i]))
            VECTOR_PUSH(&inquiry->found.list, result->items[i]);
    inquiries_report(&guard->store, inquiry, *result);
}

static void on_audited(struct guard *guard, const struct metadata_result *result,
                       enum verdict verdict)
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
    ask_own(guard, QUESTION_WRITE_PROBE, (struct metadata_request){.op = METADATA_SWAP});
}

/* The mark is left only over nothing, or over this node's own cluster. */
static void on_mark_read(struct guard *guard, const struct metadata_result *result)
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
    ask_own(guard, QUESTION_WRITE_MARK,
            (struct metadata_request){.op = METADATA_SWAP,
                                      .checks = items,
                                      .check_count = COUNT_OF(items),
                                      .writes = items,
                                      .write_count = 1});
    buffer_free(&value);
}

/* The probe follows a read that was answered, so its failure is one of writes alone. A read that
 * fails shows that etcd is down altogether. */
static void note_writability(struct guard *guard, const struct question *question,
                             const struct metadata_result *result)
{
    bool probe = question->kind == QUESTION_WRITE_PROBE;
    bool failed = result->outcome == METADATA_UNKNOWN;
    if (failed && (probe || result->read_only)) {
        if (!guard->read_only && !probe)
            audit_now(guard);
        guard->read_only = true;
        metadata_fail(&guard->write_refusal, "%s", result->error);
    } else if (probe || (failed && question->inquiry->request.op == METADATA_LIST)) {
        guard->read_only = false;
    }
}

static void on_answer(void *context, const struct metadata_result *result)
{
    struct guard *guard = context;
    struct question *question = (struct question *)(uintptr_t)result->ticket;
    DL_DELETE(guard->asked, question);
    note_writability(guard, question, result);

    enum verdict verdict = VERDICT_SOUND;
    struct metadata_result unsettled = {.outcome = METADATA_UNKNOWN,
                                        .error = "the cluster's record keeps changing"};
    bool judged = question->kind == QUESTION_OF_LISTENER || question->kind == QUESTION_AUDIT;
    if (judged && result->outcome != METADATA_UNKNOWN && !is_final(guard->verdict) &&
        !weigh(guard, question, result, &verdict)) {
        if (question->attempts < MAX_ATTEMPTS) {
            send_question(guard, question);
            return;
        }
        result = &unsettled;
    }
    switch (question->kind) {
    case QUESTION_OF_LISTENER:
        answer_listener(guard, question->inquiry, result);
        question->inquiry = NULL;
        break;
    case QUESTION_AUDIT:
        on_audited(guard, result, verdict);
        break;
    case QUESTION_READ_MARK:
        on_mark_read(guard, result);
        break;
    case QUESTION_WRITE_PROBE:
    case QUESTION_WRITE_MARK:
        end_audit(guard, result->outcome != METADATA_UNKNOWN);
        break;
    }
    inquiries_free(question->inquiry);
    free(question);
}

static void guard_close(struct metadata *store)
{
    struct guard *guard = (struct guard *)store;
    metadata_close(guard->etcd);
    struct question *question, *next;
    DL_FOREACH_SAFE (guard->asked, question, next) {
        inquiries_free(question->inquiry);
        free(question);
    }
    inquiries_free(guard->delayed);
    item_list_free(&guard->unconfirmed_hints);
    event_free(guard->audit_timer);
    event_free(guard->delay_timer);
    history_free(&guard->history);
    free(guard);
}

struct metadata *guard_open(struct event_base *base, const struct metadata_etcd_config *config,
                            uint64_t cluster_id, const struct copied *copied,
                            const struct metadata_listener *listener, struct metadata_error *error)
{
    struct guard *guard = NEW(struct guard);
    guard->store = (struct metadata){*listener, guard_take, guard_close};
    guard->etcd = metadata_open_etcd(base, config,
                                     &(struct metadata_listener){guard, on_answer, on_hint}, error);
    if (!guard->etcd) {
        free(guard);
        return NULL;
    }
    etcd_report_gaps(guard->etcd, on_gap);
    history_init(&guard->history, cluster_id, copied);
    guard->audit_timer = memory_must(evtimer_new(base, on_audit_due, guard));
    guard->delay_timer = memory_must(evtimer_new(base, on_delay_over, guard));
    timer_start_ms(guard->audit_timer, AUDIT_MS);
    return &guard->store;
}

const struct history *guard_history(const struct metadata *store)
{
    return &((const struct guard *)store)->history;
}

const char *guard_write_refusal(const struct metadata *store)
{
    const struct guard *guard = (const struct guard *)store;
    return guard->read_only ? guard->write_refusal.text : NULL;
}
