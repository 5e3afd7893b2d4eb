/* Random work against a model that keeps every message in one array, with reads that miss and
 * owners that change in the middle of requests. Each answer must be exactly the model's. */
#include "base/random.h"
#include "tests/unit/partition/rig.h"

enum {
    RUNS = 60,
    OPERATIONS = 500,
    KEYS = 4, /* the first is no key */
    LEASE_MS = 3000,
    MAX_MESSAGES = 5 * OPERATIONS,
};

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
    static const char *const words[KEYS] = {"x ", "a:x ", "b:x ", "c:x "};
    struct buffer text = {0};
    uint64_t first = model->tail + 1;
    uint64_t now_ms = model->rig->now.steady_ms;
    for (uint64_t count = 1 + below(model, 5); count; count--) {
        uint64_t key = below(model, KEYS);
        buffer_append(&text, words[key], strlen(words[key]));
        model->messages[++model->tail] = (struct modelled){
            .key = key, .enqueued_ms = now_ms, .until_ms = now_ms + model->rig->settings.delay_ms};
    }
    text.data[text.size - 1] = 0;
    Wire__Request request = rig_enqueue_request(model->rig, (const char *)text.data);
    ck_assert_uint_eq(insist(model, request)->enqueued->first_seq, first);
    buffer_free(&text);
}

static size_t available(const struct delivery_model *model, uint64_t *seqs, size_t max_count)
{
    const Wire__Settings *settings = &model->rig->settings;
    bool blocked[KEYS] = {0};
    for (const struct modelled *at = &model->messages[1]; at <= &model->messages[model->tail]; at++)
        blocked[at->key] |= at->leased && !at->done;
    size_t count = 0;
    for (uint64_t seq = 1; seq <= model->tail && count < max_count; seq++) {
        const struct modelled *at = &model->messages[seq];
        if (at->done)
            continue;
        bool held = at->until_ms > model->rig->now.steady_ms ||
                    (settings->max_deliveries && at->deliveries >= settings->max_deliveries);
        blocked[at->key] |= held;
        if (settings->unordered ? !held : !blocked[at->key])
            seqs[count++] = seq;
    }
    return count;
}

static void take(struct delivery_model *model)
{
    uint64_t expected[8];
    Wire__Take asked = WIRE(take, .max_count = 1 + (uint32_t)below(model, COUNT_OF(expected)));
    asked.lease = below(model, 4);
    size_t count = available(model, expected, asked.max_count);
    const Wire__Messages *got = insist(model, rig_take_request(model->rig, asked))->messages;
    ck_assert_uint_eq(got->n_seq_steps, count);
    for (size_t i = 0; i < count; i++) {
        ck_assert_uint_eq(got->seq_steps[i], expected[i] - (i ? expected[i - 1] : 0));
        struct modelled *at = &model->messages[expected[i]];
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

static void compare_counts(struct delivery_model *model)
{
    uint64_t depth = 0;
    uint64_t leased = 0;
    for (const struct modelled *at = &model->messages[1]; at <= &model->messages[model->tail];
         at++) {
        depth += !at->done;
        leased += !at->done && at->leased;
    }
    const Wire__GroupState *state = rig_describe(model->rig)->groups[0];
    ck_assert_uint_eq(state->depth, depth);
    ck_assert_uint_eq(state->leased, leased);
    Wire__ListBlocked list = WIRE__LIST_BLOCKED__INIT;
    const Wire__BlockedKeys *blocked =
        rig_do(model->rig, rig_request(model->rig, WIRE__REQUEST__OP_LIST_BLOCKED, &list))->blocked;
    for (size_t i = 0; i < blocked->n_keys; i++)
        ck_assert(!model->messages[blocked->keys[i]->seq].done);
}

static void pass_time(struct delivery_model *model)
{
    rig_pass(model->rig, below(model, 2000));
    rig_settle(model->rig);
}

START_TEST(every_answer_is_the_models)
{
    static void (*const operations[])(struct delivery_model *) = {
        enqueue, enqueue, take, take,      take,          settle,
        settle,  settle,  skip, pass_time, compare_counts};
    struct delivery_model *model = NEW(struct delivery_model);
    model->random = suite_seed() * RUNS + (uint64_t)_i;
    Wire__Settings settings = WIRE(settings, .lease_ms = LEASE_MS);
    settings.unordered = !below(model, 4);
    settings.max_deliveries = (uint32_t)below(model, 2) * 3;
    settings.delay_ms = below(model, 4) ? 0 : 700;
    settings.ttl_ms = below(model, 3) ? 0 : 6000;
    settings.retain_ms = below(model, 3) ? 0 : 4000;
    struct rig *rig = model->rig = rig_create("q", settings);
    rig->ledger.messages.cold = rig->ledger.journal.cold = below(model, 2);
    for (int i = 0; i < OPERATIONS; i++) {
        operations[below(model, COUNT_OF(operations))](model);
        follow_clock(model);
    }
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_PURGE, NULL));
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_CLOSE_SESSION, NULL));
    rig_pass(rig, 10000);
    ck_assert(ranges_cover(&rig->ledger.messages.trimmed, 1, model->tail));
    ck_assert_uint_eq(rig->env.index_bytes, 0);
    ck_assert_uint_eq(rig->wake_ms, NEVER);
    rig_destroy(rig);
    free(model);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, every_answer_is_the_models, 0, RUNS);
}
