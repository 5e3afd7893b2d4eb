/* XXH3 for an x86 processor that has AVX2, where it hashes a long entry twice as fast. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t block_hash_avx2(const uint8_t *data, size_t size);
