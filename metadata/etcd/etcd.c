/* The cluster's store. Gets and swaps wait for one of a few lanes, each of which carries one shared
 * transaction at a time: a lone request leaves at once, and a crowd costs few rounds. */
#include "metadata/etcd/etcd.h"

#include "metadata/etcd/call.h"
#include "metadata/etcd/lister.h"
#include "metadata/etcd/transaction.h"
#include "metadata/etcd/watch.h"

#include <utlist.h>

enum {
    LANES = 4,
    PATIENCE_PER_INQUIRY_MS = 2,
};

struct lane {
    struct etcd_store *etcd;
    struct etcd_call *call;
    struct inquiry *carried; /* NULL when the lane is free */
};

struct etcd_store {
    struct metadata store;
    struct etcd_gateway gateway;
    struct etcd_lister *lister;
    struct etcd_watch *watch;
    struct lane lanes[LANES];
    struct inquiry *waiting;
    struct event *dispatch; /* deferred, so that what is submitted together leaves together */
};

static void on_dispatch(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct etcd_store *etcd = context;
    for (struct lane *lane = etcd->lanes; lane < etcd->lanes + LANES && etcd->waiting; lane++) {
        if (lane->carried)
            continue;
        lane->carried = etcd_transaction_gather(&etcd->waiting);
        const struct inquiry *inquiry;
        long count;
        DL_COUNT(lane->carried, inquiry, count);
        etcd_call_start(lane->call, "/v3/kv/txn",
                        etcd_transaction_request(etcd->gateway.prefix, lane->carried),
                        ETCD_PATIENCE_MS + count * PATIENCE_PER_INQUIRY_MS);
    }
}

/* The size of a reply cannot be known beforehand. So the inquiries of one that was too large are
 * sent again, in smaller groups. False if there was only one. */
static bool split(struct etcd_store *etcd, struct inquiry *carried)
{
    struct inquiry *inquiry;
    uint64_t count;
    DL_COUNT(carried, inquiry, count);
    if (count == 1)
        return false;
    DL_FOREACH (carried, inquiry)
        inquiry->mark = count > ETCD_VALUES_THAT_FIT ? ETCD_VALUES_THAT_FIT : 1;
    DL_CONCAT(carried, etcd->waiting);
    etcd->waiting = carried;
    return true;
}

static void on_reply(void *context, const struct etcd_reply *reply)
{
    struct lane *lane = context;
    struct etcd_store *etcd = lane->etcd;
    struct inquiry *finished = lane->carried;
    lane->carried = NULL;
    event_active(etcd->dispatch, 0, 0);
    if (reply->ending == ETCD_TOO_LARGE && split(etcd, finished))
        return;

    const char *error = reply->error;
    if (reply->ending == ETCD_ANSWERED &&
        !etcd_transaction_read(etcd->gateway.prefix, reply->response, finished))
        error = ETCD_MALFORMED;
    /* Or a long queue would hear of an outage one deadline after another. */
    if (reply->ending == ETCD_UNREACHABLE) {
        DL_CONCAT(finished, etcd->waiting);
        etcd->waiting = NULL;
    }
    inquiries_report(&etcd->store, finished,
                     (struct metadata_result){.outcome = error ? METADATA_UNKNOWN : METADATA_DONE,
                                              .error = error,
                                              .read_only = reply->ending == ETCD_FULL});
}

static void etcd_take(struct metadata *store, struct inquiry *inquiry)
{
    struct etcd_store *etcd = (struct etcd_store *)store;
    if (inquiry->request.op == METADATA_LIST) {
        etcd_lister_take(etcd->lister, inquiry);
        return;
    }
    DL_APPEND(etcd->waiting, inquiry);
    event_active(etcd->dispatch, 0, 0);
}

static void etcd_close(struct metadata *store)
{
    struct etcd_store *etcd = (struct etcd_store *)store;
    for (struct lane *lane = etcd->lanes; lane < etcd->lanes + LANES; lane++) {
        etcd_call_destroy(lane->call);
        inquiries_free(lane->carried);
    }
    inquiries_free(etcd->waiting);
    event_free(etcd->dispatch);
    etcd_watch_destroy(etcd->watch);
    etcd_lister_destroy(etcd->lister);
    etcd_gateway_close(&etcd->gateway);
    free(etcd);
}

void etcd_report_gaps(struct metadata *store, void (*gap)(void *context))
{
    etcd_watch_report_gaps(((struct etcd_store *)store)->watch, gap);
}

const char *etcd_prefix(const struct metadata *store)
{
    return ((const struct etcd_store *)store)->gateway.prefix;
}

struct metadata *metadata_open_etcd(struct event_base *base,
                                    const struct metadata_etcd_config *config,
                                    const struct metadata_listener *listener,
                                    struct metadata_error *error)
{
    struct etcd_store *etcd = NEW(struct etcd_store);
    if (!etcd_gateway_open(&etcd->gateway, base, config, error)) {
        free(etcd);
        return NULL;
    }
    etcd->store = (struct metadata){*listener, etcd_take, etcd_close};
    etcd->lister = etcd_lister_create(&etcd->store, &etcd->gateway);
    etcd->watch = etcd_watch_create(&etcd->store.listener, &etcd->gateway);
    etcd->dispatch = memory_must(evtimer_new(base, on_dispatch, etcd));
    for (struct lane *lane = etcd->lanes; lane < etcd->lanes + LANES; lane++)
        *lane = (struct lane){etcd, etcd_call_create(&etcd->gateway, on_reply, lane), NULL};
    return &etcd->store;
}
