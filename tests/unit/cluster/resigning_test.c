/* An owner that cannot read a partition leaves it to a node that can. The stores of some nodes are
 * given journal entries of a later format, as if only the other nodes knew that format. */
#include "base/bytes.h"
#include "proto/binary.h"
#include "tests/fuzz/rig.h"
#include "tests/unit/suite.h"

enum {
    NODES = 3,
    ALL_NODES = (1 << NODES) - 1,
    JOURNAL_ENTRY_START = 0x1a,
};

#define BODY "the only message"
#define REQUEST(OP, field, value)                                         \
    ((Wire__Request){PROTOBUF_C_MESSAGE_INIT(&wire__request__descriptor), \
                     .op_case = WIRE__REQUEST__OP_##OP, .field = (value)})

struct newer_stores {
    unsigned which; /* a bit for each */
    int store;      /* the one whose entries are passing; each begins with the message */
    struct buffer entry;
};

static struct slice raise_format(void *context, struct slice bytes)
{
    static const uint8_t format_99[] = {0x20, 99};
    struct newer_stores *stores = context;
    stores->store += memmem(bytes.data, bytes.size, BODY, strlen(BODY)) != NULL;
    if (bytes.data[0] != JOURNAL_ENTRY_START || !(stores->which >> stores->store & 1))
        return bytes;
    stores->entry.size = 0;
    buffer_append(&stores->entry, bytes.data, bytes.size);
    buffer_append(&stores->entry, format_99, sizeof(format_99));
    return buffer_slice(&stores->entry);
}

static uint64_t term_of(struct fuzz_rig *rig)
{
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of(slice_of_text("q"));
    const struct client_result *result = rig_call(rig, NULL, REQUEST(LOOKUP, lookup, &lookup));
    ck_assert_int_eq(result->status, SHARDQ_OK);
    return result->answers->response->queue->routes[0]->term;
}

START_TEST(a_partition_comes_to_rest_on_a_node_that_can_read_it_if_there_is_one)
{
    struct newer_stores stores = {.which = (unsigned)_i, .store = -1};
    struct fuzz_rig *rig = rig_create(NODES, (struct tap){CHANNEL_ENTRIES, &stores, raise_format});
    rig_wait(rig, 2000);
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.bodies = binary_of(slice_of_text(BODY));
    batch.body_sizes = &(uint32_t){sizeof(BODY) - 1};
    batch.n_body_sizes = 1;
    ck_assert_int_eq(rig_call(rig, "q", REQUEST(ENQUEUE, enqueue, &batch))->status, SHARDQ_OK);
    rig_wait(rig, 1000);

    rig_restart(rig);
    rig_wait(rig, 5000);
    uint64_t term = term_of(rig);
    rig_wait(rig, 5000);
    ck_assert_uint_eq(term_of(rig), term);

    Wire__Peek peek = WIRE__PEEK__INIT;
    const struct client_result *result = rig_call(rig, "q", REQUEST(PEEK, peek, &peek));
    if (stores.which == ALL_NODES)
        ck_assert_msg(strstr(result->error, "has format 99"), "%s", result->error);
    else
        ck_assert_msg(result->status == SHARDQ_OK, "%s", result->error);
    rig_destroy(rig);
    buffer_free(&stores.entry);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, a_partition_comes_to_rest_on_a_node_that_can_read_it_if_there_is_one,
                        1, ALL_NODES + 1);
}
