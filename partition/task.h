/* A task is a request from its arrival to its answer. Every step runs its handler again until it
 * concludes. The answer is then held until nothing that it tells can be undone: until the journal
 * entries and messages that it saw have committed, and, if it wrote nothing, until a fence has
 * shown that no newer owner exists. */
#pragma once

#include "journal/dedup_pages.h"
#include "partition/reply.h"
#include "proto/arena.h"

struct task {
    struct task *prev, *next;
    struct call *call;
    const Wire__Request *request;
    uint64_t arrived_ms;

    /* Work in progress. */
    struct reply *reply;
    bool waited;  /* its handler has run, and not concluded it */
    bool checked; /* its request is within the limits */
    bool stopped_at_limit;
    uint64_t turn; /* of the last tenant that `reply` serves */
    struct recall recall;
    struct search attempt_search;
    struct dedup_lookup dedup;
    uint64_t retried_token; /* unless 0, `reply` is of messages that are under this lease already */
    const Journal__Answer *first_answer; /* if the request is a repeat */
    struct horizon search;               /* by time */
    struct bitmap found;                 /* by a search that may take several steps */
    uint64_t searched;                   /* how far that has come */
    uint64_t search_end;                 /* the last message that it is to look at */
    uint64_t seeks;                      /* the group's, when the search began */
    void *work;                          /* a handler's own, in the task's arena */
    void (*release_work)(struct task *); /* if that holds memory outside the arena */

    /* The answer, and what it waits for. */
    bool concluded;
    Wire__Response response;
    struct arena arena;
    uint64_t journal_seq;
    uint64_t message_seq;
    bool fenced;
    uint64_t fence;
};

typedef void task_handler(struct partition_state *self, struct task *task);

struct task *task_create(struct call *call, struct instant now);

/* Memory that lasts as long as the task. */
void *task_allocate(struct task *task, size_t count, size_t size);
void *task_message(struct task *task, const ProtobufCMessageDescriptor *type);
ProtobufCBinaryData task_copy(struct task *task, struct slice bytes);

/* The three ways to conclude a task, by what its answer must wait for. After a journal change it
 * waits for the journal. After only looking it waits for a fence as well, because no commit will
 * show that this owner is still the owner. After appending messages it waits for those. */
void task_wrote(struct partition_state *self, struct task *task);
void task_looked(struct partition_state *self, struct task *task);
void task_appended(struct partition_state *self, struct task *task);

__attribute__((format(printf, 4, 5))) void task_fail(struct partition_state *self,
                                                     struct task *task, Wire__Status status,
                                                     const char *format, ...);
/* Adds a static sentence to the answer, once. */
void task_warn(struct task *task, const char *warning);
/* With seq_id 0, it is a page that is damaged. */
void task_fail_damaged(struct partition_state *self, struct task *task, uint64_t seq);

/* Whether the cluster has the format that `what` needs. If not, the task fails. */
bool task_check_format(struct partition_state *self, struct task *task, uint32_t format,
                       const char *what);
/* The same for what a batch has: its delays, timestamps and extras. */
bool task_check_columns(struct partition_state *self, struct task *task, const Wire__Batch *batch);

/* Whether the delay is within the limit, and the cluster's format has it. If not, the task fails.
 * One that outlasts the queue's ttl fails it too, or gets a warning: see proto/delays.h. */
bool task_check_delay(struct partition_state *self, struct task *task, uint64_t delay_ms);

/* Has the deliveries of these messages in memory. False if the task must wait, or has failed. */
bool task_recall(struct partition_state *self, struct task *task, struct group *group,
                 const struct bitmap *seqs);

/* Whether another task that is running has this number, in the same series of the same session. */
bool task_has_sibling(const struct task *task, uint64_t number);
/* Whether an earlier enqueue of its session is still running. */
bool task_follows_enqueue(const struct task *task);

void task_set_count(struct task *task, uint64_t count);
/* The messages of its reply, or none if it has no reply. */
Wire__Messages *task_set_messages(struct task *task);

/* The group that the request names. If there is none, the task fails. */
struct group *task_group(struct partition_state *self, struct task *task);

/* Lets other takes of its group choose messages. Starting over also gives up its reply. */
void task_yield_turn(struct partition_state *self, const struct task *task);
void task_start_over(struct partition_state *self, struct task *task);

bool task_may_answer(const struct partition_state *self, const struct task *task);

/* Both free the task, which must be in no list. */
void task_answer(struct partition_state *self, struct task *task);
void task_dismiss(struct partition_state *self, struct task *task, Wire__Status status);
