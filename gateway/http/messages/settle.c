/* Acks, nacks and extensions: one call for the receipts of each partition and group. */
#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"

enum {
    MOST_CALLS = 4 * LIMIT_PARTITIONS
};

/* The receipts that share a call. */
struct receipt_set {
    uint64_t partition_id;
    uint32_t group_id;
    size_t count;
    size_t passed, stale; /* while the answer is written: of its receipts and its stale indexes */
};

struct given_receipt {
    shardq_receipt receipt;
    struct slice text;
    size_t set;
};

struct settling {
    bool nacking;
    struct given_receipt *receipts;
    size_t count;
    struct receipt_set *sets; /* each has the call with its index */
    size_t set_count;
};

static bool parse_receipt(struct json_value value, shardq_receipt *receipt)
{
    char text[SHARDQ_RECEIPT_TEXT_BYTES];
    if (value.kind != VALUE_STRING || value.text.size >= sizeof(text))
        return false;
    memcpy(text, value.text.data, value.text.size);
    text[value.text.size] = '\0';
    return strlen(text) == value.text.size && shardq_receipt_parse(text, receipt);
}

static bool assign_set(struct settling *settling, struct given_receipt *given)
{
    const shardq_receipt *receipt = &given->receipt;
    struct receipt_set *set = settling->sets, *end = set + settling->set_count;
    while (set < end &&
           (set->partition_id != receipt->partition_id || set->group_id != receipt->group_id))
        set++;
    if (set == settling->sets + MOST_CALLS)
        return false;
    if (set == end)
        settling->sets[settling->set_count++] = (struct receipt_set){
            .partition_id = receipt->partition_id, .group_id = receipt->group_id};
    set->count++;
    given->set = (size_t)(set - settling->sets);
    return true;
}

static bool read_receipts(struct api_job *job, struct json_reader members)
{
    struct settling *settling = job->state;
    /* The shortest receipt takes ten bytes of the list, with its quotes and its comma. */
    size_t room = MIN((size_t)(members.end - members.at) / 10 + 2, API_MOST_MESSAGES);
    settling->receipts =
        memory_must(arena_allocate(&job->arena, room * sizeof(struct given_receipt)));
    settling->sets = api_allocate(job, MIN(room, MOST_CALLS) * sizeof(struct receipt_set));
    for (struct json_value value; json_next(&members, NULL, &value); settling->count++) {
        if (settling->count == room)
            return api_fail(job, API_TOO_LARGE, "a request may have at most %d receipts",
                            API_MOST_MESSAGES);
        struct given_receipt *given = &settling->receipts[settling->count];
        given->text = value.text;
        if (!parse_receipt(value, &given->receipt))
            return api_fail(job, API_INVALID,
                            "receipts[%zu] is not a receipt: use the \"receipt\" of a message that "
                            "was received",
                            settling->count);
        if (!assign_set(settling, given))
            return api_fail(job, API_TOO_LARGE,
                            "the receipts may be of at most %d pairs of a partition and a group",
                            MOST_CALLS);
    }
    return true;
}

/* Call it for each receipt in turn. */
static bool is_stale(struct api_job *job, const struct given_receipt *given)
{
    struct receipt_set *set = &((struct settling *)job->state)->sets[given->set];
    const struct client_result *result = job_result(&job->core, given->set);
    if (result->status == SHARDQ_STALE)
        return true;
    const Wire__Settled *settled = result->answers->response->settled;
    size_t index = set->passed++;
    bool stale =
        set->stale < settled->n_stale_indexes && settled->stale_indexes[set->stale] == index;
    set->stale += stale;
    return stale;
}

/* If a nack had to be sent twice, the first may be what made its receipt stale. */
static bool check_nacks(struct api_job *job)
{
    for (size_t call = 0; call < job->core.calls.count; call++) {
        const struct client_answer *answer = job_result(&job->core, call)->answers;
        if (answer && answer->repeated && answer->response->settled->n_stale_indexes)
            return api_fail(job, API_OUTCOME_UNKNOWN,
                            "a receipt is stale, perhaps because this nack has taken effect");
    }
    return true;
}

static void write_outcome(struct api_job *job)
{
    const struct settling *settling = job->state;
    if (!api_check_parts(job, 0, SHARDQ_STALE) || (settling->nacking && !check_nacks(job)))
        return;
    size_t settled = settling->count;
    json_open(&job->out, "stale", '[');
    for (size_t i = 0; i < settling->count; i++) {
        if (is_stale(job, &settling->receipts[i])) {
            json_put_text(&job->out, NULL, settling->receipts[i].text);
            settled--;
        }
    }
    json_close(&job->out, ']');
    json_put_number(&job->out, "settled", settled);
    api_put_warnings(job);
}

static void call_for_set(struct api_job *job, size_t index, Wire__Settle settle)
{
    const struct settling *settling = job->state;
    const struct receipt_set *set = &settling->sets[index];
    settle.group_id = set->group_id;
    settle.seqs = api_allocate(job, set->count * sizeof(uint64_t));
    settle.deliveries = api_allocate(job, set->count * sizeof(uint64_t));
    for (const struct given_receipt *given = settling->receipts; settle.n_seqs < set->count;
         given++) {
        if (given->set == index) {
            settle.seqs[settle.n_seqs++] = given->receipt.seq;
            settle.deliveries[settle.n_deliveries++] = given->receipt.delivery;
        }
    }
    Wire__Request request = REQUEST_OF(SETTLE, settle, &settle);
    request.partition = set->partition_id;
    api_ask(job, &request, write_outcome);
}

static void start_settle(struct api_job *job, Wire__Settle settle)
{
    struct settling *settling = job->state = api_allocate(job, sizeof(*settling));
    settling->nacking = settle.action == WIRE__SETTLE__ACTION__NACK;
    struct json_reader members;
    if (!field_list(job, "receipts", &members) || !read_receipts(job, members))
        return;
    for (size_t set = 0; set < settling->set_count; set++)
        call_for_set(job, set, settle);
    job_tolerate_failures(&job->core);
    /* A loop that acks whatever it has received may have received nothing. */
    if (!settling->count)
        write_outcome(job);
}

void api_ack(struct api_job *job)
{
    start_settle(job, (Wire__Settle)WIRE__SETTLE__INIT);
}

void api_nack(struct api_job *job)
{
    Wire__Settle settle = WIRE__SETTLE__INIT;
    uint64_t delay_ms = field_duration(job, "delay", LIMIT_DELAY_MS);
    settle.action = WIRE__SETTLE__ACTION__NACK;
    settle.duration_ms = (uint32_t)MIN(delay_ms, DELAY_IS_LONG);
    settle.long_delay_ms = delay_ms < DELAY_IS_LONG ? 0 : delay_ms;
    /* A long reason, such as a stack trace, must not keep the message from being given back. */
    settle.reason =
        binary_of(text_shorten(field_text(job, "reason", SIZE_MAX), LIMIT_REASON_BYTES));
    start_settle(job, settle);
}

void api_extend(struct api_job *job)
{
    Wire__Settle settle = WIRE__SETTLE__INIT;
    settle.action = WIRE__SETTLE__ACTION__EXTEND;
    settle.duration_ms = (uint32_t)field_duration(job, "lease", LIMIT_LEASE_MS);
    start_settle(job, settle);
}
