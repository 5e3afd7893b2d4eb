#include "journal/pages/page.h"

#include "base/invariant.h"
#include "base/ranges.h"

enum {
    END_BYTES = 2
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

static bool has_data(const struct page *page)
{
    return page->bytes.data[1];
}

static size_t ends_at(const struct page *page)
{
    return PAGE_HEADER_BYTES + page->count * ROW_PLACE_BYTES;
}

static size_t data_at(const struct page *page)
{
    return ends_at(page) + (has_data(page) ? page->count * END_BYTES : 0);
}

bool page_open(struct slice bytes, struct page *page)
{
    if (bytes.size < PAGE_HEADER_BYTES || !entry_is_page(bytes))
        return false;
    *page = (struct page){bytes, load_le(bytes.data + 2, 2)};
    return page->count && data_at(page) <= bytes.size;
}

struct row page_row(const struct page *page, size_t index)
{
    struct row row = {.place = page_place(page, index)};
    if (!has_data(page))
        return row;
    const uint8_t *end_at = page->bytes.data + ends_at(page) + index * END_BYTES;
    size_t end = lesser(load_le(end_at, END_BYTES), page->bytes.size - data_at(page));
    size_t start = index ? lesser(load_le(end_at - END_BYTES, END_BYTES), end) : 0;
    row.data = (struct slice){page->bytes.data + data_at(page) + start, end - start};
    return row;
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

void page_builder_add(struct page_builder *builder, const struct row *row)
{
    uint8_t *at = buffer_extend(&builder->places, ROW_PLACE_BYTES);
    store_le(at, 8, row->place.key);
    store_le(at + 8, 8, row->place.number);
    buffer_append(&builder->data, row->data.data, row->data.size);
    INVARIANT(builder->data.size <= UINT16_MAX);
    store_le(buffer_extend(&builder->ends, END_BYTES), END_BYTES, builder->data.size);
}

struct buffer page_builder_finish(struct page_builder *builder)
{
    struct buffer page = {0};
    size_t ends_size = builder->data.size ? builder->ends.size : 0;
    buffer_reserve(&page, PAGE_HEADER_BYTES + page_builder_size(builder) + ends_size);
    uint8_t *header = buffer_extend(&page, PAGE_HEADER_BYTES);
    header[0] = PAGE_MARK;
    header[1] = builder->data.size > 0;
    store_le(header + 2, 2, builder->places.size / ROW_PLACE_BYTES);
    buffer_append(&page, builder->places.data, builder->places.size);
    buffer_append(&page, builder->ends.data, ends_size);
    buffer_append(&page, builder->data.data, builder->data.size);
    builder->places.size = builder->ends.size = builder->data.size = 0;
    return page;
}

void page_builder_free(struct page_builder *builder)
{
    buffer_free(&builder->places);
    buffer_free(&builder->ends);
    buffer_free(&builder->data);
}
