#include "journal/groups/redrives.h"

#include "proto/binary.h"

enum {
    KEPT_RECORDS = 10
};

struct redrive_record redrive_newest(const struct group *group)
{
    return group->redrives.count ? VECTOR_LAST(&group->redrives) : (struct redrive_record){0};
}

Journal__RedriveRecord redrive_encode(const struct redrive_record *from)
{
    Journal__RedriveRecord record = JOURNAL__REDRIVE_RECORD__INIT;
    record.number = from->number;
    record.id = from->id;
    record.started_at_ms = from->started_at_ms;
    record.destination = binary_of(slice_of_text(from->destination));
    record.rate = from->rate;
    record.count = from->count;
    record.moved = from->moved;
    record.cancelled = from->cancelled;
    record.failed = from->failed;
    return record;
}

void redrive_apply(struct group *group, const Journal__RedriveRecord *record)
{
    if (!record)
        return;
    if (!group->redrives.count || redrive_newest(group).number != record->number)
        VECTOR_PUSH(&group->redrives, (struct redrive_record){0});
    if (group->redrives.count > KEPT_RECORDS)
        VECTOR_REMOVE(&group->redrives, 0, 1);
    struct redrive_record *to = &VECTOR_LAST(&group->redrives);
    *to = (struct redrive_record){
        .number = record->number,
        .id = record->id,
        .started_at_ms = record->started_at_ms,
        .rate = record->rate,
        .count = record->count,
        .moved = record->moved,
        .cancelled = record->cancelled,
        .failed = record->failed,
    };
    if (name_valid(record->destination.data, record->destination.len))
        memcpy(to->destination, record->destination.data, record->destination.len);
}

struct slice redrive_destination(const struct group *group)
{
    return slice_of_text(group->redrives.count ? VECTOR_LAST(&group->redrives).destination : "");
}
