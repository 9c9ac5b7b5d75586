#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

#include "catalog/keying.h"
#include "iceberg/partition.h"

static void assert_json(json_t *actual, json_t *expected)
{
    if (!json_equal(actual, expected))
        fail_msg("got %s", json_dumps(actual, 0));
    json_decref(actual);
    json_decref(expected);
}

static void a_topic_overrides_the_node_and_the_node_the_default(void **state)
{
    (void)state;
    json_t *own = json_pack("{ss ss ss ss}", "tarn.format", "raw", "retention.ms", "-1",
                            "tarn.time-zone", "Asia/Kolkata", "team", "maps");
    json_t *node = json_pack("{ss ss ss}", "tarn.format", "json", "tarn.commit-interval", "2s",
                             "tarn.columns", "id long");
    struct settings settings;
    struct error err;
    assert_ok(settings_parse(own, node, &settings, &err), &err);
    assert_int_equal(settings.format, FORMAT_RAW);
    assert_int_equal(settings.retention_ms, -1);
    assert_int_equal(settings.commit_interval_ms, 2000);
    assert_int_equal(settings.target_file_bytes, 512 << 20);
    assert_true(settings.evolve);
    assert_string_equal(settings.columns, "");

    size_t count = 0;
    struct setting_value *values = settings_describe(own, node, &count);
    json_t *sources = json_object();
    for (size_t i = 0; i < count; i++)
        if (values[i].source != SETTING_FROM_DEFAULT)
            json_object_set_new(sources, values[i].name,
                                json_boolean(values[i].source == SETTING_FROM_TOPIC));
    assert_json(sources, json_pack("{sb sb sb sb sb}", "tarn.format", 1, "retention.ms", 1,
                                   "tarn.time-zone", 1, "team", 1, "tarn.commit-interval", 0));
    free(values);

    json_t *made = NULL;
    assert_ok(settings_for_new_topic("t", NULL, node, &made, &err), &err);
    assert_json(made, json_pack("{ss}", "tarn.columns", "id long"));
    json_decref(own);
    json_decref(node);
}

static void changes_set_restore_and_respell(void **state)
{
    (void)state;
    json_t *before = json_pack("{ss ss}", "tarn.format", "raw", "format-version", "2");
    json_t *changes = json_pack("{sn ss ss}", "tarn.format", "retention.ms", "1h",
                                "write.parquet.compression-codec", "GZIP");
    json_t *after = NULL;
    struct error err;
    assert_ok(settings_apply_changes(before, changes, NULL, &after, &err), &err);
    assert_json(settings_properties(after, NULL),
                json_pack("{ss ss ss}", "retention.ms", "3600000",
                          "write.parquet.compression-codec", "gzip",
                          "write.parquet.compression-level", "1"));
    assert_int_equal(json_object_size(before), 2);
    json_decref(after);
    json_decref(changes);
    json_decref(before);
}

static void a_later_default_never_makes_stored_settings_unusable(void **state)
{
    (void)state;
    json_t *own = json_pack("{ss ss}", "write.parquet.compression-level", "15", "tarn.partition-by",
                            "day(at)");
    json_t *node =
        json_pack("{ss ss}", "write.parquet.compression-codec", "gzip", "tarn.evolve", "false");
    struct settings settings;
    struct error err;
    assert_false(settings_parse(own, node, &settings, &err));
    assert_ok(settings_read(own, node, &settings, &err), &err);
    assert_int_equal(settings.compression_level, 9);
    json_decref(own);
    json_decref(node);
}

static void assert_refused(json_t *given, enum error_code code, const char *words)
{
    struct settings settings;
    struct error err = {0};
    if (settings_parse(given, NULL, &settings, &err) || err.code != code ||
        !(strstr(err.message, words) || strstr(err.hint, words)))
        fail_msg("%.200s gave %d: %s (%s)", json_dumps(given, 0), err.code, err.message, err.hint);
    json_decref(given);
}

static void each_refusal_names_cause_or_remedy(void **state)
{
    (void)state;
    static const struct {
        const char *json;
        enum error_code code;
        const char *words;
    } cases[] = {
        {"{\"tarn.fromat\": \"json\"}", ERROR_INVALID, "\"tarn.format\""},
        {"{\"TARN.evolve\": \"true\"}", ERROR_INVALID, "\"tarn.evolve\""},
        {"{\"tarn.format\": \"jsno\"}", ERROR_INVALID, "Did you mean \"json\""},
        {"{\"tarn.evolve\": \"maybe\"}", ERROR_INVALID, "true or false"},
        {"{\"tarn.evolve\": false}", ERROR_INVALID, "not text"},
        {"{\"tarn.commit-interval\": \"30\"}", ERROR_INVALID, "30s"},
        {"{\"tarn.commit-interval\": \"1ms\"}", ERROR_INVALID, "100ms"},
        {"{\"tarn.time-zone\": \"Europe/Pariss\"}", ERROR_INVALID, "\"Europe/Paris\""},
        {"{\"tarn.time-zone\": \"+19:00\"}", ERROR_INVALID, "+05:30"},
        {"{\"tarn.columns\": \"id lung\"}", ERROR_INVALID, "tarn.columns"},
        {"{\"tarn.columns\": \"id long\", \"tarn.partition-by\": \"day(id)\"}", ERROR_INVALID,
         "tarn.partition-by"},
        {"{\"tarn.evolve\": \"false\", \"tarn.partition-by\": \"day(at)\"}", ERROR_INVALID,
         "tarn.columns"},
        {"{\"write.parquet.compression-codec\": \"gzip\", "
         "\"write.parquet.compression-level\": \"12\"}",
         ERROR_INVALID, "9"},
        {"{\"min.cleanable.dirty.ratio\": \"nan\"}", ERROR_INVALID, "0.5"},
        {"{\"retention.ms \": \"1\"}", ERROR_INVALID, "spaces"},
        {"[]", ERROR_INVALID, "object"},
        {"{\"write.data.path\": \"/x\"}", ERROR_UNSUPPORTED, "this version does not"},
        {"{\"write.format.default\": \"avro\"}", ERROR_UNSUPPORTED, "this version does not"},
        {"{\"format-version\": \"1\"}", ERROR_INVALID, "2"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_refused(json_loads(cases[i].json, 0, NULL), cases[i].code, cases[i].words);
}

static void keyed_settings_must_make_sense_together(void **state)
{
    (void)state;
    static const struct {
        const char *words;
        const char *pairs[8];
    } cases[] = {
        {"tarn.sequence needs a key", {"tarn.sequence", "v"}},
        {"tarn.merge needs a key", {"tarn.merge", "first", "cleanup.policy", "compact"}},
        {"tarn.merge=partial", {"tarn.key", "id", "tarn.aggregate", "n sum"}},
        {"tarn.merge=partial", {"tarn.format", "canal", "tarn.sequence-group.v", "a"}},
        {"Leave one", {"tarn.key", "id", "tarn.merge", "first", "tarn.sequence", "v"}},
        {"cleanup.policy=compact", {"tarn.key", "id", "tarn.format", "raw"}},
        {"has type double", {"tarn.key", "ID", "tarn.columns", "id double"}},
        {"has type list", {"tarn.key", "id", "tarn.columns", "id list<int>"}},
        {"top-level", {"tarn.key", "a.b", "tarn.columns", "a struct<b: int>"}},
        {"Declare it", {"tarn.key", "id", "tarn.evolve", "false"}},
        {"already in tarn.key", {"tarn.key", "id, Id"}},
        {"already in tarn.key", {"tarn.key", "id", "tarn.sequence", "id"}},
        {"already in tarn.sequence-group.v",
         {"tarn.sequence-group.v", "a", "tarn.aggregate", "a max"}},
        {"own use", {"tarn.key", "_kafka.key"}},
        {"a comma", {"tarn.key", "order id"}},
        {"closing quote", {"tarn.key", "\"order id"}},
        {"guards", {"tarn.sequence-group.v", " "}},
        {"\"sum\"", {"tarn.aggregate", "n summ"}},
        {"summed",
         {"tarn.key", "id", "tarn.merge", "partial", "tarn.aggregate", "n sum", "tarn.columns",
          "n string"}},
        {"_row_id", {"format-version", "3", "tarn.columns", "_row_id long"}},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        json_t *given = json_object();
        for (size_t j = 0; j < 8 && cases[i].pairs[j]; j += 2)
            json_object_set_new(given, cases[i].pairs[j], json_string(cases[i].pairs[j + 1]));
        assert_refused(given, ERROR_INVALID, cases[i].words);
    }
    assert_refused(json_pack("{ss}", "tarn.key", "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q"), ERROR_LIMIT,
                   "16");
}

static void keying_names_its_columns(void **state)
{
    (void)state;
    json_t *own =
        json_pack("{ss ss ss ss ss}", "tarn.key", " Depot, \"item \"\"no\"\"\" ", "tarn.merge",
                  "partial", "tarn.sequence-group.seen at", "x,y", "tarn.aggregate",
                  "n SUM, `a,b` last", "tarn.columns", "`item \"no\"` int, n long, depot string");
    struct settings settings;
    struct keying keying;
    struct error err;
    assert_ok(settings_parse(own, NULL, &settings, &err) && keying_parse(&settings, &keying, &err),
              &err);
    assert_string_equal(keying.groups[0].guard, "seen at");
    assert_string_equal(keying.groups[0].columns.names[1], "y");
    assert_string_equal(keying.aggregates[1].column, "a,b");
    assert_int_equal(keying.aggregates[1].op, AGGREGATE_LAST);

    struct schema *schema = NULL;
    struct partition_spec spec;
    int32_t ids[KEY_COLUMNS_MAX];
    assert_ok(settings_layout(&settings, &schema, &spec, &err), &err);
    assert_int_equal(keying_key_ids(&settings, schema, ids), 2);
    assert_true(ids[0] == 3 && ids[1] == 1);
    assert_true(schema_find_id(schema, 3)->required && !schema_find_id(schema, 2)->required);
    schema_free(schema);
    keying_free(&keying);
    json_decref(own);
}

static void the_node_keys_only_new_topics(void **state)
{
    (void)state;
    json_t *node = json_pack("{ss ss ss ss ss}", "tarn.format", "maxwell", "tarn.merge", "partial",
                             "tarn.sequence-group.v", "a", "cleanup.policy", "delete,compact",
                             "format-version", "3");
    struct settings settings;
    struct error err;
    assert_ok(settings_parse(NULL, node, &settings, &err), &err);
    assert_false(settings_is_keyed(&settings));
    assert_int_equal(settings.format_version, 2);

    json_t *made = NULL;
    json_t *altered = NULL;
    json_t *changes = json_pack("{sn}", "format-version");
    assert_ok(settings_for_new_topic("t", NULL, node, &made, &err), &err);
    assert_false(settings_apply_changes(made, changes, node, &altered, &err));
    assert_non_null(strstr(err.message, "format-version is fixed"));
    assert_json(made, node);
    json_decref(changes);
}

static json_t *properties(int count, int value_bytes)
{
    json_t *object = json_object();
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "p%d", i);
        json_object_set_new(object, name, json_sprintf("%*s", value_bytes, ""));
    }
    return object;
}

static void sizes_are_bounded(void **state)
{
    (void)state;
    assert_refused(properties(SETTINGS_COUNT_MAX + 1, 1), ERROR_LIMIT, "256");
    assert_refused(properties(1, SETTING_VALUE_BYTES_MAX + 1), ERROR_LIMIT, "32767");
    assert_refused(properties(3, SETTING_VALUE_BYTES_MAX), ERROR_LIMIT, "65536");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_topic_overrides_the_node_and_the_node_the_default),
        cmocka_unit_test(changes_set_restore_and_respell),
        cmocka_unit_test(a_later_default_never_makes_stored_settings_unusable),
        cmocka_unit_test(each_refusal_names_cause_or_remedy),
        cmocka_unit_test(keyed_settings_must_make_sense_together),
        cmocka_unit_test(keying_names_its_columns),
        cmocka_unit_test(the_node_keys_only_new_topics),
        cmocka_unit_test(sizes_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
