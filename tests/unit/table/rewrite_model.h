/* rewrite_model.h: a table whose files are arrays of keys, and a worker that rewrites them.
 * No file is Parquet, since the node reads none. */
#pragma once

#include <inttypes.h>

#include "formats/packed.h"
#include "iceberg/fixture.h"
#include "snapshot_reader.h"
#include "table/rewrite_private.h"

enum { KEY_COUNT = 300, FILES_AT_ONCE_MAX = 6 };

/* Each row ever written has a serial number, and a key has that of its current one. */
struct row {
    uint32_t key;
    uint32_t serial;
};

struct key_state {
    uint32_t serial; /* 0 if it has no row */
    int64_t row_id;
};

struct model {
    struct table table;
    struct index_budget budget;
    struct index_options options;
    struct keystore keystore;
    struct workbenches benches;
    uint64_t seed;
    struct map contents; /* from a file's path to its rows */
    struct key_state keys[KEY_COUNT];
    uint32_t last_serial;
    json_t *answer; /* to the last rewrite */
    struct arena arena;
    struct error err;
};

#define must(call) assert_ok(call, &model->err)

static inline uint32_t draw(struct model *model, uint64_t bound)
{
    return (uint32_t)(test_random(&model->seed) % bound);
}

static inline void model_start(struct model *model, uint64_t seed, int format_version,
                               bool is_keyed)
{
    *model = (struct model){.table = table_make("id long, part string", "part"),
                            .budget.limit_bytes = seed % 3 ? 1 << 20 : 0,
                            .benches = WORKBENCHES_EMPTY,
                            .seed = seed};
    metadata_upgrade(model->table.metadata, format_version);
    model->options =
        (struct index_options){sim_io(model->table.sim), "/index/0", &model->budget, true};
    if (is_keyed) {
        must(io_make_folders(model->options.io, "/index", &model->err) &&
             index_create(&model->options, &model->keystore.index, &model->err));
        model->keystore.ledger = ledger_new();
    }
}

static inline void model_free(struct model *model)
{
    index_close(model->keystore.index);
    ledger_free(model->keystore.ledger);
    workbenches_free(&model->benches);
    table_free(&model->table);
    map_free(&model->contents, NULL);
    json_decref(model->answer);
    arena_free(&model->arena);
}

static inline struct digest digest_of(uint32_t key)
{
    uint64_t seed = key + 1;
    return (struct digest){test_random(&seed), key};
}

static inline struct data_file make_file(struct model *model, struct row *rows, size_t count)
{
    static const struct value parts[] = {{.is_null = true},
                                         {.bytes = {(const uint8_t *)"", 0}},
                                         {.bytes = {(const uint8_t *)"a/b", 3}}};
    const struct partition_spec *spec = metadata_default_spec(model->table.metadata);
    struct buffer key = {0};
    partition_key_make(spec, &parts[draw(model, ARRAY_COUNT(parts))], &key);
    static const struct column_stats stats = {1,  5, 9, 0, -1, {(const uint8_t *)"12345678", 8},
                                              {0}};
    static const int64_t splits[] = {0, 2};
    struct data_file file = {
        .path =
            arena_printf(&model->arena, "file:///store/t/data/%" PRIx64, test_random(&model->seed)),
        .spec_id = spec->id,
        .partition = bytes_make(arena_copy(&model->arena, key.data, key.size), key.size),
        .record_count = (int64_t)count,
        .size_bytes = 4,
        .stats = &stats,
        .stats_count = 1,
        .split_offsets = splits,
        .split_count = 2};
    buffer_free(&key);
    must(store_put(model->table.store, file.path, bytes_of("PAR1"), STORE_DURABLE, &model->err));
    if (rows)
        map_put(&model->contents, bytes_of(file.path), rows);
    return file;
}

/* As an edit ends. Takes over `metadata` and `ledger`, which may be NULL. */
static inline bool adopt(struct model *model, bool ok, struct metadata *metadata,
                         struct ledger *ledger)
{
    struct keystore *keystore = &model->keystore;
    ok = ok && metadata_write(metadata, model->table.store, 1000, NULL, NULL, &model->err) &&
         (!keystore->index || keystore_prepare(keystore, ledger ? ledger : keystore->ledger,
                                               (struct position){0}, metadata, &model->err));
    if (!ok) {
        keystore_rollback(keystore, NULL);
        ledger_free(ledger);
        metadata_free(metadata);
        return false;
    }
    if (keystore->index)
        index_commit(keystore->index, 0);
    if (ledger) {
        ledger_free(keystore->ledger);
        keystore->ledger = ledger;
    }
    metadata_free(model->table.metadata);
    model->table.metadata = metadata;
    return true;
}

static inline void drop_row(struct model *model, uint32_t key)
{
    struct digest digest = digest_of(key);
    struct index_hit hit;
    if (!model->keys[key].serial)
        return;
    must(index_find(model->keystore.index, &digest, 1, &hit, &model->err));
    ledger_delete(model->keystore.ledger, hit.place);
    model->keys[key].serial = 0;
    model->keystore.row_count--;
}

/* Commits changes of `count` keys from `first` on, of which the first `deleted` lose their rows. */
static inline void change_keys(struct model *model, uint32_t first, uint32_t count,
                               uint32_t deleted)
{
    struct keystore *keystore = &model->keystore;
    uint32_t number = ledger_next_file(keystore->ledger);
    struct index_entry entries[KEY_COUNT];
    struct row *rows = arena_alloc(&model->arena, count, sizeof *rows);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t key = (first + i) % KEY_COUNT;
        drop_row(model, key);
        entries[i] = (struct index_entry){digest_of(key), {PLACE_DELETED, 0}, {0}};
        if (i < deleted)
            continue;
        rows[i - deleted] = (struct row){key, model->keys[key].serial = ++model->last_serial};
        entries[i].place = (struct place){number, i - deleted};
        entries[i].row = bytes_of(key % 7 ? "\x01\x01\x02" : "");
        keystore->row_count++;
    }
    must(index_add(keystore->index, entries, count, &model->err));
    must(index_merge(keystore->index, draw(model, 20000), &model->err));
    struct ledger_file file = {.description = make_file(model, rows, count - deleted)};
    struct ledger_change change = {.store = model->table.store,
                                   .bench = workbench_borrow(&model->benches),
                                   .files = &file,
                                   .file_count = count > deleted};
    json_t *summary = json_pack("{s:s, s:o}", "tarn.position", "0", SUMMARY_ROWS,
                                json_sprintf("%" PRId64, keystore->row_count));
    struct metadata *metadata = metadata_copy(model->table.metadata);
    struct object_list written = {0};
    struct ledger *ledger = NULL;
    bool ok = ledger_commit(keystore->ledger, &change, metadata, summary, 1000, &written, &ledger,
                            &model->err);
    must(adopt(model, ok, metadata, ledger));
    for (uint32_t i = 0; i < count - deleted; i++)
        model->keys[rows[i].key].row_id =
            ledger_row_id(keystore->ledger, (struct place){number, i});
    object_list_free(&written);
    json_decref(summary);
    workbench_return(&model->benches, change.bench);
}

/* A worker's result, which a test may spoil before it is stored. */
struct work {
    struct rewrite rewrite;
    struct rewrite_input inputs[FILES_AT_ONCE_MAX];
    struct rewrite_output outputs[FILES_AT_ONCE_MAX];
    struct seen base;
};

static inline size_t read_inputs(struct model *model, struct work *work, size_t input_count,
                                 struct row **rows, uint32_t **origins)
{
    size_t first = draw(model, work->base.files.count);
    size_t count = 0;
    uint32_t origin = 0;
    *rows = arena_alloc(&model->arena, (size_t)KEY_COUNT * FILES_AT_ONCE_MAX, sizeof **rows);
    *origins = arena_alloc(&model->arena, (size_t)KEY_COUNT * FILES_AT_ONCE_MAX, sizeof **origins);
    for (size_t i = 0; i < input_count && i < work->base.files.count; i++) {
        const struct map_entry *entry =
            &work->base.files.entries[(first + i) % work->base.files.count];
        const struct seen_file *file = entry->value;
        const struct row *contents = map_get(&model->contents, entry->key);
        work->inputs[work->rewrite.input_count++] =
            (struct rewrite_input){(const char *)entry->key.data, file->row_count, file->deleted};
        for (uint32_t position = 0; position < file->row_count; position++, origin++) {
            (*rows)[count] = contents[position];
            (*origins)[count] = origin;
            count += !roaring_bitmap_contains(file->deleted, position);
        }
    }
    return count;
}

static inline void work_start(struct model *model, struct work *work, size_t input_count,
                              bool reorders)
{
    *work = (struct work){.rewrite = {.base = model->table.metadata,
                                      .has_map = model->keystore.index != NULL,
                                      .inputs = work->inputs,
                                      .outputs = work->outputs},
                          .base = seen_read(model->table.store, model->table.metadata)};
    struct row *rows = NULL;
    uint32_t *origins = NULL;
    size_t count = read_inputs(model, work, input_count, &rows, &origins);
    for (size_t i = count; reorders && i > 1; i--) {
        size_t other = draw(model, i);
        struct row row = rows[other];
        uint32_t origin = origins[other];
        rows[other] = rows[i - 1];
        origins[other] = origins[i - 1];
        rows[i - 1] = row;
        origins[i - 1] = origin;
    }
    bool gives_origins = reorders || draw(model, 2);
    for (size_t done = 0, size = 0; done < count; done += size) {
        size = work->rewrite.output_count == 2 ? count - done : 1 + draw(model, count - done);
        work->outputs[work->rewrite.output_count++] = (struct rewrite_output){
            make_file(model, rows + done, size), gives_origins ? origins + done : NULL};
    }
}

/* Gives the rewrite's URI, or NULL. */
static inline const char *work_store(struct model *model, struct work *work)
{
    char *uri = NULL;
    bool ok = rewrite_store(&work->rewrite, model->table.store, &uri, &model->err);
    const char *kept = ok ? arena_strdup(&model->arena, uri) : NULL;
    free(uri);
    seen_free(&work->base);
    return kept;
}

static inline const char *make_rewrite(struct model *model, size_t input_count, bool reorders)
{
    struct work work;
    work_start(model, &work, input_count, reorders);
    const char *uri = work_store(model, &work);
    must(uri != NULL);
    return uri;
}

static inline bool commit_rewrite(struct model *model, const char *uri)
{
    struct edit_subject subject = {.before = model->table.metadata,
                                   .store = model->table.store,
                                   .now_ms = 1000,
                                   .metadata = metadata_copy(model->table.metadata),
                                   .keystore = model->keystore.index ? &model->keystore : NULL,
                                   .bench = workbench_borrow(&model->benches)};
    struct buffer answer = {0};
    bool ok = rewrite_apply(&subject, uri, &answer, &model->err);
    json_decref(model->answer);
    model->answer = json_loads(buffer_string(&answer), 0, NULL);
    buffer_free(&answer);
    object_list_free(&subject.written);
    workbench_return(&model->benches, subject.bench);
    return adopt(model, ok, subject.metadata, subject.ledger);
}

static inline void check_row_id(struct model *model, uint32_t key, const struct index_hit *hit)
{
    struct buffer row = {0};
    must(index_read_row(model->keystore.index, hit, &row, &model->err));
    struct value id = packed_value((struct type){.id = TYPE_LONG},
                                   packed_find(buffer_bytes(&row), FIELD_ID_ROW_ID));
    assert_int_equal(packed_find(buffer_bytes(&row), 1).size, key % 7 != 0);
    assert_true(row.size < 16); /* It has one id at most. */
    if (metadata_format_version(model->table.metadata) < 3)
        assert_true(id.is_null);
    else
        assert_int_equal(id.is_null ? ledger_row_id(model->keystore.ledger, hit->place)
                                    : id.integer,
                         model->keys[key].row_id);
    buffer_free(&row);
}

static inline void check_index(struct model *model)
{
    struct arena arena = {0};
    for (uint32_t key = 0; key < KEY_COUNT; key++) {
        struct digest digest = digest_of(key);
        struct index_hit hit;
        must(index_find(model->keystore.index, &digest, 1, &hit, &model->err));
        assert_int_equal(hit.found && hit.place.file != PLACE_DELETED,
                         model->keys[key].serial != 0);
        if (!model->keys[key].serial)
            continue;
        const char *path = ledger_describe(model->keystore.ledger, hit.place.file, &arena).path;
        const struct row *rows = map_get(&model->contents, bytes_of(path));
        assert_int_equal(rows[hit.place.position].serial, model->keys[key].serial);
        check_row_id(model, key, &hit);
    }
    arena_free(&arena);
}

/* The snapshot has each key's current row and no other, and the index points to it. */
static inline void check_keyed(struct model *model)
{
    struct seen seen = seen_read(model->table.store, model->table.metadata);
    bool is_found[KEY_COUNT] = {0};
    int64_t count = 0;
    for (size_t i = 0; i < seen.files.count; i++) {
        const struct seen_file *file = seen.files.entries[i].value;
        const struct row *rows = map_get(&model->contents, seen.files.entries[i].key);
        for (uint32_t position = 0; position < file->row_count; position++) {
            if (roaring_bitmap_contains(file->deleted, position))
                continue;
            assert_int_equal(rows[position].serial, model->keys[rows[position].key].serial);
            assert_false(is_found[rows[position].key]);
            is_found[rows[position].key] = true;
            count++;
        }
    }
    struct snapshot head;
    assert_true(metadata_current_snapshot(model->table.metadata, &head));
    assert_int_equal(count, model->keystore.row_count);
    assert_int_equal(count, snapshot_count(&head, SUMMARY_ROWS));
    assert_int_equal(seen.needless_delete_files, 0);
    seen_free(&seen);
    check_index(model);
}
