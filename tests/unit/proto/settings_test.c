#include "proto/settings.h"
#include "tests/unit/suite.h"

enum {
    LAST_FIELD_OF_THE_FIRST_RELEASE = 13
};

static bool type_fits(const struct setting *setting, ProtobufCType type)
{
    if (setting->type == SETTING_SWITCH)
        return type == PROTOBUF_C_TYPE_BOOL;
    if (setting->type == SETTING_QUEUE)
        return type == PROTOBUF_C_TYPE_BYTES;
    return type == PROTOBUF_C_TYPE_UINT32 || type == PROTOBUF_C_TYPE_UINT64;
}

START_TEST(the_table_has_a_row_of_the_right_type_for_every_field_but_the_labels)
{
    size_t rows = 0;
    while (queue_settings[rows].name)
        rows++;
    ck_assert_uint_eq(rows + 2, wire__settings__descriptor.n_fields);
    for (unsigned i = 0; i < wire__settings__descriptor.n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &wire__settings__descriptor.fields[i];
        if (strcmp(field->name, "labels") == 0 || strcmp(field->name, "long_delay_ms") == 0)
            continue;
        const struct setting *setting = setting_named(field->name);
        ck_assert_msg(setting, "%s has no row", field->name);
        ck_assert_msg(type_fits(setting, field->type), "%s has another type", field->name);
        const char *suffix = strrchr(field->name, '_');
        ck_assert_msg((setting->type == SETTING_DURATION) == (suffix && strcmp(suffix, "_ms") == 0),
                      "%s must end in _ms if it is a duration, and only then", field->name);
    }
}
END_TEST

START_TEST(every_limit_admits_the_default_and_has_a_refusal)
{
    for (const struct setting *setting = queue_settings; setting->name; setting++) {
        ck_assert_uint_le(setting->most, setting_capacity(setting));
        ck_assert_uint_ge(setting->initial, setting->least);
        ck_assert_uint_le(setting->initial,
                          setting->most ? setting->most : setting_capacity(setting));
        if (setting->least || setting->most || setting->type == SETTING_QUEUE)
            ck_assert_msg(setting->refusal, "%s has no refusal", setting->name);
    }
}
END_TEST

/* Queues and backups that are older than a setting have 0 for it, and must stay valid. */
START_TEST(a_later_setting_admits_zero)
{
    for (const struct setting *setting = queue_settings; setting->name; setting++)
        if (setting_field_number(setting) > LAST_FIELD_OF_THE_FIRST_RELEASE)
            ck_assert_msg(setting->least == 0, "%s refuses 0", setting->name);
}
END_TEST

START_TEST(setting_a_value_leaves_the_others_alone)
{
    Wire__Settings settings = settings_default();
    setting_set(setting_named("ttl_ms"), &settings, (struct setting_value){.number = 1ULL << 40});
    setting_set(setting_named("unordered"), &settings, (struct setting_value){.number = 1});
    setting_set(setting_named("dead_letter"), &settings,
                (struct setting_value){.text = slice_of_text("dead")});
    ck_assert_uint_eq(settings.ttl_ms, 1ULL << 40);
    ck_assert_uint_eq(setting_get(setting_named("ttl_ms"), &settings).number, 1ULL << 40);
    ck_assert(settings.unordered);
    ck_assert_uint_eq(setting_get(setting_named("dead_letter"), &settings).text.size, 4);
    ck_assert_uint_eq(settings.partitions, 1);
    ck_assert_uint_eq(settings.stripe, 0);
    ck_assert_uint_eq(settings.lease_ms, 30000);
    ck_assert_uint_eq(settings.dedup_window_ms, 300000);
    ck_assert_ptr_null(setting_named("lease"));
}
END_TEST

START_TEST(a_delay_past_32_bits_leaves_a_mark_that_is_no_delay_by_itself)
{
    const struct setting *delay = setting_named("delay_ms");
    Wire__Settings settings = settings_default();
    setting_set(delay, &settings, (struct setting_value){.number = (1ULL << 32) + 5});
    ck_assert_uint_eq(setting_get(delay, &settings).number, (1ULL << 32) + 5);
    ck_assert_uint_eq(settings.delay_ms, UINT32_MAX);
    Wire__Settings sent_back = settings;
    sent_back.long_delay_ms = 0;
    ck_assert_uint_gt(setting_get(delay, &sent_back).number, delay->most);
    setting_set(delay, &settings, (struct setting_value){.number = 5});
    ck_assert(settings.delay_ms == 5 && settings.long_delay_ms == 0);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, the_table_has_a_row_of_the_right_type_for_every_field_but_the_labels);
    tcase_add_test(tests, every_limit_admits_the_default_and_has_a_refusal);
    tcase_add_test(tests, a_later_setting_admits_zero);
    tcase_add_test(tests, setting_a_value_leaves_the_others_alone);
    tcase_add_test(tests, a_delay_past_32_bits_leaves_a_mark_that_is_no_delay_by_itself);
}
