#include "sql/text.h"

#include "base/bytes.h"
#include "support/test.h"

static void test_statement_end(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a; b", "; b"},         {"'x'';'; b", "; b"}, {"\";\"\"\";", ";"},
        {"e'\\';';", ";"},       {"date'\\';'", ";'"}, {"-- ;\n;", ";"},
        {"/* /* */ ; */;", ";"}, {"$$;$$;", ";"},      {"$a$ $$; $a$;", ";"},
        {"$1;$1", ";$1"},        {"a$$;", ";"},        {"'open;", ""},
        {"/* open;", ""},        {"$a$ open;", ""},    {"e'\\", ""},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_string_equal(text_statement_end(cases[i][0]), cases[i][1]);
}

static void test_words(void **state)
{
    (void)state;
    const char *text = " SHOW /* all */ Tables_2";
    assert_false(text_take_words(&text, "show tables"));
    assert_true(text_take_words(&text, "show tables_2"));
    assert_string_equal(text, "");
    assert_null(text_find_word("my_raw, _raws", "_raw"));
    assert_string_equal(text_find_word("my_raw, t.\"_RAW\"", "_raw"), "\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_statement_end),
        cmocka_unit_test(test_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
