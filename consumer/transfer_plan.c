#include "consumer/transfer_plan.h"

#include "consumer/dead_letter_path.h"
#include "consumer/expiry.h"
#include "consumer/indexing.h"
#include "consumer/placing.h"
#include "consumer/quota.h"
#include "consumer/redrive.h"
#include "journal/changes.h"

enum {
    TRANSFER_MESSAGES = 1024,
    TRANSFER_BYTES = 1 << 20,
    TRANSFERS_PER_QUOTA = 16, /* so that a target's max_bytes can nearly be filled */
    ALLOWANCE_PER_LOADED_BYTES = 1024,
};

/* The messages of the next transfer. They all go to one partition, and for one group there. */
struct transfer_plan {
    Journal__Change__Cause cause;
    uint64_t target;
    uint32_t target_group;
    size_t weight, most_weight;
    struct bitmap seqs;
    struct bitmap staying; /* they were to be redriven, and cannot be */
};

static const Wire__Queue *dead_letter_queue(const struct partition_state *self)
{
    struct slice name = binary_slice(self->settings->dead_letter);
    return name.size ? self->env->queue_named(self->env->context, name) : NULL;
}

/* A letter that a mirror or an import has brought names a partition of the other site. */
const Wire__Queue *transfer_origin_queue(const struct partition_state *self,
                                         const struct message_origin *origin)
{
    const Wire__Queue *queue = self->env->queue_named(self->env->context, origin->queue);
    return queue && queue_partition_for(queue, origin->partition) ? queue : NULL;
}

bool transfer_can_return(const struct partition_state *self, const struct stored_message *message)
{
    const Wire__Queue *queue =
        message->has_origin ? transfer_origin_queue(self, &message->origin) : NULL;
    return queue && queue_group_with_id(queue, message->origin.group);
}

bool transfer_lacks_its_queue(const struct partition_state *self)
{
    return self->settings->dead_letter.len && !dead_letter_queue(self);
}

bool transfer_will_free_a_key(const struct partition_state *self, const struct group *group)
{
    return (keys_first(&group->keys, KEY_SPENT) || keys_first(&group->keys, KEY_LEAVING) ||
            group->sets[SET_STUCK].count) &&
           !self->transfer.refused && dead_letter_queue(self);
}

/* The spent messages at the front of their keys. */
static struct bitmap find_spent(const struct partition_state *self, const struct group *group)
{
    struct bitmap found = {0};
    size_t count = 0;
    uint64_t due_ms;
    VECTOR_EACH (entry, &group->keys.heaps[KEY_SPENT]) {
        const struct key_queue *key = OWNER_OF(entry->node, struct key_queue, node);
        for (uint32_t at = key->head;
             at < key->end && (!line_next(key->line) || key->messages[at].seq < key->line->next) &&
             placing_obstacle(self, group, &key->messages[at], &due_ms) == KEY_SPENT;
             at++) {
            bitmap_add_one(&found, key->messages[at].seq);
            if (++count == TRANSFER_MESSAGES)
                return found;
        }
    }
    return found;
}

static void consider(struct partition_state *self, struct transfer_plan *plan, uint64_t seq,
                     const struct stored_message *message, uint64_t target, uint32_t target_group)
{
    if (plan->seqs.count && (target != plan->target || target_group != plan->target_group))
        return;
    if (!plan->seqs.count) {
        const Wire__Queue *queue = self->env->queue_of(self->env->context, target);
        uint64_t quota = queue ? quota_of(queue->settings) : 0;
        plan->most_weight =
            quota ? lesser(quota / TRANSFERS_PER_QUOTA, TRANSFER_BYTES) : TRANSFER_BYTES;
    }
    plan->target = target;
    plan->target_group = target_group;
    plan->weight += message->weight;
    bitmap_add_one(&plan->seqs, seq);
}

static bool is_full(const struct transfer_plan *plan)
{
    return plan->seqs.count && plan->weight >= plan->most_weight;
}

static uint64_t partition_for(const Wire__Queue *queue, const struct stored_message *message)
{
    uint32_t partitions = queue->settings ? queue->settings->partitions : 1;
    return queue->id +
           key_partition(message->key.data, message->key.size, (uint32_t)greater(partitions, 1));
}

static bool key_is_leased(const struct partition_state *self, const struct group *group,
                          uint64_t seq, const struct stored_message *message)
{
    const struct key_queue *key =
        keys_find(&group->keys, placing_key_name(self, message->key, &seq));
    return key && key->leased;
}

/* A dead letter takes its last nack's reason along. One that is in a page may be of any size. */
static size_t reason_weight(const struct group *group, uint64_t seq)
{
    const struct delivery *delivery = group_delivery(group, seq);
    if (delivery)
        return delivery_reason(delivery).size;
    return group_has(group, SET_PAGED, seq) ? LIMIT_REASON_BYTES : 0;
}

/* Plans with as many of the candidates as can be read now. */
static void plan_from(struct partition_state *self, struct group *group, struct transfer_plan *plan,
                      const struct bitmap *candidates, const Wire__Queue *queue)
{
    struct stored_message message;
    BITMAP_EACH (seq, candidates) {
        if (is_full(plan))
            return;
        enum reading reading = state_read_among(self, candidates, seq, &message);
        group->planning |= reading == READ_WAITING && !plan->seqs.count;
        if (reading != READ_DONE)
            return;
        if (!key_is_leased(self, group, seq, &message)) {
            message.weight += (uint32_t)reason_weight(group, seq);
            consider(self, plan, seq, &message, partition_for(queue, &message),
                     dead_letter_group_in(&message, queue));
        } else if (!plan->seqs.count) {
            /* This one stays for now. The leased message of its key may become a dead letter too,
             * and must not be overtaken. */
            group->expired_held = seq;
            state_wake(self, self->now.steady_ms);
        }
    }
}

static void plan_redrive(struct partition_state *self, struct group *group,
                         struct transfer_plan *plan)
{
    struct slice name = redrive_destination(group);
    const Wire__Queue *queue = name.size ? self->env->queue_named(self->env->context, name) : NULL;
    plan->cause = name.size ? JOURNAL__CHANGE__CAUSE__REDIRECTED : JOURNAL__CHANGE__CAUSE__REDRIVEN;
    size_t most = lesser(redrive_allowance(self, group), TRANSFER_MESSAGES);
    bool failed = false;
    struct stored_message message;
    BITMAP_EACH (seq, &group->redrive) {
        if (!most-- || is_full(plan) || state_read(self, seq, LOG_AHEAD, &message) != READ_DONE)
            break;
        bool has_way = name.size ? queue != NULL : transfer_can_return(self, &message);
        failed |= !has_way;
        if (!has_way || group_has(group, SET_LEASED, seq))
            bitmap_add_one(&plan->staying, seq);
        else if (queue)
            consider(self, plan, seq, &message, partition_for(queue, &message), 0);
        else
            consider(self, plan, seq, &message,
                     queue_partition_for(transfer_origin_queue(self, &message.origin),
                                         message.origin.partition),
                     message.origin.group);
    }
    redrive_note_sent(self, group, plan->seqs.count);
    if (failed)
        redrive_note_failure(self, group);
}

/* As many as may be brought into memory for one transfer. */
static size_t loadable_count(const struct partition_state *self)
{
    return lesser(greater(state_index_allowance(self) / ALLOWANCE_PER_LOADED_BYTES, 1),
                  TRANSFER_MESSAGES);
}

/* Only the index can say whether a message's key is leased. While no lease is in the pages, it has
 * every key that is. */
static struct bitmap find_expired(struct partition_state *self, struct group *group, bool has_queue)
{
    bool paged_leases =
        has_queue && !self->settings->unordered && state_table(self, group, TABLE(LEASES));
    struct bitmap found = expiry_find(self, group, group->expired_held,
                                      paged_leases ? loadable_count(self) : TRANSFER_MESSAGES);
    group->may_have_expired = found.count;
    if (!paged_leases || !found.count)
        return found;
    enum finding finding = indexing_load(self, group, &found);
    group->planning = finding == FIND_WAITING;
    if (finding != FOUND)
        bitmap_free(&found);
    return found;
}

/* Each was the oldest of its key when it left memory, so it can leave without coming back. */
static struct bitmap find_parked_spent(const struct group *group)
{
    struct bitmap found = bitmap_lowest(&group->sets[SET_SPENT], 0, TRANSFER_MESSAGES);
    bitmap_subtract(&found, &group->sets[SET_LEASED]);
    return found;
}

static void recheck_held(struct partition_state *self, struct group *group)
{
    if (group->expired_recheck_ms > self->now.steady_ms) {
        state_wake(self, group->expired_recheck_ms);
    } else if (group->expired_recheck_ms) {
        group->expired_recheck_ms = group->expired_held = 0;
        group->may_have_expired = true;
    }
}

static void plan_dead_letters(struct partition_state *self, struct group *group,
                              struct transfer_plan *plan)
{
    bool was_planning = group->planning;
    group->planning = false;
    enum finding finding = indexing_catch_up(self, group, NULL);
    group->planning = was_planning && finding == FIND_WAITING;
    if (finding != FOUND)
        return;
    recheck_held(self, group);
    struct bitmap candidates = find_spent(self, group);
    bool expiring = !candidates.count && group->may_have_expired && self->expiry.seq;
    if (!candidates.count && !expiring && !group->sets[SET_STUCK].count)
        return;
    const Wire__Queue *queue = dead_letter_queue(self);
    if (expiring)
        candidates = find_expired(self, group, queue);
    if (expiring && group->may_have_expired)
        plan->cause = JOURNAL__CHANGE__CAUSE__EXPIRED;
    else if (!candidates.count && queue)
        candidates = find_parked_spent(group);
    if (queue)
        plan_from(self, group, plan, &candidates, queue);
    else if (candidates.count || group->sets[SET_STUCK].count)
        state_wake(self, self->now.steady_ms + TRANSFER_RETRY_MS);
    bitmap_free(&candidates);
}

void transfer_begin_for(struct partition_state *self, struct group *group)
{
    struct transfer_plan plan = {.cause = JOURNAL__CHANGE__CAUSE__OUT_OF_DELIVERIES};
    if (self->settings->dead_letter.len)
        plan_dead_letters(self, group, &plan);
    if (!plan.seqs.count && group->redrive.count)
        plan_redrive(self, group, &plan);
    if (plan.staying.count)
        state_wake(self, self->now.steady_ms);
    change_record_seqs(self, &(Journal__Change)CHANGE(REDRIVE_ENDED, .group = group->id),
                       &plan.staying);
    Journal__Change change =
        CHANGE(TRANSFER_BEGUN, .number = self->transfer.number + 1, .group = group->id,
               .partition = plan.target, .cause = plan.cause, .only_group = plan.target_group);
    change_record_seqs(self, &change, &plan.seqs);
    self->transfer.journal_seq = journal_position(&self->journal);
    bitmap_free(&plan.seqs);
    bitmap_free(&plan.staying);
}
