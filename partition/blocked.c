/* The list of blocked keys. It takes them from the group's index, and reads the rest of the backlog
 * to count what waits behind them. The index does not grow: all that it learns goes with the task.
 */
#include "consumer/order.h"
#include "consumer/transfer.h"
#include "journal/seqs.h"
#include "partition/handlers.h"

enum {
    MAX_LISTED_KEYS = 10000,
    MAX_UNINDEXED_KEYS = 1 << 15, /* those beyond are not looked at; none of them is leased */
};

struct key_count {
    UT_hash_handle hh;
    Wire__BlockedKey *blocked; /* NULL if the key is not to be listed */
};

struct key_census {
    struct key_count *counts;
    size_t unindexed_keys;
    uint64_t last; /* later messages are not counted */
    VECTOR(Wire__BlockedKey *) found;
};

static struct key_census *census_of(const struct task *task)
{
    return task->work;
}

static void forget_census(struct task *task)
{
    HASH_CLEAR(hh, census_of(task)->counts);
    VECTOR_FREE(&census_of(task)->found);
    task->work = NULL;
}

static struct key_count *find_count(const struct key_census *census, struct slice name)
{
    const uint8_t *bytes = name.size ? name.data : (const uint8_t *)"";
    struct key_count *count;
    HASH_FIND(hh, census->counts, bytes, name.size, count);
    return count;
}

static void add_count(struct task *task, struct slice name, Wire__BlockedKey *blocked)
{
    struct key_count *count = task_allocate(task, 1, sizeof(*count));
    ProtobufCBinaryData copy = task_copy(task, name);
    const uint8_t *bytes = copy.len ? copy.data : (const uint8_t *)"";
    count->blocked = blocked;
    HASH_ADD_KEYPTR(hh, census_of(task)->counts, bytes, copy.len, count);
    if (blocked)
        VECTOR_PUSH(&census_of(task)->found, blocked);
}

/* The entry for a key whose oldest message is `seq`. NULL if it is free, or about to be. */
static Wire__BlockedKey *describe(const struct partition_state *self, struct task *task,
                                  struct slice name, uint64_t seq, enum key_state state,
                                  uint64_t free_at_ms)
{
    bool stranded = (state == KEY_LEAVING || state == KEY_SPENT) && transfer_lacks_its_queue(self);
    if (state == KEY_READY || (state == KEY_LEAVING && !stranded) ||
        seq <= task->request->list_blocked->after_seq)
        return NULL;
    Wire__BlockedKey *blocked = task_message(task, &wire__blocked_key__descriptor);
    if (!self->settings->unordered)
        blocked->key = task_copy(task, name);
    blocked->seq = seq;
    if (stranded)
        blocked->reason = WIRE__BLOCKED_KEY__REASON__DEAD_LETTER_QUEUE_MISSING;
    else if (state == KEY_SPENT)
        blocked->reason = WIRE__BLOCKED_KEY__REASON__OUT_OF_DELIVERIES;
    else if (state == KEY_DELAYED)
        blocked->reason = WIRE__BLOCKED_KEY__REASON__DELAYED;
    if (state == KEY_LEASED || state == KEY_DELAYED)
        blocked->free_in_ms = greater(free_at_ms, self->now.steady_ms) - self->now.steady_ms;
    return blocked;
}

/* The delivery that holds up a leased key, which need not be that of its oldest message. */
static const struct delivery *first_lease(const struct group *group, const struct key_queue *key)
{
    uint32_t at = key->head;
    while (!group_has_leased(group, key->messages[at].seq))
        at++;
    return group_delivery(group, key->messages[at].seq);
}

static void count_indexed(const struct partition_state *self, struct task *task,
                          const struct group *group, const struct key_queue *key)
{
    const struct delivery *oldest = group_delivery(group, key_oldest(key));
    const struct delivery *holding = key->leased ? first_lease(group, key) : oldest;
    uint64_t free_at_ms;
    enum key_state state = order_obstacle(self, group, &key->messages[key->head], &free_at_ms);
    if (key->leased) {
        state = KEY_LEASED;
        free_at_ms = holding->timer.key;
    }
    Wire__BlockedKey *blocked =
        describe(self, task, key_name(key), key_oldest(key), state, free_at_ms);
    if (!blocked)
        return;
    blocked->deliveries = oldest ? oldest->count : 0;
    if (holding)
        blocked->holder =
            task_copy(task, (struct slice){holding->holder->name, holding->holder->size});
    for (uint32_t at = key->head + 1; at < key->end; at++)
        blocked->waiting += !ranges_has(&group->done, key->messages[at].seq) &&
                            !group_has_leased(group, key->messages[at].seq);
    add_count(task, key_name(key), blocked);
}

static void begin(const struct partition_state *self, struct task *task, const struct group *group)
{
    task->work = task_allocate(task, 1, sizeof(struct key_census));
    task->release_work = forget_census;
    *census_of(task) = (struct key_census){.last = self->settings->unordered ? 0 : self->commit};
    task->searched = group->scanned;
    task->seeks = group->seeks;
    for (enum key_state state = KEY_LEASED; state < KEY_STATES; state++)
        VECTOR_EACH (node, &group->keys.heaps[state])
            count_indexed(self, task, group, OWNER_OF(*node, struct key_queue, node));
}

static void count_unindexed(const struct partition_state *self, struct task *task,
                            const struct group *group, const struct stored_message *message)
{
    struct key_census *census = census_of(task);
    const struct key_count *count = find_count(census, message->key);
    if (count && count->blocked)
        count->blocked->waiting++;
    if (count || census->unindexed_keys == MAX_UNINDEXED_KEYS)
        return;
    const struct key_queue *key = keys_find(&group->keys, message->key);
    if (key && key_oldest(key) < task->searched)
        return;
    struct indexed_message waiting = {
        .seq = task->searched, .due_ms = delay_end(message->time_ms, message->delay_ms, self->now)};
    uint64_t due_ms;
    enum key_state state = order_obstacle(self, group, &waiting, &due_ms);
    add_count(task, message->key, describe(self, task, message->key, waiting.seq, state, due_ms));
    census->unindexed_keys++;
}

/* Counts up to the end or to damage. False while it waits. */
static bool count_rest(struct partition_state *self, struct task *task, const struct group *group)
{
    const struct key_census *census = census_of(task);
    for (struct stored_message message;;) {
        if (task->searched >= self->producers.last_keyed_seq) {
            const struct key_count *keyless = find_count(census, (struct slice){0});
            if (keyless && keyless->blocked)
                keyless->blocked->waiting +=
                    seqs_count_missing(&group->done, task->searched + 1, census->last);
            if (keyless || keys_find(&group->keys, (struct slice){0}))
                return true;
        }
        enum finding finding = order_read_on(self, group, &task->searched, census->last, &message);
        if (finding != FOUND)
            return finding != FIND_WAITING;
        count_unindexed(self, task, group, &message);
    }
}

static int compare_by_seq(const void *a, const void *b)
{
    uint64_t first = (*(Wire__BlockedKey *const *)a)->seq;
    uint64_t second = (*(Wire__BlockedKey *const *)b)->seq;
    return (first > second) - (first < second);
}

static Wire__BlockedKeys *first_page(struct task *task)
{
    Wire__BlockedKeys *page = task_message(task, &wire__blocked_keys__descriptor);
    page->keys = task_allocate(task, census_of(task)->found.count, sizeof(Wire__BlockedKey *));
    size_t count = 0;
    /* A message that needs an operator is listed even with none behind it. */
    VECTOR_EACH (key, &census_of(task)->found)
        if ((*key)->waiting || (*key)->reason >= WIRE__BLOCKED_KEY__REASON__OUT_OF_DELIVERIES)
            page->keys[count++] = *key;
    if (count)
        qsort((void *)page->keys, count, sizeof(Wire__BlockedKey *), compare_by_seq);
    uint32_t asked = task->request->list_blocked->max_count;
    page->n_keys = lesser(count, lesser(asked ? asked : UINT32_MAX, MAX_LISTED_KEYS));
    page->more = page->n_keys < count;
    return page;
}

void handle_list_blocked(struct partition_state *self, struct task *task)
{
    struct group *group = task_group(self, task);
    if (!group)
        return;
    if (task->work && task->seeks != group->seeks)
        forget_census(task);
    if (!task->work) {
        if (order_catch_up(self, group) == FIND_WAITING)
            return;
        begin(self, task, group);
    }
    if (!count_rest(self, task, group))
        return;
    task->response.result_case = WIRE__RESPONSE__RESULT_BLOCKED;
    task->response.blocked = first_page(task);
    task_looked(self, task);
}
