/* Turns and rates. model_test.c covers the order of keys under these, and the limit on leases. */
#include "tests/unit/partition/rig.h"

/* Bit 0 of `variant` makes the queue unordered, and bit 1 makes its index spill. */
static struct rig *create(int variant, Wire__Settings settings)
{
    settings.unordered = variant & 1;
    struct rig *rig = rig_create("q", settings);
    rig->unchecked = true;
    if (variant & 2)
        rig->env.spill_bytes = 8192;
    return rig;
}

static size_t count_of(const char *text, char letter)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == letter;
    return count;
}

START_TEST(a_quiet_tenant_is_served_within_one_turn_of_the_busy_ones)
{
    struct rig *rig = create(_i, SETTINGS(.fair = true));
    rig_enqueue(rig, rig_numbered(rig, "a/%:a b:b c/%:c d:d", 0, 500));
    for (int round = 0; round < 3; round++) {
        rig_enqueue(rig, "quiet:q");
        if (round == 2)
            rig_take_over(rig);
        size_t served[5] = {0};
        for (int i = 0; i < 5; i++) {
            const char *body = rig_dequeue(rig, 1);
            served[*body == 'q' ? 4 : *body - 'a']++;
        }
        for (size_t tenant = 0; tenant < COUNT_OF(served); tenant++)
            ck_assert_uint_eq(served[tenant], 1);
    }
    rig_destroy(rig);
}

START_TEST(a_quiet_tenant_is_not_last_in_a_large_answer)
{
    struct rig *rig = create(_i, SETTINGS(.fair = true));
    rig_enqueue(rig, rig_numbered(rig, "busy/%:b", 0, 3000));
    rig_enqueue(rig, "quiet:q");
    const char *taken = rig_dequeue(rig, 1000);
    ck_assert_uint_eq(count_of(taken, 'q'), 1);
    ck_assert_uint_lt(count_of(taken, 'b'), 100);
    rig_destroy(rig);
}

START_TEST(a_tenant_at_its_rate_waits_and_the_others_do_not)
{
    struct rig *rig = create(_i, SETTINGS(.tenant_rate = 10));
    rig_enqueue(rig, rig_numbered(rig, "busy/%:b", 0, 1000));
    size_t busy = 0;
    for (int tenth = 0; tenth < 100; tenth++) {
        rig_enqueue(rig, "quiet:q");
        size_t quiet = 0;
        for (const char *taken; *(taken = rig_dequeue(rig, 100));) {
            quiet += count_of(taken, 'q');
            busy += count_of(taken, 'b');
        }
        ck_assert_uint_eq(quiet, 1);
        rig_pass(rig, 100);
    }
    ck_assert_uint_ge(busy, 99);
    ck_assert_uint_le(busy, 110);
    ck_assert(rig_describe(rig)->holds & 1 << WIRE__HOLD__HOLD_TENANT_RATE);
    rig_destroy(rig);
}

START_TEST(a_long_poll_is_answered_when_its_tenant_s_rate_allows)
{
    struct rig *rig = create(_i, SETTINGS(.tenant_rate = 1));
    rig_enqueue(rig, rig_numbered(rig, "busy/%:b", 0, 1000));
    while (*rig_dequeue(rig, 100))
        continue;
    Wire__Take take = WIRE(take, .max_count = 100, .wait_ms = 5000);
    const struct rig_exchange *poll = rig_send(rig, rig_take_request(rig, take));
    rig_pass(rig, 1001);
    ck_assert_str_eq(rig_text(rig, poll->response->messages), "b");
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, a_quiet_tenant_is_served_within_one_turn_of_the_busy_ones, 0, 4);
    tcase_add_loop_test(tests, a_quiet_tenant_is_not_last_in_a_large_answer, 0, 4);
    tcase_add_loop_test(tests, a_tenant_at_its_rate_waits_and_the_others_do_not, 0, 4);
    tcase_add_loop_test(tests, a_long_poll_is_answered_when_its_tenant_s_rate_allows, 0, 4);
}
