/* shardq ring simulate: reads a scenario, and prints what ring/simulation.h finds for the ring at
 * each number of vnodes, and for each other scheme. */
#include "base/timing.h"
#include "cli/commands/commands.h"
#include "cli/commands/ring.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/table.h"
#include "ring/simulation.h"

#include <time.h>

typedef VECTOR(uint32_t) number_list;

struct scheme_result {
    enum scheme scheme;
    uint32_t vnodes;
    struct simulation found;
};

struct comparison {
    struct scenario scenario;
    number_list weights;
    number_list vnodes;
    double stored_bytes; /* the backlog, times the replicas */
    VECTOR(struct scheme_result) rows;
};

/* ---- Running */

/* Processor time, so that a busy machine does not lower the rates. */
static double thread_seconds(void)
{
    return (double)clock_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_SECOND;
}

static bool read_list(const struct invocation *call, const char *name, uint64_t most,
                      number_list *list)
{
    const struct option_spec item = {name, OPTION_NUMBER, .least = 1, .most = most};
    char *text = memory_must(strdup(option_text(call, name)));
    bool valid = true;
    for (char *rest = text; rest && valid;) {
        uint64_t number = 0;
        valid = option_check(&item, phrase("each of --%s", name).text, strsep(&rest, ","), &number);
        VECTOR_PUSH(list, (uint32_t)number);
    }
    free(text);
    return valid;
}

static bool comparison_read(struct comparison *comparison, const struct invocation *call)
{
    if (!read_list(call, "weights", SNAPSHOT_MAX_WEIGHT, &comparison->weights) ||
        !read_list(call, "vnodes", SNAPSHOT_MAX_VNODES, &comparison->vnodes))
        return false;
    comparison->scenario = (struct scenario){.nodes = option_number(call, "nodes"),
                                             .zones = option_number(call, "zones"),
                                             .weights = comparison->weights.items,
                                             .weight_count = comparison->weights.count,
                                             .shards = option_number(call, "shards"),
                                             .replicas = option_number(call, "replicas"),
                                             .seed = option_number(call, "seed"),
                                             .messages = option_number(call, "messages"),
                                             .batch = option_number(call, "batch"),
                                             .seconds = thread_seconds};
    comparison->stored_bytes =
        (double)option_number(call, "backlog") * comparison->scenario.replicas;
    return read_hash("--hash", option_text(call, "hash"), &comparison->scenario.hash);
}

static bool comparison_run(struct comparison *comparison)
{
    VECTOR_EACH (vnodes, &comparison->vnodes)
        VECTOR_PUSH(&comparison->rows,
                    (struct scheme_result){.scheme = SCHEME_RING, .vnodes = *vnodes});
    for (enum scheme scheme = SCHEME_RING + 1; scheme < SCHEME_COUNT; scheme++)
        VECTOR_PUSH(&comparison->rows, (struct scheme_result){.scheme = scheme, .vnodes = 1});

    VECTOR_EACH (row, &comparison->rows) {
        comparison->scenario.vnodes = row->vnodes;
        const char *error = simulation_run(&comparison->scenario, row->scheme, &row->found);
        if (error) {
            report("cannot simulate that cluster: %s", error);
            return false;
        }
    }
    return true;
}

static uint64_t bytes_of(const struct comparison *comparison, double fraction)
{
    return (uint64_t)(comparison->stored_bytes * fraction + 0.5);
}

/* ---- For scripts */

static json_t *skew_json(struct simulated_skew skew)
{
    return json_pack("{sf sf}", "max_over_mean", skew.max_over_mean, "cv", skew.variation);
}

static json_t *movement_json(const struct comparison *comparison, struct movement movement)
{
    return json_pack("{sf sf sf sI}", "copies", movement.copies, "first_replicas", movement.firsts,
                     "fair_share", movement.fair, "bytes",
                     (json_int_t)bytes_of(comparison, movement.copies));
}

static json_t *row_json(const struct comparison *comparison, const struct scheme_result *row)
{
    const struct simulation *found = &row->found;
    json_t *object = json_pack("{ss si}", "scheme", scheme_name(row->scheme),
                               "shards_sharing_a_zone", (int)found->zone_shortfall);
    json_set_text(object, "hash", ring_hash_name(comparison->scenario.hash));
    json_object_set_new(object, "keys", skew_json(found->keys));
    json_object_set_new(object, "bytes", skew_json(found->bytes));
    json_object_set_new(object, "requests", skew_json(found->requests));
    json_object_set_new(object, "brokers_per_batch", json_real(found->brokers_per_batch));
    json_set_number(object, "fullest_bytes", bytes_of(comparison, found->fullest));
    json_object_set_new(object, "join", movement_json(comparison, found->join));
    json_object_set_new(object, "loss",
                        found->can_lose ? movement_json(comparison, found->loss) : json_null());
    json_set_number(object, "lookups_per_second", (uint64_t)found->lookups_per_second);
    if (row->scheme == SCHEME_RING) {
        json_set_number(object, "vnodes", row->vnodes);
        json_set_number(object, "snapshot_bytes", found->snapshot_bytes);
        json_set_number(object, "table_bytes", found->table_bytes);
        json_set_number(object, "table_lookups_per_second",
                        (uint64_t)found->table_lookups_per_second);
    }
    return object;
}

/* ---- For people */

static struct phrase row_label(const struct scheme_result *row)
{
    return row->scheme == SCHEME_RING ? phrase("ring, %u vnodes", row->vnodes)
                                      : phrase("%s", scheme_name(row->scheme));
}

static struct phrase skew_cell(struct simulated_skew skew)
{
    return phrase("%.2f (%.1f%%)", skew.max_over_mean, 100 * skew.variation);
}

static void print_balance(const struct comparison *comparison)
{
    puts("\nLoad against weight: max/mean (coefficient of variation)");
    struct table table = {0};
    table_row(&table, "SCHEME\tKEYS\tBYTES\tREQUESTS\tFULLEST NODE\tSHARDS SHARING A ZONE");
    VECTOR_EACH (row, &comparison->rows)
        table_row(
            &table, "%s\t%s\t%s\t%s\t%s\t%u", row_label(row).text, skew_cell(row->found.keys).text,
            skew_cell(row->found.bytes).text, skew_cell(row->found.requests).text,
            format_size(bytes_of(comparison, row->found.fullest)).text, row->found.zone_shortfall);
    table_print(&table);
    printf("A batch of %u messages goes to %.1f nodes.\n", comparison->scenario.batch,
           comparison->rows.items->found.brokers_per_batch);
}

static void print_movement(const struct comparison *comparison, bool joining)
{
    struct table table = {0};
    table_row(&table, "SCHEME\tFIRST REPLICAS MOVED\tCOPIES MOVED\tBYTES MOVED");
    struct movement moved = {0};
    VECTOR_EACH (row, &comparison->rows) {
        moved = joining ? row->found.join : row->found.loss;
        table_row(&table, "%s\t%.2f%%\t%.2f%%\t%s", row_label(row).text, 100 * moved.firsts,
                  100 * moved.copies, format_size(bytes_of(comparison, moved.copies)).text);
    }
    printf("\nA node with %.2f%% of the weight %s\n", 100 * moved.fair,
           joining ? "joins" : "is lost");
    table_print(&table);
}

static void print_costs(const struct comparison *comparison)
{
    puts("\nLook-ups a second on one core, worked out afresh and from a snapshot's table");
    struct table table = {0};
    table_row(&table, "SCHEME\tAFRESH\tFROM THE TABLE\tSNAPSHOT SIZE\tTABLE SIZE");
    VECTOR_EACH (row, &comparison->rows) {
        const struct simulation *found = &row->found;
        struct phrase snapshot =
            phrase("%.0f M\t%s\t%s", found->table_lookups_per_second / 1e6,
                   format_size(found->snapshot_bytes).text, format_size(found->table_bytes).text);
        table_row(&table, "%s\t%.2f M\t%s", row_label(row).text, found->lookups_per_second / 1e6,
                  row->scheme == SCHEME_RING ? snapshot.text : "-\t-\t-");
    }
    table_print(&table);
}

static void print_comparison(const struct comparison *comparison)
{
    const struct scenario *scenario = &comparison->scenario;
    printf("Simulated: %u nodes, %u zones, %u shards, %u replicas, a backlog of %s\n",
           scenario->nodes,
           scenario->zones && scenario->zones < scenario->nodes ? scenario->zones : scenario->nodes,
           scenario->shards, scenario->replicas,
           format_size(bytes_of(comparison, 1.0 / scenario->replicas)).text);
    print_balance(comparison);
    print_movement(comparison, true);
    if (comparison->rows.items->found.can_lose)
        print_movement(comparison, false);
    else
        puts("\nIf a node is lost, there is no other to take its copies.");
    print_costs(comparison);
}

static enum exit_status run_simulate(const struct invocation *call)
{
    struct comparison comparison = {0};
    bool done = comparison_read(&comparison, call) && comparison_run(&comparison);
    if (done && option_switch(call, "json")) {
        VECTOR_EACH (row, &comparison.rows)
            print_json(row_json(&comparison, row));
    } else if (done) {
        print_comparison(&comparison);
    }
    VECTOR_FREE(&comparison.weights);
    VECTOR_FREE(&comparison.vnodes);
    VECTOR_FREE(&comparison.rows);
    return done ? EXIT_DONE : EXIT_USAGE;
}

static const struct option_spec options[] = {
    {"nodes", OPTION_NUMBER, .help = "brokers", "6", 1, SNAPSHOT_MAX_MEMBERS - 1},
    {"zones", OPTION_NUMBER, .help = "zones, dealt to the nodes in turn; 0 gives each its own", "0",
     0, SNAPSHOT_MAX_MEMBERS},
    {"weights", OPTION_TEXT, "N[,N...]", .help = "weights, dealt to the nodes in turn", "1", 0, 0},
    {"shards", OPTION_NUMBER, .help = "shards", "4096", 1, SNAPSHOT_MAX_SHARDS},
    {"replicas", OPTION_NUMBER, .help = "copies of each shard", "3", 1, SNAPSHOT_MAX_REPLICAS},
    {"vnodes", OPTION_TEXT, "V[,V...]",
     .help = "tokens for each unit of weight; several to compare", "256", 0, 0},
    {"backlog", OPTION_SIZE, .help = "what the queues hold, before replication", "1024GiB", 1,
     (uint64_t)1 << 60},
    {"messages", OPTION_NUMBER, .help = "messages placed, of 64 B to 64 KiB", "1000000", 1,
     100000000},
    {"batch", OPTION_NUMBER, .help = "messages sent at once", "100", 1, LIMIT_BATCH_MESSAGES},
    {"hash", OPTION_TEXT, "NAME", .help = RING_HASH_NAMES, "xxh3-64", 0, 0},
    {"seed", OPTION_NUMBER, .help = "of the hash and of the messages' sizes", "0", 0, 0},
    {0},
};

const struct command ring_simulate_command = {
    .name = "ring simulate",
    .summary = "Plan a cluster's capacity, without a server",
    .details = "Shows how evenly the ring loads the nodes and what a join or a loss moves, beside\n"
               "modulo, rendezvous and jump hashing. Only the look-up rates vary from run to run.",
    .example = "shardq ring simulate --nodes 120 --zones 3 --backlog 24TiB --vnodes 64,256",
    .options = options,
    .run = run_simulate,
};
