#include "consumer/order.h"

#include "journal/changes.h"

struct slice order_key_name(const struct partition_state *self, struct slice key,
                            const uint64_t *seq)
{
    return self->settings->unordered ? (struct slice){(const uint8_t *)seq, sizeof(*seq)} : key;
}

static inline bool is_leaving(const struct partition_state *self, const struct group *group,
                              uint64_t seq)
{
    return seq <= self->expiry.seq ||
           (self->transfer.seqs.count && ranges_has(state_in_transfer(self, group), seq));
}

enum key_state order_obstacle(const struct partition_state *self, const struct group *group,
                              const struct indexed_message *waiting, uint64_t *due_ms)
{
    const struct delivery *delivery = group_delivery(group, waiting->seq);
    uint32_t max_deliveries = self->settings->max_deliveries;
    *due_ms = delivery ? delivery->timer.key : waiting->due_ms;
    if (delivery && delivery->leased)
        return KEY_LEASED;
    if (delivery && max_deliveries && delivery->count >= max_deliveries)
        return KEY_SPENT;
    if (is_leaving(self, group, waiting->seq))
        return KEY_LEAVING;
    return *due_ms > self->now.steady_ms ? KEY_DELAYED : KEY_READY;
}

static void place(struct partition_state *self, struct group *group, struct key_queue *key)
{
    uint32_t at = key->head;
    while (at < key->end) {
        uint64_t open = ranges_gap(&group->done, key->messages[at].seq).first;
        if (open == key->messages[at].seq)
            break;
        while (at < key->end && key->messages[at].seq < open)
            at++;
    }
    if (at == key->end) {
        keys_remove(&group->keys, key);
        return;
    }
    keys_pop(&group->keys, key, at - key->head);
    uint64_t due_ms = 0;
    enum key_state state =
        key->leased ? KEY_LEASED : order_obstacle(self, group, &key->messages[key->head], &due_ms);
    keys_place(&group->keys, key, state, state == KEY_DELAYED ? due_ms : key_oldest(key));
}

static bool oldest_is_done(const struct group *group, const struct key_queue *key)
{
    return ranges_has(&group->done, key_oldest(key));
}

static void touch_those_done(struct group *group, enum key_state state)
{
    VECTOR(struct key_queue *) found = {0};
    VECTOR_EACH (node, &group->keys.heaps[state])
        if (oldest_is_done(group, OWNER_OF(*node, struct key_queue, node)))
            VECTOR_PUSH(&found, OWNER_OF(*node, struct key_queue, node));
    VECTOR_EACH (key, &found)
        keys_touch(&group->keys, *key);
    VECTOR_FREE(&found);
}

/* A change to a delivery marks its key as KEY_CHANGED at once. Any other change, such as the end of
 * a delay, is noticed only when the key comes to the top of its heap. */
static struct key_queue *next_misplaced(const struct partition_state *self,
                                        const struct group *group)
{
    struct key_queue *key = keys_first(&group->keys, KEY_CHANGED);
    if (key)
        return key;
    key = keys_first(&group->keys, KEY_DELAYED);
    if (key && key->node.key <= self->now.steady_ms)
        return key;
    key = keys_first(&group->keys, KEY_LEAVING);
    if (key && (oldest_is_done(group, key) || !is_leaving(self, group, key_oldest(key))))
        return key;
    key = keys_first(&group->keys, KEY_READY);
    if (key && (oldest_is_done(group, key) || is_leaving(self, group, key_oldest(key))))
        return key;
    return NULL;
}

void order_refresh(struct partition_state *self, struct group *group)
{
    if (group->recheck_delayed_keys)
        touch_those_done(group, KEY_DELAYED);
    if (group->recheck_leaving_keys)
        touch_those_done(group, KEY_LEAVING);
    group->recheck_delayed_keys = group->recheck_leaving_keys = false;
    for (struct key_queue *key; (key = next_misplaced(self, group));)
        place(self, group, key);
}

struct scan {
    size_t wanted; /* it stops once it has met this many that may be ready */
    size_t weight; /* or LIMIT_ANSWER_BYTES of them */
    bool keyless_blocked;
    bool ended; /* there is no more to find */
    struct key_queue *last_key;
    struct ranges foreign; /* redriven for another group */
};

static void add_to_index(struct partition_state *self, struct group *group, struct scan *scan,
                         uint64_t seq, const struct stored_message *message)
{
    struct slice name = order_key_name(self, message->key, &seq);
    if (!scan->last_key || !slice_equal(name, key_name(scan->last_key)))
        scan->last_key = keys_find_or_add(&group->keys, name);
    struct key_queue *key = scan->last_key;
    struct indexed_message waiting = {.seq = seq, .weight = message->weight};
    if (message->delay_ms) {
        waiting.due_ms = delay_end(message->time_ms, message->delay_ms, self->now);
        group->latest_due_ms = greater(group->latest_due_ms, waiting.due_ms);
    }
    keys_push(&group->keys, key, waiting);
    if (seq <= group->highest_delivered)
        group_attach(group, seq, key);
    if (key->state == KEY_CHANGED)
        place(self, group, key);
    if (key->state == KEY_READY) {
        scan->wanted -= scan->wanted > 0;
        scan->weight += message->weight;
    } else if (!name.size) {
        scan->keyless_blocked = true;
    }
}

static bool scan_is_pointless(const struct partition_state *self, const struct group *group,
                              const struct scan *scan)
{
    bool rest_is_keyless =
        !self->settings->unordered && self->producers.last_keyed_seq <= group->scanned;
    return (scan->keyless_blocked && rest_is_keyless) || !keys_have_room(&group->keys);
}

static enum finding scan_messages(struct partition_state *self, struct group *group,
                                  struct scan *scan)
{
    struct range open = {0};
    struct stored_message message;
    for (;;) {
        if (group->scanned >= open.last) {
            open = ranges_gap(&group->done, group->scanned + 1);
            group->scanned = open.first - 1;
        }
        uint64_t seq = group->scanned + 1;
        if (seq > group->highest_delivered) {
            scan->ended = seq > self->commit || scan_is_pointless(self, group, scan);
            if (scan->ended || !scan->wanted || scan->weight >= LIMIT_ANSWER_BYTES)
                return FOUND;
        }
        if (!self->scan_allowance) {
            state_wake(self, self->now.steady_ms);
            return FIND_WAITING;
        }
        enum journal_reading reading = state_read(self, seq, LOG_AHEAD, &message);
        if (reading != READ_DONE)
            return reading == READ_WAITING ? FIND_WAITING : FIND_DAMAGED;
        if (message_is_for(&message, group->id))
            add_to_index(self, group, scan, seq, &message);
        else
            ranges_add(&scan->foreign, seq, seq);
        group->scanned = seq;
        self->scan_allowance--;
    }
}

static enum finding run_scan(struct partition_state *self, struct group *group, struct scan *scan)
{
    order_refresh(self, group);
    const struct key_queue *keyless = keys_find(&group->keys, (struct slice){0});
    scan->keyless_blocked |= keyless && keyless->state != KEY_READY;
    enum finding finding = scan_messages(self, group, scan);
    change_hide(self, group, &scan->foreign);
    ranges_free(&scan->foreign);
    return finding;
}

enum finding order_catch_up(struct partition_state *self, struct group *group)
{
    if (group->scanned < group->highest_delivered)
        return run_scan(self, group, &(struct scan){0});
    order_refresh(self, group);
    return FOUND;
}

enum finding order_scan_to(struct partition_state *self, struct group *group, uint64_t last)
{
    enum finding finding = FOUND;
    for (struct scan scan = {0}; finding == FOUND && !scan.ended && group->scanned < last;) {
        scan = (struct scan){.wanted = last - group->scanned};
        finding = run_scan(self, group, &scan);
    }
    return finding;
}

enum finding order_read_on(struct partition_state *self, const struct group *group, uint64_t *seq,
                           uint64_t last, struct stored_message *message)
{
    for (uint64_t next; (next = ranges_gap(&group->done, *seq + 1).first) <= last;) {
        if (!self->scan_allowance) {
            state_wake(self, self->now.steady_ms);
            return FIND_WAITING;
        }
        enum journal_reading reading = state_read(self, next, LOG_AHEAD, message);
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

struct picking {
    struct selection *selection;
    size_t max_count;
    struct range open; /* not done */
    struct range run;  /* picked, and not yet in the selection's set */
    bool keyless_blocked;
};

static bool is_full(const struct picking *picking)
{
    return picking->selection->count >= picking->max_count ||
           picking->selection->weight >= LIMIT_ANSWER_BYTES;
}

static void pick(struct picking *picking, const struct indexed_message *waiting)
{
    if (waiting->seq != picking->run.last + 1) {
        ranges_add(&picking->selection->seqs, picking->run.first, picking->run.last);
        picking->run.first = waiting->seq;
    }
    picking->run.last = waiting->seq;
    picking->selection->count++;
    picking->selection->weight += waiting->weight;
}

/* Picks a key's messages below `bound`. True if it may have more to give after those. */
static bool pick_from(struct partition_state *self, struct group *group, struct picking *picking,
                      struct key_queue *key, uint64_t bound)
{
    for (; key->head + key->picked < key->end && !is_full(picking); key->picked++) {
        const struct indexed_message *waiting = &key->messages[key->head + key->picked];
        if (waiting->seq > bound)
            return true;
        if (waiting->seq > picking->open.last)
            picking->open = ranges_gap(&group->done, waiting->seq);
        if (waiting->seq < picking->open.first)
            continue;
        uint64_t due_ms;
        if (order_obstacle(self, group, waiting, &due_ms) != KEY_READY) {
            picking->keyless_blocked |= !key_name(key).size;
            return false;
        }
        pick(picking, waiting);
    }
    return false;
}

/* Merges the ready keys' queues by seq_id. True if the messages without a key turned out to be held
 * up part of the way. */
static bool select_from_index(struct partition_state *self, struct group *group, size_t max_count,
                              struct selection *selection)
{
    ranges_free(&selection->seqs);
    *selection = (struct selection){0};
    struct picking picking = {.selection = selection, .max_count = max_count, .run = {1, 0}};
    struct keys *keys = &group->keys;
    VECTOR(struct key_queue *) visited = {0};
    order_refresh(self, group);
    for (struct key_queue *key; !is_full(&picking) && (key = keys_first(keys, KEY_READY));) {
        if (!key->picked)
            VECTOR_PUSH(&visited, key);
        keys_touch(keys, key);
        const struct key_queue *rival = keys_first(keys, KEY_READY);
        if (pick_from(self, group, &picking, key, rival ? rival->node.key : UINT64_MAX))
            keys_place(keys, key, KEY_READY, key->messages[key->head + key->picked].seq);
    }
    ranges_add(&selection->seqs, picking.run.first, picking.run.last);
    selection->more = is_full(&picking);
    VECTOR_EACH (key, &visited) {
        (*key)->picked = 0;
        keys_touch(keys, *key);
    }
    VECTOR_FREE(&visited);
    return picking.keyless_blocked;
}

enum finding order_select(struct partition_state *self, struct group *group, size_t max_count,
                          struct selection *selection)
{
    *selection = (struct selection){0};
    enum finding finding = order_catch_up(self, group);
    /* A scan may count messages that turn out to be held up, so each one goes further. */
    for (size_t extra = 0; finding == FOUND; extra = 2 * extra + 1) {
        bool keyless_blocked = select_from_index(self, group, max_count, selection);
        if (selection->more)
            break;
        struct scan scan = {.wanted = max_count - selection->count + extra,
                            .weight = extra ? 0 : selection->weight,
                            .keyless_blocked = keyless_blocked};
        uint64_t before = group->scanned;
        finding = run_scan(self, group, &scan);
        if (group->scanned == before)
            break;
        if (finding == FIND_DAMAGED)
            finding = FOUND;
    }
    return finding == FIND_DAMAGED && selection->count ? FOUND : finding;
}
