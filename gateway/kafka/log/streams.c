#include "gateway/kafka/log/streams.h"

#include <xxhash.h>

enum {
    MOST_STREAMS = 1024,       /* on a connection; then all are forgotten, and are new again */
    REMEMBERED_MS = 60 * 1000, /* far less than a partition remembers a producer for */
};

struct stream {
    uint64_t id;
    UT_hash_handle hh;
    uint64_t until_ms;
    bool established;
    int32_t owed_sequence; /* otherwise, that of the batch that failed */
};

struct streams {
    struct stream *all;
};

static void forget_all(void *state)
{
    struct streams *streams = state;
    struct stream *stream = streams->all;
    HASH_CLEAR(hh, streams->all);
    for (struct stream *next; stream; stream = next) {
        next = stream->hh.next;
        free(stream);
    }
}

static const struct kafka_extension extension = {sizeof(struct streams), forget_all};

uint64_t stream_id(struct slice topic, int32_t partition, const struct received_batch *batch)
{
    const int64_t numbers[] = {batch->producer_id, batch->epoch, partition};
    return XXH3_64bits_withSeed(topic.data, topic.size, XXH3_64bits(numbers, sizeof(numbers)));
}

static struct stream *stream_of(struct kafka_job *job, uint64_t id)
{
    struct streams *streams = kafka_connection_state(job->connection, &extension);
    struct stream *stream;
    HASH_FIND(hh, streams->all, &id, sizeof(id), stream);
    if (stream)
        return stream;
    if (HASH_COUNT(streams->all) == MOST_STREAMS)
        forget_all(streams);
    stream = NEW(struct stream);
    stream->id = id;
    HASH_ADD(hh, streams->all, id, sizeof(stream->id), stream);
    return stream;
}

enum stream_standing stream_standing(struct kafka_job *job, uint64_t id, int32_t sequence)
{
    const struct stream *stream = stream_of(job, id);
    if (stream->until_ms <= kafka_now_ms(job))
        return STREAM_NEW;
    if (stream->established)
        return STREAM_ESTABLISHED;
    return sequence > stream->owed_sequence ? STREAM_BLOCKED : STREAM_NEW;
}

void stream_answered(struct kafka_job *job, uint64_t id)
{
    struct stream *stream = stream_of(job, id);
    stream->established = true;
    stream->until_ms = kafka_now_ms(job) + REMEMBERED_MS;
}

void stream_failed(struct kafka_job *job, uint64_t id, int32_t sequence)
{
    if (stream_standing(job, id, sequence) != STREAM_NEW)
        return;
    struct stream *stream = stream_of(job, id);
    stream->established = false;
    stream->owed_sequence = sequence;
    stream->until_ms = kafka_now_ms(job) + REMEMBERED_MS;
}
