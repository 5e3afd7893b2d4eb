#include "consumer/dead_letter_path.h"

struct step {
    uint64_t partition;
    uint32_t group;
};

/* The origin comes first, and then the path from the newest on. False after the last. */
static bool step_at(const struct stored_message *message, size_t index, struct step *step)
{
    if (!message->has_origin || index > message->path.size / PATH_STEP_BYTES)
        return false;
    *step = (struct step){message->origin.partition, message->origin.group};
    if (index) {
        const uint8_t *at = message->path.data + (index - 1) * PATH_STEP_BYTES;
        *step = (struct step){load_le(at, 8), (uint32_t)load_le(at + 8, 4)};
    }
    return true;
}

static bool is_in(struct step step, const Wire__Queue *queue)
{
    return queue_partition_for(queue, step.partition);
}

uint32_t dead_letter_group_in(const struct stored_message *message, const Wire__Queue *queue)
{
    struct step step;
    for (size_t i = 0; step_at(message, i, &step); i++)
        if (is_in(step, queue))
            return queue_group_with_id(queue, step.group) ? step.group : 0;
    return 0;
}

struct slice dead_letter_path_from(const struct stored_message *message, const Wire__Queue *queue,
                                   uint8_t room[PATH_MOST_STEPS * PATH_STEP_BYTES])
{
    size_t count = 0;
    struct step step;
    for (size_t i = 0; count < PATH_MOST_STEPS && step_at(message, i, &step); i++) {
        if (is_in(step, queue))
            continue;
        store_le(room + count * PATH_STEP_BYTES, 8, step.partition);
        store_le(room + count++ * PATH_STEP_BYTES + 8, 4, step.group);
    }
    return (struct slice){room, count * PATH_STEP_BYTES};
}
