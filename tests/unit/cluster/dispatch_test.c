#include "tests/unit/cluster/fixture.h"

/* Sends an operation with no fields, encoded by hand so that it may be one that does not exist. */
static Wire__Status status_of(struct fixture *fixture, struct node *node, unsigned op)
{
    unsigned tag = op << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    const uint8_t message[] = {(uint8_t)(tag | 0x80), (uint8_t)(tag >> 7), 0};
    node_frame(node, fixture->env.now, 1, (struct slice){message, sizeof(message)}, NULL);
    return ((const Wire__Response *)fixture_last_sent(fixture, &wire__response__descriptor))
        ->status;
}

/* A node that is still starting says UNAVAILABLE to whatever it could answer later. */
START_TEST(every_operation_in_the_table_has_someone_to_answer_it_and_no_other_has)
{
    struct fixture *fixture = fixture_create();
    struct node *node = node_create(&fixture->env.config, &fixture->env.io, fixture->env.now);
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    Wire__Request request = WIRE__REQUEST__INIT;
    request.op_case = WIRE__REQUEST__OP_HELLO;
    request.hello = &hello;
    struct frame *frame = frame_encode(&request.base);
    node_frame(node, fixture->env.now, 1, frame_message(frame), NULL);
    free(frame);

    for (unsigned op = WIRE__REQUEST__OP_HELLO; op < COUNTED_OPS; op++) {
        enum operation_scope scope = operation_of(op)->scope;
        bool served = scope != SCOPE_UNKNOWN && scope != SCOPE_HANDSHAKE;
        ck_assert_msg((status_of(fixture, node, op) != WIRE__STATUS__UNSUPPORTED) == served,
                      "operation %u: see the handlers in cluster/requests/dispatch.c", op);
    }
    node_destroy(node);
    fixture_destroy(fixture);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, every_operation_in_the_table_has_someone_to_answer_it_and_no_other_has);
}
