#include "server/disk/scrubber.h"

#include "base/memory.h"
#include "broker/broker.h"
#include "server/log.h"
#include "server/system.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    STEP_BYTES = 1 << 20, /* per transaction: a long one would keep pages from being reused */
    VERIFY_PAUSE_MS = 1,
    ROUTINE_PAUSE_MS = 30,
    LOGGED_BLOCKS = 20, /* in one pass */
};

struct scrubber {
    struct lmdb_store *store;
    uint64_t interval_ms;
    bool standalone;
    int wake;
    pthread_t thread;

    sem_t stop;           /* posted once, to end the thread */
    pthread_mutex_t lock; /* guards `findings` */
    struct scrub_findings findings;
};

static bool step(struct lmdb_store *store, struct broker_scrub *scrub, struct lmdb_problem *problem)
{
    struct lmdb_txn txn;
    if (!lmdb_txn_begin_folded(&txn, store, problem))
        return false;
    broker_scrub_step(scrub, &txn.items, STEP_BYTES);
    bool pages_sound = !scrub->finished || lmdb_txn_free_list_sound(&txn);
    lmdb_txn_end(&txn, problem);
    if (!pages_sound)
        *problem = (struct lmdb_problem){.damage = true,
                                         .text = "a scrub met damage in the accounts of pages"};
    else if (scrub->store_damaged)
        *problem = (struct lmdb_problem){.damage = true,
                                         .confined = true,
                                         .text = "a scrub met a damaged key or partition record"};
    return pages_sound && !scrub->store_damaged;
}

bool scrub_structure(struct lmdb_store *store, struct lmdb_problem *problem)
{
    struct broker_scrub scrub = {0};
    while (!scrub.finished)
        if (!step(store, &scrub, problem))
            return false;
    return true;
}

/* Returns false if the scrubber is to stop. It says so only once, so the thread must then end. */
static bool sleep_unless_stopped(struct scrubber *scrubber, uint64_t ms)
{
    struct timespec until = timespec_of_ms(clock_ms(CLOCK_MONOTONIC) + ms);
    return TEMP_FAILURE_RETRY(sem_clockwait(&scrubber->stop, CLOCK_MONOTONIC, &until)) != 0;
}

static void publish(struct scrubber *scrubber, const struct scrub_findings *findings)
{
    pthread_mutex_lock(&scrubber->lock);
    scrubber->findings = *findings;
    pthread_mutex_unlock(&scrubber->lock);
    eventfd_write(scrubber->wake, 1);
}

static void log_block(const struct scrubber *scrubber, const struct broker_scrub *scrub)
{
    log_event(
        NODE_ERROR, "a scrub found a damaged block: log %" PRIu64 ", from seq_id %" PRIu64 ". %s",
        scrub->log_id, scrub->first_seq,
        scrubber->standalone ? "There is no other copy. A queue that reaches the block stops "
                               "there; `shardq queue skip QUEUE --damaged` gives its messages up."
                             : "It will be copied again from another replica.");
}

/* False if it was told to stop. */
static bool run_pass(struct scrubber *scrubber, struct scrub_findings *findings)
{
    /* A routine pass is slow only for as much as the store held when it began. After that it speeds
     * up, because otherwise it might never catch up with a busy queue. */
    uint64_t slow_steps =
        findings->verifying ? 0 : lmdb_store_usage(scrubber->store).used_bytes / STEP_BYTES + 1;
    struct broker_scrub scrub = {0};
    uint32_t damaged = 0;
    for (uint64_t steps = 0; !scrub.finished; steps++) {
        if (!sleep_unless_stopped(scrubber,
                                  steps < slow_steps ? ROUTINE_PAUSE_MS : VERIFY_PAUSE_MS))
            return false;
        if (!step(scrubber->store, &scrub, &findings->problem)) {
            findings->failed_passes++;
            return true;
        }
        if (!scrub.block_damaged)
            continue;
        if (++damaged <= LOGGED_BLOCKS)
            log_block(scrubber, &scrub);
        findings->damaged_blocks++;
        publish(scrubber, findings);
    }
    findings->sound_passes++;
    if (damaged || findings->verifying)
        log_event(damaged ? NODE_WARNING : NODE_INFO, "verified the store: %u damaged blocks",
                  damaged);
    return true;
}

static void *scrub_for_ever(void *argument)
{
    struct scrubber *scrubber = argument;
    pthread_setname_np(pthread_self(), "store-scrubber");
    struct scrub_findings findings = scrubber_findings(scrubber);
    /* The first wait is random, so that replicas do not scrub at the same time, and so that a node
     * that restarts more often than the interval is still scrubbed now and then. */
    uint64_t wait_ms = findings.verifying ? 0 : system_random() % scrubber->interval_ms;
    while (sleep_unless_stopped(scrubber, wait_ms) && run_pass(scrubber, &findings)) {
        lmdb_store_release_pages(scrubber->store);
        findings.verifying = false;
        publish(scrubber, &findings);
        wait_ms = scrubber->interval_ms;
    }
    return NULL;
}

struct scrubber *scrubber_start(struct lmdb_store *store, bool verify, uint64_t interval_ms,
                                bool standalone, int wake)
{
    struct scrubber *scrubber = NEW(struct scrubber);
    *scrubber = (struct scrubber){
        .store = store,
        .interval_ms = interval_ms,
        .standalone = standalone,
        .wake = wake,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .findings.verifying = verify,
    };
    sem_init(&scrubber->stop, 0, 0);
    INVARIANT(pthread_create(&scrubber->thread, NULL, scrub_for_ever, scrubber) == 0);
    return scrubber;
}

void scrubber_stop(struct scrubber *scrubber)
{
    sem_post(&scrubber->stop);
    pthread_join(scrubber->thread, NULL);
    free(scrubber);
}

struct scrub_findings scrubber_findings(struct scrubber *scrubber)
{
    pthread_mutex_lock(&scrubber->lock);
    struct scrub_findings findings = scrubber->findings;
    pthread_mutex_unlock(&scrubber->lock);
    return findings;
}
