/* What is kept behind a checksum: blocks, a broker's records, stored messages and ring snapshots.
 * Each is tried as it comes and with its checksums made right, to reach the parser behind them. */
#include "tests/fuzz/fuzz.h"

#include "base/bitmap.h"
#include "broker/broker.h"
#include "broker/keys.h"
#include "broker/record.h"
#include "proto/binary.h"
#include "proto/ring.pb-c.h"
#include "ring/snapshot.h"
#include "sequencer/message.h"
#include "tests/sim/memory_store.h"

#include <xxhash.h>

enum {
    BLOCK = 1,
    RECORD,
    MESSAGE,
    RING,

    STORE_ID = 7,
    PARTITION = 5,
    ROUND = 3,
    MAX_RING_WORK = 64, /* shards, or tokens for each unit of weight: more would only be slower */
};

static const struct block first_round = {.log_id = (uint64_t)PARTITION * LOG_KINDS,
                                         .term = 1,
                                         .first = 1,
                                         .count = ROUND,
                                         .held = ROUND};

static struct buffer sound_block(void)
{
    struct buffer bytes = {0};
    buffer_extend(&bytes, BLOCK_HEADER_BYTES);
    for (uint32_t index = 0; index < ROUND; index++) {
        block_write_entry_header(buffer_extend(&bytes, ENTRY_HEADER_BYTES), index, 4, true);
        buffer_append(&bytes, "body", 4);
    }
    block_sign(bytes.data, bytes.size, &first_round);
    return bytes;
}

static void ask(struct memory_store *store, Wire__BrokerRequest__Op op, struct slice block)
{
    Wire__Selection selection = WIRE__SELECTION__INIT;
    selection.segment_term = selection.first = 1;
    selection.last = selection.width = selection.shards = ROUND;
    if (op != WIRE__BROKER_REQUEST__OP__REWRITE)
        selection.shard_bits = binary_of(slice_of_text("\5"));
    struct bitmap all_but_one = bitmap_of(2, ROUND);
    struct buffer trimmed = {0};
    bitmap_encode(&all_but_one, &(uint64_t){0}, SIZE_MAX, &trimmed);
    Wire__BrokerRequest request = WIRE__BROKER_REQUEST__INIT;
    request.op = op;
    request.store_id = STORE_ID;
    request.partition = PARTITION;
    request.term = request.epoch = request.n_blocks = request.verify = 1;
    request.commit = op >= WIRE__BROKER_REQUEST__OP__TRIM ? ROUND : 0;
    request.blocks = (ProtobufCBinaryData[]){binary_of(block)};
    request.n_bounds = 2;
    request.bounds = (uint64_t[]){1, ROUND};
    request.selection = &selection;
    request.trimmed = binary_of(buffer_slice(&trimmed));
    request.budget_bytes = 1 << 20;
    struct broker_job *job = NEW(struct broker_job);
    job->writes = op <= WIRE__BROKER_REQUEST__OP__DROP || op == WIRE__BROKER_REQUEST__OP__REWRITE;
    job->request = &request;
    broker_run(job, &store->txn);
    broker_job_free(job);
    buffer_free(&trimmed);
    bitmap_free(&all_but_one);
}

/* Puts the item into a store that holds one round, and has the broker do all that it can. */
static void run_broker(struct store_key key, struct slice value)
{
    static const Wire__BrokerRequest__Op ops[] = {
        WIRE__BROKER_REQUEST__OP__EVICT, WIRE__BROKER_REQUEST__OP__READ,
        WIRE__BROKER_REQUEST__OP__AUDIT, WIRE__BROKER_REQUEST__OP__SEAL,
        WIRE__BROKER_REQUEST__OP__COPY,  WIRE__BROKER_REQUEST__OP__REWRITE,
        WIRE__BROKER_REQUEST__OP__SHED,  WIRE__BROKER_REQUEST__OP__TRIM,
        WIRE__BROKER_REQUEST__OP__DROP};
    struct memory_store *store = memory_store_create();
    struct buffer sound = sound_block();
    INVARIANT(broker_format(&store->txn, STORE_ID));
    ask(store, WIRE__BROKER_REQUEST__OP__APPEND, buffer_slice(&sound));
    ask(store, WIRE__BROKER_REQUEST__OP__APPEND, value);
    store->txn.put(&store->txn, key_slice(&key), value);
    for (struct broker_scrub scrub = {0}; !scrub.finished;)
        broker_scrub_step(&scrub, &store->txn, 1);
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        ask(store, ops[i], buffer_slice(&sound));
    buffer_free(&sound);
    memory_store_destroy(store);
}

static void read_block(struct slice bytes)
{
    struct store_key key = block_key((struct block_place){first_round.log_id, 1, 1});
    run_broker(key, bytes);
    if (bytes.size < BLOCK_HEADER_BYTES)
        return;
    uint8_t *copy = memory_copy(bytes.data, bytes.size);
    store_le(copy, 8, XXH3_64bits(copy + 8, BLOCK_HEADER_BYTES - 8));
    struct block block;
    if (block_open((struct slice){copy, bytes.size}, &block)) {
        for (struct block_entry entry; block_next(&block, &entry);)
            continue;
        block_sign(copy, bytes.size - block.entries.size, &block);
    }
    run_broker(key, (struct slice){copy, bytes.size});
    free(copy);
}

static void read_record(struct slice bytes)
{
    struct buffer value = {0};
    store_le(buffer_extend(&value, 8), 8, XXH3_64bits_withSeed(bytes.data, bytes.size, PARTITION));
    buffer_append(&value, bytes.data, bytes.size);
    run_broker(record_key(PARTITION), bytes);
    run_broker(record_key(PARTITION), buffer_slice(&value));
    buffer_free(&value);
}

/* What is taken must come through being written again. */
static void read_message(struct slice bytes)
{
    struct stored_message first;
    struct stored_message second;
    if (!message_parse(bytes, &first))
        return;
    size_t size = message_size(&first);
    uint8_t *written = memory_resize(NULL, size);
    message_write(&first, written);
    INVARIANT(message_parse((struct slice){written, size}, &second));
    INVARIANT(slice_equal(first.body, second.body) && slice_equal(first.key, second.key));
    free(written);
}

static void decode_ring(struct slice encoded)
{
    const char *error = NULL;
    struct snapshot *ring = snapshot_decode(encoded, &error);
    INVARIANT(ring || error);
    if (ring)
        snapshot_free(ring);
}

static void read_ring(struct slice contents)
{
    struct arena arena = {0};
    const Wire__RingContents *plan =
        arena_decode(&arena, &wire__ring_contents__descriptor, contents.data, contents.size);
    bool slow = plan && ((plan->shards > MAX_RING_WORK && plan->shards < SNAPSHOT_MAX_SHARDS) ||
                         (plan->vnodes > MAX_RING_WORK && plan->vnodes < SNAPSHOT_MAX_VNODES));
    arena_free(&arena);
    if (slow)
        return;
    Wire__RingSnapshot sealed = WIRE__RING_SNAPSHOT__INIT;
    sealed.contents = binary_of(contents);
    sealed.checksum = XXH3_64bits(contents.data, contents.size);
    struct buffer encoded = {0};
    binary_encode(&encoded, &sealed.base);
    decode_ring(contents);
    decode_ring(buffer_slice(&encoded));
    buffer_free(&encoded);
}

static void seed_block_and_record(void)
{
    struct memory_store *store = memory_store_create();
    struct buffer block = sound_block();
    INVARIANT(broker_format(&store->txn, STORE_ID));
    ask(store, WIRE__BROKER_REQUEST__OP__APPEND, buffer_slice(&block));
    INVARIANT(store->items.count == 3);
    const struct memory_item *record = &store->items.items[1];
    piece_seed(BLOCK, buffer_slice(&block));
    piece_seed(RECORD, (struct slice){record->value + 8, record->value_size - 8});
    buffer_free(&block);
    memory_store_destroy(store);
}

static void seed_message(void)
{
    const struct slice word = slice_of_text("twelve bytes");
    struct stored_message message = {.body = word,
                                     .key = word,
                                     .dedup_id = word,
                                     .delay_ms = 1,
                                     .header_count = 1,
                                     .header_sizes = (const uint8_t *)"\6\0\0\0\6\0\0",
                                     .headers = word,
                                     .for_one_group = true,
                                     .has_origin = true,
                                     .origin.queue = word,
                                     .has_trailer = true,
                                     .trailer = {.count = 1, .duplicates = word}};
    struct buffer bytes = {0};
    message_write(&message, buffer_extend(&bytes, message_size(&message)));
    piece_seed(MESSAGE, buffer_slice(&bytes));
    buffer_free(&bytes);
}

static void seed_ring(void)
{
    const struct snapshot_member members[] = {{"a", "z", 1, 1, true}, {"b", "", 2, 2, false}};
    struct snapshot_plan plan = {.epoch = 1,
                                 .seed = 2,
                                 .activated_at_ms = 3,
                                 .shards = 4,
                                 .vnodes = 2,
                                 .replicas = 2,
                                 .member_count = COUNT_OF(members),
                                 .members = members};
    const char *error = NULL;
    struct snapshot *ring = memory_must(snapshot_build(&plan, &error));
    struct piece contents;
    INVARIANT(piece_next(&(struct slice){ring->encoded.data, ring->encoded.size}, &contents));
    piece_seed(RING, contents.bytes);
    snapshot_free(ring);
}

void fuzz_seeds(void)
{
    seed_block_and_record();
    seed_message();
    seed_ring();
}

void fuzz_one(struct slice input)
{
    static void (*const readers[])(struct slice) = {
        [BLOCK] = read_block, [RECORD] = read_record, [MESSAGE] = read_message, [RING] = read_ring};
    struct piece piece;
    if (piece_next(&input, &piece) && piece.number >= BLOCK && piece.number <= RING)
        readers[piece.number](piece.bytes);
}
