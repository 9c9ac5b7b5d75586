#include "support/test.h"

#include "base/nearest.h"
#include "catalog/units.h"

enum { REFUSED = -99 };

static void quantities_read_as_people_type_them(void **state)
{
    (void)state;
    static const struct {
        enum quantity_kind kind;
        const char *text;
        int64_t value;
    } cases[] = {
        {QUANTITY_COUNT, "-1", -1},
        {QUANTITY_COUNT, "9223372036854775807", INT64_MAX},
        {QUANTITY_COUNT, "9223372036854775808", REFUSED},
        {QUANTITY_COUNT, "-2", REFUSED},
        {QUANTITY_COUNT, "1k", REFUSED},
        {QUANTITY_COUNT, "", REFUSED},
        {QUANTITY_SIZE, "4096", 4096},
        {QUANTITY_SIZE, "1.5 GiB", 1610612736},
        {QUANTITY_SIZE, "10mb", 10000000},
        {QUANTITY_SIZE, "2G", 2147483648},
        {QUANTITY_SIZE, "9999999999TiB", REFUSED},
        {QUANTITY_SIZE, "1.2.3MiB", REFUSED},
        {QUANTITY_SIZE, "1GiB 2MiB", REFUSED},
        {QUANTITY_SIZE, "MiB", REFUSED},
        {QUANTITY_SIZE, "-1GiB", REFUSED},
        {QUANTITY_DURATION, "500ms", 500},
        {QUANTITY_DURATION, "1h30m", 5400000},
        {QUANTITY_DURATION, "0.25s", 250},
        {QUANTITY_DURATION, "0", 0},
        {QUANTITY_DURATION, "30", REFUSED},
        {QUANTITY_DURATION, "1h30", REFUSED},
        {QUANTITY_DURATION, "", REFUSED},
        {QUANTITY_MILLISECONDS, "30", 30},
        {QUANTITY_MILLISECONDS, "7d", 604800000},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct quantity quantity = {cases[i].kind, -1, INT64_MAX};
        struct error err = {0};
        int64_t value = REFUSED;
        bool ok = units_parse_quantity(cases[i].text, &quantity, &value, &err);
        if (value != cases[i].value || ok != (value != REFUSED) || (!ok && !*err.hint))
            fail_msg("\"%s\" gave %lld", cases[i].text, (long long)value);
    }
}

static void what_is_printed_reads_back(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct buffer text = {0};
    for (int i = 0; i < 1000; i++) {
        int64_t factors[] = {1, 1000, 1024, 60000, 1 << 30, 86400000};
        int64_t value = (int64_t)(test_random(&seed) % 5000) * factors[i % ARRAY_COUNT(factors)];
        int64_t back = -1;
        struct error err;
        text.size = 0;
        units_format_size(value, &text);
        assert_ok(units_parse_size(buffer_string(&text), &back, &err), &err);
        assert_int_equal(back, value);
        text.size = 0;
        units_format_duration(value, &text);
        assert_ok(units_parse_duration(buffer_string(&text), &back, &err), &err);
        assert_int_equal(back, value);
    }
    buffer_free(&text);
}

static const char *suggest(const char *typed)
{
    static const char *const names[] = {"serve", "describe", "web.clicks", "sql"};
    struct nearest nearest = {.typed = typed};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        nearest_offer(&nearest, names[i]);
    return nearest_is_close(&nearest) ? nearest.best : "";
}

static void only_likely_typos_get_a_suggestion(void **state)
{
    (void)state;
    assert_string_equal(suggest("sevre"), "serve");
    assert_string_equal(suggest("SQL"), "sql");
    assert_string_equal(suggest("desc"), "describe");
    assert_string_equal(suggest("clicks"), "web.clicks");
    assert_string_equal(suggest("elephant"), "");
    assert_string_equal(suggest(""), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_read_as_people_type_them),
        cmocka_unit_test(what_is_printed_reads_back),
        cmocka_unit_test(only_likely_typos_get_a_suggestion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
