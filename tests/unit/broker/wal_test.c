/* A store with a write-ahead file. Closing a store folds nothing, so here it stands for a crash. */
#include "base/memory.h"
#include "base/random.h"
#include "broker/store/lmdb_private.h"
#include "tests/unit/scratch_folder.h"

#include <signal.h>
#include <sys/resource.h>

#define DATA "store/" LMDB_DATA_FILE
#define WAL "store/" WAL_FILE
#define WITNESS "store/" LMDB_WITNESS_FILE

enum {
    PAGE_BYTES = 4096,
    SECTOR_BYTES = 512,
    USED_SECTORS = 11, /* of the 16 that each of commit_three()'s has */
    KEYS = 48,
    BULK_BYTES = 60000,
};

static struct lmdb_store *store;
static struct lmdb_problem problem;
static uint8_t value[BULK_BYTES];

static void commit(uint8_t key, size_t size)
{
    struct lmdb_txn txn;
    ck_assert_msg(lmdb_txn_begin(&txn, store, true, &problem), "%s", problem.text);
    ck_assert_int_eq(
        txn.items.put(&txn.items, (struct slice){&key, 1}, (struct slice){value, size}), STORE_OK);
    ck_assert_msg(lmdb_txn_end(&txn, &problem), "%s", problem.text);
}

static void reopen(void)
{
    lmdb_store_close(store);
    store = lmdb_store_open("store", &problem);
    ck_assert_msg(store, "%s", problem.text);
    lmdb_store_allow_wal(store);
}

static void assert_damaged(const char *words)
{
    lmdb_store_close(store);
    store = lmdb_store_open("store", &problem);
    ck_assert(!store && problem.damage);
    ck_assert_msg(strstr(problem.text, words), "%s", problem.text);
}

static void start(void)
{
    scratch_folder_enter();
    reopen();
}

static void finish(void)
{
    lmdb_store_close(store);
    store = NULL;
    scratch_folder_leave();
}

static uint64_t lmdb_commits(void)
{
    return lmdb_file_inspect("store").commit;
}

/* The highest key, which these tests write in rising order; 0 if there is none. */
static int last_key_in(struct lmdb_txn *txn)
{
    struct store_item item;
    enum store_result result = txn->items.floor(&txn->items, slice_of_text("\xff"), &item);
    ck_assert_int_ne(result, STORE_FAILED);
    return result == STORE_OK ? item.key.data[0] : 0;
}

static int last_key(void)
{
    struct lmdb_txn txn;
    ck_assert(lmdb_txn_begin(&txn, store, false, &problem));
    int key = last_key_in(&txn);
    ck_assert(lmdb_txn_end(&txn, &problem));
    return key;
}

/* Commits the keys 1 to 3, of two pages each, to the write-ahead file. */
static void commit_three(void)
{
    uint64_t before = lmdb_commits();
    for (uint8_t key = 1; key <= 3; key++)
        commit(key, 5000);
    ck_assert_uint_eq(lmdb_commits(), before);
}

/* The witness is not synced, so after a power cut it may know nothing of the write-ahead file. */
static void set_witness_back(void)
{
    ck_assert_int_eq(truncate(WITNESS, 40), 0);
}

/* As it was before any commit, or as a write that never reached the disk leaves it. */
static void clear_sectors(size_t first, size_t count)
{
    int file = open(WAL, O_WRONLY);
    for (size_t place = first; place < first + count; place++)
        ck_assert_int_eq(
            pwrite(file, (uint8_t[SECTOR_BYTES]){0}, SECTOR_BYTES, (off_t)(place * SECTOR_BYTES)),
            SECTOR_BYTES);
    close(file);
}

/* `sizes` has each key's size, or 0. */
static void assert_items(struct store_txn *items, const size_t sizes[KEYS], uint8_t key)
{
    for (int step = -1; step <= 1; step += 2) {
        int nearest = key;
        while (nearest >= 0 && nearest < KEYS && !sizes[nearest])
            nearest += step;
        struct store_item item;
        enum store_result result =
            (step > 0 ? items->ceiling : items->floor)(items, (struct slice){&key, 1}, &item);
        ck_assert_int_eq(result, nearest >= 0 && nearest < KEYS ? STORE_OK : STORE_NONE);
        if (result == STORE_OK)
            ck_assert(item.key.size == 1 && item.key.data[0] == nearest &&
                      item.value.size == sizes[nearest] && item.value.data[0] == nearest);
    }
}

START_TEST(behaves_as_an_ordered_map_across_folds_and_crashes)
{
    uint64_t seed = suite_seed();
    size_t sizes[KEYS] = {0};
    size_t unfolded_crashes = 0;
    for (int round = 0; round < 400; round++) {
        struct lmdb_txn txn;
        ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
        for (uint64_t writes = random_below(&seed, 8); writes > 0; writes--) {
            uint8_t key = value[0] = (uint8_t)random_below(&seed, KEYS);
            size_t most = random_below(&seed, 40) ? 6000 : BULK_BYTES;
            size_t size = random_below(&seed, 2) ? 1 + random_below(&seed, most) : 0;
            struct slice name = {&key, 1};
            ck_assert_int_eq(size ? txn.items.put(&txn.items, name, (struct slice){value, size})
                                  : txn.items.remove(&txn.items, name),
                             size || sizes[key] ? STORE_OK : STORE_NONE);
            sizes[key] = size;
            assert_items(&txn.items, sizes, (uint8_t)random_below(&seed, KEYS));
        }
        ck_assert(lmdb_txn_end(&txn, &problem));
        if (!random_below(&seed, 20)) {
            unfolded_crashes += lmdb_store_needs_fold(store);
            reopen();
        }
        if (!random_below(&seed, 30))
            ck_assert(lmdb_store_fold(store, &problem) && !lmdb_store_needs_fold(store));
        ck_assert(lmdb_txn_begin(&txn, store, false, &problem));
        for (int key = 0; key < KEYS; key++)
            assert_items(&txn.items, sizes, (uint8_t)key);
        ck_assert(lmdb_txn_end(&txn, &problem));
    }
    ck_assert_uint_gt(unfolded_crashes, 0);
}

START_TEST(small_commits_share_one_of_lmdb_and_bulk_is_written_once)
{
    uint64_t before = lmdb_commits();
    for (int i = 0; i < 600; i++)
        commit(1, 100);
    ck_assert_uint_eq(lmdb_commits(), before + 1);
    uint32_t pages = store->wal.pages;
    ck_assert_uint_gt(pages, 0);
    commit(2, BULK_BYTES);
    ck_assert(lmdb_commits() == before + 2 && store->wal.pages == 0);
}

START_TEST(a_store_that_is_not_allowed_one_makes_none)
{
    store->wal_allowed = false;
    commit(1, 100);
    commit(2, 100);
    ck_assert(!lmdb_store_needs_fold(store) && access(WAL, F_OK) != 0);
}

START_TEST(a_reader_keeps_its_view_through_later_commits_and_a_fold)
{
    commit(1, 100);
    struct lmdb_txn reader;
    ck_assert(lmdb_txn_begin(&reader, store, false, &problem));
    commit(2, 100);
    ck_assert(lmdb_store_fold(store, &problem));
    commit(3, 100);
    ck_assert(last_key_in(&reader) == 1 && last_key() == 3);
    ck_assert(lmdb_txn_end(&reader, &problem));
}

/* Its writer folds and goes on between the moments at which it takes the overlay and the tree. */
START_TEST(an_overlay_that_has_been_folded_does_not_hide_what_came_after)
{
    commit(1, 100);
    struct overlay stale;
    overlay_copy(&stale, &store->overlay);
    uint64_t stale_base = store->overlay_base;
    commit(1, BULK_BYTES);
    lmdb_store_publish(store, &stale);
    store->overlay_base = stale_base;
    overlay_free(&stale);

    struct lmdb_txn txn;
    struct store_item item;
    ck_assert(lmdb_txn_begin(&txn, store, false, &problem));
    ck_assert_int_eq(txn.items.ceiling(&txn.items, slice_of_text("\1"), &item), STORE_OK);
    ck_assert_uint_eq(item.value.size, BULK_BYTES);
    ck_assert(lmdb_txn_end(&txn, &problem));
}

/* `_i` is which of its sectors is torn. */
START_TEST(a_torn_last_commit_is_dropped_whole_and_does_not_come_back)
{
    commit_three();
    set_witness_back();
    clear_sectors(32 + (size_t)_i, 1);
    reopen();
    ck_assert_int_eq(last_key(), 2);
    for (int i = 0; i < 4; i++) {
        commit(1, 100);
        if (i % 2)
            reopen();
        ck_assert_int_eq(last_key(), 2);
    }
}

START_TEST(a_flipped_bit_or_a_cut_is_no_tear_even_in_the_last_commit_and_after_a_power_cut)
{
    commit_three();
    set_witness_back();
    uint64_t seed = suite_seed();
    for (size_t place = 0; place < 32 + USED_SECTORS; place++) {
        if (place % 16 >= USED_SECTORS)
            continue;
        size_t bit = 8 * place * SECTOR_BYTES + random_below(&seed, place % 2 ? 200 : 4096);
        scratch_flip_bit(WAL, bit);
        assert_damaged("is missing or damaged");
        scratch_flip_bit(WAL, bit);
    }
    ck_assert_int_eq(truncate(WAL, (off_t)4 * PAGE_BYTES), 0);
    assert_damaged("(2 can be read)");
}

START_TEST(the_witness_shows_that_the_last_commit_or_the_whole_file_is_gone)
{
    commit_three();
    clear_sectors(32, 16);
    assert_damaged("(2 can be read)");
    ck_assert_int_eq(unlink(WAL), 0);
    assert_damaged("(0 can be read)");
}

/* Makes the first item of the only leaf claim 16 MiB. */
static void damage_the_leaf(void)
{
    struct lmdb_txn txn;
    struct store_item item;
    ck_assert(lmdb_txn_begin_folded(&txn, store, &problem));
    ck_assert_int_eq(txn.items.ceiling(&txn.items, slice_of_text("\1"), &item), STORE_OK);
    scratch_flip_bit(DATA, 8 * (size_t)(item.key.data - (uint8_t *)store->map - 5));
    ck_assert(lmdb_txn_end(&txn, &problem));
}

START_TEST(a_write_that_the_tree_could_not_take_is_not_acknowledged)
{
    commit(1, 100);
    ck_assert(lmdb_store_fold(store, &problem));
    damage_the_leaf();
    struct lmdb_txn txn;
    ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
    txn.items.put(&txn.items, slice_of_text("\2"), (struct slice){value, 100});
    ck_assert(!lmdb_txn_end(&txn, &problem) && problem.damage);
    reopen();
    ck_assert(!lmdb_store_needs_fold(store));
}

START_TEST(a_hole_shows_without_the_witness_and_is_accepted_once_that_is_deleted)
{
    commit_three();
    set_witness_back();
    clear_sectors(16, 16);
    assert_damaged("(1 can be read)");
    ck_assert_int_eq(unlink(WITNESS), 0);
    reopen();
    ck_assert(lmdb_store_was_unwitnessed(store) && access(WAL ".damaged", F_OK) == 0);
    reopen();
    ck_assert_int_eq(last_key(), 1);
}

START_TEST(the_file_shows_that_lmdb_has_gone_back_where_the_witness_cannot)
{
    commit(1, BULK_BYTES);
    ck_assert_int_eq(system("cp " DATA " " WITNESS " ."), 0); /* NOLINT(cert-env33-c) */
    commit(2, BULK_BYTES);
    commit(3, 100);
    ck_assert(!rename(LMDB_DATA_FILE, DATA) && !rename(LMDB_WITNESS_FILE, WITNESS));
    assert_damaged("has gone back");
}

START_TEST(a_failed_write_fails_its_commit_and_no_reader_sees_it)
{
    commit_three();
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    struct lmdb_txn txn;
    ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
    txn.items.put(&txn.items, slice_of_text("\4"), (struct slice){value, 100});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)6 * PAGE_BYTES, usual.rlim_max});
    bool committed = lmdb_txn_end(&txn, &problem);
    setrlimit(RLIMIT_FSIZE, &usual);
    ck_assert(!committed && !problem.damage && last_key() == 3);
    reopen();
    ck_assert_int_eq(last_key(), 3);
}

START_TEST(freed_pages_are_reused_after_the_fold_that_they_call_for)
{
    for (uint8_t key = 1; key <= 40; key++)
        commit(key, BULK_BYTES);
    struct lmdb_txn txn;
    ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
    for (uint8_t key = 1; key <= 40; key++)
        ck_assert_int_eq(txn.items.remove(&txn.items, (struct slice){&key, 1}), STORE_OK);
    ck_assert(lmdb_txn_end(&txn, &problem));
    while (lmdb_store_needs_fold(store))
        ck_assert(lmdb_store_fold(store, &problem));
    uint64_t file_bytes = lmdb_store_usage(store).file_bytes;
    ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
    for (uint8_t key = 1; key <= 20; key++)
        txn.items.put(&txn.items, (struct slice){&key, 1}, (struct slice){value, BULK_BYTES});
    ck_assert(lmdb_txn_end(&txn, &problem));
    ck_assert_uint_eq(lmdb_store_usage(store).file_bytes, file_bytes);
}

START_TEST(a_copy_has_what_was_not_folded)
{
    commit_three();
    reopen();
    struct lmdb_store *copy = lmdb_store_copy(store, "copy", &problem);
    ck_assert_msg(copy, "%s", problem.text);
    lmdb_store_close(store);
    store = copy;
    ck_assert_int_eq(last_key(), 3);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, start, finish);
    tcase_add_test(tests, behaves_as_an_ordered_map_across_folds_and_crashes);
    tcase_add_test(tests, small_commits_share_one_of_lmdb_and_bulk_is_written_once);
    tcase_add_test(tests, a_store_that_is_not_allowed_one_makes_none);
    tcase_add_test(tests, a_reader_keeps_its_view_through_later_commits_and_a_fold);
    tcase_add_test(tests, an_overlay_that_has_been_folded_does_not_hide_what_came_after);
    tcase_add_loop_test(tests, a_torn_last_commit_is_dropped_whole_and_does_not_come_back, 0,
                        USED_SECTORS);
    tcase_add_test(tests,
                   a_flipped_bit_or_a_cut_is_no_tear_even_in_the_last_commit_and_after_a_power_cut);
    tcase_add_test(tests, the_witness_shows_that_the_last_commit_or_the_whole_file_is_gone);
    tcase_add_test(tests, a_write_that_the_tree_could_not_take_is_not_acknowledged);
    tcase_add_test(tests, a_hole_shows_without_the_witness_and_is_accepted_once_that_is_deleted);
    tcase_add_test(tests, the_file_shows_that_lmdb_has_gone_back_where_the_witness_cannot);
    tcase_add_test(tests, a_failed_write_fails_its_commit_and_no_reader_sees_it);
    tcase_add_test(tests, freed_pages_are_reused_after_the_fold_that_they_call_for);
    tcase_add_test(tests, a_copy_has_what_was_not_folded);
}
