#include "base/text.h"
#include "cluster/env.h"
#include "cluster/membership/held_queues.h"
#include "proto/client.pb-c.h"
#include "proto/holds.h"
#include "tests/unit/suite.h"

#include <stdio.h>

static void assert_begins(const struct held_queues *held, const char *expected)
{
    struct buffer text = {0};
    held_queues_explain(held, WIRE__HOLD__HOLD_RATE, &text);
    ck_assert_uint_gt(text.size, strlen(expected));
    text.data[strlen(expected)] = '\0';
    ck_assert_str_eq((char *)text.data, expected);
    buffer_free(&text);
}

START_TEST(a_queue_is_named_once_however_many_partitions_and_nodes_report_it)
{
    struct held_queues held = {0};
    held_queues_add(&held, slice_of_text("b"));
    held_queues_add(&held, slice_of_text("b"));
    assert_begins(&held, "queue b is held back by rate: ");
    char *names[] = {"a", "b"};
    held_queues_merge(&held, &(Wire__HeldQueues){.partitions = 2, .n_queues = 2, .queues = names});
    assert_begins(&held, "queues a, b are held back by rate: ");
    held_queues_merge(&held, &(Wire__HeldQueues){.partitions = 5, .more = true});
    assert_begins(&held, "queues a, b and others (9 partitions in all) are held back by rate: ");
}
END_TEST

START_TEST(of_ten_thousand_queues_the_first_few_are_named)
{
    struct held_queues held = {0};
    for (unsigned i = 0; i < 10000; i++) {
        char name[8];
        snprintf(name, sizeof(name), "%04u", (i * 7919 + 5000) % 10000);
        held_queues_add(&held, slice_of_text(name));
    }
    assert_begins(&held, "queues 0000, 0001, 0002, 0003, 0004, 0005, 0006, 0007 and others (10000 "
                         "partitions in all) are");
}
END_TEST

/* The log and `status` cut a longer sentence short, and the remedy is at its end. */
START_TEST(every_hold_has_words_that_fit_a_line_beside_the_longest_names)
{
    ck_assert_uint_eq(wire__hold__descriptor.n_values, HOLD_KIND_UNKNOWN);
    struct held_queues held = {.partitions = 1000000};
    for (int i = 0; i <= HELD_NAMES; i++) {
        uint8_t name[LIMIT_NAME_BYTES];
        memset(name, 'a' + i, sizeof(name));
        held_queues_add(&held, (struct slice){name, sizeof(name)});
    }
    for (unsigned kind = 0; kind < HELD_KINDS; kind++) {
        if (kind < HOLD_KINDS)
            ck_assert(hold_kinds[kind].name && hold_kinds[kind].cause && hold_kinds[kind].remedy);
        else if (mirror_status_kinds[kind - HOLD_KINDS].trouble)
            ck_assert(mirror_status_kinds[kind - HOLD_KINDS].remedy);
        else
            continue;
        ck_assert_uint_eq(held_kind_of(held_kind_number(kind)), kind);
        struct buffer text = {0};
        held_queues_explain(&held, kind, &text);
        ck_assert_uint_lt(text.size, 2 * (size_t)SENTENCE_BYTES);
        buffer_free(&text);
    }
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_queue_is_named_once_however_many_partitions_and_nodes_report_it);
    tcase_add_test(tests, of_ten_thousand_queues_the_first_few_are_named);
    tcase_add_test(tests, every_hold_has_words_that_fit_a_line_beside_the_longest_names);
}
