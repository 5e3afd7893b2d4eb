#include "tests/sim/metadata_store.h"

#include "proto/metadata.pb-c.h"
#include "proto/metadata_keys.h"
#include "tests/sim/faults.h"
#include "tests/sim/machine.h"
#include "tests/sim/observer.h"

enum {
    TIMEOUT_US = 600000,
    LATEST_SWAP_US = 1500000,
};

/* Items that own their keys and values. */
typedef VECTOR(struct metadata_item) items;

struct metadata_store {
    items records;
    uint64_t revision;
    uint64_t cut_off_until_us[MAX_MACHINES];
};

/* A request on its way there, or a result or a watch's hint on its way back. */
struct letter {
    int host;
    uint64_t life; /* of the process that awaits the answer */
    bool answered; /* already, with METADATA_UNKNOWN */
    struct metadata_request request;
    struct metadata_result result;
    items checks, writes, found;
};

static void add_copy(items *list, const struct metadata_item *item)
{
    struct slice value = {memory_copy(item->value.data, item->value.size), item->value.size};
    VECTOR_PUSH(list,
                (struct metadata_item){memory_must(strdup(item->key)), value, item->revision});
}

static void free_item(struct metadata_item *item)
{
    free((void *)item->key);
    free((void *)item->value.data);
}

static void free_items(items *list)
{
    VECTOR_EACH (item, list)
        free_item(item);
    VECTOR_FREE(list);
}

static void free_letter(void *payload)
{
    struct letter *letter = payload;
    free_items(&letter->checks);
    free_items(&letter->writes);
    free_items(&letter->found);
    free(letter);
}

static struct event carrying(struct letter *letter,
                             void (*run)(struct world *, const struct event *))
{
    return (struct event){.run = run, .payload = letter, .discard = free_letter};
}

static void found_in_first_format(struct world *world)
{
    Wire__ClusterRecord record = WIRE__CLUSTER_RECORD__INIT;
    record.format = FORMAT_FIRST;
    record.id = 1;
    record.shards = world->shape.shards;
    record.replicas = world->shape.replicas;
    record.vnodes = world->shape.vnodes;
    uint8_t bytes[64];
    struct slice value = {bytes, wire__cluster_record__pack(&record, bytes)};
    add_copy(&world->metadata->records, &(struct metadata_item){KEY_OF_CLUSTER.text, value, 1});
}

void metadata_store_create(struct world *world)
{
    world->metadata = NEW(struct metadata_store);
    world->metadata->revision = 1;
    if (world->shape.upgrades)
        found_in_first_format(world);
}

void metadata_store_destroy(struct world *world)
{
    free_items(&world->metadata->records);
    free(world->metadata);
}

static struct metadata_item *find(const struct metadata_store *store, const char *key)
{
    VECTOR_EACH (record, &store->records)
        if (strcmp(record->key, key) == 0)
            return record;
    return NULL;
}

static bool cut_off(const struct world *world, int host)
{
    return world->now_us < world->metadata->cut_off_until_us[host];
}

static uint64_t latency(struct world *world)
{
    return world_latency(world, world->shape.metadata_us);
}

static void hint_arrives(struct world *world, const struct event *event)
{
    struct letter *letter = event->payload;
    machine_metadata_changed(world->machines[letter->host], letter->found.items);
    free_letter(letter);
}

static void tell_watchers(struct world *world, const struct metadata_item *record)
{
    for (int host = 0; host < MAX_MACHINES; host++) {
        bool lost = world_faulty(world) && world_chance(world, world->shape.lost_watch_permille);
        if (lost || cut_off(world, host) || !world->machines[host]->node)
            continue;
        uint64_t delay_us = 0;
        do {
            struct letter *letter = NEW(struct letter);
            letter->host = host;
            add_copy(&letter->found, record);
            world_send(world, HOST_METADATA, host, delay_us + latency(world),
                       carrying(letter, hint_arrives));
            delay_us = world_between(world, 0, LATEST_SWAP_US);
        } while (world_faulty(world) && world_chance(world, 50));
    }
}

static void write_record(struct world *world, int host, struct metadata_item item)
{
    struct metadata_store *store = world->metadata;
    struct metadata_item *old = find(store, item.key);
    item.revision = store->revision;
    world_record(world, item.value);
    observer_metadata_written(world, host, &item, old ? old->value : (struct slice){0});
    if (old) {
        free_item(old);
        VECTOR_REMOVE(&store->records, old - store->records.items, 1);
    }
    if (item.value.size) {
        add_copy(&store->records, &item);
        tell_watchers(world, &item);
    }
}

static bool swap(struct world *world, const struct letter *letter)
{
    VECTOR_EACH (check, &letter->checks) {
        const struct metadata_item *record = find(world->metadata, check->key);
        if (check->revision != (record ? record->revision : 0)) {
            TRACE(world, "%s loses a swap on %s", world->hosts[letter->host].name, check->key);
            world->counters->swap_conflicts++;
            return false;
        }
    }
    world->metadata->revision += letter->writes.count > 0;
    VECTOR_EACH (item, &letter->writes)
        write_record(world, letter->host, *item);
    world->counters->swaps++;
    faults_ambush(world, letter->host);
    return true;
}

static void execute(struct world *world, struct letter *letter)
{
    const struct metadata_store *store = world->metadata;
    if (letter->request.op == METADATA_LIST) {
        VECTOR_EACH (record, &store->records)
            if (record->revision > letter->request.after_revision)
                add_copy(&letter->found, record);
    } else if (letter->request.op == METADATA_GET || !swap(world, letter)) {
        if (letter->request.op == METADATA_SWAP)
            letter->result.outcome = METADATA_CONFLICT;
        VECTOR_EACH (check, &letter->checks) {
            const struct metadata_item *record = find(store, check->key);
            if (record)
                add_copy(&letter->found, record);
        }
    }
    letter->result.revision = store->revision;
    letter->result.items = letter->found.items;
    letter->result.item_count = letter->found.count;
}

static void result_arrives(struct world *world, const struct event *event)
{
    struct letter *letter = event->payload;
    if (letter->result.outcome == METADATA_UNKNOWN)
        TRACE(world, "%s gets no answer to metadata request %lu", world->hosts[letter->host].name,
              letter->result.ticket);
    machine_metadata_done(world->machines[letter->host], &letter->result);
    free_letter(letter);
}

static void request_arrives(struct world *world, const struct event *event)
{
    struct letter *letter = event->payload;
    execute(world, letter);
    if (letter->answered || letter->life != world->hosts[letter->host].life)
        free_letter(letter);
    else
        world_send(world, HOST_METADATA, letter->host, latency(world),
                   carrying(letter, result_arrives));
}

/* Answers METADATA_UNKNOWN, and decides what becomes of the request itself. */
static void leave_in_doubt(struct world *world, struct letter *letter)
{
    struct letter *answer = NEW(struct letter);
    answer->host = letter->host;
    answer->result = (struct metadata_result){
        .ticket = letter->request.ticket, .outcome = METADATA_UNKNOWN, .error = "timed out"};
    uint64_t timeout_us = world_chance(world, 700) ? latency(world) : TIMEOUT_US;
    world_send(world, HOST_METADATA, letter->host, timeout_us, carrying(answer, result_arrives));

    letter->answered = true;
    bool is_swap = letter->request.op == METADATA_SWAP;
    if (!is_swap || world_chance(world, cut_off(world, letter->host) ? 900 : 330)) {
        world->counters->unknown_swaps_dropped += is_swap;
        free_letter(letter);
    } else if (world_chance(world, 500)) {
        world->counters->unknown_swaps_applied++;
        world_after(world, 0, carrying(letter, request_arrives));
    } else {
        world->counters->unknown_swaps_applied_late++;
        uint64_t late_us = world_between(world, 1, ONE_OF(world, 20000, LATEST_SWAP_US));
        world_after(world, timeout_us + late_us, carrying(letter, request_arrives));
    }
}

static void check_limits(struct world *world, const struct metadata_request *request)
{
    REQUIRE(world,
            request->check_count <= METADATA_MAX_ITEMS &&
                request->write_count <= METADATA_MAX_ITEMS,
            "a metadata request has too many items");
    for (size_t i = 0; i < request->write_count; i++) {
        const char *key = request->writes[i].key;
        REQUIRE(world, strlen(key) <= METADATA_MAX_KEY_BYTES, "the key %s is too long", key);
        for (size_t j = 0; j < i; j++)
            REQUIRE(world, strcmp(key, request->writes[j].key), "one swap writes %s twice", key);
    }
}

void metadata_store_submit(struct world *world, int host, const struct metadata_request *request)
{
    check_limits(world, request);
    struct letter *letter = NEW(struct letter);
    letter->host = host;
    letter->life = world->hosts[host].life;
    letter->request = (struct metadata_request){
        .ticket = request->ticket, .op = request->op, .after_revision = request->after_revision};
    letter->result.ticket = request->ticket;
    for (size_t i = 0; i < request->check_count; i++)
        add_copy(&letter->checks, &request->checks[i]);
    for (size_t i = 0; i < request->write_count; i++)
        add_copy(&letter->writes, &request->writes[i]);

    if (cut_off(world, host) ||
        (world_faulty(world) && world_chance(world, world->shape.unknown_swap_permille)))
        leave_in_doubt(world, letter);
    else
        world_after(world, latency(world), carrying(letter, request_arrives));
}

void metadata_store_cut_off(struct world *world, int host, uint64_t duration_us)
{
    world->metadata->cut_off_until_us[host] = world->now_us + duration_us;
}
