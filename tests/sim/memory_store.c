#include "tests/sim/memory_store.h"

static struct memory_store *store_of(struct store_txn *txn)
{
    return (struct memory_store *)txn;
}

static int compare(const struct memory_item *item, struct slice key)
{
    size_t shared = item->key_size < key.size ? item->key_size : key.size;
    int order = shared ? memcmp(item->key, key.data, shared) : 0;
    return order ? order : (item->key_size > key.size) - (item->key_size < key.size);
}

/* The index of the first item at or after `key`. */
static size_t search(const struct memory_store *store, struct slice key, bool *exact)
{
    size_t low = 0;
    size_t high = store->items.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare(&store->items.items[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *exact = low < store->items.count && compare(&store->items.items[low], key) == 0;
    return low;
}

static enum store_result fetch(const struct memory_store *store, size_t index,
                               struct store_item *found)
{
    if (store->failing)
        return STORE_FAILED;
    if (index >= store->items.count)
        return STORE_NONE;
    const struct memory_item *item = &store->items.items[index];
    *found = (struct store_item){{item->key, item->key_size}, {item->value, item->value_size}};
    return STORE_OK;
}

static enum store_result find_ceiling(struct store_txn *txn, struct slice key,
                                      struct store_item *found)
{
    bool exact;
    return fetch(store_of(txn), search(store_of(txn), key, &exact), found);
}

static enum store_result find_floor(struct store_txn *txn, struct slice key,
                                    struct store_item *found)
{
    bool exact;
    size_t index = search(store_of(txn), key, &exact);
    return fetch(store_of(txn), exact ? index : index - 1, found);
}

static enum store_result find_beside(struct store_txn *txn, struct slice key, int places,
                                     struct store_item *found)
{
    bool exact;
    return fetch(store_of(txn), search(store_of(txn), key, &exact) + (size_t)places, found);
}

static void release(struct memory_store *store, struct memory_item *item)
{
    store->bytes -= item->key_size + item->value_size;
    free(item->key);
    free(item->value);
}

static enum store_result put_item(struct store_txn *txn, struct slice key, struct slice value)
{
    struct memory_store *store = store_of(txn);
    if (store->failing)
        return STORE_FAILED;
    bool exact;
    size_t index = search(store, key, &exact);
    struct memory_item item = {memory_copy(key.data, key.size), key.size,
                               memory_copy(value.data, value.size), value.size};
    if (exact) {
        release(store, &store->items.items[index]);
        store->items.items[index] = item;
    } else {
        VECTOR_INSERT(&store->items, index, item);
    }
    store->bytes += key.size + value.size;
    store->writes++;
    return STORE_OK;
}

static enum store_result remove_item(struct store_txn *txn, struct slice key)
{
    struct memory_store *store = store_of(txn);
    if (store->failing)
        return STORE_FAILED;
    bool exact;
    size_t index = search(store, key, &exact);
    if (!exact)
        return STORE_NONE;
    release(store, &store->items.items[index]);
    VECTOR_REMOVE(&store->items, index, 1);
    store->writes++;
    return STORE_OK;
}

struct memory_store *memory_store_create(void)
{
    struct memory_store *store = NEW(struct memory_store);
    store->txn = (struct store_txn){.ceiling = find_ceiling,
                                    .floor = find_floor,
                                    .ceiling_key = find_ceiling,
                                    .beside = find_beside,
                                    .put = put_item,
                                    .remove = remove_item};
    return store;
}

void memory_store_destroy(struct memory_store *store)
{
    VECTOR_EACH (item, &store->items)
        release(store, item);
    VECTOR_FREE(&store->items);
    free(store);
}
