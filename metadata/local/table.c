#include "metadata/local/table.h"

#include "base/lmdb_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <lmdb.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#define MAP_BYTES ((size_t)4 << 30)
#define HEAD_KEY "\x01"

enum {
    FORMAT = 1,
    STAMP_BYTES = 16, /* checksum and revision */
    HEAD_BYTES = 16,  /* format and sum */
    RESERVE_AHEAD_BYTES = 256 << 10,
};

/* Statuses beside LMDB's and errno's. */
enum {
    DAMAGED = -1,
    OTHER_FORMAT = -2,
    IN_USE = -3,
    NO_ADDRESS_SPACE = -4,
};

/* The map leaves address space for the heap and for threads' stacks. */
static const struct lmdb_map_share map_share = {.parts = 4, .spare_bytes = 128 << 20};

struct local_table {
    char *directory;
    int witness;           /* locked for as long as the table is open */
    struct lmdb_file file; /* as found */
    size_t map_bytes;
    MDB_env *environment;
    MDB_dbi database;
    MDB_txn *transaction;
    uint64_t format; /* as found */
    uint64_t revision;
    uint64_t checksum_sum;
};

struct table_record {
    struct slice key;
    struct slice value;
    uint64_t revision; /* 0 if absent */
    uint64_t checksum;
};

static bool explain(const struct local_table *table, int status, struct metadata_error *error)
{
    char cause[256];
    switch (status) {
    case NO_ADDRESS_SPACE:
        lmdb_file_explain_address_space(&table->file, map_share, cause, sizeof cause);
        return metadata_fail(error, "cannot use the metadata in %s: %s", table->directory, cause);
    case MDB_MAP_FULL:
        return metadata_fail(error, "the metadata in %s has filled its map of %zu MiB: %s",
                             table->directory, table->map_bytes >> 20,
                             table->map_bytes < MAP_BYTES
                                 ? "raise `ulimit -v`, and start the node again"
                                 : "start the node again, and delete queues");
    case IN_USE:
        return metadata_fail(error, "%s is in use: stop the other node, or choose another folder",
                             table->directory);
    case OTHER_FORMAT:
        return metadata_fail(error,
                             "the metadata in %s has format %" PRIu64 ", and this shardq knows "
                             "format %d: run the version of shardq that wrote it",
                             table->directory, table->format, FORMAT);
    case DAMAGED:
    case MDB_CORRUPTED:
    case MDB_INVALID:
    case MDB_VERSION_MISMATCH:
    case MDB_PAGE_NOTFOUND:
        return metadata_fail(error,
                             "the metadata in %s is damaged: restore the data folder from a backup",
                             table->directory);
    default:
        return metadata_fail(error,
                             "cannot use the metadata in %s: %s; check the folder and its disk, "
                             "then start the node again",
                             table->directory, mdb_strerror(status));
    }
}

static uint64_t checksum_of(struct slice key, const uint8_t *stored, size_t size)
{
    return XXH3_64bits_withSeed(stored + 8, size - 8, XXH3_64bits(key.data, key.size));
}

static int record_decode(MDB_val key, MDB_val stored, struct table_record *record)
{
    const uint8_t *bytes = stored.mv_data;
    if (stored.mv_size < STAMP_BYTES)
        return DAMAGED;
    *record = (struct table_record){.key = {key.mv_data, key.mv_size},
                                    .value = {bytes + STAMP_BYTES, stored.mv_size - STAMP_BYTES},
                                    .revision = load_le(bytes + 8, 8),
                                    .checksum = load_le(bytes, 8)};
    return record->checksum == checksum_of(record->key, bytes, stored.mv_size) ? 0 : DAMAGED;
}

static int record_get(struct local_table *table, const char *name, struct table_record *record)
{
    *record = (struct table_record){0};
    MDB_val key = {strlen(name), (void *)name}, stored;
    int status = mdb_get(table->transaction, table->database, &key, &stored);
    if (status)
        return status == MDB_NOTFOUND ? 0 : status;
    return record_decode(key, stored, record);
}

static int record_put(struct local_table *table, const char *name, struct slice value,
                      uint64_t *checksum)
{
    MDB_val key = {strlen(name), (void *)name}, stored = {STAMP_BYTES + value.size, NULL};
    int status = mdb_put(table->transaction, table->database, &key, &stored, MDB_RESERVE);
    if (status)
        return status;
    uint8_t *bytes = stored.mv_data;
    store_le(bytes + 8, 8, table->revision);
    memcpy(bytes + STAMP_BYTES, value.data, value.size);
    *checksum = checksum_of(slice_of_text(name), bytes, stored.mv_size);
    store_le(bytes, 8, *checksum);
    return 0;
}

/* Verifies the whole table on the way. */
static int scan(struct local_table *table, uint64_t after_revision, struct item_list *found)
{
    MDB_cursor *cursor;
    int status = mdb_cursor_open(table->transaction, table->database, &cursor);
    if (status)
        return status;
    uint64_t sum = 0;
    MDB_val key, stored;
    struct table_record record;
    while (!(status = mdb_cursor_get(cursor, &key, &stored, MDB_NEXT)) &&
           !(status = record_decode(key, stored, &record))) {
        if (slice_equal(record.key, slice_of_text(HEAD_KEY)))
            continue;
        sum += record.checksum;
        if (record.revision > after_revision)
            item_list_add(found, record.key, record.value, record.revision);
    }
    mdb_cursor_close(cursor);
    if (status != MDB_NOTFOUND)
        return status;
    return sum == table->checksum_sum ? 0 : DAMAGED;
}

/* Finds the checked keys, and whether each has the revision that is expected of it. */
static int read_checks(struct local_table *table, struct metadata_job *job, bool *all_hold)
{
    *all_hold = true;
    for (size_t i = 0; i < job->request.check_count; i++) {
        const struct metadata_item *check = &job->request.checks[i];
        struct table_record record;
        int status = record_get(table, check->key, &record);
        if (status)
            return status;
        if (record.revision != check->revision)
            *all_hold = false;
        if (record.revision)
            item_list_add(&job->found, record.key, record.value, record.revision);
    }
    return 0;
}

static int write_item(struct local_table *table, const struct metadata_item *item)
{
    struct table_record old;
    int status = record_get(table, item->key, &old);
    if (status)
        return status;
    uint64_t checksum = 0;
    MDB_val key = {strlen(item->key), (void *)item->key};
    if (item->value.size)
        status = record_put(table, item->key, item->value, &checksum);
    else if (old.revision)
        status = mdb_del(table->transaction, table->database, &key, NULL);
    table->checksum_sum += checksum - old.checksum;
    return status;
}

static int carry_out(struct local_table *table, struct metadata_job *job)
{
    const struct metadata_request *request = &job->request;
    job->outcome = METADATA_DONE;
    if (request->op == METADATA_LIST)
        return request->after_revision < table->revision
                   ? scan(table, request->after_revision, &job->found)
                   : 0;

    bool all_hold;
    int status = read_checks(table, job, &all_hold);
    if (status || request->op == METADATA_GET)
        return status;
    if (!all_hold) {
        job->outcome = METADATA_CONFLICT;
        return 0;
    }
    item_list_free(&job->found);
    if (request->write_count)
        table->revision++;
    for (size_t i = 0; i < request->write_count && !status; i++)
        status = write_item(table, &request->writes[i]);
    return status;
}

/* Sets room aside, so that on a full disk the node can still start and queues can be deleted. */
static void reserve_ahead(const struct local_table *table)
{
    int file;
    struct stat status;
    if (!mdb_env_get_fd(table->environment, &file) && !fstat(file, &status))
        (void)fallocate(file, FALLOC_FL_KEEP_SIZE, status.st_size, RESERVE_AHEAD_BYTES);
}

static int commit(struct local_table *table)
{
    uint8_t head[HEAD_BYTES], witness[STAMP_BYTES];
    store_le(head, 8, FORMAT);
    store_le(head + 8, 8, table->checksum_sum);
    uint64_t checksum;
    int status = record_put(table, HEAD_KEY, (struct slice){head, sizeof head}, &checksum);
    if (status)
        return status;
    status = mdb_txn_commit(table->transaction);
    table->transaction = NULL;
    if (status)
        return status;

    reserve_ahead(table);
    store_le(witness + 8, 8, table->revision);
    store_le(witness, 8, XXH3_64bits(witness + 8, 8));
    return pwrite(table->witness, witness, sizeof witness, 0) < 0 ? errno : 0;
}

static void end_transaction(struct local_table *table)
{
    if (table->transaction)
        mdb_txn_abort(table->transaction);
    table->transaction = NULL;
}

bool local_table_run(struct local_table *table, struct metadata_job *list,
                     struct metadata_error *error)
{
    uint64_t committed = table->revision;
    int status = mdb_txn_begin(table->environment, NULL, 0, &table->transaction);
    for (struct metadata_job *job = list; job && !status; job = job->next) {
        status = carry_out(table, job);
        job->revision = table->revision;
    }
    if (!status && table->revision != committed)
        status = commit(table);
    end_transaction(table);
    return !status || explain(table, status, error);
}

static uint64_t witnessed_revision(const struct local_table *table)
{
    uint8_t witness[STAMP_BYTES];
    if (pread(table->witness, witness, sizeof witness, 0) != sizeof witness)
        return 0;
    return load_le(witness, 8) == XXH3_64bits(witness + 8, 8) ? load_le(witness + 8, 8) : 0;
}

static int read_head(struct local_table *table)
{
    struct table_record head;
    int status = record_get(table, HEAD_KEY, &head);
    if (status)
        return status;
    if (head.revision) {
        table->format = head.value.size < 8 ? 0 : load_le(head.value.data, 8);
        if (table->format != FORMAT || head.value.size != HEAD_BYTES)
            return OTHER_FORMAT;
        table->revision = head.revision;
        table->checksum_sum = load_le(head.value.data + 8, 8);
    }
    return table->revision < witnessed_revision(table) ? DAMAGED : 0;
}

static int load(struct local_table *table)
{
    int status = mdb_env_create(&table->environment);
    if (!status)
        status = mdb_env_set_mapsize(table->environment, table->map_bytes);
    if (!status)
        status = mdb_env_open(table->environment, table->directory, MDB_NOLOCK, 0600);
    if (!status)
        status = mdb_txn_begin(table->environment, NULL, MDB_RDONLY, &table->transaction);
    if (!status)
        status = mdb_dbi_open(table->transaction, NULL, 0, &table->database);
    if (!status)
        status = read_head(table);
    if (!status)
        status = scan(table, UINT64_MAX, NULL);
    end_transaction(table);
    return status;
}

/* LMDB trusts its file, and a damaged one can crash the reader. So a child reads it first. */
static int load_in_child(struct local_table *table)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
    /* A process can inherit SIGCHLD ignored, and the kernel then throws exit statuses away. */
    (void)signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child < 0)
        return errno;
    if (child == 0) {
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL); /* it shares the locks */
        (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        for (size_t i = 0; i < COUNT_OF(crashes); i++)
            (void)signal(crashes[i], SIG_DFL);
        (void)load(table);
        _exit(0);
    }
    int ending;
    if (TEMP_FAILURE_RETRY(waitpid(child, &ending, 0)) < 0)
        return errno;
    /* SIGKILL comes from outside, as when memory runs out, and says nothing about the file. */
    if (WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL)
        return EINTR;
    return ending ? DAMAGED : 0;
}

static int sync_directory(int at, const char *name)
{
    int directory = openat(at, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return errno;
    int status = fsync(directory) ? errno : 0;
    close(directory);
    return status;
}

static int open_files(struct local_table *table, int directory)
{
    table->witness = openat(directory, "witness", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (table->witness < 0)
        return errno;
    if (flock(table->witness, LOCK_EX | LOCK_NB))
        return errno == EWOULDBLOCK ? IN_USE : errno;
    table->file = lmdb_file_inspect(table->directory);
    table->map_bytes = lmdb_file_map_bytes(&table->file, MAP_BYTES, map_share);
    if (!table->map_bytes)
        return NO_ADDRESS_SPACE;
    if (table->file.claimed_bytes >= table->map_bytes)
        return DAMAGED; /* LMDB would map that much, and fail for a lack of memory */
    if (!witnessed_revision(table) && lmdb_file_is_unused(&table->file))
        unlinkat(directory, LMDB_DATA_FILE, 0);
    int status = load_in_child(table);
    if (!status)
        status = load(table);
    if (!status) /* a crash may have left the last commit in the kernel's cache alone */
        status = mdb_env_sync(table->environment, true);
    if (!status)
        status = sync_directory(directory, ".");
    return status ? status : sync_directory(directory, "..");
}

static int open_directory(struct local_table *table)
{
    if (mkdir(table->directory, 0700) && errno != EEXIST)
        return errno;
    int directory = open(table->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return errno;
    int status = open_files(table, directory);
    close(directory);
    return status;
}

bool local_table_check_format(const char *directory, struct metadata_error *error)
{
    struct lmdb_file file = lmdb_file_inspect(directory);
    MDB_env *environment;
    if (!file.format || mdb_env_create(&environment))
        return true;
    mdb_env_set_mapsize(environment, 1); /* which LMDB raises to the file's size */
    int status = mdb_env_open(environment, directory, MDB_RDONLY | MDB_NOLOCK, 0);
    mdb_env_close(environment);
    if (status != MDB_INVALID && status != MDB_VERSION_MISMATCH)
        return true;
    char cause[256];
    int major, minor;
    mdb_version(&major, &minor, NULL);
    lmdb_file_explain_format(&file, major, minor, cause, sizeof cause);
    return metadata_fail(error, "cannot use the metadata in %s: %s", directory, cause);
}

struct local_table *local_table_open(const char *directory, struct metadata_error *error)
{
    if (!local_table_check_format(directory, error))
        return NULL;
    struct local_table *table = NEW(struct local_table);
    table->directory = memory_must(strdup(directory));
    table->witness = -1;
    int status = open_directory(table);
    if (!status)
        return table;
    explain(table, status, error);
    local_table_close(table);
    return NULL;
}

void local_table_close(struct local_table *table)
{
    if (table->environment)
        mdb_env_close(table->environment);
    if (table->witness >= 0)
        close(table->witness);
    free(table->directory);
    free(table);
}
