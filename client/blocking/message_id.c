/* shardq_message has a released layout, and cannot grow. So ids are kept beside the messages, as
 * the runs in which the server sends them, and are found by a message's place in its array. */
#include "client/blocking/message_id.h"

#include "client/blocking/life.h"

#include <inttypes.h>
#include <stdio.h>

struct id_run {
    size_t first, count; /* of the items */
    bool given;          /* a server that is too old gives no ids */
    uint64_t birth, shift;
};

bool message_ids_keep(struct result_memory *memory, const Wire__Messages *from)
{
    size_t first = memory->items.size / sizeof(shardq_message);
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

/* A copy of an item is found by its members, which takes a search. */
static const struct id_run *run_of(const struct result_memory *memory,
                                   const shardq_message *message, bool copied)
{
    const shardq_message *items = (const shardq_message *)memory->items.data;
    size_t count = memory->items.size / sizeof(*items);
    size_t index = copied ? 0 : ((uintptr_t)message - (uintptr_t)items) / sizeof(*items);
    while (copied && index < count && !same_message(&items[index], message))
        index++;
    if (index >= count || !memory->id_runs.size)
        return NULL;
    return bsearch(&index, memory->id_runs.data, memory->id_runs.size / sizeof(struct id_run),
                   sizeof(struct id_run), compare_with_run);
}

static const struct id_run *find_run(const shardq_client *client, const shardq_message *message,
                                     bool copied)
{
    const struct id_run *run = run_of(&client->messages, message, copied);
    for (const struct client_handle *at = client->handles; at && !run; at = at->next)
        run = at->messages ? run_of(at->messages, message, copied) : NULL;
    return run;
}

bool shardq_message_id(const shardq_client *client, const shardq_message *message,
                       char text[SHARDQ_ID_TEXT_BYTES])
{
    const struct id_run *run = find_run(client, message, false);
    run = run ? run : find_run(client, message, true);
    text[0] = '\0';
    if (run && run->given)
        (void)snprintf(text, SHARDQ_ID_TEXT_BYTES, "%016" PRIx64 "%016" PRIx64, run->birth,
                       message->seq + run->shift);
    return text[0] != '\0';
}
