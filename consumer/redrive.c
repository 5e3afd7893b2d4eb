#include "consumer/redrive.h"

#include "consumer/changes.h"
#include "consumer/moves.h"
#include "consumer/seqs.h"

enum {
    KEPT_RECORDS = 10,
    PACED_MOVES_PER_SECOND = 10,
};

/* ---- The record */

static struct redrive_record newest(const struct group *group)
{
    return group->redrives.count ? VECTOR_LAST(&group->redrives) : (struct redrive_record){0};
}

static Journal__RedriveRecord encode(const struct redrive_record *from)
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
    if (!group->redrives.count || newest(group).number != record->number)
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

static void note(struct coordinator *self, const struct group *group,
                 const struct redrive_record *from)
{
    Journal__RedriveRecord record = encode(from);
    change_record(self,
                  &(Journal__Change)CHANGE(REDRIVE_NOTED, .group = group->id, .redrive = &record));
}

void redrive_write_records(struct journal *journal, const struct group *group)
{
    VECTOR_EACH (kept, &group->redrives) {
        Journal__RedriveRecord record = encode(kept);
        journal_write(journal, &(Journal__Change)CHANGE(REDRIVE_NOTED, .group = group->id,
                                                        .redrive = &record));
    }
}

void redrive_note_moved(struct coordinator *self, const struct group *group, uint64_t count)
{
    struct redrive_record record = newest(group);
    record.moved += count;
    note(self, group, &record);
}

void redrive_note_failure(struct coordinator *self, const struct group *group)
{
    struct redrive_record record = newest(group);
    record.failed = true;
    note(self, group, &record);
}

void redrive_describe(struct task *task, const struct group *group, Wire__GroupState *state)
{
    state->redrives = task_allocate(task, group->redrives.count, sizeof(Wire__RedriveRun *));
    VECTOR_EACH (record, &group->redrives) {
        Wire__RedriveRun *run = task_message(task, &wire__redrive_run__descriptor);
        run->id = record->id;
        run->started_at_ms = record->started_at_ms;
        run->destination = task_copy(task, slice_of_text(record->destination));
        run->rate = record->rate;
        run->count = record->count;
        run->moved = record->moved;
        run->running = group->redrive.count && record == &VECTOR_LAST(&group->redrives);
        run->cancelled = record->cancelled;
        run->failed = record->failed;
        state->redrives[state->n_redrives++] = run;
    }
}

/* ---- While it runs */

struct slice redrive_destination(const struct group *group)
{
    return slice_of_text(group->redrives.count ? VECTOR_LAST(&group->redrives).destination : "");
}

/* A queue's partitions share the rate. */
static uint64_t own_rate(const struct coordinator *self, const struct group *group)
{
    uint32_t rate = newest(group).rate;
    return rate ? greater(rate / greater(self->settings->partitions, 1), 1) : 0;
}

size_t redrive_allowance(struct coordinator *self, const struct group *group)
{
    uint64_t rate = own_rate(self, group);
    if (!rate)
        return SIZE_MAX;
    if (group->redrive_due_ms <= self->now.steady_ms)
        return greater(rate / PACED_MOVES_PER_SECOND, 1);
    state_wake(self, group->redrive_due_ms);
    return 0;
}

void redrive_note_sent(const struct coordinator *self, struct group *group, uint64_t count)
{
    uint64_t rate = own_rate(self, group);
    if (rate && count)
        group->redrive_due_ms = self->now.steady_ms + (count * 1000 + rate - 1) / rate;
}

/* ---- The order */

static bool may_send_to(struct coordinator *self, struct task *task, const Wire__Queue *queue)
{
    const struct coordinator_env *env = self->env;
    if (!task->call->access_key || env->may_return(env->context, task->call, queue))
        return true;
    task_fail(self, task, WIRE__STATUS__DENIED,
              "some dead letters would go to queue %.*s, and the access key lacks the right to "
              "produce to it; none was sent",
              (int)queue->name.len, (const char *)queue->name.data);
    return false;
}

/* Collects the dead letters that can go back. False while it waits for a read, or if it fails. */
static bool find_dead_letters(struct coordinator *self, struct task *task,
                              const struct group *group)
{
    const struct coordinator_env *env = self->env;
    for (uint64_t seq; (seq = ranges_gap(&group->done, task->searched + 1).first) <= self->commit;
         task->searched = seq) {
        struct stored_message message;
        enum reading reading = state_read(self, seq, LOG_AHEAD, &message);
        if (reading == READ_WAITING)
            return false;
        if (reading != READ_DONE || group_has_leased(group, seq) ||
            !moves_can_return(self, &message))
            continue;
        if (!may_send_to(self, task, env->queue_of(env->context, message.origin.partition)))
            return false;
        ranges_add(&task->found, seq, seq);
    }
    seqs_subtract(&task->found, &group->done);
    return true;
}

/* Any message can go to a queue that is named. False if the task fails. */
static bool find_all(struct coordinator *self, struct task *task, const struct group *group)
{
    struct slice name = binary_slice(task->request->redrive->destination);
    const Wire__Queue *queue = self->env->queue_named(self->env->context, name);
    if (!queue || queue->id == self->queue->id) {
        task_fail(self, task, WIRE__STATUS__INVALID,
                  "a redrive's destination must be another queue, and must exist");
        return false;
    }
    if (!may_send_to(self, task, queue))
        return false;
    task->found = seqs_missing(&group->done, 1, self->commit, UINT64_MAX);
    for (const struct delivery *delivery = group->deliveries; delivery;
         delivery = delivery->hh.next)
        if (delivery->leased)
            ranges_remove(&task->found, delivery->seq, delivery->seq);
    return true;
}

/* One that asks for nothing special adds its messages to a like one that is under way. */
static bool may_begin(struct coordinator *self, struct task *task, const struct group *group)
{
    const Wire__Redrive *asked = task->request->redrive;
    if (!group->redrive.count || !(asked->id || asked->rate || asked->destination.len ||
                                   redrive_destination(group).size || newest(group).rate))
        return true;
    task_fail(self, task, WIRE__STATUS__INVALID,
              "a redrive of this queue is under way; wait for it to end, or cancel it");
    return false;
}

static void begin(struct coordinator *self, const struct task *task, struct group *group)
{
    const Wire__Redrive *asked = task->request->redrive;
    struct redrive_record record = newest(group);
    if (!group->redrive.count) {
        record = (struct redrive_record){.number = record.number + 1,
                                         .id = asked->id ? asked->id : self->now.wall_ms,
                                         .started_at_ms = self->now.wall_ms,
                                         .rate = asked->rate};
        if (asked->destination.len)
            memcpy(record.destination, asked->destination.data, asked->destination.len);
    }
    change_record_seqs(self, &(Journal__Change)CHANGE(REDRIVE, .group = group->id), &task->found);
    record.count = record.moved + ranges_size(&group->redrive);
    record.cancelled = false;
    note(self, group, &record);
}

static void cancel(struct coordinator *self, struct task *task, struct group *group)
{
    struct redrive_record record = newest(group);
    uint64_t id = task->request->redrive->id;
    if (!group->redrive.count || (id && id != record.id))
        return;
    seqs_add(&task->found, &group->redrive);
    seqs_subtract(&task->found, state_moving(self, group));
    change_record_seqs(self, &(Journal__Change)CHANGE(REDRIVE_ENDED, .group = group->id),
                       &task->found);
    record.cancelled = true;
    note(self, group, &record);
}

void redrive_run(struct coordinator *self, struct task *task, struct client_session *session)
{
    (void)session;
    const Wire__Redrive *asked = task->request->redrive;
    struct group *group = task_group(self, task);
    if (!group)
        return;
    if (asked->cancel)
        cancel(self, task, group);
    else if (may_begin(self, task, group) &&
             (asked->destination.len ? find_all : find_dead_letters)(self, task, group))
        begin(self, task, group);
    else
        return;
    numbered_conclude_count(self, task, ranges_size(&task->found));
}
