#include "tests/unit/partition/rig.h"

#include "proto/operations.h"

#include "base/invariant.h"
#include "proto/batch.h"

#include <stdio.h>

enum {
    MOST_STEPS = 100000 /* a coordinator that needs more to come to rest never will */
};

static void *allocate(struct rig *rig, size_t size)
{
    return memset(memory_must(arena_allocate(&rig->arena, size)), 0, size);
}

static void *keep(struct rig *rig, const ProtobufCMessage *message)
{
    uint8_t *packed = memory_resize(NULL, protobuf_c_message_get_packed_size(message));
    size_t size = protobuf_c_message_pack(message, packed);
    void *copy = memory_must(arena_decode(&rig->arena, message->descriptor, packed, size));
    free(packed);
    return copy;
}

static ProtobufCBinaryData text_field(const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

static void answer(void *context, struct call *call, Wire__Response *response)
{
    struct rig_exchange *exchange = (struct rig_exchange *)call;
    INVARIANT(!exchange->response);
    exchange->response = keep(context, &response->base);
}

static const Wire__Queue *queue_named(void *context, struct slice name)
{
    const struct rig *peer = ((struct rig *)context)->peer;
    return peer && slice_equal(name, (struct slice){peer->queue.name.data, peer->queue.name.len})
               ? &peer->queue
               : NULL;
}

static const Wire__Queue *queue_of(void *context, uint64_t partition)
{
    const struct rig *peer = ((struct rig *)context)->peer;
    return peer && peer->queue.id == partition ? &peer->queue : NULL;
}

static void transfer(void *context, uint64_t target, const Wire__Transfer *sent)
{
    struct rig *rig = context;
    INVARIANT(!rig->peer || target == rig->peer->queue.id);
    rig->transfer = keep(rig, &sent->base);
}

void rig_add_group(struct rig *rig, const char *name)
{
    size_t index = rig->queue.n_groups++;
    rig->groups[index] =
        (Wire__Group)WIRE(group, .id = (uint32_t)rig->queue.version, .name = text_field(name));
    rig->group_list[index] = &rig->groups[index];
    if (rig->coordinator)
        rig_reconfigure(rig);
}

struct rig *rig_add_dead_letter_queue(struct rig *rig)
{
    rig->peer = rig_create("dead", SETTINGS(.partitions = 1));
    rig->peer->peer = rig;
    return rig->peer;
}

void rig_reconfigure(struct rig *rig)
{
    rig->queue.version++;
    coordinator_configure(rig->coordinator, &rig->queue);
    rig_settle(rig);
}

struct rig *rig_create(const char *name, Wire__Settings settings)
{
    struct rig *rig = NEW(struct rig);
    rig->env = (struct coordinator_env){.context = rig,
                                        .answer = answer,
                                        .queue_named = queue_named,
                                        .queue_of = queue_of,
                                        .transfer = transfer,
                                        .round_bytes = 256,
                                        .format = FORMAT_NEWEST,
                                        .spill_bytes = 16 << 20,
                                        .waiting_limit_bytes = 128 << 20,
                                        .session_limit_bytes = 64 << 20,
                                        .reply_limit_bytes = 64 << 20};
    rig->now = (struct instant){1, 1700000000000};
    rig->settings = settings;
    rig->queue =
        (Wire__Queue)WIRE(queue, .name = text_field(name), .id = (uint8_t)name[0], .version = 1,
                          .settings = &rig->settings, .groups = rig->group_list);
    rig->group = "";
    rig_add_group(rig, "default");
    rig->queue.version++;
    rig_take_over(rig);
    rig_open_session(rig);
    return rig;
}

void rig_destroy(struct rig *rig)
{
    coordinator_destroy(rig->coordinator);
    ck_assert_uint_eq(rig->env.index_bytes + rig->env.session_bytes + rig->env.reply_bytes, 0);
    ck_assert_uint_eq(rig->env.dedup_bytes + rig->env.summary_bytes, 0);
    ledger_erase(&rig->ledger);
    arena_free(&rig->arena);
    free(rig);
}

void rig_step(struct rig *rig)
{
    rig->wake_ms = coordinator_step(rig->coordinator, rig->now);
    if (!rig->unchecked)
        coordinator_check(rig->coordinator);
}

void rig_settle(struct rig *rig)
{
    struct ledger *ledger = &rig->ledger;
    size_t steps = 0;
    for (bool busy = true; busy;) {
        INVARIANT(++steps < MOST_STEPS);
        rig_step(rig);
        busy = rig->wake_ms <= rig->now.steady_ms;
        busy |= log_commit_all(&ledger->messages);
        busy |= log_commit_all(&ledger->journal);
        busy |= log_fetch_all(&ledger->messages);
        busy |= log_fetch_all(&ledger->journal);
        busy |= ledger_confirm_all(ledger);
    }
}

void rig_pass(struct rig *rig, uint64_t duration_ms)
{
    uint64_t end_ms = rig->now.steady_ms + duration_ms;
    while (rig->now.steady_ms < end_ms) {
        uint64_t jump_ms =
            greater(lesser(rig->wake_ms, end_ms), rig->now.steady_ms) - rig->now.steady_ms;
        rig->now.steady_ms += jump_ms;
        rig->now.wall_ms += jump_ms;
        if (rig->wake_ms <= rig->now.steady_ms)
            rig_settle(rig);
    }
}

void rig_take_over(struct rig *rig)
{
    if (rig->coordinator)
        coordinator_destroy(rig->coordinator);
    ledger_depose(&rig->ledger);
    rig->coordinator = coordinator_create(&rig->env, &rig->ledger, rig->queue.id, &rig->queue);
    rig_settle(rig);
}

void rig_deliver(struct rig *rig, bool answered)
{
    const Wire__Transfer *sent = rig->transfer;
    INVARIANT(sent);
    rig->transfer = NULL;
    uint64_t tail =
        rig_do(rig->peer, rig_request(rig->peer, WIRE__REQUEST__OP_TRANSFER, sent))->count;
    if (answered)
        coordinator_transferred(rig->coordinator, sent->number, WIRE__STATUS__OK, tail);
    rig_settle(rig);
}

Wire__Request rig_request(struct rig *rig, Wire__Request__OpCase op, const void *message)
{
    static const Wire__Empty empty = WIRE__EMPTY__INIT;
    static const Wire__Purge purge = WIRE__PURGE__INIT;
    Wire__Request request =
        WIRE(request, .op_case = op, .session = rig->session, .group = text_field(rig->group));
    if (!message)
        message = op == WIRE__REQUEST__OP_PURGE ? (const void *)&purge : &empty;
    request.describe = keep(rig, message); /* every op is a pointer there */
    if (op == WIRE__REQUEST__OP_ENQUEUE)
        request.number = ++rig->enqueues;
    else if (operation_of(op)->numbered)
        request.number = ++rig->others;
    request.settled = greater(request.number, 1) - 1;
    return request;
}

static uint32_t add_cell(ProtobufCBinaryData *column, const char *text, size_t size)
{
    memcpy(column->data + column->len, text, size);
    column->len += size;
    return (uint32_t)size;
}

Wire__Request rig_enqueue_request(struct rig *rig, const char *words)
{
    size_t room = strlen(words) + 1;
    Wire__Batch batch = WIRE(
        batch, .bodies = {0, allocate(rig, room)}, .keys = {0, allocate(rig, room)},
        .dedup_ids = {0, allocate(rig, room)}, .body_sizes = allocate(rig, room * sizeof(uint32_t)),
        .key_sizes = allocate(rig, room * sizeof(uint32_t)),
        .dedup_id_sizes = allocate(rig, room * sizeof(uint32_t)));
    size_t count = 0;
    for (const char *at = words; *at; at += *at == ' ', count++) {
        size_t size = strcspn(at, ": ");
        if (at[size] == ':') {
            batch.key_sizes[count] = add_cell(&batch.keys, at, size);
            at += size + 1;
        }
        batch.body_sizes[count] = add_cell(&batch.bodies, at, strcspn(at, "# "));
        at += batch.body_sizes[count];
        at += *at == '#';
        batch.dedup_id_sizes[count] = add_cell(&batch.dedup_ids, at, strcspn(at, " "));
        at += batch.dedup_id_sizes[count];
    }
    batch.n_body_sizes = batch.n_key_sizes = batch.n_dedup_id_sizes = count;
    return rig_request(rig, WIRE__REQUEST__OP_ENQUEUE, &batch);
}

Wire__Request rig_take_request(struct rig *rig, Wire__Take take)
{
    return rig_request(rig, WIRE__REQUEST__OP_TAKE, &take);
}

struct rig_exchange *rig_send(struct rig *rig, Wire__Request request)
{
    struct rig_exchange *exchange = allocate(rig, sizeof(*exchange));
    exchange->call.request = keep(rig, &request.base);
    coordinator_call(rig->coordinator, rig->now, &exchange->call);
    rig_step(rig);
    return exchange;
}

const Wire__Response *rig_ask(struct rig *rig, Wire__Request request)
{
    const struct rig_exchange *exchange = rig_send(rig, request);
    rig_settle(rig);
    INVARIANT(exchange->response);
    return exchange->response;
}

const Wire__Response *rig_do(struct rig *rig, Wire__Request request)
{
    const Wire__Response *response = rig_ask(rig, request);
    if (response->status != WIRE__STATUS__OK)
        ck_abort_msg("status %d: %s", response->status, response->error);
    return response;
}

void rig_share_the_node(struct rig *rig, bool shared)
{
    rig->env.active[0] = (struct active_queue){UINT64_MAX, shared ? NEVER : 0};
}

void rig_open_session(struct rig *rig)
{
    Wire__OpenSession open = WIRE(open_session, .client = text_field("worker"));
    rig->session = rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_OPEN_SESSION, &open))->session;
    rig->enqueues = rig->others = 0;
}

const Wire__Enqueued *rig_enqueue(struct rig *rig, const char *words)
{
    return rig_do(rig, rig_enqueue_request(rig, words))->enqueued;
}

const char *rig_numbered(struct rig *rig, const char *words, int first, int count)
{
    struct buffer text = {0};
    for (int number = first; number < first + count; number++) {
        char digits[16];
        size_t size = (size_t)snprintf(digits, sizeof(digits), "%d", number);
        for (const char *at = words; *at; at++)
            buffer_append(&text, *at == '%' ? digits : at, *at == '%' ? size : 1);
        buffer_append(&text, " ", 1);
    }
    INVARIANT(text.data);
    const char *kept = memcpy(allocate(rig, text.size), text.data, text.size - 1);
    buffer_free(&text);
    return kept;
}

const Wire__Messages *rig_receive(struct rig *rig, uint32_t count)
{
    Wire__Take take = WIRE(take, .max_count = count, .lease = true);
    return rig_do(rig, rig_take_request(rig, take))->messages;
}

const char *rig_dequeue(struct rig *rig, uint32_t count)
{
    Wire__Take take = WIRE(take, .max_count = count);
    return rig_text(rig, rig_do(rig, rig_take_request(rig, take))->messages);
}

const char *rig_peek(struct rig *rig)
{
    Wire__Peek peek = WIRE(peek, .max_count = 1000);
    return rig_text(rig, rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_PEEK, &peek))->messages);
}

size_t rig_settle_all(struct rig *rig, const Wire__Messages *messages, Wire__Settle__Action action,
                      uint32_t duration_ms)
{
    size_t count = messages->n_seq_steps;
    Wire__Settle settle = WIRE(
        settle, .action = action, .duration_ms = duration_ms, .group_id = messages->group_id,
        .any_delivery = rig->any_delivery, .reason = text_field(rig->reason ? rig->reason : ""),
        .n_seqs = count, .seqs = allocate(rig, count * sizeof(uint64_t)), .n_deliveries = count,
        .deliveries = allocate(rig, count * sizeof(uint64_t)));
    for (size_t i = 0; i < count; i++) {
        settle.seqs[i] = (i ? settle.seqs[i - 1] : 0) + messages->seq_steps[i];
        settle.deliveries[i] = messages->delivery;
    }
    return rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SETTLE, &settle))
        ->settled->n_stale_indexes;
}

const Wire__PartitionState *rig_describe(struct rig *rig)
{
    return rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_DESCRIBE, NULL))->partition;
}

const char *rig_text(struct rig *rig, const Wire__Messages *messages)
{
    INVARIANT(batch_well_formed(messages->batch));
    ProtobufCBinaryData text = {
        0, allocate(rig, messages->batch->bodies.len + messages->batch->n_body_sizes + 1)};
    struct batch_cursor cursor = {.batch = messages->batch};
    for (struct batch_row row; batch_next(&cursor, &row);) {
        add_cell(&text, " ", cursor.index > 1);
        if (row.body.size)
            add_cell(&text, (const char *)row.body.data, row.body.size);
    }
    return (const char *)text.data;
}

const char *rig_id(struct rig *rig, const Wire__Messages *messages, size_t index)
{
    uint64_t seq = 0;
    for (size_t i = 0; i <= index; i++)
        seq += messages->seq_steps[i];
    size_t run = 0;
    while (index >= messages->id_counts[run])
        index -= messages->id_counts[run++];
    char *text = allocate(rig, 33);
    snprintf(text, 33, "%016lx%016lx", messages->id_births[run], seq + messages->id_shifts[run]);
    return text;
}

const Wire__BlockedKeys *rig_list_blocked(struct rig *rig)
{
    Wire__ListBlocked list = WIRE__LIST_BLOCKED__INIT;
    return rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_LIST_BLOCKED, &list))->blocked;
}

const char *rig_receive_text(struct rig *rig, uint32_t count)
{
    return rig_text(rig, rig_receive(rig, count));
}
