/* The blocked keys of a whole queue, the worst first.
 *
 * Any partition may have all of the worst, so each is asked for as many as are wanted. They are
 * asked a few at a time, and only the worst so far are kept, which bounds the job's memory. A
 * cursor is the number of keys on earlier pages. */
#include "proto/blocked.h"
#include "base/units.h"
#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"

enum {
    DEFAULT_PAGE_KEYS = 100,
    MOST_PAGE_KEYS = 1000,
    MOST_RANKED_KEYS = 10000, /* what an owner lists at once */
    KEYS_AT_ONCE = 2048,
};

struct ranked_key {
    Wire__BlockedKey key;
    uint32_t partition;
};

struct ranking {
    ProtobufCBinaryData group;
    size_t skipped, wanted; /* the page is from the first to the second */
    uint32_t asked_partitions;
    struct ranked_key *worst; /* in the job's scratch, with their text */
    size_t count;
    bool more;
};

static int worse_first(const void *first, const void *second)
{
    const struct ranked_key *a = first, *b = second;
    int order = blocked_compare(&a->key, &b->key);
    return order ? order : (a->partition > b->partition) - (a->partition < b->partition);
}

static void keep_text(struct arena *arena, ProtobufCBinaryData *text)
{
    *text = binary_of(text_copy(arena, binary_slice(*text)));
}

static void merge_answers(struct api_job *job)
{
    struct ranking *ranking = job->state;
    VECTOR(struct ranked_key) keys = {0};
    for (size_t i = 0; i < ranking->count; i++)
        VECTOR_PUSH(&keys, ranking->worst[i]);
    for (size_t call = 0; call < job->core.calls.count; call++) {
        const struct client_answer *answer = job_result(&job->core, call)->answers;
        const Wire__BlockedKeys *listed = answer->response->blocked;
        for (size_t i = 0; i < listed->n_keys; i++)
            VECTOR_PUSH(&keys, (struct ranked_key){*listed->keys[i], answer->partition});
        ranking->more |= listed->more;
    }
    if (keys.count)
        qsort(keys.items, keys.count, sizeof(*keys.items), worse_first);
    ranking->more |= keys.count > ranking->wanted;
    ranking->count = MIN(keys.count, ranking->wanted);

    struct arena kept = {0};
    ranking->worst =
        memory_must(arena_copy(&kept, keys.items, ranking->count * sizeof(*keys.items)));
    for (size_t i = 0; i < ranking->count; i++) {
        keep_text(&kept, &ranking->worst[i].key.key);
        keep_text(&kept, &ranking->worst[i].key.holder);
        keep_text(&kept, &ranking->worst[i].key.failure);
    }
    VECTOR_FREE(&keys);
    arena_free(&job->scratch);
    job->scratch = kept;
    job_clear_calls(&job->core);
}

static void put_key(struct buffer *out, const struct ranked_key *ranked)
{
    const Wire__BlockedKey *key = &ranked->key;
    json_open(out, NULL, '{');
    json_put_bytes(out, "key", binary_slice(key->key));
    json_put_number(out, "partition", ranked->partition);
    json_put_number(out, "seq", key->seq);
    json_put_number(out, "deliveries", key->deliveries);
    json_put_number(out, "waiting", key->waiting);
    json_put_string(out, "reason", blocked_reason_name(key->reason));
    json_put_flag(out, "stuck", blocked_is_stuck(key));
    if (key->failure.len)
        json_put_text(out, "last_nack", binary_slice(key->failure));
    json_put_text(out, "holder", binary_slice(key->holder));
    json_put_seconds(out, "free_in", key->free_in_ms);
    json_close(out, '}');
}

static void write_page(struct api_job *job)
{
    const struct ranking *ranking = job->state;
    json_open(&job->out, "keys", '[');
    for (size_t i = ranking->skipped; i < ranking->count; i++)
        put_key(&job->out, &ranking->worst[i]);
    json_close(&job->out, ']');
    if (ranking->more && ranking->wanted < MOST_RANKED_KEYS)
        json_put_string(&job->out, "next", format_number(ranking->wanted).text);
    else
        json_put_null(&job->out, "next");
}

static void ask_partitions(struct api_job *job)
{
    struct ranking *ranking = job->state;
    merge_answers(job);
    if (ranking->asked_partitions == job->shape.partitions) {
        write_page(job);
        return;
    }
    Wire__ListBlocked list = WIRE__LIST_BLOCKED__INIT;
    list.max_count = (uint32_t)ranking->wanted;
    list.worst_first = true;
    Wire__Request request = REQUEST_OF(LIST_BLOCKED, list_blocked, &list);
    request.group = ranking->group;
    for (size_t keys = 0; keys < KEYS_AT_ONCE && ranking->asked_partitions < job->shape.partitions;
         keys += ranking->wanted)
        api_call(job,
                 (struct client_request){
                     .request = &request, .pinned = true, .partition = ranking->asked_partitions++},
                 ask_partitions);
}

void api_list_blocked(struct api_job *job)
{
    struct ranking *ranking = job->state = api_allocate(job, sizeof(*ranking));
    struct slice cursor = field_text(job, "cursor", SIZE_MAX);
    uint64_t skipped = 0;
    if (cursor.size && (!text_to_number(cursor, &skipped) || skipped >= MOST_RANKED_KEYS))
        api_fail(job, API_INVALID, BAD_CURSOR);
    size_t count = field_count(job, DEFAULT_PAGE_KEYS, MOST_PAGE_KEYS);
    ranking->group = field_name(job, "group");
    ranking->skipped = skipped;
    ranking->wanted = MIN(skipped + count, MOST_RANKED_KEYS);
    api_find_queue(job, false, ask_partitions);
}
