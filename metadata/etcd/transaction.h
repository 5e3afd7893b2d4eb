/* Gets and swaps that share one etcd transaction. Each is a nested transaction with compares of its
 * own, so they succeed or conflict one by one, at the price of one round of consensus. */
#ifndef SHARDQ_METADATA_ETCD_TRANSACTION_H
#define SHARDQ_METADATA_ETCD_TRANSACTION_H

#include "metadata/etcd/json.h"

/* Takes out of `waiting` its first inquiry, and those that can go with it. An inquiry's mark,
 * unless it is 0, is the most inquiries that its transaction may carry. */
struct inquiry *etcd_transaction_gather(struct inquiry **waiting);

json_t *etcd_transaction_request(const char *prefix, const struct inquiry *list);

/* A transaction that reads the request's `checks` and then counts all keys. */
json_t *etcd_transaction_census_request(const char *prefix, const struct metadata_request *request);
/* Fills in the revision, the number of keys, and the checked keys that the listing itself will not
 * find. False if the response is malformed. */
bool etcd_transaction_census_read(const char *prefix, const json_t *response,
                                  struct inquiry *inquiry);

/* Fills in each inquiry's result. False if the response is malformed. */
bool etcd_transaction_read(const char *prefix, const json_t *response, struct inquiry *list);

#endif
