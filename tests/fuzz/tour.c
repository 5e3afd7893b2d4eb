#include "tests/fuzz/tour.h"

#include "base/ranges.h"
#include "base/vector.h"
#include "proto/arena.h"
#include "proto/batch.h"
#include "proto/binary.h"

#include <stdio.h>

#define WIRE(type, ...)                                                           \
    {                                                                             \
        .base = PROTOBUF_C_MESSAGE_INIT(&wire__##type##__descriptor), __VA_ARGS__ \
    }
#define TEXT(text)                          \
    {                                       \
        sizeof(text) - 1, (uint8_t *)(text) \
    }
#define SIZES(field, ...) \
    .field = (uint32_t[]){__VA_ARGS__}, .n_##field = COUNT_OF(((uint32_t[]){__VA_ARGS__}))
#define CALL(tour, queue, OP, field, ...) \
    call(tour, queue,                     \
         (Wire__Request)WIRE(request, .op_case = WIRE__REQUEST__OP_##OP, .field = &__VA_ARGS__))
#define NOTHING (Wire__Empty) WIRE__EMPTY__INIT

enum {
    MAX_PIECE_NUMBER = 4096,
    CALLS_AFTER_LAST_PIECE = 8,
    MOST_CUT_PARTS = 5,
    MAX_FAILURES = 3, /* each may have taken the client's whole timeout */
};

struct tour {
    struct fuzz_rig *rig;
    bool seeding;
    VECTOR(struct piece) pieces;
    uint32_t last_number;
    uint32_t passed;
    unsigned calls_after;
    unsigned failures;
};

static struct slice pass(void *context, struct slice bytes)
{
    struct tour *tour = context;
    tour->passed++;
    if (tour->seeding)
        piece_seed(tour->passed, bytes);
    VECTOR_EACH (piece, &tour->pieces)
        if (piece->number == tour->passed)
            return piece->bytes;
    return bytes;
}

static bool over(const struct tour *tour)
{
    return tour->calls_after > CALLS_AFTER_LAST_PIECE || tour->failures > MAX_FAILURES;
}

/* Goes through every byte that the session has vouched for. */
static void read_messages(const Wire__Messages *messages)
{
    struct buffer copy = {0};
    struct batch_cursor cursor = {.batch = messages->batch};
    for (struct batch_row row; batch_next(&cursor, &row);) {
        buffer_append(&copy, row.body.data, row.body.size);
        buffer_append(&copy, row.key.data, row.key.size);
        buffer_append(&copy, row.headers.data, row.headers.size);
        buffer_append(&copy, &messages->seq_steps[cursor.index - 1], sizeof(uint64_t));
        buffer_append(&copy, &messages->time_steps[cursor.index - 1], sizeof(uint64_t));
    }
    buffer_free(&copy);
}

/* NULL unless the call has an answer. */
static const struct client_result *call(struct tour *tour, const char *queue, Wire__Request request)
{
    if (over(tour))
        return NULL;
    tour->calls_after += !tour->seeding && tour->passed >= tour->last_number;
    const struct client_result *result = rig_call(tour->rig, queue, request);
    tour->failures += result->status != SHARDQ_OK;
    if (tour->seeding && result->status != SHARDQ_OK)
        fprintf(stderr, "operation %d of the tour failed: %s\n", request.op_case, result->error);
    for (const struct client_answer *answer = result->answers; answer; answer = answer->next)
        if (answer->response->result_case == WIRE__RESPONSE__RESULT_MESSAGES)
            read_messages(answer->response->messages);
    return result->answers ? result : NULL;
}

static void enqueue(struct tour *tour)
{
    CALL(tour, "q", ENQUEUE, enqueue,
         (Wire__Batch)WIRE(batch, SIZES(body_sizes, 3, 3, 5, 4), .bodies = TEXT("onetwothreefour"),
                           SIZES(key_sizes, 1, 1, 1, 0), .keys = TEXT("aba"),
                           SIZES(dedup_id_sizes, 1, 0, 0, 0), .dedup_ids = TEXT("d"),
                           SIZES(header_counts, 0, 1, 0, 0), SIZES(header_sizes, 4, 5),
                           .headers = TEXT("namevalue"), SIZES(delays_ms, 0, 0, 0, 50)));
}

static void receive_and(struct tour *tour, Wire__Settle__Action action)
{
    const struct client_result *result =
        CALL(tour, "q", TAKE, take, (Wire__Take)WIRE(take, .max_count = 1, .lease = true));
    if (!result || !result->answers->response->messages->n_seq_steps)
        return;
    const Wire__Messages *messages = result->answers->response->messages;
    uint64_t seq = messages->seq_steps[0];
    uint64_t delivery = messages->delivery;
    Wire__Settle settle =
        WIRE(settle, .action = action, .group_id = messages->group_id, .n_seqs = 1, .seqs = &seq,
             .n_deliveries = 1, .deliveries = &delivery);
    call(tour, "q",
         (Wire__Request)WIRE(request, .op_case = WIRE__REQUEST__OP_SETTLE, .settle = &settle,
                             .partition = result->queue_id));
}

static void set_up(struct tour *tour)
{
    Wire__Settings settings =
        WIRE(settings, .max_deliveries = 1, .dead_letter = TEXT("dead"), .ttl_ms = 60000);
    CALL(tour, NULL, CREATE_QUEUE, create_queue,
         (Wire__PutQueue)WIRE(put_queue, .name = TEXT("q"), .settings = &settings,
                              SIZES(fields, 5, 6)));
    CALL(tour, "q", CREATE_GROUP, create_group,
         (Wire__ChangeGroup)WIRE(change_group, .queue = TEXT("q"), .group = TEXT("audit")));
    CALL(tour, "q", UPDATE_QUEUE, update_queue,
         (Wire__PutQueue)WIRE(put_queue, .name = TEXT("q"), .settings = &settings,
                              SIZES(fields, 8)));
}

static void work(struct tour *tour)
{
    enqueue(tour);
    enqueue(tour);
    CALL(tour, "q", AWAIT, await, (Wire__Await)WIRE(await, .wait_ms = 10));
    receive_and(tour, WIRE__SETTLE__ACTION__NACK);
    receive_and(tour, WIRE__SETTLE__ACTION__ACK);
    receive_and(tour, WIRE__SETTLE__ACTION__EXTEND);
    CALL(tour, "q", LIST_BLOCKED, list_blocked,
         (Wire__ListBlocked)WIRE(list_blocked, .max_count = 9));
    CALL(tour, "dead", PEEK, peek, (Wire__Peek)WIRE(peek, .max_count = 9));
    CALL(tour, "q", TAKE, take, (Wire__Take)WIRE(take, .max_count = 1, .wait_ms = 100));
    enqueue(tour);
}

/* The cut is made before the restart, so that it is loaded from the journal. */
static void export_step(struct tour *tour, Wire__Export__Step step, Wire__ExportCursor *cursor)
{
    CALL(tour, "q", EXPORT_PARTITION, export_partition,
         (Wire__Export)WIRE(export, .step = step, .id = 7, .patience_ms = 60000, .cursor = cursor));
}

static void operate(struct tour *tour)
{
    CALL(tour, "q", PEEK, peek, (Wire__Peek)WIRE(peek, .max_count = 9));
    CALL(tour, "dead", REDRIVE, redrive, (Wire__Redrive)WIRE(redrive, .cancel = false));
    CALL(tour, "q", DESCRIBE, describe, NOTHING);
    CALL(tour, "q", SKIP, skip,
         (Wire__Skip)WIRE(skip, .which_case = WIRE__SKIP__WHICH_KEY, .key = TEXT("a")));
    CALL(tour, "q", TAKE, take, (Wire__Take)WIRE(take, .max_count = 9));
    CALL(tour, "q", SEEK, seek, (Wire__Seek)WIRE(seek, .to_case = WIRE__SEEK__TO_SEQ, .seq = 2));
    enqueue(tour);
    CALL(tour, "q", PURGE, purge, (Wire__Purge)WIRE__PURGE__INIT);
}

static void administer(struct tour *tour, bool cluster)
{
    CALL(tour, NULL, LIST_QUEUES, list_queues, (Wire__ListQueues)WIRE(list_queues, .max_count = 9));
    CALL(tour, NULL, GET_RING, get_ring, NOTHING);
    if (cluster)
        CALL(tour, NULL, CHANGE_CLUSTER, change_cluster,
             (Wire__ChangeCluster)WIRE(change_cluster, .node = TEXT("n1"), .value = 2,
                                       .action = WIRE__CHANGE_CLUSTER__ACTION__REWEIGHT));
    if (!over(tour))
        rig_wait(tour->rig, 300);
    CALL(tour, NULL, GET_CLUSTER, get_cluster, NOTHING);
    CALL(tour, "q", DELETE_GROUP, delete_group,
         (Wire__ChangeGroup)WIRE(change_group, .queue = TEXT("q"), .group = TEXT("audit")));
    CALL(tour, "q", DELETE_QUEUE, delete_queue,
         (Wire__DeleteQueue)WIRE(delete_queue, .name = TEXT("q")));
}

static void visit_all(struct tour *tour, size_t nodes)
{
    set_up(tour);
    work(tour);
    export_step(tour, WIRE__EXPORT__STEP__BEGIN, NULL);
    export_step(tour, WIRE__EXPORT__STEP__CUT, NULL);
    if (!over(tour))
        rig_restart(tour->rig);
    export_step(tour, WIRE__EXPORT__STEP__READ,
                &(Wire__ExportCursor)WIRE(export_cursor, .through = 0));
    operate(tour);
    administer(tour, nodes > 1);
}

/* ---- A mirror from the queue "q" to the queue "c" */

struct mirroring {
    struct tour *tour;
    struct arena arena; /* of the answers, which must outlast the next call */
    uint64_t source_id, copy_id;
    Wire__CopyState *copy;
};

static Wire__Response *keep(struct mirroring *self, const struct client_result *result)
{
    if (!result)
        return NULL;
    struct buffer encoded = {0};
    binary_encode(&encoded, &result->answers->response->base);
    Wire__Response *response =
        arena_decode(&self->arena, &wire__response__descriptor, encoded.data, encoded.size);
    buffer_free(&encoded);
    return response;
}

static bool make_copy(struct mirroring *self)
{
    Wire__Response *source = keep(self, CALL(self->tour, NULL, LOOKUP, lookup,
                                             (Wire__Lookup)WIRE(lookup, .name = TEXT("q"))));
    if (!source)
        return false;
    source->queue->name = (ProtobufCBinaryData)TEXT("c");
    self->source_id = source->queue->id;
    Wire__PutCopy put = WIRE(put_copy, .source = source->queue, .source_site = 1);
    const Wire__Response *made = keep(self, CALL(self->tour, NULL, PUT_COPY, put_copy, put));
    if (!made)
        return false;
    put.id = self->copy_id = made->queue->id;
    source->queue->version++;
    return CALL(self->tour, NULL, PUT_COPY, put_copy, put);
}

/* Reads one feed from where the copy stands, and applies it. */
static void relay(struct mirroring *self, Wire__Follow__Step step, Wire__Follow__Handover handover)
{
    Wire__Follow follow = WIRE(
        follow, .step = step, .source_id = self->source_id, .copy_id = self->copy_id,
        .copy = self->copy, .name = TEXT("m"), .keep_bytes = 1 << 20, .after_seq = self->copy->tail,
        .last_seq = self->copy->tail + 9, .position = self->copy->position, .handover = handover);
    const Wire__Response *read = keep(self, CALL(self->tour, "q", FOLLOW, follow, follow));
    if (!read)
        return;
    Wire__Apply apply =
        WIRE(apply, .copy_id = self->copy_id, .feed = read->feed, .position = follow.position);
    const Wire__Response *applied = keep(self, CALL(self->tour, "c", APPLY, apply, apply));
    self->copy = applied ? applied->copy : self->copy;
}

static void follow_and_switch(struct mirroring *self)
{
    struct tour *tour = self->tour;
    relay(self, WIRE__FOLLOW__STEP__BEGIN, 0);
    relay(self, WIRE__FOLLOW__STEP__MESSAGES, 0);
    for (int parts = 0; parts < MOST_CUT_PARTS && !self->copy->has_cut; parts++)
        relay(self, WIRE__FOLLOW__STEP__CUT, 0);
    enqueue(tour);
    receive_and(tour, WIRE__SETTLE__ACTION__ACK);
    CALL(tour, "q", SEEK, seek, (Wire__Seek)WIRE(seek, .to_case = WIRE__SEEK__TO_SEQ, .seq = 2));
    relay(self, WIRE__FOLLOW__STEP__MESSAGES, 0);
    relay(self, WIRE__FOLLOW__STEP__POLL, WIRE__FOLLOW__HANDOVER__STOP_NOW);
    if (!over(tour))
        rig_restart(tour->rig);
    relay(self, WIRE__FOLLOW__STEP__POLL, 0);
    INVARIANT(!tour->seeding || self->copy->ended);
    for (int state = WIRE__COPY__STATE__ASKED; state <= WIRE__COPY__STATE__PROMOTED; state++)
        CALL(tour, NULL, PROMOTE, promote,
             (Wire__Promote)WIRE(promote, .name = TEXT("c"), .id = self->copy_id, .state = state,
                                 .attempt = 1));
    CALL(tour, "c", TAKE, take, (Wire__Take)WIRE(take, .max_count = 9));
    CALL(tour, "q", UNMIRROR, unmirror, (Wire__Unmirror)WIRE(unmirror, .take_back = true));
}

static void visit_mirror(struct tour *tour, size_t nodes)
{
    (void)nodes;
    struct mirroring self = {.tour = tour, .copy = &(Wire__CopyState)WIRE__COPY_STATE__INIT};
    enqueue(tour);
    receive_and(tour, WIRE__SETTLE__ACTION__ACK);
    receive_and(tour, WIRE__SETTLE__ACTION__NACK);
    if (make_copy(&self))
        follow_and_switch(&self);
    arena_free(&self.arena);
}

/* ---- Running one */

struct itinerary {
    size_t nodes;
    enum fuzz_channel channel;
    void (*visit)(struct tour *tour, size_t nodes);
};

static const struct itinerary mirror_itinerary = {1, CHANNEL_REQUESTS, visit_mirror};

static void go(struct tour *tour, struct itinerary itinerary)
{
    tour->rig = rig_create(itinerary.nodes, (struct tap){itinerary.channel, tour, pass});
    itinerary.visit(tour, itinerary.nodes);
    rig_destroy(tour->rig);
}

static void make_seeds(struct itinerary itinerary)
{
    struct tour tour = {.seeding = true};
    go(&tour, itinerary);
    INVARIANT(!tour.failures && tour.passed < MAX_PIECE_NUMBER);
}

static void run(struct itinerary itinerary, struct slice input)
{
    struct tour tour = {0};
    for (struct piece piece; piece_next(&input, &piece) && piece.number < MAX_PIECE_NUMBER;) {
        piece.bytes.data = memory_copy(piece.bytes.data, piece.bytes.size);
        VECTOR_PUSH(&tour.pieces, piece);
        tour.last_number = (uint32_t)greater(tour.last_number, piece.number);
    }
    if (tour.last_number)
        go(&tour, itinerary);
    VECTOR_EACH (piece, &tour.pieces)
        free((void *)piece->bytes.data);
    VECTOR_FREE(&tour.pieces);
}

void tour_seeds(size_t nodes, enum fuzz_channel channel)
{
    make_seeds((struct itinerary){nodes, channel, visit_all});
}

void tour_run(size_t nodes, enum fuzz_channel channel, struct slice input)
{
    run((struct itinerary){nodes, channel, visit_all}, input);
}

void mirror_tour_seeds(void)
{
    make_seeds(mirror_itinerary);
}

void mirror_tour_run(struct slice input)
{
    run(mirror_itinerary, input);
}
