/* A page is an entry of the journal that holds sorted rows, and never changes. It has the entry's
 * checksum, replicas and fencing. Integers are little-endian.
 *
 *   page:   0:1 | rows:2 | keys:2 | the four columns | data
 *   column: width:1 | least value:8 | each value less that, in `width` bytes...
 *
 * The first column has each key once. The second has the index of each row's key there, and no
 * values if no key is repeated. The third has the rows' numbers, and the fourth where their data
 * ends. Neighbouring rows are much alike, so most take 3 to 10 bytes, and any one can be read
 * without those before it.
 *
 * The first byte tells a page from an entry with changes, which never begins with 0. */
#pragma once

#include "base/bytes.h"
#include "base/ranges.h"
#include "base/vector.h"

enum {
    PAGE_MARK = 0,
    ROW_PLACE_BYTES = 16, /* before it is packed, which is how the size of a page is counted */
};

/* Rows are sorted by key and then by number. */
struct place {
    uint64_t key, number;
};

struct row {
    struct place place;
    struct slice data;
};

struct places {
    struct place *items;
    size_t count;
    size_t capacity;
};

static inline bool place_before(struct place a, struct place b)
{
    return a.key == b.key ? a.number < b.number : a.key < b.key;
}

void places_sort(struct places *places);

struct page_column {
    const uint8_t *values;
    uint64_t least;
    size_t width;
};

/* It borrows its bytes. */
struct page {
    struct slice bytes;
    size_t count, key_count;
    struct page_column keys, key_indexes, numbers, ends;
    struct slice data;
};

static inline bool entry_is_page(struct slice entry)
{
    return entry.size && entry.data[0] == PAGE_MARK;
}

/* False if the bytes are no page. */
bool page_open(struct slice bytes, struct page *page);
/* The index of the first row that is not before `place`, or their count. */
size_t page_search(const struct page *page, struct place place);

/* It loads the eight bytes that end with the value, which the column's header leaves room for. */
static inline uint64_t page_column_at(const struct page_column *column, size_t index)
{
    if (!column->width)
        return column->least;
    uint64_t word = load_le(column->values + (index + 1) * column->width - 8, 8);
    return column->least + (word >> (8 - column->width) * 8);
}

static inline struct place page_place(const struct page *page, size_t index)
{
    size_t key_index = page->key_count == page->count
                           ? index
                           : lesser(page_column_at(&page->key_indexes, index), page->key_count - 1);
    return (struct place){page_column_at(&page->keys, key_index),
                          page_column_at(&page->numbers, index)};
}

static inline struct slice page_data(const struct page *page, size_t index)
{
    if (!page->data.size)
        return (struct slice){0};
    size_t end = lesser(page_column_at(&page->ends, index), page->data.size);
    size_t start = index ? lesser(page_column_at(&page->ends, index - 1), end) : 0;
    return (struct slice){page->data.data + start, end - start};
}

static inline struct row page_row(const struct page *page, size_t index)
{
    return (struct row){page_place(page, index), page_data(page, index)};
}

struct page_values {
    uint64_t *items;
    size_t count;
    size_t capacity;
};

/* All zero is an empty one. */
struct page_builder {
    struct page_values keys, key_indexes, numbers, ends;
    struct buffer data;
};

/* In order. */
static inline void page_builder_add(struct page_builder *builder, const struct row *row)
{
    if (!builder->keys.count || VECTOR_LAST(&builder->keys) != row->place.key)
        VECTOR_PUSH(&builder->keys, row->place.key);
    VECTOR_PUSH(&builder->key_indexes, builder->keys.count - 1);
    VECTOR_PUSH(&builder->numbers, row->place.number);
    if (row->data.size)
        buffer_append(&builder->data, row->data.data, row->data.size);
    VECTOR_PUSH(&builder->ends, builder->data.size);
}

/* Gives the page, which is the caller's to free, and empties the builder. */
struct buffer page_builder_finish(struct page_builder *builder);
void page_builder_free(struct page_builder *builder);

/* Before it is packed. */
static inline size_t page_builder_size(const struct page_builder *builder)
{
    return builder->numbers.count * ROW_PLACE_BYTES + builder->data.size;
}
