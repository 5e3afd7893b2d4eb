#include "server/process.h"

#include <malloc.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    MAX_DESCRIPTORS = 1 << 20,
    SPARE_DESCRIPTORS = 256, /* for etcd, files and connections to peers */
    MAPPED_FROM_BYTES = 4 << 20,
    KEPT_FREE_BYTES = 32 << 20,
};

size_t process_prepare(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* so that ulimit -f fails a commit, with a message */
    signal(SIGCHLD, SIG_DFL); /* if it were inherited ignored, exit statuses would be lost */

    /* Frames and blocks come and go by the thousand, and memory fresh from the kernel costs a page
     * fault for each page, so the heap keeps what is freed. There is one arena, because
     * malloc_trim() cannot shrink the others. */
    mallopt(M_MMAP_THRESHOLD, MAPPED_FROM_BYTES);
    mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES);
    mallopt(M_ARENA_MAX, 1);

    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {MIN(limit.rlim_max, MAX_DESCRIPTORS), limit.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0)
        limit = raised;
    return limit.rlim_cur - MIN(limit.rlim_cur / 2, SPARE_DESCRIPTORS);
}
