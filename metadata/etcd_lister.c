#include "metadata/etcd_lister.h"

#include "metadata/etcd_call.h"

#include <utlist.h>

#define RANGE_PATH "/v3/kv/range"

enum {
    PAGE_KEYS = 2000,
    PAGE_PATIENCE_MS = 500,
};

struct etcd_lister {
    struct metadata *store;
    struct etcd_gateway *gateway;
    struct etcd_call *call;
    struct inquiry *waiting; /* the first is under way; its revision is 0 until that is known */
};

static void ask_revision(struct etcd_lister *lister)
{
    json_t *request = JSON("{s:o}", "key", etcd_json_key(lister->gateway->prefix, ""));
    etcd_call_start(lister->call, RANGE_PATH, request, ETCD_PATIENCE_MS);
}

static void ask_page(struct etcd_lister *lister)
{
    const struct inquiry *inquiry = lister->waiting;
    const char *last = inquiry->found.list.count ? VECTOR_LAST(&inquiry->found.list).key : NULL;
    json_t *request = etcd_json_range(lister->gateway->prefix, last);
    etcd_json_set(request, "limit", etcd_json_number(PAGE_KEYS));
    etcd_json_set(request, "revision", etcd_json_number(inquiry->revision));
    /* With a filter, etcd loads all the keys for every page, so a full listing goes without. */
    if (inquiry->request.after_revision)
        etcd_json_set(request, "min_mod_revision",
                      etcd_json_number(inquiry->request.after_revision + 1));
    etcd_call_start(lister->call, RANGE_PATH, request, PAGE_PATIENCE_MS);
}

static void finish_first(struct etcd_lister *lister)
{
    struct inquiry *inquiry = lister->waiting, *finished = NULL;
    DL_DELETE(lister->waiting, inquiry);
    DL_APPEND(finished, inquiry);
    inquiry->outcome = METADATA_DONE;
    if (lister->waiting)
        ask_revision(lister);
    inquiries_finish(lister->store, finished, NULL);
}

static void fail_all(struct etcd_lister *lister, const char *error)
{
    struct inquiry *failed = lister->waiting;
    lister->waiting = NULL;
    inquiries_finish(lister->store, failed, error);
}

static void on_reply(void *context, const struct etcd_reply *reply)
{
    struct etcd_lister *lister = context;
    struct inquiry *inquiry = lister->waiting;
    if (reply->ending != ETCD_ANSWERED) {
        fail_all(lister, reply->error);
        return;
    }
    bool more;
    if (inquiry->revision == 0) {
        inquiry->revision = etcd_json_read_revision(reply->response);
        more = inquiry->revision > inquiry->request.after_revision;
    } else if (etcd_json_read_items(lister->gateway->prefix, reply->response, &inquiry->found)) {
        more = json_is_true(json_object_get(reply->response, "more"));
    } else {
        fail_all(lister, ETCD_MALFORMED);
        return;
    }
    if (more)
        ask_page(lister);
    else
        finish_first(lister);
}

void etcd_lister_take(struct etcd_lister *lister, struct inquiry *inquiry)
{
    DL_APPEND(lister->waiting, inquiry);
    if (lister->waiting == inquiry)
        ask_revision(lister);
}

struct etcd_lister *etcd_lister_create(struct metadata *store, struct etcd_gateway *gateway)
{
    struct etcd_lister *lister = NEW(struct etcd_lister);
    lister->store = store;
    lister->gateway = gateway;
    lister->call = etcd_call_create(gateway, on_reply, lister);
    return lister;
}

void etcd_lister_destroy(struct etcd_lister *lister)
{
    etcd_call_destroy(lister->call);
    inquiries_free(lister->waiting);
    free(lister);
}
