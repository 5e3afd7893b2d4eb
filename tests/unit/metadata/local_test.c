/* What only the local store has to get right: its files, and what can happen to them. */
#include "base/random.h"
#include "tests/unit/metadata/probe.h"
#include "tests/unit/suite.h"

#include <lmdb.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

static struct buffer read_data(const char *folder)
{
    struct buffer data = {0};
    buffer_reserve(&data, 1 << 20);
    FILE *file = fopen(TEXT("%s/data.mdb", folder), "r");
    data.size = fread(data.data, 1, data.capacity, file);
    ck_assert(feof(file) && fclose(file) == 0);
    return data;
}

static void write_data(const char *folder, struct buffer data)
{
    FILE *file = fopen(TEXT("%s/data.mdb", folder), "w");
    ck_assert(fwrite(data.data, 1, data.size, file) == data.size && fclose(file) == 0);
}

static void put(const char *folder, const char *key, const char *value)
{
    struct probe probe;
    ck_assert(probe_open_local(&probe, folder));
    probe_insist(&probe, key, 0, value);
    probe_close(&probe);
}

/* Changes a record behind the store's back. With no bytes, deletes it. */
static void tamper(const char *folder, const char *name, uint8_t *bytes, size_t size)
{
    MDB_env *environment;
    MDB_txn *transaction;
    MDB_dbi database;
    MDB_val key = {strlen(name), (void *)name}, value = {size, bytes};
    ck_assert(!mdb_env_create(&environment) && !mdb_env_open(environment, folder, MDB_NOLOCK, 0) &&
              !mdb_txn_begin(environment, NULL, 0, &transaction) &&
              !mdb_dbi_open(transaction, NULL, 0, &database) &&
              !(bytes ? mdb_put(transaction, database, &key, &value, 0)
                      : mdb_del(transaction, database, &key, NULL)) &&
              !mdb_txn_commit(transaction));
    mdb_env_close(environment);
}

static void assert_refused(const char *folder, const char *reason)
{
    struct probe probe;
    ck_assert(!probe_open_local(&probe, folder));
    ck_assert_msg(strstr(probe.error.text, reason), "%s", probe.error.text);
}

START_TEST(a_folder_that_is_in_use_or_cannot_be_made_is_refused)
{
    char folder[256];
    struct probe probe;
    folder_make(folder);
    ck_assert(probe_open_local(&probe, TEXT("%s/new", folder)));
    assert_refused(TEXT("%s/new", folder), "is in use");
    assert_refused(TEXT("%s/absent/new", folder), "No such file or directory");
    probe_close(&probe);
    folder_remove(folder);
}

START_TEST(a_store_that_has_lost_its_last_commit_or_its_file_is_refused)
{
    char folder[256];
    folder_make(folder);
    put(folder, "a", "1");
    struct buffer earlier = read_data(folder);
    put(folder, "b", "2");
    write_data(folder, earlier);
    assert_refused(folder, "is damaged");
    ck_assert_int_eq(unlink(TEXT("%s/data.mdb", folder)), 0);
    assert_refused(folder, "is damaged");
    buffer_free(&earlier);
    folder_remove(folder);
}

START_TEST(a_changed_value_a_truncated_file_and_a_vanished_key_are_refused)
{
    char folder[256];
    folder_make(folder);
    put(folder, "a", "precious");
    struct buffer data = read_data(folder);
    uint8_t *value = memmem(data.data, data.size, "precious", 8);
    *value ^= 1;
    write_data(folder, data);
    assert_refused(folder, "is damaged");
    *value ^= 1;

    write_data(folder, (struct buffer){.data = data.data, .size = 2 * (size_t)getpagesize()});
    assert_refused(folder, "is damaged");

    write_data(folder, data);
    tamper(folder, "a", NULL, 0);
    assert_refused(folder, "is damaged");
    buffer_free(&data);
    folder_remove(folder);
}

START_TEST(a_flipped_bit_is_refused_or_harmless)
{
    char folder[256];
    folder_make(folder);
    put(folder, "a", "1");
    put(folder, "b", "2");
    struct buffer data = read_data(folder);
    uint64_t random = suite_seed();
    size_t refusals = 0;
    for (size_t flips = 0; flips < 100 || !refusals; flips++) {
        uint8_t *byte, bit = (uint8_t)(1U << random_below(&random, 8));
        while (!*(byte = &data.data[random_below(&random, data.size)]))
            continue;
        *byte ^= bit;
        write_data(folder, data);
        *byte ^= bit;

        struct probe probe;
        if (!probe_open_local(&probe, folder)) {
            refusals++;
            continue;
        }
        const struct answer *listing = probe_list(&probe, 0);
        if (listing->outcome == METADATA_DONE)
            ck_assert_str_eq(ITEMS(listing), "a=1 b=2");
        probe_close(&probe);
    }
    buffer_free(&data);
    folder_remove(folder);
}

START_TEST(a_later_format_is_refused)
{
    char folder[256];
    folder_make(folder);
    put(folder, "a", "1");
    uint8_t head[32] = {[8] = 1, [16] = 2};
    store_le(head, 8, XXH3_64bits_withSeed(head + 8, sizeof head - 8, XXH3_64bits("\x01", 1)));
    tamper(folder, "\x01", head, sizeof head);
    assert_refused(folder, "run the version of shardq that wrote it");
    folder_remove(folder);
}

START_TEST(after_a_failed_commit_nothing_is_answered_and_nothing_done_is_lost)
{
    char folder[256];
    struct probe probe;
    folder_make(folder);
    ck_assert(probe_open_local(&probe, folder));
    probe_insist(&probe, "a", 0, "1");

    static char large[1 << 20];
    memset(large, 'x', sizeof large - 1);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    (void)signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof large / 2, usual.rlim_max});
    const struct answer *failed = probe_swap(&probe, "b", 0, large);
    setrlimit(RLIMIT_FSIZE, &usual);
    ck_assert_int_eq(failed->outcome, METADATA_UNKNOWN);
    ck_assert_ptr_nonnull(strstr(failed->error, folder));
    ck_assert_int_eq(probe_get(&probe, "a")->outcome, METADATA_UNKNOWN);
    probe_close(&probe);

    ck_assert(probe_open_local(&probe, folder));
    ck_assert_str_eq(ITEMS(probe_list(&probe, 0)), "a=1");
    probe_close(&probe);
    folder_remove(folder);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_folder_that_is_in_use_or_cannot_be_made_is_refused);
    tcase_add_test(tests, a_store_that_has_lost_its_last_commit_or_its_file_is_refused);
    tcase_add_test(tests, a_changed_value_a_truncated_file_and_a_vanished_key_are_refused);
    tcase_add_test(tests, a_flipped_bit_is_refused_or_harmless);
    tcase_add_test(tests, a_later_format_is_refused);
    tcase_add_test(tests, after_a_failed_commit_nothing_is_answered_and_nothing_done_is_lost);
}
