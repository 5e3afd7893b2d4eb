/* What counts as a name or a key, and where a key goes. */
#include "proto/limits.h"

#include "tests/unit/suite.h"

#include <ctype.h>
#include <string.h>

START_TEST(a_name_is_1_to_80_of_the_allowed_characters)
{
    uint8_t name[81];
    memset(name, 'q', sizeof(name));
    ck_assert(!name_valid(name, 0));
    ck_assert(name_valid(name, 1));
    ck_assert(name_valid(name, 80));
    ck_assert(!name_valid(name, 81));
    for (int byte = 0; byte < 256; byte++) {
        name[79] = (uint8_t)byte;
        bool allowed = isalnum(byte) || byte == '_' || byte == '.' || byte == '-';
        ck_assert_msg(name_valid(name, 80) == allowed, "byte %d", byte);
    }
}

START_TEST(a_key_is_measured_in_characters)
{
    static const char *const characters[] = {"k", "é", "€", "😀"};
    size_t width = strlen(characters[_i]);
    uint8_t key[129 * 4];
    for (size_t i = 0; i < 129; i++)
        memcpy(key + i * width, characters[_i], width);
    ck_assert(key_valid(NULL, 0));
    ck_assert(key_valid(key, 128 * width));
    ck_assert(!key_valid(key, 129 * width));
}

START_TEST(a_key_that_is_not_text_is_still_bounded)
{
    uint8_t key[LIMIT_KEY_BYTES + 1];
    memset(key, 0x80, sizeof(key));
    ck_assert(key_valid(key, LIMIT_KEY_BYTES));
    ck_assert(!key_valid(key, LIMIT_KEY_BYTES + 1));
}

START_TEST(a_keys_partition_is_its_standard_crc32_modulo)
{
    const uint32_t check_value = 0xcbf43926;
    for (uint32_t partitions = 1; partitions <= LIMIT_PARTITIONS; partitions++)
        ck_assert_uint_eq(key_partition((const uint8_t *)"123456789", 9, partitions),
                          check_value % partitions);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_name_is_1_to_80_of_the_allowed_characters);
    tcase_add_loop_test(tests, a_key_is_measured_in_characters, 0, 4);
    tcase_add_test(tests, a_key_that_is_not_text_is_still_bounded);
    tcase_add_test(tests, a_keys_partition_is_its_standard_crc32_modulo);
}
