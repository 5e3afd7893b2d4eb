/* xxHash chooses its instructions as it is compiled, and this file alone is compiled for AVX2. */
#include "proto/block_avx2.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t block_hash_avx2(const uint8_t *data, size_t size)
{
    return XXH3_64bits(data, size);
}
