/* Runs a target as a short test: on its seeds and a fixed set of their mutations, with no guidance
 * from coverage. With arguments, it runs on those files instead. */
#include "tests/fuzz/fuzz.h"

#include "base/vector.h"

#include <stdio.h>
#include <xxhash.h>

enum {
    MUTATIONS = 150,
    ROOM_BYTES = 1 << 16,
};

static VECTOR(struct slice) seeds;

void fuzz_seed(struct slice input)
{
    VECTOR_PUSH(&seeds, (struct slice){memory_copy(input.data, input.size), input.size});
}

static size_t flip_or_cut(uint8_t *data, size_t size, size_t room)
{
    static uint64_t calls;
    (void)room;
    uint64_t chance = XXH3_64bits_withSeed(data, size, calls++);
    if (!size || chance >> 62 == 0)
        return size ? chance % size : 0;
    data[chance % size] ^= 1 << (chance >> 32) % 8;
    return size;
}

/* From memory of just that size, so that a read past the end is seen. */
static void run(const uint8_t *data, size_t size)
{
    uint8_t *copy = memory_copy(data, size);
    fuzz_one((struct slice){copy, size});
    free(copy);
}

int main(int argc, char **argv)
{
    static uint8_t input[ROOM_BYTES];
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "re");
        INVARIANT(file);
        run(input, fread(input, 1, sizeof(input), file));
        fclose(file);
    }
    if (argc > 1)
        return 0;

    fuzz_seeds();
    INVARIANT(seeds.count);
    for (size_t i = 0; i < seeds.count && i < MUTATIONS; i++)
        run(seeds.items[i].data, seeds.items[i].size);
    for (size_t i = 0; i < MUTATIONS; i++) {
        struct slice seed = seeds.items[XXH3_64bits(&i, sizeof(i)) % seeds.count];
        INVARIANT(seed.size <= sizeof(input));
        memcpy(input, seed.data, seed.size);
        run(input, fuzz_mutate(input, seed.size, sizeof(input), i, flip_or_cut));
    }
    return 0;
}
