/* Beginning and cancelling a redrive. The request only journals which messages are to go, and
 * consumer/transfer.c sends them afterwards. */
#include "consumer/redrive.h"
#include "consumer/transfer_plan.h"
#include "journal/changes.h"
#include "partition/handlers.h"
#include "partition/idempotency.h"

static bool may_send_to(struct partition_state *self, struct task *task, const Wire__Queue *queue)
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
static bool find_dead_letters(struct partition_state *self, struct task *task,
                              const struct group *group)
{
    const struct coordinator_env *env = self->env;
    for (uint64_t seq; (seq = bitmap_next_absent(&group->done, task->searched + 1)) <= self->commit;
         task->searched = seq) {
        struct stored_message message;
        enum reading reading = state_read(self, seq, LOG_AHEAD, &message);
        if (reading == READ_WAITING)
            return false;
        if (reading != READ_DONE || group_has(group, SET_LEASED, seq) ||
            !transfer_can_return(self, &message))
            continue;
        if (!may_send_to(self, task, env->queue_of(env->context, message.origin.partition)))
            return false;
        bitmap_add_one(&task->found, seq);
    }
    bitmap_subtract(&task->found, &group->done);
    return true;
}

/* Any message can go to a queue that is named. False if the task fails. */
static bool find_all(struct partition_state *self, struct task *task, const struct group *group)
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
    task->found = bitmap_absent(&group->done, 1, self->commit, UINT64_MAX);
    bitmap_subtract(&task->found, &group->sets[SET_LEASED]);
    return true;
}

/* One that asks for nothing special adds its messages to a like one that is under way. */
static bool may_begin(struct partition_state *self, struct task *task, const struct group *group)
{
    const Wire__Redrive *asked = task->request->redrive;
    if (!group->redrive.count || !(asked->id || asked->rate || asked->destination.len ||
                                   redrive_destination(group).size || redrive_newest(group).rate))
        return true;
    task_fail(self, task, WIRE__STATUS__INVALID,
              "a redrive of this queue is under way; wait for it to end, or cancel it");
    return false;
}

static void begin(struct partition_state *self, const struct task *task, struct group *group)
{
    const Wire__Redrive *asked = task->request->redrive;
    struct redrive_record record = redrive_newest(group);
    if (!group->redrive.count) {
        record = (struct redrive_record){.number = record.number + 1,
                                         .id = asked->id ? asked->id : self->now.wall_ms,
                                         .started_at_ms = self->now.wall_ms,
                                         .rate = asked->rate};
        if (asked->destination.len)
            memcpy(record.destination, asked->destination.data, asked->destination.len);
    }
    change_record_seqs(self, &(Journal__Change)CHANGE(REDRIVE, .group = group->id), &task->found);
    record.count = record.moved + group->redrive.count;
    record.cancelled = false;
    redrive_note(self, group, &record);
}

static void cancel(struct partition_state *self, struct task *task, struct group *group)
{
    struct redrive_record record = redrive_newest(group);
    uint64_t id = task->request->redrive->id;
    if (!group->redrive.count || (id && id != record.id))
        return;
    bitmap_unite(&task->found, &group->redrive);
    bitmap_subtract(&task->found, state_in_transfer(self, group));
    change_record_seqs(self, &(Journal__Change)CHANGE(REDRIVE_ENDED, .group = group->id),
                       &task->found);
    record.cancelled = true;
    redrive_note(self, group, &record);
}

void handle_redrive(struct partition_state *self, struct task *task)
{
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
    idempotency_conclude_count(self, task, task->found.count);
}
