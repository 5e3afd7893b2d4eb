#include "metadata/copy/copy.h"

#include "metadata/local/table.h"

enum {
    RANK_BYTES = 8
};

struct copied_record *copy_find(struct copied_record *set, const char *key)
{
    struct copied_record *row;
    HASH_FIND_STR(set, key, row);
    return row;
}

struct copied_record *copy_advance(struct copied_record **set, const char *key, uint64_t rank)
{
    struct copied_record *row = copy_find(*set, key);
    if (row && row->rank >= rank)
        return NULL;
    if (!row) {
        row = NEW(struct copied_record);
        row->key = memory_must(strdup(key));
        HASH_ADD_KEYPTR(hh, *set, row->key, strlen(key), row);
    }
    row->rank = rank;
    buffer_free(&row->value);
    return row;
}

uint64_t copy_highest_rank(const struct copied_record *set)
{
    uint64_t highest = 0;
    for (const struct copied_record *row = set; row; row = row->hh.next)
        highest = row->rank > highest ? row->rank : highest;
    return highest;
}

void copy_merge(struct copied_record **set, struct copied_record **other)
{
    for (struct copied_record *from = *other; from; from = from->hh.next) {
        struct copied_record *row = copy_advance(set, from->key, from->rank);
        if (row) {
            row->value = from->value;
            from->value = (struct buffer){0};
        }
    }
    copy_free(other);
}

/* The rows that stay go into a new table, because uthash never shrinks one. */
size_t copy_forget(struct copied_record **set, uint64_t through_rank, bool only_tombstones)
{
    size_t count = 0;
    struct copied_record *row = *set;
    HASH_CLEAR(hh, *set);
    for (struct copied_record *next; row; row = next) {
        next = row->hh.next;
        if (row->rank > through_rank || (only_tombstones && !row->tombstone)) {
            HASH_ADD_KEYPTR(hh, *set, row->key, strlen(row->key), row);
            continue;
        }
        buffer_free(&row->value);
        free(row->key);
        free(row);
        count++;
    }
    return count;
}

void copy_free(struct copied_record **set)
{
    copy_forget(set, UINT64_MAX, false);
}

void copy_encode(struct buffer *stored, uint64_t rank, struct slice record)
{
    store_le(buffer_extend(stored, RANK_BYTES), RANK_BYTES, rank);
    buffer_append(stored, record.data, record.size);
}

bool copy_load(struct copied_record **set, const char *directory, struct metadata_error *error)
{
    struct local_table *table = local_table_open(directory, error);
    if (!table)
        return false;
    struct metadata_job listing = {.request.op = METADATA_LIST};
    bool listed = local_table_run(table, &listing, error);
    local_table_close(table);
    VECTOR_EACH (item, &listing.found.list) {
        struct slice stored = item->value;
        struct copied_record *row =
            stored.size > RANK_BYTES
                ? copy_advance(set, item->key, load_le(stored.data, RANK_BYTES))
                : NULL;
        if (row)
            buffer_append(&row->value, stored.data + RANK_BYTES, stored.size - RANK_BYTES);
    }
    item_list_free(&listing.found);
    return listed;
}
