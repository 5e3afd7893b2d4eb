#include "base/bitmap_chunk.h"

#include "base/memory.h"
#include "base/ranges.h"

enum {
    MOST_RUNS = 1024,
    FEW_RUNS = 32, /* so many are applied one at a time sooner than word by word */
    WORDS_BYTES = CHUNK_WORDS * sizeof(uint64_t),
};

void chunk_free(struct bitmap_chunk *chunk)
{
    free(chunk->runs);
    free(chunk->words);
    *chunk = (struct bitmap_chunk){.number = chunk->number};
}

/* ---- As words */

/* The bits of word `index` that lie within first..last. */
static uint64_t mask_of(uint32_t index, uint32_t first, uint32_t last)
{
    uint64_t mask = index == first / 64 ? UINT64_MAX << first % 64 : UINT64_MAX;
    return index == last / 64 ? mask & UINT64_MAX >> (63 - last % 64) : mask;
}

static uint32_t count_bits(uint64_t word)
{
    return (uint32_t)__builtin_popcountll(word);
}

static uint32_t words_next(const uint64_t *words, uint32_t value, bool member)
{
    for (uint32_t index = value / 64; index < CHUNK_WORDS; index++) {
        uint64_t found =
            (member ? words[index] : ~words[index]) & mask_of(index, value, CHUNK_VALUES - 1);
        if (found)
            return index * 64 + (uint32_t)__builtin_ctzll(found);
    }
    return CHUNK_VALUES;
}

static void words_set(uint64_t *words, uint32_t first, uint32_t last, bool member)
{
    for (uint32_t index = first / 64; index <= last / 64; index++)
        words[index] = member ? words[index] | mask_of(index, first, last)
                              : words[index] & ~mask_of(index, first, last);
}

/* The chunk's own words, or else its runs written into `room`. */
static const uint64_t *words_of(const struct bitmap_chunk *chunk, uint64_t *room)
{
    if (chunk->words)
        return chunk->words;
    memset(room, 0, WORDS_BYTES);
    for (size_t i = 0; i < chunk->run_count; i++)
        words_set(room, chunk->runs[i].first, chunk->runs[i].last, true);
    return room;
}

static void turn_to_words(struct bitmap_chunk *chunk)
{
    if (chunk->words)
        return;
    uint64_t *words = memory_resize(NULL, WORDS_BYTES);
    words_of(chunk, words);
    free(chunk->runs);
    *chunk = (struct bitmap_chunk){.number = chunk->number, .count = chunk->count, .words = words};
}

/* Counts the members again, and goes back to runs if those have become few. */
static void settle_words(struct bitmap_chunk *chunk)
{
    uint64_t *words = chunk->words;
    uint32_t run_count = 0;
    uint64_t carry = 0;
    chunk->count = 0;
    for (size_t i = 0; i < CHUNK_WORDS; i++) {
        chunk->count += count_bits(words[i]);
        run_count += count_bits(words[i] & ~(words[i] << 1 | carry));
        carry = words[i] >> 63;
    }
    if (run_count > MOST_RUNS / 2)
        return;
    chunk->runs = memory_resize(NULL, (run_count + 1) * sizeof(struct chunk_run));
    chunk->run_count = chunk->run_capacity = (uint16_t)run_count;
    for (uint32_t i = 0, end = 0; i < run_count; i++) {
        uint32_t first = words_next(words, end, true);
        end = words_next(words, first, false);
        chunk->runs[i] = (struct chunk_run){(uint16_t)first, (uint16_t)(end - 1)};
    }
    chunk->words = NULL;
    free(words);
}

/* ---- As runs */

/* The index of the first run that ends at or after `value`, or their count. */
static size_t search(const struct bitmap_chunk *chunk, uint32_t value)
{
    size_t low = 0;
    size_t high = chunk->run_count;
    if (high && chunk->runs[high - 1].first <= value)
        low = high - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (chunk->runs[middle].last < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Puts `count` runs in place of those from `index` up to `end`. */
static void splice(struct bitmap_chunk *chunk, size_t index, size_t end,
                   const struct chunk_run *runs, size_t count)
{
    size_t run_count = chunk->run_count - (end - index) + count;
    if (run_count > chunk->run_capacity || !chunk->runs) {
        chunk->run_capacity = (uint16_t)(run_count + run_count / 2 + 2);
        chunk->runs = memory_resize(chunk->runs, chunk->run_capacity * sizeof(*runs));
    }
    for (size_t i = index; i < end; i++)
        chunk->count -= chunk->runs[i].last - chunk->runs[i].first + 1U;
    if (end < chunk->run_count && index + count != end)
        memmove(chunk->runs + index + count, chunk->runs + end,
                (chunk->run_count - end) * sizeof(*runs));
    for (size_t i = 0; i < count; i++) {
        chunk->runs[index + i] = runs[i];
        chunk->count += runs[i].last - runs[i].first + 1U;
    }
    chunk->run_count = (uint16_t)run_count;
}

static void runs_add(struct bitmap_chunk *chunk, uint32_t first, uint32_t last)
{
    size_t index = search(chunk, first ? first - 1 : 0);
    size_t end = index;
    for (; end < chunk->run_count && chunk->runs[end].first <= last + 1; end++) {
        first = (uint32_t)lesser(first, chunk->runs[end].first);
        last = (uint32_t)greater(last, chunk->runs[end].last);
    }
    splice(chunk, index, end, &(struct chunk_run){(uint16_t)first, (uint16_t)last}, 1);
}

static void runs_remove(struct bitmap_chunk *chunk, uint32_t first, uint32_t last)
{
    size_t index = search(chunk, first);
    size_t end = index;
    while (end < chunk->run_count && chunk->runs[end].first <= last)
        end++;
    if (end == index)
        return;
    struct chunk_run left[2];
    size_t count = 0;
    if (chunk->runs[index].first < first)
        left[count++] = (struct chunk_run){chunk->runs[index].first, (uint16_t)(first - 1)};
    if (chunk->runs[end - 1].last > last)
        left[count++] = (struct chunk_run){(uint16_t)(last + 1), chunk->runs[end - 1].last};
    splice(chunk, index, end, left, count);
}

/* ---- Either way */

void chunk_set(struct bitmap_chunk *chunk, uint32_t first, uint32_t last, bool member)
{
    if (!chunk->words) {
        (member ? runs_add : runs_remove)(chunk, first, last);
        if (chunk->run_count > MOST_RUNS)
            turn_to_words(chunk);
        return;
    }
    chunk->count += (member ? last - first + 1 : 0) - chunk_count_within(chunk, first, last);
    words_set(chunk->words, first, last, member);
    if (chunk->count < MOST_RUNS / 2 || CHUNK_VALUES - chunk->count < MOST_RUNS / 2)
        settle_words(chunk);
}

/* Keeps only what `other` has, by taking out the gaps between its runs. */
static void intersect_with_runs(struct bitmap_chunk *chunk, const struct bitmap_chunk *other)
{
    uint32_t first = 0;
    for (size_t i = 0; i <= other->run_count; i++) {
        uint32_t end = i < other->run_count ? other->runs[i].first : CHUNK_VALUES;
        if (first < end)
            chunk_set(chunk, first, end - 1, false);
        first = i < other->run_count ? other->runs[i].last + 1U : 0;
    }
}

static void copy(struct bitmap_chunk *chunk, const struct bitmap_chunk *other)
{
    chunk_free(chunk);
    chunk->count = other->count;
    chunk->run_count = chunk->run_capacity = other->run_count;
    if (other->words)
        chunk->words = memory_copy(other->words, WORDS_BYTES);
    else
        chunk->runs = memory_copy(other->runs, other->run_count * sizeof(struct chunk_run));
}

void chunk_combine(struct bitmap_chunk *chunk, const struct bitmap_chunk *other,
                   enum chunk_operation operation)
{
    if (!chunk->count && operation == CHUNK_UNITE) {
        copy(chunk, other);
    } else if (!other->words && other->run_count <= FEW_RUNS && operation == CHUNK_INTERSECT) {
        intersect_with_runs(chunk, other);
    } else if (!other->words && operation != CHUNK_INTERSECT &&
               (other->run_count <= FEW_RUNS || chunk->words)) {
        for (size_t i = 0; i < other->run_count; i++)
            chunk_set(chunk, other->runs[i].first, other->runs[i].last, operation == CHUNK_UNITE);
    } else {
        uint64_t room[CHUNK_WORDS];
        const uint64_t *theirs = words_of(other, room);
        turn_to_words(chunk);
        for (size_t i = 0; i < CHUNK_WORDS; i++)
            chunk->words[i] = operation == CHUNK_UNITE      ? chunk->words[i] | theirs[i]
                              : operation == CHUNK_SUBTRACT ? chunk->words[i] & ~theirs[i]
                                                            : chunk->words[i] & theirs[i];
        settle_words(chunk);
    }
}

uint32_t chunk_next(const struct bitmap_chunk *chunk, uint32_t value, bool member)
{
    if (chunk->words)
        return words_next(chunk->words, value, member);
    size_t index = search(chunk, value);
    if (index == chunk->run_count)
        return member ? CHUNK_VALUES : value;
    struct chunk_run run = chunk->runs[index];
    if (member)
        return (uint32_t)greater(value, run.first);
    return value < run.first ? value : run.last + 1U;
}

bool chunk_has(const struct bitmap_chunk *chunk, uint32_t value)
{
    if (chunk->words)
        return chunk->words[value / 64] >> value % 64 & 1;
    size_t index = search(chunk, value);
    return index < chunk->run_count && chunk->runs[index].first <= value;
}

uint32_t chunk_last(const struct bitmap_chunk *chunk)
{
    if (!chunk->words)
        return chunk->runs[chunk->run_count - 1].last;
    uint32_t index = CHUNK_WORDS - 1;
    while (!chunk->words[index])
        index--;
    return index * 64 + 63 - (uint32_t)__builtin_clzll(chunk->words[index]);
}

uint32_t chunk_count_within(const struct bitmap_chunk *chunk, uint32_t first, uint32_t last)
{
    if (last - first + 1 == CHUNK_VALUES)
        return chunk->count;
    uint32_t count = 0;
    for (uint32_t index = first / 64; chunk->words && index <= last / 64; index++)
        count += count_bits(chunk->words[index] & mask_of(index, first, last));
    for (size_t i = search(chunk, first); i < chunk->run_count && chunk->runs[i].first <= last; i++)
        count += (uint32_t)(lesser(chunk->runs[i].last, last) -
                            greater(chunk->runs[i].first, first) + 1);
    return count;
}

uint32_t chunk_count_common(const struct bitmap_chunk *a, const struct bitmap_chunk *b)
{
    uint32_t count = 0;
    const struct bitmap_chunk *listed = a->words ? b : a;
    for (size_t i = 0; listed->words && i < CHUNK_WORDS; i++)
        count += count_bits(a->words[i] & b->words[i]);
    for (size_t i = 0; i < listed->run_count; i++)
        count +=
            chunk_count_within(listed == a ? b : a, listed->runs[i].first, listed->runs[i].last);
    return count;
}

void chunk_encode(const struct bitmap_chunk *chunk, struct buffer *out)
{
    store_le(buffer_extend(out, 2), 2, chunk->run_count);
    for (size_t i = 0; i < chunk->run_count; i++)
        store_le(buffer_extend(out, 4), 4,
                 chunk->runs[i].first | (uint32_t)chunk->runs[i].last << 16);
    for (size_t i = 0; chunk->words && i < CHUNK_WORDS; i++)
        store_le(buffer_extend(out, 8), 8, chunk->words[i]);
}

bool chunk_decode(struct bitmap_chunk *chunk, struct slice *bytes)
{
    size_t run_count = bytes->size < 2 ? 0 : load_le(bytes->data, 2);
    size_t size = 2 + (run_count ? 4 * run_count : WORDS_BYTES);
    if (bytes->size < size)
        return false;
    const uint8_t *at = bytes->data + 2;
    *bytes = (struct slice){bytes->data + size, bytes->size - size};
    for (size_t i = 0; i < run_count; i++) {
        uint32_t first = (uint32_t)load_le(at + 4 * i, 2);
        uint32_t last = (uint32_t)load_le(at + 4 * i + 2, 2);
        if (first > last)
            return false;
        chunk_set(chunk, first, last, true);
    }
    if (!run_count) {
        turn_to_words(chunk);
        for (size_t i = 0; i < CHUNK_WORDS; i++)
            chunk->words[i] = load_le(at + 8 * i, 8);
        settle_words(chunk);
    }
    return true;
}
