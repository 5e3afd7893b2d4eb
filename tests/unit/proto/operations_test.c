#include "proto/operations.h"
#include "tests/unit/suite.h"

START_TEST(every_operation_of_the_schema_has_a_row)
{
    size_t operations = 0;
    for (unsigned i = 0; i < wire__request__descriptor.n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &wire__request__descriptor.fields[i];
        if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
            continue;
        const struct operation *operation = operation_of(field->id);
        ck_assert_msg(operation->scope != SCOPE_UNKNOWN, "%s has no row", field->name);
        if (operation->numbered || operation->appends)
            ck_assert_msg(operation->scope == SCOPE_PARTITION && operation->mutates,
                          "%s must change a partition", field->name);
        operations++;
    }
    ck_assert_uint_gt(operations, 0);
}
END_TEST

START_TEST(an_operation_of_a_later_version_is_unknown)
{
    ck_assert_int_eq(operation_of(WIRE__REQUEST__OP__NOT_SET)->scope, SCOPE_UNKNOWN);
    ck_assert_int_eq(operation_of(100000)->scope, SCOPE_UNKNOWN);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, every_operation_of_the_schema_has_a_row);
    tcase_add_test(tests, an_operation_of_a_later_version_is_unknown);
}
