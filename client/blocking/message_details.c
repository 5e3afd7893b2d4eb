/* shardq_message and shardq_origin have released layouts, and cannot grow. So ids and reasons are
 * kept beside the messages, and are found by a message's place in its array. The rest of an origin
 * lies behind it. */
#include "client/blocking/message_details.h"

#include "client/blocking/life.h"

#include <inttypes.h>
#include <stdio.h>

struct id_run {
    size_t first, count; /* of the items */
    bool given;          /* a server that is too old gives no ids */
    uint64_t birth, shift;
};

struct kept_reason {
    size_t index; /* of the item */
    shardq_bytes text;
};

struct described_origin {
    shardq_origin origin;
    const char *group;
    const Wire__Origin *answer;
};

/* ---- Keeping */

static bool keep_ids(struct result_memory *memory, const Wire__Messages *from, size_t first)
{
    struct id_run run = {.first = first, .count = from->n_seq_steps};
    if (!from->n_id_counts)
        return buffer_try_append(&memory->id_runs, &run, sizeof(run));
    for (size_t i = 0; i < from->n_id_counts; first += from->id_counts[i++]) {
        run = (struct id_run){first, from->id_counts[i], true, from->id_births[i],
                              from->id_shifts[i]};
        if (!buffer_try_append(&memory->id_runs, &run, sizeof(run)))
            return false;
    }
    return true;
}

static bool keep_reasons(struct result_memory *memory, const Wire__Messages *from, size_t first)
{
    for (size_t i = 0; i < from->n_failures; i++) {
        const Wire__Failure *given = from->failures[i];
        struct kept_reason reason = {first + given->index, bytes_of_binary(given->reason)};
        if (given->index < from->n_seq_steps &&
            !buffer_try_append(&memory->reasons, &reason, sizeof(reason)))
            return false;
    }
    return true;
}

static bool keep_origins(struct result_memory *memory, const Wire__Messages *from,
                         shardq_message *messages)
{
    for (size_t i = 0; i < from->n_origins; i++) {
        const Wire__Origin *given = from->origins[i];
        struct described_origin *described = arena_allocate(&memory->arena, sizeof(*described));
        const char *queue = result_memory_text(memory, given->queue);
        const char *group = result_memory_text(memory, given->group);
        if (!described || !queue || !group)
            return false;
        *described = (struct described_origin){
            {queue, given->seq, given->reason == WIRE__ORIGIN__REASON__EXPIRED}, group, given};
        if (given->index < from->n_seq_steps)
            messages[given->index].origin = &described->origin;
    }
    return true;
}

bool message_details_keep(struct result_memory *memory, const Wire__Messages *from,
                          shardq_message *messages)
{
    size_t first = memory->items.size / sizeof(shardq_message);
    return keep_origins(memory, from, messages) && keep_ids(memory, from, first) &&
           keep_reasons(memory, from, first);
}

/* ---- Looking up */

const char *shardq_origin_group(const shardq_origin *origin)
{
    return ((const struct described_origin *)origin)->group;
}

uint32_t shardq_origin_deliveries(const shardq_origin *origin)
{
    return ((const struct described_origin *)origin)->answer->deliveries;
}

shardq_bytes shardq_origin_reason(const shardq_origin *origin)
{
    return bytes_of_binary(((const struct described_origin *)origin)->answer->failure);
}

static int compare_with_reason(const void *key, const void *member)
{
    size_t index = *(const size_t *)key;
    const struct kept_reason *reason = member;
    return (index > reason->index) - (index < reason->index);
}

static int compare_with_run(const void *key, const void *member)
{
    size_t index = *(const size_t *)key;
    const struct id_run *run = member;
    return index < run->first ? -1 : index - run->first >= run->count;
}

static bool same_message(const shardq_message *a, const shardq_message *b)
{
    return a->seq == b->seq && a->partition == b->partition && a->body.data == b->body.data &&
           a->enqueued_at_ms == b->enqueued_at_ms;
}

/* Where a message is kept. `memory` is NULL if it is not. */
struct place {
    const struct result_memory *memory;
    size_t index;
};

/* A copy of an item is found by its members, which takes a search. */
static struct place place_in(const struct result_memory *memory, const shardq_message *message,
                             bool copied)
{
    const shardq_message *items = (const shardq_message *)memory->items.data;
    size_t count = memory->items.size / sizeof(*items);
    size_t index = copied ? 0 : ((uintptr_t)message - (uintptr_t)items) / sizeof(*items);
    while (copied && index < count && !same_message(&items[index], message))
        index++;
    return (struct place){index < count ? memory : NULL, index};
}

static struct place place_of(const shardq_client *client, const shardq_message *message)
{
    struct place place = {0};
    for (int copied = 0; copied <= 1 && !place.memory; copied++) {
        place = place_in(&client->messages, message, copied);
        for (const struct client_handle *at = client->handles; at && !place.memory; at = at->next)
            if (at->messages)
                place = place_in(at->messages, message, copied);
    }
    return place;
}

bool shardq_message_id(const shardq_client *client, const shardq_message *message,
                       char text[SHARDQ_ID_TEXT_BYTES])
{
    struct place place = place_of(client, message);
    text[0] = '\0';
    if (!place.memory || !place.memory->id_runs.size)
        return false;
    const struct buffer *runs = &place.memory->id_runs;
    const struct id_run *run = bsearch(&place.index, runs->data, runs->size / sizeof(*run),
                                       sizeof(*run), compare_with_run);
    if (run && run->given)
        (void)snprintf(text, SHARDQ_ID_TEXT_BYTES, "%016" PRIx64 "%016" PRIx64, run->birth,
                       message->seq + run->shift);
    return text[0] != '\0';
}

shardq_bytes shardq_message_reason(const shardq_client *client, const shardq_message *message)
{
    struct place place = place_of(client, message);
    if (!place.memory || !place.memory->reasons.size)
        return (shardq_bytes){0};
    const struct buffer *reasons = &place.memory->reasons;
    const struct kept_reason *reason =
        bsearch(&place.index, reasons->data, reasons->size / sizeof(*reason), sizeof(*reason),
                compare_with_reason);
    return reason ? reason->text : (shardq_bytes){0};
}
