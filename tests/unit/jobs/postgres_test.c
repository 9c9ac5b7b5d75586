/* What needs no server: PostgreSQL's values and messages, and the matching of its columns. */
#include <math.h>
#include <stdlib.h>

#include "jobs/cdc/postgres/align.h"
#include "support/test.h"

enum { BOOL = 16, BYTEA = 17, INT8 = 20, INT4 = 23, TEXT = 25, FLOAT4 = 700, FLOAT8 = 701 };
enum { MONEY = 790, DATE = 1082, TIME = 1083, TIMESTAMP = 1114, TIMESTAMPTZ = 1184 };
enum { NUMERIC = 1700, UUID = 2950 };

#define MODIFIER(precision, scale) (((precision) << 16 | ((scale)&0x7ff)) + 4)

static struct pg_row row;

static int free_row(void **state)
{
    (void)state;
    pg_row_free(&row);
    return 0;
}

static struct cdc_value read_as(struct pg_form form, const char *text)
{
    pg_row_reserve(&row, 1);
    pg_row_read(&row, 0, &form, bytes_of(text));
    return row.values[0];
}

static struct pg_form form_of(uint32_t oid)
{
    return pg_form_of(oid, oid == NUMERIC ? MODIFIER(5, 2) : -1, 2);
}

static void test_a_numeric_gets_the_decimal_that_holds_it(void **state)
{
    (void)state;
    static const struct {
        int32_t modifier;
        const char *type;
    } cases[] = {
        {MODIFIER(12, 2), "decimal(12, 2)"}, {MODIFIER(38, 38), "decimal(38, 38)"},
        {MODIFIER(3, -2), "decimal(5, 0)"},  {MODIFIER(2, 5), "decimal(5, 5)"},
        {MODIFIER(39, 0), "string"},         {MODIFIER(30, -9), "string"},
        {MODIFIER(2, 1000), "string"},       {-1, "string"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct type expected;
        struct error err;
        assert_ok(type_parse(cases[i].type, &expected, &err), &err);
        assert_true(type_equal(pg_form_of(NUMERIC, cases[i].modifier, 2).type, expected));
    }
}

static void test_numbers_and_times_are_exact(void **state)
{
    (void)state;
    static const struct {
        uint32_t oid;
        const char *text;
        int64_t value;
    } cases[] = {
        {INT8, "-9223372036854775808", INT64_MIN},
        {INT8, "9223372036854775807", INT64_MAX},
        {DATE, "1969-12-31", -1},
        {TIME, "23:59:59.999999", 86399999999},
        {TIMESTAMP, "1969-12-31 23:59:59.5", -500000},
        {TIMESTAMPTZ, "1970-01-01 00:00:01+00", 1000000},
        {NUMERIC, "-999.99", -99999},
        {MONEY, "-$92,233,720,368,547,758.08", INT64_MIN},
        {MONEY, "($1.50)", -150},
        {MONEY, "1.234,50 €", 123450},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct pg_form form = form_of(cases[i].oid);
        struct cdc_value value = read_as(form, cases[i].text);
        assert_int_equal(value.state, CDC_SET);
        assert_true((form.type.id == TYPE_DECIMAL ? value.unscaled : value.integer) ==
                    cases[i].value);
    }
    assert_true(isnan(read_as(form_of(FLOAT4), "NaN").real));
    assert_true(read_as(form_of(FLOAT8), "-Infinity").real == -INFINITY);
    assert_true(read_as(form_of(FLOAT8), "5e-324").real == 0x1p-1074);
    assert_true(read_as(form_of(FLOAT4), "1e-45").real == 0x1p-149);
}

static void test_what_does_not_fit_keeps_its_text(void **state)
{
    (void)state;
    static const struct {
        uint32_t oid;
        char delimiter;
        const char *text;
    } cases[] = {
        {INT8, 0, "9223372036854775808"},
        {INT4, 0, "2147483648"},
        {INT4, 0, "-"},
        {BOOL, 0, ""},
        {NUMERIC, 0, "NaN"},
        {DATE, 0, "infinity"},
        {DATE, 0, "0044-03-15 BC"},
        {DATE, 0, "10000-01-01"},
        {TIME, 0, "24:00:00"},
        {TIMESTAMP, 0, "0044-03-15 12:00:00 BC"},
        {TIMESTAMPTZ, 0, "0044-03-15 12:00:00+00 BC"},
        {UUID, 0, "0123"},
        {BYTEA, 0, "\\x0"},
        {INT4, ',', "{{1,2},{3,4}}"},
        {INT4, ',', "[0:1]={1,2}"},
        {DATE, ',', "{2020-01-01,infinity}"},
        {TEXT, ',', "{\"open}"},
        {TEXT, ',', "{\"a\"b}"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct pg_form form = form_of(cases[i].oid);
        form.delimiter = cases[i].delimiter;
        struct cdc_value value = read_as(form, cases[i].text);
        assert_int_equal(value.state, CDC_UNFIT);
        assert_true(bytes_equal(value.bytes, bytes_of(cases[i].text)));
    }
}

static void test_an_array_is_unquoted(void **state)
{
    (void)state;
    struct pg_form form = {.type.id = TYPE_STRING, .delimiter = ','};
    struct cdc_value value = read_as(form, "{a,NULL,\"NULL\",\"\",\"{\\\"\\\\,}\"}");
    static const char list[] = "\2a\0\5NULL\1\6{\"\\,}";
    assert_true(bytes_equal(value.bytes, bytes_make(list, sizeof list - 1)));
    assert_int_equal(read_as(form, "{}").bytes.size, 0);
}

static void test_a_line_of_a_copy_is_unescaped(void **state)
{
    (void)state;
    uint8_t line[] = "plain\t\\N\t\\\\N\t\t\\b\\t\\n\\v\\f\\r\\\\\n";
    const char *fields[] = {"plain", NULL, "\\N", "", "\b\t\n\v\f\r\\"};
    uint8_t *at = line;
    const uint8_t *end = line + sizeof line - 1;
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++) {
        struct bytes field = pg_copy_field(&at, end);
        assert_true(fields[i] ? field.data && bytes_equal(field, bytes_of(fields[i]))
                              : !field.data);
    }
    assert_ptr_equal(at, end);
}

#define DATA(body) "w\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0" body
#define SAMPLE(text)                                                                               \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }

/* Of a table of a long key, a list and a long text, in which the key and the text are unchanged. */
static const struct bytes update =
    SAMPLE(DATA("U\0\0\0\7K\0\3t\0\0\0\3keynnN\0\3ut\0\0\0\5{1,2}u"));

/* Reads a copy, so that the sanitizer sees any step past its end. */
static bool read_whole(struct bytes bytes, void (*check)(const struct cdc_event *event))
{
    const struct pg_form forms[] = {
        form_of(TEXT), {.type.id = TYPE_INT, .delimiter = ','}, form_of(TEXT)};
    struct cdc_table *table = cdc_table_new("public", "t", ARRAY_COUNT(forms));
    table->columns[0].is_in_old_rows = true;
    uint8_t *copy = memcpy(mem_alloc(bytes.size), bytes.data, bytes.size);
    struct pg_row before = {0};
    struct pg_message message;
    struct pg_logged_table logged;
    struct cdc_event event;
    struct error err;
    bool ok = pg_message_read(bytes_make(copy, bytes.size), &message, &err);
    if (ok && message.kind == PG_RELATION)
        ok = pg_message_read_table(&message, &table->arena, &logged, &err);
    else if (ok && message.kind >= PG_INSERT && message.kind <= PG_DELETE)
        ok = pg_message_read_change(&message, table, forms, &before, &row, &event, &err);
    assert_true(ok || err.code == ERROR_PROTOCOL);
    if (ok && check)
        check(&event);
    pg_row_free(&before);
    cdc_table_free(table);
    free(copy);
    return ok;
}

static void check_update(const struct cdc_event *event)
{
    assert_int_equal(event->kind, CDC_UPDATE);
    assert_int_equal(event->after[0].state, CDC_SET);
    assert_true(bytes_equal(event->after[0].bytes, bytes_of("key")));
    assert_int_equal(event->before[1].state, CDC_ABSENT);
    assert_int_equal(event->after[1].state, CDC_SET);
    assert_int_equal(event->after[2].state, CDC_ABSENT);
}

static void test_an_unchanged_value_comes_from_the_old_row_if_that_has_it(void **state)
{
    (void)state;
    assert_true(read_whole(update, check_update));
}

static void test_no_damaged_message_is_read_past_its_end(void **state)
{
    (void)state;
    const struct bytes samples[] = {
        update,
        SAMPLE("k\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\2\1"),
        SAMPLE(DATA("B\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\2\0\0\0\3")),
        SAMPLE(DATA("R\0\0\0\7public\0t\0d\0\1\1id\0\0\0\0\27\377\377\377\377")),
        SAMPLE(DATA("I\0\0\0\7N\0\3t\0\0\0\1kt\0\0\0\10{\"1\\\",2}n")),
        SAMPLE(DATA("D\0\0\0\7O\0\3t\0\0\0\1knn")),
        SAMPLE(DATA("T\0\0\0\2\0\0\0\0\7\0\0\0\10")),
    };
    uint64_t seed = 1;
    for (size_t i = 0; i < ARRAY_COUNT(samples); i++) {
        size_t size = samples[i].size;
        assert_true(read_whole(samples[i], NULL));
        for (size_t cut = 1; cut < size; cut++)
            assert_false(read_whole(bytes_make(samples[i].data, cut), NULL));
        for (int round = 0; round < 1000; round++) {
            uint8_t damaged[100];
            memcpy(damaged, samples[i].data, size);
            damaged[test_random(&seed) % size] = (uint8_t)test_random(&seed);
            read_whole(bytes_make(damaged, size), NULL);
        }
    }
}

enum { STEPS = 12, COLUMNS_MAX = STEPS + 1 };

struct history {
    struct pg_attribute attributes[COLUMNS_MAX];
    size_t count;
};

/* Few names, so that they are often used again. The first column stays. */
static void alter(struct history *history, uint32_t xid, uint64_t *seed)
{
    static const char *const names[] = {"a", "b", "c", "d"};
    const char *name = names[test_random(seed) % ARRAY_COUNT(names)];
    bool is_taken = false;
    for (size_t i = 0; i < history->count; i++)
        is_taken |= strcmp(history->attributes[i].name, name) == 0;
    size_t index = test_random(seed) % history->count;
    struct pg_attribute *attribute = &history->attributes[index];
    if (index == 0 || attribute->is_dropped) {
        if (!is_taken)
            history->attributes[history->count++] = (struct pg_attribute){
                .name = name, .writer = xid, .is_generated = test_random(seed) % 8 == 0};
        return;
    }
    attribute->writer = xid;
    attribute->is_dropped = is_taken;
    attribute->name = is_taken ? "dropped" : name;
}

static void test_columns_are_matched_rightly_or_doubted(void **state)
{
    (void)state;
    size_t doubts = 0;
    for (uint64_t round = 0, seed = 1; round < 20000; round++) {
        uint32_t first = UINT32_MAX - STEPS; /* so that ids wrap */
        struct history history = {.attributes = {{.name = "id", .writer = first}}, .count = 1};
        struct pg_logged_column columns[COLUMNS_MAX];
        struct pg_logged_table logged = {.columns = columns};
        const struct pg_attribute *truth[COLUMNS_MAX];
        uint32_t logged_step = 1 + test_random(&seed) % STEPS;
        for (uint32_t step = 1; step <= STEPS; step++) {
            alter(&history, first + 2 * step, &seed);
            for (size_t i = 0; step == logged_step && i < history.count; i++) {
                const struct pg_attribute *attribute = &history.attributes[i];
                if (!attribute->is_dropped && !attribute->is_generated) {
                    truth[logged.column_count] = attribute;
                    columns[logged.column_count++].name = attribute->name;
                }
            }
        }
        uint32_t lag = test_random(&seed) % (logged_step + 1);
        struct pg_alignment alignment = {&logged, history.attributes, history.count,
                                         .xid = first + 2 * logged_step + 1,
                                         .horizon = first + 2 * (logged_step - lag) + 1};
        const struct pg_attribute *matches[COLUMNS_MAX];
        bool is_sure = pg_align(&alignment, matches);
        /* With ids in the order of their commits, even a guess is right. */
        assert_memory_equal(matches, truth, logged.column_count * sizeof *truth);
        assert_true(is_sure || logged_step < STEPS || lag > 0);
        doubts += !is_sure;
    }
    assert_true(doubts > 0);
}

static void test_a_column_that_was_dropped_and_added_again_is_doubted(void **state)
{
    (void)state;
    struct pg_logged_column columns[] = {{.name = "id"}, {.name = "x"}};
    struct pg_logged_table logged = {.columns = columns, .column_count = 2};
    const struct pg_attribute attributes[] = {{.name = "id", .writer = 10},
                                              {.name = "dropped", .writer = 30, .is_dropped = true},
                                              {.name = "x", .writer = 31}};
    const struct pg_attribute *matches[2];
    struct pg_alignment alignment = {&logged, attributes, 3, .xid = 40, .horizon = 20};
    assert_false(pg_align(&alignment, matches));
    alignment.is_settled = true;
    assert_true(pg_align(&alignment, matches));
    assert_ptr_equal(matches[1], &attributes[2]);
    columns[1].name = "other";
    assert_false(pg_align(&alignment, matches));
    assert_null(matches[0]);
}

static void test_a_drop_from_before_the_ids_wrapped_is_not_taken_for_a_new_one(void **state)
{
    (void)state;
    struct pg_logged_column columns[] = {{.name = "id"}, {.name = "x"}};
    struct pg_logged_table logged = {.columns = columns, .column_count = 2};
    const struct pg_attribute attributes[] = {
        {.name = "id", .writer = 1 << 30, .is_ancient = true},
        {.name = "dropped", .writer = 1 << 30, .is_ancient = true, .is_dropped = true},
        {.name = "x", .writer = 1 << 30, .is_ancient = true}};
    const struct pg_attribute *matches[2];
    struct pg_alignment alignment = {&logged, attributes, 3, .xid = 40, .horizon = 20};
    assert_true(pg_align(&alignment, matches));
    assert_ptr_equal(matches[1], &attributes[2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_numeric_gets_the_decimal_that_holds_it),
        cmocka_unit_test(test_numbers_and_times_are_exact),
        cmocka_unit_test(test_what_does_not_fit_keeps_its_text),
        cmocka_unit_test(test_an_array_is_unquoted),
        cmocka_unit_test(test_a_line_of_a_copy_is_unescaped),
        cmocka_unit_test(test_an_unchanged_value_comes_from_the_old_row_if_that_has_it),
        cmocka_unit_test(test_no_damaged_message_is_read_past_its_end),
        cmocka_unit_test(test_columns_are_matched_rightly_or_doubted),
        cmocka_unit_test(test_a_column_that_was_dropped_and_added_again_is_doubted),
        cmocka_unit_test(test_a_drop_from_before_the_ids_wrapped_is_not_taken_for_a_new_one),
    };
    return cmocka_run_group_tests(tests, NULL, free_row);
}
