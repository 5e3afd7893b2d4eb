#include "consumer/scan.h"

#include "consumer/lines.h"
#include "consumer/placing.h"
#include "consumer/recall.h"
#include "journal/changes.h"

enum {
    /* Against the step's allowance, in which a message that joins a known key counts as one. */
    NEW_KEY_COST = 8,
    LISTED_COST = 3,
    MOST_UNJUDGED = 4096,
    MOST_RECALLED_AHEAD = 1024,
    ALLOWANCE_PER_RECALLED_BYTES = 1024,
    UNPAGED_MESSAGES = 256, /* what a group may always index while it cannot spill */
};

bool scan_index_is_full(const struct partition_state *self, const struct group *group)
{
    size_t kept_bytes = group->spilled ? group->spilled->kept_bytes : 0;
    return group_bytes(group) >= kept_bytes + state_index_allowance(self) &&
           (budget_may_page(self->env) || group->keys.waiting >= UNPAGED_MESSAGES);
}

/* False if the step has done enough, and another is to follow at once. */
static bool may_read(struct partition_state *self)
{
    if (self->scan_allowance <= 0)
        state_wake(self, self->now.steady_ms);
    return self->scan_allowance > 0;
}

/* ---- Indexing one message */

static struct tenant *tenant_of(struct partition_state *self, struct group *group, struct slice key)
{
    if (!group->layout.tenants)
        return NULL;
    uint64_t hash = state_hash(self, NAME_OF_TENANT, tenant_name_of(key));
    struct tenant *tenant = tenants_find(&group->keys.tenants, hash);
    return tenant ? tenant : lines_add_tenant(self, group, hash);
}

static struct key_queue *key_of(struct partition_state *self, struct group *group,
                                struct scan *scan, uint64_t seq,
                                const struct stored_message *message)
{
    struct slice name = placing_key_name(self, message->key, &seq);
    if (scan->last_key && slice_equal(name, key_name(scan->last_key)))
        return scan->last_key;
    scan->last_key = self->settings->unordered ? NULL : keys_find(&group->keys, name);
    if (scan->last_key)
        return scan->last_key;
    self->scan_allowance -= NEW_KEY_COST;
    struct line *line = group_has(group, SET_SOLE, seq) ? NULL : lines_open_key(self, group);
    return scan->last_key =
               keys_add(&group->keys, name, line, tenant_of(self, group, message->key));
}

static void add_to_index(struct partition_state *self, struct group *group, struct scan *scan,
                         uint64_t seq, const struct stored_message *message)
{
    struct key_queue *key = key_of(self, group, scan, seq, message);
    struct indexed_message waiting = {.seq = seq, .weight = message->weight};
    if (message->delay_ms) {
        waiting.due_ms = delay_end(message->time_ms, message->delay_ms, self->now);
        group->latest_due_ms = greater(group->latest_due_ms, waiting.due_ms);
    }
    keys_push(&group->keys, key, waiting);
    if (seq <= group->highest_delivered)
        group_attach(group, seq, key);
    if (key->state == KEY_CHANGED)
        placing_place_key(self, group, key);
    if (key->state == KEY_LOADING && seq > group_listed(group) &&
        ++scan->unjudged < MOST_UNJUDGED) {
        /* Its key may well be held up. Many such are met, so that their loads share their reads. */
    } else if (key->state == KEY_READY || key->state == KEY_LOADING) {
        scan->wanted -= scan->wanted > 0 && scan->wanted < SIZE_MAX;
        scan->weight += message->weight;
    } else if (!key_name(key).size) {
        scan->keyless_blocked = true;
    }
    scan->count++;
    self->scan_allowance--;
}

/* A message in the index has its delivery in memory. The deliveries of the next few are recalled
 * with it, and only once the message is at hand, so that none is paged again before any was used.
 */
static enum reading recall_for(struct partition_state *self, struct group *group,
                               const struct bitmap *among, uint64_t seq, enum reading message)
{
    size_t count = state_index_allowance(self) / ALLOWANCE_PER_RECALLED_BYTES;
    struct bitmap ahead = bitmap_lowest(among, seq, lesser(greater(count, 1), MOST_RECALLED_AHEAD));
    enum reading reading = recall_gather(self, group, &group->spilled->recall, &ahead);
    bitmap_free(&ahead);
    if (reading == READ_DAMAGED)
        group->damaged_seq = 0;
    if (reading == READ_DONE && message == READ_DONE)
        recall_install(self, group, &group->spilled->recall);
    return reading == READ_DONE ? message : reading;
}

/* `among` is NULL for a message that has never been scanned. */
static enum finding read_for_index(struct partition_state *self, struct group *group,
                                   const struct bitmap *among, uint64_t seq,
                                   struct stored_message *message)
{
    if (!may_read(self))
        return FIND_WAITING;
    enum reading reading = among ? state_read_among(self, among, seq, message)
                                 : state_read(self, seq, LOG_AHEAD, message);
    if (reading == READ_DAMAGED)
        group->damaged_seq = seq;
    else if (group_has(group, SET_PAGED, seq))
        reading = recall_for(self, group, among ? among : &group->sets[SET_PAGED], seq, reading);
    return reading == READ_DONE ? FOUND : reading == READ_WAITING ? FIND_WAITING : FIND_DAMAGED;
}

static enum finding load_listed(struct partition_state *self, struct group *group,
                                struct scan *scan, const struct bitmap *among, uint64_t seq)
{
    struct spilled *spilled = group->spilled;
    struct stored_message message;
    enum finding finding = read_for_index(self, group, among, seq, &message);
    if (finding != FOUND)
        return finding;
    bitmap_remove_one(&spilled->woken, seq);
    bitmap_remove_one(&spilled->urgent, seq);
    bitmap_add_one(&spilled->loaded, seq);
    self->scan_allowance -= LISTED_COST;
    add_to_index(self, group, scan, seq, &message);
    return FOUND;
}

/* ---- Ghosts */

static void follow_anchor(struct partition_state *self, struct group *group, uint64_t seq,
                          struct slice name)
{
    bitmap_add_one(&group->spilled->used_anchors, seq);
    struct key_queue *key = keys_find(&group->keys, name);
    struct line *line = key ? NULL : lines_open_key(self, group);
    if (line)
        placing_place_key(self, group,
                          keys_add(&group->keys, name, line, tenant_of(self, group, name)));
    else if (key && line_next(key->line))
        keys_place(&group->keys, key, KEY_LOADING, 0); /* to be anchored again */
}

static void follow_bookmark(struct partition_state *self, struct group *group, uint64_t seq,
                            struct slice key)
{
    struct tenant *tenant = tenant_of(self, group, key);
    if (!tenant || tenant->bookmark != seq)
        bitmap_add_one(&group->spilled->used_bookmarks, seq);
    else if (bitmap_has(&group->done, seq))
        lines_mark_again(group, tenant);
}

static enum finding read_ghost(struct partition_state *self, struct group *group, struct scan *scan,
                               uint64_t seq)
{
    struct spilled *spilled = group->spilled;
    bool anchors = group_has(group, SET_ANCHORS, seq) && bitmap_has(&group->done, seq);
    bool marks = group_has(group, SET_BOOKMARKS, seq);
    struct stored_message message;
    enum reading reading = !anchors && !marks ? READ_DONE
                           : may_read(self)
                               ? state_read_among(self, &spilled->ghosts, seq, &message)
                               : READ_WAITING;
    if (reading == READ_DAMAGED) {
        /* Only the message could say whose line it stands for. */
        change_record(self, &(Journal__Change)CHANGE(INDEX_RESET, .group = group->id));
        state_wake(self, self->now.steady_ms);
    }
    if (reading != READ_DONE)
        return FIND_WAITING;
    bitmap_remove_one(&spilled->ghosts, seq);
    if (anchors)
        follow_anchor(self, group, seq, message.key);
    if (marks)
        follow_bookmark(self, group, seq, message.key);
    scan->wanted -= scan->wanted > 0 && scan->wanted < SIZE_MAX;
    scan->count++;
    self->scan_allowance -= NEW_KEY_COST;
    return FOUND;
}

/* ---- Scanning */

uint64_t scan_first_unread(const struct group *group)
{
    uint64_t seq = bitmap_next_absent(&group->done, group->scanned + 1);
    if (group->spilled)
        seq = lesser(seq, lesser(bitmap_next(&group->spilled->woken, 0),
                                 bitmap_next(&group->spilled->ghosts, 0)));
    return seq;
}

static bool is_pointless(const struct partition_state *self, const struct scan *scan, uint64_t seq)
{
    return scan->spares_keyless && scan->keyless_blocked && !self->settings->unordered &&
           self->producers.last_keyed_seq < seq;
}

bool scan_has_ended(const struct partition_state *self, const struct group *group,
                    const struct scan *scan)
{
    uint64_t seq = scan_first_unread(group);
    return seq > greater(scan->last, group_listed(group)) || is_pointless(self, scan, seq);
}

static inline bool has_enough(const struct partition_state *self, const struct group *group,
                              const struct scan *scan, uint64_t seq)
{
    return !scan->wanted || (scan->weight >= LIMIT_ANSWER_BYTES && scan->wanted < SIZE_MAX) ||
           is_pointless(self, scan, seq) || (!scan->past_memory && scan_index_is_full(self, group));
}

enum finding scan_new(struct partition_state *self, struct group *group, struct scan *scan)
{
    enum finding finding = FOUND;
    struct bitmap foreign = {0}; /* redriven for another group */
    struct range open = {0};
    struct stored_message message;
    for (;;) {
        if (group->scanned >= open.last) {
            open = bitmap_gap(&group->done, group->scanned + 1);
            group->scanned = lesser(open.first - 1, greater(self->commit, group->scanned));
        }
        uint64_t seq = group->scanned + 1;
        if (seq > scan->last || has_enough(self, group, scan, seq) ||
            (finding = read_for_index(self, group, NULL, seq, &message)) != FOUND)
            break;
        if (message_is_for(&message, group->id)) {
            add_to_index(self, group, scan, seq, &message);
        } else {
            bitmap_add_one(&foreign, seq);
            scan->count++;
            self->scan_allowance--;
        }
        group->scanned = seq;
    }
    change_hide(self, group, &foreign);
    bitmap_free(&foreign);
    return finding;
}

/* Searching a set from its start each time would pass over the same emptied stretch. */
static uint64_t next_or_first(const struct bitmap *set, uint64_t from)
{
    uint64_t seq = bitmap_next(set, from);
    return seq == BITMAP_END ? bitmap_next(set, 0) : seq;
}

enum finding scan_on(struct partition_state *self, struct group *group, struct scan *scan)
{
    uint64_t woken = 0;
    uint64_t ghost = 0;
    for (struct spilled *spilled = group->spilled;
         spilled && (spilled->woken.count || spilled->ghosts.count);) {
        woken = next_or_first(&spilled->woken, woken);
        ghost = next_or_first(&spilled->ghosts, ghost);
        if (has_enough(self, group, scan, lesser(woken, ghost)))
            return FOUND;
        enum finding finding = woken < ghost
                                   ? load_listed(self, group, scan, &spilled->woken, woken)
                                   : read_ghost(self, group, scan, ghost);
        if (finding != FOUND)
            return finding;
    }
    return scan_new(self, group, scan);
}

enum finding scan_urgent(struct partition_state *self, struct group *group)
{
    const struct bitmap *urgent = &group->spilled->urgent;
    struct scan scan = {0};
    enum finding finding = FOUND;
    for (uint64_t seq = 0; finding == FOUND && (seq = next_or_first(urgent, seq)) < BITMAP_END;)
        finding = load_listed(self, group, &scan, urgent, seq);
    return finding;
}

enum finding scan_read_on(struct partition_state *self, const struct group *group, uint64_t *seq,
                          uint64_t last, struct stored_message *message)
{
    for (uint64_t next; (next = bitmap_next_absent(&group->done, *seq + 1)) <= last;) {
        if (!may_read(self))
            return FIND_WAITING;
        enum reading reading = state_read(self, next, LOG_AHEAD, message);
        if (reading != READ_DONE) {
            *seq = next - 1;
            return reading == READ_WAITING ? FIND_WAITING : FIND_DAMAGED;
        }
        self->scan_allowance--;
        *seq = next;
        if (message_is_for(message, group->id))
            return FOUND;
    }
    return FIND_ENDED;
}
