/* broker/store/store.h on LMDB, in a folder of its own. A commit is on disk when it returns, and a
 * store that has lost a commit or the end of its file does not open. Small commits may go to a
 * write-ahead file (wal.h), and are folded into LMDB with its next commit.
 *
 * Any thread may hold one transaction at a time. Damage that LMDB cannot survive ends in a signal
 * on that thread: lmdb_activity() tells a handler whether the store was in use. */
#pragma once

#include "base/lmdb_file.h"
#include "base/vector.h"
#include "broker/store/overlay.h"
#include "broker/store/store.h"

/* Without this file a store opens as it is, whatever it may have lost. */
#define LMDB_WITNESS_FILE "witness"

struct lmdb_store;

struct lmdb_problem {
    bool damage; /* the file's content is at fault, and not the disk or the system */
    /* Only items are damaged: transactions work, and a write will not land on pages in use. */
    bool confined;
    bool names_remedy; /* the text says what to do */
    char text[256];
};

#define LMDB_CRASHES ((struct lmdb_problem){.damage = true, .text = "LMDB crashes on it"})

/* False if the store in `directory` is in a file format that this LMDB cannot read, which is not
 * damage. It changes no file. */
bool lmdb_store_check_format(const char *directory, struct lmdb_problem *problem);

/* Makes `directory` and an empty store in it, if they are missing. NULL if there is a problem. */
struct lmdb_store *lmdb_store_open(const char *directory, struct lmdb_problem *problem);
void lmdb_store_close(struct lmdb_store *store);

/* Whether it had commits but no witness when it was opened, and so was taken as it is. */
bool lmdb_store_was_unwitnessed(const struct lmdb_store *store);

/* Lets the store use its write-ahead file, which a shardq of format 1 would overlook. Any thread
 * may call it. */
void lmdb_store_allow_wal(struct lmdb_store *store);
/* For the writing thread. A fold is a commit of LMDB's, and fails as lmdb_txn_end() does. It is
 * also due after one that has freed many pages, as those cannot be reused until another has
 * followed. */
bool lmdb_store_needs_fold(const struct lmdb_store *store);
bool lmdb_store_fold(struct lmdb_store *store, struct lmdb_problem *problem);

/* Whether a lack of address space has given the store a smaller map than its disk calls for. */
bool lmdb_store_map_is_limited(const struct lmdb_store *store);

/* As of LMDB's last commit. */
struct lmdb_usage {
    uint64_t used_bytes; /* pages that hold something */
    uint64_t file_bytes; /* the rest of the file is reused before it grows; it never shrinks */
    uint64_t limit_bytes;
    uint64_t ahead_bytes; /* set aside by the file system, past the file's end */
};

struct lmdb_usage lmdb_store_usage(const struct lmdb_store *store);

/* Whether the next commit can add this much and still leave room for consumers to drain the store,
 * whatever else fills the file system meanwhile. For the writing thread. */
bool lmdb_store_make_room(struct lmdb_store *store, uint64_t bytes);

/* Makes a store in the new folder `directory` that has the same items and no free pages, and that
 * is on disk. `store` gives up the room that was set aside for it, so close it afterwards. */
struct lmdb_store *lmdb_store_copy(struct lmdb_store *store, const char *directory,
                                   struct lmdb_problem *problem);

/* Takes the file's pages out of the process's resident memory, and leaves them in the kernel's
 * cache. A store that is in use does this by itself. */
void lmdb_store_release_pages(struct lmdb_store *store);

enum {
    LMDB_HEADERS_AHEAD = 64
};

/* A stretch of the data file. */
struct lmdb_extent {
    uint64_t start, end;
};

/* The first pages of large values that a writer has last had the kernel read. */
struct lmdb_headers_ahead {
    struct lmdb_extent extents[LMDB_HEADERS_AHEAD];
    size_t count;
    size_t met; /* how far among them it has come */
};

struct lmdb_txn {
    struct store_txn items;

    /* Private. */
    struct lmdb_store *store;
    struct MDB_txn *handle;
    size_t touched_bytes;
    struct lmdb_headers_ahead headers_ahead;
    VECTOR(struct lmdb_extent) removed; /* to be evicted after the commit */
    bool writes;
    bool wrote;
    bool direct;       /* it has folded its overlay, and writes to the tree */
    bool accepts_loss; /* its fold leaves out what the tree is too damaged to take */
    int error;
    size_t committed_bytes; /* of the overlay, which has this transaction's writes after those */
    uint64_t overlay_base;
    struct overlay overlay;
};

bool lmdb_txn_begin(struct lmdb_txn *txn, struct lmdb_store *store, bool writes,
                    struct lmdb_problem *problem);
/* A read of LMDB's last commit alone, for the scrub. */
bool lmdb_txn_begin_folded(struct lmdb_txn *txn, struct lmdb_store *store,
                           struct lmdb_problem *problem);

/* Commits what was written, if anything was. False if that or any write failed: the store must not
 * be written again, since a later commit could succeed over the hole. */
bool lmdb_txn_end(struct lmdb_txn *txn, struct lmdb_problem *problem);

/* Checks LMDB's list of free pages and its count of the others, which no walk over the items
 * meets. Read transactions only. */
bool lmdb_txn_free_list_sound(struct lmdb_txn *txn);

enum lmdb_activity {
    LMDB_IDLE,
    LMDB_READING, /* the store's bytes are within reach, of LMDB or of its caller */
    LMDB_WRITING, /* within LMDB itself, changing the tree */
};

/* The calling thread's. Safe in a signal handler. */
enum lmdb_activity lmdb_activity(void);
