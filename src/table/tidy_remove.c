/* Takes whole data files, and rows of others, out of a table's current snapshot. */
#include <ctype.h>
#include <stdlib.h>

#include "iceberg/append.h"
#include "iceberg/puffin.h"
#include "table/edit.h"
#include "table/file.h"
#include "table/ledger_deletes.h"
#include "table/tidy.h"

enum { GROUP_ROWS = 1 << 15 };

/* A data file that loses rows and stays. */
struct thinned {
    struct data_file deletes; /* its new ones */
    roaring_bitmap_t *positions;
};

struct removing {
    struct edit_subject *subject;
    const json_t *files;
    struct map thinned; /* by URI */
    struct removal *removals;
    size_t removal_count;
    struct puffin_reader vectors;
    struct arena arena;
};

static bool parse_runs(const char *text, int64_t row_count, roaring_bitmap_t *out)
{
    uint64_t limit = row_count < UINT32_MAX ? (uint64_t)row_count : UINT32_MAX;
    uint64_t at = 0;
    for (bool is_run = false; text && isdigit((unsigned char)*text); is_run = !is_run) {
        char *end = NULL;
        uint64_t count = strtoull(text, &end, 10);
        if (count > limit - at)
            return false;
        if (is_run)
            roaring_bitmap_add_range(out, at, at + count);
        at += count;
        text = end + (*end == ' ');
    }
    return text && !*text && !roaring_bitmap_is_empty(out);
}

static void remove_entry(struct removing *removing, const struct manifest_entry *entry)
{
    const struct data_file *file = &entry->file;
    *ARRAY_PUSH(removing->removals, removing->removal_count) = (struct removal){
        .content = file->content == FILE_DATA ? MANIFEST_DATA : MANIFEST_DELETES,
        .spec_id = file->spec_id,
        .sequence_number = entry->sequence_number,
        .path = arena_strdup(&removing->arena, file->path),
        .vector_of = data_file_is_vector(file)
                         ? arena_strdup(&removing->arena, file->referenced_data_file)
                         : NULL,
    };
}

static bool visit_data(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct removing *removing = context;
    const struct data_file *file = &entry->file;
    const json_t *rows = json_object_get(removing->files, file->path);
    if (json_is_null(rows))
        remove_entry(removing, entry);
    if (!rows || json_is_null(rows) || map_get(&removing->thinned, bytes_of(file->path)))
        return true;
    struct arena *arena = &removing->arena;
    struct thinned *thinned = arena_alloc(arena, 1, sizeof *thinned);
    thinned->deletes = (struct data_file){
        .spec_id = file->spec_id,
        .partition = bytes_make(arena_copy(arena, file->partition.data, file->partition.size),
                                file->partition.size),
        .referenced_data_file = arena_strdup(arena, file->path),
    };
    thinned->positions = roaring_bitmap_create();
    map_put(&removing->thinned, bytes_of(file->path), thinned);
    return parse_runs(json_string_value(rows), file->record_count, thinned->positions) ||
           error_set(err, ERROR_INVALID, "the rows to remove from \"%s\" are not among its own",
                     file->path);
}

/* A data file has one vector, so the new one takes in the old. */
static bool visit_deletes(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct removing *removing = context;
    struct bytes target = data_file_target(&entry->file);
    if (entry->file.content != FILE_POSITION_DELETES || !target.data)
        return true;
    struct thinned *thinned =
        data_file_is_vector(&entry->file) ? map_get(&removing->thinned, target) : NULL;
    if (thinned ||
        json_is_null(json_object_getn(removing->files, (const char *)target.data, target.size)))
        remove_entry(removing, entry);
    if (!thinned)
        return true;
    roaring_bitmap_t *old = NULL;
    TRY(puffin_read_vector(&removing->vectors, removing->subject->store, &entry->file, &old, err));
    roaring_bitmap_or_inplace(thinned->positions, old);
    roaring_bitmap_free(old);
    return true;
}

static bool visit_manifests(struct removing *removing, const struct manifest_list *list,
                            enum manifest_content content, struct error *err)
{
    const struct edit_subject *subject = removing->subject;
    for (size_t i = 0; i < list->count; i++) {
        struct partition_spec spec;
        if (list->items[i].content != content)
            continue;
        TRY(metadata_find_spec(subject->before, list->items[i].spec_id, &spec, err));
        TRY(manifest_each(subject->store, &list->items[i], &spec,
                          content == MANIFEST_DATA ? visit_data : visit_deletes, removing, err));
    }
    return true;
}

static bool publish(struct removing *removing, struct upload *upload, const char *extension,
                    struct data_file *file, struct error *err)
{
    struct edit_subject *subject = removing->subject;
    const char *folder =
        arena_printf(&removing->arena, "%s/data", metadata_location(subject->before));
    file->path = file_make_uri(subject->store, folder, extension, &removing->arena);
    object_list_add(&subject->written, file->path, upload_size(upload));
    return store_publish(subject->store, &upload, &file->path, 1, STORE_DURABLE, err);
}

static bool write_vector(struct removing *removing, const struct thinned *thinned,
                         struct data_file *out, struct error *err)
{
    struct puffin_writer puffin = {0};
    struct buffer bytes = {0};
    struct puffin_span span = puffin_add_vector(&puffin, thinned->deletes.referenced_data_file,
                                                thinned->positions, &bytes);
    puffin_finish(&puffin, &bytes);
    *out = (struct data_file){
        .format = "PUFFIN",
        .record_count = (int64_t)roaring_bitmap_get_cardinality(thinned->positions),
        .size_bytes = (int64_t)bytes.size,
        .content_offset = span.offset,
        .content_size_bytes = span.size_bytes,
    };
    struct upload *upload = upload_new(removing->subject->store);
    bool ok = upload_append(upload, buffer_bytes(&bytes), err) &&
              publish(removing, upload, "puffin", out, err);
    upload_free(upload);
    buffer_free(&bytes);
    puffin_writer_free(&puffin);
    return ok;
}

static bool add_positions(struct file *file, struct workbench *bench, const struct thinned *thinned,
                          struct rows *rows, struct error *err)
{
    static const struct parquet_options options = {.whole_bounds = true};
    struct bytes target = bytes_of(thinned->deletes.referenced_data_file);
    roaring_uint32_iterator_t at;
    for (roaring_init_iterator(thinned->positions, &at); at.has_value;) {
        column_put_bytes(&rows->root.children[0], rows->count, target);
        column_put_i64(&rows->root.children[1], rows->count++, at.current_value);
        if (roaring_advance_uint32_iterator(&at) && rows->count < GROUP_ROWS)
            continue;
        TRY(file_add_rows(file, bench, &options, rows, 0, rows->count, err));
        rows_truncate(rows, 0);
    }
    return true;
}

static bool write_positions(struct removing *removing, const struct thinned *thinned,
                            struct data_file *out, struct error *err)
{
    struct workbench *bench = removing->subject->bench;
    struct schema *schema = position_deletes_schema();
    struct rows rows;
    struct file file = {0};
    rows_init(&rows, schema);
    file_begin(&file, removing->subject->store, bench);
    bool ok = add_positions(&file, bench, thinned, &rows, err) &&
              file_finish(&file, bench, schema, &removing->arena, out, err) &&
              publish(removing, file.upload, "parquet", out, err);
    file_free(&file);
    rows_free(&rows);
    schema_free(schema);
    return ok;
}

static bool add_snapshot(struct removing *removing, struct error *err)
{
    struct edit_subject *subject = removing->subject;
    size_t count = removing->thinned.count;
    struct data_file *files = arena_alloc(&removing->arena, count, sizeof *files);
    bool has_vectors = metadata_format_version(subject->before) >= 3;
    for (size_t i = 0; i < count; i++) {
        const struct thinned *thinned = removing->thinned.entries[i].value;
        TRY((has_vectors ? write_vector : write_positions)(removing, thinned, &files[i], err));
        files[i].content = FILE_POSITION_DELETES;
        files[i].spec_id = thinned->deletes.spec_id;
        files[i].partition = thinned->deletes.partition;
        files[i].referenced_data_file = thinned->deletes.referenced_data_file;
    }
    json_t *summary = json_pack("{s:s}", SUMMARY_TIDYING, "ttl");
    struct append append = {.files = files,
                            .file_count = count,
                            .summary = summary,
                            .now_ms = subject->now_ms,
                            .removals = removing->removals,
                            .removal_count = removing->removal_count};
    bool ok = count + append.removal_count == 0 ||
              append_commit(subject->metadata, subject->store, &append, &subject->written, err);
    json_decref(summary);
    return ok;
}

static void free_positions(void *thinned)
{
    roaring_bitmap_free(((struct thinned *)thinned)->positions);
}

bool tidy_remove(struct edit_subject *subject, const json_t *files, struct error *err)
{
    struct snapshot head;
    if (!metadata_current_snapshot(subject->before, &head))
        return true;
    struct removing removing = {.subject = subject, .files = files};
    struct manifest_list list = {0};
    bool ok = manifest_list_read(subject->store, head.manifest_list, &list, err) &&
              visit_manifests(&removing, &list, MANIFEST_DATA, err) &&
              visit_manifests(&removing, &list, MANIFEST_DELETES, err) &&
              add_snapshot(&removing, err);
    manifest_list_free(&list);
    map_free(&removing.thinned, free_positions);
    free(removing.removals);
    puffin_reader_free(&removing.vectors);
    arena_free(&removing.arena);
    return ok;
}
