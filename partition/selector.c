#include "partition/selector.h"

#include "consumer/transfer_plan.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    ID_DIGITS = 32,
};

bool selector_check(struct partition_state *self, struct task *task, const Wire__Selector *selector)
{
    if (selector && selector->text.len > LIMIT_REASON_BYTES)
        task_fail(self, task, WIRE__STATUS__TOO_LARGE,
                  "the text to look for may be at most %d bytes", LIMIT_REASON_BYTES);
    return !task->concluded;
}

/* A letter that died before format 2 has only the id of its group. */
static struct slice failing_group(const struct partition_state *self,
                                  const struct message_origin *origin)
{
    if (origin->group_name.size)
        return origin->group_name;
    const Wire__Queue *queue = transfer_origin_queue(self, origin);
    const Wire__Group *group = queue ? queue_group_with_id(queue, origin->group) : NULL;
    return group ? binary_slice(group->name) : (struct slice){0};
}

static bool contains(struct slice bytes, struct slice text)
{
    return bytes.size >= text.size && memmem(bytes.data, bytes.size, text.data, text.size);
}

/* Most messages are told from it by the last digit, which saves writing their ids. */
static bool is_id(struct message_id id, struct slice text)
{
    if (text.size != ID_DIGITS ||
        text.data[ID_DIGITS - 1] != (uint8_t) "0123456789abcdef"[id.seq % 16])
        return false;
    char digits[ID_DIGITS + 1];
    (void)snprintf(digits, sizeof(digits), "%016" PRIx64 "%016" PRIx64, id.birth, id.seq);
    return memcmp(digits, text.data, ID_DIGITS) == 0;
}

static bool has_text(const struct partition_state *self, uint64_t seq,
                     const struct stored_message *message, struct slice text)
{
    return contains(message->body, text) || contains(message->key, text) ||
           contains(message->dedup_id, text) ||
           (message->header_count && contains(message->headers, text)) ||
           (message->has_origin && contains(message->origin.failure, text)) ||
           is_id(message_id_of(message, self->partition, seq), text);
}

static bool matches(const struct partition_state *self, const Wire__Selector *selector,
                    uint64_t seq, const struct stored_message *message)
{
    struct slice group = binary_slice(selector->origin_group);
    struct slice text = binary_slice(selector->text);
    return (!selector->keyed_case || slice_equal(message->key, binary_slice(selector->key))) &&
           (!group.size ||
            (message->has_origin && slice_equal(failing_group(self, &message->origin), group))) &&
           (!text.size || has_text(self, seq, message, text));
}

static void begin(const struct partition_state *self, struct task *task, const struct group *group,
                  const Wire__Selector *selector, uint64_t after_seq)
{
    task->checked = true;
    task->seeks = group->seeks;
    task->searched = lesser(after_seq, self->commit);
    task->search_end = self->commit;
    bitmap_free(&task->found);
    if (selector && selector->seq) {
        task->search_end = lesser(selector->seq, self->commit);
        task->searched = greater(task->searched, lesser(selector->seq - 1, self->commit));
    }
}

enum finding selector_next(struct partition_state *self, struct task *task,
                           const struct group *group, const Wire__Selector *selector,
                           uint64_t after_seq, struct stored_message *message)
{
    if (!task->checked || task->seeks != group->seeks)
        begin(self, task, group, selector, after_seq);
    enum finding finding;
    do
        finding = scan_read_on(self, group, &task->searched, task->search_end, message);
    while (finding == FOUND && selector && !matches(self, selector, task->searched, message));
    if (finding == FIND_ENDED)
        task->searched = greater(task->searched, task->search_end);
    return finding;
}

enum finding selector_next_intact(struct partition_state *self, struct task *task,
                                  const struct group *group, const Wire__Selector *selector,
                                  struct stored_message *message)
{
    enum finding finding;
    while ((finding = selector_next(self, task, group, selector, 0, message)) == FIND_DAMAGED)
        task->searched++;
    return finding;
}
