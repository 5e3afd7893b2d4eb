#include "metadata/backend.h"

#include "base/invariant.h"

#include <stdarg.h>
#include <stdio.h>
#include <utlist.h>

void item_list_add(struct item_list *items, struct slice key, struct slice value, uint64_t revision)
{
    uint8_t *copy = memory_must(arena_allocate(&items->bytes, key.size + 1 + value.size));
    memcpy(copy, key.data, key.size);
    copy[key.size] = '\0';
    struct metadata_item item = {(const char *)copy, {copy + key.size + 1, value.size}, revision};
    if (value.size)
        memcpy(copy + key.size + 1, value.data, value.size);
    VECTOR_PUSH(&items->list, item);
}

void item_list_free(struct item_list *items)
{
    VECTOR_FREE(&items->list);
    VECTOR_FREE(&items->first_revisions);
    arena_free(&items->bytes);
}

const struct metadata_item *items_find(const struct metadata_item *items, size_t count,
                                       const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(items[i].key, key) == 0)
            return &items[i];
    return NULL;
}

static void keep_items(struct item_list *kept, const struct metadata_item *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct slice key = slice_of_text(items[i].key);
        INVARIANT(key.size > 0 && key.size <= METADATA_MAX_KEY_BYTES);
        item_list_add(kept, key, items[i].value, items[i].revision);
    }
}

struct metadata_job *metadata_job_create(const struct metadata_request *request)
{
    INVARIANT(request->op == METADATA_SWAP || request->write_count == 0);
    struct metadata_job *job = NEW(struct metadata_job);
    keep_items(&job->asked, request->checks, request->check_count);
    keep_items(&job->asked, request->writes, request->write_count);

    const struct metadata_item *kept = job->asked.list.items;
    job->request = *request;
    job->request.checks = kept;
    job->request.writes = request->write_count ? kept + request->check_count : NULL;
    return job;
}

void metadata_submit(struct metadata *store, const struct metadata_request *request)
{
    INVARIANT(request->check_count <= METADATA_MAX_ITEMS);
    INVARIANT(request->write_count <= METADATA_MAX_ITEMS);
    store->take(store, metadata_job_create(request));
}

void metadata_close(struct metadata *store)
{
    if (store)
        store->close(store);
}

void metadata_jobs_finish(struct metadata *store, struct metadata_job *list, const char *error)
{
    metadata_jobs_report(store, list,
                         (struct metadata_result){
                             .outcome = error ? METADATA_UNKNOWN : METADATA_DONE, .error = error});
}

void metadata_jobs_report(struct metadata *store, struct metadata_job *list,
                          struct metadata_result common)
{
    const struct metadata_job *job;
    DL_FOREACH (list, job) {
        struct metadata_result result = common;
        result.ticket = job->request.ticket;
        if (common.outcome != METADATA_UNKNOWN) {
            result.key_count = job->key_count;
            result.outcome = job->outcome;
            result.revision = job->revision;
            result.items = job->found.list.items;
            result.first_revisions = job->found.first_revisions.items;
            result.item_count = job->found.list.count;
        }
        store->listener.done(store->listener.context, &result);
    }
    metadata_jobs_free(list);
}

void metadata_jobs_free(struct metadata_job *list)
{
    struct metadata_job *job, *next;
    DL_FOREACH_SAFE (list, job, next) {
        item_list_free(&job->asked);
        item_list_free(&job->found);
        free(job);
    }
}

bool metadata_fail(struct metadata_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}
