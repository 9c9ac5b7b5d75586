/* Producing, idempotence, reading and group offsets. */
#include "stream/producers.h"
#include "stream/rig.h"

#define SHAPE(...) ((struct batch_shape){__VA_ARGS__})
#define SENT(epoch_, sequence_, count)                                                             \
    SHAPE(.idempotent = true, .producer_id = 9, .epoch = (epoch_), .sequence = (sequence_),        \
          .record_count = (count))
#define expect_part(call, result_, offset)                                                         \
    do {                                                                                           \
        struct stream_produce_part part_ = (call);                                                 \
        assert_int_equal(part_.result, result_);                                                   \
        assert_int_equal(part_.base_offset, offset);                                               \
    } while (0)

static const struct stream_mark NO_MARK;
static struct rig rig;
static uint64_t topic; /* has two partitions */

static int set_up(void **state)
{
    (void)state;
    rig_start(&rig, 1, 0);
    topic = rig_create(&rig, "t", 2, "max.message.bytes", "100000");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rig_finish(&rig);
    return 0;
}

static void test_each_part_gets_its_result(void **state)
{
    (void)state;
    struct buffer large = {0};
    struct bytes batch = batch_of_shape(&rig.batch, SHAPE(.record_count = 3));
    struct stream_produce_part parts[] = {
        {topic, 1, .batch = batch},
        {topic, 2, .batch = batch},
        {topic + 1, 0, .batch = batch},
        {topic, 0, .batch = batch_of_shape(&large, SHAPE(.value_bytes = 100000))},
        {topic, 1, .batch = batch},
    };
    struct stream_produce produce = {
        .request.done = rig_ignore, .parts = parts, .part_count = 5, .all_or_none = true};
    stream_produce(rig.stream, &produce);
    sim_run(rig.sim);
    expect_part(parts[0], STREAM_FAILED, -1);
    assert_non_null(strstr(produce.request.error.message, "max.message.bytes"));

    produce.all_or_none = false;
    stream_produce(rig.stream, &produce);
    assert_int_equal(rig_bounds(&rig, topic, 1).high_watermark, 0);
    sim_run(rig.sim);
    assert_int_equal(produce.request.error.code, ERROR_NONE);
    expect_part(parts[0], STREAM_OK, 0);
    expect_part(parts[1], STREAM_UNKNOWN, -1);
    expect_part(parts[2], STREAM_UNKNOWN, -1);
    expect_part(parts[3], STREAM_TOO_LARGE, -1);
    expect_part(parts[4], STREAM_OK, 3);
    assert_int_equal(rig_bounds(&rig, topic, 1).last_stable, 6);
    buffer_free(&large);
}

static void test_five_batches_are_remembered(void **state)
{
    (void)state;
    for (int32_t i = 0; i < 6; i++) /* An unknown producer may start anywhere. */
        expect_part(rig_produce(&rig, topic, 0, SENT(3, 100 + 2 * i, 2)), STREAM_OK, 2 * i);
    for (int round = 0; round < 3; round++) {
        for (int32_t i = 1; i < 6; i++)
            expect_part(rig_produce(&rig, topic, 0, SENT(3, 100 + 2 * i, 2)), STREAM_DUPLICATE,
                        2 * i);
        expect_part(rig_produce(&rig, topic, 0, SENT(3, 100, 2)), STREAM_OUT_OF_ORDER, -1);
        expect_part(rig_produce(&rig, topic, 0, SENT(3, 113, 1)), STREAM_OUT_OF_ORDER, -1);
        expect_part(rig_produce(&rig, topic, 0, SENT(2, 112, 1)), STREAM_OLD_EPOCH, -1);
        expect_part(rig_produce(&rig, topic, 0, SENT(4, 112, 1)), STREAM_OUT_OF_ORDER, -1);
        (round ? rig_restart : rig_crash)(&rig);
    }
    expect_part(rig_produce(&rig, topic, 0, SENT(4, 0, 1)), STREAM_OK, 12);
    expect_part(rig_produce(&rig, topic, 0, SENT(3, 110, 2)), STREAM_OLD_EPOCH, -1);
    expect_part(rig_produce(&rig, topic, 1, SENT(3, 7, 1)), STREAM_OK, 0);
}

static void test_sequences_wrap(void **state)
{
    (void)state;
    expect_part(rig_produce(&rig, topic, 0, SENT(0, INT32_MAX - 1, 4)), STREAM_OK, 0);
    expect_part(rig_produce(&rig, topic, 0, SENT(0, 2, 1)), STREAM_OK, 4);
    expect_part(rig_produce(&rig, topic, 1, SENT(0, INT32_MAX, 1)), STREAM_OK, 0);
    expect_part(rig_produce(&rig, topic, 1, SENT(0, 0, 1)), STREAM_OK, 1);
}

static void test_failed_write_takes_back_offsets_and_sequences(void **state)
{
    (void)state;
    struct single first;
    struct single retry;
    rig_send(&rig, &first, topic, 0, SENT(0, 0, 2), NO_MARK);
    rig_send(&rig, &retry, topic, 0, SENT(0, 0, 2), NO_MARK);
    sim_set_disk_bytes(rig.sim, 0);
    sim_run(rig.sim);
    expect_part(first.part, STREAM_FULL, -1);
    expect_part(retry.part, STREAM_FULL, -1);

    /* The producer's second batch must not overtake its first, whichever way that was refused. */
    expect_part(rig_produce(&rig, topic, 1, SENT(0, 0, 2)), STREAM_FULL, -1);
    sim_set_disk_bytes(rig.sim, 1 << 20);
    rig_wait(&rig, 1);
    for (int32_t partition = 0; partition < 2; partition++) {
        expect_part(rig_produce(&rig, topic, partition, SENT(0, 2, 2)), STREAM_OUT_OF_ORDER, -1);
        expect_part(rig_produce(&rig, topic, partition, SENT(0, 0, 2)), STREAM_OK, 0);
        expect_part(rig_produce(&rig, topic, partition, SENT(0, 2, 2)), STREAM_OK, 2);
    }
}

static void test_producers_expire_and_are_bounded(void **state)
{
    (void)state;
    rig_produce(&rig, topic, 0, SENT(0, 0, 1));
    sim_advance(rig.sim, PRODUCER_EXPIRY_MS - 2000);
    rig_wait(&rig, 1);
    expect_part(rig_produce(&rig, topic, 0, SENT(0, 50, 1)), STREAM_OUT_OF_ORDER, -1);
    rig_wait(&rig, 2);
    expect_part(rig_produce(&rig, topic, 0, SENT(0, 50, 1)), STREAM_OK, 1);

    struct producers producers = {0};
    struct producer_batch batch = {0};
    for (int64_t id = 0; id <= PRODUCERS_MAX; id++) {
        batch.key.producer_id = id;
        producers_apply(&producers, &batch, id, 0);
    }
    int64_t offset = -1;
    for (batch.key.producer_id = 0; batch.key.producer_id < 2; batch.key.producer_id++)
        assert_int_equal(producers_check(&producers, &batch, &offset),
                         batch.key.producer_id ? STREAM_DUPLICATE : STREAM_OK);
    producers_free(&producers);
}

static void test_producer_ids_never_repeat(void **state)
{
    (void)state;
    for (int64_t expected = 0; expected < 4; expected++) {
        struct stream_request request = {.done = rig_ignore};
        assert_int_equal(stream_new_producer_id(rig.stream, &request), expected);
        sim_run(rig.sim);
        (expected % 2 ? rig_restart : rig_crash)(&rig);
    }
}

static void test_fetch_limits(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < 6; i++)
        rig_produce(&rig, topic, (int32_t)i % 2, SHAPE(.record_count = 3, .tag = i));
    size_t size = rig.batch.size;
    struct stream_fetch fetch;
    struct stream_fetch_part parts[] = {
        {topic, 0, 9, .bytes_max = 1000},  {topic, 0, 4, .bytes_max = 1},
        {topic, 1, 0, .bytes_max = 1},     {topic, 1, 0, .bytes_max = 1000},
        {topic, 0, 10, .bytes_max = 1000}, {topic, 2, 0, .bytes_max = 1000},
    };
    rig_fetch(&rig, &fetch, parts, ARRAY_COUNT(parts), 4 * size - 1);
    const size_t counts[] = {0, 1, 0, 2, 0, 0};
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        assert_int_equal(parts[i].batch_count, counts[i]);
    struct batch batch;
    assert_int_equal(tag_of(parts[1].batches[0], &batch), 2);
    assert_int_equal(batch.base_offset, 3);
    assert_int_equal(batch.leader_epoch, catalog_owner(rig.catalog, topic).epoch);
    assert_int_equal(tag_of(parts[3].batches[1], &batch), 3);
    assert_int_equal(parts[0].result, STREAM_OK);
    assert_int_equal(parts[4].result, STREAM_OUT_OF_RANGE);
    assert_int_equal(parts[5].result, STREAM_UNKNOWN);

    /* Held batches outlast any amount of newer data, and a batch may outgrow the whole cache. */
    for (int i = 0; i < 5; i++)
        rig_produce(&rig, topic, 0, SHAPE(.value_bytes = 99000));
    assert_int_equal(tag_of(parts[1].batches[0], &batch), 2);
    stream_fetch_release(rig.stream, &fetch);
}

static unsigned wakes;

static void wake_watch(struct stream_watch *watch)
{
    (void)watch;
    wakes++;
}

static void test_watch(void **state)
{
    (void)state;
    struct stream_watch watch = {.wake = wake_watch};
    struct stream_fetch_part part = {topic, 1, .bounds.high_watermark = 0};
    wakes = 0;
    stream_watch(rig.stream, &watch, &part, 1);
    rig_produce(&rig, topic, 0, SHAPE(0));
    assert_int_equal(wakes, 0);
    rig_produce(&rig, topic, 1, SHAPE(0));
    rig_produce(&rig, topic, 1, SHAPE(0));
    assert_int_equal(wakes, 1);

    stream_watch(rig.stream, &watch, &part, 1); /* The news came before the call. */
    stream_cancel_watch(rig.stream, &watch);
    sim_run(rig.sim);
    assert_int_equal(wakes, 1);
    stream_watch(rig.stream, &watch, &part, 1);
    sim_run(rig.sim);
    assert_int_equal(wakes, 2);

    part.bounds.high_watermark = 2;
    stream_watch(rig.stream, &watch, &part, 1);
    stream_remove_topic(rig.stream, topic);
    sim_run(rig.sim);
    assert_int_equal(wakes, 3);
}

static void wake_waiter(struct stream_waiter *waiter)
{
    (void)waiter;
    wakes++;
}

static void test_unsynced_bytes_are_bounded(void **state)
{
    (void)state;
    struct stream_waiter waiters[] = {{.wake = wake_waiter}, {.wake = wake_waiter}};
    struct single single;
    wakes = 0;
    assert_true(stream_may_produce(rig.stream, &waiters[0]));
    rig_send(&rig, &single, topic, 0, SHAPE(.value_bytes = 40000), NO_MARK);
    for (int i = 0; i < 4; i++)
        assert_false(stream_may_produce(rig.stream, &waiters[i % 2]));
    stream_cancel_waiter(rig.stream, &waiters[1]);
    sim_run(rig.sim);
    assert_int_equal(wakes, 1);
    assert_true(stream_may_produce(rig.stream, NULL));
}

static void ignore_search(struct stream_time_search *search)
{
    (void)search;
}

static void expect_search(int64_t time_ms, int64_t offset, int64_t timestamp_ms)
{
    struct stream_time_search search = {ignore_search, topic, 0, .time_ms = time_ms};
    stream_search_time(rig.stream, &search);
    sim_run(rig.sim);
    assert_int_equal(search.result, STREAM_OK);
    assert_int_equal(search.offset, offset);
    assert_int_equal(search.timestamp_ms, timestamp_ms);
}

static enum error_code delete_records(int64_t offset)
{
    struct stream_request request = {.done = rig_ignore};
    stream_delete_records(rig.stream, topic, 0, offset, &request);
    sim_run(rig.sim);
    return request.error.code;
}

static void test_search_by_time(void **state)
{
    (void)state;
    expect_search(0, -1, -1);
    expect_search(STREAM_TIME_GREATEST, -1, -1);
    const int64_t times[] = {500, 100, 900, 300, 700};
    for (size_t i = 0; i < ARRAY_COUNT(times); i++) {
        rig_produce(&rig, topic, 0, SHAPE(3, .value_bytes = 4000, .time_ms = times[i]));
        rig_produce(&rig, topic, 1, SHAPE(.time_ms = 5000));
    }
    rig_restart(&rig);
    expect_search(101, 0, 500);
    expect_search(501, 1, 501);
    expect_search(600, 6, 900);
    expect_search(903, -1, -1);
    expect_search(STREAM_TIME_GREATEST, 8, 902);

    assert_int_equal(delete_records(16), ERROR_INVALID);
    assert_int_equal(delete_records(7), ERROR_NONE);
    rig_crash(&rig);
    expect_search(0, 7, 901);
    expect_search(STREAM_TIME_GREATEST, 8, 902);
    assert_int_equal(delete_records(9), ERROR_NONE);
    expect_search(STREAM_TIME_GREATEST, 14, 702);
    assert_int_equal(delete_records(-1), ERROR_NONE);
    expect_search(0, -1, -1);
}

static void test_group_offsets(void **state)
{
    (void)state;
    uint64_t other = rig_create(&rig, "other", 1, NULL, NULL);
    struct bytes group = bytes_make("a\0b", 3);
    struct stream_offset offsets[] = {{other, 0, 4, 30, .metadata = bytes_of("note")},
                                      {topic, 1, 4, 20, .metadata = bytes_of("")},
                                      {topic, 0, -1, .offset = 10},
                                      {topic, 7, -1, .offset = 10}};
    struct stream_request requests[2] = {{.done = rig_ignore}, {.done = rig_ignore}};
    stream_commit_offsets(rig.stream, group, offsets, 4, &requests[0]);
    stream_commit_offsets(rig.stream, bytes_of("b"), offsets, 1, &requests[1]);
    assert_int_equal(stream_group_count(rig.stream), 0);
    sim_run(rig.sim);
    size_t count = 0;
    for (int round = 0; round < 3; round++) {
        const struct stream_offset *stored = stream_group_offsets(rig.stream, group, &count);
        assert_int_equal(count, 3);
        assert_true(stored[0].offset == 10 && !stored[0].metadata.data);
        assert_true(stored[1].offset == 20 && stored[1].metadata.data && !stored[1].metadata.size);
        assert_true(stored[2].leader_epoch == 4 &&
                    bytes_equal(stored[2].metadata, bytes_of("note")));
        (round ? rig_restart : rig_crash)(&rig);
    }

    stream_delete_offsets(rig.stream, group, &offsets[1], 1, &requests[0]);
    sim_run(rig.sim);
    assert_ok(catalog_drop(rig.catalog, other, &rig.err), &rig.err);
    stream_remove_topic(rig.stream, other);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(stream_group_count(rig.stream), 1);
        assert_null(stream_group_offset(rig.stream, group, topic, 1));
        assert_int_equal(stream_group_offset(rig.stream, group, topic, 0)->offset, 10);
        rig_crash(&rig);
    }
    stream_delete_group(rig.stream, group, &requests[0]);
    sim_run(rig.sim);
    rig_crash(&rig);
    assert_int_equal(stream_group_count(rig.stream), 0);
}

static void test_group_offsets_are_bounded(void **state)
{
    (void)state;
    static const uint8_t zeros[STREAM_OFFSET_METADATA_BYTES_MAX + 1];
    struct stream_offset offset = {topic, .metadata = {zeros, sizeof zeros}};
    struct stream_request request = {.done = rig_ignore};
    stream_commit_offsets(rig.stream, bytes_of("g"), &offset, 1, &request);
    sim_run(rig.sim);
    assert_int_equal(request.error.code, ERROR_LIMIT);

    rig.options.segment_bytes = 4 << 20;
    rig_crash(&rig);
    offset.metadata.size--;
    uint32_t name = 0;
    do {
        name++;
        stream_commit_offsets(rig.stream, bytes_make(&name, 4), &offset, 1, &request);
        sim_run(rig.sim);
    } while (!request.error.code && name < STREAM_GROUP_OFFSETS_BYTES_MAX / 4096);
    assert_int_equal(request.error.code, ERROR_LIMIT);
    name = 1;
    stream_commit_offsets(rig.stream, bytes_make(&name, 4), &offset, 1, &request);
    sim_run(rig.sim);
    assert_int_equal(request.error.code, ERROR_NONE);
}

static void count_advance(void *context, uint64_t topic_id, bool has_news)
{
    *(unsigned *)context += topic_id == topic && has_news;
}

static struct stream_event expect_event(struct stream_cursor *cursor, struct position limit,
                                        enum stream_event_type type)
{
    struct stream_event event;
    assert_ok(stream_cursor_next(cursor, limit, &event, &rig.err), &rig.err);
    assert_int_equal(event.type, type);
    return event;
}

static void test_cursor(void **state)
{
    (void)state;
    uint64_t noisy = rig_create(&rig, "noisy", 1, NULL, NULL);
    unsigned advances = 0;
    stream_listen(rig.stream, count_advance, &advances);
    rig_produce(&rig, topic, 1, SHAPE(.tag = 5));
    struct stream_request alter = {.done = rig_ignore};
    stream_append_alter(rig.stream, topic, bytes_of("change"), &alter);
    for (int i = 0; i < 100; i++)
        rig_produce(&rig, noisy, 0, SHAPE(.value_bytes = 5000));
    assert_int_equal(stream_topic_end(rig.stream, topic).opaque, alter.position.opaque);
    rig_produce(&rig, topic, 1, SHAPE(.tag = 6));
    assert_int_equal(advances, 3);

    struct position end = stream_topic_end(rig.stream, topic);
    struct stream_cursor *cursor =
        stream_cursor_open(rig.stream, topic, (struct stream_progress){0});
    struct batch batch;
    struct stream_event first = expect_event(cursor, alter.position, STREAM_EVENT_RECORDS);
    assert_true(first.partition == 1 && tag_of(first.data, &batch) == 5);
    stream_cursor_pause(cursor);
    struct stream_event event = expect_event(cursor, alter.position, STREAM_EVENT_ALTER);
    assert_true(bytes_equal(event.data, bytes_of("change")));
    expect_event(cursor, alter.position, STREAM_EVENT_END);
    event = expect_event(cursor, end, STREAM_EVENT_RECORDS);
    assert_true(event.base_offset == 1 && event.progress.position.opaque == end.opaque);
    expect_event(cursor, end, STREAM_EVENT_END);
    assert_true(rig_metric(&rig, "tarn_journal_disk_read_bytes_total") <= 3 * IO_BLOCK_BYTES);

    stream_cursor_seek(cursor, first.progress);
    sim_fail_call(rig.sim, 1, false);
    assert_false(stream_cursor_next(cursor, end, &event, &rig.err));
    expect_event(cursor, end, STREAM_EVENT_ALTER);
    stream_cursor_close(cursor);
}

static void test_marks(void **state)
{
    (void)state;
    const struct stream_mark marks[] = {{{70}, 3}, {{70}, 4}, {{60}, 9}};
    for (size_t i = 0; i < ARRAY_COUNT(marks); i++) {
        struct single single;
        rig_send(&rig, &single, topic, 0, SHAPE(.value_bytes = 100000), marks[i]);
        assert_int_equal(stream_topic_mark(rig.stream, topic).ordinal, i ? 2 + i : 0);
        sim_run(rig.sim);
        expect_part(single.part, STREAM_OK, i);
        (i % 2 ? rig_restart : rig_crash)(&rig);
    }
    assert_int_equal(stream_topic_mark(rig.stream, topic).position.opaque, 70);
}

static void test_table_ahead_of_the_journal_stops_the_start(void **state)
{
    (void)state;
    rig_produce(&rig, topic, 0, SHAPE(0));
    rig_commit(&rig, topic, stream_topic_end(rig.stream, topic), NULL);
    rig_close_stream(&rig);
    assert_ok(io_remove_tree(sim_io(rig.sim), "/journal", &rig.err), &rig.err);
    assert_false(rig_try_open(&rig));
    assert_non_null(strstr(rig.err.message, "the table of topic \"t\""));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_each_part_gets_its_result),
        TEST(test_five_batches_are_remembered),
        TEST(test_sequences_wrap),
        TEST(test_failed_write_takes_back_offsets_and_sequences),
        TEST(test_producers_expire_and_are_bounded),
        TEST(test_producer_ids_never_repeat),
        TEST(test_fetch_limits),
        TEST(test_watch),
        TEST(test_unsynced_bytes_are_bounded),
        TEST(test_search_by_time),
        TEST(test_group_offsets),
        TEST(test_group_offsets_are_bounded),
        TEST(test_cursor),
        TEST(test_marks),
        TEST(test_table_ahead_of_the_journal_stops_the_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
