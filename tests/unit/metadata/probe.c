#include "tests/unit/metadata/probe.h"

#include "tests/unit/suite.h"

#include <event2/event.h>
#include <ftw.h>
#include <stdarg.h>

char *text_into(char text[512], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, 512, format, arguments);
    va_end(arguments);
    return text;
}

char *items_into(char text[512], const struct answer *answer)
{
    VECTOR_EACH (item, &answer->items.list)
        text_into(text, "%s",
                  TEXT("%s%s%s=%.*s", text, *text ? " " : "", item->key, (int)item->value.size,
                       (const char *)item->value.data));
    return text;
}

void folder_make(char path[256])
{
    (void)snprintf(path, 256, "%s/shardq-metadata-XXXXXX", P_tmpdir);
    ck_assert_ptr_nonnull(mkdtemp(path));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void folder_remove(const char *path)
{
    ck_assert_int_eq(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

static void on_done(void *context, const struct metadata_result *result)
{
    struct probe *probe = context;
    struct answer *answer = probe->answers.items[result->ticket - 1];
    if (probe->submitting || answer->heard)
        ck_abort_msg("a result came from within a submit, or came twice");
    *answer = (struct answer){.heard = true,
                              .outcome = result->outcome,
                              .revision = result->revision,
                              .disk_hung = result->disk_hung,
                              .error = result->error ? strdup(result->error) : NULL};
    for (const struct metadata_item *item = result->items;
         answer->items.list.count < result->item_count; item++)
        item_list_add(&answer->items, slice_of_text(item->key), item->value, item->revision);
    probe->unanswered--;
}

static void on_changed(void *context, const struct metadata_item *item)
{
    struct probe *probe = context;
    item_list_add(&probe->hints, slice_of_text(item->key), item->value, item->revision);
}

static bool opened(struct probe *probe, struct metadata *store)
{
    probe->store = store;
    if (!store)
        event_base_free(probe->base);
    return store;
}

bool probe_open_local(struct probe *probe, const char *directory)
{
    *probe = (struct probe){.base = event_base_new()};
    struct metadata_listener listener = {probe, on_done, on_changed};
    return opened(probe, metadata_open_local(probe->base, directory, &listener, &probe->error));
}

bool probe_open_etcd(struct probe *probe, struct metadata_etcd_config config)
{
    *probe = (struct probe){.base = event_base_new()};
    struct metadata_listener listener = {probe, on_done, on_changed};
    if (!config.cluster)
        config.cluster = "test";
    return opened(probe, metadata_open_etcd(probe->base, &config, &listener, NULL, &probe->error));
}

static void ignore_warning(void *context, const char *text)
{
    (void)context, (void)text;
}

bool probe_open_kept(struct probe *probe, const char *endpoints, struct metadata_copy_config copy)
{
    *probe = (struct probe){.base = event_base_new()};
    struct metadata_listener listener = {probe, on_done, on_changed};
    struct metadata_etcd_config etcd = {.endpoints = endpoints, .cluster = "test"};
    copy.warn = ignore_warning;
    return opened(probe, metadata_open_copied(probe->base, &etcd, &copy, &listener, &probe->error));
}

void probe_close(struct probe *probe)
{
    metadata_close(probe->store);
    event_base_free(probe->base);
    VECTOR_EACH (answer, &probe->answers) {
        item_list_free(&(*answer)->items);
        free((*answer)->error);
        free(*answer);
    }
    VECTOR_FREE(&probe->answers);
    item_list_free(&probe->hints);
}

const struct answer *probe_submit(struct probe *probe, struct metadata_request request)
{
    request.ticket = probe->answers.count + 1;
    VECTOR_PUSH(&probe->answers, NEW(struct answer));
    probe->unanswered++;
    probe->submitting = true;
    metadata_submit(probe->store, &request);
    probe->submitting = false;
    return VECTOR_LAST(&probe->answers);
}

const struct answer *probe_submit_swap(struct probe *probe, const char *key, uint64_t revision,
                                       const char *value)
{
    struct metadata_item item = {key, slice_of_text(value), revision};
    return probe_submit(probe, (struct metadata_request){.op = METADATA_SWAP,
                                                         .checks = &item,
                                                         .check_count = 1,
                                                         .writes = &item,
                                                         .write_count = 1});
}

void probe_settle(struct probe *probe)
{
    while (probe->unanswered)
        event_base_loop(probe->base, EVLOOP_ONCE);
}

const struct answer *probe_ask(struct probe *probe, struct metadata_request request)
{
    const struct answer *answer = probe_submit(probe, request);
    probe_settle(probe);
    return answer;
}

const struct answer *probe_swap(struct probe *probe, const char *key, uint64_t revision,
                                const char *value)
{
    const struct answer *answer = probe_submit_swap(probe, key, revision, value);
    probe_settle(probe);
    return answer;
}

const struct answer *probe_get(struct probe *probe, const char *key)
{
    struct metadata_item item = {.key = key};
    return probe_ask(
        probe, (struct metadata_request){.op = METADATA_GET, .checks = &item, .check_count = 1});
}

const struct answer *probe_list(struct probe *probe, uint64_t after_revision)
{
    return probe_ask(
        probe, (struct metadata_request){.op = METADATA_LIST, .after_revision = after_revision});
}

uint64_t probe_insist(struct probe *probe, const char *key, uint64_t revision, const char *value)
{
    const struct answer *answer;
    while ((answer = probe_swap(probe, key, revision, value))->outcome == METADATA_UNKNOWN)
        probe_run(probe);
    if (answer->outcome == METADATA_DONE)
        return answer->revision;
    ck_assert_str_eq(ITEMS(answer), TEXT("%s=%s", key, value));
    return answer->items.list.items[0].revision;
}

void probe_run(struct probe *probe)
{
    event_base_loopexit(probe->base, &(struct timeval){0, POLL_MS * 1000L});
    event_base_dispatch(probe->base);
}

const struct metadata_item *probe_hint(const struct probe *probe, const char *key)
{
    for (size_t i = probe->hints.list.count; i-- > 0;)
        if (strcmp(probe->hints.list.items[i].key, key) == 0)
            return &probe->hints.list.items[i];
    return NULL;
}

void probe_await_watch(struct probe *watcher, struct probe *writer)
{
    const char *key = TEXT("beacon/%zu", writer->answers.count);
    for (uint64_t revision = 0; !probe_hint(watcher, key); probe_run(watcher))
        revision = probe_insist(writer, key, revision, "lit");
}
