#include "sequencer/skip.h"

#include "sequencer/state.h"

enum {
    SKIP_MARK = 0xff, /* no message or journal entry that is this short begins with it */
    SKIP_BYTES = 1 + sizeof(uint64_t),
    MAX_FILLERS = 64, /* so many empty entries cost less than another round */
};

void log_skip(struct log *log, uint64_t last, bool ends_batch)
{
    if (last > log->tail + MAX_FILLERS) {
        uint8_t *entry = log_append(log, SKIP_BYTES, false);
        entry[0] = SKIP_MARK;
        store_le(entry + 1, sizeof(uint64_t), last - 1);
        log_cut_round(log);
        log->tail = last - 1;
    }
    while (log->tail < last)
        log_append(log, 0, ends_batch && log->tail + 1 == last);
}

uint64_t skip_successor(const struct round *round, uint64_t seq)
{
    struct slice whole = round_entry(round, seq).whole;
    const uint8_t *entry = whole.data + ENTRY_HEADER_BYTES;
    bool skips = whole.size == ENTRY_HEADER_BYTES + SKIP_BYTES && entry[0] == SKIP_MARK;
    return (skips ? load_le(entry + 1, sizeof(uint64_t)) : seq) + 1;
}
