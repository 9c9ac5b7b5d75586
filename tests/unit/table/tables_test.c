/* The catalog, the stream and the tables together, on one simulated machine. */
#include "iceberg/manifest.h"
#include "rig.h"

/* Each batch has its number in the first column, by which the table is partitioned. So a file's
 * bounds tell whose rows it counts. */
enum { BATCHES_MAX = 8, BATCH_ROWS = 4, BATCH_LETTERS = 2, BATCH_FIELD_ID = 1 };
enum { STRIDE = 4 };

/* What a client has been told about one topic. */
struct ledger {
    const char *name;
    uint64_t id; /* 0 unless its creation was acknowledged */
    int sent_count;
    bool acknowledged[BATCHES_MAX];
    bool altered;
    bool drop_asked;
    bool dropped;
};

/* ---- Counting rows ---- */

struct counts {
    int64_t total;
    int64_t by_batch[BATCHES_MAX];
};

static void count_file(struct rig *rig, const struct data_file *file, struct counts *counts)
{
    struct buffer bytes = {0};
    assert_ok(store_get(rig->store, file->path, SIZE_MAX, &bytes, &rig->err), &rig->err);
    assert_int_equal(bytes.size, file->size_bytes);
    assert_memory_equal(bytes.data + bytes.size - 4, "PAR1", 4);
    buffer_free(&bytes);
    counts->total += file->record_count;
    const struct column_stats *stats = data_file_stats(file, BATCH_FIELD_ID);
    if (file->partition.size > 0) {
        assert_true(bytes_equal(stats->lower, stats->upper));
        counts->by_batch[load_le64(stats->lower.data)] += file->record_count;
    }
}

static void count_manifest(struct rig *rig, const struct metadata *metadata,
                           const struct manifest *manifest, struct counts *counts)
{
    struct partition_spec spec;
    struct manifest_reader *reader = NULL;
    assert_ok(metadata_find_spec(metadata, manifest->spec_id, &spec, &rig->err) &&
                  manifest_open(rig->store, manifest, &spec, &reader, &rig->err),
              &rig->err);
    for (;;) {
        const struct manifest_entry *entry = NULL;
        assert_ok(manifest_next(reader, &entry, &rig->err), &rig->err);
        if (!entry)
            break;
        count_file(rig, &entry->file, counts);
    }
    manifest_close(reader);
}

static struct counts count_committed(struct rig *rig, uint64_t topic_id)
{
    struct metadata *metadata = committed_metadata(rig, topic_id);
    struct manifest_list list = {0};
    struct snapshot head;
    struct counts counts = {0};
    if (metadata_current_snapshot(metadata, &head))
        assert_ok(manifest_list_read(rig->store, head.manifest_list, &list, &rig->err), &rig->err);
    for (size_t i = 0; i < list.count; i++)
        count_manifest(rig, metadata, &list.items[i], &counts);
    manifest_list_free(&list);
    metadata_free(metadata);
    return counts;
}

static int64_t count_in_stream(struct rig *rig, uint64_t topic_id)
{
    int64_t count = 0;
    struct stream_bounds bounds;
    for (int32_t partition = 0; stream_bounds(rig->stream, topic_id, partition, &bounds);
         partition++)
        count += bounds.high_watermark;
    return count;
}

/* ---- What clients do ---- */

static void ask_to_create(struct rig *rig, const char *name, struct question *question)
{
    json_t *settings =
        json_pack("{s:s, s:s, s:s, s:s}", "tarn.format", "json", "tarn.columns", "batch long",
                  "tarn.partition-by", "batch, odd", "retention.ms", "1");
    tables_create(rig->tables, name, -1, settings, ask(rig, question));
    json_decref(settings);
}

static void create(struct rig *rig, struct ledger *ledger)
{
    struct question question;
    ask_to_create(rig, ledger->name, &question);
    ledger->id = succeeds(rig, &question) ? question.request.topic_id : 0;
}

/* Leaves the batch in flight. `more` is further members for its last row, each after a comma. */
static void produce(struct rig *rig, struct ledger *ledger, const char *more)
{
    int number = ledger->sent_count++;
    struct buffer batch = {0};
    struct batch_builder builder = batch_begin(&batch);
    for (int i = 0; i < BATCH_ROWS; i++) {
        char *row = mem_printf("{\"batch\":%d,\"odd\":%d%s}", number, i % 2,
                               i == BATCH_ROWS - 1 ? more : "");
        batch_add(&builder, 0, (struct bytes){0}, bytes_of(row), NULL, 0);
        if (i < BATCH_LETTERS)
            batch_add(&builder, 0, (struct bytes){0}, bytes_of("not JSON"), NULL, 0);
        free(row);
    }
    send_batch(rig, ledger->id, number % 2, batch_finish(&builder), &ledger->acknowledged[number]);
    buffer_free(&batch);
}

static void read_live(struct rig *rig, const struct ledger *ledger)
{
    struct metadata *metadata = live_metadata(rig, ledger->id);
    if (!metadata)
        return;
    struct snapshot head;
    int64_t rows =
        metadata_current_snapshot(metadata, &head) ? snapshot_count(&head, "total-records") : 0;
    int64_t batches = 0;
    for (int i = 0; i < ledger->sent_count; i++)
        batches += ledger->acknowledged[i];
    assert_int_equal(rows, batches * BATCH_ROWS);
    metadata_free(metadata);
}

static void alter(struct rig *rig, struct ledger *ledger)
{
    struct question question;
    json_t *changes = json_pack("{s:s}", "tarn.partition-by", "batch");
    tables_alter(rig->tables, ledger->id, changes, false, ask(rig, &question));
    json_decref(changes);
    ledger->altered = succeeds(rig, &question);
}

static void drop(struct rig *rig, struct ledger *ledger)
{
    struct question question;
    tables_drop(rig->tables, ledger->id, ask(rig, &question));
    ledger->drop_asked = true;
    ledger->dropped = succeeds(rig, &question);
}

static void work(struct rig *rig, struct ledger *kept, struct ledger *doomed)
{
    create(rig, kept);
    create(rig, doomed);
    produce(rig, kept, "");
    produce(rig, doomed, "");
    read_live(rig, kept);
    produce(rig, kept, ",\"price\":1");
    read_live(rig, kept);
    produce(rig, kept, ",\"price\":1.5");
    alter(rig, kept);
    produce(rig, doomed, "");
    produce(rig, kept, ",\"note\":\"new\"");
    drop(rig, doomed);
    flush(rig, kept->id);
    wait_ms(rig, 5000); /* Leases end, and the journal is trimmed. */
    produce(rig, kept, "");
    read_live(rig, kept);
    wait_ms(rig, 2000);
}

/* ---- What must hold after a crash ---- */

static void check_letters(struct rig *rig, uint64_t topic_id, int64_t expected)
{
    const struct topic *companion =
        catalog_find_companion(rig->catalog, topic_id, COMPANION_DEAD_LETTERS);
    assert_int_equal(companion ? count_in_stream(rig, companion->id) : 0, expected);
    assert_int_equal(companion ? count_committed(rig, companion->id).total : 0, expected);
    topic_release(companion);

    json_t *status = tables_status(rig->tables, topic_id);
    const json_t *reasons = json_object_get(status, "dead_letters");
    assert_int_equal(json_integer_value(json_object_get(reasons, "invalid_json")), expected);
    json_decref(status);
}

static void check(struct rig *rig, const struct ledger *ledger)
{
    const struct topic *topic = catalog_find(rig->catalog, bytes_of(ledger->name));
    if (!topic) {
        assert_true(!ledger->id || ledger->drop_asked);
        return;
    }
    assert_false(ledger->dropped);
    if (ledger->altered)
        assert_string_equal(topic->settings.partition_by, "batch");
    assert_ok(flush(rig, topic->id), &rig->err);

    struct counts counts = count_committed(rig, topic->id);
    int64_t batches = 0;
    for (int i = 0; i < BATCHES_MAX; i++) {
        bool is_stored = ledger->acknowledged[i] || counts.by_batch[i] > 0;
        assert_int_equal(counts.by_batch[i], is_stored ? BATCH_ROWS : 0);
        batches += is_stored;
    }
    assert_int_equal(counts.total, batches * BATCH_ROWS);
    assert_int_equal(count_in_stream(rig, topic->id), batches * (BATCH_ROWS + BATCH_LETTERS));
    check_letters(rig, topic->id, batches * BATCH_LETTERS);
    topic_release(topic);
}

static void sweep(bool persistent)
{
    for (unsigned call = 1;; call = next_call(call, STRIDE)) {
        struct rig rig;
        struct ledger kept = {.name = "kept"};
        struct ledger doomed = {.name = "doomed"};
        rig_start(&rig, call, SPILLING_BYTES);
        sim_fail_call(rig.sim, call, persistent);
        work(&rig, &kept, &doomed);
        bool fired = sim_fault_fired(rig.sim);
        assert_true(fired || (rig.failures == 0 && call > 100));

        rig_crash(&rig);
        rig_open(&rig);
        check(&rig, &kept);
        check(&rig, &doomed);
        rig_finish(&rig);
        if (!fired)
            return;
    }
}

static void each_record_lands_once_whichever_call_fails(void **state)
{
    (void)state;
    sweep(false);
}

static void each_record_lands_once_whenever_the_disk_dies(void **state)
{
    (void)state;
    sweep(true);
}

static void a_topic_takes_records_as_soon_as_the_catalog_shows_it(void **state)
{
    (void)state;
    struct rig rig;
    struct question creation;
    const struct topic *topic;
    struct stream_bounds bounds;
    rig_start(&rig, 1, SPILLING_BYTES);
    ask_to_create(&rig, "early", &creation);
    while (!(topic = catalog_find(rig.catalog, bytes_of("early"))))
        assert_true(sim_step(rig.sim));
    struct ledger ledger = {.name = "early", .id = topic->id};
    topic_release(topic);
    assert_false(stream_bounds(rig.stream, ledger.id, 0, &bounds));

    tables_adopt(rig.tables, ledger.id);
    produce(&rig, &ledger, "");
    assert_ok(succeeds(&rig, &creation), &rig.err);
    assert_true(ledger.acknowledged[0]);
    check(&rig, &ledger);
    rig_finish(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_record_lands_once_whichever_call_fails),
        cmocka_unit_test(each_record_lands_once_whenever_the_disk_dies),
        cmocka_unit_test(a_topic_takes_records_as_soon_as_the_catalog_shows_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
