#include "scan.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/map.h"
#include "iceberg/puffin.h"
#include "machine.h"

struct known {
    const char *uri;
    uint64_t hash, size;
    struct parquet_file parquet;    /* once it is read as such */
    struct manifest_entry *entries; /* likewise */
    size_t entry_count;
    bool is_decoded;
};

static struct map objects; /* by URI */
static struct arena arena;

/* A read with a flipped bit gives an object that nothing remembers. */
static bool get(struct store *store, const char *uri, struct buffer *bytes, struct known **out,
                struct error *err)
{
    TRY(store_get(store, uri, SIZE_MAX, bytes, err));
    struct known read = {.hash = XXH3_64bits(bytes->data, bytes->size), .size = bytes->size};
    *out = map_get(&objects, bytes_of(uri));
    bool is_spoilt = store_io(store) != machine.disk && machine.flipped_path &&
                     strcmp(machine.flipped_path, store_name(uri)) == 0;
    if (*out && !is_spoilt) {
        CHECK((*out)->hash == read.hash, "%s has other bytes than before", uri);
        return true;
    }
    read.uri = arena_strdup(&arena, uri);
    *out = memcpy(arena_alloc(&arena, 1, sizeof read), &read, sizeof read);
    if (!is_spoilt)
        map_put(&objects, bytes_of(uri), *out);
    return true;
}

void scan_check_object(struct store *store, const char *uri)
{
    struct buffer bytes = {0};
    struct known *known = NULL;
    struct error err;
    CHECK(get(store, uri, &bytes, &known, &err), "a file that a snapshot needs is gone: %s",
          err.message);
    buffer_free(&bytes);
}

static bool visit(struct scan *scan, struct store *store, const char *uri, bool is_parquet,
                  struct known **out, struct error *err)
{
    struct buffer bytes = {0};
    bool ok = get(store, uri, &bytes, out, err);
    if (ok)
        *ARRAY_PUSH(scan->uris, scan->uri_count) = (*out)->uri;
    if (ok && is_parquet && !(*out)->is_decoded) {
        (*out)->parquet = parquet_file_read(buffer_bytes(&bytes), uri, &arena);
        (*out)->is_decoded = true;
    }
    buffer_free(&bytes);
    return ok;
}

static bool keep_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct known *manifest = context;
    struct manifest_entry *kept = ARRAY_PUSH(manifest->entries, manifest->entry_count);
    *kept = *entry;
    struct data_file *file = &kept->file;
    file->path = arena_strdup(&arena, file->path);
    file->partition.data =
        (uint8_t *)arena_copy(&arena, file->partition.data, file->partition.size);
    if (file->referenced_data_file)
        file->referenced_data_file = arena_strdup(&arena, file->referenced_data_file);
    file->stats_count = file->split_count = 0;
    file->format = NULL;
    return true;
}

static struct scanned_file *find_target(struct scan *scan, const struct manifest_entry *deletes,
                                        struct bytes path)
{
    for (struct scanned_file *file = scan->files; file < scan->files + scan->file_count; file++) {
        const struct manifest_entry *data = file->entry;
        if (bytes_equal(bytes_of(data->file.path), path) &&
            data->sequence_number <= deletes->sequence_number &&
            data->file.spec_id == deletes->file.spec_id &&
            bytes_equal(data->file.partition, deletes->file.partition))
            return file;
    }
    return NULL;
}

static bool read_vector(struct scan *scan, struct store *store, const struct manifest_entry *entry,
                        struct error *err)
{
    struct puffin_reader reader = {0};
    roaring_bitmap_t *positions = NULL;
    bool ok = puffin_read_vector(&reader, store, &entry->file, &positions, err);
    puffin_reader_free(&reader);
    TRY(ok);
    struct scanned_file *file =
        find_target(scan, entry, bytes_of(entry->file.referenced_data_file));
    if (file) {
        CHECK(roaring_bitmap_is_empty(file->deleted), "%s has two vectors", file->entry->file.path);
        roaring_bitmap_or_inplace(file->deleted, positions);
    }
    roaring_bitmap_free(positions);
    return true;
}

static bool read_entry(struct scan *scan, struct store *store, const struct manifest_entry *entry,
                       struct error *err)
{
    const struct data_file *described = &entry->file;
    struct known *known = NULL;
    CHECK(described->content != FILE_EQUALITY_DELETES, "%s has equality deletes", described->path);
    TRY(visit(scan, store, described->path, !data_file_is_vector(described), &known, err));
    CHECK(known->size == (uint64_t)described->size_bytes, "%s has another size than its manifest's",
          described->path);
    if (data_file_is_vector(described))
        return read_vector(scan, store, entry, err);
    const struct parquet_file *contents = &known->parquet;
    CHECK(contents->row_count == described->record_count, "%s has other rows than its manifest's",
          described->path);
    if (described->content == FILE_DATA) {
        *ARRAY_PUSH(scan->files, scan->file_count) =
            (struct scanned_file){entry, contents, roaring_bitmap_create()};
        return true;
    }
    for (int64_t row = 0; row < contents->row_count; row++) {
        struct scanned_file *file =
            find_target(scan, entry, parquet_file_value(contents, FIELD_ID_DELETE_PATH, row).bytes);
        int64_t position = parquet_file_value(contents, FIELD_ID_DELETE_POSITION, row).integer;
        if (file)
            roaring_bitmap_add(file->deleted, (uint32_t)position);
    }
    return true;
}

static bool read_manifest(struct scan *scan, struct store *store, const struct metadata *metadata,
                          const struct manifest *manifest, struct error *err)
{
    struct known *known = NULL;
    TRY(visit(scan, store, manifest->path, false, &known, err));
    if (!known->is_decoded) {
        struct partition_spec spec;
        struct known read = {0}; /* Another scan may run while a worker's waits. */
        TRY(metadata_find_spec(metadata, manifest->spec_id, &spec, err) &&
            manifest_each(store, manifest, &spec, keep_entry, &read, err));
        known->entries = read.entries;
        known->entry_count = read.entry_count;
        known->is_decoded = true;
    }
    for (size_t i = 0; i < known->entry_count; i++)
        TRY(read_entry(scan, store, &known->entries[i], err));
    return true;
}

bool scan_read(struct scan *scan, struct store *store, const struct metadata *metadata,
               struct error *err)
{
    struct snapshot head;
    if (!metadata_current_snapshot(metadata, &head))
        return true;
    struct manifest_list list = {0};
    struct known *known = NULL;
    bool ok = visit(scan, store, head.manifest_list, false, &known, err) &&
              manifest_list_read(store, head.manifest_list, &list, err);
    for (unsigned content = MANIFEST_DATA; content <= MANIFEST_DELETES; content++)
        for (size_t i = 0; ok && i < list.count; i++)
            if (list.items[i].content == content)
                ok = read_manifest(scan, store, metadata, &list.items[i], err);
    manifest_list_free(&list);
    return ok;
}

void scan_free(struct scan *scan)
{
    for (size_t i = 0; i < scan->file_count; i++)
        roaring_bitmap_free(scan->files[i].deleted);
    free(scan->files);
    free(scan->uris);
    *scan = (struct scan){0};
}
