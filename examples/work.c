/* Does the jobs in the queue "jobs" until it has been empty for a second. A job is acked only once
 * it is done, so if this program dies the job goes to another worker.
 * Usage: example_work [HOST:PORT] */
#include <shardq.h>

#include <stdio.h>

static shardq_status do_jobs(shardq_client *client, shardq_messages jobs)
{
    for (const shardq_message *job = jobs.items; job < jobs.items + jobs.count; job++) {
        bool done = printf("%.*s\n", (int)job->body.size, (const char *)job->body.data) > 0 &&
                    fflush(stdout) == 0;
        /* The jobs behind a failed one come back, in order, when their lease ends. */
        if (!done)
            return shardq_nack(client, "jobs", &job->receipt, 1, 5000, NULL);
        shardq_status status = shardq_ack(client, "jobs", &job->receipt, 1, NULL);
        if (status != SHARDQ_OK)
            return status;
    }
    return SHARDQ_OK;
}

int main(int argc, char **argv)
{
    shardq_client *client;
    shardq_status status =
        shardq_open(&(shardq_options){.servers = argc > 1 ? argv[1] : NULL}, &client);
    shardq_take take = {.max_count = 10, .wait_ms = 1000, .lease_ms = 60 * 1000};

    /* A stale receipt only means that the job has gone to another worker. */
    while (status == SHARDQ_OK || status == SHARDQ_STALE) {
        shardq_messages jobs;
        status = shardq_receive(client, "jobs", &take, &jobs);
        if (status != SHARDQ_OK || jobs.count == 0)
            break;
        status = do_jobs(client, jobs);
    }

    if (status != SHARDQ_OK)
        fprintf(stderr, "%s: %s\n", shardq_status_text(status), shardq_error(client));
    shardq_close(client);
    return status != SHARDQ_OK;
}
