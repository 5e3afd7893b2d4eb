#include "sequencer/timestamps.h"

#include "base/ranges.h"

enum {
    MOST_BUCKETS = 1024,
    FEWEST_BITS = 10,
};

/* Joins each two buckets. Those before the first may have had any timestamp. */
static void coarsen(struct timestamps *self)
{
    uint64_t *latest_ms = self->latest_ms.items;
    size_t odd = self->first % 2;
    for (size_t i = 0; i < self->latest_ms.count; i++) {
        size_t joined = (i + odd) / 2;
        latest_ms[joined] = (i + odd) % 2
                                ? greater(i ? latest_ms[joined] : UINT64_MAX, latest_ms[i])
                                : latest_ms[i];
    }
    self->latest_ms.count = (self->latest_ms.count + odd + 1) / 2;
    self->first /= 2;
    self->bits++;
    self->unsaved = 1;
}

void timestamps_raise(struct timestamps *self, unsigned bits, uint64_t seq, uint64_t timestamp_ms)
{
    if (!self->latest_ms.count) {
        self->bits = (unsigned)greater(bits, FEWEST_BITS);
        self->first = seq >> self->bits;
    }
    if (seq >> self->bits < self->first)
        return;
    while (self->bits < bits || (seq >> self->bits) - self->first >= MOST_BUCKETS)
        coarsen(self);
    size_t index = (seq >> self->bits) - self->first;
    while (self->latest_ms.count <= index)
        VECTOR_PUSH(&self->latest_ms, 0);
    if (self->latest_ms.items[index] >= timestamp_ms)
        return;
    self->latest_ms.items[index] = timestamp_ms;
    self->unsaved = greater(self->unsaved ? lesser(self->unsaved, seq) : seq, 1);
}

void timestamps_forget_before(struct timestamps *self, uint64_t seq)
{
    if (!self->latest_ms.count || seq >> self->bits <= self->first)
        return;
    size_t count = lesser((seq >> self->bits) - self->first, self->latest_ms.count - 1);
    VECTOR_REMOVE(&self->latest_ms, 0, count);
    self->first += count;
}

uint64_t timestamps_next(const struct timestamps *self, uint64_t seq, uint64_t time_ms)
{
    for (uint64_t bucket = greater(seq >> self->bits, self->first);
         bucket - self->first < self->latest_ms.count; bucket++)
        if (self->latest_ms.items[bucket - self->first] >= time_ms)
            return greater(seq, bucket << self->bits);
    return UINT64_MAX;
}
