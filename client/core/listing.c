/* The queues a session has looked up, by name. A listing lasts while calls name it and for a while
 * after, and its partitions are replaced only when no call is using them. */
#include "client/core/core.h"

#include "base/random.h"

struct listing *listing_hold(struct client_session *session, const char *name)
{
    struct listing *listing;
    HASH_FIND_STR(session->listings, name, listing);
    if (!listing) {
        listing = calloc(1, sizeof(*listing));
        if (!listing)
            return NULL;
        SET_TEXT(listing->name, name);
        HASH_ADD_STR(session->listings, name, listing);
        if (!listing->hh.tbl) {
            free(listing);
            return NULL;
        }
    }
    listing->holders++;
    return listing;
}

static void drop_partitions(struct client_session *session, struct listing *listing)
{
    for (uint32_t i = 0; i < listing->partition_count; i++) {
        struct remote_partition *partition = &listing->partitions[i];
        exchange_drop(session, &partition->path.probe);
        lane_close(session, &partition->enqueues);
        lane_close(session, &partition->others);
    }
    free(listing->partitions);
    listing->partitions = NULL;
    listing->partition_count = 0;
}

static void forget(struct client_session *session, struct listing *listing)
{
    drop_partitions(session, listing);
    HASH_DEL(session->listings, listing);
    free(listing);
}

void listing_release(struct client_session *session, struct listing *listing)
{
    listing->used_at = session->now;
    if (--listing->holders == 0 && (listing->gone || !listing->partitions))
        forget(session, listing);
}

void listings_expire(struct client_session *session, uint64_t used_before)
{
    struct listing *listing, *next;
    HASH_ITER (hh, session->listings, listing, next)
        if (!listing->holders && listing->used_at < used_before)
            forget(session, listing);
}

static bool make_partitions(struct client_session *session, struct listing *listing,
                            const Wire__Queue *queue)
{
    uint32_t count = queue->settings->partitions;
    drop_partitions(session, listing);
    listing->partitions = calloc(count, sizeof(*listing->partitions));
    if (!listing->partitions)
        return false;
    listing->id = queue->id;
    listing->partition_count = count;
    listing->next_enqueue = listing->next_take = (uint32_t)random_below(&session->random, count);
    for (uint32_t i = 0; i < count; i++) {
        struct remote_partition *partition = &listing->partitions[i];
        partition->path.partition = queue->id + i;
        partition->enqueues.path = partition->others.path = &partition->path;
        partition->enqueues.dense = true;
    }
    return true;
}

shardq_status listing_learn(struct client_session *session, struct listing *listing,
                            const Wire__Queue *queue)
{
    bool same = listing->partitions && listing->id == queue->id;
    if (listing->users && (!same || listing->gone)) {
        listing->gone = true;
        return SHARDQ_OK;
    }
    if (!same && !make_partitions(session, listing, queue))
        return SHARDQ_NO_MEMORY;
    listing->gone = false;
    for (uint32_t i = 0; i < listing->partition_count; i++) {
        struct path *path = &listing->partitions[i].path;
        path->version = MAX(path->version, queue->version);
        path_learn(session, path, i < queue->n_routes ? queue->routes[i] : NULL);
    }
    return SHARDQ_OK;
}
