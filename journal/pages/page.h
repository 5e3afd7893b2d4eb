/* A page is an entry of the journal that holds sorted rows, and never changes. It has the entry's
 * checksum, replicas and fencing. Integers are little-endian.
 *
 *   0:1 | has data:1 | count:2 | (key:8 number:8)... | [where each row's data ends:2...] | data
 *
 * The first byte tells it from an entry with changes, which never begins with 0. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"

enum {
    PAGE_MARK = 0,
    PAGE_HEADER_BYTES = 4,
    ROW_PLACE_BYTES = 16,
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

/* It borrows its bytes. */
struct page {
    struct slice bytes;
    size_t count;
};

static inline bool entry_is_page(struct slice entry)
{
    return entry.size && entry.data[0] == PAGE_MARK;
}

/* False if the bytes are no page. */
bool page_open(struct slice bytes, struct page *page);
struct row page_row(const struct page *page, size_t index);
/* The index of the first row that is not before `place`, or their count. */
size_t page_search(const struct page *page, struct place place);

static inline struct place page_place(const struct page *page, size_t index)
{
    const uint8_t *at = page->bytes.data + PAGE_HEADER_BYTES + index * ROW_PLACE_BYTES;
    return (struct place){load_le(at, 8), load_le(at + 8, 8)};
}

/* All zero is an empty one. */
struct page_builder {
    struct buffer places, ends, data;
};

void page_builder_add(struct page_builder *builder, const struct row *row);
/* Gives the page, which is the caller's to free, and empties the builder. */
struct buffer page_builder_finish(struct page_builder *builder);
void page_builder_free(struct page_builder *builder);

static inline size_t page_builder_size(const struct page_builder *builder)
{
    return builder->places.size + builder->data.size;
}
