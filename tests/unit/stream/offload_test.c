/* Records that have left the journal for the store. Batch N of a partition has tag N and time N. */
#include <stdio.h>

#include "base/memory.h"
#include "stream/rig.h"

enum { BUDGET_BYTES = 256 << 10, VALUE_BYTES = 4000, BATCHES_IN_BUDGET = 60 };

static struct stream_produce_part send_one(struct rig *rig, uint64_t topic, int32_t partition)
{
    int64_t number = rig_bounds(rig, topic, partition).high_watermark;
    struct batch_shape shape = {1, VALUE_BYTES, (uint64_t)number, .time_ms = number};
    return rig_produce(rig, topic, partition, shape);
}

static void fill(struct rig *rig, uint64_t topic, int32_t partitions, int count)
{
    for (int i = 0; i < count; i++)
        assert_int_equal(send_one(rig, topic, i % partitions).result, STREAM_OK);
}

static void commit_all(struct rig *rig, uint64_t topic)
{
    rig_commit(rig, topic, stream_topic_end(rig->stream, topic), NULL);
}

static void set(struct rig *rig, uint64_t topic, const char *name, const char *value)
{
    rig_commit(rig, topic, stream_topic_end(rig->stream, topic), json_pack("{ss}", name, value));
}

static void delete_records(struct rig *rig, uint64_t topic, int32_t partition, int64_t offset)
{
    struct stream_request request = {.done = rig_ignore};
    stream_delete_records(rig->stream, topic, partition, offset, &request);
    sim_run(rig->sim);
    assert_int_equal(request.error.code, ERROR_NONE);
}

/* Gives how many batches came, or -1 after a failure. */
static int64_t fetch_at(struct rig *rig, uint64_t topic, int32_t partition, int64_t offset,
                        size_t bytes_max)
{
    struct stream_fetch fetch;
    struct stream_fetch_part part = {topic, partition, offset, .bytes_max = bytes_max};
    struct batch batch;
    rig_fetch(rig, &fetch, &part, 1, SIZE_MAX);
    for (size_t i = 0; i < part.batch_count; i++)
        assert_int_equal(tag_of(part.batches[i], &batch), offset + (int64_t)i);
    stream_fetch_release(rig->stream, &fetch);
    rig->err = fetch.error;
    return part.result == STREAM_OK ? (int64_t)part.batch_count : -1;
}

static void expect_all(struct rig *rig, uint64_t topic, int32_t partition)
{
    struct stream_bounds bounds = rig_bounds(rig, topic, partition);
    for (int64_t offset = bounds.log_start, count = 0; offset < bounds.high_watermark;
         offset += count)
        assert_true((count = fetch_at(rig, topic, partition, offset, 50000)) > 0);
}

static void ignore_search(struct stream_time_search *search)
{
    (void)search;
}

static int64_t offset_at(struct rig *rig, uint64_t topic, int32_t partition, int64_t time_ms)
{
    struct stream_time_search search = {ignore_search, topic, partition, .time_ms = time_ms};
    stream_search_time(rig->stream, &search);
    sim_run(rig->sim);
    assert_int_equal(search.result, STREAM_OK);
    return search.offset;
}

static void test_any_offset_and_time_is_found(void **state)
{
    (void)state;
    struct rig rig;
    rig_start_offloading(&rig, 1, BUDGET_BYTES);
    /* Partitions 1 and 257 share a bit of the mask, and both fall silent. */
    uint64_t topic = rig_create(&rig, "t", 300, NULL, NULL);
    for (int i = 0; i < 300; i++) {
        fill(&rig, topic, 1, 1);
        if (i % 20 == 0 && i < 200)
            send_one(&rig, topic, i % 40 ? 1 : 257);
    }
    assert_true(rig_metric(&rig, "tarn_journal_bytes") <= BUDGET_BYTES);
    for (int round = 0; round < 2; round++) {
        for (int64_t i = 0; i < 300; i++) {
            assert_int_equal(fetch_at(&rig, topic, 0, i * 7 % 300, 1), 1);
            assert_int_equal(offset_at(&rig, topic, 0, i), i);
        }
        for (int64_t i = 5; i-- > 0;) {
            assert_int_equal(fetch_at(&rig, topic, 1, i, SIZE_MAX), 5 - i);
            assert_int_equal(fetch_at(&rig, topic, 257, i, SIZE_MAX), 5 - i);
        }
        assert_int_equal(offset_at(&rig, topic, 0, STREAM_TIME_GREATEST), 299);
        assert_int_equal(offset_at(&rig, topic, 1, STREAM_TIME_GREATEST), 4);
        assert_int_equal(offset_at(&rig, topic, 1, 5), -1);
        rig_wait(&rig, 3); /* Small parcels are merged. */
        rig_crash(&rig);
    }
    rig_finish(&rig);
}

static void test_what_expires_in_time_is_written_once(void **state)
{
    (void)state;
    struct rig rig;
    rig_start_offloading(&rig, 1, BUDGET_BYTES);
    uint64_t brief = rig_create(&rig, "brief", 1, "retention.ms", "2000");
    uint64_t lasting = rig_create(&rig, "lasting", 1, NULL, NULL);
    for (int i = 0; i < 100; i++) {
        fill(&rig, brief, 1, 3);
        fill(&rig, lasting, 1, i >= 50);
        commit_all(&rig, brief);
        rig_wait(&rig, 1);
        if (i < 50)
            assert_int_equal(rig_metric(&rig, "tarn_offload_written_bytes_total"), 0);
    }
    assert_in_range(rig_metric(&rig, "tarn_offload_bytes"), 1, 50 * (VALUE_BYTES + 200));
    assert_int_equal(rig_bounds(&rig, lasting, 0).log_start, 0);
    expect_all(&rig, lasting, 0);
    rig_finish(&rig);
}

static void test_objects_wait_for_retention_and_the_table(void **state)
{
    (void)state;
    struct rig rig;
    rig_start_offloading(&rig, 1, BUDGET_BYTES);
    uint64_t topic = rig_create(&rig, "t", 2, "retention.ms", "60000");
    struct stream_request alter = {.done = rig_ignore};
    stream_append_alter(rig.stream, topic, bytes_of("change"), &alter);
    fill(&rig, topic, 2, 200);
    rig_wait(&rig, 59);
    assert_int_equal(rig_bounds(&rig, topic, 1).log_start, 0);
    expect_all(&rig, topic, 1);
    rig_wait(&rig, 5);
    assert_int_equal(rig_bounds(&rig, topic, 1).log_start, 100);
    rig_crash(&rig);
    rig_wait(&rig, 5);

    struct stream_cursor *cursor =
        stream_cursor_open(rig.stream, topic, (struct stream_progress){0});
    struct stream_event event;
    struct batch batch;
    for (int i = -1; i < 200; i++) {
        assert_true(stream_cursor_next(cursor, (struct position){UINT64_MAX}, &event, &rig.err));
        assert_int_equal(event.type, i < 0 ? STREAM_EVENT_ALTER : STREAM_EVENT_RECORDS);
        assert_true(i < 0 ||
                    (event.partition == i % 2 && tag_of(event.data, &batch) == (uint64_t)i / 2));
        /* Segments go and parcels are merged under the open cursor. */
        if (i % 50 == 0) {
            fill(&rig, topic, 2, 2 * BATCHES_IN_BUDGET);
            rig_wait(&rig, 3);
        }
    }
    stream_cursor_close(cursor);

    commit_all(&rig, topic);
    rig_wait(&rig, 70);
    assert_int_equal(rig_object_count(&rig), 0);
    assert_true(sim_used_bytes(rig.sim) < 3 * IO_BLOCK_BYTES);
    rig_finish(&rig);
}

static void test_a_cursor_outlives_its_segment(void **state)
{
    (void)state;
    struct rig rig;
    rig_start_offloading(&rig, 1, BUDGET_BYTES);
    uint64_t topic = rig_create(&rig, "t", 1, NULL, NULL);
    fill(&rig, topic, 1, 2);
    struct stream_cursor *cursor =
        stream_cursor_open(rig.stream, topic, (struct stream_progress){0});
    for (int64_t offset = 0; offset < 100; offset++) {
        struct stream_event event;
        assert_ok(stream_cursor_next(cursor, (struct position){UINT64_MAX}, &event, &rig.err),
                  &rig.err);
        assert_int_equal(event.base_offset, offset);
        fill(&rig, topic, 1, offset == 0 ? 200 : 0);
    }
    stream_cursor_close(cursor);
    rig_finish(&rig);
}

static void test_retention_by_size_with_an_idle_partition(void **state)
{
    (void)state;
    struct rig rig;
    rig_start_offloading(&rig, 1, 8 << 20);
    uint64_t topic = rig_create(&rig, "t", 2, "retention.bytes", "12000000");
    struct batch_shape large = {.value_bytes = 100000};
    for (large.tag = 0; large.tag < 500; large.tag++) {
        assert_int_equal(rig_produce(&rig, topic, 0, large).result, STREAM_OK);
        if (large.tag % 10 > 0)
            continue;
        send_one(&rig, topic, 1);
        commit_all(&rig, topic);
        rig_wait(&rig, 2);
        if (large.tag == 300)
            rig_crash(&rig);
    }
    rig_wait(&rig, 5);
    assert_in_range(500 - rig_bounds(&rig, topic, 0).log_start, 120, 240);
    assert_int_equal(rig_bounds(&rig, topic, 1).log_start, 0);
    assert_true(rig_metric(&rig, "tarn_offload_bytes") < 25e6);
    expect_all(&rig, topic, 0);
    expect_all(&rig, topic, 1);
    rig_finish(&rig);
}

static void test_deleted_records_and_dropped_topics_leave_nothing(void **state)
{
    (void)state;
    struct rig rig;
    rig_start_offloading(&rig, 1, BUDGET_BYTES);
    uint64_t topic = rig_create(&rig, "t", 1, NULL, NULL);
    uint64_t doomed = rig_create(&rig, "doomed", 1, NULL, NULL);
    fill(&rig, topic, 1, 200);
    fill(&rig, doomed, 1, 200);
    commit_all(&rig, topic);
    delete_records(&rig, topic, 0, 77);
    rig_wait(&rig, 3);
    assert_int_equal(fetch_at(&rig, topic, 0, 76, 1), -1);
    assert_int_equal(offset_at(&rig, topic, 0, 0), 77);
    expect_all(&rig, topic, 0);

    delete_records(&rig, topic, 0, -1);
    assert_ok(catalog_drop(rig.catalog, doomed, &rig.err), &rig.err);
    rig_crash(&rig);
    rig_wait(&rig, 5);
    assert_int_equal(rig_object_count(&rig), 0);
    rig_finish(&rig);
}

static void test_a_compacted_topic_does_not_expire(void **state)
{
    (void)state;
    struct rig rig;
    rig_start_offloading(&rig, 1, BUDGET_BYTES);
    uint64_t topic = rig_create(&rig, "t", 1, "cleanup.policy", "compact");
    fill(&rig, topic, 1, 100);
    commit_all(&rig, topic);
    sim_advance(rig.sim, 30LL * 24 * 60 * 60 * 1000);
    rig_wait(&rig, 5);
    assert_int_equal(fetch_at(&rig, topic, 0, 0, SIZE_MAX), 100);
    rig_finish(&rig);
}

static void test_small_topics_make_few_objects(void **state)
{
    (void)state;
    enum { TOPICS = 40 };
    struct rig rig;
    uint64_t topics[TOPICS];
    rig_start_offloading(&rig, 1, BUDGET_BYTES);
    for (int i = 0; i < TOPICS; i++) {
        char name[16];
        snprintf(name, sizeof name, "t%d", i);
        topics[i] = rig_create(&rig, name, 1, NULL, NULL);
    }
    for (uint64_t round = 0; round < 150; round++) {
        for (int i = 0; i < TOPICS; i++)
            rig_produce(&rig, topics[i], 0, (struct batch_shape){.tag = round});
    }
    /* About 45 segments have gone, each with all the topics in it. */
    assert_in_range(rig_object_count(&rig), TOPICS, 30 * TOPICS);
    rig_wait(&rig, 5);
    assert_in_range(rig_object_count(&rig), TOPICS, 8 * TOPICS);
    for (int i = 0; i < TOPICS; i++)
        assert_int_equal(fetch_at(&rig, topics[i], 0, 0, SIZE_MAX), 150);
    rig_finish(&rig);
}

static void test_a_stuck_table_holds_back_only_its_producers(void **state)
{
    (void)state;
    struct rig rig;
    rig_start_offloading(&rig, 1, BUDGET_BYTES);
    rig.options.backlog_bytes = BUDGET_BYTES;
    rig_crash(&rig);
    uint64_t stuck = rig_create(&rig, "stuck", 1, "retention.ms", "1");
    uint64_t other = rig_create(&rig, "other", 1, NULL, NULL);
    int count = 0;
    while (count < 1000 && send_one(&rig, stuck, 0).result == STREAM_OK)
        count++;
    assert_in_range(count, BATCHES_IN_BUDGET, 2 * BATCHES_IN_BUDGET);
    assert_non_null(strstr(rig.err.message, "\"stuck\""));
    assert_non_null(strstr(rig.err.message, "journal.backlog-bytes"));
    for (int i = 0; i < 10; i++) {
        fill(&rig, other, 1, BATCHES_IN_BUDGET / 2);
        commit_all(&rig, other);
    }
    assert_int_equal(send_one(&rig, stuck, 0).result, STREAM_FULL);
    commit_all(&rig, stuck);
    assert_int_equal(send_one(&rig, stuck, 0).base_offset, count);
    rig_finish(&rig);
}

static void test_room_is_made_for_a_large_request(void **state)
{
    (void)state;
    struct rig rig;
    rig_start_offloading(&rig, 1, BUDGET_BYTES);
    uint64_t topic = rig_create(&rig, "t", 1, NULL, NULL);
    struct batch_shape large = {.value_bytes = 130000, .tag = 100};
    fill(&rig, topic, 1, 100);
    assert_int_equal(rig_produce(&rig, topic, 0, large).result, STREAM_FULL);
    rig_wait(&rig, 1);
    assert_int_equal(rig_produce(&rig, topic, 0, large).result, STREAM_OK);
    expect_all(&rig, topic, 0);
    rig_finish(&rig);
}

static void note_first(void *context, const struct store_entry *entry)
{
    char **first = context;
    if (*first && strcmp(*first, entry->uri) < 0)
        return;
    free(*first);
    *first = mem_strdup(entry->uri);
}

static void test_damage_is_named_and_expires(void **state)
{
    (void)state;
    for (int kind = 0; kind < 3; kind++) {
        struct rig rig;
        rig_start_offloading(&rig, 1, BUDGET_BYTES);
        uint64_t topic = rig_create(&rig, "t", 1, NULL, NULL);
        char *path = NULL;
        uint64_t size = 0;
        fill(&rig, topic, 1, 70);
        assert_true(
            store_walk(rig.options.store, "/store/offloaded", note_first, &path, &rig.err) &&
            store_size(rig.options.store, path, &size, &rig.err));
        if (kind == 0)
            assert_true(store_delete(rig.options.store, path, &rig.err));
        else
            sim_damage(rig.sim, path, kind == 1 ? 100 : size - 20);
        assert_int_equal(fetch_at(&rig, topic, 0, 0, 1), -1);
        assert_int_equal(rig.err.code, ERROR_CORRUPT);
        assert_non_null(strstr(rig.err.message, path));
        assert_int_equal(fetch_at(&rig, topic, 0, 60, SIZE_MAX), 10);

        set(&rig, topic, "retention.ms", "1000");
        rig_wait(&rig, 20);
        assert_int_equal(rig_object_count(&rig), 0);
        free(path);
        rig_finish(&rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_offset_and_time_is_found),
        cmocka_unit_test(test_what_expires_in_time_is_written_once),
        cmocka_unit_test(test_objects_wait_for_retention_and_the_table),
        cmocka_unit_test(test_a_cursor_outlives_its_segment),
        cmocka_unit_test(test_retention_by_size_with_an_idle_partition),
        cmocka_unit_test(test_deleted_records_and_dropped_topics_leave_nothing),
        cmocka_unit_test(test_a_compacted_topic_does_not_expire),
        cmocka_unit_test(test_small_topics_make_few_objects),
        cmocka_unit_test(test_a_stuck_table_holds_back_only_its_producers),
        cmocka_unit_test(test_room_is_made_for_a_large_request),
        cmocka_unit_test(test_damage_is_named_and_expires),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
