#include "journal/seqs.h"

struct seq_steps seqs_encode(const struct bitmap *set, uint64_t *first, size_t max_runs)
{
    struct seq_steps steps = {0};
    uint64_t last = 0;
    for (struct range run; (*first = (run = bitmap_run(set, *first)).first) < BITMAP_END &&
                           steps.count / 2 < max_runs;
         *first = last + 1) {
        VECTOR_PUSH(&steps, run.first - last);
        VECTOR_PUSH(&steps, run.last - run.first);
        last = run.last;
    }
    return steps;
}

struct bitmap seqs_decode(const uint64_t *steps, size_t count)
{
    struct bitmap set = {0};
    uint64_t last = 0;
    for (size_t i = 0; i + 1 < count; i += 2) {
        uint64_t first = last + steps[i];
        last = first + steps[i + 1];
        bitmap_add(&set, first, last);
    }
    return set;
}

bool seqs_within(const uint64_t *steps, size_t count, uint64_t last)
{
    for (size_t i = 0; i < count; last -= steps[i++])
        if (steps[i] > last)
            return false;
    return !count || steps[0];
}
