#include "metadata/etcd/transaction.h"

#include <utlist.h>

enum {
    MAX_OPERATIONS = 128,      /* etcd's limit: the outer ones plus the widest nested list */
    MAX_BYTES = 512 << 10,     /* a third of etcd's limit */
    ITEM_OVERHEAD_BYTES = 512, /* a key with its prefix, in a compare and in a range */
    MAX_PASSED_OVER = 256,     /* bounds the search when most of those waiting collide */
};

struct txn_size {
    size_t count;
    size_t widest;
    size_t bytes;
};

static struct txn_size size_with(struct txn_size size, const struct metadata_request *request)
{
    size.count++;
    size.widest = MAX(size.widest, MAX(request->check_count, request->write_count));
    size.bytes += (request->check_count + request->write_count) * ITEM_OVERHEAD_BYTES;
    for (size_t i = 0; i < request->write_count; i++)
        size.bytes += request->writes[i].value.size;
    return size;
}

/* etcd evaluates all compares before any write, and refuses two writes of one key. So a key that
 * one job writes is no other's to touch. `keys` maps each key to whether it is written. */
static bool collides(const json_t *keys, const struct metadata_request *request)
{
    for (size_t i = 0; i < request->check_count; i++)
        if (json_is_true(json_object_get(keys, request->checks[i].key)))
            return true;
    for (size_t i = 0; i < request->write_count; i++)
        if (json_object_get(keys, request->writes[i].key))
            return true;
    return false;
}

static void claim(json_t *keys, const struct metadata_request *request)
{
    for (size_t i = 0; i < request->check_count; i++)
        etcd_json_set(keys, request->checks[i].key, json_false());
    for (size_t i = 0; i < request->write_count; i++)
        etcd_json_set(keys, request->writes[i].key, json_true());
}

struct metadata_job *etcd_transaction_gather(struct metadata_job **waiting)
{
    json_t *keys = JSON("{}");
    struct txn_size size = {0};
    struct metadata_job *gathered = NULL, *passed_over = NULL;
    for (size_t passed_count = 0; *waiting && passed_count < MAX_PASSED_OVER;) {
        struct metadata_job *job = *waiting;
        DL_DELETE(*waiting, job);
        struct txn_size grown = size_with(size, &job->request);
        bool fits = grown.count + grown.widest <= MAX_OPERATIONS && grown.bytes <= MAX_BYTES;
        fits &= !job->most_in_transaction || grown.count <= job->most_in_transaction;
        /* Gets go apart from swaps, so that they are answered while etcd refuses writes. */
        if (gathered &&
            (!fits || job->request.op != gathered->request.op ||
             (gathered->most_in_transaction && grown.count > gathered->most_in_transaction) ||
             collides(keys, &job->request))) {
            DL_APPEND(passed_over, job);
            passed_count++;
        } else {
            size = grown;
            claim(keys, &job->request);
            DL_APPEND(gathered, job);
        }
    }
    DL_CONCAT(passed_over, *waiting);
    *waiting = passed_over;
    json_decref(keys);
    return gathered;
}

static json_t *compares(const char *prefix, const struct metadata_request *request)
{
    json_t *list = JSON("[]");
    for (size_t i = 0; i < request->check_count; i++) {
        const struct metadata_item *check = &request->checks[i];
        etcd_json_append(list, JSON("{s:o, s:s, s:s, s:o}", "key",
                                    etcd_json_key(prefix, check->key), "target", "MOD", "result",
                                    "EQUAL", "mod_revision", etcd_json_number(check->revision)));
    }
    return list;
}

static json_t *reads(const char *prefix, const struct metadata_request *request)
{
    json_t *list = JSON("[]");
    for (size_t i = 0; i < request->check_count; i++)
        etcd_json_append(list, JSON("{s:{s:o}}", "request_range", "key",
                                    etcd_json_key(prefix, request->checks[i].key)));
    return list;
}

static json_t *writes(const char *prefix, const struct metadata_request *request)
{
    json_t *list = JSON("[]");
    for (size_t i = 0; i < request->write_count; i++) {
        const struct metadata_item *write = &request->writes[i];
        json_t *key = etcd_json_key(prefix, write->key);
        if (write->value.size)
            etcd_json_append(list, JSON("{s:{s:o, s:o}}", "request_put", "key", key, "value",
                                        base64_json(write->value)));
        else
            etcd_json_append(list, JSON("{s:{s:o}}", "request_delete_range", "key", key));
    }
    return list;
}

static json_t *nested(const char *prefix, const struct metadata_request *request)
{
    if (request->op == METADATA_GET)
        return JSON("{s:o}", "success", reads(prefix, request));
    return JSON("{s:o, s:o, s:o}", "compare", compares(prefix, request), "success",
                writes(prefix, request), "failure", reads(prefix, request));
}

json_t *etcd_transaction_request(const char *prefix, const struct metadata_job *list)
{
    json_t *operations = JSON("[]");
    const struct metadata_job *job;
    DL_FOREACH (list, job)
        etcd_json_append(operations, JSON("{s:o}", "request_txn", nested(prefix, &job->request)));
    if (list->request.op == METADATA_GET)
        return JSON("{s:o}", "success", operations);
    /* Some versions of etcd look only at the outer operations when they enforce their quota, and
     * would let the swaps fill the disk. This put shows them a write. It is never carried out,
     * because a transaction without compares always succeeds. */
    return JSON("{s:o, s:[{s:{s:o}}]}", "success", operations, "failure", "request_put", "key",
                etcd_json_key(prefix, ""));
}

json_t *etcd_transaction_census_request(const char *prefix, const struct metadata_request *request)
{
    json_t *operations = reads(prefix, request);
    json_t *count = etcd_json_range(prefix, NULL);
    etcd_json_set(count, "count_only", json_true());
    etcd_json_append(operations, JSON("{s:o}", "request_range", count));
    /* A member answers a transaction of nothing but ranges by itself, and one that was paused can
     * answer it from the past. With any other operation in it, it goes through Raft. */
    if (!request->may_lag)
        etcd_json_append(operations, JSON("{s:{}}", "request_txn"));
    return JSON("{s:o}", "success", operations);
}

static const json_t *range_at(const json_t *response, size_t index)
{
    return json_object_get(json_array_get(json_object_get(response, "responses"), index),
                           "response_range");
}

static bool read_checks(const char *prefix, const json_t *response, struct metadata_job *job)
{
    for (size_t i = 0; i < job->request.check_count; i++)
        if (!etcd_json_read_items(prefix, range_at(response, i), &job->found))
            return false;
    return json_is_object(response);
}

bool etcd_transaction_census_read(const char *prefix, const json_t *response,
                                  struct metadata_job *job)
{
    const json_t *count = range_at(response, job->request.check_count);
    if (!count || !read_checks(prefix, response, job))
        return false;
    job->revision = etcd_json_read_revision(response);
    job->key_count = etcd_json_read_number(count, "count");
    for (size_t i = job->found.list.count; i-- > 0;) {
        if (job->found.list.items[i].revision > job->request.after_revision) {
            VECTOR_REMOVE(&job->found.list, i, 1);
            VECTOR_REMOVE(&job->found.first_revisions, i, 1);
        }
    }
    return job->revision != 0;
}

static bool read_nested(const char *prefix, const json_t *response, struct metadata_job *job)
{
    const json_t *parts = json_object_get(response, "responses");
    bool succeeded = json_is_true(json_object_get(response, "succeeded"));
    job->outcome = succeeded ? METADATA_DONE : METADATA_CONFLICT;
    if (succeeded && job->request.op == METADATA_SWAP)
        return json_array_size(parts) == job->request.write_count;
    return read_checks(prefix, response, job);
}

bool etcd_transaction_read(const char *prefix, const json_t *response, struct metadata_job *list)
{
    const json_t *parts = json_object_get(response, "responses");
    size_t index = 0;
    struct metadata_job *job;
    DL_FOREACH (list, job) {
        const json_t *part = json_object_get(json_array_get(parts, index++), "response_txn");
        job->revision = etcd_json_read_revision(response);
        if (!read_nested(prefix, part, job))
            return false;
    }
    return true;
}
