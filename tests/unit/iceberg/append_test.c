#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "fixture.h"
#include "iceberg/tail.h"

enum { ROWS_EACH = 10 };

static struct snapshot head_of(const struct metadata *metadata)
{
    struct snapshot head;
    assert_true(metadata_current_snapshot(metadata, &head));
    return head;
}

static struct manifest_list list_of(struct store *store, struct snapshot snapshot)
{
    struct manifest_list list = {0};
    struct error err;
    assert_ok(manifest_list_read(store, snapshot.manifest_list, &list, &err), &err);
    return list;
}

static bool try_commit(struct table *table, const struct data_file *files, size_t count,
                       struct error *err)
{
    struct object_list written = {0};
    bool ok = append_commit(table->metadata, table->store,
                            &(struct append){.files = files, .file_count = count, .now_ms = 1},
                            &written, err);
    object_list_free(&written);
    return ok;
}

/* Commits unpartitioned files whose size is their commit's sequence number. */
static void commit(struct table *table, size_t count)
{
    struct arena arena = {0};
    struct data_file *files = arena_alloc(&arena, count, sizeof *files);
    int64_t sequence = (int64_t)metadata_snapshot_count(table->metadata) + 1;
    uint64_t seed = (uint64_t)sequence;
    for (size_t i = 0; i < count; i++)
        files[i] = (struct data_file){
            .path = arena_printf(&arena, "file:///%" PRIx64, test_random(&seed)),
            .record_count = ROWS_EACH,
            .size_bytes = sequence,
        };
    struct error err;
    assert_ok(try_commit(table, files, count, &err), &err);
    arena_free(&arena);
}

/* Checks that each entry of a snapshot still names the commit that added it, and counts them. */
static int64_t check_entries(struct store *store, const struct metadata *metadata,
                             struct snapshot snapshot)
{
    struct manifest_list list = list_of(store, snapshot);
    struct partition_spec spec = {0};
    struct error err;
    int64_t count = 0;
    for (const struct manifest *m = list.items; m < list.items + list.count; m++) {
        struct manifest_reader *reader = NULL;
        const struct manifest_entry *entry = NULL;
        int64_t lowest = INT64_MAX;
        assert_ok(manifest_open(store, m, &spec, &reader, &err), &err);
        for (; manifest_next(reader, &entry, &err) && entry; count++) {
            struct snapshot adder;
            assert_int_equal(entry->sequence_number, entry->file.size_bytes);
            assert_int_equal(entry->file_sequence_number, entry->file.size_bytes);
            assert_int_equal(entry->status == ENTRY_ADDED, entry->snapshot_id == m->snapshot_id);
            if (metadata_find_snapshot(metadata, entry->snapshot_id, &adder))
                assert_int_equal(adder.sequence_number, entry->sequence_number);
            lowest = entry->sequence_number < lowest ? entry->sequence_number : lowest;
        }
        assert_int_equal(m->min_sequence_number, lowest);
        assert_int_equal(m->row_counts[ENTRY_ADDED] + m->row_counts[ENTRY_EXISTING],
                         ROWS_EACH * manifest_live_files(m));
        manifest_close(reader);
    }
    manifest_list_free(&list);
    assert_int_equal(snapshot_count(&snapshot, "total-data-files"), count);
    assert_int_equal(snapshot_count(&snapshot, "total-records"), count * ROWS_EACH);
    return count;
}

static void manifests_and_rewriting_stay_logarithmic(void **state)
{
    (void)state;
    enum { COMMITS = 120 };
    for (int shape = 0; shape < 3; shape++) {
        struct table table = table_make("id long", "");
        uint64_t seed = 1;
        int64_t files = 0;
        int64_t rewritten = 0;
        for (size_t i = 0; i < COMMITS; i++) {
            size_t count = shape == 0 ? 1 : shape == 1 ? COMMITS - i : 1 + test_random(&seed) % 20;
            commit(&table, count);
            files += (int64_t)count;
            struct manifest_list list = list_of(table.store, head_of(table.metadata));
            assert_true(list.count <= 1 + log2((double)files));
            rewritten += list.items[0].file_counts[ENTRY_EXISTING];
            manifest_list_free(&list);
        }
        assert_true(rewritten <= files * log2(COMMITS));
        table_reload(&table);
        assert_int_equal(check_entries(table.store, table.metadata, head_of(table.metadata)),
                         files);
        struct snapshot middle = metadata_snapshot_at(table.metadata, COMMITS / 2);
        struct snapshot parent = metadata_snapshot_at(table.metadata, COMMITS / 2 - 1);
        check_entries(table.store, table.metadata, middle);
        assert_true(middle.parent_id == parent.id && middle.timestamp_ms > parent.timestamp_ms);
        table_free(&table);
    }
}

static void properties_limit_merging(void **state)
{
    (void)state;
    enum { TARGET_BYTES = 100000, SLACK_BYTES = 128 << 10 };
    struct table table = table_make("id long", "");
    metadata_set_property(table.metadata, "commit.manifest-merge.enabled", "false");
    for (int i = 0; i < 9; i++)
        commit(&table, 1);
    struct manifest_list list = list_of(table.store, head_of(table.metadata));
    assert_int_equal(list.count, 9);
    manifest_list_free(&list);

    metadata_set_property(table.metadata, "commit.manifest-merge.enabled", NULL);
    metadata_set_property(table.metadata, "commit.manifest.target-size-bytes", "100000");
    commit(&table, 30000);
    commit(&table, 9000);
    list = list_of(table.store, head_of(table.metadata));
    assert_in_range(list.count, 3, 6);
    for (size_t i = 0; i < list.count; i++)
        assert_true(list.items[i].size_bytes < TARGET_BYTES + SLACK_BYTES);
    assert_int_equal(check_entries(table.store, table.metadata, head_of(table.metadata)), 39009);
    manifest_list_free(&list);
    table_free(&table);
}

static void assert_bound(struct bytes bound, struct type type, struct value expected)
{
    struct value value;
    assert_true(bound.data && value_deserialize(type, bound, &value));
    assert_int_equal(value_compare(type, value, expected), 0);
}

static void partitions_and_stats_survive_a_merge(void **state)
{
    (void)state;
    struct table table = table_make("s string, f float, d decimal(20,2), i int", "s, f, d, i");
    const struct partition_spec *spec = metadata_default_spec(table.metadata);
    const struct value tuples[][4] = {
        {{.bytes = bytes_of("\u00e9")}, {.real = 0.0}, {.unscaled = -129}, {.is_null = true}},
        {{.bytes = bytes_of("")}, {.real = -0.0}, {.unscaled = (int128)1 << 65}, {.is_null = true}},
        {{.is_null = true}, {.real = NAN}, {.unscaled = 5}, {.is_null = true}},
    };
    const struct column_stats stats[] = {
        {2, 40, 10, 1, 2, {0}, {0}},
        {1, -1, 10, 0, -1, bytes_of(""), bytes_of("z")},
    };
    const int64_t offsets[] = {4, INT64_C(1) << 40};
    struct buffer keys[ARRAY_COUNT(tuples)] = {0};
    struct data_file files[ARRAY_COUNT(tuples)];
    for (size_t i = 0; i < ARRAY_COUNT(tuples); i++) {
        partition_key_make(spec, tuples[i], &keys[i]);
        files[i] = (struct data_file){.path = "file:///f",
                                      .spec_id = spec->id,
                                      .partition = buffer_bytes(&keys[i]),
                                      .record_count = i,
                                      .stats = stats,
                                      .stats_count = 2,
                                      .split_offsets = offsets,
                                      .split_count = 2};
    }
    struct error err;
    assert_ok(try_commit(&table, files, 1, &err) && try_commit(&table, files + 1, 2, &err), &err);

    struct manifest_list list = list_of(table.store, head_of(table.metadata));
    assert_int_equal(list.count, 1);
    const struct partition_summary *summaries = list.items[0].summaries;
    for (size_t i = 0; i < 3; i++) {
        assert_bound(summaries[i].lower, spec->fields[i].type, tuples[i != 2][i]);
        assert_bound(summaries[i].upper, spec->fields[i].type, tuples[i == 2][i]);
        assert_true(summaries[i].contains_null == (i == 0) &&
                    summaries[i].contains_nan == (i == 1));
    }
    assert_true(summaries[3].contains_null && !summaries[3].lower.data);

    struct manifest_reader *reader = NULL;
    assert_ok(manifest_open(table.store, &list.items[0], spec, &reader, &err), &err);
    for (size_t i = 0; i < ARRAY_COUNT(tuples); i++) {
        const struct manifest_entry *entry = NULL;
        assert_ok(manifest_next(reader, &entry, &err), &err);
        const struct data_file *file = &entry->file;
        assert_true(bytes_equal(file->partition, files[file->record_count].partition));
        assert_memory_equal(file->split_offsets, offsets, sizeof offsets);
        const struct column_stats *text = data_file_stats(file, 1);
        const struct column_stats *real = data_file_stats(file, 2);
        assert_true(text->size_bytes == -1 && text->nan_count == -1 && text->null_count == 0);
        assert_true(text->lower.data && text->lower.size == 0 && text->upper.data[0] == 'z');
        assert_true(real->size_bytes == 40 && real->nan_count == 2 && !real->lower.data);
        assert_null(data_file_stats(file, 3));
    }
    manifest_close(reader);
    manifest_list_free(&list);
    for (size_t i = 0; i < ARRAY_COUNT(keys); i++)
        buffer_free(&keys[i]);
    table_free(&table);
}

static void a_failed_commit_changes_nothing(void **state)
{
    (void)state;
    struct data_file file = {.path = "file:///new", .record_count = ROWS_EACH, .size_bytes = 2};
    bool ok = false;
    for (unsigned call = 1; !ok; call++) {
        struct table table = table_make("id long", "");
        commit(&table, 1);
        uint64_t used = sim_used_bytes(table.sim);
        struct object_list written = {0};
        struct error err;
        sim_fail_call(table.sim, call, false);
        ok = append_commit(table.metadata, table.store,
                           &(struct append){.files = &file, .file_count = 1, .now_ms = 1}, &written,
                           &err);
        assert_true(ok != sim_fault_fired(table.sim));
        if (ok) {
            sim_crash(table.sim);
        } else {
            assert_ok(object_list_delete(&written, table.store, &err), &err);
            assert_int_equal(sim_used_bytes(table.sim), used);
        }
        assert_int_equal(check_entries(table.store, table.metadata, head_of(table.metadata)),
                         1 + ok);
        object_list_free(&written);
        table_free(&table);
    }
}

/* A merge reads both kinds of file. It must never drop entries, whatever is cut off. */
static void damaged_manifests_fail_a_merge(void **state)
{
    (void)state;
    struct table table = table_make("id long", "");
    commit(&table, 1);
    struct manifest_list list = list_of(table.store, head_of(table.metadata));
    const char *uris[] = {list.items[0].path, head_of(table.metadata).manifest_list};
    struct data_file file = {.path = "file:///new"};
    struct error err;
    for (size_t i = 0; i < ARRAY_COUNT(uris); i++) {
        struct buffer whole = {0};
        assert_ok(store_get(table.store, uris[i], SIZE_MAX, &whole, &err), &err);
        for (size_t size = whole.size - 200; size <= whole.size; size++) {
            struct bytes cut = bytes_make(whole.data, size);
            assert_ok(store_put(table.store, uris[i], cut, STORE_VOLATILE, &err), &err);
            if (size < whole.size)
                assert_true(!try_commit(&table, &file, 1, &err) && err.code == ERROR_CORRUPT);
        }
        buffer_free(&whole);
    }
    manifest_list_free(&list);
    table_free(&table);
}

static struct metadata *read_tail(struct table *table, const struct tail_request *request,
                                  size_t object_count)
{
    struct tail tail;
    struct metadata *live = NULL;
    struct error err;
    uint64_t used = sim_used_bytes(table->sim);
    assert_ok(tail_write(table->store, request, &tail, &err), &err);
    assert_int_equal(tail.objects.count, object_count);
    for (size_t i = 0; i < object_count; i++) {
        assert_memory_equal(tail.objects.items[i].uri, request->folder, strlen(request->folder));
        used += tail.objects.items[i].size_bytes;
    }
    assert_int_equal(sim_used_bytes(table->sim), used);
    assert_ok(metadata_load(table->store, tail.location, &live, &err), &err);
    assert_string_equal(metadata_property(live, "gc.enabled"), "false");
    assert_int_equal(metadata_updated_ms(live), metadata_updated_ms(table->metadata) + 1);
    tail_free(&tail);
    return live;
}

static void a_tail_extends_a_short_history(void **state)
{
    (void)state;
    enum { COMMITS = 40 };
    struct table table = table_make("id long", "id");
    struct tail_request request = {.committed = table.metadata, .folder = "file:///store/live"};
    metadata_free(read_tail(&table, &request, 1));
    for (int i = 0; i < COMMITS; i++)
        commit(&table, 1);
    struct snapshot tagged = metadata_snapshot_at(table.metadata, 2);
    json_object_set_new(json_object_get(metadata_json(table.metadata), "refs"), "v1",
                        json_pack("{s:s, s:I}", "type", "tag", "snapshot-id", tagged.id));
    json_t *before = json_deep_copy(metadata_json(table.metadata));

    struct metadata *live = read_tail(&table, &request, 1);
    assert_int_equal(head_of(live).id, head_of(table.metadata).id);
    metadata_free(live);

    struct schema *schema = schema_of("id long, more string");
    struct data_file file = {
        .path = "file:///tail", .spec_id = 7, .record_count = ROWS_EACH, .size_bytes = COMMITS + 1};
    request = (struct tail_request){.committed = table.metadata,
                                    .schema = schema,
                                    .files = &file,
                                    .file_count = 1,
                                    .folder = request.folder};
    live = read_tail(&table, &request, 3);
    struct snapshot head = head_of(live);
    assert_int_equal(head.parent_id, head_of(table.metadata).id);
    assert_int_equal(head.timestamp_ms, metadata_updated_ms(live));
    assert_true(head.schema_id == 1 && schema_equal(metadata_schema(live), schema));
    assert_int_equal(metadata_snapshot_count(live), 1 + TAIL_SNAPSHOTS_MAX + 1);
    assert_true(metadata_find_snapshot(live, tagged.id, &tagged));
    assert_int_equal(check_entries(table.store, live, head), COMMITS + 1);
    assert_true(json_equal(before, metadata_json(table.metadata)));
    json_decref(before);
    schema_free(schema);
    metadata_free(live);
    table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(manifests_and_rewriting_stay_logarithmic),
        cmocka_unit_test(properties_limit_merging),
        cmocka_unit_test(partitions_and_stats_survive_a_merge),
        cmocka_unit_test(a_failed_commit_changes_nothing),
        cmocka_unit_test(damaged_manifests_fail_a_merge),
        cmocka_unit_test(a_tail_extends_a_short_history),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
