/* The store on etcd. Gets and swaps wait for one of a few slots, each of which carries one shared
 * transaction at a time. So a lone request leaves at once, and many cost few rounds of consensus.
 */
#include "metadata/etcd/etcd.h"

#include "metadata/etcd/call.h"
#include "metadata/etcd/lister.h"
#include "metadata/etcd/transaction.h"
#include "metadata/etcd/watch.h"

#include <utlist.h>

enum {
    SLOTS = 4,
    HEDGE_PER_JOB_MS = 2,
};

struct txn_slot {
    struct etcd_store *etcd;
    struct etcd_call *call;
    struct metadata_job *carried; /* NULL when the slot is free */
};

struct etcd_store {
    struct metadata store;
    struct etcd_gateway gateway;
    struct etcd_lister *lister;
    struct etcd_watch *watch;
    struct txn_slot slots[SLOTS];
    struct metadata_job *waiting;
    struct event *dispatch; /* deferred, so that what is submitted together leaves together */
};

static void on_dispatch(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct etcd_store *etcd = context;
    for (struct txn_slot *slot = etcd->slots; slot < etcd->slots + SLOTS && etcd->waiting; slot++) {
        if (slot->carried)
            continue;
        slot->carried = etcd_transaction_gather(&etcd->waiting);
        const struct metadata_job *job;
        long count;
        DL_COUNT(slot->carried, job, count);
        etcd_call_start(slot->call, "/v3/kv/txn",
                        etcd_transaction_request(etcd->gateway.prefix, slot->carried),
                        ETCD_HEDGE_MS + count * HEDGE_PER_JOB_MS);
    }
}

/* The size of a reply cannot be known beforehand. So the jobs of one that was too large are
 * sent again, in smaller groups. False if there was only one. */
static bool split(struct etcd_store *etcd, struct metadata_job *carried)
{
    struct metadata_job *job;
    uint64_t count;
    DL_COUNT(carried, job, count);
    if (count == 1)
        return false;
    DL_FOREACH (carried, job)
        job->most_in_transaction = count > ETCD_VALUES_THAT_FIT ? ETCD_VALUES_THAT_FIT : 1;
    DL_CONCAT(carried, etcd->waiting);
    etcd->waiting = carried;
    return true;
}

static void on_reply(void *context, const struct etcd_reply *reply)
{
    struct txn_slot *slot = context;
    struct etcd_store *etcd = slot->etcd;
    struct metadata_job *finished = slot->carried;
    slot->carried = NULL;
    event_active(etcd->dispatch, 0, 0);
    if (reply->ending == ETCD_TOO_LARGE && split(etcd, finished))
        return;

    const char *error = reply->error;
    if (reply->ending == ETCD_ANSWERED &&
        !etcd_transaction_read(etcd->gateway.prefix, reply->response, finished))
        error = ETCD_MALFORMED;
    /* The waiting requests fail too. Otherwise each group of them would wait out a deadline of its
     * own before it heard of the outage. */
    if (reply->ending == ETCD_UNREACHABLE) {
        DL_CONCAT(finished, etcd->waiting);
        etcd->waiting = NULL;
    }
    metadata_jobs_report(
        &etcd->store, finished,
        (struct metadata_result){.outcome = error ? METADATA_UNKNOWN : METADATA_DONE,
                                 .error = error,
                                 .read_only = reply->ending == ETCD_FULL});
}

static void etcd_take(struct metadata *store, struct metadata_job *job)
{
    struct etcd_store *etcd = (struct etcd_store *)store;
    if (job->request.op == METADATA_LIST) {
        etcd_lister_take(etcd->lister, job);
        return;
    }
    DL_APPEND(etcd->waiting, job);
    event_active(etcd->dispatch, 0, 0);
}

static void etcd_close(struct metadata *store)
{
    struct etcd_store *etcd = (struct etcd_store *)store;
    for (struct txn_slot *slot = etcd->slots; slot < etcd->slots + SLOTS; slot++) {
        etcd_call_destroy(slot->call);
        metadata_jobs_free(slot->carried);
    }
    metadata_jobs_free(etcd->waiting);
    event_free(etcd->dispatch);
    etcd_watch_destroy(etcd->watch);
    etcd_lister_destroy(etcd->lister);
    etcd_gateway_close(&etcd->gateway);
    free(etcd);
}

const char *etcd_prefix(const struct metadata *store)
{
    return ((const struct etcd_store *)store)->gateway.prefix;
}

struct metadata *metadata_open_etcd(struct event_base *base,
                                    const struct metadata_etcd_config *config,
                                    const struct metadata_listener *listener,
                                    void (*gap)(void *context), struct metadata_error *error)
{
    struct etcd_store *etcd = NEW(struct etcd_store);
    if (!etcd_gateway_open(&etcd->gateway, base, config, error)) {
        free(etcd);
        return NULL;
    }
    etcd->store = (struct metadata){*listener, etcd_take, etcd_close};
    etcd->lister = etcd_lister_create(&etcd->store, &etcd->gateway);
    etcd->watch = etcd_watch_create(&etcd->store.listener, gap, &etcd->gateway);
    etcd->dispatch = memory_must(evtimer_new(base, on_dispatch, etcd));
    for (struct txn_slot *slot = etcd->slots; slot < etcd->slots + SLOTS; slot++)
        *slot = (struct txn_slot){etcd, etcd_call_create(&etcd->gateway, on_reply, slot), NULL};
    return &etcd->store;
}
