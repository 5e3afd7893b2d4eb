/* The scrub checks that every key is in order, every checksum is right, and the chain of records is
 * whole. It runs in steps, and resumes from the last key that it checked. */
#include "broker/blocks.h"
#include "broker/broker.h"

enum {
    PAGE_ITEMS = 128
};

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
    INVARIANT(item.key.size < sizeof(scrub->next_key));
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

/* Whether a search for the item's key ends at that very item. A flipped bit can give two items the
 * same key, or put one where no search finds it. */
static bool findable(struct store_txn *txn, const struct store_item *item)
{
    struct store_item found;
    return txn->ceiling(txn, item->key, &found) == STORE_OK && found.key.data == item->key.data;
}

/* Checks the items just before `key`, where a step resumes. A key that a flipped bit has put out of
 * order can make the search skip it and its neighbours, though never more than their page. A write
 * beside such a key can leave an intact item out of order too. */
static bool preceding_items_sound(struct store_txn *txn, struct slice key)
{
    struct slice later = key;
    for (int places = 1; places <= PAGE_ITEMS; places++) {
        struct store_item item;
        enum store_result result = txn->beside(txn, key, -places, &item);
        if (result != STORE_OK)
            return result == STORE_NONE;
        struct arena arena = {0};
        struct stored_block block;
        bool sound = record_decode(&arena, item) || stored_block_open(item, &block);
        arena_free(&arena);
        if (!sound || key_compare(item.key, later) >= 0)
            return false;
        later = item.key;
    }
    return true;
}

/* Within a step the walk goes from neighbour to neighbour. Only its start is found by a search. */
static enum store_result next_item(const struct broker_scrub *scrub, struct store_txn *txn,
                                   bool resuming, struct store_item *item)
{
    struct slice checked = {scrub->next_key, scrub->next_key_size - 1};
    struct slice after = {scrub->next_key, scrub->next_key_size};
    enum store_result result = STORE_FAILED;
    if (!resuming)
        result = txn->beside(txn, checked, 1, item);
    else if (preceding_items_sound(txn, after))
        result = txn->ceiling(txn, after, item);
    if (result == STORE_OK && (item->key.size > BLOCK_KEY_BYTES ||
                               key_compare(item->key, after) < 0 || !findable(txn, item)))
        return STORE_FAILED;
    return result;
}

void broker_scrub_step(struct broker_scrub *scrub, struct store_txn *txn, size_t budget_bytes)
{
    if (!scrub->next_key_size)
        scrub->next_key_size = 1; /* one zero byte: LMDB has no empty keys */
    scrub->block_damaged = false;
    for (size_t seen = 0; seen < budget_bytes && !scrub->finished && !scrub->block_damaged;) {
        struct store_item item;
        enum store_result result = next_item(scrub, txn, seen == 0, &item);
        if (result == STORE_OK) {
            seen += item.value.size + item.key.size;
            check_item(scrub, txn, item);
        } else {
            scrub->store_damaged = result != STORE_NONE;
            scrub->finished = true;
        }
        scrub->finished |= scrub->store_damaged;
    }
}
