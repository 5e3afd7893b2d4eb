/* The broker's promises, one request at a time, on a store in memory. */
#include "broker/broker.h"
#include "broker/keys.h"
#include "broker/record.h"
#include "proto/binary.h"
#include "tests/sim/memory_store.h"
#include "tests/unit/suite.h"

#define OP(name) WIRE__BROKER_REQUEST__OP__##name
#define EXPECT(reply, name) ck_assert_int_eq((reply)->result, WIRE__BROKER_REPLY__RESULT__##name)

enum {
    STORE_ID = 77,
    PARTITION = 0x500,
    ROUND = 8, /* entries in each round here; a share is a mask of them */
    ALL = 0xff,
    LARGE_ENTRY_BYTES = 256,
};

static struct memory_store *store;
static struct arena replies;
static size_t entry_bytes;

static void set_up(void)
{
    entry_bytes = 1;
    store = memory_store_create();
    ck_assert(broker_format(&store->txn, STORE_ID));
}

static void tear_down(void)
{
    memory_store_destroy(store);
    arena_free(&replies);
}

static Wire__BrokerRequest request_for(Wire__BrokerRequest__Op op, uint64_t term, uint64_t epoch)
{
    Wire__BrokerRequest request = WIRE__BROKER_REQUEST__INIT;
    request.op = op;
    request.store_id = STORE_ID;
    request.partition = PARTITION;
    request.term = term;
    request.epoch = epoch;
    request.budget_bytes = 1 << 20;
    return request;
}

/* The request borrows `bounds`. */
static Wire__BrokerRequest trim_within(uint64_t bounds[2], uint64_t commit)
{
    Wire__BrokerRequest trim = request_for(OP(TRIM), 1, 1);
    trim.commit = commit;
    trim.n_bounds = 2;
    trim.bounds = bounds;
    return trim;
}

static const Wire__BrokerReply *run(Wire__BrokerRequest request)
{
    struct broker_job *job = NEW(struct broker_job);
    job->writes = request.op <= OP(DROP);
    job->request = &request;
    broker_run(job, &store->txn);
    const Wire__PeerFrame *frame =
        arena_decode(&replies, &wire__peer_frame__descriptor, job->reply->data + FRAME_PREFIX_BYTES,
                     job->reply->size - FRAME_PREFIX_BYTES);
    broker_job_free(job);
    return frame->broker_reply;
}

/* A share of the round of term 1 that starts at `first`. */
static const Wire__BrokerReply *append(uint64_t writer_term, uint64_t first, unsigned share)
{
    uint8_t bytes[BLOCK_HEADER_BYTES + ROUND * (ENTRY_HEADER_BYTES + LARGE_ENTRY_BYTES)] = {0};
    struct block block = {
        .log_id = log_id_of(PARTITION, LOG_MESSAGES), .term = 1, .first = first, .count = ROUND};
    size_t size = BLOCK_HEADER_BYTES;
    for (uint32_t index = 0; index < ROUND; index++) {
        if (!(share >> index & 1))
            continue;
        block_write_entry_header(bytes + size, index, entry_bytes, true);
        bytes[size + ENTRY_HEADER_BYTES] = (uint8_t)(first + index);
        size += ENTRY_HEADER_BYTES + entry_bytes;
        block.held++;
    }
    block_sign(bytes, size, &block);
    Wire__BrokerRequest request = request_for(OP(APPEND), writer_term, 1);
    request.n_blocks = 1;
    request.blocks = &(ProtobufCBinaryData){size, bytes};
    return run(request);
}

/* On first..last of term 1, in those of eight shards that `shards` has bits for. */
static const Wire__BrokerReply *on_range(Wire__BrokerRequest request, uint64_t first, uint64_t last,
                                         uint8_t shards)
{
    Wire__Selection selection = WIRE__SELECTION__INIT;
    selection.segment_term = 1;
    selection.first = first;
    selection.last = last;
    selection.width = selection.shards = ROUND;
    selection.shard_bits = (ProtobufCBinaryData){1, &shards};
    request.selection = &selection;
    request.commit = last;
    request.verify = true;
    return run(request);
}

static unsigned stored_share(uint64_t first)
{
    const Wire__BrokerReply *reply = on_range(request_for(OP(READ), 99, 1), first, first, ALL);
    struct block block;
    unsigned share = 0;
    if (reply->n_blocks && block_open(binary_slice(reply->blocks[0]), &block))
        for (struct block_entry entry; block_next(&block, &entry);)
            share |= (unsigned)block_entry_intact(&block, &entry) << entry.index;
    return share;
}

static void damage_last_entry(void)
{
    struct memory_item *block = &VECTOR_LAST(&store->items);
    block->value[block->value_size - 1] ^= 1;
}

static struct broker_scrub scrub(void)
{
    struct broker_scrub walk = {0};
    broker_scrub_step(&walk, &store->txn, SIZE_MAX);
    return walk;
}

START_TEST(a_seal_refuses_every_earlier_term)
{
    EXPECT(append(1, 8, ALL), OK);
    const Wire__BrokerReply *sealed = run(request_for(OP(SEAL), 2, 1));
    ck_assert_uint_eq(sealed->logs[LOG_MESSAGES]->n_held, 1);
    ck_assert_uint_eq(sealed->logs[LOG_MESSAGES]->held[0]->first, 8);
    EXPECT(append(1, 16, ALL), SEALED);
    EXPECT(run(request_for(OP(CONFIRM), 1, 1)), SEALED);
    ck_assert_uint_eq(stored_share(16), 0);
}
END_TEST

START_TEST(a_seal_outlives_a_deleted_queue)
{
    EXPECT(append(1, 8, ALL), OK);
    EXPECT(run(request_for(OP(DROP), UINT64_MAX, 0)), OK);
    ck_assert(!key_is_block(
        (struct slice){VECTOR_LAST(&store->items).key, VECTOR_LAST(&store->items).key_size}));
    EXPECT(append(1, 16, ALL), SEALED);
}
END_TEST

START_TEST(another_store_answers_nothing_about_a_log)
{
    Wire__BrokerRequest request = request_for(OP(SEAL), 1, 1);
    request.store_id++;
    const Wire__BrokerReply *reply = run(request);
    EXPECT(reply, WRONG_STORE);
    ck_assert_uint_eq(reply->n_logs, 0);
}
END_TEST

START_TEST(a_write_merges_into_its_round)
{
    EXPECT(append(1, 8, 0x35), OK);
    EXPECT(append(2, 8, 0x83), OK);
    ck_assert_uint_eq(stored_share(8), 0xb7);
}
END_TEST

START_TEST(a_trim_stores_the_commit_point_and_takes_whole_rounds_only)
{
    append(1, 8, ALL);
    append(1, 16, ALL);
    Wire__BrokerRequest trim = trim_within((uint64_t[]){1, 22}, 23);
    EXPECT(run(trim), OK);
    ck_assert_uint_eq(stored_share(8), 0);
    ck_assert_uint_eq(stored_share(16), ALL);
    ck_assert_uint_eq(run(request_for(OP(SEAL), 2, 1))->logs[LOG_MESSAGES]->commit, 23);
}
END_TEST

START_TEST(a_trim_stops_after_as_many_blocks_as_it_allows)
{
    append(1, 8, ALL);
    append(1, 16, ALL);
    Wire__BrokerRequest trim = trim_within((uint64_t[]){1, 23}, 23);
    trim.most_deletes = 1;
    ck_assert(run(trim)->more);
    ck_assert_uint_eq(stored_share(16), ALL);
    ck_assert(!run(trim)->more);
    ck_assert_uint_eq(stored_share(16), 0);
}
END_TEST

static enum store_result ceiling_of_no_block(struct store_txn *txn, struct slice key,
                                             struct store_item *item)
{
    enum store_result result = txn->ceiling_key(txn, key, item);
    ck_assert(result != STORE_OK || !key_is_block(item->key));
    return result;
}

/* A new owner repeats thousands, and the writer would wait for the disk at each. */
START_TEST(a_trim_that_is_repeated_reads_no_block)
{
    for (uint64_t first = 8; first <= 24; first += ROUND)
        append(1, first, ALL);
    Wire__BrokerRequest trim = trim_within((uint64_t[]){16, 23}, 31);
    EXPECT(run(trim), OK);
    ck_assert_uint_eq(stored_share(16), 0);
    store->txn.ceiling = ceiling_of_no_block;
    EXPECT(run(trim), OK);
}
END_TEST

/* The key of the block of 16 is damaged, so that a search for it ends at the next block. */
static enum store_result ceiling_past_16(struct store_txn *txn, struct slice key,
                                         struct store_item *item)
{
    struct store_key after = block_key((struct block_place){log_id_of(PARTITION, 0), 1, 17});
    bool misled = key_is_block(key) && key_place(key).first == 16;
    return txn->ceiling_key(txn, misled ? key_slice(&after) : key, item);
}

START_TEST(a_trim_that_damage_misleads_deletes_no_other_block)
{
    for (uint64_t first = 8; first <= 24; first += ROUND)
        append(1, first, ALL);
    VECTOR_LAST(&store->items).value[0] ^= 1; /* so that its end would not save it */
    size_t items = store->items.count;
    Wire__BrokerRequest trim = trim_within((uint64_t[]){16, 23}, 31);
    store->txn.ceiling = ceiling_past_16;
    EXPECT(run(trim), FAILED);
    ck_assert_uint_eq(store->items.count, items);
}
END_TEST

START_TEST(no_flipped_bit_in_a_record_makes_a_held_round_look_never_had)
{
    append(1, 8, ALL);
    for (size_t bit = 0; bit < 8 * (RECORD_KEY_BYTES + store->items.items[1].value_size); bit++) {
        struct memory_item *record = &store->items.items[1];
        size_t at = bit / 8;
        uint8_t *byte =
            at < RECORD_KEY_BYTES ? record->key + at : record->value + at - RECORD_KEY_BYTES;
        *byte ^= (uint8_t)(1 << bit % 8);
        EXPECT(run(request_for(OP(SEAL), 2, 1)), FAILED);
        ck_assert(scrub().store_damaged);
        *byte ^= (uint8_t)(1 << bit % 8);
    }
    ck_assert(!scrub().store_damaged);
}
END_TEST

START_TEST(a_scrub_finds_every_flipped_bit_in_a_key_whatever_its_steps)
{
    for (uint64_t round = 1; round <= 12; round++)
        append(1, round * ROUND, ALL);
    VECTOR_EACH (item, &store->items) {
        for (size_t bit = 0; bit < 8 * item->key_size; bit++) {
            item->key[bit / 8] ^= (uint8_t)(1 << bit % 8);
            struct broker_scrub stepwise = {0};
            while (!stepwise.finished)
                broker_scrub_step(&stepwise, &store->txn, 1);
            ck_assert(stepwise.store_damaged && scrub().store_damaged);
            item->key[bit / 8] ^= (uint8_t)(1 << bit % 8);
        }
    }
    ck_assert(!scrub().store_damaged);
}
END_TEST

START_TEST(a_scrub_finds_sound_blocks_that_are_out_of_order_whatever_its_steps)
{
    for (uint64_t round = 1; round <= 12; round++)
        append(1, round * ROUND, ALL);
    struct memory_item *items = store->items.items;
    for (size_t a = 2; a < store->items.count; a++) {
        for (size_t b = a + 1; b < store->items.count; b++) {
            struct memory_item sound[] = {items[a], items[b]};
            items[a] = sound[1];
            items[b] = sound[0];
            struct broker_scrub stepwise = {0};
            while (!stepwise.finished)
                broker_scrub_step(&stepwise, &store->txn, 1);
            ck_assert_msg(stepwise.store_damaged, "items %zu and %zu", a, b);
            items[a] = sound[0];
            items[b] = sound[1];
        }
    }
}
END_TEST

START_TEST(a_trim_takes_a_block_whose_header_is_damaged)
{
    append(1, 8, ALL);
    VECTOR_LAST(&store->items).value[0] ^= 1;
    Wire__BrokerRequest trim = trim_within((uint64_t[]){1, 15}, 15);
    EXPECT(run(trim), OK);
    ck_assert(!scrub().block_damaged);
}
END_TEST

START_TEST(a_trim_takes_what_a_takeover_cut_and_nothing_before_it)
{
    append(1, 8, ALL);
    append(1, 16, ALL);
    Wire__BrokerRequest trim = request_for(OP(TRIM), 2, 1);
    trim.commit = 15;
    trim.n_segment_starts = 4;
    trim.segment_starts = (uint64_t[]){1, 1, 2, 16};
    EXPECT(run(trim), OK);
    ck_assert_uint_eq(stored_share(8), ALL);
    ck_assert_uint_eq(stored_share(16), 0);
}
END_TEST

START_TEST(a_part_of_a_round_cannot_hide_damage_above_the_commit_point)
{
    append(1, 8, 0xf0);
    damage_last_entry();
    EXPECT(append(2, 8, 0x01), FAILED);
    EXPECT(append(2, 8, ALL), OK);
    ck_assert_uint_eq(stored_share(8), ALL);
}
END_TEST

START_TEST(a_late_delete_cannot_hit_a_shard_that_has_come_back)
{
    append(1, 8, ALL);
    EXPECT(on_range(request_for(OP(AUDIT), 1, 3), 8, 15, ALL), FAILED);
    EXPECT(run(request_for(OP(TRIM), 1, 3)), OK);
    ck_assert_uint_eq(on_range(request_for(OP(AUDIT), 1, 3), 8, 15, ALL)->n_bounds, 0);
    EXPECT(on_range(request_for(OP(SHED), 1, 2), 8, 15, 0x0f), SEALED);
    ck_assert_uint_eq(stored_share(8), ALL);
    EXPECT(on_range(request_for(OP(SHED), 1, 3), 8, 15, 0x0f), OK);
    ck_assert_uint_eq(stored_share(8), 0x0f);
}
END_TEST

/* On a cold disk, each large block beyond those would cost a large read of its own. */
START_TEST(an_audit_of_large_blocks_ends_with_those_that_a_store_reads_ahead)
{
    entry_bytes = _i ? LARGE_ENTRY_BYTES : 1;
    uint64_t last = (uint64_t)2 * STORE_ITEMS_AHEAD * ROUND - 1;
    for (uint64_t first = ROUND; first < last; first += ROUND)
        EXPECT(append(1, first, ALL), OK);
    const Wire__BrokerReply *reply = on_range(request_for(OP(AUDIT), 1, 1), ROUND, last, ALL);
    ck_assert_uint_eq(reply->through, _i ? ROUND + STORE_ITEMS_AHEAD * ROUND - 1 : last);
    ck_assert_uint_eq(reply->n_bounds, 0);
}

START_TEST(an_audit_names_what_is_missing_damaged_or_surplus)
{
    append(1, 8, 0x8e);
    append(1, 24, 0x0f);
    damage_last_entry();
    const Wire__BrokerReply *reply = on_range(request_for(OP(AUDIT), 1, 1), 8, 31, 0x0f);
    ck_assert_uint_eq(reply->n_bounds, 4);
    ck_assert_mem_eq(reply->bounds, ((uint64_t[]){8, 8, 16, 31}), 4 * sizeof(uint64_t));
    ck_assert(reply->more);
    ck_assert(scrub().block_damaged);
    ck_assert_uint_eq(scrub().first_seq, 24);
}
END_TEST

START_TEST(a_block_with_a_damaged_header_is_shed_with_its_shards)
{
    append(1, 8, ALL);
    VECTOR_LAST(&store->items).value[0] ^= 1;
    ck_assert(on_range(request_for(OP(AUDIT), 1, 1), 8, 15, 0)->more);
    EXPECT(on_range(request_for(OP(SHED), 1, 1), 8, 15, 0), OK);
    ck_assert(!scrub().block_damaged);
}
END_TEST

START_TEST(a_newer_format_is_told_from_damage)
{
    uint64_t id = 0;
    ck_assert_int_eq(broker_identify(&store->txn, &id), BROKER_KNOWN);
    ck_assert_uint_eq(id, STORE_ID);
    Wire__BrokerRecord head = WIRE__BROKER_RECORD__INIT;
    head.format = STORE_FORMAT + 1;
    record_put(&store->txn, 0, &head);
    ck_assert_int_eq(broker_identify(&store->txn, &id), BROKER_NEWER);
    damage_last_entry();
    ck_assert_int_eq(broker_identify(&store->txn, &id), BROKER_DAMAGED);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_seal_refuses_every_earlier_term);
    tcase_add_test(tests, a_seal_outlives_a_deleted_queue);
    tcase_add_test(tests, another_store_answers_nothing_about_a_log);
    tcase_add_test(tests, a_write_merges_into_its_round);
    tcase_add_test(tests, a_trim_stores_the_commit_point_and_takes_whole_rounds_only);
    tcase_add_test(tests, no_flipped_bit_in_a_record_makes_a_held_round_look_never_had);
    tcase_add_test(tests, a_scrub_finds_every_flipped_bit_in_a_key_whatever_its_steps);
    tcase_add_test(tests, a_scrub_finds_sound_blocks_that_are_out_of_order_whatever_its_steps);
    tcase_add_test(tests, a_trim_takes_a_block_whose_header_is_damaged);
    tcase_add_test(tests, a_trim_that_is_repeated_reads_no_block);
    tcase_add_test(tests, a_trim_that_damage_misleads_deletes_no_other_block);
    tcase_add_test(tests, a_trim_stops_after_as_many_blocks_as_it_allows);
    tcase_add_test(tests, a_trim_takes_what_a_takeover_cut_and_nothing_before_it);
    tcase_add_test(tests, a_part_of_a_round_cannot_hide_damage_above_the_commit_point);
    tcase_add_test(tests, a_late_delete_cannot_hit_a_shard_that_has_come_back);
    tcase_add_loop_test(tests, an_audit_of_large_blocks_ends_with_those_that_a_store_reads_ahead, 0,
                        2);
    tcase_add_test(tests, an_audit_names_what_is_missing_damaged_or_surplus);
    tcase_add_test(tests, a_block_with_a_damaged_header_is_shed_with_its_shards);
    tcase_add_test(tests, a_newer_format_is_told_from_damage);
}
