#include "broker/blocks.h"

enum {
    REQUESTS_AHEAD = 4, /* a long read is followed by more, each from where the last has ended */
};

bool stored_block_open(struct store_item item, struct stored_block *found)
{
    if (!key_is_block(item.key))
        return false;
    found->place = key_place(item.key);
    found->bytes = item.value;
    found->opened = block_open(item.value, &found->block);
    struct block_place named = {found->block.log_id, found->block.term, found->block.first};
    return !found->opened || memcmp(&named, &found->place, sizeof(named)) == 0;
}

/* Judges what a search for `place` has come to. */
static bool is_block_from(struct broker_task *task, struct block_place place,
                          enum store_result result, const struct store_item *item)
{
    if (result == STORE_NONE)
        return false;
    struct store_key key = block_key(place);
    bool sound = result == STORE_OK && key_is_block(item->key) &&
                 key_compare(item->key, key_slice(&key)) >= 0;
    task->store_damaged |= !sound;
    return sound;
}

static bool is_in_log(struct block_place place, uint64_t log_id)
{
    return place.log_id == log_id && place.first < INT64_MAX && place.term < INT64_MAX;
}

bool blocks_from(struct broker_task *task, struct block_place place, struct stored_block *found)
{
    struct store_key key = block_key(place);
    struct store_item item;
    *found = (struct stored_block){0};
    if (!is_block_from(task, place, task->txn->ceiling(task->txn, key_slice(&key), &item), &item))
        return false;
    if (!stored_block_open(item, found)) {
        task->store_damaged = true;
        found->opened = false;
    }
    return is_in_log(found->place, place.log_id);
}

bool blocks_place_from(struct broker_task *task, struct block_place place,
                       struct block_place *found)
{
    struct store_key key = block_key(place);
    struct store_item item;
    enum store_result result = task->txn->ceiling_key(task->txn, key_slice(&key), &item);
    if (!is_block_from(task, place, result, &item))
        return false;
    *found = key_place(item.key);
    return is_in_log(*found, place.log_id);
}

bool blocks_put(struct broker_task *task, struct block_place place, struct slice bytes)
{
    struct store_key key = block_key(place);
    INVARIANT(place.log_id == task->log_id && bytes.size >= BLOCK_HEADER_BYTES);
    task->added_blocks = true;
    return task->txn->put(task->txn, key_slice(&key), bytes) == STORE_OK;
}

bool blocks_remove(struct broker_task *task, struct block_place place)
{
    struct store_key key = block_key(place);
    return task->txn->remove(task->txn, key_slice(&key)) == STORE_OK;
}

uint64_t blocks_round_start(struct broker_task *task, struct block_place place)
{
    struct store_key key = block_key(place);
    struct store_item item;
    if (task->txn->floor(task->txn, key_slice(&key), &item) != STORE_OK || !key_is_block(item.key))
        return place.first;
    struct block_place before = key_place(item.key);
    bool same_segment = before.log_id == place.log_id && before.term == place.term;
    return same_segment && before.first < place.first ? before.first : place.first;
}

bool blocks_next_selected(struct broker_task *task, uint64_t *cursor, struct stored_block *found)
{
    const Wire__Selection *selection = task->request->selection;
    INVARIANT(selection_valid(selection));
    struct block_place place = {task->log_id, selection->segment_term, selection->first};
    place.first = *cursor ? *cursor : blocks_round_start(task, place);
    while (blocks_from(task, place, found) && found->place.term == place.term &&
           found->place.first <= selection->last) {
        *cursor = place.first = found->place.first + 1;
        if ((found->opened ? block_last(&found->block) : found->place.first) >= selection->first)
            return true;
    }
    return false;
}

void blocks_read_ahead(struct broker_task *task, struct range seqs, size_t bytes_each)
{
    if (!task->txn->read_ahead)
        return;
    struct block_place place = {task->log_id, task->request->selection->segment_term, seqs.first};
    place.first = blocks_round_start(task, place);
    struct store_key first = block_key(place);
    place.first = seqs.last;
    struct store_key last = block_key(place);
    task->txn->read_ahead(task->txn, key_slice(&first), key_slice(&last), bytes_each,
                          (size_t)REQUESTS_AHEAD * task->request->budget_bytes);
}

bool selection_valid(const Wire__Selection *selection)
{
    return selection && selection->first > 0 && selection->first <= selection->last &&
           selection->last < INT64_MAX && selection->width > 0 && selection->shards > 0 &&
           (!selection->shard_bits.len || selection->shard_bits.len * 8 >= selection->shards);
}

/* Copies the entries that are kept to `out`, unless that is NULL, and gives the block's new size.
 */
static size_t filter(const Wire__Selection *selection, struct block block,
                     const struct bitmap *only, uint8_t *out)
{
    size_t size = BLOCK_HEADER_BYTES;
    uint64_t wanted = 0;
    block.held = 0;
    for (struct block_entry entry; wanted <= block_last(&block) && block_next(&block, &entry);) {
        uint64_t seq = block.first + entry.index;
        if (only && wanted < seq)
            wanted = bitmap_next(only, seq);
        if (wanted > seq ||
            (selection_in_range(selection, seq) && !selection_in_shards(selection, seq)))
            continue;
        if (out)
            memcpy(out + size, entry.whole.data, entry.whole.size);
        size += entry.whole.size;
        block.held++;
        if (only)
            wanted = bitmap_next(only, seq + 1);
    }
    if (out)
        block_write_header(out, &block);
    return size;
}

size_t blocks_filtered_size(const struct broker_task *task, const struct stored_block *found,
                            const struct bitmap *only)
{
    INVARIANT(found->opened);
    return filter(task->request->selection, found->block, only, NULL);
}

struct slice blocks_filter(struct broker_task *task, const struct stored_block *found,
                           const struct bitmap *only)
{
    const Wire__Selection *selection = task->request->selection;
    INVARIANT(found->opened);
    size_t room = only ? blocks_filtered_size(task, found, only) : found->bytes.size;
    uint8_t *copy = memory_must(arena_allocate(task->arena, room));
    size_t size = filter(selection, found->block, only, copy);
    INVARIANT(size <= room);
    return (struct slice){copy, size};
}

bool blocks_shrink(struct broker_task *task, const struct stored_block *found, struct slice kept)
{
    return kept.size == BLOCK_HEADER_BYTES ? blocks_remove(task, found->place)
                                           : blocks_put(task, found->place, kept);
}
