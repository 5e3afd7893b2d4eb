/* Runs a target under libFuzzer. Its seeds are first written into the folder $FUZZ_SEEDS_INTO. */
#include "tests/fuzz/fuzz.h"

#include <stdio.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

void fuzz_seed(struct slice input)
{
    static unsigned count;
    char path[4096];
    snprintf(path, sizeof(path), "%s/seed-%u", getenv("FUZZ_SEEDS_INTO"), count++);
    FILE *file = fopen(path, "we");
    INVARIANT(file && fwrite(input.data, 1, input.size, file) == input.size && fclose(file) == 0);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc, (void)argv;
    if (getenv("FUZZ_SEEDS_INTO"))
        fuzz_seeds();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one((struct slice){data, size});
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return fuzz_mutate(data, size, room, seed, LLVMFuzzerMutate);
}
