/* The storage ceiling: one LMDB writer for each replica, and no network. Each commits a window of
 * messages at a time, durably, as blocks of 64 KiB, and deletes the window before the last. */
#include "base/memory.h"
#include "bench/load/plan.h"

#include <endian.h>
#include <limits.h>
#include <lmdb.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
    BLOCK_BYTES = 64 << 10,
    MAP_BYTES = 1 << 30,
    GROWING_COMMITS = 5, /* after these, the file has its size and freed pages are reused */
};

struct writer {
    const struct plan *plan;
    MDB_env *environment;
    pthread_t thread;
    uint64_t oldest_block;
    uint64_t last_commit_block; /* the first that it wrote */
    uint64_t next_block;
};

static void must(int status)
{
    if (status)
        plan_fail("LMDB: %s", mdb_strerror(status));
}

static void commit(struct writer *writer, uint64_t bytes)
{
    uint64_t delete_below = writer->last_commit_block;
    writer->last_commit_block = writer->next_block;
    MDB_txn *transaction = NULL;
    MDB_dbi blocks = 0;
    uint64_t number = 0;
    MDB_val key = {sizeof(number), &number};
    must(mdb_txn_begin(writer->environment, NULL, 0, &transaction));
    must(mdb_dbi_open(transaction, NULL, 0, &blocks));
    while (bytes) {
        MDB_val block = {.mv_size = bytes < BLOCK_BYTES ? bytes : BLOCK_BYTES};
        number = htobe64(writer->next_block++);
        must(mdb_put(transaction, blocks, &key, &block, MDB_APPEND | MDB_RESERVE));
        memset(block.mv_data, (int)writer->next_block, block.mv_size);
        bytes -= block.mv_size;
    }
    while (writer->oldest_block < delete_below) {
        number = htobe64(writer->oldest_block++);
        must(mdb_del(transaction, blocks, &key, NULL));
    }
    must(mdb_txn_commit(transaction));
}

static void *write_all(void *argument)
{
    struct writer *writer = argument;
    const struct plan *plan = writer->plan;
    for (uint64_t left = plan->messages.count; left;) {
        uint64_t count = left < plan->window ? left : plan->window;
        commit(writer, count * plan->messages.size);
        left -= count;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    struct plan plan = plan_parse(argc, argv);
    struct writer *writers = memory_zeroed(plan.replicas, sizeof(*writers));
    for (unsigned i = 0; i < plan.replicas; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/replica%u", plan.host, i);
        writers[i].plan = &plan;
        must(mdb_env_create(&writers[i].environment));
        must(mdb_env_set_mapsize(writers[i].environment, MAP_BYTES));
        must(mdb_env_open(writers[i].environment, path, MDB_NOSUBDIR, 0600));
        for (int grown = 0; grown < GROWING_COMMITS; grown++)
            commit(&writers[i], plan.window * plan.messages.size);
    }
    uint64_t started_ns = clock_ns(CLOCK_MONOTONIC);
    for (unsigned i = 0; i < plan.replicas; i++)
        must(pthread_create(&writers[i].thread, NULL, write_all, &writers[i]));
    for (unsigned i = 0; i < plan.replicas; i++)
        pthread_join(writers[i].thread, NULL);
    plan_print_phase(&plan, "enqueue", clock_ns(CLOCK_MONOTONIC) - started_ns, NULL);
    for (unsigned i = 0; i < plan.replicas; i++)
        mdb_env_close(writers[i].environment);
    bench_messages_free(&plan.messages);
    free(writers);
    return EXIT_SUCCESS;
}
