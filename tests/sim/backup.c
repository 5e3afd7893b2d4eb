#include "tests/sim/backup.h"

#include "tests/sim/consumer.h"
#include "tests/sim/export_model.h"
#include "tests/sim/network.h"

enum {
    ARCHIVE_ID = 0xbac,
    EXPORT_TIMEOUT_MS = 25000,
    RETRY_US = 100000,
    MOST_TAKEN = 16,
    MOST_PEEKED = 1000,
};

/* In their order. Those marked run for each partition before the next begins. */
enum stage {
    STAGE_BEGIN,
    STAGE_CUT,
    STAGE_LOOK_UP,
    STAGE_READ, /* each partition */
    STAGE_END,
    STAGE_CREATE,
    STAGE_FILL, /* each partition */
    STAGE_FINISH,
    STAGE_REPEAT_ID, /* each partition */
    STAGE_PEEK,      /* each partition */
    STAGE_DRAIN,     /* each partition */
    STAGE_DESCRIBE,
    STAGE_DONE,
};

struct backup {
    struct caller caller;
    struct client *client;
    struct queue_model *queue;

    enum stage stage;
    uint32_t partition;
    size_t position; /* the part that is being imported, or the group that is being read */
    Wire__ExportCursor *cursor;

    struct arena arena; /* what is kept of answers */
    Wire__Queue *record;
    VECTOR(Wire__Part *) parts[MODEL_PARTITIONS];
    struct export_model exports[MODEL_PARTITIONS];
};

static void *keep(struct backup *backup, const ProtobufCMessage *message)
{
    struct frame *frame = memory_must(frame_encode(message));
    struct slice encoded = network_message_of(frame);
    void *copy = arena_decode(&backup->arena, message->descriptor, encoded.data, encoded.size);
    free(frame);
    return memory_must(copy);
}

static bool goes_by_partition(enum stage stage)
{
    return stage == STAGE_READ || stage == STAGE_FILL || stage == STAGE_REPEAT_ID ||
           stage == STAGE_PEEK || stage == STAGE_DRAIN;
}

static void advance(struct backup *backup)
{
    backup->position = 0;
    backup->cursor = NULL;
    if (goes_by_partition(backup->stage) &&
        ++backup->partition < backup->queue->settings.partitions)
        return;
    backup->partition = 0;
    backup->stage++;
}

/* The last seq_id of the partition whose dedup id the imported queue must know, or 0. */
static uint64_t seq_to_repeat(const struct world *world, const struct backup *backup)
{
    const struct export_model *export = &backup->exports[backup->partition];
    if (world->shape.wrong_clocks || world_has(world, FEATURE_SHORT_DEDUP_WINDOW))
        return 0;
    uint64_t seq = export->slots.count;
    while (seq &&
           !(export->slots.items[seq - 1].has_dedup_id && export->slots.items[seq - 1].message))
        seq--;
    return seq;
}

/* ---- Requests */

static void start(struct backup *backup, const Wire__Request *request)
{
    client_start(backup->client, &backup->caller, request,
                 backup->stage < STAGE_CREATE ? backup->queue->name : IMPORTED_QUEUE,
                 goes_by_partition(backup->stage) ? backup->partition : ANY_PARTITION);
}

static void start_export_step(struct world *world, struct backup *backup)
{
    static const Wire__Export__Step steps[] = {[STAGE_BEGIN] = WIRE__EXPORT__STEP__BEGIN,
                                               [STAGE_CUT] = WIRE__EXPORT__STEP__CUT,
                                               [STAGE_READ] = WIRE__EXPORT__STEP__READ,
                                               [STAGE_END] = WIRE__EXPORT__STEP__END};
    Wire__Export export = WIRE__EXPORT__INIT;
    export.step = steps[backup->stage];
    export.id = ARCHIVE_ID;
    export.patience_ms = EXPORT_TIMEOUT_MS;
    export.cursor = backup->cursor;
    /* A cut that is refused for want of room may have been made in the other partition. */
    for (uint32_t i = 0; i < MODEL_PARTITIONS && backup->stage == STAGE_CUT; i++)
        if (!backup->exports[i].cut.tick)
            backup->exports[i].cut = model_ask(world, &backup->queue->partitions[i], 0);
    start(backup, &REQUEST(EXPORT_PARTITION, export_partition, &export));
}

static void start_lookup(struct world *world, struct backup *backup)
{
    (void)world;
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of_text(backup->queue->name);
    start(backup, &REQUEST(LOOKUP, lookup, &lookup));
}

static void start_import_queue(struct world *world, struct backup *backup)
{
    (void)world;
    Wire__ImportQueue import = WIRE__IMPORT_QUEUE__INIT;
    import.queue = backup->record;
    import.finish = backup->stage == STAGE_FINISH;
    start(backup, &REQUEST(IMPORT_QUEUE, import_queue, &import));
}

static void start_import_part(struct world *world, struct backup *backup)
{
    (void)world;
    Wire__Import import = WIRE__IMPORT__INIT;
    import.archive = ARCHIVE_ID;
    import.number = backup->position + 1;
    import.part = backup->parts[backup->partition].items[backup->position];
    start(backup, &REQUEST(IMPORT_PARTITION, import_partition, &import));
}

static void start_repeat(struct world *world, struct backup *backup)
{
    const struct export_model *export = &backup->exports[backup->partition];
    const char *id = export->slots.items[seq_to_repeat(world, backup) - 1].message->dedup_id;
    uint32_t size = (uint32_t)strlen(id);
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.n_body_sizes = batch.n_dedup_id_sizes = 1;
    batch.body_sizes = batch.dedup_id_sizes = &size;
    batch.bodies = batch.dedup_ids = binary_of_text(id);
    start(backup, &REQUEST(ENQUEUE, enqueue, &batch));
}

static void start_peek(struct world *world, struct backup *backup)
{
    (void)world;
    Wire__Peek peek = WIRE__PEEK__INIT;
    peek.max_count = MOST_PEEKED;
    Wire__Request request = REQUEST(PEEK, peek, &peek);
    request.group = binary_of_text(model_group_name((uint32_t)backup->position));
    start(backup, &request);
}

static void start_take(struct world *world, struct backup *backup)
{
    (void)world;
    Wire__Take take = WIRE__TAKE__INIT;
    take.max_count = MOST_TAKEN;
    Wire__Request request = REQUEST(TAKE, take, &take);
    request.group = binary_of_text(backup->position ? SECOND_GROUP : "");
    start(backup, &request);
}

static void start_describe(struct world *world, struct backup *backup)
{
    (void)world;
    Wire__Empty empty = WIRE__EMPTY__INIT;
    start(backup, &REQUEST(DESCRIBE, describe, &empty));
}

/* ---- Answers. Each returns whether its stage is over, for the partition at hand. */

static bool was_cut(struct world *world, struct backup *backup, const struct client_answer *answer)
{
    for (; answer; answer = answer->next) {
        backup->exports[answer->partition].cut.answered_tick = world_tick(world);
        backup->exports[answer->partition].count = answer->response->count;
    }
    return true;
}

/* The copy gets no setting that would keep a message from being dequeued, or stored after that. */
static bool looked_up(struct world *world, struct backup *backup,
                      const struct client_answer *answer)
{
    (void)world;
    Wire__Queue *record = backup->record = keep(backup, &answer->response->queue->base);
    record->name = binary_of_text(IMPORTED_QUEUE);
    record->archive = ARCHIVE_ID;
    record->n_routes = 0;
    record->settings->paused = false;
    for (size_t i = 0; i < record->n_groups; i++)
        record->groups[i]->paused = false;
    record->settings->ttl_ms = record->settings->retain_ms = 0;
    record->settings->max_deliveries = 0;
    record->settings->dead_letter.len = 0;
    return true;
}

static bool was_read(struct world *world, struct backup *backup, const struct client_answer *answer)
{
    Wire__Exported *exported = keep(backup, &answer->response->exported->base);
    export_model_add(world, &backup->exports[backup->partition], exported->part);
    VECTOR_PUSH(&backup->parts[backup->partition], exported->part);
    backup->cursor = exported->next;
    return exported->part->kind_case == WIRE__PART__KIND_END;
}

static bool was_filled(struct world *world, struct backup *backup,
                       const struct client_answer *answer)
{
    backup->position++;
    REQUIRE(world, answer->response->count == backup->position,
            "an import has %lu parts after it was sent %zu", answer->response->count,
            backup->position);
    return backup->position == backup->parts[backup->partition].count;
}

static bool repeated(struct world *world, struct backup *backup, const struct client_answer *answer)
{
    const Wire__Enqueued *enqueued = answer->response->enqueued;
    REQUIRE(world,
            enqueued->n_duplicate_seqs == 1 &&
                enqueued->duplicate_seqs[0] == seq_to_repeat(world, backup),
            "an import has lost a dedup id");
    return true;
}

static bool peeked(struct world *world, struct backup *backup, const struct client_answer *answer)
{
    export_model_peeked(world, &backup->exports[backup->partition], (uint32_t)backup->position,
                        answer->response->messages);
    return ++backup->position == backup->queue->group_count;
}

static bool was_taken(struct world *world, struct backup *backup,
                      const struct client_answer *answer)
{
    struct export_model *export = &backup->exports[backup->partition];
    uint32_t group = (uint32_t)backup->position;
    if (answer)
        export_model_taken(world, export, group, answer->response->messages);
    else if (export_model_drained(export, group))
        backup->position++;
    return backup->position == backup->queue->group_count;
}

static bool described(struct world *world, struct backup *backup,
                      const struct client_answer *answer)
{
    for (; answer; answer = answer->next) {
        const Wire__PartitionState *state = answer->response->partition;
        REQUIRE(world, state->tail == backup->exports[answer->partition].slots.count,
                "an imported partition has another tail than its export");
        for (size_t i = 0; i < state->n_groups; i++)
            REQUIRE(world, !state->groups[i]->depth,
                    "an imported partition has more messages than its export");
    }
    world->counters->backups++;
    return true;
}

/* ---- From stage to stage */

static const struct {
    void (*start)(struct world *world, struct backup *backup);
    bool (*answered)(struct world *world, struct backup *backup,
                     const struct client_answer *answer);
} stages[STAGE_DONE] = {
    [STAGE_BEGIN] = {start_export_step, NULL},      [STAGE_CUT] = {start_export_step, was_cut},
    [STAGE_LOOK_UP] = {start_lookup, looked_up},    [STAGE_READ] = {start_export_step, was_read},
    [STAGE_END] = {start_export_step, NULL},        [STAGE_CREATE] = {start_import_queue, NULL},
    [STAGE_FILL] = {start_import_part, was_filled}, [STAGE_FINISH] = {start_import_queue, NULL},
    [STAGE_REPEAT_ID] = {start_repeat, repeated},   [STAGE_PEEK] = {start_peek, peeked},
    [STAGE_DRAIN] = {start_take, was_taken},        [STAGE_DESCRIBE] = {start_describe, described},
};

static void call_due(struct world *world, const struct event *event)
{
    struct backup *backup = event->subject;
    while (backup->stage == STAGE_REPEAT_ID && !seq_to_repeat(world, backup))
        advance(backup);
    if (backup->stage != STAGE_DONE)
        stages[backup->stage].start(world, backup);
}

static void call_finished(struct world *world, struct caller *caller,
                          const struct client_result *result)
{
    struct backup *backup = (struct backup *)caller;
    /* While the faults last it dawdles, so that takeovers and trims come between its steps. */
    uint64_t pause_us = world_faulty(world) ? ONE_OF(world, 0, 0, 0, 30, 300) * MS : 0;
    /* After a lost attempt, a client calls any refusal unknown. Every step is safe to repeat. */
    if (result->status == SHARDQ_FULL ||
        (result->status == SHARDQ_OUTCOME_UNKNOWN && strstr(result->error, " is full"))) {
        pause_us = RETRY_US;
    } else {
        REQUIRE_OK(world, result, "a backup's call");
        if (backup->stage == STAGE_DRAIN && !result->answers)
            pause_us = RETRY_US;
        if (!stages[backup->stage].answered ||
            stages[backup->stage].answered(world, backup, result->answers))
            advance(backup);
    }
    workload_after(world, pause_us, (struct event){.run = call_due, .subject = backup});
}

struct backup *backup_create(struct world *world, struct queue_model *queue)
{
    struct backup *backup = NEW(struct backup);
    backup->caller.finished = call_finished;
    backup->client = client_create(world, "backup");
    backup->queue = queue;
    workload_after(world, world_between(world, 0, world->shape.faults_ms * MS * 2 / 3),
                   (struct event){.run = call_due, .subject = backup});
    return backup;
}

void backup_destroy(struct backup *backup)
{
    client_destroy(backup->client);
    for (int i = 0; i < MODEL_PARTITIONS; i++) {
        VECTOR_FREE(&backup->parts[i]);
        VECTOR_FREE(&backup->exports[i].slots);
    }
    arena_free(&backup->arena);
    free(backup);
}

bool backup_done(const struct backup *backup)
{
    return backup->stage == STAGE_DONE;
}

void backup_audit(struct world *world, const struct backup *backup)
{
    for (uint32_t i = 0; i < backup->queue->settings.partitions; i++)
        export_model_audit(world, &backup->exports[i]);
}
