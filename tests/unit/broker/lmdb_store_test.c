#include "base/memory.h"
#include "base/random.h"
#include "broker/store/lmdb_store.h"
#include "tests/unit/scratch_folder.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define DATA "store/" LMDB_DATA_FILE
#define WITNESS "store/" LMDB_WITNESS_FILE

static struct lmdb_problem problem;

static struct lmdb_store *open_store(void)
{
    struct lmdb_store *store = lmdb_store_open("store", &problem);
    ck_assert_msg(store, "%s", problem.text);
    return store;
}

static void assert_damaged(const char *words)
{
    ck_assert_ptr_null(lmdb_store_open("store", &problem));
    ck_assert(problem.damage);
    ck_assert_msg(strstr(problem.text, words), "%s", problem.text);
}

/* Commits one item whose bytes are all `fill`. */
static bool commit(struct lmdb_store *store, uint8_t key, uint8_t fill, size_t size)
{
    uint8_t *value = memset(memory_resize(NULL, size), fill, size);
    struct lmdb_txn txn;
    ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
    txn.items.put(&txn.items, (struct slice){&key, 1}, (struct slice){value, size});
    free(value);
    return lmdb_txn_end(&txn, &problem);
}

/* The value's last byte, after touching each of its pages; -1 if there is none. */
static int fetch(struct lmdb_store *store, uint8_t key)
{
    struct lmdb_txn txn;
    struct store_item item;
    int fill = -1;
    ck_assert(lmdb_txn_begin(&txn, store, false, &problem));
    if (txn.items.ceiling(&txn.items, (struct slice){&key, 1}, &item) == STORE_OK &&
        item.key.data[0] == key)
        for (size_t at = 0; at < item.value.size; at += 4096)
            fill = ((const volatile uint8_t *)item.value.data)[at];
    ck_assert(lmdb_txn_end(&txn, &problem));
    return fill;
}

/* A closed store whose key 1 was last given `commits`. */
static void make_store(uint8_t commits)
{
    struct lmdb_store *store = open_store();
    for (uint8_t i = 1; i <= commits; i++)
        ck_assert(commit(store, 1, i, 100));
    lmdb_store_close(store);
}

static void copy_file(const char *from, const char *to)
{
    int source = open(from, O_RDONLY);
    int target = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ck_assert_int_gt(copy_file_range(source, NULL, target, NULL, 1 << 30, 0), 0);
    close(source);
    close(target);
}

enum {
    KEYS = 64
};

static void assert_nearest(struct store_txn *items, const bool held[KEYS], uint8_t key, int step)
{
    int nearest = key;
    while (nearest >= 0 && nearest < KEYS && !held[nearest])
        nearest += step;
    struct store_item item;
    enum store_result result =
        (step > 0 ? items->ceiling : items->floor)(items, (struct slice){&key, 1}, &item);
    ck_assert_int_eq(result, nearest >= 0 && nearest < KEYS ? STORE_OK : STORE_NONE);
    if (result == STORE_OK)
        ck_assert(item.key.size == 1 && item.key.data[0] == nearest &&
                  item.value.data[0] == nearest);
}

/* Key 0 sorts just before the stamp and key 1 just after, so the stamp is seen to stay hidden. */
START_TEST(behaves_as_an_ordered_map_across_commits_and_restarts)
{
    uint64_t seed = suite_seed();
    bool held[KEYS] = {0};
    uint8_t value[9000];
    for (int round = 0; round < 20; round++) {
        struct lmdb_store *store = open_store();
        struct lmdb_txn txn;
        ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
        for (int i = 0; i < 200; i++) {
            uint8_t key = value[0] = (uint8_t)random_below(&seed, round % 2 ? KEYS : 3);
            assert_nearest(&txn.items, held, key, 1);
            assert_nearest(&txn.items, held, key, -1);
            struct slice name = {&key, 1};
            struct slice bytes = {value, 1 + random_below(&seed, sizeof(value))};
            bool put = random_below(&seed, 2);
            ck_assert_int_eq(put ? txn.items.put(&txn.items, name, bytes)
                                 : txn.items.remove(&txn.items, name),
                             put || held[key] ? STORE_OK : STORE_NONE);
            held[key] = put;
        }
        ck_assert(lmdb_txn_end(&txn, &problem));
        ck_assert(lmdb_txn_begin(&txn, store, false, &problem));
        ck_assert(lmdb_txn_free_list_sound(&txn));
        ck_assert(lmdb_txn_end(&txn, &problem));
        lmdb_store_close(store);
    }
}

START_TEST(a_transaction_that_writes_nothing_leaves_the_file_alone)
{
    make_store(2);
    struct lmdb_store *store = open_store();
    ck_assert_int_eq(utimensat(AT_FDCWD, DATA, (struct timespec[2]){{1, 0}, {1, 0}}, 0), 0);
    struct lmdb_txn txn;
    ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
    ck_assert_int_eq(txn.items.remove(&txn.items, slice_of_text("absent")), STORE_NONE);
    ck_assert(lmdb_txn_end(&txn, &problem));
    struct stat file;
    ck_assert_int_eq(stat(DATA, &file), 0);
    ck_assert_int_eq(file.st_mtime, 1);
    lmdb_store_close(store);
}

START_TEST(an_undone_commit_is_damage_until_the_witness_is_deleted)
{
    make_store(8);
    copy_file(DATA, "older");
    make_store(1);
    copy_file("older", DATA);
    assert_damaged("has gone back");
    assert_damaged("has gone back");

    ck_assert_int_eq(unlink(WITNESS), 0);
    struct lmdb_store *store = open_store();
    ck_assert_int_eq(fetch(store, 1), 8);
    lmdb_store_close(store);
}

START_TEST(a_witness_that_is_behind_or_torn_is_no_damage)
{
    make_store(1);
    copy_file(WITNESS, "older");
    for (uint8_t commits = 1; commits <= 3; commits++) {
        make_store(commits);
        copy_file("older", WITNESS);
    }
    make_store(1);
    scratch_flip_bit(WITNESS, 20);
    make_store(1);
    ck_assert_int_eq(truncate(WITNESS, 0), 0);
    make_store(1);
}

START_TEST(an_error_in_opening_is_no_damage_however_far_the_witness_is_behind)
{
    make_store(1);
    copy_file(WITNESS, "older");
    for (uint8_t commits = 1; commits <= 4; commits++) {
        struct lmdb_store *store = open_store();
        ck_assert(commit(store, 1, commits, 1 << 20)); /* too large for the write-ahead file */
        lmdb_store_close(store);
        copy_file("older", WITNESS);
        ck_assert(!unlink("store/lock.mdb") && !mkdir("store/lock.mdb", 0700));
        ck_assert_ptr_null(lmdb_store_open("store", &problem));
        ck_assert_msg(!problem.damage, "%s", problem.text);
        ck_assert_int_eq(rmdir("store/lock.mdb"), 0);
    }
}

START_TEST(a_truncated_file_is_damage)
{
    make_store(3);
    struct stat file;
    ck_assert_int_eq(stat(DATA, &file), 0);
    ck_assert_int_eq(truncate(DATA, _i ? file.st_size - 1 : 0), 0);
    assert_damaged("cut short");
}

/* In a child, since some of these headers crash LMDB. Only a wrong answer is a failure. */
static bool opens_with_a_wrong_answer(int expected)
{
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL);
        signal(SIGBUS, SIG_DFL);
        signal(SIGFPE, SIG_DFL);
        struct lmdb_store *store = lmdb_store_open("store", &problem);
        _exit(store ? fetch(store, 1) != expected : !problem.damage);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) && WEXITSTATUS(status) != 0;
}

START_TEST(no_flipped_bit_in_a_header_silently_undoes_a_commit)
{
    make_store((uint8_t)(6 + _i));
    copy_file(WITNESS, "intact");
    size_t page_bits = 8 * (size_t)sysconf(_SC_PAGESIZE);
    for (size_t page = 0; page < 2; page++) {
        /* Every bit of each field's low byte, and some of the rest. */
        for (size_t bit = 0; bit < (size_t)152 * 8; bit += bit % 64 < 8 ? 1 : 14) {
            scratch_flip_bit(DATA, page * page_bits + bit);
            ck_assert_msg(!opens_with_a_wrong_answer(6 + _i), "page %zu, bit %zu", page, bit);
            scratch_flip_bit(DATA, page * page_bits + bit);
            copy_file("intact", WITNESS);
        }
    }
    lmdb_store_close(open_store());
}

START_TEST(no_flipped_bit_in_a_header_passes_for_another_file_format)
{
    make_store(3);
    size_t page_bits = 8 * (size_t)sysconf(_SC_PAGESIZE);
    for (size_t page = 0; page < 2; page++) {
        for (size_t bit = 0; bit < (size_t)160 * 8; bit++) {
            scratch_flip_bit(DATA, page * page_bits + bit);
            ck_assert_msg(lmdb_store_check_format("store", &problem), "page %zu, bit %zu", page,
                          bit);
            scratch_flip_bit(DATA, page * page_bits + bit);
        }
    }
}

START_TEST(a_failed_commit_is_not_damage_and_loses_nothing_before_it)
{
    make_store(1);
    struct lmdb_store *store = open_store();
    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}), 0);
    ck_assert(!commit(store, 2, 2, 2 << 20));
    ck_assert(!problem.damage);
    lmdb_store_close(store);

    store = open_store();
    ck_assert_int_eq(fetch(store, 1), 1);
    ck_assert_int_eq(fetch(store, 2), -1);
    lmdb_store_close(store);
}

static size_t resident_file_bytes(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    ck_assert_ptr_nonnull(status);
    size_t kib = 0;
    for (char line[256]; fgets(line, sizeof(line), status);)
        if (strncmp(line, "RssFile:", 8) == 0 || strncmp(line, "RssShmem:", 9) == 0)
            kib += strtoull(strchr(line, ':') + 1, NULL, 10);
    fclose(status);
    return kib << 10;
}

START_TEST(reading_a_backlog_does_not_keep_it_resident_and_deleting_it_frees_its_pages)
{
    struct lmdb_store *store = open_store();
    for (uint8_t key = 0; key < 24; key++)
        ck_assert(commit(store, key, key, 4 << 20));
    size_t before = resident_file_bytes();
    for (uint8_t key = 0; key < 24; key++)
        ck_assert_int_eq(fetch(store, key), key);
    ck_assert_uint_lt(resident_file_bytes(), before + (32 << 20));

    ck_assert_uint_ge(lmdb_store_usage(store).used_bytes, 96 << 20);
    struct lmdb_txn txn;
    ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
    for (uint8_t key = 0; key < 24; key++)
        ck_assert_int_eq(txn.items.remove(&txn.items, (struct slice){&key, 1}), STORE_OK);
    ck_assert(lmdb_txn_end(&txn, &problem));
    ck_assert_uint_lt(lmdb_store_usage(store).used_bytes, 1 << 20);
    ck_assert_uint_ge(lmdb_store_usage(store).file_bytes, 96 << 20);
    lmdb_store_close(store);
}

/* Gives the item with that key a size of 16 MiB more, wherever the file has it. */
static void inflate_item(uint8_t key, uint8_t fill, uint8_t size)
{
    const uint8_t node[] = {size, 0, 0, 0, 0, 0, 1, 0, key, fill, fill};
    static uint8_t content[1 << 20];
    int file = open(DATA, O_RDWR);
    ssize_t length = read(file, content, sizeof(content));
    ck_assert_int_gt(length, 0);
    for (uint8_t *at = content;
         (at = memmem(at, (size_t)(content + length - at), node, sizeof(node))); at++)
        ck_assert_int_eq(pwrite(file, &(uint8_t){1}, 1, at - content + 3), 1);
    close(file);
}

/* Without `_i` the writes split the damaged leaf, and with it they merge its neighbour into it. */
START_TEST(a_damaged_size_in_a_leaf_fails_the_write_that_would_copy_it)
{
    struct lmdb_store *store = open_store();
    for (uint8_t key = 2; key < 80; key += 2)
        ck_assert(commit(store, key, 7, 200));
    lmdb_store_close(store);
    inflate_item(72, 7, 200);
    store = open_store();
    struct lmdb_txn txn;
    ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
    for (uint8_t key = 2; key < 70; key += 2) {
        static const uint8_t value[1000];
        if (_i)
            txn.items.remove(&txn.items, (struct slice){&key, 1});
        else
            txn.items.put(&txn.items, (struct slice){&(uint8_t){141 - key}, 1},
                          (struct slice){value, sizeof(value)});
    }
    ck_assert(!lmdb_txn_end(&txn, &problem) && problem.damage);
    ck_assert_int_eq(fetch(store, 2), 7);
    lmdb_store_close(store);
}

static size_t cached_bytes(const char *path)
{
    int file = open(path, O_RDONLY);
    size_t size = (size_t)lseek(file, 0, SEEK_END);
    size_t page_bytes = (size_t)getpagesize();
    void *map = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    unsigned char *pages = memory_zeroed(size / page_bytes + 1, 1);
    ck_assert_int_eq(mincore(map, size, pages), 0);
    size_t cached = 0;
    for (size_t i = 0; i * page_bytes < size; i++)
        cached += (pages[i] & 1) * page_bytes;
    free(pages);
    munmap(map, size);
    close(file);
    return cached;
}

/* A file system in memory, for one, has nothing but the cache. */
static bool can_evict(void)
{
    int file = open("probe", O_RDWR | O_CREAT, 0600);
    ck_assert(write(file, "x", 1) == 1 && !fsync(file));
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    close(file);
    return !cached_bytes("probe");
}

enum {
    LARGE_BYTES = 256 << 10
};

/* It has the keys 1 to 100, all in the cache. */
static struct lmdb_store *open_with_large_values(void)
{
    struct lmdb_store *store = open_store();
    for (uint8_t key = 1; key <= 100; key++)
        ck_assert(commit(store, key, key, LARGE_BYTES));
    return store;
}

static void evict_through(struct lmdb_store *store, uint8_t last)
{
    struct lmdb_txn txn;
    ck_assert(lmdb_txn_begin(&txn, store, false, &problem));
    txn.items.evict(&txn.items, slice_of_text("\1"), (struct slice){&last, 1});
    ck_assert(lmdb_txn_end(&txn, &problem));
}

START_TEST(evicted_values_leave_the_page_cache_and_can_still_be_read)
{
    struct lmdb_store *store = open_with_large_values();
    lmdb_store_release_pages(store);
    for (uint8_t key = 1; key <= 45; key++)
        ck_assert_int_eq(fetch(store, key), key); /* which maps its pages */
    evict_through(store, 80);
    ck_assert(!can_evict() || cached_bytes(DATA) < (size_t)50 * LARGE_BYTES);
    for (uint8_t key = 1; key <= 100; key++)
        ck_assert_int_eq(fetch(store, key), key);
    lmdb_store_close(store);
}

/* With `_i`, they have to be read from the disk. */
START_TEST(removed_values_leave_the_page_cache_only_while_the_store_reads_from_its_disk)
{
    struct lmdb_store *store = open_with_large_values();
    if (_i)
        evict_through(store, 100);
    struct lmdb_txn txn;
    for (uint8_t key = 1; key <= 40; key++) {
        struct slice wanted = {&key, 1};
        ck_assert(lmdb_txn_begin(&txn, store, false, &problem));
        txn.items.read_ahead(&txn.items, wanted, wanted, SIZE_MAX, SIZE_MAX);
        ck_assert(lmdb_txn_end(&txn, &problem));
        ck_assert_int_eq(fetch(store, key), key);
    }
    ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
    for (uint8_t key = 1; key <= 40; key++)
        ck_assert_int_eq(txn.items.remove(&txn.items, (struct slice){&key, 1}), STORE_OK);
    size_t before = cached_bytes(DATA);
    ck_assert(lmdb_txn_end(&txn, &problem));
    ck_assert_int_eq(cached_bytes(DATA) + (size_t)20 * LARGE_BYTES < before, _i && can_evict());
    for (uint8_t key = 1; key <= 100; key++)
        ck_assert_int_eq(fetch(store, key), key > 40 ? key : -1);
    lmdb_store_close(store);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_folder_enter, scratch_folder_leave);
    tcase_add_test(tests, behaves_as_an_ordered_map_across_commits_and_restarts);
    tcase_add_test(tests, a_transaction_that_writes_nothing_leaves_the_file_alone);
    tcase_add_test(tests, an_undone_commit_is_damage_until_the_witness_is_deleted);
    tcase_add_test(tests, a_witness_that_is_behind_or_torn_is_no_damage);
    tcase_add_test(tests, an_error_in_opening_is_no_damage_however_far_the_witness_is_behind);
    tcase_add_loop_test(tests, a_truncated_file_is_damage, 0, 2);
    tcase_add_loop_test(tests, no_flipped_bit_in_a_header_silently_undoes_a_commit, 0, 2);
    tcase_add_test(tests, no_flipped_bit_in_a_header_passes_for_another_file_format);
    tcase_add_loop_test(tests, a_damaged_size_in_a_leaf_fails_the_write_that_would_copy_it, 0, 2);
    tcase_add_test(tests, evicted_values_leave_the_page_cache_and_can_still_be_read);
    tcase_add_loop_test(
        tests, removed_values_leave_the_page_cache_only_while_the_store_reads_from_its_disk, 0, 2);
    tcase_add_test(tests, a_failed_commit_is_not_damage_and_loses_nothing_before_it);
    tcase_add_test(tests,
                   reading_a_backlog_does_not_keep_it_resident_and_deleting_it_frees_its_pages);
}
