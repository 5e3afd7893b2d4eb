/* The gateway's core in front of a real node, on virtual time, under a protocol made for the test:
 * a job's one step makes the calls that it was given, and the next records what came of them. */
#include "client/blocking/client.h"
#include "cluster/node.h"
#include "gateway/core/queue_cache.h"
#include "tests/fuzz/rig.h"
#include "tests/unit/suite.h"

enum {
    TURN_MS = 50,
    POLL_MS = 20000,
};

struct test_job {
    struct gateway_job core;
    void (*start)(struct gateway_job *job);
    const char *queue;

    size_t calls;
    shardq_status failure, last;
    uint32_t summary;
    bool ended, abandoned;
};

static struct fuzz_rig *rig;
static struct gateway *gateway;
static struct test_job jobs[LIMIT_UNSETTLED];
static size_t job_count;

static bool step(struct gateway_job *core, size_t number)
{
    struct test_job *job = (struct test_job *)core;
    if (number == 0) {
        job->start(core);
        return true;
    }
    job->calls = core->calls.count;
    for (size_t i = 0; i < job->calls; i++)
        job->last = job_result(core, i)->status;
    job->failure = core->failure ? core->failure->status : SHARDQ_OK;
    if (job->queue && job->calls)
        queue_cache_put(core, job->queue, &(uint32_t){7}, sizeof(uint32_t));
    return false;
}

static void note_end(struct gateway_job *core, bool abandoned)
{
    struct test_job *job = (struct test_job *)core;
    ck_assert(!job->ended);
    job->ended = true;
    job->abandoned = abandoned;
}

static const struct gateway_protocol writing = {
    {"writer", 5000, true}, .step = step, .free = note_end};
static const struct gateway_protocol reading = {
    {"reader", 5000, false}, .read_only = true, .step = step, .free = note_end};

static struct test_job *start(const struct gateway_protocol *protocol, const struct access_key *key,
                              void (*first_step)(struct gateway_job *job))
{
    struct test_job *job = &jobs[job_count++];
    *job = (struct test_job){.start = first_step};
    job_begin(&job->core, gateway, protocol, "192.0.2.1", rig_now(rig));
    job_authorize(&job->core, key);
    job_run(&job->core);
    return job;
}

static struct test_job *finish(struct test_job *job)
{
    for (uint64_t until_ms = rig_now(rig).steady_ms + POLL_MS / 2; !job->ended; rig_turn(rig, 1))
        ck_assert_uint_lt(rig_now(rig).steady_ms, until_ms);
    return job;
}

static void pass(uint64_t duration_ms)
{
    for (uint64_t until_ms = rig_now(rig).steady_ms + duration_ms;
         rig_now(rig).steady_ms < until_ms;)
        rig_turn(rig, TURN_MS);
}

static size_t session_count(void)
{
    size_t count = 0;
    for (const struct native_session *each = gateway->sessions.all; each; each = each->next)
        count++;
    return count;
}

/* ---- First steps */

static void create_queue(struct gateway_job *job)
{
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    Wire__PutQueue put = WIRE__PUT_QUEUE__INIT;
    put.name = binary_of_text("q");
    put.settings = &settings;
    Wire__Request request = REQUEST_OF(CREATE_QUEUE, create_queue, &put);
    job_call(job, (struct client_request){.request = &request});
}

static void describe(struct gateway_job *job, const char *queue)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = REQUEST_OF(DESCRIBE, describe, &empty);
    job_call(job, (struct client_request){.request = &request, .queue = queue});
}

static void describe_one(struct gateway_job *job)
{
    describe(job, "q");
}

static void describe_missing_and_one(struct gateway_job *job)
{
    describe(job, "missing");
    describe(job, "q");
}

static void tolerate_missing(struct gateway_job *job)
{
    describe(job, "missing");
    job_tolerate_failures(job);
}

static void long_poll(struct gateway_job *job)
{
    Wire__Take take = WIRE__TAKE__INIT;
    take.max_count = 1;
    take.wait_ms = POLL_MS;
    Wire__Request request = REQUEST_OF(TAKE, take, &take);
    job_call(job, (struct client_request){.request = &request, .queue = "q"});
    job->polling = true;
}

static void ask_cache(struct gateway_job *core)
{
    struct test_job *job = (struct test_job *)core;
    job->queue = "q";
    queue_cache_get(core, job->queue, &job->summary, sizeof(job->summary));
}

/* ---- Tests */

static struct slice leave_alone(void *context, struct slice bytes)
{
    (void)context;
    return bytes;
}

static struct access_keys *keys;

static void set_keys(const char *text)
{
    struct access_error error;
    struct access_keys *old = keys;
    keys = access_parse(slice_of_text(text), &error);
    ck_assert_msg(keys, "%s", error.text);
    node_set_keys(gateway->sessions.node, rig_now(rig), keys);
    access_free(old);
}

static const struct access_key *key_named(const char *id)
{
    return access_find(gateway_keys(gateway), slice_of_text(id));
}

static void set_up(void)
{
    rig = rig_create(1, (struct tap){.pass = leave_alone});
    gateway = rig_gateway(rig);
    ck_assert_int_eq(finish(start(&writing, NULL, create_queue))->last, SHARDQ_OK);
}

static void tear_down(void)
{
    if (rig)
        rig_destroy(rig);
    access_free(keys);
}

START_TEST(a_step_waits_for_all_calls_and_sees_the_first_failure)
{
    const struct test_job *job = finish(start(&writing, NULL, describe_missing_and_one));
    ck_assert_uint_eq(job->calls, 2);
    ck_assert_int_eq(job->failure, SHARDQ_NO_QUEUE);
    ck_assert_int_eq(job->last, SHARDQ_OK);
}

START_TEST(a_tolerated_failure_is_left_to_the_next_step)
{
    const struct test_job *job = finish(start(&writing, NULL, tolerate_missing));
    ck_assert_int_eq(job->failure, SHARDQ_OK);
    ck_assert_int_eq(job->last, SHARDQ_NO_QUEUE);
}

START_TEST(a_hang_up_ends_that_poll_alone)
{
    struct test_job *gone = start(&writing, NULL, long_poll);
    const struct test_job *other = start(&writing, NULL, long_poll);
    pass(1000);
    ck_assert(!gone->ended);
    job_hang_up(&gone->core);
    ck_assert_int_eq(finish(gone)->last, SHARDQ_INTERRUPTED);
    pass(1000);
    ck_assert(!other->ended);
}

START_TEST(a_drain_ends_polls_and_lets_other_jobs_finish)
{
    struct test_job *poll = start(&writing, NULL, long_poll);
    pass(1000);
    struct test_job *other = start(&writing, NULL, describe_one);
    gateway_drain(gateway);
    ck_assert(!gateway_is_drained(gateway));
    ck_assert_int_eq(finish(other)->last, SHARDQ_OK);
    ck_assert_int_eq(finish(poll)->last, SHARDQ_INTERRUPTED);
    ck_assert(gateway_is_drained(gateway));
}

START_TEST(a_drain_does_not_wait_for_a_reader_which_is_then_abandoned)
{
    const struct test_job *job = start(&reading, NULL, describe_one);
    gateway_drain(gateway);
    ck_assert(gateway_is_drained(gateway) && !job->ended);
    rig_destroy(rig);
    rig = NULL;
    ck_assert(job->abandoned);
}

START_TEST(jobs_share_a_session_up_to_a_limit)
{
    while (session_count() == 1)
        start(&writing, NULL, long_poll);
    ck_assert_uint_gt(job_count, 2);
    pass(1000);
    for (size_t i = 1; i < job_count; i++)
        ck_assert(!jobs[i].ended);
}

START_TEST(an_unshared_session_ends_with_its_job)
{
    struct test_job *first = start(&reading, NULL, describe_one);
    struct test_job *second = start(&reading, NULL, describe_one);
    ck_assert_uint_eq(session_count(), 3);
    finish(first);
    finish(second);
    ck_assert_uint_eq(session_count(), 1);
}

#define SECRET ":0123456789abcdef0123456789abcdef"

START_TEST(a_job_has_the_rights_of_its_key_for_as_long_as_the_key_does)
{
    set_keys("a" SECRET " monitor=q\nb" SECRET " monitor=other\n");
    ck_assert_int_eq(finish(start(&writing, key_named("a"), describe_one))->last, SHARDQ_OK);
    ck_assert_int_eq(finish(start(&writing, key_named("b"), describe_one))->last, SHARDQ_DENIED);
    ck_assert_int_eq(finish(start(&writing, NULL, describe_one))->last, SHARDQ_DENIED);

    struct test_job *late = start(&reading, key_named("a"), describe_one);
    set_keys("b" SECRET " monitor=other\n");
    ck_assert_int_eq(finish(late)->last, SHARDQ_DENIED);
}

START_TEST(the_cache_answers_for_a_moment)
{
    ck_assert_uint_eq(finish(start(&writing, NULL, ask_cache))->calls, 1);
    const struct test_job *hit = start(&writing, NULL, ask_cache);
    ck_assert(hit->ended && !hit->calls && hit->summary == 7);
    pass(QUEUE_CACHE_MS);
    ck_assert_uint_eq(finish(start(&writing, NULL, ask_cache))->calls, 1);
}

START_TEST(a_change_outdates_the_cache_and_the_look_ups_in_progress)
{
    struct test_job *job = start(&writing, NULL, ask_cache);
    if (_i)
        finish(job);
    queue_cache_invalidate(gateway);
    finish(job);
    ck_assert_uint_eq(finish(start(&writing, NULL, ask_cache))->calls, 1);
}

START_TEST(one_key_does_not_read_the_cache_of_another)
{
    set_keys("a" SECRET " monitor=q\nb" SECRET " monitor=other\n");
    finish(start(&writing, key_named("a"), ask_cache));
    ck_assert_int_eq(finish(start(&writing, key_named("b"), ask_cache))->last, SHARDQ_DENIED);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_step_waits_for_all_calls_and_sees_the_first_failure);
    tcase_add_test(tests, a_tolerated_failure_is_left_to_the_next_step);
    tcase_add_test(tests, a_hang_up_ends_that_poll_alone);
    tcase_add_test(tests, a_drain_ends_polls_and_lets_other_jobs_finish);
    tcase_add_test(tests, a_drain_does_not_wait_for_a_reader_which_is_then_abandoned);
    tcase_add_test(tests, jobs_share_a_session_up_to_a_limit);
    tcase_add_test(tests, an_unshared_session_ends_with_its_job);
    tcase_add_test(tests, a_job_has_the_rights_of_its_key_for_as_long_as_the_key_does);
    tcase_add_test(tests, the_cache_answers_for_a_moment);
    tcase_add_loop_test(tests, a_change_outdates_the_cache_and_the_look_ups_in_progress, 0, 2);
    tcase_add_test(tests, one_key_does_not_read_the_cache_of_another);
}
