#include "metadata/etcd/lister.h"

#include "metadata/etcd/call.h"
#include "metadata/etcd/transaction.h"

#include <sys/param.h>
#include <utlist.h>

enum {
    FIRST_PAGE_KEYS = 250,
    MAX_PAGE_KEYS = 1000,
    PAGE_GROWTH = 4,
    PAGE_BYTES = 2 << 20, /* aimed at */
    PAGE_HEDGE_MS = 500,
};

struct etcd_lister {
    struct metadata *store;
    struct etcd_gateway *gateway;
    struct etcd_call *call;
    /* The first job is under way, and its revision is 0 until etcd has said it. */
    struct metadata_job *waiting;
    const char *last_key; /* of the pages so far, or NULL */
    size_t page_keys;
};

static void ask_census(struct etcd_lister *lister)
{
    lister->last_key = NULL;
    lister->page_keys = FIRST_PAGE_KEYS;
    etcd_call_start(
        lister->call, "/v3/kv/txn",
        etcd_transaction_census_request(lister->gateway->prefix, &lister->waiting->request),
        ETCD_HEDGE_MS);
}

static void ask_page(struct etcd_lister *lister)
{
    const struct metadata_job *job = lister->waiting;
    json_t *request = etcd_json_range(lister->gateway->prefix, lister->last_key);
    etcd_json_set(request, "limit", etcd_json_number(lister->page_keys));
    etcd_json_set(request, "revision", etcd_json_number(job->revision));
    /* With a filter, etcd loads all the keys for every page, so a full listing goes without. */
    if (job->request.after_revision)
        etcd_json_set(request, "min_mod_revision",
                      etcd_json_number(job->request.after_revision + 1));
    etcd_call_start(lister->call, "/v3/kv/range", request, PAGE_HEDGE_MS);
}

static void finish_first(struct etcd_lister *lister)
{
    struct metadata_job *job = lister->waiting, *finished = NULL;
    DL_DELETE(lister->waiting, job);
    DL_APPEND(finished, job);
    job->outcome = METADATA_DONE;
    if (lister->waiting)
        ask_census(lister);
    metadata_jobs_finish(lister->store, finished, NULL);
}

static void fail_all(struct etcd_lister *lister, const char *error)
{
    struct metadata_job *failed = lister->waiting;
    lister->waiting = NULL;
    metadata_jobs_finish(lister->store, failed, error);
}

static bool read_page(struct etcd_lister *lister, const struct etcd_reply *reply)
{
    struct item_list *found = &lister->waiting->found;
    size_t before = found->list.count;
    if (!etcd_json_read_items(lister->gateway->prefix, reply->response, found))
        return false;
    if (found->list.count > before)
        lister->last_key = VECTOR_LAST(&found->list).key;
    size_t fitting = lister->page_keys * PAGE_BYTES / reply->size;
    size_t most = MIN(lister->page_keys * PAGE_GROWTH, MAX_PAGE_KEYS);
    lister->page_keys = MAX(MIN(fitting, most), 1);
    return true;
}

static void on_failure(struct etcd_lister *lister, const struct etcd_reply *reply)
{
    bool shorter_may_do = lister->waiting->revision && lister->page_keys > ETCD_VALUES_THAT_FIT &&
                          (reply->ending == ETCD_TOO_LARGE || reply->ending == ETCD_UNREACHABLE);
    if (shorter_may_do) {
        lister->page_keys = ETCD_VALUES_THAT_FIT;
        ask_page(lister);
    } else {
        fail_all(lister, reply->error);
    }
}

static void on_reply(void *context, const struct etcd_reply *reply)
{
    struct etcd_lister *lister = context;
    struct metadata_job *job = lister->waiting;
    if (reply->ending != ETCD_ANSWERED) {
        on_failure(lister, reply);
        return;
    }
    bool sound, more;
    if (job->revision == 0) {
        sound = etcd_transaction_census_read(lister->gateway->prefix, reply->response, job);
        more = job->revision > job->request.after_revision;
    } else {
        sound = read_page(lister, reply);
        more = json_is_true(json_object_get(reply->response, "more"));
    }
    if (!sound)
        fail_all(lister, ETCD_MALFORMED);
    else if (more)
        ask_page(lister);
    else
        finish_first(lister);
}

void etcd_lister_take(struct etcd_lister *lister, struct metadata_job *job)
{
    DL_APPEND(lister->waiting, job);
    if (lister->waiting == job)
        ask_census(lister);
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
    metadata_jobs_free(lister->waiting);
    free(lister);
}
