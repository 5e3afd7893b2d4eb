/* A benchmark's stats can be trusted: its check catches what a queue could do wrong, and its
 * percentiles are the true ones to within 1%. */
#include "cli/bench/histogram.h"
#include "cli/bench/messages.h"

#include "base/memory.h"
#include "tests/unit/suite.h"

enum {
    SIZE = 20
};

static shardq_message delivery(const struct bench_messages *messages, uint64_t number, uint64_t seq,
                               uint8_t *body)
{
    shardq_outgoing sent = bench_message(messages, number, body);
    return (shardq_message){.seq = seq, .body = sent.body, .key = sent.key};
}

/* Each digit is a message that comes back. Gives the first complaint, or NULL. */
static const char *verdict(uint32_t lanes, bool keyed, const char *numbers, const char *seqs)
{
    struct bench_messages messages = {.count = 4, .size = SIZE, .lanes = lanes, .keyed = keyed};
    bench_messages_prepare(&messages);
    struct bench_check check = bench_check_start(&messages);
    const char *wrong = NULL;
    for (size_t i = 0; numbers[i] && !wrong; i++) {
        uint8_t body[SIZE];
        shardq_message message = delivery(&messages, numbers[i] - '0', seqs[i] - '0', body);
        wrong = bench_check_next(&check, &message);
    }
    bench_check_free(&check);
    bench_messages_free(&messages);
    return wrong;
}

START_TEST(order_is_demanded_within_a_lane_and_only_there)
{
    ck_assert_pstr_eq(verdict(1, false, "0123", "1234"), NULL);
    ck_assert_pstr_eq(verdict(1, false, "011", "123"), "came back twice");
    ck_assert_pstr_eq(verdict(1, false, "02", "12"), "came back before an earlier one");
    ck_assert_pstr_eq(verdict(1, false, "01", "13"), "is out of sequence");
    ck_assert_pstr_eq(verdict(1, false, "01234", "12345"), "has a body that was not sent");

    ck_assert_pstr_eq(verdict(2, false, "1302", "1234"), NULL);
    ck_assert_pstr_eq(verdict(2, false, "12", "12"), "came back before an earlier one");

    ck_assert_pstr_eq(verdict(2, true, "1302", "2413"), NULL);
    ck_assert_pstr_eq(verdict(2, true, "31", "42"), "came back before an earlier one");
    ck_assert_pstr_eq(verdict(2, true, "1", "1"), "is out of sequence");
}

START_TEST(any_change_to_a_message_is_caught)
{
    struct bench_messages messages = {.count = 4, .size = SIZE, .lanes = 4, .keyed = true};
    bench_messages_prepare(&messages);
    struct bench_check check = bench_check_start(&messages);
    uint8_t body[SIZE];
    shardq_message intact = delivery(&messages, 0, 1, body);
    for (size_t i = 0; i < SIZE; i++) {
        body[i] ^= 1;
        ck_assert_ptr_nonnull(bench_check_next(&check, &intact));
        body[i] ^= 1;
    }
    shardq_message changed = intact;
    changed.body.size--;
    ck_assert_ptr_nonnull(bench_check_next(&check, &changed));
    changed = intact;
    changed.key.data = messages.keys[1];
    ck_assert_ptr_nonnull(bench_check_next(&check, &changed));
    ck_assert_pstr_eq(bench_check_next(&check, &intact), NULL);
    bench_check_free(&check);
    bench_messages_free(&messages);
}

START_TEST(a_quantile_is_never_below_the_truth_nor_a_percent_above)
{
    static const uint64_t steps[] = {1, 7, 1000, 123456789, UINT64_MAX / 1000};
    struct histogram *histogram = NEW(struct histogram);
    ck_assert_uint_eq(histogram_quantile(histogram, 500), 0);
    for (uint64_t i = 1; i <= 1000; i++)
        histogram_add(histogram, i * steps[_i]);
    ck_assert_uint_eq(histogram_count(histogram), 1000);
    for (unsigned thousandths = 1; thousandths <= 1000; thousandths++) {
        uint64_t truth = thousandths * steps[_i];
        uint64_t found = histogram_quantile(histogram, thousandths);
        ck_assert_uint_ge(found, truth);
        ck_assert_uint_le(found - truth, truth / 100);
    }
    free(histogram);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, order_is_demanded_within_a_lane_and_only_there);
    tcase_add_test(tests, any_change_to_a_message_is_caught);
    tcase_add_loop_test(tests, a_quantile_is_never_below_the_truth_nor_a_percent_above, 0, 5);
}
