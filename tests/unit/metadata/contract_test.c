/* What proto/metadata_request.h promises. Every test runs on the local store and on a real etcd. */
#include "tests/unit/metadata/etcd_cluster.h"
#include "tests/unit/metadata/probe.h"
#include "tests/unit/suite.h"

enum backend {
    LOCAL,
    ETCD,
    BACKENDS,
};

struct subject {
    enum backend backend;
    char folder[256];
    struct etcd_cluster etcd;
    struct probe probe;
};

static struct probe *subject_open(struct subject *subject)
{
    struct metadata_etcd_config config = {.endpoints = subject->etcd.endpoints};
    ck_assert(subject->backend == LOCAL ? probe_open_local(&subject->probe, subject->folder)
                                        : probe_open_etcd(&subject->probe, config));
    return &subject->probe;
}

static struct probe *subject_start(struct subject *subject, int backend)
{
    subject->backend = backend;
    if (backend == LOCAL)
        folder_make(subject->folder);
    else
        etcd_cluster_start(&subject->etcd, 1);
    return subject_open(subject);
}

static void subject_stop(struct subject *subject)
{
    probe_close(&subject->probe);
    if (subject->backend == LOCAL)
        folder_remove(subject->folder);
    else
        etcd_cluster_stop(&subject->etcd);
}

static struct metadata_request swap_of(const struct metadata_item *checks, size_t check_count,
                                       const struct metadata_item *writes, size_t write_count)
{
    return (struct metadata_request){.op = METADATA_SWAP,
                                     .checks = checks,
                                     .check_count = check_count,
                                     .writes = writes,
                                     .write_count = write_count};
}

/* With one swap, as wide as is allowed. A busy etcd may leave its outcome unknown. */
static void make_keys(struct probe *probe, size_t first)
{
    char keys[METADATA_MAX_ITEMS][512];
    struct metadata_item items[METADATA_MAX_ITEMS];
    for (size_t i = 0; i < METADATA_MAX_ITEMS; i++)
        items[i] = (struct metadata_item){text_into(keys[i], "key/%05zu", first + i),
                                          slice_of_text("value"), 0};
    struct metadata_request swap = swap_of(items, METADATA_MAX_ITEMS, items, METADATA_MAX_ITEMS);
    while (probe_ask(probe, swap)->outcome == METADATA_UNKNOWN)
        probe_run(probe);
}

static const struct answer *list_amid_writes(struct probe *probe, uint64_t after_revision)
{
    struct metadata_request request = {.op = METADATA_LIST, .after_revision = after_revision};
    const struct answer *listing;
    do {
        for (listing = probe_submit(probe, request); !listing->heard; probe_run(probe))
            probe_submit_swap(probe, TEXT("later/%zu", probe->answers.count), 0, "value");
    } while (listing->outcome == METADATA_UNKNOWN);
    return listing;
}

START_TEST(a_stale_swap_writes_nothing_and_shows_the_present)
{
    struct subject subject;
    struct probe *probe = subject_start(&subject, _i);
    const struct answer *first = probe_swap(probe, "a", 0, "one");
    const struct answer *second = probe_swap(probe, "a", first->revision, "two");
    ck_assert_int_eq(first->outcome, METADATA_DONE);
    ck_assert_int_eq(second->outcome, METADATA_DONE);
    ck_assert_uint_gt(second->revision, first->revision);

    const uint64_t wrong[] = {0, first->revision, second->revision + 1};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        const struct answer *stale = probe_swap(probe, "a", wrong[i], "stale");
        ck_assert_int_eq(stale->outcome, METADATA_CONFLICT);
        ck_assert_str_eq(ITEMS(stale), "a=two");
        ck_assert_uint_eq(stale->items.list.items[0].revision, second->revision);
    }
    const struct answer *absent = probe_swap(probe, "b", first->revision, "stale");
    ck_assert_int_eq(absent->outcome, METADATA_CONFLICT);
    ck_assert_str_eq(ITEMS(absent), "");
    ck_assert_str_eq(ITEMS(probe_list(probe, 0)), "a=two");
    subject_stop(&subject);
}

START_TEST(a_swap_is_all_or_nothing_and_an_empty_value_deletes)
{
    struct subject subject;
    struct probe *probe = subject_start(&subject, _i);
    uint64_t a = probe_insist(probe, "a", 0, "old"), b = probe_insist(probe, "b", 0, "old");
    struct metadata_item items[] = {{"a", slice_of_text("new"), a},
                                    {"b", {0}, a},
                                    {"c", slice_of_text("new"), 0},
                                    {"never", {0}, 0}};
    const struct answer *refused = probe_ask(probe, swap_of(items, 4, items, 4));
    ck_assert_int_eq(refused->outcome, METADATA_CONFLICT);
    ck_assert_str_eq(ITEMS(refused), "a=old b=old");

    items[1].revision = b;
    const struct answer *done = probe_ask(probe, swap_of(items, 4, items, 4));
    ck_assert_int_eq(done->outcome, METADATA_DONE);
    const struct answer *got = probe_ask(
        probe, (struct metadata_request){.op = METADATA_GET, .checks = items, .check_count = 4});
    ck_assert_int_eq(got->outcome, METADATA_DONE);
    ck_assert_str_eq(ITEMS(got), "a=new c=new");
    VECTOR_EACH (item, &got->items.list)
        ck_assert_uint_eq(item->revision, done->revision);
    ck_assert_int_eq(probe_swap(probe, "b", 0, "again")->outcome, METADATA_DONE);
    subject_stop(&subject);
}

START_TEST(values_of_any_bytes_come_back_whole_in_results_and_hints)
{
    struct subject subject;
    struct probe *probe = subject_start(&subject, _i);
    probe_await_watch(probe, probe);
    static uint8_t bytes[300000];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i * 7);
    const size_t sizes[] = {1, 2, 3, 4, sizeof bytes};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *key = TEXT("\"\\~ %*zu", METADATA_MAX_KEY_BYTES - 4, i);
        struct metadata_item item = {key, {bytes, sizes[i]}, 0};
        uint64_t revision = probe_ask(probe, swap_of(&item, 1, &item, 1))->revision;
        ck_assert(slice_equal(probe_get(probe, key)->items.list.items[0].value, item.value));
        while (!probe_hint(probe, key))
            probe_run(probe);
        ck_assert(slice_equal(probe_hint(probe, key)->value, item.value));
        ck_assert_uint_eq(probe_hint(probe, key)->revision, revision);
    }
    subject_stop(&subject);
}

START_TEST(neither_a_conflict_nor_a_deletion_is_hinted_at)
{
    struct subject subject;
    struct probe *probe = subject_start(&subject, _i);
    probe_await_watch(probe, probe);
    uint64_t revision = probe_insist(probe, "a", 0, "put");
    ck_assert_int_eq(probe_swap(probe, "a", 0, "stale")->outcome, METADATA_CONFLICT);
    ck_assert_int_eq(probe_swap(probe, "a", revision, "")->outcome, METADATA_DONE);
    probe_await_watch(probe, probe);
    ck_assert(slice_equal(probe_hint(probe, "a")->value, slice_of_text("put")));
    subject_stop(&subject);
}

START_TEST(one_of_many_rivals_wins_and_bystanders_are_not_harmed)
{
    enum {
        RIVALS = 20
    };
    struct subject subject;
    struct probe *probe = subject_start(&subject, _i);
    const struct answer *rivals[RIVALS], *bystanders[RIVALS];
    for (size_t i = 0; i < RIVALS; i++) {
        rivals[i] = probe_submit_swap(probe, "prize", 0, TEXT("%zu", i));
        bystanders[i] = probe_submit_swap(probe, TEXT("own/%zu", i), i % 2 * 999, "mine");
    }
    probe_settle(probe);
    const char *held = ITEMS(probe_get(probe, "prize"));
    for (size_t i = 0; i < RIVALS; i++) {
        bool won = strcmp(held, TEXT("prize=%zu", i)) == 0;
        ck_assert_int_eq(rivals[i]->outcome, won ? METADATA_DONE : METADATA_CONFLICT);
        ck_assert_str_eq(ITEMS(rivals[i]), won ? "" : held);
        ck_assert_int_eq(bystanders[i]->outcome, i % 2 ? METADATA_CONFLICT : METADATA_DONE);
    }
    ck_assert_uint_eq(probe_list(probe, 0)->items.list.count, 1 + RIVALS / 2);
    subject_stop(&subject);
}

START_TEST(two_swaps_that_each_check_what_the_other_writes_do_not_both_succeed)
{
    struct subject subject;
    struct probe *probe = subject_start(&subject, _i);
    struct metadata_item a = {"a", slice_of_text("set"), 0}, b = {"b", slice_of_text("set"), 0};
    const struct answer *first = probe_submit(probe, swap_of(&a, 1, &b, 1));
    const struct answer *second = probe_ask(probe, swap_of(&b, 1, &a, 1));
    ck_assert_int_ne(first->outcome, second->outcome);
    ck_assert_uint_eq(probe_list(probe, 0)->items.list.count, 1);
    subject_stop(&subject);
}

START_TEST(a_listing_has_only_what_was_written_after_its_revision)
{
    struct subject subject;
    struct probe *probe = subject_start(&subject, _i);
    ck_assert_int_eq(probe_list(probe, 0)->outcome, METADATA_DONE);
    uint64_t a = probe_insist(probe, "a", 0, "1"), b = probe_insist(probe, "b", 0, "2");
    ck_assert_str_eq(ITEMS(probe_list(probe, 0)), "a=1 b=2");
    ck_assert_str_eq(ITEMS(probe_list(probe, a)), "b=2");
    const struct answer *unchanged = probe_list(probe, b);
    ck_assert_int_eq(unchanged->outcome, METADATA_DONE);
    ck_assert_uint_eq(unchanged->revision, b);
    ck_assert_str_eq(ITEMS(unchanged), "");
    subject_stop(&subject);
}

START_TEST(a_long_listing_is_of_one_revision_though_writes_go_on)
{
    enum {
        KEYS = 4500
    };
    struct subject subject;
    struct probe *probe = subject_start(&subject, _i);
    uint64_t start = probe_insist(probe, "before", 0, "all");
    for (size_t first = 0; first < KEYS; first += METADATA_MAX_ITEMS)
        make_keys(probe, first);

    const uint64_t after_revisions[] = {0, start};
    for (size_t i = 0; i < COUNT_OF(after_revisions); i++) {
        const struct answer *listing = list_amid_writes(probe, after_revisions[i]);
        size_t count = 0;
        VECTOR_EACH (item, &listing->items.list) {
            ck_assert_uint_le(item->revision, listing->revision);
            if (item->key[0] == 'k')
                ck_assert_msg(strcmp(item->key, TEXT("key/%05zu", count++)) == 0, "%s", item->key);
        }
        ck_assert_uint_eq(count, KEYS);
    }
    subject_stop(&subject);
}

START_TEST(what_was_done_survives_a_restart_with_requests_under_way)
{
    struct subject subject;
    struct probe *probe = subject_start(&subject, _i);
    uint64_t kept = probe_insist(probe, "kept", 0, "value");
    uint64_t gone = probe_insist(probe, "gone", 0, "value");
    uint64_t last = probe_swap(probe, "gone", gone, "")->revision;
    probe_submit_swap(probe, "kept", 0, "abandoned");
    probe_submit(probe, (struct metadata_request){.op = METADATA_LIST});
    probe_close(probe);
    if (_i == ETCD) {
        etcd_member_kill(&subject.etcd, 0);
        etcd_member_start(&subject.etcd, 0);
        etcd_member_await(&subject.etcd, 0);
    }

    probe = subject_open(&subject);
    ck_assert_str_eq(ITEMS(probe_list(probe, 0)), "kept=value");
    ck_assert_uint_gt(probe_insist(probe, "kept", kept, "next"), last);
    subject_stop(&subject);
}

void suite_fill(TCase *tests)
{
    const TTest *all[] = {
        a_stale_swap_writes_nothing_and_shows_the_present,
        a_swap_is_all_or_nothing_and_an_empty_value_deletes,
        values_of_any_bytes_come_back_whole_in_results_and_hints,
        neither_a_conflict_nor_a_deletion_is_hinted_at,
        one_of_many_rivals_wins_and_bystanders_are_not_harmed,
        two_swaps_that_each_check_what_the_other_writes_do_not_both_succeed,
        a_listing_has_only_what_was_written_after_its_revision,
        a_long_listing_is_of_one_revision_though_writes_go_on,
        what_was_done_survives_a_restart_with_requests_under_way,
    };
    for (size_t i = 0; i < COUNT_OF(all); i++)
        tcase_add_loop_test(tests, all[i], LOCAL, BACKENDS);
}
