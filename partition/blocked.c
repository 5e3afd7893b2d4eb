/* The list of blocked keys. It reads the group's backlog once, to find each key's oldest message
 * and count what waits behind it. The index does not grow: all that it learns goes with the task.
 */
#include "proto/blocked.h"
#include "consumer/indexing.h"
#include "consumer/placing.h"
#include "consumer/transfer_plan.h"
#include "partition/handlers.h"

enum {
    MAX_LISTED_KEYS = 10000,
    /* Beyond so many keys it notes only those that the index knows to be held up, and then no more
     * than as many again. */
    MAX_KEYS = 1 << 15,
};

struct key_count {
    UT_hash_handle hh;
    ProtobufCBinaryData name;
    struct indexed_message oldest;
    uint64_t first_leased; /* which need not be the oldest; or 0 */
    uint64_t waiting;
};

struct key_census {
    struct key_count *counts; /* by their oldest messages */
    uint64_t last;            /* later messages are not counted */
    bool counted;
};

static struct key_census *census_of(const struct task *task)
{
    return task->work;
}

static void forget_census(struct task *task)
{
    HASH_CLEAR(hh, census_of(task)->counts);
    task->work = NULL;
}

/* ---- Counting */

static struct key_count *find_count(const struct key_census *census, struct slice name)
{
    const uint8_t *bytes = name.size ? name.data : (const uint8_t *)"";
    struct key_count *count;
    HASH_FIND(hh, census->counts, bytes, name.size, count);
    return count;
}

static struct key_count *add_count(struct task *task, struct slice name,
                                   struct indexed_message oldest)
{
    struct key_count *count = task_allocate(task, 1, sizeof(*count));
    *count = (struct key_count){.name = task_copy(task, name), .oldest = oldest};
    const uint8_t *bytes = count->name.len ? count->name.data : (const uint8_t *)"";
    HASH_ADD_KEYPTR(hh, census_of(task)->counts, bytes, count->name.len, count);
    return count;
}

static bool is_known_to_block(const struct group *group, uint64_t seq, struct slice name)
{
    const struct key_queue *key = keys_find(&group->keys, name);
    if (!key || key->head == key->end)
        return group_has(group, SET_STUCK, seq) ||
               (group_has(group, SET_ANCHORS, seq) && group_has(group, SET_PARKED, seq) &&
                !group_has(group, SET_BACKLOG, seq));
    return key->state != KEY_READY && key_oldest(key) == seq;
}

static void count_message(const struct partition_state *self, struct task *task,
                          const struct group *group, const struct stored_message *message)
{
    uint64_t seq = task->searched;
    size_t keys = HASH_COUNT(census_of(task)->counts);
    struct key_count *count = find_count(census_of(task), message->key);
    bool leased = group_has(group, SET_LEASED, seq);
    if (count)
        count->waiting += !leased;
    else if (keys < MAX_KEYS ||
             (keys < (size_t)2 * MAX_KEYS && seq > task->request->list_blocked->after_seq &&
              is_known_to_block(group, seq, message->key)))
        count = add_count(
            task, message->key,
            (struct indexed_message){
                .seq = seq, .due_ms = delay_end(message->time_ms, message->delay_ms, self->now)});
    if (count && leased && !count->first_leased)
        count->first_leased = seq;
}

/* Past the last message with a key, the rest need not be read. */
static bool count_keyless_rest(const struct partition_state *self, struct task *task,
                               const struct group *group)
{
    struct key_count *keyless = task->searched >= self->producers.last_keyed_seq
                                    ? find_count(census_of(task), (struct slice){0})
                                    : NULL;
    if (!keyless)
        return false;
    struct bitmap rest =
        bitmap_absent(&group->done, task->searched + 1, census_of(task)->last, UINT64_MAX);
    struct bitmap leased = bitmap_common(&rest, &group->sets[SET_LEASED]);
    keyless->waiting += rest.count - leased.count;
    if (leased.count && !keyless->first_leased)
        keyless->first_leased = bitmap_next(&leased, 0);
    bitmap_free(&rest);
    bitmap_free(&leased);
    return true;
}

/* Counts up to the end or to damage. False while it waits. */
static bool count_backlog(struct partition_state *self, struct task *task,
                          const struct group *group)
{
    for (struct stored_message message; !count_keyless_rest(self, task, group);) {
        enum finding finding =
            scan_read_on(self, group, &task->searched, census_of(task)->last, &message);
        if (finding != FOUND)
            return finding != FIND_WAITING;
        count_message(self, task, group, &message);
    }
    return true;
}

/* Nothing waits behind a message of an unordered queue, so only those that are stuck are listed. */
static void count_unordered(struct task *task, const struct group *group)
{
    struct bitmap stuck = bitmap_copy(&group->sets[SET_STUCK]);
    for (enum key_state state = KEY_SPENT; state <= KEY_LEAVING; state++)
        VECTOR_EACH (entry, &group->keys.heaps[state])
            bitmap_add_one(&stuck, key_oldest(OWNER_OF(entry->node, struct key_queue, node)));
    struct bitmap first = bitmap_lowest(
        &stuck, lesser(task->request->list_blocked->after_seq, BITMAP_END) + 1, MAX_KEYS);
    BITMAP_EACH (seq, &first)
        add_count(task, (struct slice){(const uint8_t *)&seq, sizeof(seq)},
                  (struct indexed_message){.seq = seq});
    bitmap_free(&stuck);
    bitmap_free(&first);
}

/* ---- Describing */

/* Whether a key is worth a closer look. One that needs an operator is listed even with none behind.
 */
static bool may_be_blocked(const struct partition_state *self, const struct task *task,
                           const struct group *group, const struct key_count *count)
{
    uint64_t seq = count->oldest.seq;
    return seq > task->request->list_blocked->after_seq && !bitmap_has(&group->done, seq) &&
           (count->waiting || (!count->first_leased &&
                               (group_delivery(group, seq) || group_has(group, SET_STUCK, seq) ||
                                placing_is_leaving(self, group, seq))));
}

/* NULL if the key is free, or about to be. */
static Wire__BlockedKey *describe(const struct partition_state *self, struct task *task,
                                  const struct group *group, const struct key_count *count)
{
    const struct delivery *oldest = group_delivery(group, count->oldest.seq);
    bool leased = group_has(group, SET_LEASED, count->first_leased);
    const struct delivery *holding = leased ? group_delivery(group, count->first_leased) : oldest;
    uint64_t free_at_ms;
    enum key_state state = placing_obstacle(self, group, &count->oldest, &free_at_ms);
    if (leased) {
        state = KEY_LEASED;
        free_at_ms = holding->timer.key;
    }
    bool stranded = (state == KEY_LEAVING || state == KEY_SPENT) && transfer_lacks_its_queue(self);
    if (!stranded && state != KEY_SPENT &&
        (state == KEY_READY || state == KEY_LEAVING || !count->waiting))
        return NULL;
    Wire__BlockedKey *blocked = task_message(task, &wire__blocked_key__descriptor);
    if (!self->settings->unordered)
        blocked->key = count->name;
    blocked->seq = count->oldest.seq;
    blocked->waiting = count->waiting;
    blocked->deliveries = oldest ? oldest->count : 0;
    blocked->failure = binary_of(delivery_reason(oldest)); /* copied if it is listed */
    if (holding)
        blocked->holder =
            task_copy(task, (struct slice){holding->holder->name, holding->holder->size});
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

static bool recall_candidates(struct partition_state *self, struct task *task, struct group *group)
{
    for (const struct key_count *count = census_of(task)->counts; count; count = count->hh.next) {
        if (!may_be_blocked(self, task, group, count))
            continue;
        bitmap_add_one(&task->found, count->oldest.seq);
        bitmap_add_one(&task->found, count->first_leased);
    }
    return task_recall(self, task, group, &task->found);
}

static int worse_first(const void *a, const void *b)
{
    return blocked_compare(*(Wire__BlockedKey *const *)a, *(Wire__BlockedKey *const *)b);
}

static Wire__BlockedKeys *first_page(const struct partition_state *self, struct task *task,
                                     const struct group *group)
{
    const Wire__ListBlocked *asked = task->request->list_blocked;
    size_t most = lesser(asked->max_count ? asked->max_count : UINT32_MAX, MAX_LISTED_KEYS);
    size_t room =
        lesser(asked->worst_first ? SIZE_MAX : most + 1, HASH_COUNT(census_of(task)->counts));
    Wire__BlockedKeys *page = task_message(task, &wire__blocked_keys__descriptor);
    page->keys = task_allocate(task, room, sizeof(Wire__BlockedKey *));
    for (const struct key_count *count = census_of(task)->counts; count && page->n_keys < room;
         count = count->hh.next) {
        Wire__BlockedKey *blocked =
            may_be_blocked(self, task, group, count) ? describe(self, task, group, count) : NULL;
        if (blocked)
            page->keys[page->n_keys++] = blocked;
    }
    if (asked->worst_first && page->n_keys)
        qsort(page->keys, page->n_keys, sizeof(Wire__BlockedKey *), worse_first);
    page->more = page->n_keys > most;
    page->n_keys = lesser(page->n_keys, most);
    for (size_t i = 0; i < page->n_keys; i++)
        page->keys[i]->failure = task_copy(task, binary_slice(page->keys[i]->failure));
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
        if (indexing_catch_up(self, group, NULL) == FIND_WAITING)
            return;
        task->work = task_allocate(task, 1, sizeof(struct key_census));
        task->release_work = forget_census;
        *census_of(task) =
            (struct key_census){.last = self->commit, .counted = self->settings->unordered};
        task->searched = 0;
        task->seeks = group->seeks;
        if (self->settings->unordered)
            count_unordered(task, group);
    }
    struct key_census *census = census_of(task);
    census->counted = census->counted || count_backlog(self, task, group);
    if (!census->counted || !recall_candidates(self, task, group))
        return;
    task->response.result_case = WIRE__RESPONSE__RESULT_BLOCKED;
    task->response.blocked = first_page(self, task, group);
    task_looked(self, task);
}
