#include "journal/pages/filter.h"

#include "base/invariant.h"

enum {
    KEYS_PER_BLOCK = 57, /* with more, some stretches have so many keys that they let any through */
};

/* Gaussian elimination, as the keys come: each slot keeps at most one equation that begins there.
 */
static uint64_t *band(const uint64_t *keys, size_t count, size_t blocks)
{
    uint64_t *equations = memory_zeroed(blocks * FILTER_WORD_BITS, sizeof(*equations));
    for (size_t i = 0; i < count; i++) {
        struct filter_key key = filter_key_of(keys[i]);
        size_t slot = filter_first_slot(blocks, key);
        while (equations[slot] && (key.mask ^= equations[slot])) {
            int shift = __builtin_ctzll(key.mask);
            key.mask >>= shift;
            slot += (size_t)shift;
        }
        if (key.mask)
            equations[slot] = key.mask;
    }
    return equations;
}

/* It solves from the last slot back. A slot without an equation gets random bits. */
TAKES_PARITIES static void solve(const uint64_t *equations, size_t blocks, uint64_t random,
                                 uint8_t *words)
{
    uint64_t windows[FILTER_PLANES] = {0};
    for (size_t block = blocks; block-- > 0;) {
        for (size_t slot = FILTER_WORD_BITS; slot-- > 0;) {
            uint64_t equation = equations[block * FILTER_WORD_BITS + slot];
            uint64_t free_bits = equation ? 0 : random_next(&random);
#pragma GCC unroll FILTER_PLANES
            for (size_t plane = 0; plane < FILTER_PLANES; plane++) {
                windows[plane] <<= 1;
                windows[plane] |= (uint64_t)__builtin_parityll(windows[plane] & equation) |
                                  (free_bits >> plane & 1);
            }
        }
        for (size_t plane = 0; plane < FILTER_PLANES; plane++)
            store_le(words + (block * FILTER_PLANES + plane) * FILTER_WORD_BYTES, FILTER_WORD_BYTES,
                     windows[plane]);
    }
}

struct buffer filter_encode(const uint64_t *keys, size_t count)
{
    size_t blocks = count / KEYS_PER_BLOCK + 2;
    size_t size = FILTER_HEADER_BYTES + blocks * FILTER_PLANES * FILTER_WORD_BYTES;
    struct buffer entry = {memory_resize(NULL, size), size, size};
    entry.data[0] = PAGE_MARK;
    entry.data[1] = FILTER_PLANES;
    uint64_t *equations = band(keys, count, blocks);
    solve(equations, blocks, count, entry.data + FILTER_HEADER_BYTES);
    free(equations);
    return entry;
}

struct filter filter_decode(struct slice entry)
{
    size_t planes = entry.size > FILTER_HEADER_BYTES ? entry.data[1] : 0;
    size_t block_bytes = planes * FILTER_WORD_BYTES;
    size_t size = entry.size - FILTER_HEADER_BYTES;
    if (!planes || planes > FILTER_PLANES || size % block_bytes || size < 2 * block_bytes)
        return (struct filter){memory_zeroed(2, FILTER_WORD_BYTES), 2, 1};
    return (struct filter){memory_copy(entry.data + FILTER_HEADER_BYTES, size),
                           (uint32_t)(size / block_bytes), (uint32_t)planes};
}

/* It makes a new copy, because many that shrank in place would leave gaps too small to use. */
void filter_thin(struct filter *filter)
{
    INVARIANT(filter->planes > 1);
    uint8_t *old = filter->words;
    size_t block_bytes = (size_t)--filter->planes * FILTER_WORD_BYTES;
    filter->words = memory_resize(NULL, filter_bytes(filter));
    for (size_t block = 0; block < filter->blocks; block++)
        memcpy(filter->words + block * block_bytes, old + block * (block_bytes + FILTER_WORD_BYTES),
               block_bytes);
    free(old);
}

void filter_free(struct filter *filter)
{
    free(filter->words);
    *filter = (struct filter){0};
}
