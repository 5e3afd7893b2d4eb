#include "tests/unit/cluster/fixture.h"

static void note_frame(void *context, uint64_t connection, struct frame *frame)
{
    (void)connection;
    struct fixture *fixture = context;
    VECTOR_PUSH(&fixture->sent, frame);
    if (pthread_mutex_trylock(&fixture->env.lock.mutex) == 0)
        lock_release(&fixture->env.lock);
    else
        fixture->sent_under_lock++;
}

static void note_log(void *context, enum node_log_level level, const char *text)
{
    (void)level;
    (void)text;
    ((struct fixture *)context)->logged++;
}

static void note_metadata(void *context, const struct metadata_request *request)
{
    struct fixture *fixture = context;
    fixture->metadata_requests++;
    fixture->last_metadata_request = *request;
}

struct fixture *fixture_create(void)
{
    struct fixture *fixture = NEW(struct fixture);
    fixture->env = (struct node_env){
        .config = {.id = "a", .address = "a:1"},
        .io = {.context = fixture, .send = note_frame, .log = note_log, .metadata = note_metadata},
        .now = {.steady_ms = 10000, .wall_ms = 10000},
        .wake_at_ms = NEVER,
        .phase = NODE_RUNNING,
    };
    peers_init(&fixture->peers, &fixture->env);
    fixture->catalog.peers = &fixture->peers;
    return fixture;
}

void fixture_destroy(struct fixture *fixture)
{
    catalog_free(&fixture->catalog);
    peers_free(&fixture->peers);
    VECTOR_EACH (frame, &fixture->sent)
        free(*frame);
    VECTOR_FREE(&fixture->sent);
    arena_free(&fixture->arena);
    free(fixture);
}

struct catalog_change fixture_apply(struct fixture *fixture, struct metadata_key key,
                                    const ProtobufCMessage *record, uint64_t revision)
{
    struct buffer value = {0};
    binary_encode(&value, record);
    struct metadata_item item = {key.text, buffer_slice(&value), revision};
    struct catalog_change change = catalog_apply(&fixture->catalog, &item);
    buffer_free(&value);
    return change;
}

struct peer *fixture_add_broker(struct fixture *fixture, const char *id)
{
    Wire__NodeRecord record = WIRE__NODE_RECORD__INIT;
    record.broker = true;
    record.store_id = 1;
    struct peer *peer = fixture_apply(fixture, key_of_node(id), &record.base, 1).peer;
    if (peer != fixture->peers.self) {
        peer->connection = (uint8_t)*id;
        peers_mark_established(&fixture->peers, peer);
        peers_mark_up(&fixture->peers, peer);
    }
    return peer;
}

struct catalog_change fixture_add_ring(struct fixture *fixture, uint64_t epoch)
{
    static const struct snapshot_member members[] = {
        {.id = "a", .store_id = 1, .weight = 1},
        {.id = "b", .store_id = 1, .weight = 1},
        {.id = "c", .store_id = 1, .weight = 1},
    };
    struct snapshot_plan plan = {.epoch = epoch,
                                 .shards = 8,
                                 .vnodes = 4,
                                 .replicas = 3,
                                 .member_count = 3,
                                 .members = members};
    const char *error;
    struct snapshot *ring = snapshot_build(&plan, &error);
    struct metadata_key key = key_of_ring(epoch);
    struct catalog_change change =
        catalog_apply(&fixture->catalog, &(struct metadata_item){key.text, ring->encoded, epoch});
    snapshot_free(ring);
    return change;
}

const void *fixture_last_sent(struct fixture *fixture, const ProtobufCMessageDescriptor *type)
{
    ck_assert_uint_gt(fixture->sent.count, 0);
    struct slice message = frame_message(VECTOR_LAST(&fixture->sent));
    return arena_decode(&fixture->arena, type, message.data, message.size);
}
