/* Kafka's requests, each a piece, on one connection to a real gateway and node. */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/kafka_samples.h"
#include "tests/fuzz/rig.h"

enum {
    TURNS_PER_REQUEST = 12,
    TURN_MS = 20,
    START_MS = 100,
};

struct client {
    uint64_t connection;
    size_t unanswered;
};

static void take_reply(void *context, uint64_t connection, struct frame *frame)
{
    struct client *client = context;
    INVARIANT(frame_message_size(frame->data) == frame_message(frame).size);
    INVARIANT(connection <= client->connection && client->unanswered--);
    free(frame);
}

static void reconnect(void *context, uint64_t connection)
{
    ((struct client *)context)->connection = connection + 1;
}

static void never_pause(void *context, uint64_t connection, bool paused)
{
    (void)context, (void)connection, (void)paused;
}

static void name_host(void *context, uint64_t connection, char host[KAFKA_HOST_BYTES])
{
    (void)context, (void)connection;
    memcpy(host, "here", sizeof("here"));
}

static void check_warning(const char *warning)
{
    INVARIANT(*warning);
}

static void fill_evenly(void *bytes, size_t size)
{
    memset(bytes, 7, size);
}

static struct slice pass_all(void *context, struct slice bytes)
{
    (void)context;
    return bytes;
}

/* Each seed makes the topic and writes to it, and then sends an API's oldest and newest version. */
void fuzz_seeds(void)
{
    for (const struct kafka_api *const *api = kafka_apis; *api; api++) {
        const struct kafka_api *apis[] = {&kafka_metadata_api, &kafka_produce_api, *api, *api};
        struct buffer seed = {0};
        for (size_t i = 0; i < COUNT_OF(apis); i++) {
            struct buffer request = {0};
            sample_request(&request, apis[i], i % 2 ? apis[i]->newest : apis[i]->oldest);
            piece_append(&seed, (struct piece){1, buffer_slice(&request)});
            buffer_free(&request);
        }
        fuzz_seed(buffer_slice(&seed));
        buffer_free(&seed);
    }
}

void fuzz_one(struct slice input)
{
    struct fuzz_rig *rig = rig_create(1, (struct tap){.pass = pass_all});
    rig_wait(rig, START_MS);
    struct client client = {.connection = 1};
    struct kafka_config config = {
        .io = {&client, take_reply, reconnect, never_pause, name_host, check_warning, fill_evenly},
        .memory_bytes = 1 << 20};
    struct kafka_gateway *gateway = kafka_gateway_create(rig_gateway(rig), &config);
    for (struct piece piece; piece_next(&input, &piece);) {
        client.unanswered++;
        kafka_gateway_frame(gateway, rig_now(rig), client.connection, piece.bytes);
        for (int turn = 0; turn < TURNS_PER_REQUEST && client.unanswered; turn++) {
            rig_turn(rig, TURN_MS);
            kafka_gateway_step(gateway);
        }
    }
    kafka_gateway_destroy(gateway);
    rig_destroy(rig);
}
