/* The coordinator of transactions, on a simulated machine. */
#include "rig.h"
#include "stream/internal.h"

enum { TIMEOUT_MS = 5000, DAY_MS = 24 * 60 * 60 * 1000 };

static struct rig rig;
static uint64_t topics[2];

struct producer {
    const char *id;
    int64_t producer_id;
    int16_t epoch;
};

static void start(uint64_t seed, uint64_t hot_bytes)
{
    rig_start(&rig, seed, hot_bytes);
    topics[0] = rig_create(&rig, "a", 2, "retention.ms", "1000");
    topics[1] = rig_create(&rig, "b", 2, NULL, NULL);
}

static int set_up(void **state)
{
    (void)state;
    start(1, 0);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rig_finish(&rig);
    return 0;
}

static void ignore(struct transaction_request *request)
{
    (void)request;
}

static struct transaction_request request_of(struct producer producer,
                                             enum transaction_action action)
{
    return (struct transaction_request){.done = ignore,
                                        .action = action,
                                        .id = bytes_of(producer.id),
                                        .producer_id = producer.producer_id,
                                        .epoch = producer.epoch,
                                        .timeout_ms = TIMEOUT_MS};
}

static enum transaction_result call(struct transaction_request *request)
{
    stream_transact(rig.stream, request);
    sim_run(rig.sim);
    rig.err = request->write.error;
    return request->result;
}

static enum transaction_result act(struct producer producer, enum transaction_action action)
{
    struct transaction_request request = request_of(producer, action);
    return call(&request);
}

static struct producer init_again(struct producer before)
{
    struct transaction_request request = request_of(before, TRANSACTION_INIT);
    assert_int_equal(call(&request), TRANSACTION_OK);
    return (struct producer){before.id, request.producer_id, request.epoch};
}

static struct producer init(const char *id)
{
    return init_again((struct producer){id, -1, -1});
}

static enum transaction_result add_all(struct producer producer)
{
    struct transaction_partition all[] = {
        {topics[1], 0}, {topics[0], 1}, {topics[0], 0}, {topics[1], 1}, {topics[0], 1}};
    struct transaction_request request = request_of(producer, TRANSACTION_ADD);
    request.partitions = all;
    request.partition_count = ARRAY_COUNT(all);
    return call(&request);
}

static struct batch_shape shape_of(struct producer producer, size_t value_bytes)
{
    return (struct batch_shape){.value_bytes = value_bytes,
                                .idempotent = true,
                                .transactional = true,
                                .producer_id = producer.producer_id,
                                .epoch = producer.epoch,
                                .sequence = -1};
}

static enum stream_result write_to(struct producer producer, uint64_t topic, size_t value_bytes)
{
    return rig_produce(&rig, topic, 0, shape_of(producer, value_bytes)).result;
}

static struct producer open_with_records(const char *id)
{
    struct producer producer = init(id);
    struct transaction_request request = request_of(producer, TRANSACTION_STAGE_OFFSETS);
    request.group = bytes_of("g");
    request.offsets = &(struct stream_offset){topics[1], .offset = 42};
    request.offset_count = 1;
    assert_int_equal(add_all(producer), TRANSACTION_OK);
    assert_int_equal(call(&request), TRANSACTION_OK);
    for (size_t i = 0; i < ARRAY_COUNT(topics); i++)
        assert_int_equal(write_to(producer, topics[i], 0), STREAM_OK);
    return producer;
}

static enum transaction_state state_of(const char *id)
{
    return stream_transaction(rig.stream, bytes_of(id))->state;
}

static bool is_staged(void)
{
    return stream_offset_is_staged(rig.stream, bytes_of("g"), topics[1], 0);
}

/* How many batches a table would take from the topic's start. */
static size_t count_taken(uint64_t topic)
{
    struct stream_cursor *cursor =
        stream_cursor_open(rig.stream, topic, (struct stream_progress){0});
    struct stream_event event;
    size_t count = 0;
    do {
        assert_ok(stream_cursor_next(cursor, stream_topic_end(rig.stream, topic), &event, &rig.err),
                  &rig.err);
        count += event.type == STREAM_EVENT_RECORDS;
    } while (event.type != STREAM_EVENT_END);
    stream_cursor_close(cursor);
    return count;
}

static size_t count_aborted(uint64_t topic, int64_t offset, size_t bytes_max)
{
    struct stream_fetch_part part = {.topic_id = topic, .offset = offset, .bytes_max = bytes_max};
    struct stream_fetch fetch = {.done = rig_ignore_fetch,
                                 .parts = &part,
                                 .part_count = 1,
                                 .bytes_max = bytes_max,
                                 .read_committed = true};
    stream_fetch(rig.stream, &fetch);
    sim_run(rig.sim);
    stream_fetch_release(rig.stream, &fetch);
    return part.aborted_count;
}

static void test_a_commit_is_whole_wherever_it_fails(void **state)
{
    (void)state;
    bool fired = true;
    for (unsigned seed = 0; fired; seed++) {
        start(seed, 0);
        struct producer producer = open_with_records("x");
        sim_fail_call(rig.sim, 1 + seed / 8, seed % 2);
        bool is_acknowledged = act(producer, TRANSACTION_COMMIT) == TRANSACTION_OK;
        fired = sim_fault_fired(rig.sim);
        assert_true(fired || seed > 0);
        if (rig.failed || seed % 4)
            rig_crash(&rig);
        bool is_committed = state_of("x") == TRANSACTION_COMMITTED;
        assert_true(is_committed || !is_acknowledged);
        for (int attempt = 0; attempt < 2; attempt++, is_committed = true) {
            for (size_t i = 0; i < ARRAY_COUNT(topics); i++) {
                assert_int_equal(rig_bounds(&rig, topics[i], 0).last_stable, 2 * is_committed);
                assert_int_equal(rig_bounds(&rig, topics[i], 1).high_watermark, is_committed);
                assert_int_equal(count_taken(topics[i]), is_committed);
            }
            assert_int_equal(is_staged(), !is_committed);
            assert_int_equal(stream_group_count(rig.stream), is_committed);
            sim_fail_call(rig.sim, 0, false);
            assert_int_equal(act(producer, TRANSACTION_COMMIT), TRANSACTION_OK);
        }
        rig_finish(&rig);
    }
}

static void test_requests_wait_for_batches_and_for_each_other(void **state)
{
    (void)state;
    struct producer producer = open_with_records("x");
    struct single before, after;
    struct transaction_request commit = request_of(producer, TRANSACTION_COMMIT);
    struct transaction_request takeover =
        request_of((struct producer){"x", -1, -1}, TRANSACTION_INIT);
    struct transaction_request late = request_of(producer, TRANSACTION_ADD);
    rig_send(&rig, &before, topics[0], 1, shape_of(producer, 0), (struct stream_mark){0});
    stream_transact(rig.stream, &commit);
    rig_send(&rig, &after, topics[0], 1, shape_of(producer, 0), (struct stream_mark){0});
    stream_transact(rig.stream, &takeover);
    assert_int_equal(call(&late), TRANSACTION_FENCED);
    assert_true(commit.result == TRANSACTION_OK && takeover.epoch == 1);
    assert_true(before.part.result == STREAM_OK && after.part.result == STREAM_NOT_ADDED);
    assert_int_equal(count_taken(topics[0]), 2);
}

static void test_a_time_out_outlasts_a_checkpoint(void **state)
{
    (void)state;
    struct producer producer = open_with_records("x");
    rig_wait(&rig, TIMEOUT_MS / 1000 - 1);
    rig_restart(&rig);
    assert_true(state_of("x") == TRANSACTION_OPEN && is_staged());
    assert_int_equal(rig_bounds(&rig, topics[1], 0).last_stable, 0);
    rig_wait(&rig, 1);
    rig_restart(&rig);
    assert_true(state_of("x") == TRANSACTION_ABORTED && !is_staged());
    assert_int_equal(write_to(producer, topics[1], 0), STREAM_OLD_EPOCH);
    assert_int_equal(act(producer, TRANSACTION_COMMIT), TRANSACTION_FENCED);
    assert_int_equal(act(producer, TRANSACTION_INIT), TRANSACTION_FENCED);
    assert_true(count_aborted(topics[1], 0, SIZE_MAX) == 1 && count_taken(topics[1]) == 0);
}

static void test_a_fetch_lists_the_aborts_that_it_overlaps(void **state)
{
    (void)state;
    struct producer outer = open_with_records("outer");
    struct producer inner = open_with_records("inner");
    act(inner, TRANSACTION_ABORT);
    act(outer, TRANSACTION_ABORT);
    act(open_with_records("last"), TRANSACTION_ABORT);
    const size_t of_one_batch[] = {1, 2, 2, 1, 1, 1, 0};
    for (size_t offset = 0; offset < ARRAY_COUNT(of_one_batch); offset++)
        assert_int_equal(count_aborted(topics[1], (int64_t)offset, 1), of_one_batch[offset]);
    assert_int_equal(count_aborted(topics[1], 0, SIZE_MAX), 3);

    struct stream_request deletion = {.done = rig_ignore};
    stream_delete_records(rig.stream, topics[1], 0, 3, &deletion);
    stream_remove_topic(rig.stream, topics[0]);
    sim_run(rig.sim);
    assert_int_equal(rig_metric(&rig, "tarn_transactions_aborted_retained"), 2);
}

static void test_an_exhausted_epoch_gives_a_new_producer_id(void **state)
{
    (void)state;
    struct producer first = init("x");
    struct producer last = init_again(first);
    assert_int_equal(init_again(first).epoch, last.epoch);
    while (last.epoch < INT16_MAX - 1)
        last = init_again(last);
    assert_int_equal(act(first, TRANSACTION_INIT), TRANSACTION_FENCED);
    assert_true(add_all(last) == TRANSACTION_OK && write_to(last, topics[1], 0) == STREAM_OK);
    struct producer next = init_again(last);
    assert_true(next.producer_id != last.producer_id && next.epoch == 0);
    rig_crash(&rig);
    assert_int_equal(init_again(last).producer_id, next.producer_id);
    assert_int_equal(write_to(last, topics[1], 0), STREAM_UNKNOWN_PRODUCER);
    assert_int_equal(count_aborted(topics[1], 0, SIZE_MAX), 1);
    assert_true(init("y").producer_id > next.producer_id);
}

static void test_idle_ids_are_forgotten(void **state)
{
    (void)state;
    struct producer oldest = init("oldest");
    struct producer busy = open_with_records("busy");
    enum { AT_ONCE = 500 };
    static struct transaction_request requests[AT_ONCE];
    static char ids[AT_ONCE][16];
    for (int i = 0; i < TRANSACTION_IDS_MAX; i++) {
        snprintf(ids[i % AT_ONCE], sizeof *ids, "%d", i);
        requests[i % AT_ONCE] =
            request_of((struct producer){ids[i % AT_ONCE], -1, -1}, TRANSACTION_INIT);
        stream_transact(rig.stream, &requests[i % AT_ONCE]);
        if (i % AT_ONCE == AT_ONCE - 1)
            sim_run(rig.sim);
    }
    assert_int_equal(rig_metric(&rig, "tarn_transactions_ids"), TRANSACTION_IDS_MAX);
    assert_int_equal(add_all(oldest), TRANSACTION_UNKNOWN_PRODUCER);
    sim_advance(rig.sim, 4LL * DAY_MS);
    assert_int_equal(act(busy, TRANSACTION_COMMIT), TRANSACTION_OK);
    sim_advance(rig.sim, 4LL * DAY_MS);
    rig_wait(&rig, 1);
    assert_int_equal(rig_metric(&rig, "tarn_transactions_ids"), 1);
    assert_int_equal(init_again(oldest).epoch, 0);
}

static void test_a_transaction_may_write_to_only_so_many_partitions(void **state)
{
    (void)state;
    enum { EACH = 1000, COUNT = TRANSACTION_PARTITIONS_MAX };
    static struct transaction_partition all[COUNT];
    for (int i = 0; i < COUNT; i++) {
        char name[] = {'w', (char)('a' + i / EACH), 0};
        all[i].topic_id = i % EACH ? all[i - 1].topic_id : rig_create(&rig, name, EACH, NULL, NULL);
        all[i].partition = i % EACH;
    }
    struct producer producer = init("x");
    struct transaction_request request = request_of(producer, TRANSACTION_ADD);
    request.partitions = all;
    request.partition_count = COUNT;
    assert_int_equal(call(&request), TRANSACTION_OK);
    assert_true(add_all(producer) == TRANSACTION_FAILED && rig.err.code == ERROR_LIMIT);
    stream_remove_topic(rig.stream, all[0].topic_id);
    assert_int_equal(act(producer, TRANSACTION_COMMIT), TRANSACTION_OK);
    assert_int_equal(rig_bounds(&rig, all[COUNT - 1].topic_id, EACH - 1).high_watermark, 1);
}

static void test_an_open_transaction_is_kept_and_can_end_in_a_full_journal(void **state)
{
    (void)state;
    start(1, 256 << 10);
    struct producer producer = init("x");
    size_t count = 0;
    assert_int_equal(add_all(producer), TRANSACTION_OK);
    while (write_to(producer, topics[0], 4000) == STREAM_OK)
        count++;
    struct stream_cursor *cursor =
        stream_cursor_open(rig.stream, topics[0], (struct stream_progress){0});
    struct stream_event event;
    while (stream_cursor_next(cursor, stream_topic_end(rig.stream, topics[0]), &event, &rig.err) &&
           event.type != STREAM_EVENT_END)
        assert_int_equal(event.type, STREAM_EVENT_PASSED);
    stream_cursor_close(cursor);
    stream_table_committed(rig.stream, topics[0], event.progress);
    rig_wait(&rig, 3);
    assert_int_equal(rig_bounds(&rig, topics[0], 0).log_start, 0);

    assert_int_equal(act(producer, TRANSACTION_COMMIT), TRANSACTION_OK);
    rig_wait(&rig, 3);
    assert_true(rig_bounds(&rig, topics[0], 0).log_start > 0);
    assert_int_equal(count_taken(topics[0]), count);
    rig_commit(&rig, topics[0], stream_topic_end(rig.stream, topics[0]), NULL);
    rig_wait(&rig, 4);
    assert_true(rig_metric(&rig, "tarn_journal_bytes") < 64 << 10);
    rig_finish(&rig);
}

static void ignore_checkpoint(void *context, const struct error *err)
{
    (void)context;
    assert_null(err);
}

static void test_a_checkpoint_from_before_transactions_opens(void **state)
{
    (void)state;
    const uint8_t version_1[24] = {1, 0, 0, 0, 7}; /* 7 producer ids, and nothing else */
    struct buffer stored = {0};
    buffer_append(&stored, version_1, sizeof version_1);
    journal_checkpoint(rig.stream->journal, &stored, ignore_checkpoint, NULL);
    sim_run(rig.sim);
    rig_crash(&rig);
    assert_int_equal(init("x").producer_id, 7);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_commit_is_whole_wherever_it_fails),
        TEST(test_requests_wait_for_batches_and_for_each_other),
        TEST(test_a_time_out_outlasts_a_checkpoint),
        TEST(test_a_fetch_lists_the_aborts_that_it_overlaps),
        TEST(test_an_exhausted_epoch_gives_a_new_producer_id),
        TEST(test_idle_ids_are_forgotten),
        TEST(test_a_transaction_may_write_to_only_so_many_partitions),
        cmocka_unit_test(test_an_open_transaction_is_kept_and_can_end_in_a_full_journal),
        TEST(test_a_checkpoint_from_before_transactions_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
