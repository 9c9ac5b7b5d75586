#include "table/ledger.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "iceberg/fixture.h"
#include "snapshot_reader.h"

#define LIVE_FOLDER "file:///store/live"

struct model_file {
    struct data_file description;
    uint32_t number; /* 0 until it is committed */
    int64_t first_row_id;
    roaring_bitmap_t *committed; /* deletes */
    roaring_bitmap_t *deleted;   /* those and the pending ones */
};

struct model {
    struct table table;
    struct workbenches benches;
    struct ledger *ledger;
    uint64_t seed;
    struct model_file *files; /* the committed ones first */
    size_t count;
    int64_t next_row_id;
    bool is_truncated;
    struct arena arena;
};

static struct model model_make(int format_version, uint64_t seed)
{
    struct model model = {.table = table_make("id long, part long", "part"),
                          .benches = WORKBENCHES_EMPTY,
                          .ledger = ledger_new(),
                          .seed = seed};
    metadata_upgrade(model.table.metadata, format_version);
    return model;
}

static void model_file_free(struct model_file *file)
{
    roaring_bitmap_free(file->committed);
    roaring_bitmap_free(file->deleted);
}

static void model_free(struct model *model)
{
    for (size_t i = 0; i < model->count; i++)
        model_file_free(&model->files[i]);
    free(model->files);
    ledger_free(model->ledger);
    workbenches_free(&model->benches);
    table_free(&model->table);
    arena_free(&model->arena);
}

static uint32_t draw(struct model *model, uint64_t bound)
{
    return (uint32_t)(test_random(&model->seed) % bound);
}

/* Partition -1 stands for the unpartitioned spec. */
static void add_file(struct model *model, uint32_t row_count, int64_t partition)
{
    const struct partition_spec *spec = metadata_default_spec(model->table.metadata);
    struct buffer key = {0};
    if (partition >= 0)
        partition_key_make(spec, &(struct value){.integer = partition}, &key);
    *ARRAY_PUSH(model->files, model->count) = (struct model_file){
        .description = {.path = arena_printf(&model->arena, "file:///store/%s/%" PRIx64,
                                             draw(model, 4) ? "t/data" : "t2",
                                             test_random(&model->seed)),
                        .spec_id = partition >= 0 ? spec->id : 0,
                        .partition =
                            bytes_make(arena_copy(&model->arena, key.data, key.size), key.size),
                        .record_count = row_count,
                        .size_bytes = 1 + draw(model, 1000)},
        .committed = roaring_bitmap_create(),
        .deleted = roaring_bitmap_create()};
    buffer_free(&key);
}

static void delete_row(struct model *model, struct model_file *file, uint32_t position)
{
    if (roaring_bitmap_add_checked(file->deleted, position) && file->number)
        ledger_delete(model->ledger, (struct place){file->number, position});
}

static void delete_some(struct model *model, size_t count)
{
    for (; count > 0 && model->count > 0; count--) {
        struct model_file *file = &model->files[draw(model, model->count)];
        delete_row(model, file, draw(model, (uint64_t)file->description.record_count));
    }
}

static void truncate_all(struct model *model)
{
    ledger_truncate(model->ledger);
    for (struct model_file *file = model->files; file < model->files + model->count; file++) {
        roaring_bitmap_add_range(file->deleted, 0, (uint64_t)file->description.record_count);
        model->is_truncated |= file->number != 0;
    }
}

static bool is_dead(const struct model_file *file)
{
    return roaring_bitmap_get_cardinality(file->deleted) ==
           (uint64_t)file->description.record_count;
}

static struct ledger_change begin_change(struct model *model)
{
    struct ledger_file *files = arena_alloc(&model->arena, model->count, sizeof *files);
    size_t count = 0;
    for (const struct model_file *file = model->files; file < model->files + model->count; file++) {
        if (file->number)
            continue;
        files[count] = (struct ledger_file){file->description, file->deleted};
        files[count++].description.path = is_dead(file) ? NULL : file->description.path;
    }
    return (struct ledger_change){.store = model->table.store,
                                  .bench = workbench_borrow(&model->benches),
                                  .files = files,
                                  .file_count = count};
}

static struct seen check_rows(struct model *model, const struct metadata *metadata)
{
    struct seen seen = seen_read(model->table.store, metadata);
    size_t found = 0;
    for (const struct model_file *file = model->files; file < model->files + model->count; file++) {
        const struct seen_file *shown = map_get(&seen.files, bytes_of(file->description.path));
        assert_true(shown ? roaring_bitmap_equals(shown->deleted, file->deleted) : is_dead(file));
        assert_false(shown && file->number && model->is_truncated);
        if (shown && file->number)
            assert_int_equal(shown->first_row_id, file->first_row_id);
        found += shown != NULL;
    }
    assert_int_equal(found, seen.files.count);
    return seen;
}

static void delete_objects(struct model *model, struct object_list *objects)
{
    struct error err;
    sim_fail_call(model->table.sim, 0, false);
    assert_ok(object_list_delete(objects, model->table.store, &err), &err);
    object_list_free(objects);
}

/* Gives the number of delete files that it shows, or -1 if it failed. */
static int64_t try_tail(struct model *model)
{
    struct ledger_change change = begin_change(model);
    struct tail_request request = {.committed = model->table.metadata, .folder = LIVE_FOLDER};
    struct object_list retired = {0};
    struct tail tail;
    struct error err;
    bool ok = ledger_write_tail(model->ledger, &change, &request, &tail, &retired, &err);
    workbench_return(&model->benches, change.bench);
    delete_objects(model, &retired);
    if (!ok)
        return -1;
    struct metadata *metadata = NULL;
    assert_ok(metadata_load(model->table.store, tail.location, &metadata, &err), &err);
    struct seen seen = check_rows(model, metadata);
    int64_t count = seen.delete_files;
    seen_free(&seen);
    metadata_free(metadata);
    delete_objects(model, &tail.objects);
    tail_free(&tail);
    return count;
}

static void count_name(void *count, const char *name, bool is_folder)
{
    (void)name;
    (void)is_folder;
    ++*(size_t *)count;
}

static void retire_tail(struct model *model)
{
    struct object_list retired = {0};
    struct error err;
    size_t left = 0;
    ledger_rollback(model->ledger, &retired);
    delete_objects(model, &retired);
    assert_ok(store_list(model->table.store, LIVE_FOLDER, count_name, &left, &err), &err);
    assert_int_equal(left + ledger_tail_bytes(model->ledger), 0);
    assert_false(ledger_has_pending(model->ledger));
    model->is_truncated = false;
}

static void roll_back(struct model *model)
{
    retire_tail(model);
    while (model->count > 0 && !model->files[model->count - 1].number)
        model_file_free(&model->files[--model->count]);
    for (size_t i = 0; i < model->count; i++) {
        roaring_bitmap_free(model->files[i].deleted);
        model->files[i].deleted = roaring_bitmap_copy(model->files[i].committed);
    }
}

static const char *expected_operation(const struct model *model)
{
    bool adds = false;
    bool deletes = false;
    for (const struct model_file *file = model->files; file < model->files + model->count; file++) {
        if (!file->number && is_dead(file))
            continue;
        adds |= !file->number;
        deletes |= !roaring_bitmap_equals(file->deleted, file->committed);
    }
    if (!deletes)
        return "append";
    return adds ? "overwrite" : "delete";
}

/* Numbers the new files, and checks that their row ids are new and follow no gap. */
static void settle_files(struct model *model, uint32_t number)
{
    struct seen seen = seen_read(model->table.store, model->table.metadata);
    int64_t next_row_id = model->next_row_id;
    size_t kept = 0;
    for (struct model_file *file = model->files; file < model->files + model->count; file++) {
        bool is_new = !file->number;
        file->number = is_new ? number++ : file->number;
        const struct seen_file *shown = map_get(&seen.files, bytes_of(file->description.path));
        assert_int_equal(shown == NULL, is_dead(file));
        if (!shown) {
            model_file_free(file);
            continue;
        }
        if (is_new) {
            file->first_row_id = shown->first_row_id;
            assert_true(shown->first_row_id == -1 || shown->first_row_id >= model->next_row_id);
            next_row_id += file->description.record_count;
        }
        roaring_bitmap_or_inplace(file->committed, file->deleted);
        model->files[kept++] = *file;
    }
    model->count = kept;
    model->next_row_id = next_row_id;
    assert_int_equal(ledger_next_file(model->ledger), number);
    seen_free(&seen);
}

static void check_row_ids(const struct model *model)
{
    if (metadata_format_version(model->table.metadata) < 3)
        return;
    const json_t *next = json_object_get(metadata_json(model->table.metadata), "next-row-id");
    assert_int_equal(json_integer_value(next), model->next_row_id);
    roaring_bitmap_t *ids = roaring_bitmap_create();
    for (const struct model_file *file = model->files; file < model->files + model->count; file++) {
        uint32_t last = (uint32_t)file->description.record_count - 1;
        uint64_t first = (uint64_t)file->first_row_id;
        uint64_t before = roaring_bitmap_get_cardinality(ids);
        assert_int_equal(ledger_row_id(model->ledger, (struct place){file->number, last}),
                         first + last);
        roaring_bitmap_add_range(ids, first, first + last + 1);
        assert_int_equal(roaring_bitmap_get_cardinality(ids), before + last + 1);
    }
    roaring_bitmap_free(ids);
}

struct shape {
    int64_t delete_files;
    size_t delete_files_of_one_max;
    size_t manifests;
};

static bool try_commit(struct model *model, struct shape *shape)
{
    struct ledger_change change = begin_change(model);
    struct metadata *metadata = model->table.metadata;
    struct object_list written = {0};
    struct ledger *next = NULL;
    struct error err;
    bool ok = ledger_commit(model->ledger, &change, metadata, NULL, 1, &written, &next, &err);
    workbench_return(&model->benches, change.bench);
    sim_fail_call(model->table.sim, 0, false);
    if (!ok) {
        delete_objects(model, &written);
        return false;
    }
    object_list_free(&written);
    struct snapshot head;
    assert_true(metadata_current_snapshot(metadata, &head));
    assert_string_equal(snapshot_text(&head, "operation"), expected_operation(model));
    uint32_t first_number = ledger_next_file(model->ledger);
    retire_tail(model);
    ledger_free(model->ledger);
    model->ledger = next;
    settle_files(model, first_number);
    check_row_ids(model);

    struct seen seen = check_rows(model, metadata);
    assert_int_equal(seen.needless_delete_files, 0);
    *shape = (struct shape){seen.delete_files, 0, seen.manifest_count};
    for (size_t i = 0; i < seen.files.count; i++) {
        const struct seen_file *file = seen.files.entries[i].value;
        if (file->delete_file_count > shape->delete_files_of_one_max)
            shape->delete_files_of_one_max = file->delete_file_count;
    }
    seen_free(&seen);
    return true;
}

static struct shape commit(struct model *model)
{
    struct shape shape = {0};
    assert_true(try_commit(model, &shape));
    return shape;
}

static void restart(struct model *model)
{
    struct buffer state = {0};
    struct error err;
    ledger_serialize(model->ledger, &state);
    roll_back(model);
    ledger_free(model->ledger);
    table_reload(&model->table);
    assert_ok(ledger_load(buffer_bytes(&state), model->table.metadata, model->table.store,
                          &model->ledger, &err),
              &err);
    buffer_free(&state);
    check_row_ids(model);
}

static void rebuild(struct model *model)
{
    struct error err;
    roll_back(model);
    ledger_free(model->ledger);
    assert_ok(ledger_scan(model->table.metadata, model->table.store, &model->ledger, &err), &err);
    assert_int_equal(ledger_next_file(model->ledger), model->count + 1);
    for (uint32_t number = 1; number <= model->count; number++) {
        struct ledger_entry entry = ledger_describe(model->ledger, number, &model->arena);
        struct model_file *file = model->files;
        while (strcmp(file->description.path, entry.path) != 0)
            file++;
        file->number = number;
        assert_int_equal(entry.row_count, file->description.record_count);
        assert_false(entry.needs_deleted && metadata_format_version(model->table.metadata) == 3);
        if (entry.needs_deleted)
            ledger_set_deleted(model->ledger, number, file->deleted);
        roaring_bitmap_t *deleted = ledger_deleted(model->ledger, number);
        assert_true(roaring_bitmap_equals(deleted, file->deleted));
        roaring_bitmap_free(deleted);
    }
    check_row_ids(model);
}

static void take_step(struct model *model)
{
    uint32_t choice = draw(model, 100);
    if (choice < 25) {
        add_file(model, 1 + draw(model, draw(model, 2) ? 4 : 300), (int64_t)draw(model, 4) - 1);
    } else if (choice < 55) {
        delete_some(model, draw(model, 60));
    } else if (choice < 75) {
        assert_true(try_tail(model) >= 0);
    } else if (choice < 90) {
        struct shape shape = commit(model);
        assert_true(shape.delete_files_of_one_max <= 1 && shape.manifests <= 20);
    } else if (choice < 93) {
        restart(model);
    } else if (choice < 96) {
        rebuild(model);
    } else if (choice < 99) {
        roll_back(model);
    } else {
        truncate_all(model);
    }
}

static void commits_and_tails_match_a_model(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 6; seed++) {
        struct model model = model_make(2 + (int)(seed % 2), seed);
        for (int step = 0; step < 300; step++)
            take_step(&model);
        model_free(&model);
    }
}

static void a_wide_commit_writes_few_files(void **state)
{
    (void)state;
    enum { FILES = 700, OWN_FILES = 256, PARTITIONS = 3 };
    struct model model = model_make(2, 1);
    for (int i = 0; i < FILES; i++)
        add_file(&model, i % 10 ? 100 : 5, i == 0 ? -1 : i % (PARTITIONS - 1));
    commit(&model);
    for (int round = 0; round < 9; round++) {
        delete_some(&model, round == 7 ? 100 : FILES);
        assert_true(try_tail(&model) >= 0);
        struct shape shape = commit(&model);
        struct snapshot head;
        assert_true(metadata_current_snapshot(model.table.metadata, &head));
        assert_in_range(snapshot_count(&head, "added-delete-files"), 1, OWN_FILES + PARTITIONS);
        assert_in_range(shape.delete_files_of_one_max, 1, 6);
        if (round % 3 == 1)
            (round == 4 ? rebuild : restart)(&model);
    }
    for (struct model_file *file = model.files; file < model.files + model.count; file++)
        for (uint32_t position = 0; position < file->description.record_count; position++)
            delete_row(&model, file, position);
    assert_int_equal(commit(&model).delete_files, 0);
    assert_int_equal(commit(&model).manifests, 0);
    model_free(&model);
}

static void few_deletes_do_not_rewrite_very_many(void **state)
{
    (void)state;
    enum { ROWS = 2400000 };
    struct model model = model_make(2, 1);
    add_file(&model, ROWS, -1);
    for (uint32_t position = 0; position < ROWS; position += 2)
        delete_row(&model, model.files, position);
    commit(&model);
    for (int round = 1; round <= 3; round++) {
        delete_some(&model, 100);
        assert_int_equal(commit(&model).delete_files, 2);
        struct snapshot head;
        assert_true(metadata_current_snapshot(model.table.metadata, &head));
        assert_in_range(snapshot_count(&head, "added-position-deletes"), 1, 100 * round);
        restart(&model);
    }
    model_free(&model);
}

static void a_tail_keeps_few_delete_files(void **state)
{
    (void)state;
    struct model model = model_make(2, 1);
    for (int i = 0; i < 20; i++)
        add_file(&model, 10000, 0);
    commit(&model);
    for (int round = 0; round < 64; round++) {
        delete_some(&model, 50);
        assert_in_range(try_tail(&model), 1, 7);
    }
    uint64_t bytes = ledger_tail_bytes(model.ledger);
    try_tail(&model);
    assert_true(bytes > 0 && ledger_tail_bytes(model.ledger) == bytes);
    model_free(&model);
}

static void a_failed_call_can_be_repeated(void **state)
{
    (void)state;
    for (int version = 2; version <= 3; version++) {
        struct model model = model_make(version, 1);
        struct shape shape;
        for (int i = 0; i < 4; i++)
            add_file(&model, 1000, i % 2);
        delete_some(&model, 20);
        commit(&model);
        add_file(&model, 1000, 0);
        unsigned call = 0;
        do {
            delete_some(&model, 10);
            sim_fail_call(model.table.sim, ++call, false);
        } while (try_tail(&model) < 0);
        assert_true(call > 5);
        call = 0;
        do
            sim_fail_call(model.table.sim, ++call, true);
        while (!try_commit(&model, &shape));
        assert_true(call > 5);
        model_free(&model);
    }
}

static void assert_refused(struct model *model, struct bytes state)
{
    struct ledger *ledger = NULL;
    struct error err;
    assert_false(ledger_load(state, model->table.metadata, model->table.store, &ledger, &err));
    assert_int_equal(err.code, ERROR_CORRUPT);
}

static void reseal(struct buffer *state, size_t size)
{
    store_le32(state->data + 1, checksum_crc32c(0, bytes_make(state->data + 5, size - 5)));
}

static void damaged_or_stale_state_is_refused(void **state)
{
    (void)state;
    for (int version = 2; version <= 3; version++) {
        struct model model = model_make(version, 1);
        add_file(&model, 100, 0);
        add_file(&model, 100, -1);
        delete_some(&model, 10);
        commit(&model);
        struct buffer stored = {0};
        ledger_serialize(model.ledger, &stored);
        for (size_t i = 0; i < stored.size; i++) {
            stored.data[i] ^= 4;
            assert_refused(&model, buffer_bytes(&stored));
            stored.data[i] ^= 4;
        }
        for (size_t size = 0; size < stored.size; size++) {
            if (size >= 5)
                reseal(&stored, size);
            assert_refused(&model, bytes_make(stored.data, size));
        }

        reseal(&stored, stored.size);
        delete_some(&model, 10);
        commit(&model);
        assert_refused(&model, buffer_bytes(&stored));
        /* Even under the right snapshot's id, its delete files are not the table's. */
        struct snapshot head;
        assert_true(metadata_current_snapshot(model.table.metadata, &head));
        store_le64(stored.data + 5, (uint64_t)head.id);
        reseal(&stored, stored.size);
        assert_refused(&model, buffer_bytes(&stored));
        buffer_free(&stored);
        model_free(&model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commits_and_tails_match_a_model),
        cmocka_unit_test(a_wide_commit_writes_few_files),
        cmocka_unit_test(few_deletes_do_not_rewrite_very_many),
        cmocka_unit_test(a_tail_keeps_few_delete_files),
        cmocka_unit_test(a_failed_call_can_be_repeated),
        cmocka_unit_test(damaged_or_stale_state_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
