/* Writing blocks. A write merges into what is stored for its round, and so never takes an entry
 * away: a resend, a recovery and repair may each bring another share of the same round. */
#include "broker/blocks.h"
#include "proto/binary.h"

static bool next_intact(struct block *block, struct block_entry *entry)
{
    while (block_next(block, entry))
        if (block_entry_intact(block, entry))
            return true;
    return false;
}

/* Stores the union of the stored block's intact entries and the incoming ones, in order. */
static bool put_merged(struct broker_task *task, const struct stored_block *stored,
                       struct block incoming)
{
    struct block old = stored->block;
    struct block merged = incoming;
    merged.held = 0;
    struct buffer bytes = {0};
    buffer_reserve(&bytes, stored->bytes.size + incoming.entries.size);
    buffer_extend(&bytes, BLOCK_HEADER_BYTES);

    struct block_entry ours = {0};
    struct block_entry theirs = {0};
    bool have_ours = next_intact(&old, &ours);
    bool have_theirs = block_next(&incoming, &theirs);
    for (; have_ours || have_theirs; merged.held++) {
        bool take_ours = have_ours && (!have_theirs || ours.index <= theirs.index);
        struct block_entry taken = take_ours ? ours : theirs;
        buffer_append(&bytes, taken.whole.data, taken.whole.size);
        if (take_ours)
            have_ours = next_intact(&old, &ours);
        if (have_theirs && theirs.index == taken.index)
            have_theirs = block_next(&incoming, &theirs);
    }
    INVARIANT(merged.held >= incoming.held);
    block_write_header(bytes.data, &merged);
    bool done = slice_equal(buffer_slice(&bytes), stored->bytes) ||
                blocks_put(task, stored->place, buffer_slice(&bytes));
    buffer_free(&bytes);
    return done;
}

static bool write_block(struct broker_task *task, struct slice bytes)
{
    struct block block;
    if (!block_open(bytes, &block) || block.log_id != task->log_id ||
        block.term > task->request->term || !(task->blocks_checked || block_intact(&block)))
        return false;

    /* A full store refuses new rounds. It still takes those of earlier terms: a takeover must write
     * what it has recovered before any consumer can drain the store. */
    if (task->lacks_room && block.term == task->request->term)
        return false;

    struct block_place place = {block.log_id, block.term, block.first};
    struct stored_block stored;
    bool exists = blocks_from(task, place, &stored) && stored.place.term == place.term &&
                  stored.place.first == place.first && stored.opened;

    /* The record says that this round is held, but its block is missing or damaged. If a part of
     * the round replaced it, a takeover would read the other entries as never had, and could cut
     * acknowledged messages. So only the whole round may mend it. */
    if (block.held < block.count && record_holds(&task->record, task->request->log, &block) &&
        !(exists && block_intact(&stored.block)))
        return false;

    if (!(exists ? put_merged(task, &stored, block) : blocks_put(task, place, bytes)))
        return false;
    INVARIANT(block.term <= task->record.term);
    record_hold(&task->record, task->request->log, &block);
    return true;
}

bool task_append(struct broker_task *task)
{
    for (size_t i = 0; i < task->request->n_blocks; i++)
        if (!write_block(task, binary_slice(task->request->blocks[i])))
            return false;
    return true;
}
