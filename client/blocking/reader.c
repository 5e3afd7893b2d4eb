/* Getting messages: one call at a time, or as a stream.
 *
 * A reader starts with one take, which covers every partition and may wait. While answers come
 * back full it keeps a few more in flight, chained, going round the partitions. Only a lone take
 * that comes back empty is the end. What is asked for is counted against max_count beforehand, so
 * the reader never takes more than that.
 *
 * An answer that nobody reads is lost with its session, so takes stay in flight between calls only
 * for a caller that has shown that it comes back promptly. */
#include "client/blocking/life.h"
#include "client/blocking/message_details.h"
#include "client/blocking/selector.h"
#include "proto/batch.h"

#include <stdio.h>

enum {
    PAGE_MESSAGES = 8192,
    PIPELINE_DEPTH = 4,
    PROMPT_MS = 1000,
};

/* ---- From answers to shardq_messages */

static bool unpack_headers(struct result_memory *memory, const struct batch_row *row,
                           shardq_message *message)
{
    shardq_header *headers = arena_allocate(&memory->arena, row->header_count * sizeof(*headers));
    if (!headers)
        return false;
    const uint8_t *at = row->headers.data;
    for (size_t i = 0; i < 2 * (size_t)row->header_count; i++) {
        shardq_bytes *part = i % 2 ? &headers[i / 2].value : &headers[i / 2].name;
        *part = (shardq_bytes){at, row->header_sizes[i]};
        at = part->size ? at + part->size : at;
    }
    message->headers = headers;
    message->header_count = row->header_count;
    return true;
}

static bool unpack_answer(struct result_memory *memory, const struct client_answer *answer,
                          uint64_t queue_id, shardq_read_mode mode)
{
    const Wire__Messages *from = answer->response->messages;
    size_t count = from->n_seq_steps;
    if (count == 0)
        return true;
    if (!buffer_try_reserve(&memory->items, count * sizeof(shardq_message)))
        return false;
    shardq_message *messages = (shardq_message *)(memory->items.data + memory->items.size);
    shardq_message common = {.partition = answer->partition, .deliveries = mode != SHARDQ_PEEK};
    if (mode == SHARDQ_RECEIVE) {
        common.receipt = (shardq_receipt){.partition_id = queue_id + answer->partition,
                                          .delivery = from->delivery,
                                          .group_id = from->group_id};
        common.lease_ms = from->lease_ms;
    }
    struct batch_cursor cursor = {.batch = from->batch};
    uint64_t seq = 0, time_ms = 0;
    struct batch_row row;
    for (size_t i = 0; batch_next(&cursor, &row); i++) {
        shardq_message *message = &messages[i];
        *message = common;
        message->seq = seq += from->seq_steps[i];
        message->receipt.seq = mode == SHARDQ_RECEIVE ? seq : 0;
        message->enqueued_at_ms = time_ms += from->time_steps[i];
        message->deliveries += from->n_earlier_deliveries ? from->earlier_deliveries[i] : 0;
        message->body =
            (shardq_bytes){row.body.size ? row.body.data : (const void *)"", row.body.size};
        message->key = (shardq_bytes){row.key.data, row.key.size};
        message->dedup_id = (shardq_bytes){row.dedup_id.data, row.dedup_id.size};
        if (row.header_count && !unpack_headers(memory, &row, message))
            return false;
    }
    if (!message_details_keep(memory, from, messages))
        return false;
    memory->items.size += count * sizeof(shardq_message);
    return true;
}

/* Adds a finished call's messages to `memory`, which has the call, and notes its failure. */
static void unpack(struct result_memory *memory, const struct client_result *result,
                   shardq_read_mode mode, struct client_failure *failure)
{
    for (const struct client_answer *answer = result->answers; answer; answer = answer->next) {
        if (!unpack_answer(memory, answer, result->queue_id, mode)) {
            client_failure_note(failure,
                                mode == SHARDQ_PEEK ? SHARDQ_NO_MEMORY : SHARDQ_OUTCOME_UNKNOWN,
                                "memory ran out before the messages could be handed over");
            return;
        }
    }
    if (result->status != SHARDQ_OK)
        client_failure_note(failure, result->status, result->error);
}

static shardq_messages messages_of(const struct result_memory *memory)
{
    return (shardq_messages){(const shardq_message *)memory->items.data,
                             memory->items.size / sizeof(shardq_message)};
}

/* ---- Readers */

struct pending_take {
    struct client_call *call;
    uint32_t count;
    bool alone; /* it covers every partition, and so is no part of the pipeline */
};

struct shardq_reader {
    struct client_handle handle;
    shardq_read_mode mode;
    char queue[LIMIT_NAME_BYTES + 2]; /* with room to show that a name is too long */
    char group[LIMIT_NAME_BYTES + 2];
    uint64_t wait_ms;
    uint32_t lease_ms;
    uint32_t partitions;
    struct selection *selection; /* of a peek at only some messages, or NULL */

    uint64_t unasked;         /* how much of max_count is yet to be asked for */
    bool ended;               /* nothing more is asked for */
    bool gap_reported;        /* the caller has been told that messages may have been lost */
    uint64_t prompt_until_ms; /* a caller that is back by then is prompt */
    uint32_t next_partition;
    uint64_t peeked_seq;
    struct pending_take pending[PIPELINE_DEPTH]; /* oldest first */
    size_t pending_count;
    struct result_memory memory;
    struct client_failure failure;
};

static void reader_init(shardq_reader *reader, shardq_client *client, const char *queue,
                        shardq_read_mode mode, const shardq_take *take)
{
    shardq_take given = take ? *take : (shardq_take){0};
    *reader = (shardq_reader){.handle.client = client,
                              .mode = mode,
                              .wait_ms = given.wait_ms,
                              .lease_ms = given.lease_ms,
                              .unasked = MAX(given.max_count, 1)};
    (void)snprintf(reader->queue, sizeof(reader->queue), "%s", queue ? queue : "");
    (void)snprintf(reader->group, sizeof(reader->group), "%s", given.group ? given.group : "");
}

static bool abandon(struct client_handle *handle)
{
    shardq_reader *reader = (shardq_reader *)handle;
    bool any = reader->pending_count != 0;
    while (reader->pending_count)
        client_call_free(reader->pending[--reader->pending_count].call);
    return any;
}

static void release(struct client_handle *handle)
{
    result_memory_free(&((shardq_reader *)handle)->memory);
}

static struct client_failure *failure_of(struct client_handle *handle)
{
    return &((shardq_reader *)handle)->failure;
}

static const struct handle_kind reader_kind = {
    .abandon = abandon, .release = release, .failure = failure_of};

shardq_status shardq_reader_open(shardq_client *client, const char *queue, shardq_read_mode mode,
                                 const shardq_take *take, shardq_reader **opened)
{
    *opened = NULL;
    uint32_t partitions;
    shardq_status status = client_count_partitions(client, queue, false, &partitions);
    if (status != SHARDQ_OK)
        return status;
    if (!(*opened = malloc(sizeof(**opened))))
        return client_out_of_memory(client);
    reader_init(*opened, client, queue, mode, take);
    (*opened)->partitions = partitions;
    (*opened)->handle.messages = &(*opened)->memory;
    handle_attach(&(*opened)->handle, client, &reader_kind);
    return SHARDQ_OK;
}

static void reader_select(shardq_reader *reader, struct selection *selection)
{
    reader->selection = selection;
    reader->partitions = selection->partitions;
    if (selection->partition != SHARDQ_EVERY_PARTITION)
        reader->next_partition = selection->partition;
}

shardq_status shardq_reader_open_selected(shardq_client *client, const char *queue,
                                          const shardq_take *take, const shardq_selector *selector,
                                          size_t selector_size, shardq_reader **opened)
{
    *opened = NULL;
    struct selection *selection = malloc(sizeof(*selection));
    shardq_status status = selection
                               ? selection_read(client, queue, selector, selector_size, selection)
                               : client_out_of_memory(client);
    if (status == SHARDQ_OK)
        status = shardq_reader_open(client, queue, SHARDQ_PEEK, take, opened);
    if (selection && *opened)
        reader_select(*opened, selection);
    else
        free(selection);
    return status;
}

void shardq_reader_stop(shardq_reader *reader)
{
    reader->ended = true;
}

void shardq_reader_close(shardq_reader *reader)
{
    if (reader)
        handle_detach(&reader->handle, false);
    free(reader ? reader->selection : NULL);
    free(reader);
}

static bool may_ask(const shardq_reader *reader)
{
    return !reader->ended && reader->unasked && reader->failure.status == SHARDQ_OK;
}

/* Starts a take, a peek or a find. `how` gives the partition and the wait, and the rest is filled
 * in. */
static void ask(shardq_reader *reader, uint32_t most, struct client_request how)
{
    uint32_t count = (uint32_t)MIN(reader->unasked, most);
    Wire__Take take = WIRE__TAKE__INIT;
    take.max_count = count;
    take.lease = reader->mode == SHARDQ_RECEIVE;
    take.lease_ms = take.lease ? reader->lease_ms : 0;
    take.chained = how.pinned;
    take.allows_body_parts = true;
    Wire__Peek peek = WIRE__PEEK__INIT;
    peek.max_count = count;
    peek.after_seq = reader->peeked_seq;
    Wire__Request request = reader->mode == SHARDQ_PEEK
                                ? (Wire__Request)REQUEST_OF(PEEK, peek, &peek)
                                : (Wire__Request)REQUEST_OF(TAKE, take, &take);
    Wire__Find find = WIRE__FIND__INIT;
    if (reader->selection) {
        find.selector = &reader->selection->wire;
        find.max_count = count;
        find.after_seq = reader->peeked_seq;
        request = (Wire__Request)REQUEST_OF(FIND, find, &find);
    }
    request.group = binary_of_text(reader->group);
    how.request = &request;
    how.queue = reader->queue;
    how.partitions = how.pinned ? reader->partitions : 0;

    /* Room to keep the call is made first, so that nothing is taken that cannot be kept. */
    struct client_call *call = buffer_try_reserve(&reader->memory.calls, sizeof(call))
                                   ? client_start(reader->handle.client, &how)
                                   : NULL;
    if (!call) {
        client_failure_note(&reader->failure, SHARDQ_NO_MEMORY, "out of memory");
        return;
    }
    reader->pending[reader->pending_count++] = (struct pending_take){call, count, !how.pinned};
    reader->unasked -= count;
}

/* Waits for the oldest call and adds its messages. Returns whether its partition may have more. */
static bool collect(shardq_reader *reader)
{
    struct pending_take oldest = reader->pending[0];
    memmove(reader->pending, reader->pending + 1, --reader->pending_count * sizeof(oldest));
    const struct client_result *result = client_finish(reader->handle.client, oldest.call);
    size_t before = messages_of(&reader->memory).count;
    result_memory_keep(&reader->memory, reader->handle.client, oldest.call);
    unpack(&reader->memory, result, reader->mode, &reader->failure);
    size_t count = messages_of(&reader->memory).count - before;
    reader->unasked += oldest.count - count;
    reader->ended |= oldest.alone && count == 0;
    if (result->status != SHARDQ_OK && !count)
        return false;
    if (count)
        reader->peeked_seq = messages_of(&reader->memory).items[before + count - 1].seq;
    if (!reader->selection)
        return count && (count == oldest.count || result->answers->response->messages->more);
    /* A find that has run out of time says how far it has looked, even if it has found nothing. */
    const Wire__Messages *answer = result->answers->response->messages;
    reader->peeked_seq = MAX(reader->peeked_seq, answer->through);
    return answer->more;
}

static void peek_page(shardq_reader *reader)
{
    ask(reader, PAGE_MESSAGES,
        (struct client_request){.pinned = true, .partition = reader->next_partition});
    if (reader->pending_count && collect(reader))
        return;
    reader->peeked_seq = 0;
    reader->ended |= ++reader->next_partition == reader->partitions;
    reader->ended |= reader->selection && reader->selection->partition != SHARDQ_EVERY_PARTITION;
}

static void take_page(shardq_reader *reader, bool prompt)
{
    if (!reader->pending_count)
        ask(reader, PAGE_MESSAGES,
            (struct client_request){.wait_ms = reader->wait_ms, .one_answer = true});
    bool more = reader->pending_count && collect(reader);
    if (!prompt)
        shardq_collect(reader->handle.client);
    if (!more || !prompt || reader->handle.client->interrupted)
        return;
    while (may_ask(reader) && reader->pending_count < PIPELINE_DEPTH)
        ask(reader, PAGE_MESSAGES,
            (struct client_request){.pinned = true,
                                    .partition = reader->next_partition++ % reader->partitions,
                                    .one_answer = true});
    client_turn(reader->handle.client, false, -1);
}

shardq_status shardq_reader_next(shardq_reader *reader, shardq_messages *messages)
{
    CLIENT_IN_USE(reader->handle.client);
    bool prompt = sockets_now_ms() < reader->prompt_until_ms;
    do {
        result_memory_clear(&reader->memory);
        if (reader->handle.client->interrupted && may_ask(reader))
            client_failure_note(&reader->failure, SHARDQ_INTERRUPTED, "interrupted");
        bool at_gap = reader->failure.status == SHARDQ_OUTCOME_UNKNOWN && !reader->gap_reported;
        reader->gap_reported |= at_gap;
        if (at_gap || (!reader->pending_count && !may_ask(reader))) {
            *messages = (shardq_messages){0};
            return client_fail(reader->handle.client, reader->failure.status,
                               reader->failure.error);
        }
        if (reader->mode == SHARDQ_PEEK)
            peek_page(reader);
        else
            take_page(reader, prompt);
        *messages = messages_of(&reader->memory);
    } while (messages->count == 0);
    reader->prompt_until_ms = sockets_now_ms() + PROMPT_MS;
    return SHARDQ_OK;
}

/* ---- Single calls: a reader that keeps all its pages */

static shardq_status hand_over(shardq_reader *reader, shardq_messages *messages)
{
    shardq_client *client = reader->handle.client;
    result_memory_free(&client->messages);
    client->messages = reader->memory;
    *messages = messages_of(&client->messages);
    /* Messages that were taken are a success, unless more may have been lost on the way. */
    if (messages->count && reader->mode != SHARDQ_PEEK &&
        reader->failure.status != SHARDQ_OUTCOME_UNKNOWN)
        return SHARDQ_OK;
    return client_fail(client, reader->failure.status, reader->failure.error);
}

static shardq_status take_once(shardq_client *client, const char *queue, shardq_read_mode mode,
                               const shardq_take *take, shardq_messages *messages)
{
    shardq_reader reader;
    reader_init(&reader, client, queue, mode, take);
    ask(&reader, UINT32_MAX, (struct client_request){.wait_ms = reader.wait_ms});
    if (reader.pending_count)
        collect(&reader);
    return hand_over(&reader, messages);
}

shardq_status shardq_dequeue(shardq_client *client, const char *queue, const shardq_take *take,
                             shardq_messages *messages)
{
    return take_once(client, queue, SHARDQ_DEQUEUE, take, messages);
}

shardq_status shardq_receive(shardq_client *client, const char *queue, const shardq_take *take,
                             shardq_messages *messages)
{
    return take_once(client, queue, SHARDQ_RECEIVE, take, messages);
}

shardq_status shardq_peek(shardq_client *client, const char *queue, const shardq_take *take,
                          shardq_messages *messages)
{
    shardq_reader reader;
    reader_init(&reader, client, queue, SHARDQ_PEEK, take);
    *messages = (shardq_messages){0};
    shardq_status status = client_count_partitions(client, queue, false, &reader.partitions);
    if (status != SHARDQ_OK)
        return status;
    while (may_ask(&reader))
        peek_page(&reader);
    return hand_over(&reader, messages);
}

shardq_status shardq_find(shardq_client *client, const char *queue, const shardq_take *take,
                          const shardq_selector *selector, size_t selector_size,
                          shardq_messages *messages)
{
    *messages = (shardq_messages){0};
    struct selection selection;
    shardq_status status = selection_read(client, queue, selector, selector_size, &selection);
    if (status != SHARDQ_OK)
        return status;
    shardq_reader reader;
    reader_init(&reader, client, queue, SHARDQ_PEEK, take);
    reader_select(&reader, &selection);
    while (may_ask(&reader) && !client->interrupted)
        peek_page(&reader);
    if (may_ask(&reader))
        client_failure_note(&reader.failure, SHARDQ_INTERRUPTED, "interrupted");
    return hand_over(&reader, messages);
}

shardq_status shardq_read(shardq_client *client, const char *queue, uint32_t partition,
                          uint64_t first_seq, const shardq_take *take, shardq_messages *messages)
{
    shardq_reader reader;
    reader_init(&reader, client, queue, SHARDQ_PEEK, take);
    uint64_t until_ms = sockets_now_ms() + MIN(reader.wait_ms, UINT32_MAX);
    Wire__Read read = WIRE__READ__INIT;
    read.first_seq = first_seq;
    read.max_count = (uint32_t)MIN(reader.unasked, LIMIT_ANSWER_MESSAGES);
    Wire__Request request = REQUEST_OF(READ, read, &read);
    struct client_request how = {
        .request = &request, .queue = reader.queue, .pinned = true, .partition = partition};
    for (bool again = true; again;) {
        read.wait_ms = (uint32_t)MIN(until_ms - MIN(until_ms, sockets_now_ms()), LIMIT_WAIT_MS);
        result_memory_clear(&reader.memory);
        const struct client_result *result;
        shardq_status status = client_run(client, how, &reader.memory, &result);
        if (status != SHARDQ_OK) {
            result_memory_free(&reader.memory);
            *messages = (shardq_messages){0};
            return status;
        }
        unpack(&reader.memory, result, SHARDQ_PEEK, &reader.failure);
        const Wire__Messages *answer = result->answers->response->messages;
        again = !answer->n_seq_steps && read.first_seq <= answer->tail + 1 &&
                (answer->more || sockets_now_ms() < until_ms);
        read.first_seq = answer->through + 1;
    }
    return hand_over(&reader, messages);
}
