/* A broker: it appends, reads, seals, trims and audits the logs' blocks. All its state is in the
 * store, so a job runs on whichever thread holds a transaction. */
#pragma once

#include "broker/store/store.h"
#include "proto/arena.h"
#include "proto/frame.h"

struct Wire__BrokerRequest;

/* One request on its way through the disk. The node makes it and takes it back. */
struct broker_job {
    struct broker_job *next; /* for whoever holds the job */
    bool writes;             /* it needs a write transaction, committed before it is taken back */
    size_t size;             /* roughly what it writes, in bytes */
    bool adds_messages;      /* such a write can wait for room, as no other can */
    bool local;              /* it is from this process, which has made or checked each entry */
    bool lacks_room;         /* set by whoever runs it, to refuse blocks of the current term */

    uint64_t connection;
    struct arena arena;
    const struct Wire__BrokerRequest *request;
    struct frame *reply;
    struct payloads blocks; /* a local job's reply leaves its blocks here, for the cache to hold */
    uint64_t store_writes;  /* the store's count of writes, if the job added to it */
    bool store_damaged;     /* it met damage to the store's structure, beyond any one block */
};

/* Runs the request and leaves its reply in the job. The reply to a write may be sent only once the
 * transaction has committed. */
void broker_run(struct broker_job *job, struct store_txn *txn);
void broker_job_free(struct broker_job *job);

/* Makes an empty store a broker's, under a random id that is not 0. */
bool broker_format(struct store_txn *txn, uint64_t store_id);

enum broker_identity {
    BROKER_KNOWN,
    BROKER_EMPTY, /* not formatted yet */
    BROKER_NEWER, /* written in a format that this version does not know */
    BROKER_DAMAGED,
};

enum broker_identity broker_identify(struct store_txn *txn, uint64_t *store_id);
/* 0 if the store is empty or damaged. */
uint32_t broker_stored_format(struct store_txn *txn);

/* A walk over the whole store that checks every byte. Start it all zero. */
struct broker_scrub {
    uint8_t next_key[32];
    size_t next_key_size;
    bool finished;
    bool store_damaged; /* in its structure, which cannot be mended block by block */
    /* Set by a step that stopped at a damaged block, and cleared by the next step. */
    bool block_damaged;
    uint64_t log_id;
    uint64_t first_seq;
};

/* Checks about `budget_bytes` more. Each step may have a transaction of its own. */
void broker_scrub_step(struct broker_scrub *scrub, struct store_txn *txn, size_t budget_bytes);
