#include "gateway/http/routes.h"

#include "gateway/http/handlers.h"

/* The build makes this from openapi.json. */
extern const char api_document[];

/* Every answer is an object whose braces gateway.c writes, so the document's own are left out. */
static void show_document(struct api_job *job)
{
    const char *start = strchr(api_document, '{') + 1;
    buffer_append(&job->out, start, (size_t)(strrchr(start, '}') - start));
}

/* Many clients resolve the segments "." and ".." before they send a path. So no route below a group
 * may end as one below its queue does: groups/../pause would arrive as the whole queue's pause. */
static const struct api_route routes[] = {
    {"POST", "queues/{queue}/messages", .start = api_enqueue},
    {"POST", "queues/{queue}/receive", .start = api_receive},
    {"POST", "queues/{queue}/ack", .start = api_ack},
    {"POST", "queues/{queue}/dequeue", .start = api_dequeue},
    {"POST", "queues/{queue}/nack", .start = api_nack},
    {"POST", "queues/{queue}/extend", .start = api_extend},
    {"GET", "queues/{queue}/messages", .start = api_peek},
    {"GET", "queues/{queue}/messages/{seq}", .start = api_read},

    {"GET", "queues", .start = api_list_queues},
    {"GET", "queues/{queue}", .start = api_show_queue},
    {"PUT", "queues/{queue}", api_create_queue, .changes_queue = true},
    {"PATCH", "queues/{queue}", api_update_queue, .changes_queue = true},
    {"DELETE", "queues/{queue}", api_delete_queue, .changes_queue = true},
    {"POST", "queues/{queue}/pause", api_pause, .changes_queue = true},
    {"POST", "queues/{queue}/resume", api_resume, .changes_queue = true},

    {"GET", "queues/{queue}/blocked", .start = api_list_blocked},
    {"POST", "queues/{queue}/purge", .start = api_purge},
    {"POST", "queues/{queue}/skip", .start = api_skip},
    {"POST", "queues/{queue}/redrive", .start = api_redrive},
    {"POST", "queues/{queue}/redrive/cancel", .start = api_cancel_redrive},

    {"POST", "queues/{queue}/promote", api_promote, .changes_queue = true},
    {"POST", "queues/{queue}/promote/cancel", api_cancel_promotion, .changes_queue = true},
    {"POST", "queues/{queue}/unmirror", .start = api_unmirror},

    {"GET", "queues/{queue}/groups", .start = api_list_groups},
    {"PUT", "queues/{queue}/groups/{group}", api_create_group, .changes_queue = true},
    {"DELETE", "queues/{queue}/groups/{group}", api_delete_group, .changes_queue = true},
    {"POST", "queues/{queue}/groups/{group}/seek", .start = api_seek_group},

    {"GET", "stats", .start = api_list_stats},
    {"GET", "cluster", .start = api_show_cluster},
    {"GET", "ring", .start = api_show_ring},
    {"GET", "whoami", .start = api_show_identity},
    {"GET", "openapi.json", show_document, .open = true},
};

struct path_names {
    struct slice queue, item;
    bool item_is_group;
};

static bool path_matches(const struct api_route *route, struct slice path, struct path_names *names)
{
    *names = (struct path_names){0};
    struct slice pattern = slice_of_text(route->path);
    while (pattern.size) {
        struct slice expected = text_cut(&pattern, '/');
        struct slice segment = text_cut(&path, '/');
        if (!segment.size || (expected.data[0] != '{' && !slice_equal(segment, expected)))
            return false;
        if (text_is(expected, "{queue}"))
            names->queue = segment;
        else if (expected.data[0] == '{')
            names->item = segment;
        names->item_is_group |= text_is(expected, "{group}");
    }
    return !path.size;
}

/* Returns the segment unescaped, with a NUL after it. Unless `what` is NULL, it must be a name. No
 * name has a "~", so one in front is dropped, and keeps a client from resolving "." and "..". */
static struct slice read_segment(struct api_job *job, struct slice segment, const char *what)
{
    struct slice text = text_copy(&job->arena, segment);
    bool readable = text_unescape_url(&text);
    if (what && (text_is(text, ".") || text_is(text, "..")))
        api_fail(job, API_INVALID, "in a path, write the %s's name as ~%.*s", what, QUOTED(text));
    if (what && text_begins(text, "~"))
        text = text_from(text, 1);
    if (what && segment.size && !(readable && name_valid(text.data, text.size)))
        api_fail(job, API_INVALID, "a %s's name must be " NAME_RULE, what);
    ((uint8_t *)text.data)[text.size] = '\0';
    return text;
}

const struct api_route *routes_find(struct api_job *job, const char *method, const char *path)
{
    struct slice rest = text_from(slice_of_text(path), strlen(API_PREFIX));
    /* A "/" at the end is most likely before a name that a script has left out. */
    bool complete = !text_ends(rest, "/");
    struct slice allowed = TEXT("");
    for (const struct api_route *route = routes; route < routes + COUNT_OF(routes); route++) {
        struct path_names names;
        if (!complete || !path_matches(route, rest, &names))
            continue;
        if (strcmp(route->method, method) != 0) {
            allowed = text_format(&job->arena, "%s%s%s", (const char *)allowed.data,
                                  allowed.size ? ", " : "", route->method);
            continue;
        }
        job->queue = (const char *)read_segment(job, names.queue, "queue").data;
        job->item = read_segment(job, names.item, names.item_is_group ? "group" : NULL);
        return job->error.code ? NULL : route;
    }
    job->error.allowed_methods = (const char *)allowed.data;
    if (allowed.size)
        api_fail(job, API_WRONG_METHOD, "this path takes %s, not %s", (const char *)allowed.data,
                 method);
    else
        api_fail(job, API_NO_ROUTE, "there is no route %.200s", path);
    return NULL;
}
