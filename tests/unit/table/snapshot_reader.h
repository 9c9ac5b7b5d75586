/* snapshot_reader.h: reads a snapshot's deletes by the specification's rules, without a ledger. */
#pragma once

#include <stdlib.h>
#include <zstd.h>

#include "base/map.h"
#include "base/wire.h"
#include "iceberg/metadata.h"
#include "iceberg/puffin.h"
#include "support/test.h"

struct seen_file {
    int32_t spec_id;
    struct bytes partition;
    int64_t sequence_number;
    int64_t first_row_id;
    int64_t row_count;
    roaring_bitmap_t *deleted;
    size_t delete_file_count;
};

struct seen {
    struct store *store;
    struct map files; /* by path */
    struct arena arena;
    struct puffin_reader puffin;
    size_t manifest_count;
    int64_t records;
    int64_t bytes;
    int64_t delete_files;
    int64_t position_deletes;
    int64_t needless_delete_files;
};

struct page {
    bool is_dictionary;
    size_t count;
    struct wire content;
};

static inline int64_t take_thrift_i32(struct wire *file)
{
    assert_int_equal(wire_u8(file), 0x15);
    return wire_zigzag(file);
}

static inline struct page take_page(struct wire *file, struct arena *arena)
{
    struct page page = {.is_dictionary = take_thrift_i32(file) == 2};
    size_t size = (size_t)take_thrift_i32(file);
    size_t stored_size = (size_t)take_thrift_i32(file);
    take_thrift_i32(file);
    wire_u8(file);
    page.count = (size_t)take_thrift_i32(file);
    while (wire_u8(file) != 0)
        wire_zigzag(file);
    wire_u8(file);
    void *content = arena_alloc(arena, size, 1);
    assert_int_equal(ZSTD_decompress(content, size, wire_take(file, stored_size), stored_size),
                     size);
    page.content = wire_make(bytes_make(content, size));
    return page;
}

/* NULL unless the deletes apply to a live file. */
static inline struct seen_file *seen_target(struct seen *seen, const struct manifest_entry *deletes,
                                            struct bytes path)
{
    const char *referenced = deletes->file.referenced_data_file;
    assert_true(!referenced || bytes_equal(bytes_of(referenced), path));
    struct seen_file *file = map_get(&seen->files, path);
    if (!file)
        return NULL;
    assert_int_equal(file->spec_id, deletes->file.spec_id);
    assert_true(bytes_equal(file->partition, deletes->file.partition));
    assert_true(file->sequence_number <= deletes->sequence_number);
    return file;
}

struct delete_cursor {
    struct wire file;
    struct arena arena;
    struct bytes path;
    int64_t position;
    int64_t row_count;
    bool is_needed;
};

static inline void read_delete_group(struct seen *seen, const struct manifest_entry *entry,
                                     struct delete_cursor *at)
{
    struct page paths = take_page(&at->file, &at->arena);
    struct page runs = take_page(&at->file, &at->arena);
    struct page positions = {0};
    assert_true(paths.is_dictionary);
    unsigned width = wire_u8(&runs.content);
    for (size_t i = 0; i < paths.count; i++) {
        struct bytes path = wire_bytes(&paths.content, wire_le32(&paths.content));
        uint64_t count = wire_varint(&runs.content) >> 1;
        assert_int_equal(width > 8 ? wire_le16(&runs.content) : wire_u8(&runs.content), i);
        struct seen_file *file = seen_target(seen, entry, path);
        int order = bytes_compare(path, at->path);
        assert_true(order >= 0);
        if (order > 0 && file)
            file->delete_file_count++;
        at->position = order > 0 ? -1 : at->position;
        at->path = path;
        at->is_needed |= file != NULL;
        for (; count > 0; count--, at->row_count++) {
            if (positions.content.left == 0)
                positions = take_page(&at->file, &at->arena);
            int64_t position = (int64_t)wire_le64(&positions.content);
            assert_true(position > at->position);
            at->position = position;
            if (file)
                roaring_bitmap_add(file->deleted, (uint32_t)position);
        }
    }
}

static inline bool read_position_deletes(struct seen *seen, const struct manifest_entry *entry)
{
    struct buffer bytes = {0};
    struct error err;
    assert_ok(store_get(seen->store, entry->file.path, SIZE_MAX, &bytes, &err), &err);
    assert_int_equal(bytes.size, entry->file.size_bytes);
    struct delete_cursor at = {.file = wire_make(buffer_bytes(&bytes))};
    wire_take(&at.file, 4);
    while (at.row_count < entry->file.record_count)
        read_delete_group(seen, entry, &at);
    assert_int_equal(at.row_count, entry->file.record_count);
    arena_free(&at.arena);
    buffer_free(&bytes);
    return at.is_needed;
}

static inline void read_vector(struct seen *seen, const struct manifest_entry *entry)
{
    struct error err;
    struct seen_file *file = seen_target(seen, entry, bytes_of(entry->file.referenced_data_file));
    assert_non_null(file);
    assert_int_equal(++file->delete_file_count, 1);
    roaring_bitmap_free(file->deleted);
    assert_ok(puffin_read_vector(&seen->puffin, seen->store, &entry->file, &file->deleted, &err),
              &err);
    assert_int_equal(seen->puffin.file.size, entry->file.size_bytes);
}

static inline bool see_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct seen *seen = context;
    const struct data_file *given = &entry->file;
    seen->bytes += data_file_is_vector(given) ? given->content_size_bytes : given->size_bytes;
    if (given->content != FILE_DATA) {
        seen->delete_files++;
        seen->position_deletes += given->record_count;
        if (data_file_is_vector(given))
            read_vector(seen, entry);
        else
            seen->needless_delete_files += !read_position_deletes(seen, entry);
        return true;
    }
    struct bytes key = given->partition;
    struct seen_file *file = arena_alloc(&seen->arena, 1, sizeof *file);
    *file = (struct seen_file){
        .spec_id = given->spec_id,
        .partition = bytes_make(arena_copy(&seen->arena, key.data, key.size), key.size),
        .sequence_number = entry->sequence_number,
        .first_row_id = given->has_first_row_id ? given->first_row_id : -1,
        .row_count = given->record_count,
        .deleted = roaring_bitmap_create()};
    assert_null(map_put(&seen->files, bytes_of(given->path), file));
    seen->records += given->record_count;
    return true;
}

/* Also checks the summary's totals. */
static inline struct seen seen_read(struct store *store, const struct metadata *metadata)
{
    struct seen seen = {.store = store};
    struct snapshot head;
    struct manifest_list list = {0};
    struct error err;
    if (!metadata_current_snapshot(metadata, &head))
        return seen;
    assert_ok(manifest_list_read(store, head.manifest_list, &list, &err), &err);
    for (unsigned content = MANIFEST_DATA; content <= MANIFEST_DELETES; content++) {
        for (const struct manifest *m = list.items; m < list.items + list.count; m++) {
            struct partition_spec spec;
            assert_ok(metadata_find_spec(metadata, m->spec_id, &spec, &err), &err);
            if (m->content == content)
                assert_ok(manifest_each(store, m, &spec, see_entry, &seen, &err), &err);
        }
    }
    seen.manifest_count = list.count;
    manifest_list_free(&list);
    assert_int_equal(snapshot_count(&head, "total-data-files"), seen.files.count);
    assert_int_equal(snapshot_count(&head, "total-records"), seen.records);
    assert_int_equal(snapshot_count(&head, "total-files-size"), seen.bytes);
    assert_int_equal(snapshot_count(&head, "total-delete-files"), seen.delete_files);
    assert_int_equal(snapshot_count(&head, "total-position-deletes"), seen.position_deletes);
    return seen;
}

static inline void free_seen_file(void *file)
{
    roaring_bitmap_free(((struct seen_file *)file)->deleted);
}

static inline void seen_free(struct seen *seen)
{
    map_free(&seen->files, free_seen_file);
    puffin_reader_free(&seen->puffin);
    arena_free(&seen->arena);
}
