#include "proto/copies.h"

uint64_t queue_partition_for(const Wire__Queue *queue, uint64_t partition)
{
    uint32_t count =
        queue->settings && queue->settings->partitions ? queue->settings->partitions : 1;
    if (partition - queue->id < count)
        return partition;
    for (size_t i = 0; i < queue->n_former_ids; i++)
        if (partition - queue->former_ids[i] < count)
            return queue->id + (partition - queue->former_ids[i]);
    return 0;
}

size_t queue_former_ids_after(const Wire__Queue *source, uint64_t ids[LIMIT_FORMER_IDS])
{
    size_t count = 0;
    for (size_t i = 0; i < source->n_former_ids; i++)
        if (source->n_former_ids - i < LIMIT_FORMER_IDS)
            ids[count++] = source->former_ids[i];
    if (source->id)
        ids[count++] = source->id;
    return count;
}

struct break_words {
    const char *name, *cause;
};

static const struct break_words *words_of(Wire__Break broken)
{
    static const struct break_words known[] = {
        [WIRE__BREAK__BREAK_NONE] = {"none", "nothing is wrong"},
        [WIRE__BREAK__BREAK_KEEP_BYTES] = {"keep", "it fell further behind than --keep allows"},
        [WIRE__BREAK__BREAK_DISK_FULL] = {"disk_full",
                                          "the source's disks filled while it was behind"},
        [WIRE__BREAK__BREAK_LOSS] = {"loss",
                                     "the source or the copy has lost some of what it had stored"},
        [WIRE__BREAK__BREAK_FORGOTTEN] = {"forgotten", "the source no longer knows the mirror"},
        [WIRE__BREAK__BREAK_FORKED] =
            {"forked", "the source has gone back in time, and has another history now"},
    };
    static const struct break_words unknown = {"unknown",
                                               "of something that this version does not know"};
    return (size_t)broken < sizeof(known) / sizeof(*known) ? &known[broken] : &unknown;
}

const char *break_name(Wire__Break broken)
{
    return words_of(broken)->name;
}

const char *break_cause(Wire__Break broken)
{
    return words_of(broken)->cause;
}
