#include "cluster/membership/held_queues.h"

#include "base/text.h"

#include <stdio.h>

enum {
    FIRST_MIRROR_NUMBER = 100, /* beyond any Hold, since a set of those has 32 bits */
};

uint32_t held_kind_number(unsigned kind)
{
    return kind < HOLD_KINDS ? kind : FIRST_MIRROR_NUMBER + kind - HOLD_KINDS;
}

unsigned held_kind_of(uint32_t number)
{
    uint32_t status = number - FIRST_MIRROR_NUMBER;
    return status < MIRROR_STATUSES && mirror_status_kinds[status].trouble ? HOLD_KINDS + status
                                                                           : hold_kind_of(number);
}

bool held_kind_is_throttle(unsigned kind)
{
    return kind < HOLD_KINDS && hold_kinds[kind].throttle;
}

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
    if (kind >= HOLD_KINDS) {
        const struct mirror_status_kind *status = &mirror_status_kinds[kind - HOLD_KINDS];
        append_format(out, ": %s; %s", status->description, status->remedy);
        return;
    }
    append_format(out, " %s held back by %s: %s; %s", one ? "is" : "are", hold_kinds[kind].name,
                  hold_kinds[kind].cause, hold_kinds[kind].remedy);
}
