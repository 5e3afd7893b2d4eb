#include "tests/sim/disk.h"

#include "base/invariant.h"
#include "base/random.h"
#include "broker/record.h"
#include "tests/sim/copies.h"
#include "tests/sim/memory_store.h"
#include "tests/sim/observer.h"

#include <xxhash.h>

enum {
    SCRUB_STEP_BYTES = 2048,
    SCRUB_PAUSE_US = 700000,
    REPLACEMENT_POLL_US = 100000,
};

typedef VECTOR(struct broker_job *) jobs;

struct sim_disk {
    struct store_txn txn; /* the store's, but it keeps count of the messages' copies */
    struct machine *machine;
    struct world *world;
    struct memory_store *store;
    uint64_t store_id;

    struct memory_store *copy; /* of this store, or NULL */
    bool is_old_copy;

    uint64_t hung_until_us;
    jobs waiting, committing;
    uint64_t last_return_us;

    struct node_disk report;
    bool damaged;
    VECTOR(uint64_t) flipped; /* a hash of each item just after a bit was flipped in it */
    bool scrubbing;
    bool scrub_met_damage;
    struct broker_scrub scrub;
};

static struct store_txn *store_under(struct store_txn *txn)
{
    return &((struct sim_disk *)txn)->store->txn;
}

static void count_copies(const struct sim_disk *disk, struct slice value, int change)
{
    copies_count(disk->world, disk->machine->host, value, change);
}

static enum store_result find_ceiling(struct store_txn *txn, struct slice key,
                                      struct store_item *item)
{
    return store_under(txn)->ceiling(store_under(txn), key, item);
}

static enum store_result find_floor(struct store_txn *txn, struct slice key,
                                    struct store_item *item)
{
    return store_under(txn)->floor(store_under(txn), key, item);
}

static enum store_result find_beside(struct store_txn *txn, struct slice key, int places,
                                     struct store_item *item)
{
    return store_under(txn)->beside(store_under(txn), key, places, item);
}

static void uncount_item(struct store_txn *txn, struct slice key)
{
    struct store_item old;
    if (find_ceiling(txn, key, &old) == STORE_OK && slice_equal(old.key, key))
        count_copies((struct sim_disk *)txn, old.value, -1);
}

static enum store_result put_item(struct store_txn *txn, struct slice key, struct slice value)
{
    count_copies((struct sim_disk *)txn, value, 1);
    uncount_item(txn, key);
    return store_under(txn)->put(store_under(txn), key, value);
}

static enum store_result remove_item(struct store_txn *txn, struct slice key)
{
    uncount_item(txn, key);
    return store_under(txn)->remove(store_under(txn), key);
}

static void format(struct sim_disk *disk)
{
    disk->store = memory_store_create();
    disk->store_id = random_next(&disk->world->random) | 1;
    disk->damaged = disk->report.verifying = disk->is_old_copy = false;
    disk->flipped.count = 0;
    INVARIANT(broker_format(&disk->txn, disk->store_id));
}

struct sim_disk *disk_create(struct machine *machine)
{
    struct sim_disk *disk = NEW(struct sim_disk);
    disk->txn = (struct store_txn){.ceiling = find_ceiling,
                                   .floor = find_floor,
                                   .ceiling_key = find_ceiling,
                                   .beside = find_beside,
                                   .put = put_item,
                                   .remove = remove_item};
    disk->machine = machine;
    disk->world = machine->world;
    format(disk);
    return disk;
}

static void drop_jobs(jobs *list)
{
    VECTOR_EACH (job, list)
        broker_job_free(*job);
    VECTOR_FREE(list);
}

static void drop_copy(struct sim_disk *disk)
{
    if (disk->copy)
        memory_store_destroy(disk->copy);
    disk->copy = NULL;
}

void disk_destroy(struct sim_disk *disk)
{
    drop_jobs(&disk->waiting);
    drop_jobs(&disk->committing);
    memory_store_destroy(disk->store);
    drop_copy(disk);
    VECTOR_FREE(&disk->flipped);
    free(disk);
}

void disk_replace(struct sim_disk *disk)
{
    copies_forget_store(disk->world, disk->machine->host);
    memory_store_destroy(disk->store);
    drop_copy(disk);
    format(disk);
}

static void put_all(struct store_txn *to, const struct memory_store *from)
{
    VECTOR_EACH (item, &from->items)
        to->put(to, (struct slice){item->key, item->key_size},
                (struct slice){item->value, item->value_size});
}

void disk_take_copy(struct sim_disk *disk)
{
    drop_copy(disk);
    if (disk->damaged || disk->is_old_copy)
        return;
    disk->copy = memory_store_create();
    put_all(&disk->copy->txn, disk->store);
}

static uint64_t writes_of(struct memory_store *store)
{
    struct arena arena = {0};
    const Wire__BrokerRecord *head = record_head(&store->txn, &arena);
    uint64_t writes = head ? head->writes : 0;
    arena_free(&arena);
    return writes;
}

bool disk_has_outrun_copy(struct sim_disk *disk)
{
    return disk->copy && writes_of(disk->copy) < writes_of(disk->store);
}

void disk_restore_copy(struct sim_disk *disk)
{
    copies_forget_store(disk->world, disk->machine->host);
    memory_store_destroy(disk->store);
    disk->store = memory_store_create();
    put_all(&disk->txn, disk->copy);
    drop_copy(disk);
    disk->is_old_copy = true;
}

bool disk_is_old_copy(const struct sim_disk *disk)
{
    return disk->is_old_copy;
}

void disk_hang(struct sim_disk *disk, uint64_t until_us)
{
    disk->hung_until_us = greater(disk->hung_until_us, until_us);
}

static void report(struct sim_disk *disk)
{
    disk->report.stored_bytes = disk->store->bytes;
    if (disk->machine->node)
        machine_disk_changed(disk->machine, disk->report);
}

static void set_aside(struct sim_disk *disk)
{
    struct world *world = disk->world;
    REQUIRE(world, disk->flipped.count, "%s calls a sound store damaged",
            machine_name(disk->machine));
    TRACE(world, "%s sets its store aside", machine_name(disk->machine));
    world->counters->stores_set_aside++;
    machine_crash(disk->machine, false, world_between(world, MS, 50 * MS));
    disk_replace(disk);
}

static void schedule(struct sim_disk *disk, uint64_t delay_us, struct event event)
{
    event.subject = disk;
    world_send(disk->world, HOST_NONE, disk->machine->host, delay_us, event);
}

static uint64_t work_us(const struct sim_disk *disk, uint32_t usual_us)
{
    struct world *world = disk->world;
    return greater(disk->hung_until_us, world->now_us) - world->now_us +
           world_latency(world, usual_us);
}

static void replacement_due(struct world *world, const struct event *event)
{
    (void)world;
    struct sim_disk *disk = event->subject;
    if (node_may_replace_store(disk->machine->node))
        set_aside(disk);
    else
        schedule(disk, REPLACEMENT_POLL_US, *event);
}

static void condemn(struct sim_disk *disk)
{
    struct world *world = disk->world;
    REQUIRE(world, disk->flipped.count, "%s calls a sound store damaged",
            machine_name(disk->machine));
    if (disk->report.condemned)
        return;
    TRACE(world, "%s condemns its store", machine_name(disk->machine));
    world->counters->stores_condemned++;
    disk->damaged = disk->report.condemned = true;
    disk->report.verifying = false;
    report(disk);
    schedule(disk, REPLACEMENT_POLL_US, (struct event){.run = replacement_due});
}

static void discard_job(void *job)
{
    broker_job_free(job);
}

static void job_returns(struct world *world, const struct event *event)
{
    (void)world;
    struct sim_disk *disk = event->subject;
    struct broker_job *job = event->payload;
    if (job->store_damaged)
        condemn(disk);
    machine_disk_done(disk->machine, job);
}

static void return_job(struct sim_disk *disk, struct broker_job *job, uint64_t delay_us)
{
    schedule(disk, delay_us,
             (struct event){.run = job_returns, .payload = job, .discard = discard_job});
}

static void run_job(struct sim_disk *disk, struct broker_job *job)
{
    uint64_t writes = disk->store->writes;
    observer_job_begins(disk->world, disk->machine->host, job);
    broker_run(job, &disk->txn);
    REQUIRE(disk->world, job->writes || writes == disk->store->writes, "a reading job wrote");
    observer_job_ran(disk->world, disk->machine->host, job);
}

static void read_due(struct world *world, const struct event *event)
{
    run_job(event->subject, event->payload);
    return_job(event->subject, event->payload, world_latency(world, world->shape.disk_us / 8));
}

static void commit(struct sim_disk *disk)
{
    VECTOR_EACH (job, &disk->committing)
        run_job(disk, *job);
    disk->world->counters->commits++;
    copies_check_none_lost(disk->world);
}

static void commit_due(struct world *world, const struct event *event);

static void begin_commit(struct sim_disk *disk)
{
    if (disk->committing.count || !disk->waiting.count)
        return;
    jobs emptied = disk->committing;
    disk->committing = disk->waiting;
    disk->waiting = emptied;
    schedule(disk, work_us(disk, disk->world->shape.disk_us), (struct event){.run = commit_due});
}

static void commit_due(struct world *world, const struct event *event)
{
    struct sim_disk *disk = event->subject;
    commit(disk);
    uint64_t return_us = world->now_us + world_latency(world, world->shape.disk_us / 8);
    if (disk->last_return_us < return_us)
        disk->last_return_us = return_us;
    VECTOR_EACH (job, &disk->committing)
        return_job(disk, *job, disk->last_return_us - world->now_us);
    disk->committing.count = 0;
    disk->report.stored_bytes = disk->store->bytes;
    node_disk_changed(disk->machine->node, disk->report);
    begin_commit(disk);
}

void disk_submit(struct sim_disk *disk, struct broker_job *job)
{
    if (job->writes) {
        VECTOR_PUSH(&disk->waiting, job);
        begin_commit(disk);
    } else {
        schedule(disk, work_us(disk, disk->world->shape.disk_us / 8),
                 (struct event){.run = read_due, .payload = job, .discard = discard_job});
    }
}

static uint64_t hash_of(const struct memory_item *item)
{
    return XXH3_64bits_withSeed(item->value, item->value_size,
                                XXH3_64bits(item->key, item->key_size));
}

static bool is_flipped(const struct sim_disk *disk, const struct memory_item *item)
{
    VECTOR_EACH (hash, &disk->flipped)
        if (*hash == hash_of(item))
            return true;
    return false;
}

static void scrub_due(struct world *world, const struct event *event);

static void begin_scrub(struct sim_disk *disk, uint64_t delay_us)
{
    disk->scrub = (struct broker_scrub){0};
    disk->scrub_met_damage = false;
    if (!disk->scrubbing)
        schedule(disk, delay_us, (struct event){.run = scrub_due});
    disk->scrubbing = true;
}

static void scrub_due(struct world *world, const struct event *event)
{
    struct sim_disk *disk = event->subject;
    broker_scrub_step(&disk->scrub, &disk->txn, SCRUB_STEP_BYTES);
    if (disk->scrub.store_damaged || disk->report.condemned) {
        condemn(disk);
        return;
    }
    if (disk->scrub.block_damaged) {
        REQUIRE(world, disk->damaged, "%s calls a sound block damaged",
                machine_name(disk->machine));
        TRACE(world, "%s finds a damaged block: log %lx, seq %lu", machine_name(disk->machine),
              disk->scrub.log_id, disk->scrub.first_seq);
        world->counters->damaged_blocks_found++;
        disk->report.damage_found++;
        disk->scrub_met_damage = true;
        report(disk);
    }
    if (!disk->scrub.finished) {
        schedule(disk, world_latency(world, world->shape.disk_us), *event);
        return;
    }
    disk->scrubbing = disk->report.verifying = false;
    disk->damaged = disk->scrub_met_damage;
    VECTOR_EACH (item, &disk->store->items)
        REQUIRE(world, disk->damaged || !is_flipped(disk, item), "%s's scrub misses a flipped bit",
                machine_name(disk->machine));
    report(disk);
    if (disk->damaged)
        begin_scrub(disk, SCRUB_PAUSE_US);
}

static void identify_due(struct world *world, const struct event *event)
{
    struct sim_disk *disk = event->subject;
    uint64_t store_id = 0;
    if (broker_identify(&disk->txn, &store_id) != BROKER_KNOWN)
        set_aside(disk);
    else
        REQUIRE(world, store_id == disk->store_id, "a store has changed its id");
}

void disk_open(struct sim_disk *disk)
{
    disk->report.damage_found = 0;
    disk->report.condemned = false;
    schedule(disk, 0, (struct event){.run = identify_due});
    if (disk->report.verifying || disk->damaged)
        begin_scrub(disk, world_between(disk->world, 0, 100 * MS));
    report(disk);
}

void disk_close(struct sim_disk *disk, bool clean)
{
    struct counters *counters = disk->world->counters;
    if (disk->committing.count && (clean || world_chance(disk->world, 500))) {
        counters->commits_kept_in_crash += !clean;
        commit(disk);
    } else if (disk->committing.count) {
        counters->commits_lost_in_crash++;
    }
    drop_jobs(&disk->waiting);
    drop_jobs(&disk->committing);
    disk->report.verifying |= !clean;
    disk->scrubbing = false;
}

void disk_flip_bit(struct sim_disk *disk)
{
    struct world *world = disk->world;
    size_t index = world_between(world, 0, disk->store->items.count - 1);
    struct memory_item *item = &disk->store->items.items[index];
    if (is_flipped(disk, item))
        return;
    struct slice value = {item->value, item->value_size};
    bool in_key = world_chance(world, 300);
    size_t bit = world_between(world, 0, 8 * (in_key ? item->key_size : item->value_size) - 1);
    TRACE(world, "%s has bit %zu flipped in the %s of item %zu", machine_name(disk->machine), bit,
          in_key ? "key" : "value", index);
    ++*(in_key ? &world->counters->flipped_keys : &world->counters->flipped_values);

    count_copies(disk, value, -1);
    (in_key ? item->key : item->value)[bit / 8] ^= 1U << bit % 8;
    count_copies(disk, value, 1);
    copies_check_none_lost(world);

    disk->damaged = true;
    VECTOR_PUSH(&disk->flipped, hash_of(item));
    if (disk->machine->node)
        begin_scrub(disk, world_between(world, 0, SCRUB_PAUSE_US));
}

void disk_set_full(struct sim_disk *disk, bool full)
{
    TRACE(disk->world, "%s has %s", machine_name(disk->machine), full ? "a full disk" : "room");
    disk->report.full = full ? WIRE__FULLNESS__AT_MAX_DISK : WIRE__FULLNESS__ROOMY;
    report(disk);
}

uint64_t disk_store_id(const struct sim_disk *disk)
{
    return disk->store_id;
}

size_t disk_stored_bytes(const struct sim_disk *disk)
{
    return disk->store->bytes;
}

bool disk_damaged(const struct sim_disk *disk)
{
    return disk->damaged;
}
