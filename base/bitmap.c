/* A chunk that has every value is only a number in `full`, so a run of any length costs the same.
 * One that has none is left out. */
#include "base/bitmap.h"

#include "base/invariant.h"

#define CHUNKS_END (BITMAP_END >> CHUNK_BITS)

enum {
    SCATTERED_RUNS = 4096,
    NUMBER_BYTES = 6,
};

static uint64_t start_of(uint64_t number)
{
    return number << CHUNK_BITS;
}

static uint32_t offset_of(uint64_t value)
{
    return (uint32_t)(value % CHUNK_VALUES);
}

/* The index of the first chunk with at least that number, or their count. */
static size_t search(const struct bitmap *set, uint64_t number)
{
    size_t high = set->chunks.count;
    if (!high || set->chunks.items[high - 1].number <= number)
        return high - (high && set->chunks.items[high - 1].number == number);
    /* Numbers differ by at least one, so in a set without gaps this is the place. */
    uint64_t first = set->chunks.items[0].number;
    if (number <= first)
        return 0;
    if (number - first < high && set->chunks.items[number - first].number == number)
        return number - first;
    size_t low = 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->chunks.items[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct bitmap_chunk *find(const struct bitmap *set, uint64_t number)
{
    size_t index = search(set, number);
    bool found = index < set->chunks.count && set->chunks.items[index].number == number;
    return found ? &set->chunks.items[index] : NULL;
}

static bool is_full(const struct bitmap *set, uint64_t number)
{
    return set->full.count && ranges_has(&set->full, number);
}

void bitmap_free(struct bitmap *set)
{
    VECTOR_EACH (chunk, &set->chunks)
        chunk_free(chunk);
    VECTOR_FREE(&set->chunks);
    ranges_free(&set->full);
    set->count = 0;
}

/* ---- Changing one chunk: open it, change it, and close it */

/* NULL if the chunk is full and members are to be added, or empty and they are to be removed. */
static struct bitmap_chunk *open_chunk(struct bitmap *set, uint64_t number, bool adding)
{
    size_t index = search(set, number);
    if (index == set->chunks.count || set->chunks.items[index].number != number) {
        if (is_full(set, number) == adding)
            return NULL;
        VECTOR_INSERT(&set->chunks, index, (struct bitmap_chunk){.number = number});
        if (!adding) {
            ranges_remove(&set->full, number, number);
            chunk_set(&set->chunks.items[index], 0, CHUNK_VALUES - 1, true);
        }
    }
    set->count -= set->chunks.items[index].count;
    return &set->chunks.items[index];
}

static void close_chunk(struct bitmap *set, struct bitmap_chunk *chunk)
{
    set->count += chunk->count;
    if (chunk->count && chunk->count < CHUNK_VALUES)
        return;
    if (chunk->count)
        ranges_add(&set->full, chunk->number, chunk->number);
    chunk_free(chunk);
    size_t index = (size_t)(chunk - set->chunks.items);
    VECTOR_REMOVE(&set->chunks, index, 1);
    if (!set->count)
        bitmap_free(set);
}

static void combine_chunk(struct bitmap *set, const struct bitmap_chunk *other,
                          enum chunk_operation operation)
{
    struct bitmap_chunk *chunk = open_chunk(set, other->number, operation == CHUNK_UNITE);
    if (!chunk)
        return;
    chunk_combine(chunk, other, operation);
    close_chunk(set, chunk);
}

/* ---- Changing ranges */

static void set_within_chunk(struct bitmap *set, uint64_t first, uint64_t last, bool member)
{
    struct bitmap_chunk *chunk = open_chunk(set, first >> CHUNK_BITS, member);
    if (!chunk)
        return;
    chunk_set(chunk, offset_of(first), offset_of(last), member);
    close_chunk(set, chunk);
}

static void set_whole_chunks(struct bitmap *set, struct range numbers, bool member)
{
    uint64_t first = start_of(numbers.first);
    uint64_t last = start_of(numbers.last + 1) - 1;
    set->count += (member ? last - first + 1 : 0) - bitmap_count_within(set, first, last);
    size_t index = search(set, numbers.first);
    size_t count = search(set, numbers.last + 1) - index;
    INVARIANT(set->chunks.items || !count);
    for (size_t i = index; i < index + count; i++)
        chunk_free(&set->chunks.items[i]);
    VECTOR_REMOVE(&set->chunks, index, count);
    (member ? ranges_add : ranges_remove)(&set->full, numbers.first, numbers.last);
    if (!set->count)
        bitmap_free(set);
}

static void set_range(struct bitmap *set, uint64_t first, uint64_t last, bool member)
{
    last = lesser(last, BITMAP_END - 1);
    if (first > last)
        return;
    uint64_t low = first >> CHUNK_BITS;
    uint64_t high = last >> CHUNK_BITS;
    set_within_chunk(set, first, lesser(last, start_of(low + 1) - 1), member);
    if (low + 1 < high)
        set_whole_chunks(set, (struct range){low + 1, high - 1}, member);
    if (low < high)
        set_within_chunk(set, start_of(high), last, member);
}

void bitmap_add(struct bitmap *set, uint64_t first, uint64_t last)
{
    set_range(set, first, last, true);
}

void bitmap_remove(struct bitmap *set, uint64_t first, uint64_t last)
{
    if (set->count)
        set_range(set, first, last, false);
}

/* ---- Combining sets */

void bitmap_unite(struct bitmap *set, const struct bitmap *other)
{
    VECTOR_EACH (numbers, &other->full)
        set_whole_chunks(set, *numbers, true);
    VECTOR_EACH (chunk, &other->chunks)
        combine_chunk(set, chunk, CHUNK_UNITE);
}

void bitmap_subtract(struct bitmap *set, const struct bitmap *other)
{
    if (!set->count || !other->count)
        return;
    uint64_t low = bitmap_next(set, 0) >> CHUNK_BITS;
    uint64_t high = bitmap_last(set) >> CHUNK_BITS;
    for (size_t i = ranges_search(&other->full, low);
         i < other->full.count && other->full.items[i].first <= high; i++)
        set_whole_chunks(set, other->full.items[i], false);
    for (size_t i = search(other, low);
         i < other->chunks.count && other->chunks.items[i].number <= high; i++)
        combine_chunk(set, &other->chunks.items[i], CHUNK_SUBTRACT);
}

/* Adds to `common` what `set` has in these chunks. */
static void copy_chunks(struct bitmap *common, const struct bitmap *set, struct range numbers)
{
    for (size_t i = ranges_search(&set->full, numbers.first);
         i < set->full.count && set->full.items[i].first <= numbers.last; i++)
        set_whole_chunks(common,
                         (struct range){greater(set->full.items[i].first, numbers.first),
                                        lesser(set->full.items[i].last, numbers.last)},
                         true);
    for (size_t i = search(set, numbers.first);
         i < set->chunks.count && set->chunks.items[i].number <= numbers.last; i++)
        combine_chunk(common, &set->chunks.items[i], CHUNK_UNITE);
}

struct bitmap bitmap_common(const struct bitmap *few, const struct bitmap *many)
{
    struct bitmap common = {0};
    VECTOR_EACH (numbers, &few->full)
        copy_chunks(&common, many, *numbers);
    VECTOR_EACH (chunk, &few->chunks) {
        const struct bitmap_chunk *theirs = find(many, chunk->number);
        uint32_t count = theirs                         ? chunk_count_common(chunk, theirs)
                         : is_full(many, chunk->number) ? chunk->count
                                                        : 0;
        if (count)
            combine_chunk(&common, chunk, CHUNK_UNITE);
        if (count && count < chunk->count)
            combine_chunk(&common, theirs, CHUNK_INTERSECT);
    }
    return common;
}

void bitmap_intersect(struct bitmap *set, const struct bitmap *other)
{
    struct bitmap common = bitmap_common(set, other);
    bitmap_free(set);
    *set = common;
}

struct bitmap bitmap_of(uint64_t first, uint64_t last)
{
    struct bitmap set = {0};
    bitmap_add(&set, first, last);
    return set;
}

struct bitmap bitmap_copy(const struct bitmap *set)
{
    struct bitmap copy = {0};
    bitmap_unite(&copy, set);
    return copy;
}

static struct bitmap first_runs(const struct bitmap *set, struct range within, uint64_t max_count,
                                struct range (*next)(const struct bitmap *, uint64_t))
{
    struct bitmap found = {0};
    while (found.count < max_count) {
        struct range run = next(set, within.first);
        if (run.first > within.last)
            break;
        uint64_t count =
            lesser(lesser(run.last, within.last) - run.first + 1, max_count - found.count);
        bitmap_add(&found, run.first, run.first + count - 1);
        within.first = run.first + count;
    }
    return found;
}

struct bitmap bitmap_lowest(const struct bitmap *set, uint64_t first, uint64_t max_count)
{
    return first_runs(set, (struct range){first, BITMAP_END - 1}, max_count, bitmap_run);
}

struct bitmap bitmap_absent(const struct bitmap *set, uint64_t first, uint64_t last,
                            uint64_t max_count)
{
    if (max_count < UINT64_MAX)
        return first_runs(set, (struct range){first, last}, max_count, bitmap_gap);
    struct bitmap absent = bitmap_of(first, last);
    bitmap_subtract(&absent, set);
    return absent;
}

/* ---- Looking */

bool bitmap_has(const struct bitmap *set, uint64_t value)
{
    const struct bitmap_chunk *chunk = find(set, value >> CHUNK_BITS);
    return chunk ? chunk_has(chunk, offset_of(value)) : is_full(set, value >> CHUNK_BITS);
}

uint64_t bitmap_next(const struct bitmap *set, uint64_t value)
{
    if (!set->count)
        return BITMAP_END;
    uint64_t number = value >> CHUNK_BITS;
    uint64_t next = BITMAP_END;
    for (size_t i = search(set, number); i < set->chunks.count && next == BITMAP_END; i++) {
        const struct bitmap_chunk *chunk = &set->chunks.items[i];
        uint32_t offset = chunk_next(chunk, chunk->number == number ? offset_of(value) : 0, true);
        if (offset < CHUNK_VALUES && chunk->number == number)
            return start_of(number) + offset;
        if (offset < CHUNK_VALUES)
            next = start_of(chunk->number) + offset;
    }
    size_t index = ranges_search(&set->full, number);
    if (index < set->full.count)
        next = lesser(next, greater(value, start_of(set->full.items[index].first)));
    return next;
}

uint64_t bitmap_next_absent(const struct bitmap *set, uint64_t value)
{
    for (;;) {
        uint64_t number = value >> CHUNK_BITS;
        const struct bitmap_chunk *chunk = find(set, number);
        uint32_t offset = chunk ? chunk_next(chunk, offset_of(value), false) : CHUNK_VALUES;
        if (offset < CHUNK_VALUES)
            return start_of(number) + offset;
        if (!chunk && !is_full(set, number))
            return value;
        value = start_of(chunk ? number + 1 : ranges_gap(&set->full, number).first);
    }
}

/* It gallops back from the member, since a run's start cannot be searched for directly. */
struct range bitmap_run_around(const struct bitmap *set, uint64_t member)
{
    uint64_t first = member;
    for (uint64_t stride = 1; stride;) {
        if (stride <= first && bitmap_next_absent(set, first - stride) > member) {
            first -= stride;
            stride = stride < BITMAP_END / 2 ? 2 * stride : stride;
        } else {
            stride /= 2;
        }
    }
    return (struct range){first, bitmap_next_absent(set, member) - 1};
}

uint64_t bitmap_last(const struct bitmap *set)
{
    uint64_t last = set->full.count ? start_of(VECTOR_LAST(&set->full).last + 1) - 1 : 0;
    if (!set->chunks.count)
        return last;
    const struct bitmap_chunk *chunk = &VECTOR_LAST(&set->chunks);
    return greater(last, start_of(chunk->number) + chunk_last(chunk));
}

uint64_t bitmap_count_within(const struct bitmap *set, uint64_t first, uint64_t last)
{
    uint64_t count = 0;
    for (size_t i = ranges_search(&set->full, first >> CHUNK_BITS);
         first <= last && i < set->full.count && start_of(set->full.items[i].first) <= last; i++)
        count += lesser(start_of(set->full.items[i].last + 1) - 1, last) -
                 greater(start_of(set->full.items[i].first), first) + 1;
    for (size_t i = search(set, first >> CHUNK_BITS);
         first <= last && i < set->chunks.count && start_of(set->chunks.items[i].number) <= last;
         i++) {
        uint64_t start = start_of(set->chunks.items[i].number);
        count += chunk_count_within(&set->chunks.items[i], offset_of(greater(first, start)),
                                    offset_of(lesser(last, start + CHUNK_VALUES - 1)));
    }
    return count;
}

uint64_t bitmap_count_common(const struct bitmap *few, const struct bitmap *many)
{
    uint64_t count = 0;
    VECTOR_EACH (numbers, &few->full)
        count +=
            bitmap_count_within(many, start_of(numbers->first), start_of(numbers->last + 1) - 1);
    VECTOR_EACH (chunk, &few->chunks) {
        const struct bitmap_chunk *theirs = find(many, chunk->number);
        if (theirs)
            count += chunk_count_common(chunk, theirs);
        else if (is_full(many, chunk->number))
            count += chunk->count;
    }
    return count;
}

/* ---- The encoding is a series of these, with little-endian integers:
 *
 *   0:1 | first chunk's number:6 | last chunk's number:6     chunks that are full
 *   1:1 | number:6 | a chunk, as in bitmap_chunk.h */

bool bitmap_is_scattered(const struct bitmap *set)
{
    size_t runs = 0;
    VECTOR_EACH (chunk, &set->chunks)
        runs += chunk->words ? SCATTERED_RUNS : chunk->run_count;
    return runs >= SCATTERED_RUNS;
}

void bitmap_encode(const struct bitmap *set, uint64_t *first, size_t most_bytes, struct buffer *out)
{
    size_t before = out->size;
    while ((*first = bitmap_next(set, *first)) < BITMAP_END && out->size - before < most_bytes) {
        uint64_t number = *first >> CHUNK_BITS;
        const struct bitmap_chunk *chunk = find(set, number);
        *buffer_extend(out, 1) = chunk != NULL;
        store_le(buffer_extend(out, NUMBER_BYTES), NUMBER_BYTES, number);
        if (chunk) {
            chunk_encode(chunk, out);
        } else {
            number = ranges_gap(&set->full, number).first - 1;
            store_le(buffer_extend(out, NUMBER_BYTES), NUMBER_BYTES, number);
        }
        *first = start_of(number + 1);
    }
}

static bool take_number(struct slice *bytes, size_t width, uint64_t most, uint64_t *number)
{
    if (bytes->size < width)
        return false;
    *number = load_le(bytes->data, width);
    *bytes = (struct slice){bytes->data + width, bytes->size - width};
    return *number <= most;
}

static bool decode_one(struct bitmap *set, struct slice *bytes)
{
    uint64_t partial;
    struct range numbers;
    if (!take_number(bytes, 1, 1, &partial) ||
        !take_number(bytes, NUMBER_BYTES, CHUNKS_END - 1, &numbers.first))
        return false;
    if (!partial) {
        if (!take_number(bytes, NUMBER_BYTES, CHUNKS_END - 1, &numbers.last) ||
            numbers.first > numbers.last)
            return false;
        set_whole_chunks(set, numbers, true);
        return true;
    }
    struct bitmap_chunk chunk = {.number = numbers.first};
    bool whole = chunk_decode(&chunk, bytes);
    if (whole)
        combine_chunk(set, &chunk, CHUNK_UNITE);
    chunk_free(&chunk);
    return whole;
}

bool bitmap_decode(struct bitmap *set, struct slice bytes)
{
    while (bytes.size)
        if (!decode_one(set, &bytes))
            return false;
    return true;
}
