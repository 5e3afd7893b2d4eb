/* Random work against a model that keeps every message in one array, with reads that miss and
 * owners that change in the middle of requests. Each answer must be exactly the model's, unless
 * memory is so short that it says there is more; and even then it is never empty while something is
 * free. */
#include "base/random.h"
#include "tests/unit/partition/rig.h"

enum {
    RUNS = 90,
    OPERATIONS = 500,
    KEYS = 7, /* the first is no key */
    TENANTS = 4,
    MOST_TAKEN = 8,
    LEASE_MS = 3000,
    MAX_MESSAGES = 5 * OPERATIONS,
};

static const char *const words[KEYS] = {"x ",     "a/1:x ", "b:x ",  "c/1:x ",
                                        "a/2:x ", "a/3:x ", "c/2:x "};
static const size_t tenant_of[KEYS] = {0, 1, 2, 3, 1, 1, 3};

struct modelled {
    uint64_t key;
    uint64_t enqueued_ms;
    uint64_t token;
    uint64_t until_ms; /* the end of its lease or delay */
    uint32_t deliveries;
    uint32_t nack_delay_ms;
    bool leased;
    bool done;
};

struct delivery_model {
    struct rig *rig;
    uint64_t random;
    uint64_t tail;
    bool delays;
    bool spills;
    struct modelled messages[MAX_MESSAGES + 1];
};

static uint64_t below(struct delivery_model *model, uint64_t bound)
{
    return random_below(&model->random, bound);
}

static void follow_clock(struct delivery_model *model)
{
    uint64_t now_ms = model->rig->now.steady_ms;
    uint64_t ttl_ms = model->rig->settings.ttl_ms;
    for (struct modelled *at = &model->messages[1]; at <= &model->messages[model->tail]; at++) {
        at->leased &= at->until_ms > now_ms;
        at->done |= ttl_ms && !at->leased && at->enqueued_ms + ttl_ms <= now_ms;
    }
}

/* The first attempt may be cut off by a takeover, after any of its writes have committed. */
static const Wire__Response *insist(struct delivery_model *model, Wire__Request request)
{
    struct rig *rig = model->rig;
    if (!below(model, 8)) {
        rig_send(rig, request);
        if (below(model, 2))
            rig_settle(rig);
        if (below(model, 2))
            log_commit_all(&rig->ledger.messages);
        if (below(model, 2))
            log_commit_all(&rig->ledger.journal);
        rig_take_over(rig);
        for (struct modelled *at = &model->messages[1]; at <= &model->messages[model->tail]; at++)
            if (at->leased)
                at->until_ms = rig->now.steady_ms + LEASE_MS;
    }
    return rig_do(rig, request);
}

static void enqueue(struct delivery_model *model)
{
    struct buffer text = {0};
    uint64_t first = model->tail + 1;
    uint64_t now_ms = model->rig->now.steady_ms;
    uint32_t delays_ms[5];
    size_t count = 1 + below(model, COUNT_OF(delays_ms));
    for (size_t i = 0; i < count; i++) {
        delays_ms[i] = model->delays && !below(model, 3) ? (uint32_t)below(model, 5000) : 0;
        uint64_t key = below(model, KEYS);
        buffer_append(&text, words[key], strlen(words[key]));
        model->messages[++model->tail] = (struct modelled){
            .key = key,
            .enqueued_ms = now_ms,
            .until_ms = now_ms + (delays_ms[i] ? delays_ms[i] : model->rig->settings.delay_ms)};
    }
    text.data[text.size - 1] = 0;
    Wire__Request request = rig_enqueue_request(model->rig, (const char *)text.data);
    request.enqueue->delays_ms = delays_ms;
    request.enqueue->n_delays_ms = count;
    ck_assert_uint_eq(insist(model, request)->enqueued->first_seq, first);
    buffer_free(&text);
}

static bool is_spent(const struct delivery_model *model, const struct modelled *at)
{
    uint32_t most = model->rig->settings.max_deliveries;
    return most && at->deliveries >= most;
}

/* What may be handed out beside `taken`, the answer so far, by seq_id. */
static struct bitmap available(const struct delivery_model *model, const struct bitmap *taken,
                               bool leasing)
{
    const Wire__Settings *settings = &model->rig->settings;
    bool blocked[KEYS] = {0};
    size_t leased[TENANTS] = {0};
    for (uint64_t seq = 1; seq <= model->tail; seq++) {
        const struct modelled *at = &model->messages[seq];
        blocked[at->key] |= at->leased && !at->done;
        leased[tenant_of[at->key]] +=
            (at->leased && !at->done) || (leasing && bitmap_has(taken, seq));
    }
    struct bitmap seqs = {0};
    for (uint64_t seq = 1; seq <= model->tail; seq++) {
        const struct modelled *at = &model->messages[seq];
        if (at->done || bitmap_has(taken, seq))
            continue;
        bool held = at->until_ms > model->rig->now.steady_ms || is_spent(model, at);
        bool limited =
            settings->tenant_leases && leased[tenant_of[at->key]] >= settings->tenant_leases;
        if (!held && !limited && (settings->unordered || !blocked[at->key]))
            bitmap_add_one(&seqs, seq);
        blocked[at->key] = true;
    }
    return seqs;
}

static void check_answer(const struct delivery_model *model, const Wire__Take *asked,
                         const Wire__Messages *got)
{
    bool oldest_first = !model->spills && !model->rig->settings.fair;
    struct bitmap taken = {0};
    for (size_t i = 0, seq = 0; i <= got->n_seq_steps; i++) {
        struct bitmap free = available(model, &taken, asked->lease);
        if (i < got->n_seq_steps) {
            seq += got->seq_steps[i];
            ck_assert_msg(oldest_first ? bitmap_next(&free, 0) == seq : bitmap_has(&free, seq),
                          "%zu is not free", seq);
            bitmap_add_one(&taken, seq);
        } else if (i < asked->max_count && !(i && got->more && model->spills)) {
            ck_assert_msg(!free.count, "%lu is left out", bitmap_next(&free, 0));
        }
        bitmap_free(&free);
    }
    bitmap_free(&taken);
}

static void take(struct delivery_model *model)
{
    Wire__Take asked = WIRE(take, .max_count = 1 + (uint32_t)below(model, MOST_TAKEN));
    asked.lease = below(model, 4);
    const Wire__Messages *got = insist(model, rig_take_request(model->rig, asked))->messages;
    check_answer(model, &asked, got);
    for (size_t i = 0, seq = 0; i < got->n_seq_steps; i++) {
        struct modelled *at = &model->messages[seq += got->seq_steps[i]];
        ck_assert_uint_eq(got->n_earlier_deliveries ? got->earlier_deliveries[i] : 0,
                          at->deliveries++);
        at->done = !asked.lease;
        at->leased = asked.lease;
        at->token = got->delivery;
        at->nack_delay_ms = 0;
        at->until_ms = model->rig->now.steady_ms + LEASE_MS;
    }
}

/* A message that is not done, and most often an old one; or 0. */
static uint64_t pick_open(struct delivery_model *model)
{
    for (uint64_t seq = 1; seq <= model->tail; seq++)
        if (!model->messages[seq].done && !below(model, 3))
            return seq;
    return 0;
}

static void settle(struct delivery_model *model)
{
    uint64_t seq = pick_open(model);
    struct modelled *at = &model->messages[seq];
    if (!at->token)
        return;
    bool stale = !below(model, 8);
    uint64_t token = at->token - stale;
    Wire__Settle asked = WIRE(settle, .action = below(model, 2) ? ACK : NACK, .group_id = 1,
                              .n_seqs = 1, .seqs = &seq, .n_deliveries = 1, .deliveries = &token);
    asked.duration_ms = (uint32_t)below(model, 2) * 1500;
    const Wire__Settled *settled =
        rig_do(model->rig, rig_request(model->rig, WIRE__REQUEST__OP_SETTLE, &asked))->settled;
    ck_assert_uint_eq(settled->n_stale_indexes, stale);
    if (stale)
        return;
    at->done = asked.action == ACK;
    if (at->leased || (asked.duration_ms && !at->nack_delay_ms)) {
        at->nack_delay_ms = asked.duration_ms;
        at->until_ms = model->rig->now.steady_ms + asked.duration_ms;
    }
    at->leased = false;
}

static void skip(struct delivery_model *model)
{
    Wire__Skip asked = WIRE(skip, .which_case = WIRE__SKIP__WHICH_SEQ, .seq = pick_open(model));
    Wire__Request request = rig_request(model->rig, WIRE__REQUEST__OP_SKIP, &asked);
    ck_assert_uint_eq(insist(model, request)->count, asked.seq != 0);
    model->messages[asked.seq].done = true;
}

static void compare_blocked_keys(struct delivery_model *model)
{
    struct {
        uint64_t oldest, waiting;
        bool leased;
    } keys[KEYS] = {0};
    for (uint64_t seq = 1; seq <= model->tail; seq++) {
        const struct modelled *at = &model->messages[seq];
        if (at->done)
            continue;
        keys[at->key].waiting += keys[at->key].oldest && !at->leased;
        keys[at->key].oldest = keys[at->key].oldest ? keys[at->key].oldest : seq;
        keys[at->key].leased |= at->leased;
    }
    size_t count = 0;
    for (size_t key = 0; key < KEYS; key++) {
        const struct modelled *oldest = &model->messages[keys[key].oldest];
        count += keys[key].oldest &&
                 ((!keys[key].leased && is_spent(model, oldest)) ||
                  (keys[key].waiting &&
                   (keys[key].leased || oldest->until_ms > model->rig->now.steady_ms)));
    }
    Wire__ListBlocked list = WIRE__LIST_BLOCKED__INIT;
    const Wire__BlockedKeys *blocked =
        rig_do(model->rig, rig_request(model->rig, WIRE__REQUEST__OP_LIST_BLOCKED, &list))->blocked;
    ck_assert(model->rig->settings.unordered || blocked->n_keys == count);
    for (size_t i = 0; i < blocked->n_keys; i++) {
        const struct modelled *at = &model->messages[blocked->keys[i]->seq];
        ck_assert(!at->done && blocked->keys[i]->deliveries == at->deliveries);
        ck_assert(model->rig->settings.unordered ||
                  (blocked->keys[i]->seq == keys[at->key].oldest &&
                   blocked->keys[i]->waiting == keys[at->key].waiting));
    }
}

static void compare_counts(struct delivery_model *model)
{
    uint64_t depth = 0;
    uint64_t leased = 0;
    uint64_t delayed = 0;
    for (const struct modelled *at = &model->messages[1]; at <= &model->messages[model->tail];
         at++) {
        depth += !at->done;
        leased += !at->done && at->leased;
        delayed += !at->done && !at->leased && !is_spent(model, at) &&
                   at->until_ms > model->rig->now.steady_ms;
    }
    const Wire__GroupState *state = rig_describe(model->rig)->groups[0];
    ck_assert_uint_eq(state->depth, depth);
    ck_assert_uint_eq(state->leased, leased);
    ck_assert_uint_eq(state->delayed, delayed);
    compare_blocked_keys(model);
}

static void choose_tenant_settings(struct delivery_model *model, Wire__Settings *settings)
{
    settings->fair = !below(model, 3);
    settings->tenant_leases = below(model, 3) ? 0 : 1 + (uint32_t)below(model, 4);
}

static void reconfigure(struct delivery_model *model)
{
    Wire__Settings *settings = &model->rig->settings;
    if (below(model, 12))
        return;
    if (settings->max_deliveries)
        settings->max_deliveries++;
    if (below(model, 2))
        choose_tenant_settings(model, settings);
    rig_reconfigure(model->rig);
}

static void pass_time(struct delivery_model *model)
{
    rig_pass(model->rig, below(model, 2000));
    rig_settle(model->rig);
}

START_TEST(every_answer_is_the_models)
{
    static void (*const operations[])(struct delivery_model *) = {
        enqueue, enqueue, take, take,      take,           settle,
        settle,  settle,  skip, pass_time, compare_counts, reconfigure};
    struct delivery_model *model = NEW(struct delivery_model);
    model->random = suite_seed() * RUNS + (uint64_t)_i;
    Wire__Settings settings = WIRE(settings, .lease_ms = LEASE_MS);
    settings.unordered = !below(model, 4);
    settings.max_deliveries = (uint32_t)below(model, 2) * 3;
    settings.delay_ms = below(model, 4) ? 0 : 700;
    settings.ttl_ms = below(model, 3) ? 0 : 6000;
    settings.retain_ms = below(model, 3) ? 0 : 4000;
    choose_tenant_settings(model, &settings);
    model->delays = below(model, 2);
    model->spills = below(model, 4);
    struct rig *rig = model->rig = rig_create("q", settings);
    if (model->spills)
        rig->env.spill_bytes = (size_t)300 << below(model, 5);
    rig->ledger.messages.cold = rig->ledger.journal.cold = below(model, 2);
    for (int i = 0; i < OPERATIONS; i++) {
        operations[below(model, COUNT_OF(operations))](model);
        follow_clock(model);
    }
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_PURGE, NULL));
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_CLOSE_SESSION, NULL));
    rig_pass(rig, 10000);
    ck_assert(bitmap_covers(&rig->ledger.messages.trimmed, 1, model->tail));
    ck_assert_uint_eq(rig->env.index_bytes, 0);
    ck_assert_uint_lt(log_stored_bytes(&rig->ledger.journal), 8 * (size_t)rig->env.round_bytes);
    ck_assert_uint_eq(rig->wake_ms, NEVER);
    rig_destroy(rig);
    free(model);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, every_answer_is_the_models, 0, RUNS);
}
