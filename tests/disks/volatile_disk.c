/* Preloaded into a server, this keeps a second copy of what lies under $DISK_ROOT: what a disk
 * would hold if the power failed now. Only a sync, or a write to an O_DSYNC descriptor, adds to it.
 * So it needs no list of the ways in which a file can be changed. In $DISK_PLATTER, by inode:
 *
 *   N       a file's synced bytes
 *   N.pin   a link to the file, so that no other gets its number
 *   N.list  a folder's synced entries, a line "INODE d|f NAME" for each
 *
 * $DISK_SWITCH is a file that all servers share, and that makes a write or sync go wrong. power.py
 * sets it, and turns a platter back into files. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : give_up(#condition))
#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum {
    CHUNK_BYTES = 64 << 10
};

enum disk_fault {
    FAULT_NONE,
    FAULT_STOP, /* every server dies, at this step or at its own next one */
    FAULT_WRITE_ERROR,
    FAULT_SYNC_ERROR,
};

struct disk_switch {
    _Atomic int64_t countdown; /* of the steps that the fault applies to; it strikes at 0 */
    _Atomic int64_t fault;
    _Atomic int64_t struck; /* the pid that met it */
    _Atomic int64_t ignore_syncs;
};

static struct disk_switch *shared;
static pid_t server; /* which may fork */
static const char *root;
static const char *platter;

struct path {
    char text[PATH_MAX];
};

static _Noreturn void give_up(const char *condition)
{
    fprintf(stderr, "volatile_disk: broken invariant: %s: %m\n", condition);
    _exit(EXIT_FAILURE);
}

__attribute__((constructor)) static void plug_in(void)
{
    const char *path = getenv("DISK_SWITCH");
    server = getpid();
    root = getenv("DISK_ROOT");
    platter = getenv("DISK_PLATTER");
    MUST(path && root && platter);
    int file = open(path, O_RDWR | O_CLOEXEC);
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    MUST(shared != MAP_FAILED);
    close(file);
}

static struct path path_of(int file)
{
    struct path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", file);
    return path;
}

static struct path on_platter(ino_t inode, const char *suffix)
{
    struct path path;
    snprintf(path.text, sizeof(path.text), "%s/%ju%s", platter, (uintmax_t)inode, suffix);
    return path;
}

static bool on_disk(int file, struct stat *status)
{
    char name[PATH_MAX] = "";
    return shared && fstat(file, status) == 0 &&
           (S_ISREG(status->st_mode) || S_ISDIR(status->st_mode)) &&
           readlink(path_of(file).text, name, sizeof(name) - 1) > 0 &&
           strncmp(name, root, strlen(root)) == 0;
}

static void die_if_stopped(void)
{
    if (shared->struck && shared->fault == FAULT_STOP) {
        kill(server, SIGKILL);
        raise(SIGKILL);
    }
}

/* Counts a step. True if it is to fail with `error`; a stop does not return. */
static bool step_fails(enum disk_fault error, int file)
{
    int64_t fault = shared->fault;
    bool strikes = (fault == FAULT_STOP || fault == error) && --shared->countdown == 0;
    if (strikes) {
        char name[PATH_MAX] = "";
        MUST(readlink(path_of(file).text, name, sizeof(name) - 1) > 0);
        fprintf(stderr, "volatile_disk: struck at %s\n", name + strlen(root));
        shared->struck = server;
    }
    die_if_stopped();
    return strikes && fault == error;
}

/* Makes a range of `to` the same as in `from`. */
static void copy_range(int from, int to, off_t at, off_t end)
{
    char wanted[CHUNK_BYTES];
    char present[CHUNK_BYTES];
    for (ssize_t size; at < end; at += size) {
        size = pread(from, wanted, end - at < CHUNK_BYTES ? end - at : CHUNK_BYTES, at);
        if (size <= 0)
            return;
        if (pread(to, present, size, at) != size || memcmp(wanted, present, size) != 0)
            MUST(syscall(SYS_pwrite64, to, wanted, size, at) == size);
    }
}

static void pin(int folder, const char *name, ino_t inode)
{
    linkat(folder, name, AT_FDCWD, on_platter(inode, ".pin").text, AT_SYMLINK_FOLLOW);
}

enum transfer {
    SAVE_RANGE,
    SAVE_FILE,
    FORGET_RANGE,
};

static void transfer(enum transfer how, int file, ino_t inode, off_t at, off_t end)
{
    pin(AT_FDCWD, path_of(file).text, inode);
    int cached = open(path_of(file).text, O_RDWR | O_CLOEXEC);
    int saved = open(on_platter(inode, "").text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    MUST(cached >= 0 && saved >= 0);
    if (how == FORGET_RANGE)
        copy_range(saved, cached, at, end);
    else
        copy_range(cached, saved, at, end);
    MUST(how != SAVE_FILE || ftruncate(saved, end) == 0);
    close(cached);
    close(saved);
}

static void save_folder(int file, ino_t inode)
{
    DIR *folder = opendir(path_of(file).text);
    FILE *list = fopen(on_platter(inode, ".new").text, "we");
    MUST(folder && list);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        if (entry->d_name[0] == '.' || fstatat(file, entry->d_name, &status, 0))
            continue;
        if (S_ISDIR(status.st_mode))
            (void)openat(file, entry->d_name, O_PATH); /* left open, as a folder takes no link */
        else
            pin(file, entry->d_name, status.st_ino);
        fprintf(list, "%ju %c %s\n", (uintmax_t)status.st_ino, S_ISDIR(status.st_mode) ? 'd' : 'f',
                entry->d_name);
    }
    closedir(folder);
    MUST(fclose(list) == 0);
    MUST(rename(on_platter(inode, ".new").text, on_platter(inode, ".list").text) == 0);
}

static int io_error(void)
{
    errno = EIO;
    return -1;
}

int fsync(int file)
{
    struct stat status;
    if (!on_disk(file, &status))
        return NEXT(fsync)(file);
    if (step_fails(FAULT_SYNC_ERROR, file)) {
        /* As Linux may: the pages are dropped, and the next sync succeeds without them. */
        if (S_ISREG(status.st_mode))
            transfer(FORGET_RANGE, file, status.st_ino, 0, status.st_size);
        return io_error();
    }
    if (shared->ignore_syncs)
        return 0;
    if (S_ISDIR(status.st_mode))
        save_folder(file, status.st_ino);
    else
        transfer(SAVE_FILE, file, status.st_ino, 0, status.st_size);
    die_if_stopped();
    return 0;
}

int fdatasync(int file)
{
    return fsync(file);
}

/* `at` is -1 for the file's position. */
static ssize_t write_at(int file, const struct iovec *parts, int count, off_t at)
{
    struct stat status;
    if (!on_disk(file, &status))
        return pwritev2(file, parts, count, at, 0);
    if (step_fails(FAULT_WRITE_ERROR, file))
        return io_error();
    off_t start = at < 0 ? lseek(file, 0, SEEK_CUR) : at;
    ssize_t size = pwritev2(file, parts, count, at, 0);
    if (size <= 0 || !(fcntl(file, F_GETFL) & O_DSYNC))
        return size;
    if (step_fails(FAULT_SYNC_ERROR, file))
        return io_error();
    if (!shared->ignore_syncs)
        transfer(SAVE_RANGE, file, status.st_ino, start, start + size);
    die_if_stopped();
    return size;
}

ssize_t pwrite(int file, const void *data, size_t size, off_t at)
{
    return write_at(file, &(struct iovec){(void *)data, size}, 1, at);
}

ssize_t writev(int file, const struct iovec *parts, int count)
{
    return write_at(file, parts, count, -1);
}
