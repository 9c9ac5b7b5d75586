/* A keyed table on a simulated machine, beside a plain model of its rows and its changes. */
#include "rig.h"
#include "snapshot_reader.h"

enum { KEY_COUNT = 8, BATCHES_MAX = 8, BATCH_RECORDS = 12, STRIDE = 12 };
enum { ROOMY_BYTES = 64 << 20 };

struct plan {
    uint64_t seed;
    bool is_stitched; /* format 3, partial, with a sequence and a sum; or else plain upserts */
    size_t pad_bytes; /* of some records */
    size_t memory_bytes;
};

struct client {
    struct plan plan;
    uint64_t id; /* 0 unless its creation was acknowledged */
    int sent_count;
    bool is_stored[BATCHES_MAX];
};

/* ---- The model ---- */

/* A record is its row, or only its id for a delete. Odd batches bring a column, so a rewind. */
static json_t *make_record(const struct plan *plan, int batch, int index)
{
    uint64_t seed = plan->seed * 1000 + (uint64_t)(batch * BATCH_RECORDS + index);
    json_t *record = json_pack("{s:i}", "id", (int)(test_random(&seed) % KEY_COUNT));
    if (test_random(&seed) % 5 == 0)
        return record;
    json_object_set_new(record, "seq", json_integer(batch + (int)(test_random(&seed) % 3)));
    if (test_random(&seed) % 2)
        json_object_set_new(record, "part", json_integer((int)(test_random(&seed) % 3)));
    if (test_random(&seed) % 2)
        json_object_set_new(record, "total", json_integer((int)(test_random(&seed) % 3)));
    if (test_random(&seed) % 3 == 0)
        json_object_set_new(record, "pad", json_sprintf("%*d", (int)plan->pad_bytes, index));
    if (batch % 2 && index == BATCH_RECORDS / 2)
        json_object_set_new(record, (char[]){'c', (char)('0' + batch), 0}, json_true());
    return record;
}

static bool is_delete(const json_t *record)
{
    return json_object_size(record) == 1;
}

static json_int_t number(const json_t *row, const char *column)
{
    return json_integer_value(json_object_get(row, column));
}

struct model {
    json_t *rows;    /* a row or null for each key */
    json_t *changes; /* each as [before, after] */
    json_int_t sequences[KEY_COUNT];
};

static json_t *stitch(json_t *before, json_t *record)
{
    json_t *after = json_is_null(before) ? json_object() : json_copy(before);
    json_object_update(after, record);
    if (json_object_get(record, "total"))
        json_object_set_new(after, "total",
                            json_integer(number(before, "total") + number(record, "total")));
    return after;
}

static void model_apply(struct model *model, const struct plan *plan, json_t *record)
{
    size_t id = (size_t)number(record, "id");
    json_t *before = json_array_get(model->rows, id);
    json_t *after = json_null();
    if (!is_delete(record)) {
        if (plan->is_stitched && number(record, "seq") < model->sequences[id])
            return;
        model->sequences[id] = number(record, "seq");
        after = plan->is_stitched ? stitch(before, record) : json_copy(record);
    }
    if (!json_equal(before, after))
        json_array_append_new(model->changes, json_pack("[O, O]", before, after));
    json_array_set_new(model->rows, id, after);
}

static struct model model_make(const struct client *client)
{
    struct model model = {.rows = json_array(), .changes = json_array()};
    for (int id = 0; id < KEY_COUNT; id++)
        json_array_append_new(model.rows, json_null());
    for (int batch = 0; batch < client->sent_count; batch++) {
        for (int i = 0; client->is_stored[batch] && i < BATCH_RECORDS; i++) {
            json_t *record = make_record(&client->plan, batch, i);
            model_apply(&model, &client->plan, record);
            json_decref(record);
        }
    }
    return model;
}

static void model_free(struct model *model)
{
    json_decref(model->rows);
    json_decref(model->changes);
}

/* ---- What the client does ---- */

static void create(struct rig *rig, struct client *client)
{
    json_t *settings = json_pack("{s:s, s:s, s:s}", "tarn.key", "id", "tarn.columns",
                                 "id long, part long", "tarn.partition-by", "part");
    if (client->plan.is_stitched)
        json_object_update_new(settings, json_pack("{s:s, s:s, s:s, s:s}", "format-version", "3",
                                                   "tarn.merge", "partial", "tarn.sequence", "seq",
                                                   "tarn.aggregate", "total sum"));
    struct question question;
    tables_create(rig->tables, "t", 1, settings, ask(rig, &question));
    json_decref(settings);
    client->id = succeeds(rig, &question) ? question.request.topic_id : 0;
}

static void add_record(struct batch_builder *builder, int batch, const json_t *record)
{
    char *text = json_dumps(record, JSON_COMPACT);
    batch_add(builder, batch, bytes_of(text),
              is_delete(record) ? (struct bytes){0} : bytes_of(text), NULL, 0);
    free(text);
}

/* Leaves the batch in flight. Its records have its number for a timestamp. */
static void produce(struct rig *rig, struct client *client)
{
    int batch = client->sent_count++;
    struct buffer bytes = {0};
    struct batch_builder builder = batch_begin(&bytes);
    for (int i = 0; i < BATCH_RECORDS; i++) {
        json_t *record = make_record(&client->plan, batch, i);
        add_record(&builder, batch, record);
        json_decref(record);
    }
    send_batch(rig, client->id, 0, batch_finish(&builder), &client->is_stored[batch]);
    buffer_free(&bytes);
}

static json_t *drop_nulls(json_t *row)
{
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(row, next, name, value)
        if (json_is_null(value))
            json_object_del(row, name);
    return row;
}

/* Takes over `found`. */
static void assert_same_items(json_t *found, const json_t *expected)
{
    for (size_t i = 0; i < json_array_size(found) && i < json_array_size(expected); i++)
        if (!json_equal(json_array_get(found, i), json_array_get(expected, i)))
            fail_msg("item %zu is %.300s, and not %.300s", i,
                     json_dumps(json_array_get(found, i), JSON_ENCODE_ANY),
                     json_dumps(json_array_get(expected, i), JSON_ENCODE_ANY));
    assert_int_equal(json_array_size(found), json_array_size(expected));
    json_decref(found);
}

/* A look-up may fail, but never gives a wrong answer. */
static bool look_up(struct rig *rig, const struct client *client)
{
    settle(rig);
    struct question question;
    struct table_request *answer = ask(rig, &question);
    tables_lookup(rig->tables, client->id, bytes_of("[0,1,2,3,4,5,6,7]"), false, answer);
    bool ok = succeeds(rig, &question);
    if (ok) {
        struct model model = model_make(client);
        json_t *rows = json_loadb((const char *)answer->rows.data, answer->rows.size, 0, NULL);
        for (size_t id = 0; id < KEY_COUNT; id++)
            drop_nulls(json_array_get(rows, id));
        assert_same_items(rows, model.rows);
        model_free(&model);
    }
    buffer_free(&answer->rows);
    return ok;
}

static void work(struct rig *rig, struct client *client)
{
    create(rig, client);
    look_up(rig, client);
    produce(rig, client);
    look_up(rig, client);
    produce(rig, client);
    flush(rig, client->id);
    produce(rig, client);
    metadata_free(live_metadata(rig, client->id));
    produce(rig, client);
    look_up(rig, client);
    flush(rig, client->id);
    produce(rig, client);
    produce(rig, client);
    look_up(rig, client);
}

/* ---- What must hold after a crash ---- */

static void on_fetched(struct stream_fetch *fetch)
{
    (void)fetch;
}

/* Gives each record of the topic as [timestamp, value]. */
static json_t *consume(struct rig *rig, uint64_t topic_id)
{
    json_t *records = json_array();
    struct decoder decoder = {0};
    for (size_t count = 1; count > 0;) {
        struct stream_fetch_part part = {.topic_id = topic_id,
                                         .offset = (int64_t)json_array_size(records),
                                         .bytes_max = SIZE_MAX};
        struct stream_fetch fetch = {
            .done = on_fetched, .parts = &part, .part_count = 1, .bytes_max = SIZE_MAX};
        stream_fetch(rig->stream, &fetch);
        sim_run(rig->sim);
        count = part.batch_count;
        for (size_t i = 0; i < count; i++) {
            struct batch batch;
            struct record_cursor cursor;
            assert_ok(batch_parse(part.batches[i], &batch, &rig->err) &&
                          batch_records(&batch, &decoder, &cursor, &rig->err),
                      &rig->err);
            for (struct record record; record_next(&cursor, &record);) {
                json_t *value =
                    json_loadb((const char *)record.value.data, record.value.size, 0, NULL);
                json_array_append_new(records,
                                      json_pack("[I, o?]", (json_int_t)record.timestamp_ms, value));
            }
        }
        stream_fetch_release(rig->stream, &fetch);
    }
    decoder_free(&decoder);
    return records;
}

/* A batch that got no answer may have been stored all the same. */
static void learn_what_is_stored(struct rig *rig, struct client *client)
{
    json_t *records = consume(rig, client->id);
    for (size_t i = 0; i < json_array_size(records); i++)
        client->is_stored[json_integer_value(json_array_get(json_array_get(records, i), 0))] = true;
    json_decref(records);
}

static json_t *read_changes(struct rig *rig, uint64_t topic_id)
{
    const struct topic *topic = catalog_find_companion(rig->catalog, topic_id, COMPANION_CHANGELOG);
    json_t *records = consume(rig, topic ? topic->id : 0);
    topic_release(topic);
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *value = json_array_get(json_array_get(records, i), 1);
        json_array_set_new(records, i,
                           json_pack("[O, O]", drop_nulls(json_object_get(value, "before")),
                                     drop_nulls(json_object_get(value, "after"))));
    }
    return records;
}

static int64_t count_committed(struct rig *rig, uint64_t topic_id)
{
    assert_ok(flush(rig, topic_id), &rig->err);
    struct metadata *metadata = committed_metadata(rig, topic_id);
    struct seen seen = seen_read(rig->store, metadata);
    int64_t count = seen.records;
    for (size_t i = 0; i < seen.files.count; i++) {
        const struct seen_file *file = seen.files.entries[i].value;
        count -= (int64_t)roaring_bitmap_get_cardinality(file->deleted);
    }
    seen_free(&seen);
    metadata_free(metadata);
    return count;
}

/* If the index had a wrong position for any key, a row would be left. */
static void check_positions(struct rig *rig, uint64_t topic_id)
{
    struct buffer bytes = {0};
    struct batch_builder builder = batch_begin(&bytes);
    for (int id = 0; id < KEY_COUNT; id++) {
        json_t *record = json_pack("{s:i}", "id", id);
        add_record(&builder, 0, record);
        json_decref(record);
    }
    bool acknowledged = false;
    send_batch(rig, topic_id, 0, batch_finish(&builder), &acknowledged);
    buffer_free(&bytes);
    settle(rig);
    assert_int_equal(count_committed(rig, topic_id), 0);
}

/* The rig has no workers, so this also shows that no crash makes the index need rebuilding. */
static void check(struct rig *rig, struct client *client)
{
    const struct topic *topic = catalog_find(rig->catalog, bytes_of("t"));
    assert_true(topic || !client->id);
    if (!topic)
        return;
    client->id = topic->id;
    topic_release(topic);
    learn_what_is_stored(rig, client);
    assert_ok(look_up(rig, client), &rig->err);

    struct model model = model_make(client);
    int64_t row_count = 0;
    for (size_t id = 0; id < KEY_COUNT; id++)
        row_count += json_is_object(json_array_get(model.rows, id));
    assert_int_equal(count_committed(rig, client->id), row_count);
    assert_same_items(read_changes(rig, client->id), model.changes);
    model_free(&model);
    check_positions(rig, client->id);
}

/* Fails that file call, unless it is 0. True if the work got as far. */
static bool run(struct plan plan, unsigned call, bool persistent)
{
    struct rig rig;
    struct client client = {.plan = plan};
    rig_start(&rig, plan.seed, plan.memory_bytes);
    sim_fail_call(rig.sim, call, persistent);
    work(&rig, &client);
    bool fired = sim_fault_fired(rig.sim);
    assert_true(fired || rig.failures == 0);

    rig_crash(&rig);
    rig_open(&rig);
    check(&rig, &client);
    rig_finish(&rig);
    return fired;
}

static void sweep(bool persistent)
{
    for (unsigned call = 1;; call = next_call(call, STRIDE)) {
        struct plan plan = {
            .seed = call, .is_stitched = call % 2 == persistent, .memory_bytes = SPILLING_BYTES};
        if (!run(plan, call, persistent)) {
            assert_true(call > 100);
            return;
        }
    }
}

static void each_change_applies_once_whichever_call_fails(void **state)
{
    (void)state;
    sweep(false);
}

static void each_change_applies_once_whenever_the_disk_dies(void **state)
{
    (void)state;
    sweep(true);
}

static void changes_that_meet_in_the_buffer_apply_once(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 12; seed++)
        run((struct plan){seed, seed % 2, 0, ROOMY_BYTES}, seed * 31, false);
}

static void a_batch_goes_on_after_it_has_filled_the_changelog_s_outbox(void **state)
{
    (void)state;
    run((struct plan){1, true, 100 << 10, SPILLING_BYTES}, 0, false);
    run((struct plan){2, true, 100 << 10, ROOMY_BYTES}, 0, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_that_meet_in_the_buffer_apply_once),
        cmocka_unit_test(a_batch_goes_on_after_it_has_filled_the_changelog_s_outbox),
        cmocka_unit_test(each_change_applies_once_whichever_call_fails),
        cmocka_unit_test(each_change_applies_once_whenever_the_disk_dies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
