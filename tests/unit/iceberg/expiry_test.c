#include "iceberg/expiry.h"

#include <stdlib.h>

#include "iceberg/fixture.h"

enum { NOW_MS = 1000 };

static const struct expiry_policy by_age = {550, 1, INT64_MAX, INT64_MAX};

/* Snapshot N is made at N * 100 ms. `parents` has the parent of each from 1, or 0. Gives a digit
 * for each one that is kept. */
static void assert_kept(const char *parents, const char *refs, struct expiry_policy policy,
                        const char *expected, int64_t next_ms)
{
    struct table table = table_make("id long", "");
    json_t *json = json_deep_copy(metadata_json(table.metadata));
    json_t *snapshots = json_array();
    for (int id = 1; parents[id - 1]; id++) {
        json_t *snapshot = json_pack("{s:i, s:i, s:i, s:s}", "snapshot-id", id, "sequence-number",
                                     id, "timestamp-ms", id * 100, "manifest-list", "file:///list");
        if (parents[id - 1] != '0')
            json_object_set_new(snapshot, "parent-snapshot-id",
                                json_integer(parents[id - 1] - '0'));
        json_array_append_new(snapshots, snapshot);
    }
    json_object_set_new(json, "snapshots", snapshots);
    json_object_set_new(json, "current-snapshot-id", json_integer((json_int_t)strlen(parents)));
    json_object_set_new(json, "refs", json_loads(refs, 0, NULL));
    char *text = json_dumps(json, 0);
    struct metadata *metadata = NULL;
    struct error err;
    assert_ok(metadata_parse(bytes_of(text), "file:///store/m.json", &metadata, &err), &err);

    struct expiry expiry;
    expiry_plan(metadata, &policy, NOW_MS, &expiry);
    struct buffer kept = {0};
    for (size_t i = 0; i < expiry.snapshots.count; i++)
        if (expiry.is_kept[i])
            buffer_integer(&kept, expiry.snapshots.items[i].id);
    assert_string_equal(buffer_string(&kept), expected);
    assert_int_equal(expiry.expired_count, strlen(parents) - strlen(expected));
    assert_int_equal(expiry.next_ms, next_ms);
    buffer_free(&kept);
    expiry_free(&expiry);
    metadata_free(metadata);
    free(text);
    json_decref(json);
    table_free(&table);
}

static void test_age_and_counts(void **state)
{
    (void)state;
    assert_kept("0123456", "{}", by_age, "567", 1050);
    assert_kept("0123456", "{}", (struct expiry_policy){0, 1, INT64_MAX, INT64_MAX}, "7",
                INT64_MAX);
    assert_kept("0123456", "{}", (struct expiry_policy){550, 1, 2, INT64_MAX}, "67", 1150);
    assert_kept("0123456", "{}", (struct expiry_policy){550, 4, 2, INT64_MAX}, "4567", INT64_MAX);
    assert_kept("012", "{}", (struct expiry_policy){INT64_MAX, 1, INT64_MAX, INT64_MAX}, "123",
                INT64_MAX);
}

static void test_refs_come_before_the_table(void **state)
{
    (void)state;
    assert_kept("0123456", "{\"a\": {\"snapshot-id\": 2, \"type\": \"tag\"}}", by_age, "2567",
                1050);
    assert_kept("0123456",
                "{\"a\": {\"snapshot-id\": 2, \"type\": \"tag\", \"max-ref-age-ms\": 810}}", by_age,
                "2567", 1010);
    assert_kept("0123456",
                "{\"a\": {\"snapshot-id\": 2, \"type\": \"tag\", \"max-ref-age-ms\": 800}}", by_age,
                "567", 1050);
    assert_kept("0121456",
                "{\"a\": {\"snapshot-id\": 3, \"type\": \"branch\", \"min-snapshots-to-keep\": 2}}",
                by_age, "23567", 1050);
    assert_kept("0123456",
                "{\"main\": {\"snapshot-id\": 7, \"type\": \"branch\", \"max-ref-age-ms\": 1, "
                "\"max-snapshot-age-ms\": 750}}",
                (struct expiry_policy){0, 1, 1, 1}, "34567", 1050);
}

static void test_snapshots_on_no_branch_stay_for_the_age(void **state)
{
    (void)state;
    assert_kept("0111111", "{}", (struct expiry_policy){550, 1, 1, INT64_MAX}, "567", 1050);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_age_and_counts),
        cmocka_unit_test(test_refs_come_before_the_table),
        cmocka_unit_test(test_snapshots_on_no_branch_stay_for_the_age),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
