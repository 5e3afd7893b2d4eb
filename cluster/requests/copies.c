/* The record of a queue that is a mirror's copy: making it, keeping it like the source's, and the
 * steps by which it becomes a queue.
 *
 * A planned switch is decided here, by the swap from ASKED to SWITCHING. The source stops only
 * after that, and the switch can be called off only before it. So an operator who gives up waiting
 * never leaves both sites refusing writes, and a mirror that dies leaves the next one a switch to
 * finish. */
#include "cluster/requests/handlers.h"

#include "proto/copies.h"

static void create(struct node *node, struct request *request, const Wire__PutCopy *put)
{
    Wire__Queue queue;
    if (!imports_adopt(node, request, put->source, &queue))
        return;
    Wire__Copy copy = WIRE__COPY__INIT;
    copy.source_site = put->source_site;
    copy.source_id = put->source->id;
    copy.source_version = put->source->version;
    queue.copy = &copy;
    queue.archive = put->source->id; /* Its partitions are filled as an import fills them. */
    queues_write_new(node, request, queue);
}

static void write_copy(struct node *node, struct request *request, Wire__Queue queue,
                       Wire__Copy copy)
{
    /* The source's groups have ids up to its version, and one that is made here later needs
     * another. */
    uint32_t last_id =
        catalog_queue(&node->catalog, binary_slice(queue.name))->record->last_group_id;
    queue.version = greater(queue.version, copy.source_version);
    queue.copy = &copy;
    queues_write_changed(node, request, queue,
                         (uint32_t)(greater(copy.source_version, last_id) - last_id));
}

static void follow(struct node *node, struct request *request, Wire__Queue queue,
                   const Wire__Queue *source)
{
    Wire__Queue adopted;
    if (!imports_adopt(node, request, source, &adopted))
        return;
    if (adopted.settings->partitions != queue.settings->partitions ||
        adopted.settings->unordered != queue.settings->unordered) {
        request_fail(request, WIRE__STATUS__INVALID, "a queue's partitions and order never change");
        return;
    }
    adopted.settings->stripe = queue.settings->stripe;
    queue.settings = adopted.settings;
    queue.groups = adopted.groups;
    queue.n_groups = adopted.n_groups;
    queue.made_fair = adopted.made_fair;
    Wire__Copy copy = *queue.copy;
    copy.source_version = source->version;
    write_copy(node, request, queue, copy);
}

/* Two histories are never merged: a copy takes only the queue that it was made for, by that one's
 * id.
 */
void copies_decide_put(struct node *node, struct request *request)
{
    const Wire__Queue *queue = queues_named(node, request);
    const Wire__PutCopy *put = request->call.request->put_copy;
    if (!put->source->id) {
        request_fail(request, WIRE__STATUS__INVALID, "give the source's id");
    } else if (put->id ? !queue || queue->id != put->id : put->source_deleted) {
        request_fail(request, WIRE__STATUS__NO_QUEUE, "the copy has been deleted");
    } else if (!queue) {
        create(node, request, put);
    } else if (!queue->copy || queue->copy->source_id != put->source->id) {
        request_fail(request, WIRE__STATUS__EXISTS,
                     "a queue of that name exists, and a mirror never overwrites one");
    } else if (queue_is_copy(queue) && put->source_deleted && !queue->copy->source_deleted) {
        Wire__Copy copy = *queue->copy;
        copy.source_deleted = true;
        write_copy(node, request, *queue, copy);
    } else if (queue_is_copy(queue) && put->source->version > queue->copy->source_version) {
        follow(node, request, *queue, put->source);
    } else {
        queues_answer(node, request, queue);
    }
}

static bool may_move(const Wire__Copy *copy, const Wire__Promote *asked)
{
    switch (asked->state) {
    case WIRE__COPY__STATE__ASKED:
        return copy->state == WIRE__COPY__STATE__FOLLOWING && asked->attempt > copy->attempt;
    case WIRE__COPY__STATE__FOLLOWING:
        return copy->state == WIRE__COPY__STATE__ASKED
                   ? asked->attempt >= copy->attempt
                   : copy->state == WIRE__COPY__STATE__FOLLOWING && asked->attempt > copy->attempt;
    case WIRE__COPY__STATE__SWITCHING:
        return copy->state == WIRE__COPY__STATE__ASKED && asked->attempt == copy->attempt;
    case WIRE__COPY__STATE__PROMOTED:
        return copy->state == WIRE__COPY__STATE__SWITCHING;
    case WIRE__COPY__STATE__FORCED:
        return copy->state < WIRE__COPY__STATE__PROMOTED;
    default:
        return false;
    }
}

void copies_decide_promote(struct node *node, struct request *request)
{
    const Wire__Queue *queue = queues_named(node, request);
    const Wire__Promote *asked = request->call.request->promote;
    if (!queue || queue->id != asked->id) {
        request_fail(request, WIRE__STATUS__NO_QUEUE, "the copy has been deleted");
    } else if (!queue->copy) {
        request_fail(request, WIRE__STATUS__INVALID, "queue %.*s is no mirror's copy",
                     (int)queue->name.len, (const char *)queue->name.data);
    } else if (may_move(queue->copy, asked)) {
        Wire__Copy copy = *queue->copy;
        copy.state = asked->state;
        copy.attempt = (uint32_t)greater(copy.attempt, asked->attempt);
        if (asked->state == WIRE__COPY__STATE__ASKED)
            copy.drain_ms = asked->drain_ms;
        write_copy(node, request, *queue, copy);
    } else {
        queues_answer(node, request, queue);
    }
}
