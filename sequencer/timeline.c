#include "sequencer/timeline.h"

#include "base/ranges.h"

#include <string.h>

/* How far stamps are ahead of times, under the first `count` corrections. */
static uint64_t lead_ms(const struct timeline *timeline, size_t count)
{
    if (!count)
        return 0;
    return timeline->corrections[count - 1].stamp_ms - timeline->corrections[count - 1].time_ms;
}

uint64_t timeline_time_of(const struct timeline *timeline, uint64_t stamp_ms)
{
    uint64_t latest_ms = UINT64_MAX;
    size_t count = timeline->count;
    for (; count && timeline->corrections[count - 1].stamp_ms > stamp_ms; count--)
        latest_ms = lesser(latest_ms, timeline->corrections[count - 1].time_ms);
    return lesser(latest_ms, stamp_ms - lead_ms(timeline, count));
}

uint64_t timeline_stamp_of(const struct timeline *timeline, uint64_t time_ms)
{
    size_t count = timeline->count;
    while (count && timeline->corrections[count - 1].time_ms > time_ms)
        count--;
    return time_ms + lead_ms(timeline, count);
}

/* The clock need not be put back exactly: it is enough that it is nearer to the stamps than to the
 * corrected times. Once the corrected clock has run for as long as it was behind, it stays. */
static bool last_is_wrong(const struct timeline *timeline, uint64_t last_stamp_ms, uint64_t wall_ms)
{
    uint64_t former_lead_ms = lead_ms(timeline, timeline->count - 1);
    uint64_t step_ms = lead_ms(timeline, timeline->count) - former_lead_ms;
    return last_stamp_ms < timeline->corrections[timeline->count - 1].stamp_ms + step_ms &&
           last_stamp_ms <= wall_ms + former_lead_ms + greater(CLOCK_TOLERANCE_MS, step_ms / 2);
}

bool timeline_withdraw(struct timeline *timeline, uint64_t last_stamp_ms, uint64_t wall_ms)
{
    size_t before = timeline->count;
    while (timeline->count && last_is_wrong(timeline, last_stamp_ms, wall_ms))
        timeline->count--;
    return timeline->count < before;
}

uint64_t timeline_correct(struct timeline *timeline, uint64_t last_stamp_ms, uint64_t wall_ms)
{
    uint64_t last_ms = timeline_time_of(timeline, last_stamp_ms);
    if (last_ms <= wall_ms + CLOCK_TOLERANCE_MS)
        return 0;
    if (timeline->count == TIMELINE_CORRECTIONS)
        memmove(timeline->corrections, timeline->corrections + 1,
                --timeline->count * sizeof(struct clock_correction));
    timeline->corrections[timeline->count++] = (struct clock_correction){last_stamp_ms, wall_ms};
    return last_ms - wall_ms;
}
