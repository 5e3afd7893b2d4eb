#include "server/disk.h"

#include "base/memory.h"
#include "broker/lmdb_workers.h"
#include "server/capacity.h"
#include "server/log.h"
#include "server/salvage.h"
#include "server/scrubber.h"
#include "server/system.h"

#include <event2/event.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    MEASURE_EVERY_MS = 100,
    WATCH_FULL_SYSTEM_MS = 1000, /* another program may make room, and nothing tells of that */
};

struct disk {
    const struct folder *folder;
    struct salvage opened;
    struct lmdb_workers *workers;
    struct scrubber *scrubber; /* NULL if a walk over the store is not safe */
    int wake;
    struct event *wake_event;
    bool woken;

    struct scrub_findings findings;
    bool damaged; /* a standalone store, that is served all the same */
    enum disk_state state;

    struct capacity capacity;
    uint64_t measured_ms;
    uint64_t measured_file_bytes;
    Wire__Fullness fullness;

    bool has_reported;
    struct node_disk reported;
};

static void on_wake(evutil_socket_t wake, short what, void *context)
{
    (void)what;
    struct disk *disk = context;
    eventfd_t count;
    eventfd_read(wake, &count);
    disk->woken = true;
}

struct disk *disk_open(struct event_base *base, const struct folder *folder,
                       const struct server_config *config, enum restart_cause cause)
{
    bool clean;
    if (!folder_take_clean_mark(folder, &clean))
        return NULL;
    struct salvage opened = salvage_open(folder, cause);
    if (!opened.store)
        return NULL;

    struct disk *disk = NEW(struct disk);
    *disk = (struct disk){
        .folder = folder,
        .opened = opened,
        .wake = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
        .findings.verifying = !clean && !opened.is_new && !opened.damaged,
        .damaged = opened.damaged,
        .capacity.max_disk_bytes = config->max_disk_bytes,
    };
    INVARIANT(disk->wake >= 0);
    disk->wake_event =
        memory_must(event_new(base, disk->wake, EV_READ | EV_PERSIST, on_wake, disk));
    event_add(disk->wake_event, NULL);
    disk->workers = lmdb_workers_start(opened.store, broker_run, disk->wake);
    if (disk->findings.verifying)
        log_event(NODE_INFO, "the last stop was not clean: verifying the store while serving");
    if (!opened.damaged)
        disk->scrubber = scrubber_start(opened.store, disk->findings.verifying,
                                        config->scrub_interval_ms, folder->standalone, disk->wake);
    return disk;
}

void disk_close(struct disk *disk)
{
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

/* `usable` is whether transactions still work, in which case a standalone node carries on. */
static void meet_problem(struct disk *disk, const struct lmdb_problem *problem, bool usable)
{
    if (disk->state != DISK_WORKING || (usable && problem->damage && disk->damaged))
        return;
    salvage_explain(disk->folder, problem);
    if (problem->damage && !disk->folder->standalone)
        disk->state = DISK_DAMAGED;
    else if (problem->damage && usable)
        disk->damaged = true;
    else
        disk->state = DISK_FAILED;
}

static void return_jobs(struct disk *disk, struct node *node, struct instant now)
{
    static const struct lmdb_problem in_job = {true, "a request met a damaged key or record"};
    struct broker_job *jobs;
    struct lmdb_problem problem;
    if (!lmdb_workers_collect(disk->workers, &jobs, &problem))
        meet_problem(disk, &problem, false);
    for (struct broker_job *job = jobs, *next; job; job = next) {
        next = job->next;
        disk->capacity.waiting_bytes -= job->adds_messages ? job->size : 0;
        if (job->store_damaged)
            meet_problem(disk, &in_job, true);
        node_disk_done(node, now, job);
    }
}

static void read_findings(struct disk *disk)
{
    uint32_t failed_before = disk->findings.failed_passes;
    disk->findings = scrubber_findings(disk->scrubber);
    if (disk->findings.failed_passes != failed_before)
        meet_problem(disk, &disk->findings.problem, true);
}

static void judge_space(struct disk *disk, struct lmdb_usage usage, struct instant now)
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
                  usage.used_bytes >> 20,
                  disk->fullness == WIRE__FULLNESS__AT_MAX_DISK ? "raise --max-disk"
                                                                : "make room on its file system");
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
    judge_space(disk, usage, now);
    struct node_disk current = {
        .stored_bytes = usage.used_bytes,
        .full = disk->fullness,
        .verifying = disk->findings.verifying,
        .damage_found = disk->findings.damaged_blocks + disk->damaged,
    };
    const struct node_disk *last = &disk->reported;
    if (!disk->has_reported || current.stored_bytes != last->stored_bytes ||
        current.full != last->full || current.verifying != last->verifying ||
        current.damage_found != last->damage_found)
        node_disk_changed(node, current);
    disk->reported = current;
    disk->has_reported = true;
    return disk->state;
}

uint64_t disk_deadline_ms(const struct disk *disk)
{
    return disk->fullness == WIRE__FULLNESS__FILE_SYSTEM_FULL
               ? disk->measured_ms + WATCH_FULL_SYSTEM_MS
               : NEVER;
}

struct disk_figures disk_figures(const struct disk *disk)
{
    struct lmdb_usage usage = lmdb_workers_usage(disk->workers);
    bool roomy = disk->fullness == WIRE__FULLNESS__ROOMY;
    return (struct disk_figures){
        .commits = lmdb_workers_commits(disk->workers),
        .file_bytes = usage.file_bytes,
        .available_bytes = roomy ? capacity_available(disk->capacity, usage) : 0,
    };
}

void disk_release_memory(struct disk *disk)
{
    lmdb_store_release_pages(disk->opened.store);
}
