#include "columns/schema.h"

#include "support/test.h"

static struct schema *parse(const char *text)
{
    struct schema *schema = NULL;
    struct error err;
    assert_ok(schema_parse(text, &schema, &err), &err);
    return schema;
}

static void assert_columns(const struct schema *schema, const char *expected)
{
    struct buffer text = {0};
    field_format_type(&schema->root, &text);
    text.size--;
    assert_string_equal(buffer_string(&text) + strlen("struct<"), expected);
    buffer_free(&text);
}

static void assert_refused(const char *text, enum error_code code, const char *message,
                           const char *hint)
{
    struct schema *schema = NULL;
    struct error err;
    assert_false(schema_parse(text, &schema, &err));
    assert_null(schema);
    assert_int_equal(err.code, code);
    if (!strstr(err.message, message) || !strstr(err.hint, hint))
        fail_msg("%.60s: %s / %s", text, err.message, err.hint);
}

static void reads_every_spelling_and_its_own_output(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a boolean,b int,c long,d float,e double",
         "a: boolean, b: int, c: long, d: float, e: double"},
        {"a date, b time, c timestamp, d timestamptz",
         "a: date, b: time, c: timestamp, d: timestamptz"},
        {"a string, b uuid, c fixed[16], d binary", "a: string, b: uuid, c: fixed[16], d: binary"},
        {"a decimal(12,2), b NUMERIC ( 38 )", "a: decimal(12, 2), b: decimal(38, 0)"},
        {"a BIGINT, b Integer, c bool, d text", "a: long, b: int, c: boolean, d: string"},
        {"a varchar(20), b double  precision", "a: string, b: double"},
        {"at TIMESTAMP(3) WITH TIME ZONE", "at: timestamptz"},
        {"\n  a: long,\r\n\tb :int,\n", "a: long, b: int"},
        {"\"unit price\" int, `a\"``b` int, größe int",
         "\"unit price\": int, \"a\"\"`b\": int, größe: int"},
        {"a ARRAY <map<decimal(4,1),list<int>>>", "a: list<map<decimal(4, 1), list<int>>>"},
        {"list struct<map: int, _raw long>, a.b int",
         "list: struct<map: int, _raw: long>, a.b: int"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct schema *schema = parse(cases[i][0]);
        assert_columns(schema, cases[i][1]);
        struct schema *again = parse(cases[i][1]);
        assert_true(schema_equal(schema, again));
        schema_free(schema);
        schema_free(again);
    }
}

static void names_the_place_and_the_remedy(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"", "expected a column's name", "id long"},
        {"id", "column \"id\": expected a type", "id long"},
        {"a int,, b int", "at \", b int\"", "id long"},
        {"a struct<b: strng>", "column \"a.b\": unknown type \"strng\"", "mean \"string\""},
        {"a timestmptz", "unknown type", "mean \"timestamptz\""},
        {"a geography", "unknown type", "Use boolean"},
        {"id long name string", "\"long name string\"", "comma"},
        {"id long NOT NULL", "unknown type", "optional"},
        {"a decimal", "not a valid decimal", "decimal(P, S)"},
        {"a decimal(39, 0)", "not a valid decimal", "1 to 38"},
        {"a decimal(265, 0)", "not a valid decimal", "1 to 38"},
        {"a decimal(2, 3)", "not a valid decimal", "1 to 38"},
        {"a decimal(9, 2, 1)", "not a valid decimal", "1 to 38"},
        {"a fixed[0]", "not a valid fixed", "1 to 4096"},
        {"a fixed[4294967297]", "not a valid fixed", "1 to 4096"},
        {"a timestamp(9)", "not a valid timestamp", "Write timestamp"},
        {"a string[]", "not a valid string", "list<string>"},
        {"a list", "not a valid list", "list<TYPE>"},
        {"a list<int", "column \"a\": expected \">\", but the list ends", ""},
        {"a list<int>>", "expected a comma at \">\"", ""},
        {"a map<string>", "expected a comma and the type", ""},
        {"a map<list<int>, int>", "key cannot be", "list<struct"},
        {"a struct<>", "expected a column's name", ""},
        {"\"a int", "closing quote", ""},
        {"a\xff int", "not UTF-8", "UTF-8"},
        {"id int, ID long", "column \"ID\": an earlier column", "Rename"},
        {"Straße int, STRASSE long", "an earlier column", "Rename"},
        {"\"a.b\" int, a struct<b: int>", "dotted path", "Rename"},
        {"_Raw binary", "tarn adds", "another name"},
        {"_kafka.offset long", "tarn adds", "another name"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_refused(cases[i][0], ERROR_INVALID, cases[i][1], cases[i][2]);
}

static void write_wide(struct buffer *text, int size)
{
    for (int i = 0; i < size; i++)
        buffer_printf(text, "c%d int,", i);
}

static void write_deep(struct buffer *text, int size)
{
    buffer_text(text, "a ");
    for (int i = 1; i < size; i++)
        buffer_text(text, "list<");
    buffer_text(text, "int");
    memset(buffer_extend(text, size - 1), '>', size - 1);
}

static void write_long_name(struct buffer *text, int size)
{
    buffer_printf(text, "%0*d int", size, 0);
}

static void stops_just_past_each_limit(void **state)
{
    (void)state;
    static const struct {
        void (*write)(struct buffer *text, int size);
        int limit;
        const char *message;
    } cases[] = {{write_wide, SCHEMA_COLUMNS_MAX, "at most 1000 columns"},
                 {write_deep, SCHEMA_DEPTH_MAX, "more than 32 deep"},
                 {write_long_name, SCHEMA_NAME_BYTES_MAX, "longer than 1024 bytes"}};
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct buffer text = {0};
        cases[i].write(&text, cases[i].limit);
        schema_free(parse(buffer_string(&text)));
        text.size = 0;
        cases[i].write(&text, cases[i].limit + 1);
        assert_refused(buffer_string(&text), ERROR_LIMIT, cases[i].message, "");
        buffer_free(&text);
    }
}

static void finds_fields_by_id_name_and_path(void **state)
{
    (void)state;
    struct schema *schema = parse("a struct<b: int>, a.c list<struct<Été: int>>, m map<int, int>");
    struct field *summer = schema_find_path(schema, "A.C.element.éTÉ");
    assert_non_null(summer);
    assert_ptr_equal(schema_find_id(schema, 5), summer);
    assert_int_equal(schema_find_path(schema, "a.b")->id, 2);
    assert_null(schema_find_path(schema, "a."));
    assert_null(schema_find_id(schema, 0));
    assert_null(field_find_child(&schema->root, bytes_of("a.b")));
    assert_true(schema_find_path(schema, "m.key")->required);
    assert_false(schema_find_path(schema, "m.value")->required);
    assert_int_equal(field_count_leaves(&schema->root), 4);

    struct field *upper = schema_add(schema, &schema->root, 3, bytes_of("M"), summer->type);
    assert_ptr_equal(field_find_child(&schema->root, bytes_of("M")), upper);

    struct buffer text = {0};
    field_format_path(summer, &text);
    name_fold(bytes_of(" ΣΊΣΥΦΟΣ ß \xff"), &text);
    assert_string_equal(buffer_string(&text), "a.c.element.Été σίσυφοσ ss \xff");
    buffer_free(&text);
    schema_free(schema);
}

static void changes_never_reuse_an_id(void **state)
{
    (void)state;
    struct schema *schema = parse("a int, b list<long>, c string");
    struct schema *copy = schema_copy(schema);
    assert_true(schema_equal(schema, copy));

    struct field *list = schema_find_path(copy, "b");
    schema_remove(schema_find_path(copy, "c"));
    schema_remove(schema_find_path(copy, "a"));
    struct field *added = schema_add_copy(copy, &copy->root, 0, schema_find_path(schema, "a"));
    schema_add(copy, &copy->root, 2, bytes_of("c"), (struct type){.id = TYPE_STRING});
    assert_columns(copy, "a: int, b: list<long>, c: string");
    assert_int_equal(added->id, 5);
    assert_int_equal(copy->last_field_id, 6);
    assert_ptr_equal(copy->root.children[1], list);
    assert_false(schema_equal(schema, copy));
    schema_free(schema);
    schema_free(copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_spelling_and_its_own_output),
        cmocka_unit_test(names_the_place_and_the_remedy),
        cmocka_unit_test(stops_just_past_each_limit),
        cmocka_unit_test(finds_fields_by_id_name_and_path),
        cmocka_unit_test(changes_never_reuse_an_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
