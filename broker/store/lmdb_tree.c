/* Finding and writing items in LMDB's own tree. */
#include "broker/store/lmdb_private.h"

#include <signal.h>

static _Thread_local volatile sig_atomic_t activity;

enum lmdb_activity lmdb_activity(void)
{
    return (enum lmdb_activity)activity;
}

void lmdb_activity_set(enum lmdb_activity now)
{
    activity = (sig_atomic_t)now;
}

struct slice lmdb_stamp_key(void)
{
    static const uint8_t bytes[33]; /* longer than any key of the broker's */
    return (struct slice){bytes, sizeof(bytes)};
}

static MDB_val value_of(struct slice slice)
{
    return (MDB_val){slice.size, (void *)slice.data};
}

static struct slice slice_of(MDB_val value)
{
    return (struct slice){value.mv_data, value.mv_size};
}

int lmdb_tree_step(MDB_cursor *cursor, MDB_cursor_op op, struct store_item *item)
{
    MDB_val key = value_of(item->key);
    MDB_val value = {0};
    int error = mdb_cursor_get(cursor, &key, &value, op);
    if (!error && slice_equal(slice_of(key), lmdb_stamp_key()))
        error = mdb_cursor_get(cursor, &key, &value,
                               op == MDB_PREV || op == MDB_LAST ? MDB_PREV : MDB_NEXT);
    *item = (struct store_item){slice_of(key), slice_of(value)};
    return error;
}

int lmdb_tree_seek(MDB_cursor *cursor, struct slice wanted, int places, bool unless_exact,
                   struct store_item *item)
{
    item->key = wanted;
    int error = lmdb_tree_step(cursor, wanted.size ? MDB_SET_RANGE : MDB_FIRST, item);
    if (!error && unless_exact && slice_equal(item->key, wanted))
        return 0;
    if (error == MDB_NOTFOUND && places < 0) {
        error = lmdb_tree_step(cursor, MDB_LAST, item);
        places++;
    }
    for (int i = 0; !error && i < abs(places); i++)
        error = lmdb_tree_step(cursor, places < 0 ? MDB_PREV : MDB_NEXT, item);
    return error;
}

int lmdb_tree_get(const struct lmdb_txn *txn, struct slice key, struct slice *value)
{
    MDB_val stored_key = value_of(key);
    MDB_val stored_value = {0};
    int error = mdb_get(txn->handle, txn->store->database, &stored_key, &stored_value);
    *value = slice_of(stored_value);
    return error;
}

int lmdb_tree_check(const struct lmdb_txn *txn, struct slice key)
{
    struct slice old;
    if (!lmdb_tree_get(txn, key, &old) && !lmdb_safe_to_free(txn->store, old))
        return MDB_CORRUPTED;
    return lmdb_check_leaves(txn->store, txn->handle, value_of(key));
}

int lmdb_tree_write(const struct lmdb_txn *txn, struct overlay_write write)
{
    MDB_val key = value_of(write.key);
    MDB_val value = value_of(write.value);
    lmdb_activity_set(LMDB_WRITING);
    int error = lmdb_tree_check(txn, write.key);
    if (!error)
        error = write.removes ? mdb_del(txn->handle, txn->store->database, &key, NULL)
                              : mdb_put(txn->handle, txn->store->database, &key, &value, 0);
    lmdb_activity_set(LMDB_READING);
    return error;
}
