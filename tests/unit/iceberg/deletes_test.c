#include <stdlib.h>

#include "fixture.h"
#include "iceberg/puffin.h"

#define PUFFIN_URI "file:///store/t/data/v.puffin"

static bool try_append(struct table *table, struct append append, struct error *err)
{
    struct object_list written = {0};
    bool ok = append_commit(table->metadata, table->store, &append, &written, err);
    object_list_free(&written);
    return ok;
}

/* Adds files of ten rows, named from "file:///FIRST" on. */
static void add_files(struct table *table, int first, size_t count)
{
    struct arena arena = {0};
    struct error err;
    struct data_file *files = arena_alloc(&arena, count, sizeof *files);
    for (size_t i = 0; i < count; i++)
        files[i] = (struct data_file){.path = arena_printf(&arena, "file:///%d", first + (int)i),
                                      .record_count = 10};
    assert_ok(try_append(table, (struct append){.files = files, .file_count = count}, &err), &err);
    arena_free(&arena);
}

static struct manifest_list head_list(struct table *table)
{
    struct manifest_list list = {0};
    struct snapshot head;
    struct error err;
    assert_true(metadata_current_snapshot(table->metadata, &head));
    assert_ok(manifest_list_read(table->store, head.manifest_list, &list, &err), &err);
    return list;
}

static void a_removal_touches_only_its_manifest(void **state)
{
    (void)state;
    struct table table = table_make("id long", "");
    struct error err;
    add_files(&table, 0, 16);
    add_files(&table, 16, 4);
    add_files(&table, 20, 1);
    struct manifest_list before = head_list(&table);
    assert_int_equal(before.count, 3);
    /* So that reading them would fail. */
    assert_ok(store_delete(table.store, before.items[0].path, &err), &err);
    assert_ok(store_delete(table.store, before.items[2].path, &err), &err);

    struct removal removal = {.sequence_number = 2, .path = "file:///17"};
    struct append append = {.removals = &removal, .removal_count = 1};
    assert_ok(try_append(&table, append, &err), &err);
    struct manifest_list after = head_list(&table);
    assert_int_equal(after.count, 3);
    assert_string_equal(after.items[0].path, before.items[0].path);
    assert_string_equal(after.items[2].path, before.items[2].path);
    assert_int_equal(after.items[1].file_counts[ENTRY_EXISTING], 3);
    assert_int_equal(after.items[1].file_counts[ENTRY_DELETED], 1);
    assert_int_equal(after.items[1].min_sequence_number, 2);

    assert_false(try_append(&table, append, &err));
    assert_int_equal(err.code, ERROR_CONFLICT);
    assert_int_equal(metadata_snapshot_count(table.metadata), 4);
    manifest_list_free(&before);
    manifest_list_free(&after);
    table_free(&table);
}

static bool note_row_id(void *ids, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    assert_true(entry->file.has_first_row_id);
    ((int64_t *)ids)[strtol(entry->file.path + strlen("file:///"), NULL, 10)] =
        entry->file.first_row_id;
    return true;
}

static void read_row_ids(struct table *table, int64_t *ids)
{
    struct manifest_list list = head_list(table);
    struct partition_spec spec = {0};
    struct error err;
    for (size_t i = 0; i < list.count; i++)
        assert_ok(manifest_each(table->store, &list.items[i], &spec, note_row_id, ids, &err), &err);
    manifest_list_free(&list);
}

static void an_upgrade_numbers_old_rows_and_merges_keep_the_numbers(void **state)
{
    (void)state;
    struct table table = table_make("id long", "");
    add_files(&table, 0, 4);
    add_files(&table, 4, 1);
    metadata_upgrade(table.metadata, 3);
    add_files(&table, 5, 1);
    int64_t ids[9] = {0};
    const int64_t expected[9] = {20, 30, 40, 50, 10, 0, 60, 70, 80};
    read_row_ids(&table, ids);
    assert_memory_equal(ids, expected, 6 * sizeof *ids);

    table_reload(&table);
    add_files(&table, 6, 3);
    read_row_ids(&table, ids);
    assert_memory_equal(ids, expected, sizeof ids);
    struct snapshot head = metadata_snapshot_at(table.metadata, 3);
    assert_true(head.first_row_id == 60 && head.added_rows == 30);
    table_free(&table);
}

static bool read_back(struct table *table, struct bytes file, const struct data_file *vector,
                      roaring_bitmap_t **out, struct error *err)
{
    struct puffin_reader reader = {0};
    assert_ok(store_delete(table->store, PUFFIN_URI, err), err);
    assert_ok(store_put(table->store, PUFFIN_URI, file, STORE_VOLATILE, err), err);
    bool ok = puffin_read_vector(&reader, table->store, vector, out, err);
    puffin_reader_free(&reader);
    return ok;
}

static void a_vector_reads_back_unless_it_is_damaged(void **state)
{
    (void)state;
    struct table table = table_make("id long", "");
    roaring_bitmap_t *positions = roaring_bitmap_of(3, 1, 70000, UINT32_MAX);
    roaring_bitmap_t *read = NULL;
    struct puffin_writer writer = {0};
    struct buffer file = {0};
    struct error err;
    puffin_add_vector(&writer, "file:///a", positions, &file);
    struct puffin_span span = puffin_add_vector(&writer, "file:///\"b\"", positions, &file);
    puffin_finish(&writer, &file);
    assert_int_equal(writer.size_bytes, file.size);

    uint32_t footer_size = load_le32(file.data + file.size - 12);
    json_t *footer =
        json_loadb((char *)file.data + file.size - 12 - footer_size, footer_size, 0, NULL);
    json_int_t offset = 0;
    const char *target = NULL;
    assert_int_equal(json_unpack(footer, "{s:[{}, {s:I, s:{s:s}}]}", "blobs", "offset", &offset,
                                 "properties", "referenced-data-file", &target),
                     0);
    assert_int_equal(offset, span.offset);
    assert_string_equal(target, "file:///\"b\"");
    json_decref(footer);

    struct data_file vector = {.path = PUFFIN_URI,
                               .record_count = 3,
                               .content_offset = span.offset,
                               .content_size_bytes = span.size_bytes};
    assert_ok(read_back(&table, buffer_bytes(&file), &vector, &read, &err), &err);
    assert_true(roaring_bitmap_equals(read, positions));
    roaring_bitmap_free(read);
    for (int64_t at = span.offset; at < span.offset + span.size_bytes; at++) {
        file.data[at] ^= 1;
        assert_false(read_back(&table, buffer_bytes(&file), &vector, &read, &err));
        assert_int_equal(err.code, ERROR_CORRUPT);
        file.data[at] ^= 1;
        assert_false(read_back(&table, bytes_make(file.data, (size_t)at), &vector, &read, &err));
    }
    vector.record_count = 4;
    assert_false(read_back(&table, buffer_bytes(&file), &vector, &read, &err));
    roaring_bitmap_free(positions);
    puffin_writer_free(&writer);
    buffer_free(&file);
    table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_removal_touches_only_its_manifest),
        cmocka_unit_test(an_upgrade_numbers_old_rows_and_merges_keep_the_numbers),
        cmocka_unit_test(a_vector_reads_back_unless_it_is_damaged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
