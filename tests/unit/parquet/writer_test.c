/* The writer's contract with its caller. tests/integration/test_types.py reads the files. */
#include <math.h>

#include "parquet/fixture.h"
#include "parquet/parquet.h"

#define TOP "\xf4\x8f\xbf\xbf" /* U+10FFFF */
#define X4(text) text text text text
#define X15(text) X4(text) X4(text) X4(text) text text text
#define X16(text) X4(X4(text))

static struct parquet_group *encode(struct parquet_encoder *encoder, struct parquet_options options,
                                    const struct rows *rows, uint32_t first, uint32_t count,
                                    struct buffer *out)
{
    struct parquet_group *group = NULL;
    struct error err;
    size_t start = out->size;
    assert_ok(parquet_encode(encoder, &options, rows, first, count, parquet_buffer_sink(out),
                             &group, &err),
              &err);
    assert_int_equal(parquet_group_row_count(group), count);
    assert_int_equal(parquet_group_size_bytes(group), out->size - start);
    return group;
}

/* The first column's statistics, in a file of two groups that part after the first row. */
static struct column_stats stats_of(struct parquet_encoder *encoder, const struct rows *rows,
                                    bool whole_bounds, struct arena *arena)
{
    struct parquet_options options = {.whole_bounds = whole_bounds};
    struct buffer out = {0};
    struct parquet_placement groups[2] = {0};
    groups[0].group = encode(encoder, options, rows, 0, 1, &out);
    groups[1].group = encode(encoder, options, rows, 1, rows->count - 1, &out);
    size_t count = 0;
    struct column_stats stats = *parquet_stats(rows->schema, groups, 2, arena, &count);
    assert_int_equal(count, 1);
    assert_int_equal(stats.size_bytes, out.size);
    parquet_group_release(groups[0].group);
    parquet_group_release(groups[1].group);
    buffer_free(&out);
    return stats;
}

static void assert_bound(struct bytes bound, const char *expected)
{
    assert_int_equal(bound.data != NULL, expected != NULL);
    assert_true(!expected || bytes_equal(bound, bytes_of(expected)));
}

static void long_bounds_are_cut_and_still_bound(void **state)
{
    static const struct {
        const char *columns, *first, *second, *lower, *upper;
    } cases[] = {
        {"a string", "", X16("é"), "", X16("é")},
        {"a string", X16("é") "!", X16("ü") "!", X16("é"), X15("ü") "ý"},
        {"a string", "a", X16("\x7f") "!", "a", X15("\x7f") "\xc2\x80"},
        {"a string", "a", X16("\xed\x9f\xbf") "!", "a", X15("\xed\x9f\xbf") "\xee\x80\x80"},
        {"a string", "a", "b" X16(X16(TOP)), "a", "c"},
        {"a string", X16(TOP) "!", "a", "a", NULL},
        {"a string", X16(X16(TOP)), "a", "a", NULL},
        {"a binary", X16("é"), "\xfe" X16("\xff"), X4("éé"), "\xff"},
        {"a binary", "\x01", X16("\xff") "!", "\x01", NULL},
        {"a fixed[17]", X16("b") "!", X16("a") "!", X16("a") "!", X16("b") "!"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct rows rows;
        struct column *column = fixture_init(&rows, cases[i].columns);
        column_put(column, rows.count++, (struct value){.bytes = bytes_of(cases[i].first)});
        column_put(column, rows.count++, (struct value){.bytes = bytes_of(cases[i].second)});
        struct arena arena = {0};
        struct column_stats stats = stats_of(*state, &rows, false, &arena);
        assert_bound(stats.lower, cases[i].lower);
        assert_bound(stats.upper, cases[i].upper);

        bool rises = strcmp(cases[i].first, cases[i].second) < 0;
        stats = stats_of(*state, &rows, true, &arena);
        assert_bound(stats.lower, rises ? cases[i].first : cases[i].second);
        assert_bound(stats.upper, rises ? cases[i].second : cases[i].first);
        arena_free(&arena);
        fixture_free(&rows);
    }
}

static void nan_is_counted_and_zeros_keep_their_sign(void **state)
{
    static const double reals[] = {NAN, 0.0, -0.0, -NAN, 0.0, -NAN, -0.0, 0.0};
    struct rows rows;
    struct column *column = fixture_init(&rows, "a double");
    for (; rows.count < ARRAY_COUNT(reals); rows.count++)
        column_put(column, rows.count, (struct value){.real = reals[rows.count]});
    rows.count += 2;
    struct arena arena = {0};
    struct column_stats stats = stats_of(*state, &rows, false, &arena);
    assert_int_equal(stats.value_count, 10);
    assert_int_equal(stats.null_count, 2);
    assert_int_equal(stats.nan_count, 3);
    assert_int_equal(load_le64(stats.lower.data), UINT64_C(1) << 63);
    assert_int_equal(load_le64(stats.upper.data), 0);

    column_truncate(column, 1);
    stats = stats_of(*state, &rows, false, &arena);
    assert_bound(stats.lower, NULL);
    assert_bound(stats.upper, NULL);
    arena_free(&arena);
    fixture_free(&rows);
}

static void fill(struct rows *rows, uint32_t count, uint64_t seed)
{
    struct column *columns = fixture_init(rows, "a long, b string, c list<int>");
    for (; rows->count < count; rows->count++) {
        uint64_t bits = test_random(&seed);
        column_put_i64(&columns[0], rows->count, (int64_t)bits);
        if (bits % 5)
            column_put_bytes(&columns[1], rows->count, bytes_make("abcdefghij", bits % 11));
        column_open_list(&columns[2], rows->count);
        for (uint64_t i = 0; i < bits % 3; i++)
            column_put_i32(columns[2].children, column_add_element(&columns[2]), (int16_t)bits);
    }
}

static void a_group_depends_only_on_its_own_rows(void **state)
{
    enum { FIRST = 777, COUNT = 3000 };
    struct rows rows;
    fill(&rows, 5000, 6);
    uint32_t picks[COUNT];
    for (uint32_t i = 0; i < COUNT; i++)
        picks[i] = FIRST + i;
    struct rows part;
    rows_init(&part, rows.schema);
    rows_gather(&part, &rows, picks, COUNT);
    for (enum parquet_codec codec = PARQUET_ZSTD; codec <= PARQUET_NONE; codec++) {
        struct parquet_options options = {.codec = codec};
        struct buffer from_all = {0};
        struct buffer from_part = {0};
        struct parquet_encoder *fresh = parquet_encoder_new();
        parquet_group_release(encode(*state, options, &rows, FIRST, COUNT, &from_all));
        parquet_group_release(encode(fresh, options, &part, 0, COUNT, &from_part));
        assert_true(bytes_equal(buffer_bytes(&from_all), buffer_bytes(&from_part)));
        parquet_encoder_free(fresh);
        buffer_free(&from_all);
        buffer_free(&from_part);
    }
    rows_free(&part);
    fixture_free(&rows);
}

static bool write_until_full(void *context, struct bytes piece, struct error *err)
{
    assert_in_range(piece.size, 1, 256 << 10);
    return (*(int *)context)-- > 0 || error_set(err, ERROR_FULL, "no room");
}

static void a_failed_sink_leaves_the_encoder_usable(void **state)
{
    struct rows rows;
    fill(&rows, 50000, 7);
    struct parquet_options options = {.codec = PARQUET_NONE};
    struct buffer before = {0};
    struct buffer after = {0};
    parquet_group_release(encode(*state, options, &rows, 0, rows.count, &before));
    struct parquet_group *group = NULL;
    int allowed = 0;
    for (; !group; allowed++) {
        struct error err;
        struct parquet_sink sink = {write_until_full, &(int){allowed}};
        if (!parquet_encode(*state, &options, &rows, 0, rows.count, sink, &group, &err))
            assert_int_equal(err.code, ERROR_FULL);
        after.size = 0;
        parquet_group_release(encode(*state, options, &rows, 0, rows.count, &after));
        assert_true(bytes_equal(buffer_bytes(&before), buffer_bytes(&after)));
    }
    assert_true(allowed > 3);
    parquet_group_release(parquet_group_retain(group));
    assert_int_equal(parquet_group_size_bytes(group), before.size);
    parquet_group_release(group);
    buffer_free(&before);
    buffer_free(&after);
    fixture_free(&rows);
}

static void escaped_names_never_clash(void **state)
{
    (void)state;
    /* Each follows its size. */
    static const char *const names[] = {"\007a_x2Eb_", "\006A_X2EB", "\003c d", "\003e.f"};
    struct rows rows;
    fixture_init(&rows, "a.b int, A_X2EB int, \"c d\" list<struct<e.f: int>>");
    struct buffer footer = {0};
    parquet_footer(rows.schema, NULL, 0, &footer);
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        assert_non_null(memmem(footer.data, footer.size, names[i], strlen(names[i])));
    assert_int_equal(load_le32(footer.data + footer.size - 8), footer.size - 8);
    buffer_free(&footer);
    fixture_free(&rows);
}

static int make_encoder(void **state)
{
    *state = parquet_encoder_new();
    return 0;
}

static int free_encoder(void **state)
{
    parquet_encoder_free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_bounds_are_cut_and_still_bound),
        cmocka_unit_test(nan_is_counted_and_zeros_keep_their_sign),
        cmocka_unit_test(a_group_depends_only_on_its_own_rows),
        cmocka_unit_test(a_failed_sink_leaves_the_encoder_usable),
        cmocka_unit_test(escaped_names_never_clash),
    };
    return cmocka_run_group_tests(tests, make_encoder, free_encoder);
}
