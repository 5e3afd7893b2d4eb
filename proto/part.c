#include "proto/part.h"

#include "proto/batch.h"
#include "proto/limits.h"

#define MAX_SEQ (UINT64_C(1) << 62)
#define MAX_TIME_MS ((UINT64_C(1) << 48) - 1)

static bool all_within(const uint64_t *values, size_t count, uint64_t least, uint64_t most)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] < least || values[i] > most)
            return false;
    return true;
}

static bool set_within(const uint64_t *steps, size_t count, uint64_t most)
{
    if (count % 2 || count / 2 > LIMIT_PART_ROWS)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (steps[i] > most || (i % 2 == 0 && !steps[i]))
            return false;
        most -= steps[i];
    }
    return true;
}

static bool origins_fit(const Wire__Messages *messages)
{
    for (size_t i = 0; i < messages->n_origins; i++) {
        const Wire__Origin *origin = messages->origins[i];
        if (origin->index >= messages->n_seq_steps ||
            (i && origin->index <= messages->origins[i - 1]->index) ||
            !name_valid(origin->queue.data, origin->queue.len) ||
            (origin->group.len && !name_valid(origin->group.data, origin->group.len)) ||
            origin->path.len % PATH_STEP_BYTES ||
            origin->path.len > (size_t)PATH_MOST_STEPS * PATH_STEP_BYTES ||
            origin->failure.len > LIMIT_REASON_BYTES ||
            (uint32_t)origin->reason > WIRE__ORIGIN__REASON__EXPIRED)
            return false;
    }
    return true;
}

static bool ids_fit(const Wire__Messages *messages)
{
    uint64_t count = 0;
    for (size_t i = 0; i < messages->n_id_counts; i++) {
        if (!messages->id_counts[i])
            return false;
        count += messages->id_counts[i];
    }
    return messages->n_id_births == messages->n_id_counts &&
           messages->n_id_shifts == messages->n_id_counts &&
           (!count || count == messages->n_seq_steps);
}

static const char *check_messages(const Wire__StoredMessages *stored, uint64_t after)
{
    const Wire__Messages *messages = stored->messages;
    if (stored->through <= after || stored->through > MAX_SEQ)
        return "its seq_ids are out of order";
    if (!messages ||
        (!messages->n_seq_steps && (!messages->batch || !messages->batch->n_body_sizes)))
        return NULL;
    size_t count = messages->n_seq_steps;
    if (count > LIMIT_ANSWER_MESSAGES || !messages->batch ||
        messages->batch->n_body_sizes != count || messages->n_time_steps != count ||
        (stored->n_only_groups && stored->n_only_groups != count) || !origins_fit(messages) ||
        !ids_fit(messages))
        return "the columns of its messages disagree";
    const char *error = NULL;
    if (batch_check(messages->batch, &error) != WIRE__STATUS__OK)
        return error;
    uint64_t seq = 0;
    uint64_t time_ms = 0;
    for (size_t i = 0; i < count; i++) {
        if (messages->batch->n_delays_ms && messages->batch->delays_ms[i] == DELAY_IS_A_TIME)
            return "a message has a time in place of its delay";
        uint64_t step = messages->seq_steps[i];
        if (!step || step > stored->through - seq || seq + step <= after)
            return "its seq_ids are out of order";
        seq += step;
        time_ms += messages->time_steps[i];
        if (time_ms > MAX_TIME_MS)
            return "a message's time is out of range";
    }
    return NULL;
}

static const char *check_group(const Wire__GroupProgress *group, uint64_t tail)
{
    if (group->committed && group->committed->metadata.len > LIMIT_COMMIT_METADATA_BYTES)
        return "a commit's metadata is too long";
    size_t count = group->n_delivered_seqs;
    if (count > LIMIT_PART_ROWS || group->n_delivery_counts != count ||
        group->n_first_delivered_at_ms != count || group->n_released_at_ms != count ||
        group->n_delays_ms != count || (group->n_failures && group->n_failures != count))
        return "the columns of a group's deliveries disagree";
    if (!set_within(group->done, group->n_done, tail) ||
        !all_within(group->delivered_seqs, count, 1, tail))
        return "a group names messages that the partition never had";
    for (size_t i = 0; i < count; i++)
        if (!group->delivery_counts[i] || group->delays_ms[i] > LIMIT_DELAY_MS ||
            group->released_at_ms[i] > MAX_TIME_MS || group->first_delivered_at_ms[i] > MAX_TIME_MS)
            return "a delivery's count or time is out of range";
    for (size_t i = 0; i < group->n_failures; i++)
        if (group->failures[i].len > LIMIT_REASON_BYTES)
            return "a nack's reason is too long";
    return NULL;
}

static const char *check_dedup_ids(const Wire__DedupIds *ids, uint64_t tail)
{
    size_t count = ids->n_sizes;
    size_t at = 0;
    if (count > LIMIT_PART_ROWS || ids->ids.len > LIMIT_ANSWER_BYTES + LIMIT_KEY_BYTES)
        return "it has too many dedup ids";
    if (ids->n_seqs != count || ids->n_times_ms != count)
        return "the columns of its dedup ids disagree";
    for (size_t i = 0; i < count; at += ids->sizes[i++])
        if (!ids->sizes[i] || ids->sizes[i] > ids->ids.len - at ||
            !key_valid(ids->ids.data + at, ids->sizes[i]))
            return "a dedup id's size is out of range";
    if (!all_within(ids->seqs, count, 1, tail) || !all_within(ids->times_ms, count, 0, MAX_TIME_MS))
        return "a dedup id's seq_id or time is out of range";
    return NULL;
}

const char *part_check(const Wire__Part *part, uint64_t through)
{
    switch (part ? part->kind_case : WIRE__PART__KIND__NOT_SET) {
    case WIRE__PART__KIND_MESSAGES:
        return check_messages(part->messages, through);
    case WIRE__PART__KIND_GROUP:
        return check_group(part->group, through);
    case WIRE__PART__KIND_DEDUP_IDS:
        return check_dedup_ids(part->dedup_ids, through);
    case WIRE__PART__KIND_END:
        return NULL;
    default:
        return "it is of no known kind";
    }
}

void part_guard_delays(Wire__GroupProgress *group)
{
    for (size_t i = 0; i < group->n_delays_ms; i++) {
        uint32_t low_ms = (uint32_t)group->delays_ms[i];
        if (group->delays_ms[i] == low_ms || low_ms > LIMIT_SHORT_DELAY_MS)
            continue;
        uint64_t more_ms = LIMIT_SHORT_DELAY_MS + 1 - low_ms;
        uint64_t *start_ms = &group->released_at_ms[i];
        group->delays_ms[i] += more_ms;
        *start_ms = *start_ms > more_ms ? *start_ms - more_ms : 0;
    }
}

size_t part_message_count(const Wire__Part *part)
{
    bool any = part->kind_case == WIRE__PART__KIND_MESSAGES && part->messages->messages;
    return any ? part->messages->messages->n_seq_steps : 0;
}
