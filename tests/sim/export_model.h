/* One partition as an export gave it. It must be a state that the partition had while the cut was
 * being made, and the partition that is imported from it must hand out exactly what it left. */
#pragma once

#include "tests/sim/model.h"

struct exported_slot {
    const struct message *message; /* NULL if it was not stored */
    uint64_t time_ms;
    bool has_dedup_id;
    struct exported_progress {
        bool done;
        bool taken; /* from the imported queue */
        uint32_t deliveries;
        uint64_t due_ms;     /* the end of its nack's delay */
        struct slice reason; /* it borrows from the part */
    } groups[MODEL_GROUPS];
};

struct export_model {
    struct asking cut;
    uint64_t count;                     /* of messages, as the cut's answer gave it */
    VECTOR(struct exported_slot) slots; /* seq_id 1 first, up to the tail */
};

/* Each part as it arrives. The last one brings the checks of the whole. */
void export_model_add(struct world *world, struct export_model *export, const Wire__Part *part);
/* Once the source has drained, and so all its deliveries are known. */
void export_model_audit(struct world *world, const struct export_model *export);

/* A peek at the imported partition has been answered. */
void export_model_peeked(struct world *world, const struct export_model *export, uint32_t group,
                         const Wire__Messages *messages);
/* A dequeue from the imported partition has been answered. */
void export_model_taken(struct world *world, struct export_model *export, uint32_t group,
                        const Wire__Messages *messages);
bool export_model_drained(const struct export_model *export, uint32_t group);
