#include "sql/filter.h"

#include <math.h>

#include "support/test.h"

#define DAY_MICROS ((int64_t)86400 * 1000 * 1000)
#define INTEGER(number) ((struct value){.integer = (number)})
#define REAL(number) ((struct value){.real = (number)})
#define TEXT(text) ((struct value){.bytes = bytes_of(text)})
#define NULL_VALUE ((struct value){.is_null = true})

/* A file of one column, in a manifest of its own. */
struct sample {
    struct field field;
    struct partition_spec spec;
    struct data_file file;
    struct column_stats stats;
    struct manifest manifest;
    struct partition_summary summary;
    struct buffer bounds[2];
    struct buffer key;
};

static void sample_free(struct sample *sample)
{
    buffer_free(&sample->bounds[0]);
    buffer_free(&sample->bounds[1]);
    buffer_free(&sample->key);
}

static struct bytes serialize(struct type type, struct value value, struct buffer *out)
{
    if (value.is_null)
        return (struct bytes){0};
    value_serialize(type, value, out);
    return bytes_make(buffer_string(out), out->size);
}

/* Ten values, with no partition. */
static void with_stats(struct sample *sample, enum type_id id, struct value lower,
                       struct value upper, int64_t nulls, int64_t nans)
{
    *sample = (struct sample){.field = {.id = 1, .type.id = id}};
    sample->stats = (struct column_stats){
        .field_id = 1,
        .value_count = 10,
        .null_count = nulls,
        .nan_count = nans,
        .lower = serialize(sample->field.type, lower, &sample->bounds[0]),
        .upper = serialize(sample->field.type, upper, &sample->bounds[1]),
    };
    sample->file = (struct data_file){.stats = &sample->stats, .stats_count = 1};
}

/* The partition of `value`, with no statistics. */
static void with_partition(struct sample *sample, enum type_id id, const char *transform,
                           struct value value)
{
    *sample = (struct sample){.field = {.id = 1, .type.id = id}, .spec.count = 1};
    struct partition_field *field = &sample->spec.fields[0];
    struct error err;
    assert_ok(transform_parse(transform, &field->transform, &err), &err);
    field->source_id = 1;
    field->source_type = sample->field.type;
    field->type = transform_result_type(field->transform, field->source_type);
    struct value partition = transform_apply(field->transform, field->source_type, value);
    partition_key_make(&sample->spec, &partition, &sample->key);
    sample->file.partition = buffer_bytes(&sample->key);
    struct bytes bound = serialize(field->type, partition, &sample->bounds[0]);
    sample->summary = (struct partition_summary){partition.is_null, false, bound, bound};
    sample->manifest = (struct manifest){.summaries = &sample->summary, .summary_count = 1};
}

static bool matches(const struct sample *sample, enum filter_kind kind, struct value value)
{
    struct filter filter = {.kind = kind, .field = &sample->field, .value = value};
    bool file_matches = filter_may_match_file(&filter, &sample->spec, &sample->file);
    assert_int_equal(filter_may_match_manifest(&filter, &sample->spec, &sample->manifest),
                     file_matches || sample->spec.count == 0);
    return file_matches;
}

static void test_bounds(void **state)
{
    (void)state;
    static const struct {
        enum filter_kind kind;
        const char *answers; /* for 9, 10, 20 and 21 */
    } cases[] = {{FILTER_EQUAL, "0110"},   {FILTER_NOT_EQUAL, "1111"}, {FILTER_BELOW, "0011"},
                 {FILTER_AT_MOST, "0111"}, {FILTER_ABOVE, "1100"},     {FILTER_AT_LEAST, "1110"},
                 {FILTER_IS_NULL, "0000"}, {FILTER_NOT_NULL, "1111"}};
    static const int64_t probes[] = {9, 10, 20, 21};
    struct sample sample;
    with_stats(&sample, TYPE_LONG, INTEGER(10), INTEGER(20), 0, -1);
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        for (size_t j = 0; j < ARRAY_COUNT(probes); j++)
            assert_int_equal(matches(&sample, cases[i].kind, INTEGER(probes[j])),
                             cases[i].answers[j] == '1');
    sample_free(&sample);
}

static void test_nulls_and_unknowns(void **state)
{
    (void)state;
    struct sample sample;
    with_stats(&sample, TYPE_LONG, NULL_VALUE, NULL_VALUE, 10, -1);
    assert_true(matches(&sample, FILTER_IS_NULL, NULL_VALUE));
    assert_false(matches(&sample, FILTER_NOT_NULL, NULL_VALUE));
    assert_false(matches(&sample, FILTER_NOT_EQUAL, INTEGER(1)));
    sample.stats.null_count = -1;
    for (enum filter_kind kind = FILTER_IS_NULL; kind <= FILTER_AT_LEAST; kind++)
        assert_true(matches(&sample, kind, INTEGER(1)));
    sample_free(&sample);
}

static void test_nan_is_above_all_and_zeros_are_equal(void **state)
{
    (void)state;
    struct sample sample;
    with_stats(&sample, TYPE_DOUBLE, REAL(-0.0), REAL(-0.0), 0, 0);
    assert_true(matches(&sample, FILTER_EQUAL, REAL(0.0)));
    assert_false(matches(&sample, FILTER_NOT_EQUAL, REAL(0.0)));
    assert_false(matches(&sample, FILTER_ABOVE, REAL(5)));
    sample.stats.nan_count = -1;
    assert_true(matches(&sample, FILTER_ABOVE, REAL(INFINITY)));
    assert_true(matches(&sample, FILTER_NOT_EQUAL, REAL(0.0)));
    assert_false(matches(&sample, FILTER_EQUAL, REAL(5)));
    sample.stats.nan_count = 10;
    assert_false(matches(&sample, FILTER_BELOW, REAL(5)));
    assert_true(matches(&sample, FILTER_NOT_NULL, NULL_VALUE));
    sample_free(&sample);
}

static void test_prefix(void **state)
{
    (void)state;
    struct sample sample;
    with_stats(&sample, TYPE_STRING, TEXT("bcd"), TEXT("d"), 0, -1);
    assert_true(matches(&sample, FILTER_STARTS_WITH, TEXT("b")));
    assert_true(matches(&sample, FILTER_STARTS_WITH, TEXT("d")));
    assert_false(matches(&sample, FILTER_STARTS_WITH, TEXT("bb")));
    assert_false(matches(&sample, FILTER_STARTS_WITH, TEXT("da")));
    sample_free(&sample);

    with_partition(&sample, TYPE_STRING, "truncate[2]", TEXT("éàx"));
    assert_true(matches(&sample, FILTER_STARTS_WITH, TEXT("é")));
    assert_true(matches(&sample, FILTER_STARTS_WITH, TEXT("éàz")));
    assert_false(matches(&sample, FILTER_STARTS_WITH, TEXT("éa")));
    sample_free(&sample);
}

static void test_a_day_ends_at_midnight(void **state)
{
    (void)state;
    struct sample sample;
    with_partition(&sample, TYPE_TIMESTAMPTZ, "day", INTEGER(-1));
    assert_false(matches(&sample, FILTER_BELOW, INTEGER(-DAY_MICROS)));
    assert_true(matches(&sample, FILTER_AT_MOST, INTEGER(-DAY_MICROS)));
    assert_true(matches(&sample, FILTER_ABOVE, INTEGER(-2)));
    assert_false(matches(&sample, FILTER_ABOVE, INTEGER(-1)));
    assert_false(matches(&sample, FILTER_IS_NULL, NULL_VALUE));
    sample_free(&sample);
}

static bool holds(enum filter_kind kind, struct value row, int64_t constant)
{
    if (row.is_null || kind == FILTER_IS_NULL)
        return row.is_null && kind == FILTER_IS_NULL;
    bool truths[] = {
        [FILTER_NOT_NULL] = true,
        [FILTER_EQUAL] = row.integer == constant,
        [FILTER_NOT_EQUAL] = row.integer != constant,
        [FILTER_BELOW] = row.integer<
            constant, [FILTER_AT_MOST] = row.integer <= constant, [FILTER_ABOVE] = row.integer>
                             constant,
        [FILTER_AT_LEAST] = row.integer >= constant};
    return truths[kind];
}

/* Near zero, or near either end, where truncate wraps around. */
static int64_t pick(uint64_t *seed, int64_t max, int64_t step)
{
    int64_t offset = (int64_t)(test_random(seed) % 25);
    int64_t picks[] = {max - offset, -max - 1 + offset, (offset - 12) * step,
                       (offset - 12) * step - 1};
    return picks[test_random(seed) % ARRAY_COUNT(picks)];
}

static void test_no_transform_hides_a_matching_row(void **state)
{
    (void)state;
    static const struct {
        enum type_id type;
        const char *transform;
        int64_t row_max, constant_max, step;
    } cases[] = {
        {TYPE_INT, "identity", INT32_MAX, INT32_MAX, 1},
        {TYPE_INT, "truncate[10]", INT32_MAX, INT32_MAX, 5},
        {TYPE_LONG, "truncate[7]", INT64_MAX, INT64_MAX, 1},
        {TYPE_LONG, "bucket[4]", INT64_MAX, INT64_MAX, 1},
        {TYPE_DATE, "year", 3000000, INT32_MAX, 365},
        {TYPE_DATE, "month", 3000000, INT32_MAX, 31},
        {TYPE_TIMESTAMP, "day", 3000000 * DAY_MICROS, INT64_MAX, DAY_MICROS / 2},
        {TYPE_TIMESTAMPTZ, "hour", 3000000 * DAY_MICROS, INT64_MAX, DAY_MICROS / 48},
    };
    uint64_t seed = 1;
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        unsigned ruled_out = 0;
        for (unsigned round = 0; round < 5000; round++) {
            struct value row = INTEGER(pick(&seed, cases[i].row_max, cases[i].step));
            row.is_null = round % 16 == 0;
            int64_t constant = pick(&seed, cases[i].constant_max, cases[i].step);
            struct sample sample;
            with_partition(&sample, cases[i].type, cases[i].transform, row);
            for (enum filter_kind kind = FILTER_IS_NULL; kind <= FILTER_AT_LEAST; kind++) {
                bool may_match = matches(&sample, kind, INTEGER(constant));
                assert_true(may_match || !holds(kind, row, constant));
                ruled_out += !may_match && !row.is_null && kind != FILTER_IS_NULL;
            }
            sample_free(&sample);
        }
        assert_true(ruled_out > 2000);
    }
}

static void test_groups(void **state)
{
    (void)state;
    struct sample sample;
    with_stats(&sample, TYPE_INT, INTEGER(1), INTEGER(1), 0, -1);
    struct arena arena = {0};
    for (enum filter_kind kind = FILTER_AND; kind <= FILTER_OR; kind++) {
        struct filter *group = filter_group(&arena, kind);
        assert_int_equal(filter_may_match_file(group, &sample.spec, &sample.file),
                         kind == FILTER_AND);
        filter_add(group, filter_new(&arena, FILTER_EQUAL, &sample.field, INTEGER(1)));
        assert_true(filter_may_match_file(group, &sample.spec, &sample.file));
        filter_add(group, filter_new(&arena, FILTER_EQUAL, &sample.field, INTEGER(2)));
        assert_int_equal(filter_may_match_file(group, &sample.spec, &sample.file),
                         kind == FILTER_OR);
    }
    arena_free(&arena);
    sample_free(&sample);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bounds),
        cmocka_unit_test(test_nulls_and_unknowns),
        cmocka_unit_test(test_nan_is_above_all_and_zeros_are_equal),
        cmocka_unit_test(test_prefix),
        cmocka_unit_test(test_a_day_ends_at_midnight),
        cmocka_unit_test(test_no_transform_hides_a_matching_row),
        cmocka_unit_test(test_groups),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
