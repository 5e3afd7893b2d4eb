/* Purge, skip and seek. Each is a numbered request, so a retry does not do it again. */
#include "consumer/foreign.h"
#include "consumer/horizon.h"
#include "consumer/indexing.h"
#include "journal/changes.h"
#include "journal/dedup_pages.h"
#include "journal/trimming.h"
#include "partition/handlers.h"
#include "partition/idempotency.h"
#include "partition/selector.h"

enum {
    SEEK_SEARCH_MS = 2000, /* after this, a seek leaves its search to the background */
};

/* Gives up those from `first` to `last` that are committed and not done, and adds them to `all`. */
static void give_up(struct partition_state *self, struct group *group, struct range range,
                    struct bitmap *all)
{
    struct bitmap seqs = bitmap_absent(&group->done, greater(range.first, 1),
                                       lesser(range.last, self->commit), UINT64_MAX);
    change_give_up(self, group, &seqs);
    bitmap_unite(all, &seqs);
    bitmap_free(&seqs);
}

void handle_purge(struct partition_state *self, struct task *task)
{
    const struct group *only = task->request->group.len ? task_group(self, task) : NULL;
    if (task->concluded)
        return;
    VECTOR_EACH (group, &self->groups)
        if (!only || *group == only)
            give_up(self, *group, (struct range){1, self->commit}, &task->found);
    if (task->request->purge->forget_dedup_ids)
        dedup_forget_committed(self);
    idempotency_conclude_count(self, task, task->found.count);
}

static bool is_damaged(const struct partition_state *self, struct table_name name)
{
    const struct table *table = table_find(&self->pages, name);
    return table && table->damaged_page;
}

/* The other tables can be built again from the messages, and need no operator. */
static void skip_damaged_pages(struct partition_state *self)
{
    VECTOR_EACH (group, &self->groups)
        if (is_damaged(self, group_table(*group, TABLE(DELIVERIES))))
            change_forget_paged(self, *group);
    if (is_damaged(self, DEDUP_LOG_TABLE) || is_damaged(self, DEDUP_INDEX_TABLE))
        dedup_drop_pages(self);
}

static void skip_damaged(struct partition_state *self, struct task *task)
{
    bitmap_unite(&task->found, state_damaged(self));
    VECTOR_EACH (group, &self->groups)
        change_give_up(self, *group, &task->found);
    change_record_seqs(self, &(Journal__Change)CHANGE(DROPPED, .group = 0), &task->found);
    /* A producer that sends a lost message again must not be told that it is a duplicate. */
    dedup_forget_seqs(self, &task->found);
    skip_damaged_pages(self);
    idempotency_conclude_count(self, task, task->found.count);
}

static bool find_past_index(struct partition_state *self, struct task *task,
                            const struct group *group, uint64_t *seq)
{
    struct slice name = binary_slice(task->request->skip->key);
    uint64_t last = name.size ? lesser(self->producers.last_keyed_seq, self->commit) : self->commit;
    task->searched = greater(task->seeks == group->seeks ? task->searched : 0,
                             group_listed(group) ? 0 : group->scanned);
    task->seeks = group->seeks;
    struct stored_message message;
    enum finding finding;
    do
        finding = scan_read_on(self, group, &task->searched, last, &message);
    while (finding == FOUND && !slice_equal(message.key, name));
    if (finding == FIND_DAMAGED)
        task_fail_damaged(self, task, task->searched + 1);
    *seq = finding == FOUND ? task->searched : 0;
    return finding == FOUND || finding == FIND_ENDED;
}

/* Gives the seq_id of the key's oldest message, or 0. False if the task cannot go on now. */
static bool find_oldest_of_key(struct partition_state *self, struct task *task, struct group *group,
                               uint64_t *seq)
{
    if (self->settings->unordered) {
        task_fail(self, task, WIRE__STATUS__INVALID,
                  "an unordered queue does not line messages up by key; skip by seq_id");
        return false;
    }
    struct slice name = binary_slice(task->request->skip->key);
    struct key_queue *key = keys_find(&group->keys, name);
    if (key)
        keys_touch(&group->keys, key);
    if (indexing_catch_up(self, group, NULL) == FIND_WAITING)
        return false;
    key = keys_find(&group->keys, name);
    if (!key || key->state == KEY_LOADING)
        return find_past_index(self, task, group, seq);
    *seq = key_oldest(key);
    return true;
}

void handle_skip(struct partition_state *self, struct task *task)
{
    const Wire__Skip *skip = task->request->skip;
    if (skip->which_case == WIRE__SKIP__WHICH_DAMAGED && skip->damaged) {
        skip_damaged(self, task);
        return;
    }
    struct group *group = task_group(self, task);
    if (!group)
        return;
    uint64_t seq = 0;
    if (skip->which_case == WIRE__SKIP__WHICH_SEQ)
        seq = skip->seq;
    else if (skip->which_case != WIRE__SKIP__WHICH_KEY)
        task_fail(self, task, WIRE__STATUS__INVALID, "say what to skip: a seq_id, a key or damage");
    else if (!find_oldest_of_key(self, task, group, &seq))
        return;
    if (task->concluded)
        return;
    give_up(self, group, (struct range){seq, seq}, &task->found);
    idempotency_conclude_count(self, task, task->found.count);
}

void handle_skip_selected(struct partition_state *self, struct task *task)
{
    const Wire__Selector *selector = task->request->skip_selected;
    struct group *group = task_group(self, task);
    if (!group || !selector_check(self, task, selector))
        return;
    struct stored_message message;
    enum finding finding;
    while ((finding = selector_next_intact(self, task, group, selector, &message)) == FOUND)
        bitmap_add_one(&task->found, task->searched);
    if (finding == FIND_WAITING)
        return;
    bitmap_subtract(&task->found, &group->done);
    change_give_up(self, group, &task->found);
    idempotency_conclude_count(self, task, task->found.count);
}

/* Finds which of the messages that a seek brings back are another group's, so that the seek and
 * their hiding are journalled together. False while the seek is to wait for that. */
static bool find_foreign(struct partition_state *self, struct task *task, const struct group *group,
                         uint64_t last_done)
{
    uint64_t deadline_ms = task->arrived_ms + SEEK_SEARCH_MS;
    task->searched = greater(task->searched, last_done);
    if (foreign_search(self, group->id, &self->dropped, &task->searched, self->commit,
                       &task->found) ||
        deadline_ms <= self->now.steady_ms)
        return true;
    state_wake(self, deadline_ms);
    return false;
}

void handle_seek(struct partition_state *self, struct task *task)
{
    const Wire__Seek *seek = task->request->seek;
    struct group *group = task_group(self, task);
    if (!group)
        return;
    uint64_t last_done = self->commit;
    if (seek->to_case == WIRE__SEEK__TO_SEQ) {
        last_done = lesser(greater(seek->seq, 1) - 1, self->commit);
    } else if (seek->to_case == WIRE__SEEK__TO_TIME_MS) {
        if (!horizon_search(self, &task->search, greater(seek->time_ms, 1) - 1))
            return;
        last_done = task->search.seq;
    } else if (seek->to_case != WIRE__SEEK__TO_END || !seek->end) {
        task_fail(self, task, WIRE__STATUS__INVALID, "say where to: a seq_id, a time or the end");
        return;
    }
    if (!find_foreign(self, task, group, last_done))
        return;
    trimming_drop_now(self);
    change_record(self, &(Journal__Change)CHANGE(SOUGHT, .group = group->id, .seq = last_done));
    change_hide(self, group, &task->found);
    foreign_begin(self, group, task->searched);
    idempotency_conclude_count(self, task, state_depth(self, group));
}
