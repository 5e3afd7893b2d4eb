/* A store on an event loop of its own, with all that it has said kept for the test to look at. */
#pragma once

#include "metadata/backend.h"

#include <stdio.h>

enum {
    POLL_MS = 10
};

/* A formatted string that lasts to the end of the enclosing block. */
#define TEXT(...) text_into((char[512]){0}, __VA_ARGS__)
__attribute__((format(printf, 2, 3))) char *text_into(char text[512], const char *format, ...);

void folder_make(char path[256]);
void folder_remove(const char *path);

struct answer {
    bool heard;
    enum metadata_outcome outcome;
    uint64_t revision;
    struct item_list items;
    char *error;
    bool disk_hung;
};

struct probe {
    struct event_base *base;
    struct metadata *store;
    struct metadata_error error; /* why it did not open */
    VECTOR(struct answer *) answers;
    size_t unanswered;
    bool submitting;
    struct item_list hints;
};

/* A probe that did not open needs no closing. */
bool probe_open_local(struct probe *probe, const char *directory);
bool probe_open_etcd(struct probe *probe, struct metadata_etcd_config config);
bool probe_open_kept(struct probe *probe, const char *endpoints, struct metadata_copy_config copy);
void probe_close(struct probe *probe);

/* These return at once. The answer is filled in by probe_settle(), and lasts until the close. */
const struct answer *probe_submit(struct probe *probe, struct metadata_request request);
const struct answer *probe_submit_swap(struct probe *probe, const char *key, uint64_t revision,
                                       const char *value);
void probe_settle(struct probe *probe);

/* These wait for the answer. */
const struct answer *probe_ask(struct probe *probe, struct metadata_request request);
const struct answer *probe_swap(struct probe *probe, const char *key, uint64_t revision,
                                const char *value);
const struct answer *probe_get(struct probe *probe, const char *key);
const struct answer *probe_list(struct probe *probe, uint64_t after_revision);

/* Swaps as a node does: again while the outcome is unknown, and its own write counts as done.
 * Returns the key's new revision. */
uint64_t probe_insist(struct probe *probe, const char *key, uint64_t revision, const char *value);

/* Runs the loop for one poll. */
void probe_run(struct probe *probe);
/* The last hint about that key, or NULL. */
const struct metadata_item *probe_hint(const struct probe *probe, const char *key);
/* Has `writer` write until the watch of `watcher` hears of it. */
void probe_await_watch(struct probe *watcher, struct probe *writer);

/* The answer's items as "key=value key=value". */
#define ITEMS(answer) items_into((char[512]){0}, answer)
char *items_into(char text[512], const struct answer *answer);
