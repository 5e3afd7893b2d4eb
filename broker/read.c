/* Reads, audits and evictions. A read returns blocks unchecked, because the owner checks every
 * entry itself. An audit compares what is stored with what the broker should hold. Its reply names
 * the gaps in `bounds`, for repair to fill, and sets `more` if there is something to shed. */
#include "base/ranges.h"
#include "broker/blocks.h"
#include "proto/binary.h"

enum {
    PAGE_BYTES = 4096,
};

/* Moves the cursor to the round of the next entry that is wanted. False if there is none. */
static bool skip_to_wanted(struct broker_task *task, const struct bitmap *only, uint64_t after,
                           uint64_t *cursor)
{
    struct block_place place = {task->log_id, task->request->selection->segment_term,
                                bitmap_next(only, after + 1)};
    if (place.first == BITMAP_END)
        return false;
    *cursor = greater(*cursor, blocks_round_start(task, place));
    return true;
}

static void read_blocks(struct broker_task *task, const struct bitmap *only)
{
    const Wire__Selection *selection = task->request->selection;
    size_t size = 0;
    uint64_t cursor = 0;
    for (struct stored_block found; blocks_next_selected(task, &cursor, &found);) {
        if (!found.opened)
            continue;
        struct slice bytes =
            only || selection->shard_bits.len ? blocks_filter(task, &found, only) : found.bytes;
        VECTOR_PUSH(&task->blocks, binary_of(bytes));
        /* However few of a round's entries the owner is given, it keeps an offset for each. */
        size += greater(only ? bytes.size : found.bytes.size, found.block.count * sizeof(uint32_t));
        if (size >= task->request->budget_bytes) {
            task->reply.through = lesser(selection->last, block_last(&found.block));
            return;
        }
        if (only && !skip_to_wanted(task, only, block_last(&found.block), &cursor))
            return;
    }
}

bool task_evict(struct broker_task *task)
{
    const Wire__Selection *selection = task->request->selection;
    if (!selection_valid(selection))
        return false;
    struct block_place place = {task->log_id, selection->segment_term, selection->first};
    struct store_key first = block_key(place);
    place.first = selection->last;
    struct store_key last = block_key(place);
    if (task->txn->evict)
        task->txn->evict(task->txn, key_slice(&first), key_slice(&last));
    return true;
}

bool task_read(struct broker_task *task)
{
    const Wire__BrokerRequest *request = task->request;
    if (!selection_valid(request->selection))
        return false;
    task->reply.through = request->selection->last;
    struct bitmap only = {0};
    for (size_t i = 0; i + 1 < request->n_bounds; i += 2)
        bitmap_add(&only, request->bounds[i], request->bounds[i + 1]);
    struct range all = {request->selection->first, request->selection->last};
    if (!only.count && all.first < all.last)
        blocks_read_ahead(task, all, SIZE_MAX);
    /* The journal's scattered entries are pages, whose neighbours on the disk are of no use. To
     * ask for their blocks keeps the kernel from reading those neighbours too. */
    if (task->log_id % LOG_KINDS == LOG_JOURNAL)
        BITMAP_EACH_RUN (run, &only)
            blocks_read_ahead(task, run, SIZE_MAX);
    read_blocks(task, only.count ? &only : NULL);
    bitmap_free(&only);
    return true;
}

/* Whether any of first..last is `inside` the selection's shards, or with false, outside them. */
static bool any_seq(const Wire__Selection *selection, uint64_t first, uint64_t last, bool inside)
{
    for (uint64_t seq = first; seq <= last && seq - first < selection->width; seq++)
        if (selection_in_shards(selection, seq) == inside)
            return true;
    return false;
}

static void report_missing(struct broker_task *task, uint64_t first, uint64_t last)
{
    if (task->bounds.count && VECTOR_LAST(&task->bounds) + 1 == first)
        task->bounds.count--;
    else
        VECTOR_PUSH(&task->bounds, first);
    VECTOR_PUSH(&task->bounds, last);
}

static void audit_gap(struct broker_task *task, uint64_t first, uint64_t last)
{
    if (any_seq(task->request->selection, first, last, true))
        report_missing(task, first, last);
}

/* `part` is where the block's round overlaps the selection. A block with its whole round has no
 * gaps, so its entries are read only if the request asks to verify them. */
static void audit_block(struct broker_task *task, struct block block, struct range part)
{
    const Wire__Selection *selection = task->request->selection;
    INVARIANT(part.first >= block.first && part.last <= block_last(&block));
    task->reply.entry_bytes = (uint32_t)(block.entries.size / greater(1, block.held));
    bool header_suffices = block.held == block.count && !task->request->verify;
    task->reply.seen_bytes +=
        BLOCK_HEADER_BYTES +
        (header_suffices ? lesser(PAGE_BYTES, block.entries.size) : block.entries.size);
    if (header_suffices) {
        task->reply.more |= any_seq(selection, part.first, part.last, false);
        return;
    }
    if (task->request->verify && !block_intact(&block)) {
        audit_gap(task, part.first, part.last);
        task->reply.more |= !any_seq(selection, part.first, part.last, true);
        return;
    }
    uint64_t expected = part.first;
    for (struct block_entry entry; block_next(&block, &entry);) {
        uint64_t seq = block.first + entry.index;
        if (seq < expected || seq > part.last)
            continue;
        audit_gap(task, expected, seq - 1);
        task->reply.more |= !selection_in_shards(selection, seq);
        expected = seq + 1;
    }
    audit_gap(task, expected, part.last);
}

bool task_audit(struct broker_task *task)
{
    const Wire__Selection *selection = task->request->selection;
    if (!selection_valid(selection))
        return false;
    blocks_read_ahead(task, (struct range){selection->first, selection->last},
                      task->request->verify ? SIZE_MAX : BLOCK_HEADER_BYTES);
    size_t blocks = 0;
    uint64_t expected = selection->first;
    uint64_t cursor = 0;
    for (struct stored_block found; blocks_next_selected(task, &cursor, &found);) {
        /* A block with a damaged header counts as a gap, and so is copied again if it belongs here.
         * If it does not, only a shed removes it, so the reply asks for one. */
        task->reply.more |= !found.opened && selection->shard_bits.len;
        if (!found.opened)
            continue;
        struct range part = {greater(expected, found.block.first),
                             lesser(selection->last, block_last(&found.block))};
        audit_gap(task, expected, part.first - 1);
        audit_block(task, found.block, part);
        expected = part.last + 1;
        /* Beyond what was read ahead, the header of each large block would have the kernel read
         * all that is around it. Small blocks share their pages. */
        bool outran = ++blocks >= STORE_ITEMS_AHEAD && found.bytes.size >= PAGE_BYTES / 2;
        if (outran || task->reply.seen_bytes >= task->request->budget_bytes) {
            task->reply.through = part.last;
            return true;
        }
    }
    audit_gap(task, expected, selection->last);
    task->reply.through = selection->last;
    return true;
}
