/* The scrub: every key in order, every checksum, and the chain of records. */
#include "broker/blocks.h"
#include "broker/broker.h"

/* Whether the record is intact, and is followed by the one that it names. */
static bool record_sound(struct store_txn *txn, struct store_item item, struct slice after)
{
    struct arena arena = {0};
    const Wire__BrokerRecord *record = record_decode(&arena, item);
    struct store_item next;
    bool followed = txn->ceiling(txn, after, &next) == STORE_OK && key_is_record(next.key);
    bool sound = record && record->next == (followed ? key_number(next.key, 0) : 0);
    arena_free(&arena);
    return sound;
}

static void check_item(struct broker_scrub *scrub, struct store_txn *txn, struct store_item item)
{
    bool at_start = scrub->next_key_size == 1;
    memcpy(scrub->next_key, item.key.data, item.key.size);
    scrub->next_key[item.key.size] = 0;
    scrub->next_key_size = item.key.size + 1;

    struct stored_block found = {0};
    if (key_is_record(item.key)) {
        struct slice after = {scrub->next_key, scrub->next_key_size};
        scrub->store_damaged =
            at_start != (key_number(item.key, 0) == 0) || !record_sound(txn, item, after);
    } else if (at_start || !stored_block_open(item, &found)) {
        scrub->store_damaged = true;
    } else if (!found.opened || !block_intact(&found.block)) {
        scrub->block_damaged = true;
        scrub->log_id = found.place.log_id;
        scrub->first_seq = found.place.first;
    }
}

/* A search passes over a key that a flipped bit has put out of order, but a step back from the next
 * item lands on it. `next` is NULL at the end of the store. */
static bool nothing_skipped(struct store_txn *txn, struct slice from, const struct slice *next)
{
    uint8_t below[BLOCK_KEY_BYTES + 1];
    memset(below, UINT8_MAX, sizeof(below));
    if (next) {
        memcpy(below, next->data, next->size);
        size_t at = next->size;
        while (at > 0 && below[at - 1]-- == 0)
            at--;
        if (at == 0)
            return true;
    }
    struct store_item before;
    enum store_result result = txn->floor(txn, (struct slice){below, sizeof(below)}, &before);
    if (result != STORE_OK)
        return result == STORE_NONE;
    /* It must be the item that was checked last, unless that has been deleted since. */
    struct slice checked = {from.data, from.size - 1};
    struct store_item still;
    if (!slice_equal(before.key, checked) &&
        (key_compare(before.key, checked) > 0 ||
         (txn->ceiling(txn, checked, &still) == STORE_OK && slice_equal(still.key, checked))))
        return false;
    /* A flipped bit may also have made it that item's twin. */
    struct arena arena = {0};
    struct stored_block block;
    bool sound = record_decode(&arena, before) || stored_block_open(before, &block);
    arena_free(&arena);
    return sound;
}

void broker_scrub_step(struct broker_scrub *scrub, struct store_txn *txn, size_t budget_bytes)
{
    if (!scrub->next_key_size)
        scrub->next_key_size = 1; /* one zero byte: LMDB has no empty keys */
    scrub->block_damaged = false;
    for (size_t seen = 0; seen < budget_bytes && !scrub->finished && !scrub->block_damaged;) {
        struct slice from = {scrub->next_key, scrub->next_key_size};
        struct store_item item;
        enum store_result result = txn->ceiling(txn, from, &item);
        if (result == STORE_OK && item.key.size <= BLOCK_KEY_BYTES &&
            key_compare(item.key, from) >= 0 && nothing_skipped(txn, from, &item.key)) {
            seen += item.value.size + item.key.size;
            check_item(scrub, txn, item);
        } else {
            scrub->store_damaged = result != STORE_NONE || !nothing_skipped(txn, from, NULL);
            scrub->finished = true;
        }
        scrub->finished |= scrub->store_damaged;
    }
}
