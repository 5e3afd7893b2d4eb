#include "server/disk/disk.h"

#include "base/memory.h"
#include "proto/formats.h"
#include "server/disk/capacity.h"
#include "server/disk/opening.h"
#include "server/disk/scrubber.h"
#include "server/disk/set_aside.h"
#include "server/disk/workers.h"
#include "server/log.h"
#include "server/system.h"

#include <event2/event.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define CONDEMNED                                                                        \
    "serving what can still be read from the damaged store, until the other nodes hold " \
    "everything and it can be replaced"

enum {
    MEASURE_EVERY_MS = 100,
    WATCH_FULL_SYSTEM_MS = 1000, /* no event says when another program makes room */
};

struct disk {
    struct folder *folder;
    struct opened_store opened;
    struct lmdb_workers *workers;
    struct scrubber *scrubber; /* NULL if a walk over the store is not safe */
    int wake;
    struct event *wake_event;
    bool woken;
    bool format_followed;

    struct scrub_findings findings;
    bool damaged;     /* but still served; in a cluster, only until it can be replaced */
    bool awaits_room; /* a damaged store could be replaced, but a new one would not fit beside it */
    enum disk_state state;

    uint32_t stores_set_aside;
    enum {
        DELETION_NOT_BEGUN,
        DELETION_RUNNING,
        DELETION_ENDED
    } deletion;
    bool keeps_stores; /* the deleter marks them to be kept, and deletes nothing */
    pthread_t deleter;
    _Atomic bool deleter_done;

    struct capacity capacity;
    uint64_t measured_ms;
    uint64_t measured_file_bytes;
    Wire__Fullness fullness;
};

static void on_wake(evutil_socket_t wake, short what, void *context)
{
    (void)what;
    struct disk *disk = context;
    eventfd_t count;
    eventfd_read(wake, &count);
    disk->woken = true;
}

static void log_limitations(const struct disk *disk)
{
    if (lmdb_store_map_is_limited(disk->opened.store))
        log_event(NODE_WARNING,
                  "the process's address space is limited, so the store holds less than %" PRIu64
                  " MiB. Raise or remove the limit (`ulimit -v`, or LimitAS= under systemd) to "
                  "store more.",
                  lmdb_store_usage(disk->opened.store).limit_bytes >> 20);
    if (disk->findings.verifying)
        log_event(NODE_INFO, "the last stop was not clean: verifying the store while serving");
    if (disk->damaged && !disk->folder->standalone)
        log_event(NODE_WARNING, CONDEMNED);
}

static void *delete_stores_set_aside(void *argument)
{
    struct disk *disk = argument;
    pthread_setname_np(pthread_self(), "store-deleter");
    set_aside_release_all(disk->folder, disk->keeps_stores);
    disk->deleter_done = true;
    eventfd_write(disk->wake, 1);
    return NULL;
}

static void finish_deletion(struct disk *disk)
{
    if (disk->deletion != DELETION_RUNNING)
        return;
    pthread_join(disk->deleter, NULL);
    disk->deletion = DELETION_ENDED;
    disk->stores_set_aside = set_aside_count(disk->folder);
}

struct disk *disk_open(struct event_base *base, struct folder *folder,
                       const struct server_config *config, enum restart_cause cause)
{
    bool clean;
    if (!opening_check_formats(folder) || !folder_take_clean_mark(folder, &clean))
        return NULL;
    struct opened_store opened = opening_get_store(folder, cause);
    if (!opened.store)
        return NULL;

    struct disk *disk = NEW(struct disk);
    *disk = (struct disk){
        .folder = folder,
        .opened = opened,
        .wake = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
        .findings.verifying = !clean && !opened.is_new && !opened.damaged,
        .damaged = opened.damaged,
        .stores_set_aside = set_aside_count(folder),
        .capacity.max_disk_bytes = config->max_disk_bytes,
    };
    INVARIANT(disk->wake >= 0);
    disk->wake_event =
        memory_must(event_new(base, disk->wake, EV_READ | EV_PERSIST, on_wake, disk));
    event_add(disk->wake_event, NULL);
    disk->workers = lmdb_workers_start(opened.store, broker_run, disk->wake);
    log_limitations(disk);
    if (!opened.damaged)
        disk->scrubber = scrubber_start(opened.store, disk->findings.verifying,
                                        config->scrub_interval_ms, folder->standalone, disk->wake);
    return disk;
}

void disk_close(struct disk *disk)
{
    finish_deletion(disk);
    struct scrub_findings findings = disk->findings;
    if (disk->scrubber) {
        findings = scrubber_findings(disk->scrubber);
        scrubber_stop(disk->scrubber);
    }
    for (struct broker_job *job = lmdb_workers_stop(disk->workers), *next; job; job = next) {
        next = job->next;
        broker_job_free(job);
    }
    lmdb_store_close(disk->opened.store);
    if (disk->state == DISK_WORKING && !disk->damaged && !findings.verifying &&
        !findings.damaged_blocks && !findings.failed_passes)
        folder_put_clean_mark(disk->folder);
    event_free(disk->wake_event);
    close(disk->wake);
    free(disk);
}

uint64_t disk_store_id(const struct disk *disk)
{
    return disk->opened.store_id;
}

void disk_add(struct disk *disk, struct broker_job *job)
{
    disk->capacity.waiting_bytes += job->adds_messages ? job->size : 0;
    lmdb_workers_add(disk->workers, job);
}

void disk_flush(struct disk *disk)
{
    lmdb_workers_flush(disk->workers);
}

/* Sets the store aside. The node then starts over, finds no store, and makes a new one. */
static void replace_store(struct disk *disk)
{
    finish_deletion(disk);
    disk->state =
        set_aside_store(disk->folder, FOLDER_STORE, "damaged") ? DISK_DAMAGED : DISK_FAILED;
}

/* Decides what a problem in the running store leads to. `usable` is whether transactions work.
 *
 * Damage that only this process has seen may be a bug or bad memory, and a bug could strike every
 * replica at once. So the first sighting only restarts the node, which then examines the store.
 * Damage that a second process confirms is acted on: the store goes on serving if that is safe, and
 * a cluster's node otherwise sets it aside. Any other problem stops the node. */
static void handle_problem(struct disk *disk, const struct lmdb_problem *problem, bool usable)
{
    /* A standalone node has no other store, so it serves even where a write may do more harm. */
    bool standalone = disk->folder->standalone;
    bool can_serve = problem->damage && usable && (standalone || problem->confined);
    if (disk->state != DISK_WORKING || (can_serve && disk->damaged))
        return;
    if (problem->damage && !disk->opened.suspected && !(standalone && can_serve)) {
        log_event(NODE_WARNING, "starting over to examine the store, which may be damaged: %s",
                  problem->text);
        disk->state = DISK_DAMAGED;
        return;
    }
    opening_log_problem(disk->folder, problem);
    if (can_serve) {
        disk->damaged = true;
        if (!standalone)
            log_event(NODE_WARNING, CONDEMNED);
    } else if (problem->damage && !standalone) {
        replace_store(disk);
    } else {
        disk->state = DISK_FAILED;
    }
}

static void return_jobs(struct disk *disk, struct node *node, struct instant now)
{
    static const struct lmdb_problem in_job = {
        .damage = true, .confined = true, .text = "a request met a damaged key or record"};
    struct broker_job *jobs;
    struct lmdb_problem problem;
    if (!lmdb_workers_collect(disk->workers, &jobs, &problem))
        handle_problem(disk, &problem, false);
    for (struct broker_job *job = jobs, *next; job; job = next) {
        next = job->next;
        disk->capacity.waiting_bytes -= job->adds_messages ? job->size : 0;
        if (job->store_damaged)
            handle_problem(disk, &in_job, true);
        node_disk_done(node, now, job);
    }
}

static void read_findings(struct disk *disk)
{
    uint32_t failed_before = disk->findings.failed_passes;
    disk->findings = scrubber_findings(disk->scrubber);
    if (disk->findings.failed_passes != failed_before)
        handle_problem(disk, &disk->findings.problem, true);
    /* Two sound passes clear the suspicion, so any later damage is a first sighting again. */
    if (disk->opened.suspected && disk->findings.sound_passes > 1 && !disk->damaged) {
        disk->opened.suspected = false;
        log_event(NODE_INFO, "the store has passed two scrubs, and is no longer suspected");
    }
}

static const char *remedy_for_fullness(const struct disk *disk, struct lmdb_usage usage)
{
    if (disk->fullness != WIRE__FULLNESS__AT_MAX_DISK)
        return disk->stores_set_aside
                   ? "make room on its file system, as by moving " FOLDER_DAMAGED_STORE
                     "* to another disk"
                   : "make room on its file system";
    uint64_t max_disk_bytes = disk->capacity.max_disk_bytes;
    bool map_is_the_limit = lmdb_store_map_is_limited(disk->opened.store) &&
                            (!max_disk_bytes || max_disk_bytes > usage.limit_bytes);
    return map_is_the_limit ? "raise `ulimit -v`" : "raise --max-disk";
}

static void check_space(struct disk *disk, struct lmdb_usage usage, struct instant now)
{
    struct statvfs system;
    if (usage.file_bytes + usage.ahead_bytes != disk->measured_file_bytes ||
        now.steady_ms >= disk->measured_ms + MEASURE_EVERY_MS) {
        if (fstatvfs(disk->folder->directory, &system) == 0) {
            disk->capacity.system_bytes = system.f_blocks * system.f_frsize;
            disk->capacity.system_free_bytes = system.f_bavail * system.f_frsize;
        }
        disk->measured_ms = now.steady_ms;
        disk->measured_file_bytes = usage.file_bytes + usage.ahead_bytes;
    }
    Wire__Fullness before = disk->fullness;
    disk->fullness = capacity_judge(disk->capacity, usage, before != WIRE__FULLNESS__ROOMY);
    if (disk->fullness == before)
        return;
    if (disk->fullness == WIRE__FULLNESS__ROOMY)
        log_event(NODE_INFO, "the store has room again");
    else
        log_event(NODE_WARNING,
                  "the store is full at %" PRIu64 " MiB, and enqueues are refused. Dequeue or "
                  "purge messages, or %s.",
                  usage.used_bytes >> 20, remedy_for_fullness(disk, usage));
}

/* The damaged store is never deleted to make room. If a new one would not fit beside it, it stays
 * in use, because a damaged store that serves is better than a new one that cannot be filled. */
static void replace_if_there_is_room(struct disk *disk, struct lmdb_usage usage)
{
    struct capacity refill = disk->capacity;
    refill.max_disk_bytes = 0;
    refill.waiting_bytes = usage.used_bytes;
    struct lmdb_usage empty = {.limit_bytes = UINT64_MAX};
    if (capacity_judge(refill, empty, false) == WIRE__FULLNESS__ROOMY) {
        replace_store(disk);
    } else if (!disk->awaits_room) {
        disk->awaits_room = true;
        log_event(NODE_WARNING,
                  "the damaged store stays in use, because its file system has no room for a new "
                  "one of %" PRIu64 " MiB beside it. Make room, or stop the node and move "
                  "%s/" FOLDER_STORE " to another disk.",
                  (usage.used_bytes >> 20) + 1, disk->folder->path);
    }
}

/* Takes the two steps of healing that must wait for the rest of the cluster: replacing a damaged
 * store that still serves, and deleting the stores that were set aside. */
static void heal(struct disk *disk, struct node *node, struct lmdb_usage usage)
{
    if (disk->deleter_done)
        finish_deletion(disk);
    if (disk->folder->standalone || disk->state != DISK_WORKING)
        return;
    if (disk->damaged && node_may_replace_store(node)) {
        replace_if_there_is_room(disk, usage);
    } else if (disk->stores_set_aside && disk->deletion == DELETION_NOT_BEGUN) {
        disk->keeps_stores = node_former_store_given_up(node);
        if (!disk->keeps_stores && (disk->damaged || !node_cluster_whole(node)))
            return;
        disk->deletion = DELETION_RUNNING;
        INVARIANT(pthread_create(&disk->deleter, NULL, delete_stores_set_aside, disk) == 0);
    }
}

/* Until the node has joined, the format that it has read may be another cluster's. */
static void follow_format(struct disk *disk, const struct node *node)
{
    if (disk->format_followed || node_phase(node) != NODE_RUNNING ||
        node_format(node) < FORMAT_OF_WAL)
        return;
    disk->format_followed = true;
    if (folder_allow_wal(disk->folder))
        lmdb_store_allow_wal(disk->opened.store);
}

enum disk_state disk_report(struct disk *disk, struct node *node, struct instant now)
{
    if (disk->woken) {
        disk->woken = false;
        return_jobs(disk, node, now);
        if (disk->scrubber)
            read_findings(disk);
    }
    struct lmdb_usage usage = lmdb_workers_usage(disk->workers);
    follow_format(disk, node);
    check_space(disk, usage, now);
    heal(disk, node, usage);
    struct node_disk current = {
        .stored_bytes = usage.used_bytes,
        .full = disk->fullness,
        .verifying = disk->findings.verifying,
        .damage_found = disk->findings.damaged_blocks + disk->damaged,
        .condemned = disk->damaged,
        .stores_set_aside = disk->stores_set_aside,
    };
    /* The node acts only on what differs from the last report. */
    node_disk_changed(node, current);
    return disk->state;
}

uint64_t disk_deadline_ms(const struct disk *disk)
{
    return disk->fullness == WIRE__FULLNESS__FILE_SYSTEM_FULL
               ? disk->measured_ms + WATCH_FULL_SYSTEM_MS
               : NEVER;
}

struct disk_stats disk_stats(const struct disk *disk)
{
    struct lmdb_usage usage = lmdb_workers_usage(disk->workers);
    bool roomy = disk->fullness == WIRE__FULLNESS__ROOMY;
    return (struct disk_stats){
        .commits = lmdb_workers_commits(disk->workers),
        .file_bytes = usage.file_bytes,
        .available_bytes = roomy ? capacity_available(disk->capacity, usage) : 0,
    };
}

void disk_release_memory(struct disk *disk)
{
    lmdb_store_release_pages(disk->opened.store);
}
