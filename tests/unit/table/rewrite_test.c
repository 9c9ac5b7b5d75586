/* Rewrites, from a worker's object to the snapshot and the index. */
#include "base/checksum.h"
#include "rewrite_model.h"
#include "table/tombstones.h"

static void change_some(struct model *model)
{
    uint32_t count = 1 + draw(model, draw(model, 4) ? 30 : KEY_COUNT);
    change_keys(model, draw(model, KEY_COUNT), count, draw(model, 3) ? 0 : draw(model, count));
}

static void start_with_rows(struct model *model, uint64_t seed, int format_version)
{
    model_start(model, seed, format_version, true);
    change_keys(model, 0, 200, 0);
    change_keys(model, 150, 100, 10);
    change_keys(model, 140, 30, 5);
}

static void restart(struct model *model)
{
    struct keystore *keystore = &model->keystore;
    index_close(keystore->index);
    ledger_free(keystore->ledger);
    *keystore = (struct keystore){0};
    sim_crash(model->table.sim);
    struct topic topic = {0};
    must(settings_read(NULL, NULL, &topic.settings, &model->err));
    struct keystore_place place = {
        .store = model->table.store, .index_folder = "/index", .budget = &model->budget};
    must(keystore_open(keystore, &place, &topic, model->table.metadata, &model->err));
}

static json_int_t answered(const struct model *model, const char *name)
{
    return json_integer_value(json_object_get(model->answer, name));
}

static struct snapshot head_of(const struct model *model)
{
    struct snapshot head;
    assert_true(metadata_current_snapshot(model->table.metadata, &head));
    return head;
}

static void refuses(struct model *model, const char *uri, enum error_code code, const char *text)
{
    assert_false(uri && commit_rewrite(model, uri));
    if (model->err.code != code || !strstr(model->err.message, text))
        fail_msg("error %d: %s", model->err.code, model->err.message);
}

static void deletes_that_race_with_a_rewrite_reach_its_outputs(void **state)
{
    (void)state;
    json_int_t carried = 0;
    size_t unused = 0;
    size_t committed = 0;
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct model model[1];
        start_with_rows(model, seed, 2 + (int)(seed % 2));
        for (int round = 0; round < 10; round++) {
            const char *uris[2];
            for (size_t i = 0; i < ARRAY_COUNT(uris); i++)
                uris[i] = make_rewrite(model, 1 + draw(model, 3), draw(model, 2));
            for (size_t i = 0; i < ARRAY_COUNT(uris); i++) {
                for (uint32_t left = draw(model, 3); left > 0; left--)
                    change_some(model);
                bool ok = commit_rewrite(model, uris[i]);
                must(ok || model->err.code == ERROR_CONFLICT);
                committed += ok;
                carried += answered(model, "carried_deletes");
                unused += json_array_size(json_object_get(model->answer, "unused"));
                check_keyed(model);
            }
            if (draw(model, 4) == 0)
                restart(model);
        }
        model_free(model);
    }
    assert_true(committed > 100 && carried > 1000 && unused > 0);
}

static void a_rewrite_folds_in_deletes_and_is_committed_once(void **state)
{
    (void)state;
    struct model model[1];
    start_with_rows(model, 1, 2);
    const char *uri = make_rewrite(model, 3, true);
    must(commit_rewrite(model, uri));
    struct snapshot head = head_of(model);
    assert_string_equal(snapshot_text(&head, "operation"), "replace");
    assert_int_equal(snapshot_count(&head, "total-delete-files"), 0);
    assert_int_equal(snapshot_count(&head, "total-records"), model->keystore.row_count);
    change_some(model);
    size_t count = metadata_snapshot_count(model->table.metadata);
    must(commit_rewrite(model, uri));
    assert_int_equal(answered(model, "snapshot_id"), head.id);
    assert_int_equal(metadata_snapshot_count(model->table.metadata), count);
    check_keyed(model);
    model_free(model);
}

static void sweep(int format_version, bool persistent)
{
    bool fired = true;
    for (unsigned call = 1; fired; call++) {
        struct model model[1];
        start_with_rows(model, call, format_version);
        const char *uri = make_rewrite(model, 3, call % 2);
        change_keys(model, 100, 45, 5);
        sim_fail_call(model->table.sim, call, persistent);
        bool ok = commit_rewrite(model, uri);
        fired = sim_fault_fired(model->table.sim);
        must(ok || (fired && model->err.code == ERROR_IO));
        assert_true(fired || call > 20);
        if (persistent)
            restart(model);
        sim_fail_call(model->table.sim, 0, false);
        check_keyed(model);
        must(commit_rewrite(model, persistent ? make_rewrite(model, 2, true) : uri));
        change_some(model);
        check_keyed(model);
        model_free(model);
    }
}

static void a_rewrite_is_whole_or_absent_whichever_call_fails(void **state)
{
    (void)state;
    sweep(2, true);
    sweep(3, false);
}

static void add_snapshot(struct model *model, struct append append)
{
    struct object_list written = {0};
    must(append_commit(model->table.metadata, model->table.store, &append, &written, &model->err));
    object_list_free(&written);
}

static void other_changes_of_files_conflict(void **state)
{
    (void)state;
    json_t *truncated = json_pack("{s:s, s:s}", "tarn.position", "1", SUMMARY_TRUNCATED, "true");
    const struct append others[] = {
        {.operation = "overwrite"}, {.operation = "replace"}, {.summary = truncated}};
    for (size_t i = 0; i < ARRAY_COUNT(others); i++) {
        struct model model[1];
        start_with_rows(model, i, 2);
        const char *uri = make_rewrite(model, 2, false);
        add_snapshot(model, others[i]);
        change_some(model);
        refuses(model, uri, ERROR_CONFLICT, "out of date: snapshot");
        model_free(model);
    }
    json_decref(truncated);
}

static void a_base_that_was_rolled_back_conflicts(void **state)
{
    (void)state;
    struct model model[1];
    start_with_rows(model, 1, 2);
    struct metadata *earlier = metadata_copy(model->table.metadata);
    add_snapshot(model, (struct append){0});
    const char *uri = make_rewrite(model, 2, false);
    metadata_free(model->table.metadata);
    model->table.metadata = earlier;
    refuses(model, uri, ERROR_CONFLICT, "is not in the table's history");
    model_free(model);
}

static void only_columns_that_the_outputs_cannot_give_conflict(void **state)
{
    (void)state;
    struct model model[1];
    start_with_rows(model, 1, 2);
    struct schema *narrow = schema_copy(metadata_schema(model->table.metadata));
    struct schema *wide = schema_copy(narrow);
    const char *before_adding = make_rewrite(model, 1, false);
    schema_add(wide, &wide->root, 0, bytes_of("extra"), (struct type){.id = TYPE_INT});
    metadata_set_schema(model->table.metadata, wide);
    must(commit_rewrite(model, before_adding));

    const char *before_widening = make_rewrite(model, 1, false);
    wide->root.children[0]->type.id = TYPE_LONG;
    metadata_set_schema(model->table.metadata, wide);
    must(commit_rewrite(model, before_widening));

    narrow->last_field_id = wide->last_field_id;
    metadata_set_schema(model->table.metadata, narrow);
    const char *while_dropped = make_rewrite(model, 1, false);
    metadata_set_schema(model->table.metadata, wide);
    refuses(model, while_dropped, ERROR_CONFLICT, "column \"extra\"");
    schema_free(narrow);
    schema_free(wide);
    model_free(model);
}

enum flaw {
    FLAW_NO_MAP,
    FLAW_OUTSIDE,
    FLAW_MISSING,
    FLAW_SIZE,
    FLAW_IN_TABLE,
    FLAW_TWICE,
    FLAW_LOSES_ROW,
    FLAW_REPEATS_ROW,
    FLAW_ROW_COUNT,
    FLAW_COUNT
};

static void spoil(struct model *model, struct work *work, enum flaw flaw)
{
    struct rewrite_output *last = &work->outputs[work->rewrite.output_count - 1];
    roaring_bitmap_t *deleted = (roaring_bitmap_t *)work->inputs[0].deleted;
    struct rewrite_input *input = &work->inputs[0];
    switch (flaw) {
    case FLAW_NO_MAP:
        work->rewrite.has_map = false;
        break;
    case FLAW_OUTSIDE:
        last->file.path = "file:///store/t/data/../../other/data/a";
        break;
    case FLAW_MISSING:
        must(store_delete(model->table.store, last->file.path, &model->err));
        break;
    case FLAW_SIZE:
        last->file.size_bytes++;
        break;
    case FLAW_IN_TABLE:
        last->file.path =
            (const char *)work->base.files
                .entries[bytes_equal(work->base.files.entries[0].key, bytes_of(input->path))]
                .key.data;
        break;
    case FLAW_TWICE:
        last->file.path = input->path;
        break;
    case FLAW_LOSES_ROW:
        roaring_bitmap_add(deleted, last->origins[--last->file.record_count]);
        work->rewrite.output_count -= last->file.record_count == 0;
        break;
    case FLAW_REPEATS_ROW:
        ((uint32_t *)last->origins)[last->file.record_count - 1] = work->outputs[0].origins[0];
        break;
    default:
        roaring_bitmap_add(deleted, (uint32_t)input->row_count++);
    }
}

static void a_rewrite_that_misstates_its_files_is_refused(void **state)
{
    (void)state;
    static const char *const faults[FLAW_COUNT] = {
        "no map",    "outside the table's", "is missing",    "another size",          "already",
        "malformed", "neither deleted nor", "each live row", "another number of rows"};
    struct model model[1];
    start_with_rows(model, 1, 3);
    for (enum flaw flaw = 0; flaw < FLAW_COUNT; flaw++) {
        struct work work;
        work_start(model, &work, 1, true);
        spoil(model, &work, flaw);
        refuses(model, work_store(model, &work),
                flaw == FLAW_NO_MAP ? ERROR_CONFLICT : ERROR_INVALID, faults[flaw]);
    }
    refuses(model, metadata_file(model->table.metadata), ERROR_INVALID, "is not where");
    refuses(model, "file:///store/u/metadata/a.rewrite", ERROR_INVALID, "is not where");
    refuses(model, "file:///store/t/metadata/a.rewrite", ERROR_INVALID, "a.rewrite");
    check_keyed(model);
    model_free(model);
}

/* With the order kept, any map that passes is the right one. */
static void no_damage_to_the_object_harms_the_table(void **state)
{
    (void)state;
    struct model model[1];
    start_with_rows(model, 4, 3);
    size_t refused = 0;
    for (int round = 0; round < 200; round++) {
        struct work work;
        work_start(model, &work, 1, false);
        const char *uri = work_store(model, &work);
        struct buffer object = {0};
        must(store_get(model->table.store, uri, SIZE_MAX, &object, &model->err));
        object.data[draw(model, object.size - 4)] ^= (uint8_t)(1 << draw(model, 8));
        bool is_sealed = round % 8 != 0;
        object.size -= round % 8 == 1 ? draw(model, object.size - 4) : 0;
        if (is_sealed)
            store_le32(object.data + object.size - 4,
                       checksum_crc32c(0, bytes_make(object.data, object.size - 4)));
        must(
            store_put(model->table.store, uri, buffer_bytes(&object), STORE_VOLATILE, &model->err));
        buffer_free(&object);
        bool ok = commit_rewrite(model, uri);
        must(ok ? is_sealed
                : model->err.code == ERROR_INVALID || model->err.code == ERROR_CONFLICT);
        refused += !ok;
        if (ok)
            check_keyed(model);
    }
    assert_in_range(refused, 150, 199);
    model_free(model);
}

/* ---- Tables with no key ---- */

static struct data_file add_plain_file(struct model *model, const struct data_file *like)
{
    struct data_file file = make_file(model, NULL, 10);
    file.partition = like ? like->partition : file.partition;
    add_snapshot(model, (struct append){.files = &file, .file_count = 1});
    return file;
}

static const char *add_deletes(struct model *model, const struct data_file *like,
                               enum file_content content, const char *target)
{
    struct data_file file = make_file(model, NULL, 1);
    file.content = content;
    file.partition = like->partition;
    file.referenced_data_file = target;
    static const int32_t compared[] = {1};
    file.equality_ids = compared;
    file.equality_id_count = content == FILE_EQUALITY_DELETES;
    add_snapshot(model, (struct append){.files = &file, .file_count = 1});
    return file.path;
}

static const char *rewrite_plain(struct model *model, const struct data_file *input,
                                 int64_t row_count, const char *dropped)
{
    struct rewrite_input inputs[] = {{input->path, input->record_count, NULL}};
    struct rewrite_output outputs[] = {{.file = make_file(model, NULL, (size_t)row_count)}};
    struct work work = {.rewrite = {model->table.metadata, false, inputs, 1, outputs, 1, &dropped,
                                    dropped != NULL}};
    return work_store(model, &work);
}

static int64_t delete_files_after(struct model *model, const char *uri)
{
    must(commit_rewrite(model, uri));
    struct snapshot head = head_of(model);
    return snapshot_count(&head, "total-delete-files");
}

static void delete_files_go_with_the_last_data_file_that_they_can_reach(void **state)
{
    (void)state;
    struct model model[1];
    model_start(model, 1, 2, false);
    struct data_file first = add_plain_file(model, NULL);
    struct data_file second = add_plain_file(model, &first);
    add_deletes(model, &first, FILE_POSITION_DELETES, first.path);
    const char *own = add_deletes(model, &first, FILE_POSITION_DELETES, second.path);
    const char *pooled = add_deletes(model, &first, FILE_POSITION_DELETES, NULL);
    add_deletes(model, &first, FILE_POSITION_DELETES, NULL);
    add_deletes(model, &first, FILE_EQUALITY_DELETES, NULL);
    struct data_file later = add_plain_file(model, &first);
    assert_int_equal(delete_files_after(model, rewrite_plain(model, &later, 10, own)), 5);
    assert_int_equal(delete_files_after(model, rewrite_plain(model, &first, 8, pooled)), 3);
    assert_int_equal(delete_files_after(model, rewrite_plain(model, &second, 8, NULL)), 0);
    model_free(model);
}

static void a_table_with_no_key_takes_only_appends_meanwhile(void **state)
{
    (void)state;
    struct model model[1];
    model_start(model, 1, 3, false);
    struct data_file first = add_plain_file(model, NULL);
    struct data_file second = add_plain_file(model, NULL);
    refuses(model, rewrite_plain(model, &first, 9, NULL), ERROR_INVALID, "leaves out rows");
    const char *uris[] = {rewrite_plain(model, &first, 10, NULL),
                          rewrite_plain(model, &first, 10, NULL),
                          rewrite_plain(model, &second, 10, NULL)};
    struct data_file third = add_plain_file(model, NULL);
    must(commit_rewrite(model, uris[0]));
    refuses(model, uris[1], ERROR_CONFLICT, "no longer in the table");
    must(commit_rewrite(model, uris[2]));
    struct seen seen = seen_read(model->table.store, model->table.metadata);
    assert_true(seen.records == 30 && !map_get(&seen.files, bytes_of(second.path)));
    seen_free(&seen);

    const char *uri = rewrite_plain(model, &third, 10, NULL);
    json_t *summary = json_pack("{s:s}", "tarn.position", "1");
    add_snapshot(model, (struct append){.summary = summary, .operation = "delete"});
    json_decref(summary);
    refuses(model, uri, ERROR_CONFLICT, "changed the table's files");
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deletes_that_race_with_a_rewrite_reach_its_outputs),
        cmocka_unit_test(a_rewrite_folds_in_deletes_and_is_committed_once),
        cmocka_unit_test(a_rewrite_is_whole_or_absent_whichever_call_fails),
        cmocka_unit_test(other_changes_of_files_conflict),
        cmocka_unit_test(a_base_that_was_rolled_back_conflicts),
        cmocka_unit_test(only_columns_that_the_outputs_cannot_give_conflict),
        cmocka_unit_test(a_rewrite_that_misstates_its_files_is_refused),
        cmocka_unit_test(no_damage_to_the_object_harms_the_table),
        cmocka_unit_test(delete_files_go_with_the_last_data_file_that_they_can_reach),
        cmocka_unit_test(a_table_with_no_key_takes_only_appends_meanwhile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
