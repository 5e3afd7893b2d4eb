#include "journal/pages/filter.h"

#include "base/invariant.h"

enum {
    FILTER_HEADER_BYTES = 2,
    FILTER_WORD_BITS = 64,
    LAYER_PLANES = 4,
    KEYS_PER_BLOCK = 57, /* with more, some stretches have so many keys that they let any through */
};

/* For a function that takes many parities. The first x86-64 processors had no instruction for that,
 * and ThreadSanitizer cannot start a program that chooses a clone as it is loaded. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define TAKES_PARITIES __attribute__((target_clones("popcnt", "default")))
#else
#define TAKES_PARITIES
#endif

static size_t first_slot(size_t blocks, struct filter_key key)
{
    return key.place * ((blocks - 1) * FILTER_WORD_BITS) >> 32;
}

/* The last layer of a filter that has been thinned may have fewer planes, and those after it none.
 */
static size_t planes_in_layer(const struct filter *filter, size_t layer)
{
    return lesser(greater(filter->planes, layer * LAYER_PLANES) - layer * LAYER_PLANES,
                  LAYER_PLANES);
}

/* A layer's words for one block. The next block's follow them. */
static uint8_t *words_at(const struct filter *filter, size_t layer, size_t block)
{
    size_t words = layer * LAYER_PLANES * filter->blocks + block * planes_in_layer(filter, layer);
    return filter->words + words * FILTER_WORD_BYTES;
}

/* ---- Writing */

/* Gaussian elimination, as the keys come: each slot keeps at most one equation that begins there.
 */
static uint64_t *band(const uint64_t *keys, size_t count, size_t blocks)
{
    uint64_t *equations = memory_zeroed(blocks * FILTER_WORD_BITS, sizeof(*equations));
    for (size_t i = 0; i < count; i++) {
        struct filter_key key = filter_key_of(keys[i]);
        size_t slot = first_slot(blocks, key);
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
TAKES_PARITIES static void solve(const uint64_t *equations, uint64_t random,
                                 const struct filter *filter)
{
    uint64_t windows[FILTER_PLANES] = {0};
    for (size_t block = filter->blocks; block-- > 0;) {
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
            store_le(words_at(filter, plane / LAYER_PLANES, block) +
                         plane % LAYER_PLANES * FILTER_WORD_BYTES,
                     FILTER_WORD_BYTES, windows[plane]);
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
    solve(equations, count,
          &(struct filter){entry.data + FILTER_HEADER_BYTES, (uint32_t)blocks, FILTER_PLANES});
    free(equations);
    return entry;
}

/* ---- The copy in memory */

struct filter filter_decode(struct slice entry)
{
    size_t block_bytes = (size_t)FILTER_PLANES * FILTER_WORD_BYTES;
    size_t size = entry.size - FILTER_HEADER_BYTES;
    if (entry.size < FILTER_HEADER_BYTES + 2 * block_bytes || entry.data[1] != FILTER_PLANES ||
        size % block_bytes)
        return (struct filter){memory_zeroed(2, FILTER_WORD_BYTES), 2, 1};
    return (struct filter){memory_copy(entry.data + FILTER_HEADER_BYTES, size),
                           (uint32_t)(size / block_bytes), FILTER_PLANES};
}

/* It makes a new copy, because many that shrank in place would leave gaps too small to use. */
void filter_thin(struct filter *filter)
{
    INVARIANT(filter->planes > 1);
    struct filter old = *filter;
    filter->planes--;
    filter->words = memory_copy(old.words, filter_bytes(filter));
    size_t layer = filter->planes / LAYER_PLANES;
    size_t block_bytes = planes_in_layer(filter, layer) * FILTER_WORD_BYTES;
    for (size_t block = 0; block < filter->blocks; block++)
        memcpy(words_at(filter, layer, block), words_at(&old, layer, block), block_bytes);
    free(old.words);
}

void filter_free(struct filter *filter)
{
    free(filter->words);
    *filter = (struct filter){0};
}

/* ---- Asking */

/* Where a key's slots lie in one layer: in the words of two neighbouring blocks. */
struct window {
    const uint8_t *words;
    uint32_t planes;
    uint32_t shift;
};

static inline struct window window_of(const struct filter *filter, struct filter_key key,
                                      size_t layer)
{
    size_t planes = planes_in_layer(filter, layer);
    size_t slot = first_slot(filter->blocks, key);
    return (struct window){planes ? words_at(filter, layer, slot / FILTER_WORD_BITS) : NULL,
                           (uint32_t)planes, slot % FILTER_WORD_BITS};
}

/* It has no branch on a parity, which the processor could only guess. */
__attribute__((always_inline)) static inline bool passes(struct window window, size_t planes,
                                                         uint64_t mask)
{
    uint64_t low = mask << window.shift;
    uint64_t high = mask >> 1 >> (FILTER_WORD_BITS - 1 - window.shift);
    int odd = 0;
#pragma GCC unroll LAYER_PLANES
    for (size_t plane = 0; plane < planes; plane++) {
        const uint8_t *word = window.words + plane * FILTER_WORD_BYTES;
        odd |= __builtin_parityll(
            (load_le(word, FILTER_WORD_BYTES) & low) ^
            (load_le(word + planes * FILTER_WORD_BYTES, FILTER_WORD_BYTES) & high));
    }
    return !odd;
}

/* Every window costs a miss of the processor's cache, so all are fetched before any is tested. */
TAKES_PARITIES static size_t narrow_by_layer(struct filter_query *queries, size_t count,
                                             size_t layer)
{
    struct window windows[FILTER_QUERIES];
    for (size_t i = 0; i < count; i++) {
        struct window window = windows[i] = window_of(queries[i].filter, queries[i].key, layer);
        if (window.planes) {
            __builtin_prefetch(window.words);
            __builtin_prefetch(window.words + 2 * (size_t)window.planes * FILTER_WORD_BYTES - 1);
        }
    }
    bool passed[FILTER_QUERIES];
    for (size_t i = 0; i < count; i++)
        passed[i] = windows[i].planes == LAYER_PLANES
                        ? passes(windows[i], LAYER_PLANES, queries[i].key.mask)
                        : passes(windows[i], windows[i].planes, queries[i].key.mask);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        queries[kept] = queries[i];
        kept += passed[i];
    }
    return kept;
}

size_t filters_narrow(struct filter_query *queries, size_t count)
{
    INVARIANT(count <= FILTER_QUERIES);
    for (size_t layer = 0; count && layer < FILTER_PLANES / LAYER_PLANES; layer++)
        count = narrow_by_layer(queries, count, layer);
    return count;
}

bool filter_may_have(const struct filter *filter, struct filter_key key)
{
    return filters_narrow(&(struct filter_query){filter, key, 0}, 1);
}
