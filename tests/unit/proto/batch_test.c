/* Columns are cut into the right messages, and a batch that is inconsistent or too large is
 * refused before anything reads it. */
#include "proto/batch.h"

#include "base/memory.h"
#include "proto/limits.h"
#include "tests/unit/suite.h"

#define COLUMN(text) ((ProtobufCBinaryData){sizeof(text) - 1, (uint8_t *)(text)})

/* Three messages that use every column. */
struct sample {
    Wire__Batch batch;
    uint32_t body_sizes[3], key_sizes[3], dedup_id_sizes[3], delays_ms[3];
    uint32_t header_counts[3], header_sizes[6], body_gaps[3];
    ProtobufCBinaryData body_parts[3];
};

static void sample_fill(struct sample *sample)
{
    *sample = (struct sample){.batch = WIRE__BATCH__INIT,
                              .body_sizes = {3, 0, 5},
                              .key_sizes = {0, 2, 1},
                              .dedup_id_sizes = {1, 0, 2},
                              .delays_ms = {0, 10, 20},
                              .header_counts = {2, 0, 1},
                              .header_sizes = {1, 1, 2, 0, 1, 3}};
    Wire__Batch *batch = &sample->batch;
    batch->bodies = COLUMN("onethree");
    batch->keys = COLUMN("kkj");
    batch->dedup_ids = COLUMN("dee");
    batch->headers = COLUMN("a1bbc333");
    batch->body_sizes = sample->body_sizes;
    batch->key_sizes = sample->key_sizes;
    batch->dedup_id_sizes = sample->dedup_id_sizes;
    batch->delays_ms = sample->delays_ms;
    batch->header_counts = sample->header_counts;
    batch->header_sizes = sample->header_sizes;
    batch->n_body_sizes = batch->n_key_sizes = batch->n_dedup_id_sizes = 3;
    batch->n_delays_ms = batch->n_header_counts = 3;
    batch->n_header_sizes = 6;
}

static struct batch_row expect_row(struct batch_cursor *cursor, const char *body, const char *key,
                                   const char *dedup_id, const char *headers)
{
    struct batch_row row;
    ck_assert(batch_next(cursor, &row));
    ck_assert(slice_equal(row.body, slice_of_text(body)));
    ck_assert(slice_equal(row.key, slice_of_text(key)));
    ck_assert(slice_equal(row.dedup_id, slice_of_text(dedup_id)));
    ck_assert(slice_equal(row.headers, slice_of_text(headers)));
    return row;
}

static Wire__Status status_of(const Wire__Batch *batch)
{
    const char *error = NULL;
    Wire__Status status = batch_check(batch, &error);
    ck_assert_int_eq(error == NULL, status == WIRE__STATUS__OK);
    return status;
}

START_TEST(each_message_gets_its_own_piece_of_every_column)
{
    struct sample sample;
    sample_fill(&sample);
    ck_assert_int_eq(status_of(&sample.batch), WIRE__STATUS__OK);
    ck_assert_uint_eq(batch_bytes(&sample.batch), 8 + 3 + 3 + 8);
    struct batch_cursor cursor = {.batch = &sample.batch};
    ck_assert_uint_eq(expect_row(&cursor, "one", "", "d", "a1bb").header_count, 2);
    ck_assert_uint_eq(expect_row(&cursor, "", "kk", "", "").delay_ms, 10);
    struct batch_row last = expect_row(&cursor, "three", "j", "ee", "c333");
    ck_assert_ptr_eq(last.header_sizes, &sample.header_sizes[4]);
    ck_assert(!batch_next(&cursor, &last));
}

START_TEST(columns_that_disagree_are_refused)
{
    struct sample sample;
    Wire__Batch *batch = &sample.batch;
    size_t *const lengths[] = {&batch->bodies.len,       &batch->keys.len,
                               &batch->dedup_ids.len,    &batch->headers.len,
                               &batch->n_body_sizes,     &batch->n_key_sizes,
                               &batch->n_header_sizes,   &batch->n_delays_ms,
                               &batch->n_dedup_id_sizes, &batch->n_header_counts};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        sample_fill(&sample);
        --*lengths[i];
        ck_assert_msg(status_of(batch) == WIRE__STATUS__INVALID, "length %zu", i);
    }
}

static void sample_fill_in_parts(struct sample *sample)
{
    sample_fill(sample);
    sample->body_parts[0] = COLUMN("one");
    sample->body_parts[1] = COLUMN("..three");
    sample->body_gaps[2] = 2;
    sample->batch.bodies.len = 0;
    sample->batch.body_parts = sample->body_parts;
    sample->batch.body_gaps = sample->body_gaps;
    sample->batch.n_body_parts = 2;
    sample->batch.n_body_gaps = 3;
}

START_TEST(an_answer_may_have_its_bodies_in_parts_but_an_enqueue_may_not)
{
    struct sample sample;
    sample_fill_in_parts(&sample);
    ck_assert(batch_well_formed(&sample.batch));
    ck_assert_uint_eq(batch_bytes(&sample.batch), 8 + 3 + 3 + 8);
    struct batch_cursor cursor = {.batch = &sample.batch};
    expect_row(&cursor, "one", "", "d", "a1bb");
    expect_row(&cursor, "", "kk", "", "");
    expect_row(&cursor, "three", "j", "ee", "c333");
    ck_assert_int_eq(status_of(&sample.batch), WIRE__STATUS__INVALID);
}

START_TEST(parts_that_disagree_with_the_sizes_are_malformed)
{
    struct sample sample;
    Wire__Batch *batch = &sample.batch;
    size_t *const lengths[] = {&sample.body_parts[0].len, &sample.body_parts[1].len,
                               &batch->n_body_parts, &batch->n_body_gaps, &batch->bodies.len};
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        sample_fill_in_parts(&sample);
        *lengths[i / 2] += i % 2 ? 1 : SIZE_MAX;
        ck_assert_msg(!batch_well_formed(batch), "change %zu", i);
    }
    sample_fill_in_parts(&sample);
    sample.body_gaps[0] = UINT32_MAX;
    sample.body_sizes[0]++;
    ck_assert(!batch_well_formed(batch));
}

START_TEST(sizes_that_agree_only_by_overflowing_are_refused)
{
    struct sample sample;
    uint32_t *const columns[] = {sample.body_sizes, sample.key_sizes, sample.dedup_id_sizes,
                                 sample.header_counts, sample.header_sizes};
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        sample_fill(&sample);
        columns[i][0] += 1U << 31;
        columns[i][1] += 1U << 31;
        ck_assert_msg(!batch_well_formed(&sample.batch), "column %zu", i);
    }
}

static Wire__Status status_of_bodies(size_t count, uint32_t size, uint32_t last_size)
{
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.n_body_sizes = count;
    batch.body_sizes = memory_zeroed(count, sizeof(uint32_t));
    for (size_t i = 0; i < count; i++)
        batch.bodies.len += batch.body_sizes[i] = i + 1 < count ? size : last_size;
    batch.bodies.data = memory_zeroed(batch.bodies.len, 1);
    Wire__Status status = status_of(&batch);
    free(batch.bodies.data);
    free(batch.body_sizes);
    return status;
}

START_TEST(a_batch_may_reach_each_limit_but_not_pass_it)
{
    const uint32_t most = LIMIT_MESSAGE_BYTES;
    ck_assert_int_eq(status_of_bodies(0, 0, 0), WIRE__STATUS__INVALID);
    ck_assert_int_eq(status_of_bodies(16, most, most), WIRE__STATUS__OK);
    ck_assert_int_eq(status_of_bodies(17, most, 1), WIRE__STATUS__TOO_LARGE);
    ck_assert_int_eq(status_of_bodies(2, 1, most + 1), WIRE__STATUS__TOO_LARGE);
    ck_assert_int_eq(status_of_bodies(2, most + 1, 1), WIRE__STATUS__TOO_LARGE);
    ck_assert_int_eq(status_of_bodies(LIMIT_BATCH_MESSAGES, 0, 0), WIRE__STATUS__OK);
    ck_assert_int_eq(status_of_bodies(LIMIT_BATCH_MESSAGES + 1, 0, 0), WIRE__STATUS__TOO_LARGE);
}

static void expect_refusal(const struct batch_row *row, const char *cause)
{
    const char *error = "";
    ck_assert_int_ne(batch_row_check(row, &error), WIRE__STATUS__OK);
    ck_assert_msg(strstr(error, cause), "%s", error);
}

START_TEST(a_message_past_a_limit_is_told_which)
{
    static const uint8_t zeros[LIMIT_KEY_CHARACTERS + 1];
    const struct batch_row fullest = {.body.size = LIMIT_MESSAGE_BYTES - 100,
                                      .headers.size = 100,
                                      .header_count = LIMIT_HEADERS,
                                      .key = {zeros, LIMIT_KEY_CHARACTERS},
                                      .dedup_id = {zeros, LIMIT_KEY_CHARACTERS},
                                      .delay_ms = LIMIT_DELAY_MS};
    const char *error = NULL;
    ck_assert_int_eq(batch_row_check(&fullest, &error), WIRE__STATUS__OK);

    struct batch_row rows[] = {fullest, fullest, fullest, fullest, fullest};
    rows[0].headers.size++;
    expect_refusal(&rows[0], "1 MiB");
    rows[1].header_count++;
    expect_refusal(&rows[1], "64 headers");
    rows[2].key.size++;
    expect_refusal(&rows[2], "a key");
    rows[3].dedup_id.size++;
    expect_refusal(&rows[3], "a dedup id");
    rows[4].delay_ms++;
    expect_refusal(&rows[4], "a year");
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, each_message_gets_its_own_piece_of_every_column);
    tcase_add_test(tests, columns_that_disagree_are_refused);
    tcase_add_test(tests, an_answer_may_have_its_bodies_in_parts_but_an_enqueue_may_not);
    tcase_add_test(tests, parts_that_disagree_with_the_sizes_are_malformed);
    tcase_add_test(tests, sizes_that_agree_only_by_overflowing_are_refused);
    tcase_add_test(tests, a_batch_may_reach_each_limit_but_not_pass_it);
    tcase_add_test(tests, a_message_past_a_limit_is_told_which);
}
