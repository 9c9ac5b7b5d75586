/* Reading a metastore's answers, whole, cut short and damaged. */
#include "outside/thrift.h"

#include <stdlib.h>

#include "base/memory.h"
#include "outside/hive_table.h"
#include "support/test.h"

enum { MESSAGE_TYPE_AT = 3, REPLY = 2, MUTANT_COUNT = 20000 };

/* A reply whose result is `old` pointed to `file`. */
static struct buffer make_reply(struct thrift old, const char *file)
{
    json_t *metadata = json_loads(
        "{\"location\": \"s3://b/t\", \"current-schema-id\": 0, \"schemas\": [{\"schema-id\": 0, "
        "\"fields\": [{\"name\": \"s\", \"type\": {\"fields\": [{\"name\": \"A b>\", \"type\": "
        "{\"key\": \"uuid\", \"value\": {\"element\": \"decimal(9, 2)\"}}}]}}]}]}",
        0, NULL);
    struct outside_pointer pointer = {.file = file, .metadata = metadata};
    struct buffer reply = {0};
    thrift_put_call(&reply, "get_table");
    reply.data[MESSAGE_TYPE_AT] = REPLY;
    hive_table_put(&reply, 0, &(struct hive_table){"db", "t", "me", &pointer, old, false, false});
    thrift_put_stop(&reply);
    json_decref(metadata);
    return reply;
}

static void a_changed_table_keeps_what_tarn_does_not_know(void **state)
{
    (void)state;
    struct buffer old = {0};
    json_t *parameters = json_pack("{s:s, s:s}", "theirs", "stays", "metadata_location", "old");
    thrift_put_i64(&old, 77, -5);
    thrift_put_texts(&old, 9, parameters);
    thrift_put_stop(&old);
    struct buffer reply = make_reply((struct thrift){THRIFT_STRUCT, buffer_bytes(&old)}, "new");

    struct thrift result;
    struct outside_table read;
    assert_int_equal(thrift_read_answer(buffer_bytes(&reply), &result), THRIFT_REPLY);
    struct thrift table = thrift_field(result, 0);
    hive_table_read(table, &read);
    assert_string_equal(read.location, "new");
    assert_string_equal(json_string_value(json_object_get(read.properties, "theirs")), "stays");
    assert_int_equal(thrift_integer(thrift_field(table, 77)), -5);
    struct wire columns = thrift_structs(thrift_field(thrift_field(table, 7), 1));
    assert_true(bytes_equal(thrift_text(thrift_field(thrift_take(&columns, THRIFT_STRUCT), 2)),
                            bytes_of("struct<a_b_:map<string,array<decimal(9,2)>>>")));
    outside_table_free(&read);
    json_decref(parameters);
    buffer_free(&reply);
    buffer_free(&old);
}

static void only_a_whole_answer_is_one(void **state)
{
    (void)state;
    struct buffer reply = make_reply((struct thrift){0}, "file");
    struct thrift result;
    for (size_t size = 0; size < reply.size; size++)
        assert_int_equal(thrift_read_answer(bytes_make(reply.data, size), &result), THRIFT_PARTIAL);
    assert_int_equal(thrift_read_answer(bytes_of("HTTP/1.1 400"), &result), THRIFT_NO_ANSWER);

    reply.size = 4 + 4 + strlen("get_table") + 4;
    for (int i = 0; i < 100000; i++)
        thrift_put_struct(&reply, 1);
    memset(buffer_extend(&reply, 100001), THRIFT_STOP, 100001);
    assert_int_not_equal(thrift_read_answer(buffer_bytes(&reply), &result), THRIFT_REPLY);
    buffer_free(&reply);
}

static void damaged_answers_are_read_within_their_bytes(void **state)
{
    (void)state;
    struct buffer reply = make_reply((struct thrift){0}, "file");
    uint64_t seed = 1;
    int whole_count = 0;
    for (int i = 0; i < MUTANT_COUNT; i++) {
        uint8_t *mutant = (uint8_t *)mem_copy(reply.data, reply.size);
        for (int changes = 0; changes < 2; changes++)
            mutant[test_random(&seed) % reply.size] = (uint8_t)(test_random(&seed) % 17 * 15);
        struct thrift result;
        if (thrift_read_answer(bytes_make(mutant, reply.size), &result) == THRIFT_REPLY) {
            struct outside_table table;
            hive_table_read(thrift_field(result, 0), &table);
            assert_true(json_is_object(table.properties));
            outside_table_free(&table);
            whole_count++;
        }
        free(mutant);
    }
    assert_in_range(whole_count, 1, MUTANT_COUNT - 1);
    buffer_free(&reply);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_changed_table_keeps_what_tarn_does_not_know),
        cmocka_unit_test(only_a_whole_answer_is_one),
        cmocka_unit_test(damaged_answers_are_read_within_their_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
