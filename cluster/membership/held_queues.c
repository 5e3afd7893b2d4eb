#include "cluster/membership/held_queues.h"

#include "base/text.h"
#include "proto/holds.h"

#include <stdio.h>

static void add_name(struct held_queues *held, struct slice queue)
{
    char name[sizeof(held->names[0])];
    snprintf(name, sizeof(name), "%.*s", (int)queue.size, (const char *)queue.data);
    size_t at = held->count;
    while (at && strcmp(name, held->names[at - 1]) < 0)
        at--;
    if (at && strcmp(name, held->names[at - 1]) == 0)
        return;
    if (held->count == HELD_NAMES)
        held->more = true;
    else
        held->count++;
    if (at == HELD_NAMES)
        return;
    memmove(held->names + at + 1, held->names + at, (held->count - at - 1) * sizeof(name));
    memcpy(held->names[at], name, sizeof(name));
}

void held_queues_add(struct held_queues *held, struct slice queue)
{
    held->partitions++;
    add_name(held, queue);
}

void held_queues_merge(struct held_queues *held, const Wire__HeldQueues *reported)
{
    held->partitions += reported->partitions;
    held->more |= reported->more;
    for (size_t i = 0; i < reported->n_queues; i++)
        add_name(held, slice_of_text(reported->queues[i]));
}

void held_queues_explain(const struct held_queues *held, unsigned kind, struct buffer *out)
{
    bool one = held->count == 1 && !held->more;
    append_text(out, one ? "queue" : "queues");
    for (size_t i = 0; i < held->count; i++)
        append_format(out, "%s %s", i ? "," : "", held->names[i]);
    if (held->more)
        append_format(out, " and others (%u partitions in all)", held->partitions);
    append_format(out, " %s held back by %s: %s; %s", one ? "is" : "are", hold_kinds[kind].name,
                  hold_kinds[kind].cause, hold_kinds[kind].remedy);
}
