#include "server/disk/opening.h"

#include "broker/broker.h"
#include "broker/record.h"
#include "metadata/local/table.h"
#include "server/disk/examination.h"
#include "server/disk/set_aside.h"
#include "server/log.h"
#include "server/system.h"

#include <stdlib.h>

#define DATA_FILE FOLDER_STORE "/" LMDB_DATA_FILE

enum {
    EXAMINATION_TIMEOUT_S = 5
};

void opening_log_problem(const struct folder *folder, const struct lmdb_problem *problem)
{
    if (problem->names_remedy)
        log_event(NODE_ERROR, "cannot use the store in %s/" FOLDER_STORE ": %s.", folder->path,
                  problem->text);
    else if (!problem->damage)
        log_event(NODE_ERROR,
                  "cannot use the store in %s/" FOLDER_STORE ": %s. Check the disk, its free "
                  "space and who owns the files, then start the node again. Nothing that was "
                  "acknowledged is affected.",
                  folder->path, problem->text);
    else if (!folder->standalone)
        log_event(NODE_ERROR, "the store in %s/" FOLDER_STORE " is damaged: %s", folder->path,
                  problem->text);
    else
        log_event(
            NODE_ERROR,
            "the store in %s/" FOLDER_STORE " is damaged: %s. A standalone node has no other "
            "copy, so nothing was discarded. Put back any file that was moved, or restore the "
            "node from a backup. Or copy the data folder, delete " FOLDER_STORE
            "/" LMDB_WITNESS_FILE " in the copy to accept the store as it is, and move what can "
            "still be read there to a new node.",
            folder->path, problem->text);
}

void opening_warn_if_unwitnessed(const struct folder *folder, const struct lmdb_store *store)
{
    if (lmdb_store_was_unwitnessed(store))
        log_event(
            NODE_WARNING,
            "the store in %s/" FOLDER_STORE " had no witness, so it is taken as it is. If it "
            "has lost commits, their messages are gone, their seq_ids may be given out again, "
            "and messages that they acked may come back.",
            folder->path);
}

static bool fail_with(const struct folder *folder, const struct lmdb_problem *problem)
{
    opening_log_problem(folder, problem);
    return false;
}

bool opening_check_formats(const struct folder *folder)
{
    char *store = folder_path(folder, FOLDER_STORE);
    char *table = folder_path(folder, folder->standalone ? FOLDER_METADATA : FOLDER_METADATA_COPY);
    struct lmdb_problem problem;
    struct metadata_error error;
    bool readable = (lmdb_store_check_format(store, &problem) || fail_with(folder, &problem)) &&
                    (local_table_check_format(table, &error) || LOG_FAILURE("%s.", error.text));
    free(store);
    free(table);
    return readable;
}

/* A standalone node that has metadata must not get a new store. Its queues would wait for ever for
 * entries that only the old store had. */
static bool may_be_new(const struct folder *folder)
{
    return !folder->standalone || !folder_has(folder, FOLDER_METADATA);
}

/* Reads the store's id, or gives a new store one. Each failure is logged, and `problem` says
 * whether it is damage. */
static bool identify(const struct folder *folder, struct opened_store *opened,
                     struct lmdb_problem *problem)
{
    struct lmdb_txn txn;
    if (!opened->store || !lmdb_txn_begin(&txn, opened->store, true, problem))
        return fail_with(folder, problem);
    uint32_t format = broker_stored_format(&txn.items);
    enum broker_identity identity = broker_identify(&txn.items, &opened->store_id);
    opened->is_new = identity == BROKER_EMPTY && may_be_new(folder);
    if (opened->is_new) {
        opened->store_id = system_random();
        broker_format(&txn.items, opened->store_id);
    }
    if (!lmdb_txn_end(&txn, problem))
        return fail_with(folder, problem);
    problem->damage = false;
    if (opened->is_new)
        return folder_sync(folder);
    if (identity == BROKER_KNOWN)
        return true;
    if (identity == BROKER_NEWER)
        return LOG_FAILURE("the store in %s/" FOLDER_STORE " has format %u, and this shardq knows "
                           "format %d. Run a newer shardq.",
                           folder->path, format, STORE_FORMAT);
    if (identity == BROKER_EMPTY)
        *problem = (struct lmdb_problem){.damage = true,
                                         .text = "it is empty, though the node has run on it"};
    else
        *problem = (struct lmdb_problem){.damage = true,
                                         .text = "its first record, with its id, cannot be read"};
    return fail_with(folder, problem);
}

static struct opened_store open_and_identify(const struct folder *folder,
                                             struct lmdb_problem *problem)
{
    char *path = folder_path(folder, FOLDER_STORE);
    struct opened_store opened = {.store = lmdb_store_open(path, problem)};
    free(path);
    if (opened.store)
        opening_warn_if_unwitnessed(folder, opened.store);
    if (identify(folder, &opened, problem))
        return opened;
    lmdb_store_close(opened.store);
    return (struct opened_store){0};
}

/* Examines the store if the last process suspected it, and decides what a crash in it leads to. */
static bool confirm_damage(const struct folder *folder, enum restart_cause cause,
                           struct lmdb_problem *problem)
{
    if (cause == RESTART_NONE) {
        restart_on_crash(RESTART_SUSPECT, RESTART_SUSPECT);
        return false;
    }
    if (cause == RESTART_SUSPECT)
        log_event(NODE_WARNING, "the node crashed while using its store, and has started over");
    *problem = LMDB_CRASHES;
    /* After a failed check the examination has a timeout, so that a large store does not keep the
     * node away for long: this process's first scrub would find that damage again. After a crash it
     * has none, because only a child process can safely meet damage that crashes LMDB. */
    unsigned timeout_s = cause == RESTART_SUSPECT ? 0 : EXAMINATION_TIMEOUT_S;
    bool damaged =
        cause == RESTART_CRASHING || examination_finds_damage(folder, timeout_s, problem);
    if (damaged) {
        opening_log_problem(folder, problem);
        restart_on_crash(RESTART_CRASHING, RESTART_CRASHING);
    } else if (cause == RESTART_SUSPECT) {
        restart_on_crash(RESTART_CRASHING, RESTART_NONE);
    } else {
        restart_on_crash(RESTART_SUSPECT, RESTART_SUSPECT);
    }
    return damaged;
}

static struct opened_store open_standalone(const struct folder *folder, enum restart_cause cause)
{
    bool has_store = folder_has(folder, DATA_FILE);
    if (has_store ? folder->cluster_id && may_be_new(folder) : !may_be_new(folder)) {
        log_event(NODE_ERROR,
                  "%s/%s is missing, and with it this standalone node's %s. Restore the data "
                  "folder from a backup, or start on an empty one.",
                  folder->path, has_store ? FOLDER_METADATA : DATA_FILE,
                  has_store ? "list of queues" : "messages");
        return (struct opened_store){0};
    }
    struct lmdb_problem problem;
    bool damaged = confirm_damage(folder, cause, &problem);
    if (cause == RESTART_CRASHING)
        return (struct opened_store){0};
    struct opened_store opened = open_and_identify(folder, &problem);
    opened.suspected = cause != RESTART_NONE;
    opened.damaged = damaged;
    return opened;
}

static struct opened_store open_new_replica(const struct folder *folder)
{
    /* A disk on which even a new store crashes must not have the node start over without end. */
    restart_on_crash(RESTART_NONE, RESTART_NONE);
    struct lmdb_problem problem;
    struct opened_store opened = open_and_identify(folder, &problem);
    restart_on_crash(RESTART_SUSPECT, RESTART_SUSPECT);
    return opened;
}

static struct opened_store replace_replica(const struct folder *folder, const char *adjective)
{
    return set_aside_store(folder, FOLDER_STORE, adjective) ? open_new_replica(folder)
                                                            : (struct opened_store){0};
}

static struct opened_store open_replica(const struct folder *folder, enum restart_cause cause)
{
    if (!folder_has(folder, FOLDER_STORE))
        return set_aside_compaction(folder) ? open_new_replica(folder) : (struct opened_store){0};
    if (cause == RESTART_OUTDATED)
        return replace_replica(folder, "outdated");

    struct lmdb_problem problem;
    bool damaged = confirm_damage(folder, cause, &problem);
    if (damaged && !problem.confined)
        return replace_replica(folder, "damaged");
    struct opened_store opened = open_and_identify(folder, &problem);
    opened.suspected = cause != RESTART_NONE;
    opened.damaged = damaged;
    if (opened.store || !problem.damage)
        return opened;
    if (!opened.suspected)
        restart_now(RESTART_DAMAGED);
    return replace_replica(folder, "damaged");
}

struct opened_store opening_get_store(const struct folder *folder, enum restart_cause cause)
{
    return folder->standalone ? open_standalone(folder, cause) : open_replica(folder, cause);
}
