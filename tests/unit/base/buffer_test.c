#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "base/buffer.h"
#include "support/test.h"

static void test_json_strings_read_back_through_jansson(void **state)
{
    (void)state;
    static const char *const pieces[] = {"\"",       "\\", "\n", "\x1f", "\x7f",
                                         "\xc3\xa9", "]",  "#",  " "};
    uint64_t seed = 1;
    struct buffer text = {0};
    struct buffer quoted = {0};
    for (size_t round = 0; round < 20000; round++) {
        text.size = quoted.size = 0;
        for (uint64_t count = test_random(&seed) % 30; count > 0; count--) {
            uint64_t pick = test_random(&seed) % 150;
            buffer_text(&text, pick < ARRAY_COUNT(pieces) ? pieces[pick] : "a");
        }
        buffer_json_string(&quoted, buffer_bytes(&text));
        json_t *read = json_loadb((char *)quoted.data, quoted.size, JSON_DECODE_ANY, NULL);
        assert_non_null(read);
        assert_string_equal(json_string_value(read), buffer_string(&text));
        json_decref(read);
    }
    quoted.size = 0;
    buffer_json_string(&quoted, bytes_of("12345678\xff"));
    assert_string_equal(buffer_string(&quoted), "\"12345678\xef\xbf\xbd\"");
    buffer_free(&text);
    buffer_free(&quoted);
}

static void test_numbers_agree_with_printf(void **state)
{
    (void)state;
    uint64_t seed = 2;
    struct buffer text = {0};
    for (size_t round = 0; round < 20000; round++) {
        uint64_t bits = round < 64 ? UINT64_C(1) << round : test_random(&seed) >> (round % 64);
        char expected[64];
        snprintf(expected, sizeof expected, "%" PRId64 "%06" PRIu64, (int64_t)bits, bits);
        text.size = 0;
        buffer_integer(&text, (int64_t)bits);
        buffer_digits(&text, bits, 6);
        assert_string_equal(buffer_string(&text), expected);
    }
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_json_strings_read_back_through_jansson),
        cmocka_unit_test(test_numbers_agree_with_printf),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
