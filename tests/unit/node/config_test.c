#include "support/test.h"

#include <stdlib.h>

#include "base/io.h"
#include "base/memory.h"
#include "catalog/settings.h"
#include "node/endpoint.h"

static void addresses_read_and_print(void **state)
{
    (void)state;
    static const char *const good[] = {"127.0.0.1:9092", "[::1]:0", "a-b.example.net:65535"};
    static const char *const bad[] = {"",      "9092",    ":9092",      "host:",   "host:65536",
                                      "a:1:2", "[::1:80", "http://a:1", "host:-1", "a b:1"};
    struct endpoint endpoint;
    struct error err;
    for (size_t i = 0; i < ARRAY_COUNT(good); i++) {
        char text[ENDPOINT_TEXT_BYTES];
        assert_ok(endpoint_parse(good[i], true, &endpoint, &err), &err);
        endpoint_format(&endpoint, text);
        assert_string_equal(text, good[i]);
    }
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        if (endpoint_parse(bad[i], true, &endpoint, &err))
            fail_msg("\"%s\" passed", bad[i]);
    assert_ok(endpoint_parse("broker", false, &endpoint, &err), &err);
    assert_int_equal(endpoint.port, 0);
}

static void pairs_reach_node_and_table_settings(void **state)
{
    (void)state;
    static const char *const pairs[] = {" memory = 1GiB\r", "set = live.lease=30s",
                                        "threads=3",        "threads=auto",
                                        "data = \"a = b\"", "retention.ms=1"};
    struct node_config config;
    struct error err;
    config_init(&config);
    for (size_t i = 0; i < ARRAY_COUNT(pairs); i++)
        assert_ok(config_set_pair(&config, pairs[i], &err), &err);
    assert_ok(config_check(&config, &err), &err);
    assert_int_equal(config.memory_bytes, 1 << 30);
    assert_int_equal(config.live_lease_ms, 30000);
    assert_int_equal(config.threads, 0);
    assert_int_equal(config.kafka.port, 9092);
    assert_string_equal(config.data, "a = b");
    assert_int_equal(json_object_size(config.table_defaults), 1);
    assert_ok(config_set_pair(&config, "journal.cache-bytes=600MiB", &err), &err);
    assert_false(config_check(&config, &err));
    config_free(&config);
}

static void assert_documented(const char *page, const char *name, const char *default_value)
{
    char *row = *default_value ? mem_printf("\n| `%s` | `%s` |", name, default_value)
                               : mem_printf("\n| `%s` | |", name);
    if (!strstr(page, row))
        fail_msg("docs/settings.md lacks this row:%s", row);
    free(row);
}

static void the_page_lists_exactly_the_settings_and_their_defaults(void **state)
{
    (void)state;
    struct buffer file = {0};
    struct error err;
    assert_ok(io_read_file(io_system(), DOCS_FOLDER "/settings.md", SIZE_MAX, &file, &err), &err);
    const char *page = buffer_string(&file);

    size_t node_count = 0;
    for (const char *name, *value; config_describe(node_count, &name, &value); node_count++)
        assert_documented(page, name, value);
    size_t table_count = 0;
    json_t *group = json_pack("{ss}", "tarn.sequence-group.<column>", "");
    struct setting_value *values = settings_describe(group, NULL, &table_count);
    for (size_t i = 0; i < table_count; i++)
        assert_documented(page, values[i].name, values[i].value);

    size_t rows = 0;
    for (const char *at = page; (at = strstr(at, "\n| `")); at++)
        rows++;
    assert_int_equal(rows, node_count + table_count);
    free(values);
    json_decref(group);
    buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_read_and_print),
        cmocka_unit_test(pairs_reach_node_and_table_settings),
        cmocka_unit_test(the_page_lists_exactly_the_settings_and_their_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
