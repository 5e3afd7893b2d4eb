/* The rules of a nack's reason, and of what a dead letter tells of its failure. No two nacks give
 * the same reason, so a reason that is shown names the delivery that it came from. */
#pragma once

#include "tests/sim/model.h"

/* Chooses the reason of a nack that is about to be sent. It may be empty. */
ProtobufCBinaryData reasons_choose(struct world *world, struct model_delivery **deliveries,
                                   size_t count);
/* The delivery's nack has been answered, and was neither stale nor warned of the format. */
void reasons_kept(struct world *world, struct model_delivery *delivery);

/* An answered call has shown the message with this reason, which is empty for none. */
void reasons_shown(struct world *world, const struct asking *asking, uint64_t seq,
                   struct slice reason);
/* The reason of one of the messages in the answer to a peek or a find. */
struct slice reasons_at(const Wire__Messages *messages, size_t index);
/* For the answer to a `list_blocked` that asked for the worst keys first. */
void reasons_blocked(struct world *world, struct asking asking, const Wire__BlockedKeys *blocked);

/* A dead letter from `source` has been taken. */
void reasons_dead_letter(struct world *world, struct partition_model *source, uint32_t group,
                         const Wire__Origin *origin);
/* Once no call is open, since a dead letter can overtake the answers that lead to it. */
void reasons_audit(struct world *world, struct partition_model *partition);
