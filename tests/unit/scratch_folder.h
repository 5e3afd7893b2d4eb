/* A folder for one test's files, and ways to damage them. */
#pragma once

#include "tests/unit/suite.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A fixture: the test runs with a new, empty working directory. */
static inline void scratch_folder_enter(void)
{
    char path[] = P_tmpdir "/shardq-test-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(path));
    ck_assert_int_eq(chdir(path), 0);
}

static inline int scratch_delete(const char *path, const struct stat *status, int type,
                                 struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static inline void scratch_folder_leave(void)
{
    char *path = getcwd(NULL, 0);
    ck_assert_ptr_nonnull(path);
    ck_assert_int_eq(nftw(path, scratch_delete, 4, FTW_DEPTH | FTW_PHYS), 0);
    free(path);
}

static inline void scratch_flip_bit(const char *path, size_t bit)
{
    int file = open(path, O_RDWR);
    uint8_t byte = 0;
    ck_assert_int_eq(pread(file, &byte, 1, (off_t)(bit / 8)), 1);
    byte ^= 1U << bit % 8;
    ck_assert_int_eq(pwrite(file, &byte, 1, (off_t)(bit / 8)), 1);
    close(file);
}
