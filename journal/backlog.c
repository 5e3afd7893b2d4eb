#include "journal/backlog.h"

#include "base/ranges.h"

enum {
    MOST_MARKS = 128,
    FINEST_MS = 10,
};

static struct backlog_mark joined(struct backlog_mark earlier, struct backlog_mark later)
{
    return (struct backlog_mark){later.last, earlier.bytes + later.bytes,
                                 earlier.since_ms ? earlier.since_ms : later.since_ms,
                                 greater(earlier.until_ms, later.until_ms)};
}

void backlog_add(struct backlog *backlog, struct backlog_mark mark)
{
    struct backlog_mark *marks = backlog->marks.items;
    size_t count = backlog->marks.count;
    if (mark.last <= (count ? marks[count - 1].last : backlog->after))
        return;
    backlog->bytes += mark.bytes;
    if (count &&
        (!marks[count - 1].since_ms || mark.since_ms < marks[count - 1].since_ms + FINEST_MS)) {
        marks[count - 1] = joined(marks[count - 1], mark);
        return;
    }
    if (count == MOST_MARKS) {
        for (size_t i = 0; i < count / 2; i++)
            marks[i] = joined(marks[2 * i], marks[2 * i + 1]);
        backlog->marks.count /= 2;
    }
    VECTOR_PUSH(&backlog->marks, mark);
}

/* Within a mark, the entries count as alike in size and evenly spread in time. */
void backlog_pass(struct backlog *backlog, uint64_t through)
{
    size_t passed = 0;
    for (; passed < backlog->marks.count && backlog->marks.items[passed].last <= through;
         passed++) {
        backlog->bytes -= backlog->marks.items[passed].bytes;
        backlog->after = backlog->marks.items[passed].last;
    }
    VECTOR_REMOVE(&backlog->marks, 0, passed);
    if (backlog->marks.count && through > backlog->after) {
        struct backlog_mark *mark = backlog->marks.items;
        double share = (double)(through - backlog->after) / (double)(mark->last - backlog->after);
        uint64_t bytes = (uint64_t)(share * (double)mark->bytes);
        mark->bytes -= bytes;
        backlog->bytes -= bytes;
        mark->since_ms +=
            (uint64_t)(share * (double)(greater(mark->until_ms, mark->since_ms) - mark->since_ms));
    }
    backlog->after = greater(backlog->after, through);
}

uint64_t backlog_since_ms(const struct backlog *backlog)
{
    VECTOR_EACH (mark, &backlog->marks)
        if (mark->since_ms)
            return mark->since_ms;
    return 0;
}

void backlog_forget_times(struct backlog *backlog)
{
    VECTOR_EACH (mark, &backlog->marks)
        mark->since_ms = mark->until_ms = 0;
}

void backlog_free(struct backlog *backlog)
{
    VECTOR_FREE(&backlog->marks);
    *backlog = (struct backlog){0};
}
