#include "base/text.h"
#include "cluster/audit/acts.h"
#include "cluster/audit/denials.h"
#include "tests/unit/cluster/fixture.h"

static struct fixture *fixture;
static struct acts acts;
static struct buffer written; /* "RESULT COUNT/PARTITIONS;" for each event */
static size_t events;

static void note(void *context, const Wire__AuditEvent *event)
{
    (void)context;
    append_format(&written, "%s %u/%u;", event->result, (unsigned)event->count, event->partitions);
    events++;
}

static void set_up(void)
{
    fixture = fixture_create();
    fixture->env.io.audit = note;
    acts = (struct acts){.env = &fixture->env, .peers = &fixture->peers};
    events = 0;
}

static void tear_down(void)
{
    acts_flush(&acts);
    buffer_free(&written);
    fixture_destroy(fixture);
}

static void expect_after(uint64_t ms, const char *text)
{
    fixture->env.now.steady_ms += ms;
    acts_step(&acts);
    buffer_append(&written, "", 1);
    ck_assert_str_eq((const char *)written.data, text);
    written.size = 0;
}

/* A partition's part in the purge of a queue that has two. It lasts until the next call. */
static Wire__AuditPart *purge(uint32_t partition, uint64_t number, const char *result,
                              uint64_t count)
{
    static Wire__AuditEvent event;
    static Wire__AuditPart part;
    wire__audit_event__init(&event);
    event.act = "purge";
    event.result = (char *)result;
    event.counted_case = WIRE__AUDIT_EVENT__COUNTED_COUNT;
    event.count = count;
    wire__audit_part__init(&part);
    part.event = &event;
    part.queue_id = part.session = 64;
    part.partitions = 2;
    part.partition = partition;
    part.number = number;
    return &part;
}

START_TEST(a_retry_takes_the_place_of_an_unknown_part_and_a_late_one_adds_nothing)
{
    acts_add(&acts, purge(0, 1, ACT_OK, 3), NULL);
    acts_add(&acts, purge(1, 1, ACT_UNKNOWN, 0), NULL);
    expect_after(ACT_PATIENCE_MS - 1, "");
    acts_add(&acts, purge(1, 1, ACT_OK, 4), NULL);
    expect_after(0, "ok 7/2;");
    acts_add(&acts, purge(0, 1, ACT_OK, 3), NULL);
    expect_after(ACT_LONGEST_MS, "");
}
END_TEST

START_TEST(two_acts_that_are_alike_are_two_events)
{
    acts_add(&acts, purge(0, 1, ACT_OK, 3), NULL);
    acts_add(&acts, purge(0, 2, ACT_OK, 0), NULL);
    acts_add(&acts, purge(1, 1, ACT_OK, 4), NULL);
    acts_add(&acts, purge(1, 2, "no_group", 0), NULL);
    expect_after(0, "ok 7/2;partial 0/2;");
}
END_TEST

START_TEST(an_act_is_logged_whatever_its_client_leaves_undone)
{
    acts_add(&acts, purge(0, 1, ACT_OK, 3), NULL);
    expect_after(ACT_QUIET_MS, "ok 3/1;");
    Wire__AuditPart *promising = purge(0, 2, ACT_OK, 1);
    promising->fanout = UINT32_MAX;
    acts_add(&acts, promising, NULL);
    expect_after(ACT_PATIENCE_MS, "ok 1/1;");
    acts_add(&acts, purge(0, 3, ACT_UNKNOWN, 0), NULL);
    expect_after(ACT_PATIENCE_MS, "unknown 0/1;");
}
END_TEST

START_TEST(an_owner_logs_its_own_part_unless_it_hears_that_another_node_has)
{
    struct peer *logger = fixture_add_broker(fixture, "b");
    Wire__AuditPart *confirmed = purge(1, 1, ACT_OK, 1);
    acts_send(&acts, confirmed, logger);
    acts_confirmed(&acts, confirmed->id);
    acts_send(&acts, purge(1, 2, ACT_OK, 2), logger);
    expect_after(ACT_LONGEST_MS + ACT_PATIENCE_MS, "");
    expect_after(ACT_QUIET_MS, "ok 2/1;");
    acts_send(&acts, purge(1, 3, ACT_OK, 3), logger);
    logger->link.up = false;
    expect_after(0, "");
    expect_after(ACT_QUIET_MS, "ok 3/1;");
}
END_TEST

START_TEST(strangers_from_any_number_of_addresses_hide_no_key_and_cost_little)
{
    struct denials denials = {.env = &fixture->env};
    Wire__AuditEvent event = WIRE__AUDIT_EVENT__INIT;
    Wire__AuditPart part = WIRE__AUDIT_PART__INIT;
    char address[CLIENT_ADDRESS_BYTES];
    part.event = &event;
    event.address = address;
    event.denial = WIRE__DENIAL__NO_KEY;
    for (unsigned i = 0; i < 5 * DENIED_CLIENTS; i++) {
        snprintf(address, sizeof(address), "2001:db8::%x", i);
        denials_add(&denials, &part);
    }
    ck_assert_uint_eq(events, DENIED_CLIENTS + DENIALS_PER_WINDOW);
    event.denial = WIRE__DENIAL__NO_RIGHT;
    denials_add(&denials, &part);
    ck_assert_uint_eq(events, DENIED_CLIENTS + DENIALS_PER_WINDOW + 1);
    ck_assert_uint_eq(fixture->env.counters.denials[0], 5 * DENIED_CLIENTS + 1);
    fixture->env.now.steady_ms += DENIAL_WINDOW_MS;
    denials_step(&denials);
    ck_assert_ptr_null(denials.clients);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_retry_takes_the_place_of_an_unknown_part_and_a_late_one_adds_nothing);
    tcase_add_test(tests, two_acts_that_are_alike_are_two_events);
    tcase_add_test(tests, an_act_is_logged_whatever_its_client_leaves_undone);
    tcase_add_test(tests, an_owner_logs_its_own_part_unless_it_hears_that_another_node_has);
    tcase_add_test(tests, strangers_from_any_number_of_addresses_hide_no_key_and_cost_little);
}
