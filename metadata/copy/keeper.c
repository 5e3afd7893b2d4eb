/* etcd, with a copy kept on the node's own disk. The listener hears of a record only once the copy
 * has it durably, so whatever any node has acted on can be rebuilt from the nodes' disks.
 *
 * The guard (guard.h) stands between the keeper and etcd, so nothing is copied from an etcd that
 * has lost records or holds another cluster. */
#include "metadata/copy/folders.h"
#include "metadata/copy/guard.h"
#include "metadata/etcd/http_client.h"

#include <utlist.h>

#define DISK_HANGS \
    "this node's disk hangs: it has not stored the copy of etcd's records for a second"

enum {
    /* Waiting is counted in ticks, so that a pause of the whole process is not the disk's fault. */
    TICK_MS = 100,
    HUNG_TICKS = 10,
    MAX_HELD_HINT_BYTES = 8 << 20,
};

enum copy_state {
    COPY_WANTED,  /* there is no usable one, and etcd has yet to show the cluster */
    COPY_FILLING, /* a new one, which is not yet under the name of a complete one */
    COPY_COMPLETE,
    COPY_FAILED,    /* but it still has that name, so the listener must hear nothing */
    COPY_ABANDONED, /* until the next start */
};

struct keeper {
    struct metadata store;
    struct event_base *base;
    struct metadata_copy_config config;
    struct metadata *guard;
    struct inquiry *asking;

    struct metadata *copy; /* NULL if none is open */
    enum copy_state state;
    struct metadata_error failure; /* why the copy is wanted, or has failed */
    struct copied *copied;         /* without values */
    path_list superseded;          /* the copies set aside that etcd is checked against */
    uint64_t writes, landed;       /* to the copy */
    bool listed;                   /* the copy has been given all of etcd */
    uint64_t listed_at_write;

    struct inquiry *held; /* results, and with ticket 0 hints, in the order of their marks */
    size_t held_hint_bytes;
    struct event *tick;
    uint64_t ticks;
    bool hung;
    struct inquiry *unsent; /* what was submitted while the disk hangs */
};

static size_t hint_bytes(const struct inquiry *hint)
{
    return sizeof *hint + METADATA_MAX_KEY_BYTES + hint->found.list.items->value.size;
}

static bool is_blocked(const struct keeper *keeper)
{
    return keeper->hung || keeper->state == COPY_FAILED;
}

static void fail_for_disk(struct keeper *keeper, struct inquiry *list)
{
    struct metadata_error error = {DISK_HANGS};
    if (keeper->state == COPY_FAILED)
        metadata_fail(&error, "this node's disk has failed: %s", keeper->failure.text);
    inquiries_report(&keeper->store, list,
                     (struct metadata_result){
                         .outcome = METADATA_UNKNOWN, .error = error.text, .disk_hung = true});
}

/* Lets go of what is on disk. While the disk is at fault it lets go of the rest too: a result then
 * becomes unknown, and a hint is lost. */
static void release(struct keeper *keeper)
{
    const struct metadata_listener *listener = &keeper->store.listener;
    while (keeper->held && (keeper->held->mark <= keeper->landed || is_blocked(keeper))) {
        struct inquiry *inquiry = keeper->held;
        DL_DELETE(keeper->held, inquiry);
        inquiry->next = NULL;
        if (!inquiry->request.ticket) {
            keeper->held_hint_bytes -= hint_bytes(inquiry);
            if (!is_blocked(keeper))
                listener->changed(listener->context, inquiry->found.list.items);
            inquiries_free(inquiry);
        } else if (is_blocked(keeper)) {
            fail_for_disk(keeper, inquiry);
        } else {
            const char *refusal = guard_write_refusal(keeper->guard);
            inquiries_report(&keeper->store, inquiry,
                             (struct metadata_result){.error = refusal, .read_only = refusal});
        }
    }
}

static void start_ticking(struct keeper *keeper)
{
    if (!evtimer_pending(keeper->tick, NULL))
        timer_start_ms(keeper->tick, TICK_MS);
}

static void hold(struct keeper *keeper, struct inquiry *inquiry)
{
    inquiry->mark = keeper->writes;
    inquiry->held_at_tick = keeper->ticks;
    DL_APPEND(keeper->held, inquiry);
    release(keeper);
    if (keeper->held)
        start_ticking(keeper);
}

static void warn(const struct keeper *keeper, const char *what, const char *why)
{
    struct metadata_error warning;
    metadata_fail(&warning, "%s: %s", what, why);
    keeper->config.warn(keeper->store.listener.context, warning.text);
}

static void set_failed_copy_aside(struct keeper *keeper)
{
    if (copy_folders_set_aside(keeper->config.directory, &keeper->failure))
        keeper->state = COPY_ABANDONED;
    else
        start_ticking(keeper);
}

/* A node must be able to serve on a full disk, so it goes on without a copy that it cannot write.
 */
static void give_up_copy(struct keeper *keeper, const char *why)
{
    if (keeper->state == COPY_FAILED || keeper->state == COPY_ABANDONED)
        return;
    warn(keeper, "no copy of etcd's data is kept until the next start", why);
    keeper->state = COPY_FAILED;
    set_failed_copy_aside(keeper);
}

static void on_tick(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct keeper *keeper = context;
    keeper->ticks++;
    if (keeper->state == COPY_FAILED && keeper->ticks % HUNG_TICKS == 0)
        set_failed_copy_aside(keeper);
    keeper->hung |= keeper->held && keeper->ticks - keeper->held->held_at_tick > HUNG_TICKS;
    release(keeper);

    struct inquiry *unsent = keeper->unsent, *inquiry, *next;
    keeper->unsent = NULL;
    if (is_blocked(keeper)) {
        fail_for_disk(keeper, unsent);
    } else {
        DL_FOREACH_SAFE (unsent, inquiry, next)
            keeper->store.take(&keeper->store, inquiry);
    }
    if (keeper->held || is_blocked(keeper))
        start_ticking(keeper);
}

/* The guard has found all that the superseded copies hold in etcd, and this copy now has it too. */
static void complete_copy(struct keeper *keeper)
{
    struct metadata_error error;
    if (keeper->state == COPY_FILLING) {
        if (copy_folders_promote_new(keeper->config.directory, &error))
            keeper->state = COPY_COMPLETE;
        else
            give_up_copy(keeper, error.text);
    }
    if (keeper->state != COPY_COMPLETE)
        return;
    VECTOR_EACH (path, &keeper->superseded)
        copy_folders_delete(*path);
    path_list_free(&keeper->superseded);
}

static void on_copied(void *context, const struct metadata_result *result)
{
    struct keeper *keeper = context;
    if (result->outcome != METADATA_DONE)
        give_up_copy(keeper, result->error);
    keeper->landed = result->ticket;
    keeper->hung &= keeper->landed < keeper->writes;
    if (keeper->listed && keeper->landed >= keeper->listed_at_write)
        complete_copy(keeper);
    release(keeper);
}

static void ignore_hint(void *context, const struct metadata_item *item)
{
    (void)context, (void)item;
}

static bool open_copy(struct keeper *keeper, const char *directory)
{
    struct metadata_listener listener = {keeper, on_copied, ignore_hint};
    keeper->copy = metadata_open_local(keeper->base, directory, &listener, &keeper->failure);
    return keeper->copy;
}

/* An unusable copy keeps its place until the node is about to act on something that it lacks. */
static void begin_new_copy(struct keeper *keeper)
{
    if (keeper->config.cluster_id)
        warn(keeper, "making a new copy of etcd's data, and setting any old one aside",
             keeper->failure.text);
    copy_free(&keeper->copied);
    char *path = copy_folders_begin_new(keeper->config.directory);
    if (copy_folders_set_aside(keeper->config.directory, &keeper->failure) &&
        open_copy(keeper, path))
        keeper->state = COPY_FILLING;
    else
        give_up_copy(keeper, keeper->failure.text);
    free(path);
}

static void keep(struct keeper *keeper, const struct metadata_item *item, uint64_t revision)
{
    const struct history *history = guard_history(keeper->guard);
    if (!history->recognised || !item->value.size)
        return;
    if (keeper->state == COPY_WANTED)
        begin_new_copy(keeper);
    uint64_t rank = copy_rank(history->cluster.generation, revision);
    if ((keeper->state != COPY_FILLING && keeper->state != COPY_COMPLETE) ||
        !copy_advance(&keeper->copied, item->key, rank))
        return;
    struct buffer stored = {0};
    copy_encode(&stored, rank, item->value);
    struct metadata_item write = {item->key, buffer_slice(&stored), 0};
    struct metadata_request request = {
        .ticket = ++keeper->writes, .op = METADATA_SWAP, .writes = &write, .write_count = 1};
    metadata_submit(keeper->copy, &request);
    buffer_free(&stored);
}

/* A node that had joined no cluster has acted on nothing, so its copy is complete from the first.
 */
static void note_listed(struct keeper *keeper, const struct metadata_request *request)
{
    bool lists_all = request->op == METADATA_LIST && request->after_revision == 0;
    if (keeper->listed || keeper->state == COPY_WANTED ||
        !guard_history(keeper->guard)->recognised || (keeper->config.cluster_id && !lists_all))
        return;
    keeper->listed = true;
    keeper->listed_at_write = keeper->writes;
    if (keeper->landed == keeper->writes)
        complete_copy(keeper);
}

static void on_answer(void *context, const struct metadata_result *result)
{
    struct keeper *keeper = context;
    struct inquiry *inquiry = (struct inquiry *)(uintptr_t)result->ticket;
    const struct metadata_request *request = &inquiry->request;
    DL_DELETE(keeper->asking, inquiry);
    inquiry->next = NULL;
    if (is_blocked(keeper)) {
        fail_for_disk(keeper, inquiry);
        return;
    }
    if (result->outcome == METADATA_UNKNOWN) {
        inquiries_report(&keeper->store, inquiry, *result);
        return;
    }
    inquiry->outcome = result->outcome;
    inquiry->revision = result->revision;
    for (size_t i = 0; i < result->item_count; i++) {
        const struct metadata_item *item = &result->items[i];
        item_list_add(&inquiry->found, slice_of_text(item->key), item->value, item->revision);
        keep(keeper, item, item->revision);
    }
    for (size_t i = 0; i < request->write_count && result->outcome == METADATA_DONE; i++)
        keep(keeper, &request->writes[i], result->revision);
    note_listed(keeper, request);
    hold(keeper, inquiry);
}

/* A hint that is dropped is not copied either, and a later listing brings its record. */
static void on_hint(void *context, const struct metadata_item *item)
{
    struct keeper *keeper = context;
    if (!keeper->listed || is_blocked(keeper) || keeper->held_hint_bytes > MAX_HELD_HINT_BYTES)
        return;
    struct inquiry *hint = NEW(struct inquiry);
    item_list_add(&hint->found, slice_of_text(item->key), item->value, item->revision);
    keeper->held_hint_bytes += hint_bytes(hint);
    keep(keeper, item, item->revision);
    hold(keeper, hint);
}

/* While the disk is at fault etcd is not asked, or the node would win claims that it cannot use. */
static void keeper_take(struct metadata *store, struct inquiry *inquiry)
{
    struct keeper *keeper = (struct keeper *)store;
    if (is_blocked(keeper)) {
        DL_APPEND(keeper->unsent, inquiry);
        start_ticking(keeper);
        return;
    }
    struct metadata_request request = inquiry->request;
    request.ticket = (uintptr_t)inquiry;
    DL_APPEND(keeper->asking, inquiry);
    metadata_submit(keeper->guard, &request);
}

static void keeper_close(struct metadata *store)
{
    struct keeper *keeper = (struct keeper *)store;
    if (keeper->guard)
        metadata_close(keeper->guard);
    if (keeper->copy)
        metadata_close(keeper->copy);
    inquiries_free(keeper->asking);
    inquiries_free(keeper->held);
    inquiries_free(keeper->unsent);
    event_free(keeper->tick);
    copy_free(&keeper->copied);
    path_list_free(&keeper->superseded);
    free((char *)keeper->config.directory);
    free(keeper);
}

/* Opens the complete copy if there is one. Returns the ranks in all the node's copies. */
static struct copied *load_copies(struct keeper *keeper)
{
    const char *directory = keeper->config.directory;
    uint64_t cluster_id = keeper->config.cluster_id;
    struct copied *known = NULL;
    copy_folders_load_set_aside(&known, directory, cluster_id, &keeper->superseded);
    if (copy_folders_load_complete(&keeper->copied, directory, cluster_id, &keeper->failure) &&
        open_copy(keeper, directory))
        keeper->state = COPY_COMPLETE;
    for (struct copied *row = keeper->copied; row; row = row->hh.next) {
        copy_advance(&known, row->key, row->rank);
        buffer_free(&row->value);
    }
    return known;
}

struct metadata *metadata_open_kept(struct event_base *base,
                                    const struct metadata_etcd_config *etcd,
                                    const struct metadata_copy_config *copy,
                                    const struct metadata_listener *listener,
                                    struct metadata_error *error)
{
    struct keeper *keeper = NEW(struct keeper);
    *keeper = (struct keeper){.store = {*listener, keeper_take, keeper_close},
                              .base = base,
                              .config = *copy,
                              .tick = memory_must(evtimer_new(base, on_tick, keeper))};
    keeper->config.directory = memory_must(strdup(copy->directory));
    struct copied *known = copy->cluster_id ? load_copies(keeper) : NULL;
    keeper->guard = guard_open(base, etcd, copy->cluster_id, known,
                               &(struct metadata_listener){keeper, on_answer, on_hint}, error);
    copy_free(&known);
    if (keeper->guard)
        return &keeper->store;
    keeper_close(&keeper->store);
    return NULL;
}
