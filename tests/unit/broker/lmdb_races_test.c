/* A reader and the writer, each stopped at the worst moment for the other. */
#include "base/memory.h"
#include "broker/store/lmdb_private.h"
#include "tests/unit/scratch_folder.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>

static const uint8_t key_byte = 1;
static const struct slice key = {&key_byte, 1};

static struct lmdb_store *store;
static struct lmdb_problem problem;

static void open_store(void)
{
    scratch_folder_enter();
    store = lmdb_store_open("store", &problem);
    ck_assert_msg(store, "%s", problem.text);
}

static void close_store(void)
{
    lmdb_store_close(store);
    scratch_folder_leave();
}

static void commit_value(size_t size)
{
    uint8_t *value = memory_zeroed(size, 1);
    struct lmdb_txn txn;
    ck_assert(lmdb_txn_begin(&txn, store, true, &problem));
    ck_assert_int_eq(txn.items.put(&txn.items, key, (struct slice){value, size}), STORE_OK);
    ck_assert(lmdb_txn_end(&txn, &problem));
    free(value);
}

/* Makes every check that a reader can make, and returns the value's size. */
static size_t read_value(void)
{
    struct lmdb_txn txn;
    struct store_item item;
    ck_assert_msg(lmdb_txn_begin(&txn, store, false, &problem), "%s", problem.text);
    ck_assert_int_eq(txn.items.ceiling(&txn.items, key, &item), STORE_OK);
    ck_assert(lmdb_txn_free_list_sound(&txn));
    ck_assert(lmdb_txn_end(&txn, &problem));
    return item.value.size;
}

static size_t overtaking_commits;

static void overtake_reader(int signal_number)
{
    (void)signal_number;
    mprotect(store->map, 2 * store->page_bytes, PROT_READ);
    for (size_t size = 1; size <= overtaking_commits; size++)
        commit_value(size);
}

/* The reader has its commit's id by the time that it faults on the headers. */
START_TEST(a_reader_that_commits_overtake_as_it_begins_finds_no_damage)
{
    commit_value(100);
    overtaking_commits = (size_t)_i;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = overtake_reader}, NULL);
    ck_assert_int_eq(mprotect(store->map, 2 * store->page_bytes, PROT_NONE), 0);
    ck_assert_uint_eq(read_value(), overtaking_commits);
}

static void (*after_env_info)(MDB_envinfo *info);

/* The writer calls this first thing after a commit, and a reader to check the free list. */
int mdb_env_info(MDB_env *env, MDB_envinfo *stat)
{
    int (*real)(MDB_env *, MDB_envinfo *);
    *(void **)&real = dlsym(RTLD_NEXT, "mdb_env_info");
    int error = real(env, stat);
    void (*hook)(MDB_envinfo *) = after_env_info;
    after_env_info = NULL;
    if (hook)
        hook(stat);
    return error;
}

static size_t size_read;

static void read_before_the_writer_goes_on(MDB_envinfo *info)
{
    (void)info;
    size_read = read_value();
}

START_TEST(a_value_larger_than_the_file_was_can_be_read_as_soon_as_it_is_committed)
{
    after_env_info = read_before_the_writer_goes_on;
    commit_value(1 << 20);
    ck_assert_uint_eq(size_read, 1 << 20);
}

/* As when a count that goes from 0x1ff to 0x200 is read between the writes of its two bytes. */
static void tear_the_last_page(MDB_envinfo *info)
{
    info->me_last_pgno &= ~(size_t)0xff;
}

START_TEST(a_header_that_is_half_overwritten_does_not_fail_the_free_list)
{
    commit_value(1 << 20);
    commit_value(100);
    after_env_info = tear_the_last_page;
    ck_assert_uint_eq(read_value(), 100);
    ck_assert(!after_env_info);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, open_store, close_store);
    tcase_add_loop_test(tests, a_reader_that_commits_overtake_as_it_begins_finds_no_damage, 2, 6);
    tcase_add_test(tests, a_value_larger_than_the_file_was_can_be_read_as_soon_as_it_is_committed);
    tcase_add_test(tests, a_header_that_is_half_overwritten_does_not_fail_the_free_list);
}
