/* Acquiring records for a ShareFetch, by leased takes.
 *
 * A take never waits, because takes that waited on several partitions could together lease more
 * than the client has asked for. A partition that has nothing gets a watch instead: a background
 * job whose Await leases nothing. A watch outlives the fetch that began it, so an idle partition
 * costs later fetches no call. */
#pragma once

#include "gateway/kafka/share/session.h"

enum {
    TAKES_AT_ONCE = 4
};

/* The caller sets the first five fields, and leaves the rest zero. */
struct acquisition {
    struct share_session *session;
    size_t max_records, max_bytes;
    uint64_t until_ms;
    bool waits; /* otherwise it asks even the partitions that are watched */

    struct share_partition *taking[TAKES_AT_ONCE]; /* one for each of the job's calls */
    size_t acquired;
    bool failed;
    size_t reserved_bytes;
};

/* Puts what the job's calls have brought into the partitions' outcomes. It then starts more calls
 * or parks the job, and returns false, or returns true if the fetch is to be answered. The job must
 * have no other calls. */
bool acquisition_step(struct acquisition *self, struct kafka_job *job);
/* Call this when the job ends. */
void acquisition_end(struct acquisition *self, struct kafka_job *job);
