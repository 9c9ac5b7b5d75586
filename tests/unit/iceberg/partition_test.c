#include <math.h>

#include "fixture.h"

#define COLUMNS                                                                                    \
    "id long, at timestamptz, at_day int, country string, \"unit \"\"price\"\"\" decimal(2,1), "   \
    "geo struct<lat: double>, tags list<string>, \"1st\" int, day date"

static void terms_bind_and_format(void **state)
{
    (void)state;
    static const struct {
        const char *text, *formatted, *names;
    } cases[] = {
        {" ", "", ""},
        {"HOUR ( at ),bucket(16,ID) , country", "hour(at), bucket(16, id), country",
         "at_hour id_bucket_16 country "},
        {"day(at), at_day", "day(at), at_day", "at_day_2 at_day "},
        {"`geo`.lat, truncate(5, \"unit \"\"price\"\"\"), 1st",
         "geo.lat, truncate(5, \"unit \"\"price\"\"\"), 1st",
         "geo_lat unit__price__truncate_5 _1st "},
        {"day, day(day), identity(id), ID, void(id)", "day, day(day), id, void(id)",
         "day day_day id id_void "},
        {"later, day(country), tags.element, id", "id", "id "},
    };
    struct schema *schema = schema_of(COLUMNS);
    struct buffer text = {0};
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct partition_spec spec = spec_of(schema, cases[i].text);
        text.size = 0;
        partition_spec_format(&spec, schema, &text);
        assert_string_equal(buffer_string(&text), cases[i].formatted);
        text.size = 0;
        for (size_t j = 0; j < spec.count; j++)
            buffer_printf(&text, "%s ", spec.fields[j].name);
        assert_string_equal(buffer_string(&text), cases[i].names);
    }
    buffer_free(&text);
    schema_free(schema);
}

static void bad_terms_name_the_cause(void **state)
{
    (void)state;
    static const struct {
        const char *text, *cause;
    } cases[] = {
        {"days(at)", "\"days\" is not a partition transform"},
        {"bucket(id, 16)", "a number of buckets"},
        {"bucket(0, id)", "a number of buckets"},
        {"truncate(99999999999999999999, id)", "a width"},
        {"bucket(4 id)", "position 10"},
        {"day(at", "\")\" at the end"},
        {"id,", "a column's name"},
        {"id country", "expected \",\""},
        {"\"id", "a closing quote"},
        {"id, identity(id)", "given twice"},
        {"a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q", "more than 16"},
        {"later, hour(day)", "its type is date"},
        {"bucket(2, geo.lat)", "its type is double"},
        {"geo", "its type is struct"},
        {"tags.element", "in a list or map"},
        {"truncate(200, `unit \"price\"`)", "too large"},
    };
    struct schema *schema = schema_of(COLUMNS);
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct partition_terms terms;
        struct error err;
        assert_false(partition_terms_parse(cases[i].text, &terms, &err) &&
                     partition_terms_check(&terms, schema, &err));
        if (!strstr(err.message, cases[i].cause) || !err.hint[0])
            fail_msg("%s: %s", cases[i].text, err.message);
        partition_terms_free(&terms);
    }
    schema_free(schema);
}

/* The folder of a row of one column, after checking that both ways to a key agree. */
static void path_of(const char *column, const char *text, struct value value, struct buffer *out)
{
    struct schema *schema = schema_of(column);
    struct partition_spec spec = spec_of(schema, text);
    struct rows rows;
    rows_init(&rows, schema);
    column_put(&rows.root.children[0], 0, value);
    struct partitioner partitioner;
    struct buffer key = {0};
    partitioner_init(&partitioner, &spec, &rows);
    partitioner_key(&partitioner, 0, &key);

    struct value values[PARTITION_FIELDS_MAX];
    for (size_t i = 0; i < spec.count; i++)
        values[i] = transform_apply(spec.fields[i].transform, spec.fields[i].source_type, value);
    out->size = 0;
    partition_key_make(&spec, values, out);
    assert_true(bytes_equal(buffer_bytes(out), buffer_bytes(&key)));

    out->size = 0;
    partition_key_path(&spec, buffer_bytes(&key), out);
    buffer_free(&key);
    rows_free(&rows);
    schema_free(schema);
}

static void paths_are_readable_and_safe(void **state)
{
    (void)state;
    const struct {
        const char *column, *text;
        struct value value;
        const char *path;
    } cases[] = {
        {"c long", "", {.integer = 1}, ""},
        {"c long", "c, void(c)", {.integer = -7}, "c=-7/c_void=null"},
        {"c long", "bucket(4, c)", {.is_null = true}, "c_bucket_4=null"},
        {"c timestamp",
         "year(c), month(c), day(c), hour(c)",
         {.integer = -1},
         "c_year=1969/c_month=1969-12/c_day=1969-12-31/c_hour=1969-12-31-23"},
        {"c timestamptz", "c", {.integer = 61000001}, "c=1970-01-01T00%3A01%3A01.000001Z"},
        {"c string", "c", {.bytes = bytes_of("../a b#\u00e9%")}, "c=..%2Fa%20b%23%C3%A9%25"},
        {"c string", "c", {.bytes = bytes_of("")}, "c="},
        {"c decimal(9,3)", "c", {.unscaled = -50}, "c=-0.050"},
        {"c decimal(9,0)", "c", {.unscaled = 0}, "c=0"},
        {"c binary", "c", {.bytes = bytes_make("\0\xff", 2)}, "c=00ff"},
        {"c float", "c", {.real = -NAN}, "c=nan"},
        {"c boolean", "c", {.integer = 1}, "c=true"},
    };
    struct buffer path = {0};
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        path_of(cases[i].column, cases[i].text, cases[i].value, &path);
        assert_string_equal(buffer_string(&path), cases[i].path);
    }
    buffer_free(&path);
}

static void paths_are_bounded(void **state)
{
    (void)state;
    char slashes[1000];
    struct value value = {.bytes =
                              bytes_make(memset(slashes, '/', sizeof slashes), sizeof slashes)};
    struct buffer text = {0};
    struct buffer path = {0};
    for (size_t count = 1; count <= PARTITION_FIELDS_MAX; count++) {
        buffer_printf(&text, "%struncate(%zu, c)", count > 1 ? "," : "", 900 + count);
        path_of("c string", buffer_string(&text), value, &path);
        assert_in_range(path.size, 100, count == 1 ? 128 : PARTITION_PATH_BYTES_MAX);
        assert_string_equal(buffer_string(&path) + path.size - 3, "%2F");
    }
    buffer_free(&text);
    buffer_free(&path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(terms_bind_and_format),
        cmocka_unit_test(bad_terms_name_the_cause),
        cmocka_unit_test(paths_are_readable_and_safe),
        cmocka_unit_test(paths_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
