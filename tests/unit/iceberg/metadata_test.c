#include <stdlib.h>

#include "fixture.h"
#include "iceberg/schema_json.h"

static void add_column(struct metadata *metadata, const char *name)
{
    struct schema *schema = schema_copy(metadata_schema(metadata));
    schema_add(schema, &schema->root, 0, bytes_of(name), (struct type){.id = TYPE_LONG});
    metadata_set_schema(metadata, schema);
    schema_free(schema);
}

static int32_t partition_by(struct metadata *metadata, const char *text)
{
    struct partition_spec spec = spec_of(metadata_schema(metadata), text);
    return metadata_set_default_spec(metadata, &spec);
}

static void schemas_round_trip(void **state)
{
    (void)state;
    struct schema *schema =
        schema_of("a decimal(9,2), b fixed[3], c list<struct<d: map<string, list<uuid>>>>");
    schema->root.children[0]->required = true;
    json_t *json = schema_to_json(schema, 0);
    struct schema *copy = NULL;
    struct error err;
    assert_ok(schema_from_json(json, &copy, &err), &err);
    assert_true(schema_equal(schema, copy));
    assert_int_equal(copy->last_field_id, 8);
    schema_free(copy);

    json_object_set_new(json_array_get(json_object_get(json, "fields"), 1), "id", json_integer(1));
    assert_false(schema_from_json(json, &copy, &err));
    assert_string_equal(err.message, "two fields have the id 1");
    json_decref(json);
    schema_free(schema);
}

static void equal_schemas_share_an_id(void **state)
{
    (void)state;
    struct table table = table_make("id long", "");
    struct schema *first = schema_copy(metadata_schema(table.metadata));
    add_column(table.metadata, "more");
    assert_int_equal(metadata_schema_id(table.metadata), 1);
    metadata_set_schema(table.metadata, first);
    table_reload(&table);
    assert_int_equal(metadata_schema_id(table.metadata), 0);
    assert_int_equal(metadata_schema(table.metadata)->last_field_id, 2);
    schema_free(first);
    table_free(&table);
}

static void partition_fields_keep_their_ids(void **state)
{
    (void)state;
    struct table table = table_make("id long, at timestamp", "day(at)");
    const struct partition_spec *spec = metadata_default_spec(table.metadata);
    assert_true(spec->id == 1 && spec->fields[0].field_id == 1000);
    assert_int_equal(partition_by(table.metadata, "bucket(4, id), day(at)"), 2);
    assert_true(spec->fields[0].field_id == 1001 && spec->fields[1].field_id == 1000);
    assert_int_equal(partition_by(table.metadata, "bucket(8, id)"), 3);
    assert_int_equal(spec->fields[0].field_id, 1002);
    assert_int_equal(partition_by(table.metadata, "day(at)"), 1);
    assert_int_equal(partition_by(table.metadata, ""), 0);
    table_free(&table);
}

static void a_new_column_takes_a_partition_fields_name(void **state)
{
    (void)state;
    struct table table = table_make("id long, at timestamp", "day(at)");
    partition_by(table.metadata, "id, day(at)");
    struct metadata *before = metadata_copy(table.metadata);
    add_column(table.metadata, "At_Day");
    table_reload(&table);
    struct partition_spec old;
    struct error err;
    assert_string_equal(metadata_default_spec(table.metadata)->fields[0].name, "id");
    assert_string_equal(metadata_default_spec(table.metadata)->fields[1].name, "at_day_2");
    assert_ok(metadata_find_spec(table.metadata, 1, &old, &err), &err);
    assert_string_equal(old.fields[0].name, "at_day_2");
    assert_ok(metadata_find_spec(before, 1, &old, &err), &err);
    assert_string_equal(old.fields[0].name, "at_day");
    metadata_free(before);
    table_free(&table);
}

static void changing_a_copy_leaves_the_original(void **state)
{
    (void)state;
    struct table table = table_make("id long", "");
    struct object_list written = {0};
    struct error err;
    for (int round = 0; round < 2; round++) {
        json_t *before = json_deep_copy(metadata_json(table.metadata));
        struct metadata *copy = metadata_copy(table.metadata);
        add_column(copy, round ? "b" : "a");
        partition_by(copy, round ? "b" : "a");
        metadata_set_property(copy, "owner", round ? NULL : "me");
        assert_ok(append_commit(copy, table.store, &(struct append){0}, &written, &err), &err);
        assert_ok(metadata_write(copy, table.store, 2000, NULL, NULL, &err), &err);
        assert_true(json_equal(before, metadata_json(table.metadata)));
        assert_int_equal(json_object_size(metadata_properties(copy)), !round);
        json_decref(before);
        metadata_free(table.metadata);
        table.metadata = copy;
    }
    object_list_free(&written);
    table_free(&table);
}

static void the_metadata_log_is_bounded(void **state)
{
    (void)state;
    struct table table = table_make("id long", "");
    struct object_list written = {0};
    struct object_list obsolete = {0};
    struct error err;
    metadata_set_property(table.metadata, "write.metadata.previous-versions-max", "3");
    for (int i = 0; i < 10; i++) /* The clock runs backwards. */
        assert_ok(metadata_write(table.metadata, table.store, 5000 - i, &written, &obsolete, &err),
                  &err);
    assert_int_equal(
        json_array_size(json_object_get(metadata_json(table.metadata), "metadata-log")), 3);
    assert_int_equal(obsolete.count, 7);
    assert_string_equal(obsolete.items[6].uri, written.items[5].uri);
    assert_non_null(strstr(metadata_file(table.metadata), "/metadata/00010-"));
    assert_int_equal(metadata_updated_ms(table.metadata), 5000);

    metadata_set_property(table.metadata, "write.metadata.delete-after-commit.enabled", "false");
    assert_ok(metadata_write(table.metadata, table.store, 0, NULL, &obsolete, &err), &err);
    assert_int_equal(obsolete.count, 7);
    object_list_free(&written);
    object_list_free(&obsolete);
    table_free(&table);
}

/* Parses the table's metadata with one member replaced. */
static enum error_code parse_with(struct table *table, const char *name, const char *value)
{
    json_t *json = json_deep_copy(metadata_json(table->metadata));
    json_object_set_new(json, name, json_loads(value, JSON_DECODE_ANY, NULL));
    char *text = json_dumps(json, 0);
    struct metadata *parsed = NULL;
    struct error err;
    bool ok = metadata_parse(bytes_of(text), "file:///store/x", &parsed, &err);
    if (ok)
        assert_true(json_equal(json, metadata_json(parsed)));
    metadata_free(parsed);
    free(text);
    json_decref(json);
    return ok ? ERROR_NONE : err.code;
}

static void damaged_metadata_is_refused(void **state)
{
    (void)state;
    static const char *const damage[][2] = {
        {"location", "1"},
        {"last-sequence-number", "-1"},
        {"schemas", "[]"},
        {"default-spec-id", "9"},
        {"snapshots", "[{}]"},
        {"properties", "[]"},
        {"current-snapshot-id", "5"},
        {"partition-specs", "[{\"spec-id\":1,\"fields\":[{\"name\":\"x\",\"transform\":\"day\","
                            "\"source-id\":1,\"field-id\":1000}]}]"},
    };
    struct table table = table_make("id long", "id");
    assert_int_equal(parse_with(&table, "unknown", "[9007199254740993]"), ERROR_NONE);
    assert_int_equal(parse_with(&table, "format-version", "4"), ERROR_UNSUPPORTED);
    assert_int_equal(parse_with(&table, "format-version", "3"), ERROR_CORRUPT); /* no next-row-id */
    for (size_t i = 0; i < ARRAY_COUNT(damage); i++)
        assert_int_equal(parse_with(&table, damage[i][0], damage[i][1]), ERROR_CORRUPT);
    table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(schemas_round_trip),
        cmocka_unit_test(equal_schemas_share_an_id),
        cmocka_unit_test(partition_fields_keep_their_ids),
        cmocka_unit_test(a_new_column_takes_a_partition_fields_name),
        cmocka_unit_test(changing_a_copy_leaves_the_original),
        cmocka_unit_test(the_metadata_log_is_bounded),
        cmocka_unit_test(damaged_metadata_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
