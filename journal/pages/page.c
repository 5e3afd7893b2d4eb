#include "journal/pages/page.h"

#include "base/invariant.h"

enum {
    PAGE_HEADER_BYTES = 5,
    COLUMN_HEADER_BYTES = 9,
};

/* ---- Sorting */

static size_t stretch_end(const struct place *items, size_t first, size_t count)
{
    size_t end = lesser(first + 1, count);
    while (end < count && !place_before(items[end], items[end - 1]))
        end++;
    return end;
}

static void merge_pass(const struct place *from, struct place *to, size_t count)
{
    for (size_t out = 0; out < count;) {
        size_t left = out;
        size_t middle = stretch_end(from, left, count);
        size_t right = middle;
        size_t end = stretch_end(from, middle, count);
        while (out < end) {
            bool take_right =
                left == middle || (right < end && place_before(from[right], from[left]));
            to[out++] = from[take_right ? right++ : left++];
        }
    }
}

/* Merges neighbouring sorted stretches until there is one. */
static void merge_sort(struct place *items, struct place *spare, size_t count)
{
    while (stretch_end(items, 0, count) < count) {
        merge_pass(items, spare, count);
        memcpy(items, spare, count * sizeof(*items));
    }
}

/* Keys are hashes or times, and spread about evenly. So one pass into as many buckets as there are
 * places leaves little to merge. */
void places_sort(struct places *places)
{
    size_t count = places->count;
    if (stretch_end(places->items, 0, count) == count)
        return;
    struct range keys = {UINT64_MAX, 0};
    VECTOR_EACH (place, places)
        keys = (struct range){lesser(keys.first, place->key), greater(keys.last, place->key)};
    int shift = 0;
    while ((keys.last - keys.first) >> shift >= count)
        shift++;
    size_t *ends = memory_zeroed(count + 1, sizeof(*ends)); /* of the buckets, as they are filled */
    VECTOR_EACH (place, places)
        ends[((place->key - keys.first) >> shift) + 1]++;
    for (size_t bucket = 1; bucket < count; bucket++)
        ends[bucket] += ends[bucket - 1];
    struct place *sorted = memory_zeroed(count, sizeof(*sorted));
    VECTOR_EACH (place, places)
        sorted[ends[(place->key - keys.first) >> shift]++] = *place;
    for (size_t bucket = 0, first = 0; first < count; first = ends[bucket++])
        merge_sort(sorted + first, places->items, ends[bucket] - first);
    free(ends);
    free(places->items);
    *places = (struct places){sorted, count, count};
}

/* ---- Reading */

/* Takes the column off the front of `rest`. False if it does not fit there. */
static bool column_open(struct slice *rest, size_t count, struct page_column *column)
{
    if (rest->size < COLUMN_HEADER_BYTES)
        return false;
    *column = (struct page_column){rest->data + COLUMN_HEADER_BYTES, load_le(rest->data + 1, 8),
                                   rest->data[0]};
    size_t size = COLUMN_HEADER_BYTES + count * column->width;
    if (column->width > sizeof(uint64_t) || size > rest->size)
        return false;
    *rest = (struct slice){rest->data + size, rest->size - size};
    return true;
}

bool page_open(struct slice bytes, struct page *page)
{
    if (bytes.size < PAGE_HEADER_BYTES || !entry_is_page(bytes))
        return false;
    size_t count = load_le(bytes.data + 1, 2);
    size_t key_count = load_le(bytes.data + 3, 2);
    *page = (struct page){.bytes = bytes,
                          .count = count,
                          .key_count = key_count,
                          .data = {bytes.data + PAGE_HEADER_BYTES, bytes.size - PAGE_HEADER_BYTES}};
    return key_count && key_count <= count && column_open(&page->data, key_count, &page->keys) &&
           column_open(&page->data, key_count < count ? count : 0, &page->key_indexes) &&
           column_open(&page->data, count, &page->numbers) &&
           column_open(&page->data, count, &page->ends);
}

size_t page_search(const struct page *page, struct place place)
{
    size_t low = 0;
    size_t high = page->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (place_before(page_place(page, middle), place))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* ---- Writing */

/* Appends the column to the page, and empties it. */
static void column_finish(struct page_values *column, struct buffer *page)
{
    struct range values = {column->count ? column->items[0] : 0, 0};
    VECTOR_EACH (value, column)
        values = (struct range){lesser(values.first, *value), greater(values.last, *value)};
    size_t width = 0;
    for (uint64_t spread = values.last - values.first; spread; spread >>= 8)
        width++;
    /* Each value is stored as eight bytes, and the next one overwrites what was too much. */
    uint8_t *at = buffer_extend(page, COLUMN_HEADER_BYTES + column->count * width + 8);
    page->size -= 8;
    at[0] = (uint8_t)width;
    store_le(at + 1, 8, values.first);
    for (size_t i = 0; width && i < column->count; i++)
        store_le(at + COLUMN_HEADER_BYTES + i * width, 8, column->items[i] - values.first);
    column->count = 0;
}

struct buffer page_builder_finish(struct page_builder *builder)
{
    size_t count = builder->numbers.count;
    INVARIANT(count > 0 && count <= UINT16_MAX);
    struct buffer page = {0};
    buffer_reserve(&page, page_builder_size(builder));
    uint8_t *header = buffer_extend(&page, PAGE_HEADER_BYTES);
    header[0] = PAGE_MARK;
    store_le(header + 1, 2, count);
    store_le(header + 3, 2, builder->keys.count);
    if (builder->keys.count == count)
        builder->key_indexes.count = 0;
    column_finish(&builder->keys, &page);
    column_finish(&builder->key_indexes, &page);
    column_finish(&builder->numbers, &page);
    column_finish(&builder->ends, &page);
    buffer_append(&page, builder->data.data, builder->data.size);
    builder->data.size = 0;
    return page;
}

void page_builder_free(struct page_builder *builder)
{
    VECTOR_FREE(&builder->keys);
    VECTOR_FREE(&builder->key_indexes);
    VECTOR_FREE(&builder->numbers);
    VECTOR_FREE(&builder->ends);
    buffer_free(&builder->data);
}
