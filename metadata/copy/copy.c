#include "metadata/copy/copy.h"

#include "metadata/local/table.h"

enum {
    RANK_BYTES = 8
};

struct copied *copy_find(struct copied *set, const char *key)
{
    struct copied *row;
    HASH_FIND_STR(set, key, row);
    return row;
}

struct copied *copy_advance(struct copied **set, const char *key, uint64_t rank)
{
    struct copied *row = copy_find(*set, key);
    if (row && row->rank >= rank)
        return NULL;
    if (!row) {
        row = NEW(struct copied);
        row->key = memory_must(strdup(key));
        HASH_ADD_KEYPTR(hh, *set, row->key, strlen(key), row);
    }
    row->rank = rank;
    buffer_free(&row->value);
    return row;
}

uint64_t copy_highest_rank(const struct copied *set)
{
    uint64_t highest = 0;
    for (const struct copied *row = set; row; row = row->hh.next)
        highest = row->rank > highest ? row->rank : highest;
    return highest;
}

void copy_merge(struct copied **set, struct copied **other)
{
    for (struct copied *from = *other; from; from = from->hh.next) {
        struct copied *row = copy_advance(set, from->key, from->rank);
        if (row) {
            row->value = from->value;
            from->value = (struct buffer){0};
        }
    }
    copy_free(other);
}

void copy_free(struct copied **set)
{
    struct copied *row = *set;
    HASH_CLEAR(hh, *set);
    for (struct copied *next; row; row = next) {
        next = row->hh.next;
        buffer_free(&row->value);
        free(row->key);
        free(row);
    }
}

void copy_encode(struct buffer *stored, uint64_t rank, struct slice record)
{
    store_le(buffer_extend(stored, RANK_BYTES), RANK_BYTES, rank);
    buffer_append(stored, record.data, record.size);
}

bool copy_load(struct copied **set, const char *directory, struct metadata_error *error)
{
    struct local_table *table = local_table_open(directory, error);
    if (!table)
        return false;
    struct inquiry listing = {.request.op = METADATA_LIST};
    bool listed = local_table_run(table, &listing, error);
    local_table_close(table);
    VECTOR_EACH (item, &listing.found.list) {
        struct slice stored = item->value;
        struct copied *row = stored.size > RANK_BYTES
                                 ? copy_advance(set, item->key, load_le(stored.data, RANK_BYTES))
                                 : NULL;
        if (row)
            buffer_append(&row->value, stored.data + RANK_BYTES, stored.size - RANK_BYTES);
    }
    item_list_free(&listing.found);
    return listed;
}
