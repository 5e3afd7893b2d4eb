#include "partition/mirror/refusal.h"

#include "proto/operations.h"

/* The list of blocked keys is missing, because a copy keeps no index of its keys. */
static bool only_looks(Wire__Request__OpCase op)
{
    return op == WIRE__REQUEST__OP_PEEK || op == WIRE__REQUEST__OP_FIND ||
           op == WIRE__REQUEST__OP_READ || op == WIRE__REQUEST__OP_EXPORT_PARTITION;
}

static bool is_always_allowed(Wire__Request__OpCase op)
{
    return op == WIRE__REQUEST__OP_DESCRIBE || op == WIRE__REQUEST__OP_APPLY ||
           op == WIRE__REQUEST__OP_OPEN_SESSION || op == WIRE__REQUEST__OP_CLOSE_SESSION;
}

bool mirror_refuses(const struct partition_state *self, Wire__Request__OpCase op)
{
    if (state_is_copy(self))
        return !is_always_allowed(op) && (!only_looks(op) || state_lacks_parts(self));
    const struct operation *operation = operation_of(op);
    return mirrors_stop(self) && !is_always_allowed(op) && op != WIRE__REQUEST__OP_UNMIRROR &&
           op != WIRE__REQUEST__OP_SETTLE &&
           ((operation->mutates && !operation->appends) || op == WIRE__REQUEST__OP_AWAIT);
}

/* A transfer that hears FULL stays with its sender, which says so and tries again. */
void mirror_refuse(struct partition_state *self, struct task *task)
{
    Wire__Request__OpCase op = task->request->op_case;
    Wire__Status status =
        op == WIRE__REQUEST__OP_TRANSFER ? WIRE__STATUS__FULL : WIRE__STATUS__INVALID;
    int size = (int)self->queue->name.len;
    const char *name = (const char *)self->queue->name.data;
    if (!state_is_copy(self))
        task_fail(
            self, task, status,
            "queue %.*s has been handed over to its copy at another site, and changes no more; "
            "use that site",
            size, name);
    else if (only_looks(op))
        task_fail(self, task, status,
                  "queue %.*s is a copy that is not whole yet; `shardq queue show` says how far "
                  "`shardq mirror` has come",
                  size, name);
    else
        task_fail(self, task, status, IS_A_COPY, size, name);
}
