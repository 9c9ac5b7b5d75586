/* Tags at the ends of days, on a simulated machine that fails each call in turn. */
#include "iceberg/travel.h"
#include "rig.h"
#include "table/marks.h"

enum { DAYS = 4, DAY_MS = 86400000, STRIDE = 7 };

/* What the table holds at each day's end: the first day has no row, and the third no change. */
static const int rows_by_day[DAYS] = {0, 2, 2, 3};

struct source {
    uint64_t topic_id;
    int sent_rows;
    int ended_days; /* those whose mark was acknowledged */
};

static bool mark_at(struct rig *rig, const struct source *source, int64_t ms)
{
    struct question question;
    struct mark mark = {.source = "shop", .ms = ms, .since_ms = WATERMARK_NONE};
    struct marked_table table = {source->topic_id, MARK_ADVANCE};
    tables_mark(rig->tables, &mark, &table, 1, ask(rig, &question));
    return succeeds(rig, &question);
}

/* Each row adds a column, so the writer takes the marks before it a second time. */
static bool send_row(struct rig *rig, struct source *source)
{
    char *value = mem_printf("{\"id\": %d, \"c%d\": 1}", source->sent_rows, source->sent_rows);
    struct buffer batch = {0};
    struct batch_builder builder = batch_begin(&batch);
    batch_add(&builder, 1, (struct bytes){0}, bytes_of(value), NULL, 0);
    bool acknowledged = false;
    send_batch(rig, source->topic_id, 0, batch_finish(&builder), &acknowledged);
    settle(rig);
    buffer_free(&batch);
    free(value);
    source->sent_rows += acknowledged;
    return acknowledged;
}

/* Stops at the first failure, and can go on from there: rows are upserts. */
static bool follow(struct rig *rig, struct source *source)
{
    TRY(mark_at(rig, source, 1));
    for (; source->ended_days < DAYS; source->ended_days++) {
        while (source->sent_rows < rows_by_day[source->ended_days])
            TRY(send_row(rig, source));
        TRY(mark_at(rig, source, (source->ended_days + 1) * (int64_t)DAY_MS));
    }
    return source->sent_rows > rows_by_day[DAYS - 1] || send_row(rig, source);
}

static void check_tags(struct rig *rig, const struct source *source)
{
    assert_ok(flush(rig, source->topic_id), &rig->err);
    struct metadata *metadata = committed_metadata(rig, source->topic_id);
    for (int day = 0; day < DAYS; day++) {
        char *name = mem_printf("1970-01-%02d", day + 1);
        struct snapshot tagged;
        assert_ok(travel_find_ref(metadata, name, &tagged, &rig->err), &rig->err);
        assert_int_equal(snapshot_count(&tagged, SUMMARY_ROWS), rows_by_day[day]);
        free(name);
    }
    assert_int_equal(json_object_size(json_object_get(metadata_json(metadata), "refs")), DAYS + 1);
    assert_string_equal(metadata_property(metadata, "tarn.watermark"), "1970-01-05T00:00:00.000Z");
    metadata_free(metadata);
}

static void sweep(bool persistent)
{
    json_t *settings = json_pack("{s:s, s:s, s:s}", "tarn.key", "id", "tarn.changelog", "false",
                                 "tarn.tag-every", "1d");
    bool fired = true;
    for (unsigned call = 1; fired; call = next_call(call, STRIDE)) {
        struct rig rig;
        struct question creation;
        rig_start(&rig, call, SPILLING_BYTES);
        tables_create(rig.tables, "orders", 1, settings, ask(&rig, &creation));
        assert_ok(succeeds(&rig, &creation), &rig.err);
        struct source source = {.topic_id = creation.request.topic_id};

        sim_fail_call(rig.sim, call, persistent);
        bool is_whole = follow(&rig, &source);
        fired = sim_fault_fired(rig.sim);
        assert_true(fired || (is_whole && call > 100));

        rig_crash(&rig);
        rig_open(&rig);
        assert_ok(follow(&rig, &source), &rig.err);
        check_tags(&rig, &source);
        rig_finish(&rig);
    }
    json_decref(settings);
}

static void tags_are_exact_whichever_call_fails(void **state)
{
    (void)state;
    sweep(false);
}

static void tags_are_exact_whenever_the_disk_dies(void **state)
{
    (void)state;
    sweep(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tags_are_exact_whichever_call_fails),
        cmocka_unit_test(tags_are_exact_whenever_the_disk_dies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
