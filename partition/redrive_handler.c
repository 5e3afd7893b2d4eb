/* Beginning and cancelling a redrive. The request only journals which messages are to go, and
 * consumer/transfer.c sends them afterwards. */
#include "consumer/redrive.h"
#include "consumer/transfer_plan.h"
#include "journal/changes.h"
#include "partition/handlers.h"
#include "partition/idempotency.h"
#include "partition/selector.h"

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

static const Wire__Redrive *redrive_asked(const struct task *task)
{
    static const Wire__Redrive plain = WIRE__REDRIVE__INIT;
    const Wire__Request *request = task->request;
    if (request->op_case == WIRE__REQUEST__OP_REDRIVE)
        return request->redrive;
    return request->redrive_selected->redrive ? request->redrive_selected->redrive : &plain;
}

/* NULL if it asks for all. */
static const Wire__Selector *selector_asked(const struct task *task)
{
    const Wire__Request *request = task->request;
    return request->op_case == WIRE__REQUEST__OP_REDRIVE ? NULL
                                                         : request->redrive_selected->selector;
}

static bool check_destination(struct partition_state *self, struct task *task, struct slice name)
{
    const Wire__Queue *queue = self->env->queue_named(self->env->context, name);
    if (queue && queue->id != self->queue->id)
        return may_send_to(self, task, queue);
    task_fail(self, task, WIRE__STATUS__INVALID,
              "a redrive's destination must be another queue, and must exist");
    return false;
}

/* Any message can go to a queue that is named. Otherwise only a dead letter can, and only while its
 * queue and its group exist. False while it waits for a read, or if the task fails. */
static bool search(struct partition_state *self, struct task *task, const struct group *group,
                   bool has_destination)
{
    struct stored_message message;
    enum finding finding;
    while ((finding = selector_next_intact(self, task, group, selector_asked(task), &message)) ==
           FOUND) {
        if (group_has(group, SET_LEASED, task->searched) ||
            (!has_destination && !transfer_can_return(self, &message)))
            continue;
        if (!has_destination &&
            !may_send_to(self, task, transfer_origin_queue(self, &message.origin)))
            return false;
        bitmap_add_one(&task->found, task->searched);
    }
    return finding != FIND_WAITING;
}

/* Collects the messages that are to go. False if the task must wait, or has failed. */
static bool choose(struct partition_state *self, struct task *task, const struct group *group)
{
    struct slice destination = binary_slice(redrive_asked(task)->destination);
    if (destination.size && !check_destination(self, task, destination))
        return false;
    if (destination.size && !selector_asked(task))
        task->found = bitmap_absent(&group->done, 1, self->commit, UINT64_MAX);
    else if (!search(self, task, group, destination.size))
        return false;
    bitmap_subtract(&task->found, &group->done);
    bitmap_subtract(&task->found, &group->sets[SET_LEASED]);
    return true;
}

/* One that asks for nothing special adds its messages to a like one that is under way. */
static bool may_begin(struct partition_state *self, struct task *task, const struct group *group)
{
    const Wire__Redrive *asked = redrive_asked(task);
    if (!group->redrive.count || !(asked->id || asked->rate || asked->destination.len ||
                                   redrive_destination(group).size || redrive_newest(group).rate))
        return true;
    task_fail(self, task, WIRE__STATUS__INVALID,
              "a redrive of this queue is under way; wait for it to end, or cancel it");
    return false;
}

static void begin(struct partition_state *self, const struct task *task, struct group *group)
{
    const Wire__Redrive *asked = redrive_asked(task);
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
    uint64_t id = redrive_asked(task)->id;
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
    struct group *group = task_group(self, task);
    if (!group || !selector_check(self, task, selector_asked(task)))
        return;
    if (!redrive_asked(task)->cancel) {
        if (!may_begin(self, task, group) || !choose(self, task, group))
            return;
        /* A selector that matches nothing here leaves no run in the list of redrives. */
        if (task->found.count || !selector_asked(task))
            begin(self, task, group);
    } else if (selector_asked(task)) {
        task_fail(self, task, WIRE__STATUS__INVALID, "a redrive is cancelled as a whole");
        return;
    } else {
        cancel(self, task, group);
    }
    idempotency_conclude_count(self, task, task->found.count);
}
