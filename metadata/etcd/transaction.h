/* Gets and swaps that share one etcd transaction. Each is a nested transaction with compares of its
 * own, so they succeed or conflict one by one, at the price of one round of consensus. */
#pragma once

#include "metadata/etcd/json.h"

/* Takes out of `waiting` its first job, and those that can share a transaction with it. */
struct metadata_job *etcd_transaction_gather(struct metadata_job **waiting);

json_t *etcd_transaction_request(const char *prefix, const struct metadata_job *list);

/* A transaction that reads the request's `checks` and then counts all keys. */
json_t *etcd_transaction_census_request(const char *prefix, const struct metadata_request *request);
/* Fills in the revision, the number of keys, and the checked keys that the listing itself will not
 * find. False if the response is malformed. */
bool etcd_transaction_census_read(const char *prefix, const json_t *response,
                                  struct metadata_job *job);

/* Fills in each job's result. False if the response is malformed. */
bool etcd_transaction_read(const char *prefix, const json_t *response, struct metadata_job *list);
