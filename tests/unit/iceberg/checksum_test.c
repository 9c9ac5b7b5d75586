/* A flipped bit in a metadata file, a manifest list or a manifest. */
#include <stdlib.h>

#include "base/memory.h"
#include "fixture.h"
#include "iceberg/append.h"

enum { FLIPS = 150 };

static void add_files(struct table *table, size_t count)
{
    struct data_file *files = mem_zalloc(count, sizeof *files);
    struct arena arena = {0};
    uint64_t seed = 1;
    for (size_t i = 0; i < count; i++) {
        const char *path = arena_printf(&arena, "file:///store/t/data/%llx",
                                        (unsigned long long)test_random(&seed));
        files[i] = (struct data_file){.path = path, .record_count = 1, .size_bytes = 1};
    }
    struct object_list written = {0};
    struct error err;
    struct append append = {.files = files, .file_count = count};
    assert_ok(append_commit(table->metadata, table->store, &append, &written, &err), &err);
    table_reload(table);
    object_list_free(&written);
    arena_free(&arena);
    free(files);
}

static bool count_entry(void *count, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    *(int64_t *)count += entry->file.record_count;
    return true;
}

static bool read_all(struct table *table, int64_t *count, struct error *err)
{
    struct metadata *metadata = NULL;
    struct manifest_list list = {0};
    struct snapshot head;
    TRY(metadata_load(table->store, metadata_file(table->metadata), &metadata, err));
    assert_true(json_equal(metadata_json(metadata), metadata_json(table->metadata)));
    assert_true(metadata_current_snapshot(metadata, &head));
    bool ok = manifest_list_read(table->store, head.manifest_list, &list, err) &&
              manifest_each(table->store, &list.items[0], metadata_default_spec(metadata),
                            count_entry, count, err);
    manifest_list_free(&list);
    metadata_free(metadata);
    return ok;
}

/* Leaves out the last `spared` bytes. */
static void flip_bits(struct table *table, const char *uri, size_t spared, size_t count)
{
    struct buffer bytes = {0};
    struct error err;
    uint64_t seed = 1;
    assert_ok(store_get(table->store, uri, SIZE_MAX, &bytes, &err), &err);
    for (size_t i = 0; i < count; i++) {
        int64_t row_count = 0;
        sim_damage(table->sim, store_name(uri),
                   (bytes.size - spared) * i / count +
                       test_random(&seed) % (bytes.size / count / 2));
        assert_false(read_all(table, &row_count, &err));
        assert_int_equal(err.code, ERROR_CORRUPT);
        assert_non_null(strstr(err.message, uri));
        assert_ok(store_put(table->store, uri, buffer_bytes(&bytes), STORE_VOLATILE, &err), &err);
    }
    buffer_free(&bytes);
}

static void check_table(size_t file_count, size_t flip_count)
{
    struct table table = table_make("id long", "");
    struct manifest_list list = {0};
    struct snapshot head;
    struct error err;
    int64_t row_count = 0;
    add_files(&table, file_count);
    assert_ok(read_all(&table, &row_count, &err), &err);
    assert_int_equal(row_count, file_count);
    assert_true(metadata_current_snapshot(table.metadata, &head));
    assert_ok(manifest_list_read(table.store, head.manifest_list, &list, &err), &err);
    flip_bits(&table, metadata_file(table.metadata), 34, flip_count);
    flip_bits(&table, head.manifest_list, 0, flip_count);
    flip_bits(&table, list.items[0].path, 0, flip_count);
    manifest_list_free(&list);
    table_free(&table);
}

static void each_is_refused_with_its_name(void **state)
{
    (void)state;
    check_table(3, FLIPS);
}

static void so_is_a_manifest_that_was_stored_in_pieces(void **state)
{
    (void)state;
    check_table(16000, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_is_refused_with_its_name),
        cmocka_unit_test(so_is_a_manifest_that_was_stored_in_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
