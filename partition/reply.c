#include "partition/reply.h"

#include "proto/frame.h"

enum {
    BUDGET_RETRY_MS = 5,
    RUN_WORTH_READING_AHEAD = 8,
    /* A body is worth leaving in its block if a full round has no more than so many like it. */
    LARGE_BODIES_PER_ROUND = 128,
    ROW_BYTES = 32, /* of the columns, for each message */
};

bool reply_may_begin(struct partition_state *self)
{
    const struct coordinator_env *env = self->env;
    size_t unsent_bytes = env->unsent_bytes ? env->unsent_bytes(env->context) : 0;
    if (env->reply_bytes + unsent_bytes <= env->reply_limit_bytes)
        return true;
    state_wake(self, self->now.steady_ms + BUDGET_RETRY_MS);
    return false;
}

struct reply *reply_create(uint32_t group, struct bitmap seqs, size_t weight)
{
    struct reply *reply = NEW(struct reply);
    reply->group = group;
    reply->seqs = seqs;
    reply->most_weight = LIMIT_ANSWER_BYTES;
    reply->expected_weight = weight;
    return reply;
}

void reply_destroy(struct partition_state *self, struct reply *reply)
{
    if (!reply)
        return;
    self->env->reply_bytes -= reply->charged_bytes;
    VECTOR_EACH (origin, &reply->origins)
        free(*origin);
    batch_builder_clear(&reply->builder, 0);
    body_parts_free(&reply->parts);
    void *arrays[] = {
        reply->earlier_deliveries.items, reply->only_groups.items, reply->seq_steps.items,
        reply->time_steps.items,         reply->origins.items,     reply->id_counts.items,
        reply->id_births.items,          reply->id_shifts.items,   reply->transferred.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    bitmap_free(&reply->seqs);
    free(reply);
}

static void pad(struct column *column, size_t count)
{
    while (column->count < count)
        VECTOR_PUSH(column, 0);
}

/* A column of zeros stays empty. */
static inline void set_cell(struct column *column, size_t index, size_t value)
{
    if (!value)
        return;
    pad(column, index);
    VECTOR_PUSH(column, (uint32_t)value);
}

/* The builder reports a lack of memory, for the client's sake. A node aborts. */
static inline void must(bool added)
{
    if (!added)
        memory_must(NULL);
}

/* Copies the bytes to `*room`, and moves that on. */
static ProtobufCBinaryData copy_to(uint8_t **room, struct slice bytes)
{
    ProtobufCBinaryData copy = {bytes.size, *room};
    if (bytes.size)
        memcpy(*room, bytes.data, bytes.size);
    *room += bytes.size;
    return copy;
}

static void add_origin(struct reply *reply, size_t index, const struct message_origin *from,
                       struct slice path)
{
    Wire__Origin *origin =
        memory_resize(NULL, sizeof(*origin) + from->queue.size + from->group_name.size +
                                from->failure.size + path.size);
    uint8_t *room = (uint8_t *)(origin + 1);
    wire__origin__init(origin);
    origin->index = (uint32_t)index;
    origin->queue = copy_to(&room, from->queue);
    origin->partition = from->partition;
    origin->group_id = from->group;
    origin->seq = from->seq;
    origin->reason = from->reason;
    origin->group = copy_to(&room, from->group_name);
    origin->deliveries = from->deliveries;
    origin->failure = copy_to(&room, from->failure);
    origin->path = copy_to(&room, path);
    VECTOR_PUSH(&reply->origins, origin);
}

static void add_headers(struct batch_builder *builder, const struct stored_message *message)
{
    for (size_t i = 0; i < 2 * (size_t)message->header_count; i++)
        must(column_add(&builder->columns[COLUMN_HEADER_SIZES],
                        load_le(message->header_sizes + i * HEADER_SIZE_BYTES, HEADER_SIZE_BYTES)));
    buffer_append(&builder->columns[COLUMN_HEADERS], message->headers.data, message->headers.size);
}

static void add_id(struct reply *reply, uint64_t seq, struct message_id id)
{
    if (reply->id_counts.count && VECTOR_LAST(&reply->id_births) == id.birth &&
        VECTOR_LAST(&reply->id_shifts) == id.seq - seq) {
        VECTOR_LAST(&reply->id_counts)++;
        return;
    }
    VECTOR_PUSH(&reply->id_counts, 1);
    VECTOR_PUSH(&reply->id_births, id.birth);
    VECTOR_PUSH(&reply->id_shifts, id.seq - seq);
}

/* The first message decides the form of all the bodies. A gap is never more than its message's own
 * header, and never a trailer, which names the producer's session. */
static void add_body(const struct partition_state *self, struct reply *reply, uint64_t seq,
                     const struct stored_message *message)
{
    struct buffer *bodies = &reply->builder.columns[COLUMN_BODIES];
    if (!reply->builder.count) {
        reply->in_parts = reply->allows_parts && log_last_payload(self->messages) &&
                          message->body.size >= self->env->round_bytes / LARGE_BODIES_PER_ROUND;
        if (!reply->in_parts && reply->expected_weight)
            buffer_reserve(bodies, reply->expected_weight);
    }
    if (reply->in_parts)
        body_parts_add(&reply->parts, message->body, log_last_payload(self->messages),
                       seq == reply->last_seq + 1 && !message->has_trailer);
    else
        buffer_append(bodies, message->body.data, message->body.size);
}

static void add_columns(struct reply *reply, uint64_t seq, const struct stored_message *message)
{
    size_t index = reply->builder.count;
    struct batch_row row = {.body = message->body,
                            .key = message->key,
                            .dedup_id = message->dedup_id,
                            .delay_ms = reply->for_export ? message->delay_ms : 0,
                            .header_count = message->header_count,
                            .timestamp_ms = message->timestamp_ms,
                            .extra = message->extra};
    must(batch_builder_add_without_body(&reply->builder, &row));
    VECTOR_PUSH(&reply->seq_steps, seq - reply->last_seq);
    /* The timeline may have been corrected since the message before was read. */
    uint64_t time_ms = greater(message->time_ms, reply->last_time_ms);
    VECTOR_PUSH(&reply->time_steps, time_ms - reply->last_time_ms);
    reply->last_seq = seq;
    reply->last_time_ms = time_ms;
    reply->weight += message->weight;
    if (message->header_count)
        add_headers(&reply->builder, message);
    if (message->has_origin)
        add_origin(reply, index, &message->origin,
                   reply->for_export ? message->path : (struct slice){0});
    if (!reply->for_export)
        return;
    set_cell(&reply->only_groups, index, message->for_one_group ? message->only_group : 0);
    set_cell(&reply->transferred, index, message->is_copy && message->dedup_id.size);
    reply->batch_end = message->has_trailer ? seq : reply->batch_end;
}

static enum filling fill_range(struct partition_state *self, struct reply *reply,
                               struct range range)
{
    if (bitmap_next(log_trimmed(self->messages), range.first) <= range.last)
        return FILL_TRIMMED;
    bool scattered =
        reply->seqs.count == 1 || (range.last - range.first < RUN_WORTH_READING_AHEAD &&
                                   range.last - range.first + 1 < reply->seqs.count);
    struct stored_message message;
    for (uint64_t seq = range.first; seq <= range.last && reply->weight < reply->most_weight;
         seq++) {
        reply->passed = seq - 1;
        enum reading reading = scattered ? state_read_among(self, &reply->seqs, seq, &message)
                                         : state_read(self, seq, LOG_AHEAD, &message);
        if (reading != READ_DONE)
            return reading == READ_WAITING ? FILL_WAITING : FILL_DAMAGED;
        if (reply->for_export || message_is_for(&message, reply->group)) {
            add_body(self, reply, seq, &message);
            add_columns(reply, seq, &message);
            add_id(reply, seq, message_id_of(&message, self->partition, seq));
        }
        reply->passed = seq;
    }
    return FILLED;
}

enum filling reply_fill(struct partition_state *self, struct reply *reply)
{
    /* A reply is charged only once it has messages. Many may have begun while their reads were on
     * their way, so the budget is asked again. */
    if (!reply->charged_bytes && reply->seqs.count && !reply_may_begin(self))
        return FILL_WAITING;
    enum filling filling = FILLED;
    for (struct range run; filling == FILLED && reply->weight < reply->most_weight &&
                           (run = bitmap_run(&reply->seqs, reply->passed + 1)).first < BITMAP_END;)
        filling = fill_range(self, reply, run);
    if (filling != FILL_WAITING)
        bitmap_remove(&reply->seqs, reply->passed + 1, self->commit);
    self->env->reply_bytes -= reply->charged_bytes;
    size_t body_bytes =
        reply->builder.columns[COLUMN_BODIES].capacity + body_parts_bytes(&reply->parts);
    reply->charged_bytes = greater(reply->weight, body_bytes) + reply->builder.count * ROW_BYTES;
    self->env->reply_bytes += reply->charged_bytes;
    return filling;
}

void reply_count_deliveries(struct reply *reply, const struct group *group)
{
    uint64_t seq = 0;
    for (size_t i = 0; i < reply->seq_steps.count && seq < group->highest_delivered; i++) {
        seq += reply->seq_steps.items[i];
        const struct delivery *delivery = group_delivery(group, seq);
        set_cell(&reply->earlier_deliveries, i, delivery ? delivery->count : 0);
    }
}

uint32_t *reply_column(const struct reply *reply, struct column *column, size_t *count)
{
    if (column->count)
        pad(column, reply->builder.count);
    *count = column->count;
    return column->items;
}

Wire__Messages *reply_messages(struct reply *reply)
{
    reply->batch = batch_builder_view(&reply->builder);
    body_parts_finish(&reply->parts, &reply->batch);
    Wire__Messages *messages = &reply->messages;
    wire__messages__init(messages);
    messages->batch = &reply->batch;
    messages->group_id = reply->group;
    messages->seq_steps = reply->seq_steps.items;
    messages->time_steps = reply->time_steps.items;
    messages->n_seq_steps = messages->n_time_steps = reply->seq_steps.count;
    messages->id_counts = reply->id_counts.items;
    messages->id_births = reply->id_births.items;
    messages->id_shifts = reply->id_shifts.items;
    messages->n_id_counts = messages->n_id_births = messages->n_id_shifts = reply->id_counts.count;
    messages->origins = reply->origins.items;
    messages->n_origins = reply->origins.count;
    messages->earlier_deliveries =
        reply_column(reply, &reply->earlier_deliveries, &messages->n_earlier_deliveries);
    return messages;
}

const struct payloads *reply_share_bodies(struct reply *reply)
{
    struct buffer *bodies = &reply->builder.columns[COLUMN_BODIES];
    if (bodies->size >= FRAME_LARGE_BYTES)
        VECTOR_PUSH(&reply->parts.payloads, memory_must(payload_adopt(bodies)));
    return &reply->parts.payloads;
}
