/* Reading an export's cut, a part at a time. A cut that is committed never changes, so these
 * answers need no fence. */
#pragma once

#include "partition/task.h"
#include "proto/part.h"

/* Answers with the part after the cursor, once it has been read. */
void export_parts_read(struct partition_state *self, struct task *task,
                       const struct export_state *state, Wire__ExportCursor cursor);

/* Scattered messages are slow to gather, so in time a part goes with what the task's reply has. */
bool export_parts_overdue(const struct partition_state *self, const struct task *task);
/* The task's reply as a part. */
Wire__StoredMessages *export_parts_stored(struct task *task, uint64_t through);

/* Room for the columns of one part. */
struct delivery_columns {
    uint64_t seqs[LIMIT_PART_ROWS];
    uint64_t first_delivered_at_ms[LIMIT_PART_ROWS];
    uint64_t released_at_ms[LIMIT_PART_ROWS];
    uint32_t counts[LIMIT_PART_ROWS];
    uint64_t delays_ms[LIMIT_PART_ROWS];
    ProtobufCBinaryData failures[LIMIT_PART_ROWS];
};

/* The part borrows the record's reason. */
void export_parts_add_delivery(Wire__GroupProgress *part, struct delivery_columns *columns,
                               uint64_t seq, struct delivery_record record);
