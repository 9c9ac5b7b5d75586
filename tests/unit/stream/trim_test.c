/* Retention, the budget and the reserve. */
#include "stream/rig.h"

static const struct batch_shape KILOBYTES_4 = {.value_bytes = 4000};

static void fill(struct rig *rig, uint64_t topic, int count)
{
    for (int i = 0; i < count; i++)
        assert_int_equal(rig_produce(rig, topic, 0, KILOBYTES_4).result, STREAM_OK);
}

static void commit_all(struct rig *rig, uint64_t topic)
{
    rig_commit(rig, topic, stream_topic_end(rig->stream, topic), NULL);
}

static size_t fetch_count(struct rig *rig, uint64_t topic, int64_t offset,
                          enum stream_result result)
{
    struct stream_fetch fetch;
    struct stream_fetch_part part = {topic, 0, offset, .bytes_max = SIZE_MAX};
    rig_fetch(rig, &fetch, &part, 1, SIZE_MAX);
    stream_fetch_release(rig->stream, &fetch);
    assert_int_equal(part.result, result);
    return part.batch_count;
}

static void test_files_wait_for_retention_and_the_table(void **state)
{
    (void)state;
    struct rig rig;
    rig_start(&rig, 1, 0);
    uint64_t topic = rig_create(&rig, "t", 1, "retention.ms", "60000");
    fill(&rig, topic, 30);
    rig_wait(&rig, 59);
    assert_int_equal(fetch_count(&rig, topic, 0, STREAM_OK), 30);

    rig_wait(&rig, 4);
    assert_int_equal(rig_bounds(&rig, topic, 0).log_start, 30);
    fetch_count(&rig, topic, 29, STREAM_OUT_OF_RANGE);
    rig_crash(&rig);
    rig_wait(&rig, 3);
    struct stream_cursor *cursor =
        stream_cursor_open(rig.stream, topic, (struct stream_progress){0});
    struct stream_event event;
    for (int64_t offset = 0; offset < 30; offset++) {
        assert_true(stream_cursor_next(cursor, (struct position){UINT64_MAX}, &event, &rig.err));
        assert_int_equal(event.base_offset, offset);
    }
    stream_cursor_close(cursor);

    commit_all(&rig, topic);
    rig_wait(&rig, 3);
    assert_true(sim_used_bytes(rig.sim) < 2 * IO_BLOCK_BYTES);
    rig_crash(&rig);
    assert_int_equal(rig_bounds(&rig, topic, 0).log_start, 30);
    assert_int_equal(rig_produce(&rig, topic, 0, KILOBYTES_4).base_offset, 30);
    assert_int_equal(fetch_count(&rig, topic, 30, STREAM_OK), 1);
    rig_finish(&rig);
}

static void test_one_retained_batch_keeps_only_its_segment(void **state)
{
    (void)state;
    struct rig rig;
    rig_start(&rig, 1, 0);
    uint64_t brief = rig_create(&rig, "brief", 1, "retention.ms", "1000");
    uint64_t lasting = rig_create(&rig, "lasting", 1, "retention.ms", "-1");
    for (int i = 0; i < 3; i++) {
        fill(&rig, lasting, 1);
        fill(&rig, brief, 20);
    }
    commit_all(&rig, brief);
    commit_all(&rig, lasting);
    rig_wait(&rig, 30);
    rig_crash(&rig);
    assert_int_equal(rig_metric(&rig, "tarn_journal_segments"), 4);
    assert_int_equal(rig_bounds(&rig, brief, 0).log_start, 60);
    for (int64_t offset = 0; offset < 3; offset++)
        assert_int_equal(fetch_count(&rig, lasting, offset, STREAM_OK), 3 - offset);

    fill(&rig, lasting, 1);
    assert_ok(catalog_drop(rig.catalog, lasting, &rig.err), &rig.err);
    stream_remove_topic(rig.stream, lasting);
    rig_wait(&rig, 6);
    assert_true(rig_metric(&rig, "tarn_journal_bytes") < 100);
    rig_finish(&rig);
}

static void test_retention_by_size(void **state)
{
    (void)state;
    struct rig rig;
    rig_start(&rig, 1, 0);
    uint64_t topic = rig_create(&rig, "t", 1, "retention.bytes", "40000");
    for (int64_t end = 1; end <= 50; end++) {
        fill(&rig, topic, 1);
        commit_all(&rig, topic);
        rig_wait(&rig, 2);
        int64_t kept = end - rig_bounds(&rig, topic, 0).log_start;
        assert_in_range(kept, end < 10 ? end : 10, 13); /* A segment holds three. */
        if (end % 7 == 0)
            rig_crash(&rig);
    }
    assert_true(rig_metric(&rig, "tarn_journal_bytes") < 60000);
    rig_finish(&rig);
}

static void expect_only_producers_refused(struct rig *rig, uint64_t topic, const char *setting)
{
    assert_int_equal(rig_produce(rig, topic, 0, KILOBYTES_4).result, STREAM_FULL);
    assert_int_equal(rig->err.code, ERROR_FULL);
    assert_non_null(strstr(rig->err.message, setting));
    assert_true(stream_may_produce(rig->stream, NULL));

    struct single marked;
    struct stream_request requests[2] = {{.done = rig_ignore}, {.done = rig_ignore}};
    struct stream_offset offset = {topic, .offset = 1};
    rig_send(rig, &marked, topic, 0, KILOBYTES_4, (struct stream_mark){{1}, 1});
    stream_append_alter(rig->stream, topic, bytes_of("change"), &requests[0]);
    stream_commit_offsets(rig->stream, bytes_of("g"), &offset, 1, &requests[1]);
    sim_run(rig->sim);
    assert_int_equal(marked.part.result, STREAM_OK);
    assert_true(!requests[0].error.code && !requests[1].error.code);

    rig_commit(rig, topic, requests[0].position, NULL);
    rig_wait(rig, 100);
    assert_int_equal(fetch_count(rig, topic, 0, STREAM_OK), marked.part.base_offset + 1);
    assert_int_equal(rig_produce(rig, topic, 0, KILOBYTES_4).result, STREAM_FULL);

    rig_commit(rig, topic, requests[0].position, json_pack("{ss}", "retention.ms", "1000"));
    rig_wait(rig, 4);
    assert_int_equal(rig_produce(rig, topic, 0, KILOBYTES_4).base_offset,
                     marked.part.base_offset + 1);
}

static void test_budget_slows_and_then_refuses(void **state)
{
    (void)state;
    enum { HOT_BYTES = 2 << 20 };
    struct rig rig;
    rig_start(&rig, 1, HOT_BYTES);
    uint64_t topic = rig_create(&rig, "t", 1, NULL, NULL);
    unsigned waits = 0;
    for (bool full = false; !full;) {
        if (!stream_may_produce(rig.stream, NULL)) {
            assert_true(rig_metric(&rig, "tarn_journal_bytes") > HOT_BYTES * 0.9);
            waits++;
        }
        if (!waits || !stream_may_produce(rig.stream, NULL))
            stream_tick(rig.stream);
        for (int i = 0; i < (waits ? 1 : 20) && !full; i++)
            full = rig_produce(&rig, topic, 0, KILOBYTES_4).result == STREAM_FULL;
    }
    assert_true(waits >= 2);
    assert_in_range(rig_metric(&rig, "tarn_journal_bytes"), HOT_BYTES - 4200, HOT_BYTES + 200);
    expect_only_producers_refused(&rig, topic, "journal.hot-bytes");
    rig_finish(&rig);
}

static void test_reserve_keeps_room_on_the_disk(void **state)
{
    (void)state;
    struct rig rig;
    rig_start(&rig, 1, 0);
    uint64_t topic = rig_create(&rig, "t", 1, NULL, NULL);
    sim_set_disk_bytes(rig.sim, 300000);
    while (rig_produce(&rig, topic, 0, KILOBYTES_4).result == STREAM_OK) {
    }
    assert_in_range(300000 - sim_used_bytes(rig.sim), 56 << 10, 72 << 10);
    expect_only_producers_refused(&rig, topic, "journal.reserve-bytes");
    rig_finish(&rig);
}

static void move_clock(struct rig *rig, int64_t ms)
{
    sim_set_wall_ms(rig->sim, sim_io(rig->sim)->wall_ms(sim_io(rig->sim)) + ms);
}

static void test_a_clock_that_was_behind_expires_no_younger_batch(void **state)
{
    (void)state;
    static const int64_t YEAR_MS = 365LL * 24 * 3600 * 1000;
    for (int offloads = 0; offloads < 2; offloads++) {
        struct rig rig;
        (offloads ? rig_start_offloading : rig_start)(&rig, 1, offloads ? 128 << 10 : 0);
        uint64_t topic = rig_create(&rig, "t", 1, "retention.ms", "600000");
        for (int i = 0; i < 60; i++) {
            move_clock(&rig, i == 10 ? -YEAR_MS : 0);
            fill(&rig, topic, 1);
            rig_wait(&rig, 1);
        }
        commit_all(&rig, topic);
        move_clock(&rig, YEAR_MS);
        rig_wait(&rig, 100);
        assert_int_equal(rig_bounds(&rig, topic, 0).log_start, 0);
        rig_wait(&rig, 800);
        assert_int_equal(rig_bounds(&rig, topic, 0).log_start, 60);
        rig_finish(&rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_files_wait_for_retention_and_the_table),
        cmocka_unit_test(test_one_retained_batch_keeps_only_its_segment),
        cmocka_unit_test(test_retention_by_size),
        cmocka_unit_test(test_a_clock_that_was_behind_expires_no_younger_batch),
        cmocka_unit_test(test_budget_slows_and_then_refuses),
        cmocka_unit_test(test_reserve_keeps_room_on_the_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
