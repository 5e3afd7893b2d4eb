/* Streams 1000 numbered jobs into the queue "jobs".
 * Usage: example_produce [HOST:PORT] */
#include <shardq.h>

#include <inttypes.h>
#include <stdio.h>

static void remember_last(void *last_seq, const shardq_enqueued *results, size_t count)
{
    *(uint64_t *)last_seq = results[count - 1].seq;
}

int main(int argc, char **argv)
{
    shardq_client *client;
    shardq_producer *producer = NULL;
    uint64_t last_seq = 0;
    shardq_status status =
        shardq_open(&(shardq_options){.servers = argc > 1 ? argv[1] : NULL}, &client);
    if (status == SHARDQ_OK)
        status = shardq_producer_open(client, "jobs", remember_last, &last_seq, &producer);

    for (int job = 1; job <= 1000 && status == SHARDQ_OK; job++) {
        char body[32];
        snprintf(body, sizeof(body), "job %d", job);
        status = shardq_producer_send(producer, &(shardq_outgoing){.body = shardq_text(body)});
    }
    if (status == SHARDQ_OK)
        status = shardq_producer_flush(producer);

    if (status == SHARDQ_OK)
        printf("on disk up to seq_id %" PRIu64 "\n", last_seq);
    else
        fprintf(stderr, "%s: %s\n", shardq_status_text(status), shardq_error(client));
    shardq_producer_close(producer);
    shardq_close(client);
    return status != SHARDQ_OK;
}
