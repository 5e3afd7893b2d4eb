#include "gateway/kafka/share/leases.h"

static const struct kafka_failure not_held = {
    KAFKA_INVALID_RECORD_STATE,
    "this session no longer holds one of those records, which may be delivered again"};

void leases_add(struct leases *leases, uint64_t partition_id, const Wire__Messages *messages,
                uint64_t now_ms)
{
    /* A group that was deleted and made again has another id, and none of the old one's leases. */
    if (leases->group_id != messages->group_id)
        leases->held.count = 0;
    struct leases merged = {.partition_id = partition_id,
                            .group_id = messages->group_id,
                            .lease_ms = messages->lease_ms};
    struct lease added = {.delivery = messages->delivery, .until_ms = now_ms + messages->lease_ms};
    size_t old = 0;
    for (size_t i = 0; i < messages->n_seq_steps; i++) {
        added.seq += messages->seq_steps[i];
        for (; old < leases->held.count && leases->held.items[old].seq <= added.seq; old++)
            if (leases->held.items[old].seq < added.seq)
                VECTOR_PUSH(&merged.held, leases->held.items[old]);
        VECTOR_PUSH(&merged.held, added);
    }
    for (; old < leases->held.count; old++)
        VECTOR_PUSH(&merged.held, leases->held.items[old]);
    VECTOR_FREE(&leases->held);
    *leases = merged;
}

static void keep_first(struct leases *leases, size_t count)
{
    leases->held.count = count;
    if (!count)
        VECTOR_FREE(&leases->held);
}

void leases_forget_lapsed(struct leases *leases, uint64_t now_ms)
{
    size_t kept = 0;
    VECTOR_EACH (lease, &leases->held)
        if (lease->until_ms > now_ms)
            leases->held.items[kept++] = *lease;
    keep_first(leases, kept);
}

/* ---- Marking */

static uint64_t offset_count(const struct acknowledgement *acknowledgement)
{
    return (uint64_t)(acknowledgement->last - acknowledgement->first) + 1;
}

static bool is_well_formed(const struct acknowledgement *list, size_t count,
                           enum acknowledge_type greatest)
{
    int64_t previous = -1;
    for (const struct acknowledgement *each = list; each < list + count; each++) {
        if (each->first <= previous || each->last < each->first ||
            (each->types.count != 1 && each->types.count != offset_count(each)))
            return false;
        VECTOR_EACH (type, &each->types)
            if (*type < 0 || *type > (int)greatest)
                return false;
        previous = each->last;
    }
    return true;
}

static enum acknowledge_type type_at(const struct acknowledgement *acknowledgement, uint64_t index)
{
    return (uint8_t)acknowledgement->types.items[acknowledgement->types.count == 1 ? 0 : index];
}

static uint64_t record_count(const struct acknowledgement *acknowledgement)
{
    uint64_t count = 0;
    VECTOR_EACH (type, &acknowledgement->types)
        count += *type != ACKNOWLEDGE_GAP;
    return acknowledgement->types.count == 1 ? count * offset_count(acknowledgement) : count;
}

/* This walks the leases and not the offsets, of which a client may name any number. Every offset
 * that was acquired came with its record, so one that is called a gap is released, not dropped. */
struct kafka_failure leases_mark(struct leases *leases, const struct acknowledgement *list,
                                 size_t count, enum acknowledge_type greatest)
{
    if (!is_well_formed(list, count, greatest))
        return (struct kafka_failure){
            KAFKA_INVALID_REQUEST, "acknowledgements must rise without overlapping, and have one "
                                   "known type for each offset or one for all"};
    bool all_held = true;
    size_t at = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t first = (uint64_t)list[i].first, last = (uint64_t)list[i].last, found = 0;
        for (; at < leases->held.count && leases->held.items[at].seq <= last; at++) {
            struct lease *lease = &leases->held.items[at];
            if (lease->seq < first)
                continue;
            enum acknowledge_type type = type_at(&list[i], lease->seq - first);
            lease->mark = type == ACKNOWLEDGE_GAP ? ACKNOWLEDGE_RELEASE : type;
            found += type != ACKNOWLEDGE_GAP;
        }
        all_held &= found == record_count(&list[i]);
    }
    return all_held ? (struct kafka_failure){0} : not_held;
}

void leases_mark_all_released(struct leases *leases)
{
    VECTOR_EACH (lease, &leases->held)
        lease->mark = ACKNOWLEDGE_RELEASE;
}

/* ---- Settling */

void leases_start_settling(struct leases *leases, struct kafka_job *job, const char *queue)
{
    static const Wire__Settle__Action actions[] = {
        [ACKNOWLEDGE_ACCEPT] = WIRE__SETTLE__ACTION__ACK,
        [ACKNOWLEDGE_RELEASE] = WIRE__SETTLE__ACTION__NACK,
        [ACKNOWLEDGE_REJECT] = WIRE__SETTLE__ACTION__REJECT,
        [ACKNOWLEDGE_RENEW] = WIRE__SETTLE__ACTION__EXTEND,
    };
    VECTOR(uint64_t) seqs = {0}, deliveries = {0};
    for (enum acknowledge_type type = ACKNOWLEDGE_ACCEPT; type < ACKNOWLEDGE_TYPES; type++) {
        seqs.count = deliveries.count = 0;
        VECTOR_EACH (lease, &leases->held) {
            if (lease->mark != type)
                continue;
            VECTOR_PUSH(&seqs, lease->seq);
            VECTOR_PUSH(&deliveries, lease->delivery);
        }
        if (!seqs.count)
            continue;
        Wire__Settle settle = WIRE__SETTLE__INIT;
        settle.action = actions[type];
        settle.group_id = leases->group_id;
        settle.seqs = seqs.items;
        settle.deliveries = deliveries.items;
        settle.n_seqs = settle.n_deliveries = seqs.count;
        Wire__Request request = REQUEST_OF(SETTLE, settle, &settle);
        request.partition = leases->partition_id;
        leases->calls[type] =
            1 + job_call(&job->core, (struct client_request){.request = &request, .queue = queue});
    }
    VECTOR_FREE(&seqs);
    VECTOR_FREE(&deliveries);
}

static struct kafka_failure failure_of(struct kafka_job *job, const struct client_result *result)
{
    if (result->status == SHARDQ_OK)
        return result->answers->response->settled->n_stale_indexes ? not_held
                                                                   : (struct kafka_failure){0};
    return (struct kafka_failure){kafka_error_of(result->status),
                                  (const char *)kafka_copy(job, slice_of_text(result->error)).data};
}

/* A lease whose settle has failed is kept, so that the client can try again, and so that it is
 * released when the session closes. */
struct kafka_failure leases_finish_settling(struct leases *leases, struct kafka_job *job)
{
    struct kafka_failure failure = {0};
    bool answered[ACKNOWLEDGE_TYPES] = {0};
    for (size_t type = 0; type < ACKNOWLEDGE_TYPES; type++) {
        if (!leases->calls[type])
            continue;
        const struct client_result *result = job_result(&job->core, leases->calls[type] - 1);
        answered[type] = result->status == SHARDQ_OK;
        if (!failure.error)
            failure = failure_of(job, result);
        leases->calls[type] = 0;
    }
    size_t kept = 0;
    VECTOR_EACH (lease, &leases->held) {
        if (answered[lease->mark] && lease->mark != ACKNOWLEDGE_RENEW)
            continue;
        if (answered[lease->mark])
            lease->until_ms = kafka_now_ms(job) + leases->lease_ms;
        lease->mark = 0;
        leases->held.items[kept++] = *lease;
    }
    keep_first(leases, kept);
    return failure;
}
