/* What a node does with a request, above the table in requests.h.
 *
 * dispatch.c checks a request by its row in proto/operations.c. One for a partition then goes
 * through routing.c to a coordinator. Any other is decided by its handler, after a fresh read of
 * the metadata. A function here that is given a request answers it or passes it on, so its caller
 * must not touch it again, unless the function's comment says otherwise. */
#pragma once

#include "cluster/state.h"

/* dispatch.c. `via` is NULL unless another node has forwarded the request. */
void dispatch_request(struct node *node, struct inbound *connection, const Wire__Forwarded *via,
                      struct slice message, struct payload *payload);
void dispatch_txn_done(struct node *node, const struct txn *txn, enum metadata_outcome outcome);
/* Answers the requests that have waited a while for something that is stalled. */
void dispatch_sweep(struct node *node);

/* rights.c. If either of the first two is true, the request is still the caller's. */
bool rights_admit(const struct catalog *catalog, struct request *request);
bool rights_admit_dead_letter(struct request *request, struct slice name);
/* Whether the key that sent the call has any of those rights to the queue. */
bool rights_allow(const struct node_env *env, const struct call *call, unsigned rights,
                  struct slice queue);

/* auditing.c. These leave the request to the caller. The first is for every request after a
 * welcome, and the second follows each write of the metadata that was sent for one. */
void auditing_begin(struct node *node, struct request *request);
void auditing_wrote(struct node *node, struct request *request, enum metadata_outcome outcome);
/* For a change to a setting that a request causes and does not wait for. The second logs it. */
void auditing_begin_side_effect(const struct node *node, struct request *request, struct txn *txn,
                                const char *setting, const char *value);
void auditing_end_side_effect(struct node *node, const struct txn *txn,
                              enum metadata_outcome outcome);
struct node_client auditing_client(const struct node *node, const struct request *request);
/* Logs the requests that have ended. Call it before their clients can have had their answers. */
void auditing_step(struct node *node);
void auditing_take_part(struct node *node, struct peer *from, const Wire__AuditPart *part);

/* routing.c */
Wire__Route routing_route(const struct node *node, uint64_t partition_id);
/* Gives the request's partition if this node owns it, and the request is then still the caller's.
 * Otherwise it answers the request or forwards `message`, its encoded form, and gives NULL. */
struct partition *routing_find_local(struct node *node, struct request *request,
                                     struct slice message);
/* Hands the request to the partition's coordinator, if that can take it now. */
void routing_serve(struct node *node, struct request *request, struct partition *partition);
/* Responds to a request whose partition has stalled. Its holder still frees it. */
void routing_sweep(struct node *node, struct request *request);
/* A coordinator's answer, and its dead letters. Both take the lock. */
void routing_answer(void *node, struct call *call, Wire__Response *response);
void routing_transfer(void *node, uint64_t target, const Wire__Transfer *transfer);
void routing_forwarded_response(struct node *node, const Wire__Forwarded *forwarded);

/* The handlers, as dispatch.c describes them. */
bool status_respond_cluster(struct node *node, struct request *request);
bool status_respond_ring(struct node *node, struct request *request);
bool queues_respond_list(struct node *node, struct request *request);
bool queues_respond_lookup(struct node *node, struct request *request);
void queues_decide_lookup(struct node *node, struct request *request);
void queues_decide_put(struct node *node, struct request *request);
void queues_decide_delete(struct node *node, struct request *request);
void queues_decide_group(struct node *node, struct request *request);
void queues_decide_pause(struct node *node, struct request *request);
void imports_decide(struct node *node, struct request *request);
void copies_decide_put(struct node *node, struct request *request);
void copies_decide_promote(struct node *node, struct request *request);
void desired_state_decide(struct node *node, struct request *request);
void loss_decide(struct node *node, struct request *request);

/* queues.c. The first returns the live queue that the request names, or NULL. The second builds the
 * read of the records on which its decision rests. Both leave the request to the caller. */
const Wire__Queue *queues_named(const struct node *node, const struct request *request);
struct txn *queues_read_for(const Wire__Request *message);
/* After either write the request is decided again. A new queue is given its id. */
void queues_write_new(struct node *node, struct request *request, Wire__Queue queue);
void queues_write_changed(struct node *node, struct request *request, Wire__Queue queue,
                          uint32_t new_groups);
void queues_answer(struct node *node, struct request *request, const Wire__Queue *queue);

/* imports.c. Makes the record of another site's queue fit for this one, in the request's memory. If
 * that is true, the request is still the caller's. */
bool imports_adopt(struct node *node, struct request *request, const Wire__Queue *given,
                   Wire__Queue *queue);

/* formats.c */
void formats_finalize(struct node *node, struct request *request);
/* The newest format that every member can read. */
uint32_t formats_common(const struct peers *peers);

/* status.c. The description lasts as long as `arena`, but borrows the peers' records. */
Wire__Cluster *status_describe(struct node *node, struct arena *arena);
