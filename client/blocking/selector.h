/* A user's selector: checking it, and working out which partitions it concerns. */
#pragma once

#include "client/blocking/client.h"

/* It holds its own copy of all that it points to, and so must stay at its address. */
struct selection {
    Wire__Selector wire;
    uint32_t partitions; /* that the queue has */
    uint32_t partition;  /* the only one that can have a match, or SHARDQ_EVERY_PARTITION */
    bool conditional;    /* or else it matches every message */
    uint8_t key[LIMIT_KEY_BYTES];
    uint8_t group[LIMIT_NAME_BYTES];
    uint8_t text[LIMIT_REASON_BYTES];
};

/* Reads the selector of a program whose shardq_selector has `size` bytes, and looks the queue up.
 * What is past a limit, or cannot be obeyed by this version, is refused. */
shardq_status selection_read(shardq_client *client, const char *queue, const shardq_selector *given,
                             size_t size, struct selection *selection);

#define SEQ_NEEDS_PARTITION \
    "the queue has several partitions, each with its own seq_ids; say which partition"
