#include "base/memory.h"
#include "proto/binary.h"
#include "server/monitoring/queue_metrics.h"
#include "tests/unit/suite.h"

static ProtobufCBinaryData name_of(const char *text)
{
    return binary_of(slice_of_text(text));
}

/* How many times `text` is in the metrics of these rows. */
static size_t occurrences(Wire__GroupStats **rows, size_t count, const char *text)
{
    struct exposition page = {0};
    queue_metrics_expose(&page, &(Wire__Stats){.n_groups = count, .groups = rows});
    size_t found = 0;
    for (size_t at = 0; at + strlen(text) <= page.text.size; at++)
        found += page.text.data[at] == (uint8_t)*text &&
                 !memcmp(page.text.data + at, text, strlen(text));
    exposition_free(&page);
    return found;
}

START_TEST(what_groups_share_is_given_once_and_only_where_it_applies)
{
    Wire__GroupStats first = {.queue = name_of("q"),
                              .holds = 1 << WIRE__HOLD__HOLD_RATE,
                              .stored_bytes = 7,
                              .max_bytes = 9};
    Wire__GroupStats second = first;
    Wire__GroupStats other = {.queue = name_of("plain")};
    Wire__GroupStats *rows[] = {&first, &second, &other};
    ck_assert_uint_eq(occurrences(rows, 3, "\nshardq_queue_held{"), 1);
    ck_assert_uint_eq(occurrences(rows, 3, "{queue=\"q\",partition=\"0\",limit=\"rate\"} 1\n"), 1);
    ck_assert_uint_eq(occurrences(rows, 3, "\nshardq_queue_max_bytes{"), 1);
    ck_assert_uint_eq(occurrences(rows, 3, "stored_bytes{queue=\"q\",partition=\"0\"} 7\n"), 1);
}
END_TEST

START_TEST(a_tenants_name_can_neither_end_its_label_nor_pass_for_another)
{
    Wire__TenantState quoted = {.name = name_of("\"}\n"), .enqueued = 11};
    Wire__TenantState lookalike = {.name = name_of("\"}\\x0a"), .enqueued = 12};
    Wire__TenantState *tenants[] = {&quoted, &lookalike};
    Wire__GroupStats *row = &(Wire__GroupStats){.n_tenants = 2, .tenants = tenants};
    ck_assert_uint_eq(occurrences(&row, 1, "tenant=\"\\\"}\\\\x0a\"} 11\n"), 1);
    ck_assert_uint_eq(occurrences(&row, 1, "tenant=\"\\\"}\\\\x5cx0a\"} 12\n"), 1);
}
END_TEST

START_TEST(a_scrape_has_only_the_thousand_busiest_tenants_and_no_quiet_one)
{
    enum {
        PARTITIONS = 1100
    };
    struct {
        Wire__TenantState tenant, *listed;
        Wire__GroupStats row;
    } *parts = memory_zeroed(PARTITIONS, sizeof(*parts));
    Wire__GroupStats *rows[PARTITIONS];
    for (uint32_t i = 0; i < PARTITIONS; i++) {
        parts[i].tenant.enqueued = i;
        parts[i].listed = &parts[i].tenant;
        parts[i].row =
            (Wire__GroupStats){.partition = i, .n_tenants = 1, .tenants = &parts[i].listed};
        rows[i] = &parts[i].row;
    }
    ck_assert_uint_eq(occurrences(rows, 12, "\nshardq_tenant_enqueued"), 2);
    ck_assert_uint_eq(occurrences(rows, PARTITIONS, "\nshardq_tenant_enqueued"), 1000);
    ck_assert_uint_eq(occurrences(rows, PARTITIONS, "tenant=\"\"} 99\n"), 0);
    free(parts);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, what_groups_share_is_given_once_and_only_where_it_applies);
    tcase_add_test(tests, a_tenants_name_can_neither_end_its_label_nor_pass_for_another);
    tcase_add_test(tests, a_scrape_has_only_the_thousand_busiest_tenants_and_no_quiet_one);
}
