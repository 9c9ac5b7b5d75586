/* Keyed records as changes. Texts here have ' for ", and end where their padding does. */
#include <stdlib.h>

#include "base/memory.h"
#include "formats/packed.h"
#include "formats/row_maker.h"
#include "iceberg/partition.h"
#include "support/test.h"

struct table {
    json_t *explicit;
    struct settings settings;
    struct shape *shape;
    struct schema *schema;
    struct rows rows;
    struct row_maker *maker;
    struct changes changes;
    struct mishaps mishaps;
    struct record_headers headers; /* of the records to come */
    struct buffer said;
};

static void swap_quotes(uint8_t *text, size_t size, uint8_t from, uint8_t to)
{
    for (size_t i = 0; i < size; i++)
        text[i] = text[i] == from ? to : text[i];
}

static struct bytes padded(const char *text)
{
    if (!text)
        return (struct bytes){0};
    struct bytes source = bytes_of(text);
    uint8_t *copy = mem_alloc(source.size + JSON_PADDING_BYTES);
    memcpy(copy, source.data, source.size);
    memset(copy + source.size, ' ', JSON_PADDING_BYTES);
    swap_quotes(copy, source.size, '\'', '"');
    return bytes_make(copy, source.size);
}

static void drop_rows(struct table *table)
{
    row_maker_free(table->maker);
    rows_free(&table->rows);
    schema_free(table->schema);
}

static void renew(struct table *table)
{
    drop_rows(table);
    table->schema = schema_copy(shape_schema(table->shape));
    struct field *root = &table->schema->root;
    if (table->settings.format_version == 3)
        schema_add(table->schema, root, root->child_count, bytes_of(COLUMN_ROW_ID),
                   (struct type){.id = TYPE_LONG})
            ->id = FIELD_ID_ROW_ID;
    rows_init(&table->rows, table->schema);
    table->maker = row_maker_new(table->shape, &table->rows, &table->settings, false);
}

static void commit(struct table *table)
{
    struct shape *next = shape_new(shape_schema(table->shape), &table->settings);
    shape_free(table->shape);
    table->shape = next;
    renew(table);
}

static void open_table(struct table *table, const char *settings)
{
    struct bytes text = padded(settings);
    *table = (struct table){.explicit = json_loadb((const char *)text.data, text.size, 0, NULL)};
    free((void *)text.data);
    struct error err;
    struct partition_spec spec;
    assert_ok(settings_parse(table->explicit, NULL, &table->settings, &err) &&
                  settings_layout(&table->settings, &table->schema, &spec, &err),
              &err);
    table->shape = shape_new(table->schema, &table->settings);
    renew(table);
}

static void close_table(struct table *table)
{
    drop_rows(table);
    shape_free(table->shape);
    changes_free(&table->changes);
    mishaps_free(&table->mishaps);
    buffer_free(&table->said);
    json_decref(table->explicit);
}

static void say_row(struct table *table, const struct change *change)
{
    struct buffer packed = {0};
    packed_write(&table->rows, change->row, &packed);
    for (size_t i = 0; i < table->schema->root.child_count; i++) {
        const struct field *field = table->schema->root.children[i];
        struct bytes value = packed_find(buffer_bytes(&packed), field->id);
        if (!change_gives(change, i) && field->id != FIELD_ID_ROW_ID) {
            buffer_printf(&table->said, " keep(%s)", field->name);
        } else if (value.data) {
            buffer_printf(&table->said, " %s=", field->name);
            packed_format_value(field, value, &table->said);
        }
    }
    buffer_free(&packed);
}

static const char *said(struct table *table)
{
    swap_quotes(table->said.data, table->said.size, '"', '\'');
    return buffer_string(&table->said);
}

/* Gives the changes in words, or the reason for rejecting the record, whose bytes it frees. */
static const char *take_record(struct table *table, struct record record)
{
    struct schema *before = schema_copy(shape_schema(table->shape));
    enum row_outcome outcome;
    changes_clear(&table->changes);
    for (int tries = 0;; tries++, renew(table)) {
        uint32_t row_count = table->rows.count;
        outcome = row_maker_add_changes(table->maker, 0, &record, &table->changes, &table->mishaps);
        assert_true(outcome == ROW_ADDED ||
                    (table->rows.count == row_count && !table->changes.count));
        if (outcome == ROW_ADDED || outcome == ROW_REJECTED)
            break;
        assert_int_equal(tries, 0);
    }
    table->said.size = 0;
    if (outcome == ROW_REJECTED) {
        assert_true(schema_equal(before, shape_schema(table->shape)));
        buffer_text(&table->said, row_maker_rejection(table->maker)->reason);
    }
    for (size_t i = 0; i < table->changes.count; i++) {
        static const char *const ops[] = {"upsert", "delete", "truncate", "depart", "recall"};
        const struct change *change = &table->changes.items[i];
        assert_int_equal(change->ordinal, i);
        buffer_printf(&table->said, "%s%s", i ? "; " : "", ops[change->op]);
        if (change->op != CHANGE_TRUNCATE)
            say_row(table, change);
    }
    schema_free(before);
    free((void *)record.key.data);
    free((void *)record.value.data);
    return said(table);
}

static const char *take(struct table *table, const char *key, const char *value)
{
    return take_record(
        table,
        (struct record){.key = padded(key), .value = padded(value), .headers = table->headers});
}

/* The users' columns, with * after those of the key. */
static const char *columns(struct table *table)
{
    table->said.size = 0;
    for (struct field **at = table->schema->root.children; strcmp((*at)->name, COLUMN_KAFKA) != 0;
         at++) {
        assert_int_equal((*at)->is_key, (*at)->required);
        buffer_printf(&table->said, "%s%s%s ", table->said.size ? ", " : "", (*at)->name,
                      (*at)->is_key ? "*" : "");
        field_format_type(*at, &table->said);
    }
    return said(table);
}

#define EXPECT(key, value, changes) assert_string_equal(take(&table, key, value), changes)

static void plain_records_upsert_and_delete(void **state)
{
    (void)state;
    struct table table;
    open_table(&table, "{'tarn.key':'id','format-version':'3'}");
    EXPECT("7", NULL, "");
    EXPECT(NULL, "{'ID':7,'_row_id':1}", "upsert ID=7 _rescued='{\\'_row_id\\':1}'");
    EXPECT("7", NULL, "delete ID=7");
    EXPECT("'7'", NULL, "delete ID=7");
    EXPECT(" {'other':1,'Id':7.0}", NULL, "delete ID=7");
    EXPECT("seven", NULL, "");
    EXPECT(NULL, "{'id':0.5}", "upsert ID='0.5'");
    EXPECT("seven", NULL, "delete ID='seven'");
    EXPECT("007", NULL, "delete ID='007'");
    EXPECT("{half", NULL, "delete ID='{half'");
    EXPECT("", NULL, "delete ID=''");
    assert_string_equal(columns(&table), "ID* string");
    close_table(&table);
}

static void a_record_without_a_usable_key_is_rejected(void **state)
{
    (void)state;
    struct table table;
    open_table(&table, "{'tarn.key':'a, b','tarn.columns':'a int, n int'}");
    EXPECT(NULL, "{'a':1,'new':1,'n':'x'}", "missing_key");
    EXPECT(NULL, "{'a':1,'b':2,'b':null}", "missing_key");
    EXPECT(NULL, "{'a':'x','b':2}", "invalid_key");
    EXPECT(NULL, "{'a':1,'b':{'c':2}}", "invalid_key");
    EXPECT(NULL, "{'a':1,'b':'\\ud800'}", "invalid_key");
    EXPECT(NULL, "{'a':1,'b':2,}", "invalid_json");
    EXPECT(NULL, "{'a':1,'b':'\xff'}", "invalid_utf8");
    EXPECT(NULL, "[1]", "invalid_json");
    EXPECT(NULL, NULL, "missing_key");
    EXPECT("1", NULL, "invalid_key");
    EXPECT("{'a':1}", NULL, "missing_key");
    assert_int_equal(table.mishaps.rescued.counts.count, 0);
    EXPECT(NULL, "{'a':1,'b':2}", "upsert a=1 b=2");
    commit(&table);
    EXPECT(NULL, "{'a':1,'b':'x'}", "invalid_key");
    close_table(&table);
}

static void a_partial_record_gives_what_it_names(void **state)
{
    (void)state;
    struct table table;
    open_table(&table, "{'tarn.key':'id','tarn.merge':'partial','format-version':'3',"
                       "'tarn.columns':'id int, a int, b int, c struct<a: int>'}");
    EXPECT(NULL, "{'id':1,'a':null,'b':'x'}", "upsert id=1 keep(c) _rescued='{\\'b\\':\\'x\\'}'");
    EXPECT(NULL, "{'id':1,'c':{'a':2}}", "upsert id=1 keep(a) keep(b) c={'a':2}");
    close_table(&table);
}

static void a_compacted_topic_keeps_every_value(void **state)
{
    (void)state;
    struct table table;
    open_table(&table, "{'cleanup.policy':'compact','tarn.format':'json'}");
    EXPECT("k", "{'n':1}", "upsert n=1 _raw='eyJuIjoxfQ=='");
    EXPECT("k", "{'n':2,}", "upsert _raw='eyJuIjoyLH0='");
    EXPECT("", NULL, "delete");
    EXPECT(NULL, "{}", "missing_key");
    close_table(&table);
}

static void width_rescues_and_size_rejects(void **state)
{
    (void)state;
    struct table table;
    struct buffer text = {0};
    open_table(&table, "{'tarn.key':'id','tarn.columns':'l list<fixed[4096]>'}");
    buffer_text(&text, "{'l':[null");
    for (int i = 0; i < 17000; i++)
        buffer_text(&text, ",null");
    buffer_text(&text, "]");
    for (int i = 0; i < SCHEMA_COLUMNS_MAX; i++)
        buffer_printf(&text, ",'c%d':1", i);
    buffer_text(&text, ",'id':1}");
    assert_non_null(
        strstr(take(&table, NULL, buffer_string(&text)), "c998=1 id=1 _rescued='{\\'l\\':[null"));
    memset(buffer_extend(&text, DEAD_LETTER_BYTES_MAX), ' ', DEAD_LETTER_BYTES_MAX);
    EXPECT(NULL, buffer_string(&text), "too_large");
    buffer_free(&text);
    close_table(&table);
}

static const char *look_up(struct table *table, const char *key)
{
    struct bytes text = padded(key);
    struct error err;
    bool fits;
    uint32_t row = table->rows.count;
    bool ok = row_maker_add_key(table->maker, text, &fits, &err);
    free((void *)text.data);
    assert_int_equal(table->rows.count, row + fits);
    if (!fits)
        return ok ? "none" : "error";
    table->said.size = 0;
    say_row(table, &(struct change){.row = row});
    return said(table);
}

static void look_ups_convert_as_records_do(void **state)
{
    (void)state;
    struct table table;
    open_table(
        &table,
        "{'tarn.format':'debezium','tarn.key':'d,n','tarn.columns':'d date, n decimal(4,1)'}");
    assert_string_equal(look_up(&table, "{'N':'1.5','d':1,'x':0}"), " d='1970-01-02' n=1.5");
    assert_string_equal(look_up(&table, "{'d':1,'n':1.55}"), "none");
    assert_string_equal(look_up(&table, "{'d':1,'n':null}"), "none");
    assert_string_equal(look_up(&table, "{'d':1}"), "error");
    assert_string_equal(look_up(&table, "1"), "error");
    close_table(&table);

    open_table(&table, "{'cleanup.policy':'compact'}");
    const char *const keys[] = {"{'partition':2,'key':'hi'}",
                                "{'partition':2,'key':{'base64':'aGk='}}"};
    for (uint32_t i = 0; i < ARRAY_COUNT(keys); i++) {
        assert_string_equal(look_up(&table, keys[i]), "");
        const struct column *kafka = table.rows.root.children[0].children;
        assert_int_equal(column_get(&kafka[KAFKA_FIELD_PARTITION], i).integer, 2);
        assert_true(bytes_equal(column_get(&kafka[KAFKA_FIELD_KEY], i).bytes, bytes_of("hi")));
    }
    assert_string_equal(look_up(&table, "hi"), "error");
    close_table(&table);
}

static void set_header(struct table *table, struct buffer *encoded, const char *text)
{
    encoded->size = 0;
    buffer_zigzag(encoded, (int64_t)strlen(HEADER_COLUMNS));
    buffer_text(encoded, HEADER_COLUMNS);
    buffer_zigzag(encoded, (int64_t)strlen(text));
    buffer_text(encoded, text);
    table->headers = (struct record_headers){encoded->data, encoded->data + encoded->size, 1};
}

static void a_header_types_only_what_is_not_fixed(void **state)
{
    (void)state;
    struct table table;
    struct buffer header = {0};
    open_table(&table, "{'tarn.key':'id','tarn.columns':'id long'}");
    EXPECT(NULL, "{'id':1,'p':2}", "upsert id=1 p=2");
    set_header(&table, &header, "id string, p decimal(4,2), s struct<u: uuid>");
    EXPECT(NULL, "{'p':2}", "missing_key");
    EXPECT(NULL, "{'id':1,'p':2}", "upsert id=1 p=2.00");
    set_header(&table, &header, "p decimal(6,1), s struct<m: map<int, date>>");
    EXPECT(NULL, "{'id':1}", "upsert id=1");
    commit(&table);
    set_header(&table, &header, "p string");
    EXPECT(NULL, "{'id':1}", "upsert id=1");
    set_header(&table, &header, "no such type");
    EXPECT(NULL, "{'id':1}", "upsert id=1");
    assert_string_equal(columns(&table),
                        "id* long, p decimal(7, 2), s struct<u: uuid, m: map<int, date>>");
    buffer_free(&header);
    close_table(&table);
}

static void debezium_moves_a_row_with_its_new_sequence(void **state)
{
    (void)state;
    struct table table;
    open_table(&table, "{'tarn.format':'debezium','tarn.sequence':'v'}");
    EXPECT(NULL, "{'op':'c','after':{'id':1}}", "missing_key");
    EXPECT("{'_raw':1}", "{'op':'c','after':{'_raw':1}}", "invalid_key");
    EXPECT("{'id':1}", "{'op':'d','before':{'id':1,'x':1,'v':3}}", "delete id=1 v=3");
    EXPECT("{'id':2}", "{'op':'u','before':{'id':1,'v':3},'after':{'id':2,'v':4}}",
           "delete id=1 v=4; upsert id=2 v=4");
    commit(&table);
    EXPECT("{'id':2}", NULL, "");
    EXPECT("{'id':2}", "{'op':'d','before':null}", "delete id=2");
    EXPECT("{'id':2}",
           "{'op':'d','before':{'id':2,'x':'','v':0},'source':{'connector':'postgresql'}}",
           "delete id=2");
    EXPECT("{'id':2}",
           "{'op':'d','before':{'id':2,'x':'a','v':0},'source':{'connector':'postgresql'}}",
           "delete id=2");
    EXPECT("{'id':2}", "{'op':'d','before':{'id':2,'v':0},'source':{'connector':'mysql'}}",
           "delete id=2 v=0");
    EXPECT("{'id':2,'v':1}", "{'op':'c','after':{'id':2,'v':1}}", "invalid_key");
    EXPECT(NULL, "{'op':'t'}", "truncate");
    assert_string_equal(columns(&table), "id* long, v long");
    close_table(&table);
}

static const char *const samples[][3] = {
    {"{'tarn.key':'id,k','tarn.merge':'partial'}", "{'id':1,'k':'a'}",
     "{'id':1,'k':'a','l':[1,{}],'s':{'x':1.5}}"},
    {"{'tarn.key':'id','tarn.partition-by':'day(id)'}", "1717200000", "{'id':'2024-06-01'}"},
    {"{'tarn.format':'debezium','tarn.sequence':'v'}",
     "{'schema':{'fields':[{'field':'id','type':'int32'}]},'payload':{'id':1}}",
     "{'schema':{'fields':[{'field':'after','fields':[{'field':'id','type':'int32'},{'field':'n','"
     "name':"
     "'org.apache.kafka.connect.data.Decimal','parameters':{'scale':'2'}},{'field':'l','type':'"
     "array','items':"
     "{'name':'io.debezium.time.MicroTime'}},{'field':'w','name':'io.debezium.data."
     "VariableScaleDecimal'}]}]},"
     "'payload':{'op':'u','before':{'id':2},'after':{'id':1,'v':1,'n':'/"
     "38=','l':[1,-1],'w':{'scale':1,'value':'AQ=='},"
     "'t':'__debezium_unavailable_value'}}}"},
    {"{'tarn.format':'debezium'}", "{'id':1}", "{'op':'d','before':{'id':1},'after':{'id':2}}"},
    {"{'tarn.format':'canal'}", "",
     "{'data':[{'id':'1','b':'\\u00ff'},{'id':'02'}],'old':[{'id':'3'},null],'type':'UPDATE','"
     "pkNames':['id'],"
     "'mysqlType':{'id':'bigint(20)','b':'blob','d':'decimal(4,2)'},'_tidb':{'a':1}}"},
    {"{'tarn.format':'maxwell'}", "['d','t',[{'id':1}]]",
     "{'type':'update','data':{'id':1,'n':2},'old':{'id':0}}"},
};

static char *damage(const char *text, uint64_t *seed)
{
    static const char alphabet[] = "{}[]',:\\ 0129.-edn\xc3";
    char *copy = mem_strdup(text);
    for (uint64_t count = test_random(seed) % 3; count > 0 && *copy; count--) {
        char *at = copy + test_random(seed) % strlen(copy);
        if (test_random(seed) % 4)
            *at = alphabet[test_random(seed) % (sizeof alphabet - 1)];
        else
            memmove(at, at + 1, strlen(at));
    }
    return copy;
}

/* The writer reads records again after the shape has learnt from later ones. */
static void a_second_reading_rejects_the_same_records(void **state)
{
    (void)state;
    enum { RECORD_COUNT = 40, ROUND_COUNT = 360 };
    for (uint64_t round = 0; round < ROUND_COUNT; round++) {
        const char *const *sample = samples[round % ARRAY_COUNT(samples)];
        bool rejected[RECORD_COUNT];
        size_t added_count = 0;
        struct table table;
        open_table(&table, sample[0]);
        for (int reading = 0; reading < 2; reading++) {
            uint64_t seed = round;
            for (size_t i = 0; i < RECORD_COUNT; i++) {
                char *key = damage(sample[1], &seed);
                char *value = damage(sample[2], &seed);
                const char *words = take(&table, key, test_random(&seed) % 8 ? value : NULL);
                bool is_rejected = *words && table.changes.count == 0;
                if (reading > 0 && is_rejected != rejected[i])
                    fail_msg("round %d: %s and %s gave \"%s\"", (int)round, key, value, words);
                rejected[i] = is_rejected;
                added_count += table.changes.count;
                free(key);
                free(value);
            }
            renew(&table);
        }
        assert_true(added_count > 0);
        close_table(&table);
    }
}

static const char *take_packed(struct table *table, struct bytes value)
{
    void *copy = memcpy(mem_alloc(value.size), value.data, value.size);
    return take_record(table, (struct record){.value = bytes_make(copy, value.size)});
}

#define PACKED(text)                                                                               \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }

/* Fields 1 to 5, and 6 for the list's element. */
static const char packed_settings[] =
    "{'tarn.cdc': 'job', 'tarn.key': 'id',"
    " 'tarn.columns': 'id int, name string, price decimal(2, 1), code fixed[2], tags list<long>'}";

/* clang-format off */
static const struct {
    struct bytes record;
    const char *changes;
} packed_samples[] = {
    {PACKED("\1\0\0\0\0" "\1\1\2" "\2\2hi" "\3\1\17" "\5\3\2\4\0" "\177\1x"),
     "upsert id=1 name='hi' price=1.5 tags=[2,null]"},
    {PACKED("\1\1\3\1\1\2"), "delete id=1"},
    {PACKED("\1\2"), "truncate"},
    {PACKED("\1\0\3\1\1\2\0\0" "\1\1\4"), "delete id=1; upsert id=2"},
    {PACKED("\1\0\3\1\1\2\1\2\0" "\1\1\4"), "depart id=1; recall id=1; upsert id=2 keep(name)"},
    {PACKED("\1\0\0\0\1\3\3NaN" "\1\1\2"), "upsert id=1 _rescued='{\\'price\\':\\'NaN\\'}'"},
    {PACKED("\1\0\0\0\0" "\1\1\2" "\2\1\377" "\3\1\144" "\4\1x"),
     "upsert id=1 _rescued='{\\'name\\':\\'/w==\\',\\'price\\':\\'ZA==\\',\\'code\\':\\'eA==\\'}'"},
    {PACKED("\1\0\3\1\1\2\0\0" "\2\2hi"), "missing_key"},
    {PACKED("\1\0\0\0\0" "\1\5\200\200\200\200\20"), "missing_key"},
    {PACKED("\1\0\0\0\0" "\1\1\2" "\2\5hi"), "invalid_change"},
    {PACKED("\2\2"), "invalid_change"},
};
/* clang-format on */

static void packed_changes_go_by_field_id(void **state)
{
    (void)state;
    struct table table;
    open_table(&table, packed_settings);
    for (size_t i = 0; i < ARRAY_COUNT(packed_samples); i++)
        assert_string_equal(take_packed(&table, packed_samples[i].record),
                            packed_samples[i].changes);
    close_table(&table);
}

static void a_damaged_packed_change_is_taken_whole_or_rejected(void **state)
{
    (void)state;
    struct table table;
    open_table(&table, packed_settings);
    uint64_t seed = 7;
    for (int round = 0; round < 20000; round++) {
        struct bytes sample =
            packed_samples[test_random(&seed) % ARRAY_COUNT(packed_samples)].record;
        uint8_t damaged[64];
        memcpy(damaged, sample.data, sample.size);
        for (uint64_t left = test_random(&seed) % 3; left > 0; left--)
            damaged[test_random(&seed) % sample.size] =
                (uint8_t)(test_random(&seed) % (round % 2 ? 12 : 256));
        take_packed(&table, bytes_make(damaged, sample.size - (round % 5 == 0)));
        const struct column *key = &table.rows.root.children[0];
        assert_true(key->count == table.rows.count && key->null_count == 0);
    }
    assert_true(table.rows.count > 0 && table.mishaps.dead_letters.counts.count == 2);
    close_table(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_records_upsert_and_delete),
        cmocka_unit_test(a_record_without_a_usable_key_is_rejected),
        cmocka_unit_test(a_partial_record_gives_what_it_names),
        cmocka_unit_test(a_compacted_topic_keeps_every_value),
        cmocka_unit_test(width_rescues_and_size_rejects),
        cmocka_unit_test(look_ups_convert_as_records_do),
        cmocka_unit_test(a_header_types_only_what_is_not_fixed),
        cmocka_unit_test(debezium_moves_a_row_with_its_new_sequence),
        cmocka_unit_test(a_second_reading_rejects_the_same_records),
        cmocka_unit_test(packed_changes_go_by_field_id),
        cmocka_unit_test(a_damaged_packed_change_is_taken_whole_or_rejected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
