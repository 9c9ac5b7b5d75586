/* Interleaved transactions into a keyed table and an append table, while power cuts and failing
 * calls interrupt their writers. */
#include <inttypes.h>

#include "rig.h"
#include "stream/transaction.h"

enum { PRODUCERS = 3, PARTITIONS = 2, KEYS = 12, BATCH_RECORDS = 5, RECORDS_MAX = 2000 };
enum { KEYED, APPENDED, TOPICS };

/* A unit is a transaction or a plain batch. */
struct sent {
    int unit;
    int key;
    int64_t offset; /* in the keyed topic's partition `key % PARTITIONS` */
    bool is_delete;
    bool is_committed;
};

struct model {
    struct rig rig;
    uint64_t seed;
    size_t pad_bytes;
    uint64_t topics[TOPICS];
    struct transaction_request producers[PRODUCERS];
    int open_units[PRODUCERS]; /* 0 for none */
    int unit_count;

    struct sent sent[RECORDS_MAX]; /* each has its index for a value */
    int sent_count;
    bool is_whole_total[RECORDS_MAX]; /* the committed records have been this many */
    bool was_stable[2 * RECORDS_MAX]; /* the changelog's last stable offset has been this */
    size_t parted_count;              /* moments at which it had open parts */
};

static unsigned roll(struct model *model, unsigned sides)
{
    return (unsigned)(test_random(&model->seed) % sides);
}

static uint64_t changelog_id(struct model *model)
{
    const struct topic *topic =
        catalog_find_companion(model->rig.catalog, model->topics[KEYED], COMPANION_CHANGELOG);
    uint64_t id = topic ? topic->id : 0;
    topic_release(topic);
    return id;
}

static bool step(struct model *model)
{
    struct stream_bounds bounds;
    if (stream_bounds(model->rig.stream, changelog_id(model), 0, &bounds)) {
        model->was_stable[bounds.last_stable] = true;
        model->parted_count += bounds.last_stable < bounds.high_watermark;
    }
    return sim_step(model->rig.sim);
}

static void await_answers(struct model *model)
{
    while (model->rig.unanswered > 0)
        if (!step(model))
            settle(&model->rig);
}

static struct model *answering;

static void on_transacted(struct transaction_request *request)
{
    assert_ok(request->result == TRANSACTION_OK, &request->write.error);
    answering->rig.unanswered--;
}

static void transact(struct model *model, size_t producer, enum transaction_action action)
{
    struct transaction_partition all[TOPICS * PARTITIONS];
    for (size_t i = 0; i < ARRAY_COUNT(all); i++)
        all[i] = (struct transaction_partition){model->topics[i / PARTITIONS], i % PARTITIONS};
    struct transaction_request *request = &model->producers[producer];
    request->action = action;
    request->partitions = all;
    request->partition_count = ARRAY_COUNT(all);
    model->rig.unanswered++;
    stream_transact(model->rig.stream, request);
    await_answers(model);
    request->partitions = NULL;
}

static void mark_committed(struct model *model, int unit)
{
    size_t total = 0;
    for (int i = 0; i < model->sent_count; i++) {
        model->sent[i].is_committed |= model->sent[i].unit == unit;
        total += model->sent[i].is_committed;
    }
    model->is_whole_total[total] = true;
}

/* Some records bring a column, and so a rewind. */
static void add_record(struct model *model, struct batch_builder *builder, struct sent sent)
{
    struct buffer key = {0};
    struct buffer value = {0};
    int index = model->sent_count++;
    model->sent[index] = sent;
    buffer_printf(&key, "%d", sent.key);
    if (!sent.is_delete)
        buffer_printf(&value, "{\"id\":%d,\"v\":%d,\"c%d\":1,\"pad\":\"%*s\"}", sent.key, index,
                      roll(model, 25) ? 0 : index, (int)model->pad_bytes, "");
    batch_add(builder, 0, buffer_bytes(&key), buffer_bytes(&value), NULL, 0);
    buffer_free(&key);
    buffer_free(&value);
}

/* `producer` is NULL for a plain batch. */
static void send_records(struct model *model, const struct transaction_request *producer, int unit)
{
    int32_t partition = (int32_t)roll(model, PARTITIONS);
    struct stream_bounds bounds;
    stream_bounds(model->rig.stream, model->topics[KEYED], partition, &bounds);
    struct buffer bytes = {0};
    struct batch_builder builder = batch_begin(&bytes);
    if (producer) {
        builder.flags = BATCH_TRANSACTIONAL;
        builder.producer_id = producer->producer_id;
        builder.producer_epoch = producer->epoch;
    }
    for (int i = 0; i < BATCH_RECORDS; i++) {
        int key = (int)roll(model, KEYS / PARTITIONS) * PARTITIONS + partition;
        add_record(
            model, &builder,
            (struct sent){unit, key, bounds.high_watermark + i, .is_delete = !roll(model, 6)});
    }
    bool is_stored[TOPICS];
    for (size_t i = 0; i < TOPICS; i++)
        send_batch(&model->rig, model->topics[i], partition, batch_finish(&builder), &is_stored[i]);
    await_answers(model);
    assert_true(is_stored[KEYED] && is_stored[APPENDED]);
    buffer_free(&bytes);
}

/* The value that the key should have, or -1. */
static int expected_value(const struct model *model, int key)
{
    int last = -1;
    for (int i = 0; i < model->sent_count; i++)
        if (model->sent[i].key == key && model->sent[i].is_committed)
            last = i;
    return last >= 0 && !model->sent[last].is_delete ? last : -1;
}

static int value_of(const json_t *row)
{
    return json_is_object(row) ? (int)json_integer_value(json_object_get(row, "v")) : -1;
}

static void check_rows(struct model *model)
{
    struct question question;
    struct table_request *answer = ask(&model->rig, &question);
    tables_lookup(model->rig.tables, model->topics[KEYED], bytes_of("[0,1,2,3,4,5,6,7,8,9,10,11]"),
                  false, answer);
    await_answers(model);
    assert_ok(!answer->error.code, &answer->error);
    json_t *rows = json_loadb((const char *)answer->rows.data, answer->rows.size, 0, NULL);
    for (int key = 0; key < KEYS; key++)
        assert_int_equal(value_of(json_array_get(rows, (size_t)key)), expected_value(model, key));
    json_decref(rows);
    buffer_free(&answer->rows);
}

static void interrupt(struct model *model)
{
    if (roll(model, 2))
        sim_fail_call(model->rig.sim, 1 + roll(model, 20), false);
    for (unsigned left = roll(model, 40); left > 0 && step(model);)
        left--;
    rig_crash(&model->rig);
    rig_open(&model->rig);
}

static void flush_all(struct model *model)
{
    struct question questions[TOPICS];
    for (size_t i = 0; i < TOPICS; i++)
        tables_flush(model->rig.tables, model->topics[i], ask(&model->rig, &questions[i]));
    await_answers(model);
    assert_int_equal(model->rig.failures, 0);
}

static void end_transaction(struct model *model, size_t producer)
{
    bool is_commit = roll(model, 4);
    transact(model, producer, is_commit ? TRANSACTION_COMMIT : TRANSACTION_ABORT);
    if (is_commit)
        mark_committed(model, model->open_units[producer]);
    model->open_units[producer] = 0;
    if (roll(model, 2))
        interrupt(model);
}

static void play(struct model *model)
{
    size_t producer = roll(model, PRODUCERS);
    unsigned choice = roll(model, 20);
    if (choice < 12) {
        if (!model->open_units[producer])
            model->open_units[producer] = ++model->unit_count;
        transact(model, producer, TRANSACTION_ADD);
        send_records(model, &model->producers[producer], model->open_units[producer]);
    } else if (choice < 14) {
        send_records(model, NULL, ++model->unit_count);
        mark_committed(model, model->unit_count);
    } else if (choice < 17) {
        if (model->open_units[producer])
            end_transaction(model, producer);
    } else if (choice < 18) {
        check_rows(model);
    } else {
        flush_all(model);
        wait_ms(&model->rig, 2000); /* for the journal to be trimmed */
    }
}

/* What the changelog has said so far. */
struct history {
    int values[KEYS];
    int unit;
    bool may_change_unit;
};

static void check_change(const struct model *model, struct history *history, struct bytes text)
{
    json_t *change = json_loadb((const char *)text.data, text.size, 0, NULL);
    int partition, offset;
    assert_int_equal(
        json_unpack(change, "{s:{s:i, s:i}}", "source", "partition", &partition, "offset", &offset),
        0);
    const struct sent *source = model->sent;
    while (source->offset != offset || source->key % PARTITIONS != partition)
        source++;
    assert_true(source->is_committed);
    assert_false(history->may_change_unit && source->unit == history->unit);
    assert_int_equal(value_of(json_object_get(change, "before")), history->values[source->key]);
    history->values[source->key] = value_of(json_object_get(change, "after"));
    history->unit = source->unit;
    history->may_change_unit = false;
    json_decref(change);
}

static void ignore_fetch(struct stream_fetch *fetch)
{
    (void)fetch;
}

/* No offset that consumers could read up to lies among the changes of one unit. */
static void check_changelog(struct model *model)
{
    struct history history = {0};
    memset(history.values, -1, sizeof history.values);
    struct stream_fetch_part part = {.topic_id = changelog_id(model), .bytes_max = 1};
    struct stream_fetch fetch = {.done = ignore_fetch, .parts = &part, .part_count = 1};
    do {
        struct batch batch;
        struct record_cursor records;
        struct error *err = &model->rig.err;
        stream_fetch(model->rig.stream, &fetch);
        sim_run(model->rig.sim);
        assert_ok(batch_parse(part.batches[0], &batch, err) &&
                      batch_records(&batch, &(struct decoder){0}, &records, err),
                  err);
        history.may_change_unit |= model->was_stable[batch.base_offset];
        for (struct record record;
             stream_part_shows(&part, &batch) && record_next(&records, &record);)
            check_change(model, &history, record.value);
        part.offset += batch.record_count;
        stream_fetch_release(model->rig.stream, &fetch);
    } while (part.offset < part.bounds.high_watermark);
    assert_int_equal(part.bounds.last_stable, part.bounds.high_watermark);
    for (int key = 0; key < KEYS; key++)
        assert_int_equal(history.values[key], expected_value(model, key));
}

static void check_snapshots(struct model *model)
{
    struct metadata *metadata = committed_metadata(&model->rig, model->topics[APPENDED]);
    size_t index;
    json_t *snapshot;
    long total = 0;
    json_array_foreach(json_object_get(metadata_json(metadata), "snapshots"), index, snapshot) {
        const json_t *text = json_object_get(json_object_get(snapshot, "summary"), "total-records");
        total = strtol(json_string_value(text), NULL, 10);
        assert_true(model->is_whole_total[total]);
    }
    for (int i = 0; i < model->sent_count; i++)
        total -= model->sent[i].is_committed;
    assert_int_equal(total, 0);
    metadata_free(metadata);
}

static void create(struct model *model)
{
    for (size_t i = 0; i < TOPICS; i++) {
        json_t *settings =
            json_pack("{s:s, s:s, s:s*}", "retention.ms", "1", "write.target-file-size-bytes",
                      "1024", "tarn.key", i == KEYED ? "id" : NULL);
        struct question question;
        tables_create(model->rig.tables, i == KEYED ? "k" : "a", PARTITIONS, settings,
                      ask(&model->rig, &question));
        assert_ok(succeeds(&model->rig, &question), &model->rig.err);
        model->topics[i] = question.request.topic_id;
        json_decref(settings);
    }
    for (size_t i = 0; i < PRODUCERS; i++) {
        model->producers[i] =
            (struct transaction_request){.done = on_transacted,
                                         .id = bytes_of(&"xyz"[i]),
                                         .producer_id = -1,
                                         .timeout_ms = TRANSACTION_TIMEOUT_MS_MAX};
        transact(model, i, TRANSACTION_INIT);
    }
}

/* Gives how often the changelog was seen with open parts. */
static size_t run(uint64_t seed, size_t memory_bytes, size_t pad_bytes, int move_count)
{
    struct model *model = answering = mem_zalloc(1, sizeof *model);
    print_message("seed %" PRIu64 "\n", seed);
    model->seed = seed;
    model->pad_bytes = pad_bytes;
    rig_start(&model->rig, seed, memory_bytes);
    create(model);
    for (int i = 0; i < move_count; i++)
        play(model);
    for (size_t i = 0; i < PRODUCERS; i++)
        if (model->open_units[i])
            end_transaction(model, i);
    check_rows(model);
    flush_all(model);
    check_changelog(model);
    check_snapshots(model);
    size_t parted_count = model->parted_count;
    rig_finish(&model->rig);
    free(model);
    return parted_count;
}

static uint64_t seed_count(uint64_t usual)
{
    return getenv("TARN_TEST_EVERY_CALL") ? 20 * usual : usual;
}

static void test_small_transactions(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= seed_count(4); seed++)
        run(seed, seed % 2 ? SPILLING_BYTES : 64 << 20, 0, 80);
}

static void test_transactions_that_fill_the_outbox(void **state)
{
    (void)state;
    size_t parted_count = 0;
    for (uint64_t seed = 1; seed <= seed_count(1); seed++)
        parted_count += run(seed, 64 << 20, 40 << 10, 40);
    assert_true(parted_count > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_small_transactions),
        cmocka_unit_test(test_transactions_that_fill_the_outbox),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
