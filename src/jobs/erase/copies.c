#include "jobs/erase/copies.h"

#include <inttypes.h>
#include <stdlib.h>

#include "jobs/compact/label.h"
#include "jobs/provenance.h"
#include "jobs/table_writer.h"
#include "table/ledger_deletes.h"

enum { GROUP_ROWS = 1 << 17 };

/* What has become of a delete file or a vector. */
struct delete_copy {
    struct data_file file; /* with no path if nothing is left */
    bool is_same;
};

static struct bytes keep_bytes(struct arena *arena, struct bytes bytes)
{
    return bytes.data ? bytes_make(arena_copy(arena, bytes.data, bytes.size), bytes.size) : bytes;
}

/* ---- Data files ---- */

static const struct data_file *keep_file(struct arena *arena, const struct data_file *file)
{
    struct data_file *copy = arena_alloc(arena, 1, sizeof *copy);
    struct column_stats *stats = arena_alloc(arena, file->stats_count + 1, sizeof *stats);
    int64_t *splits = arena_alloc(arena, file->split_count + 1, sizeof *splits);
    *copy = *file;
    copy->path = arena_strdup(arena, file->path);
    copy->partition = keep_bytes(arena, file->partition);
    copy->stats = stats;
    copy->split_offsets = splits;
    for (size_t i = 0; i < file->stats_count; i++) {
        stats[i] = file->stats[i];
        stats[i].lower = keep_bytes(arena, stats[i].lower);
        stats[i].upper = keep_bytes(arena, stats[i].upper);
    }
    for (size_t i = 0; i < file->split_count; i++)
        splits[i] = file->split_offsets[i];
    return copy;
}

static bool copy_rows(struct table_reader *reader, const struct past_file *file,
                      struct table_writer *writer, struct error *err)
{
    struct source_file *source = reader->source.files[0];
    source->deleted = roaring_bitmap_copy(file->erased);
    do
        TRY(table_reader_next(reader, err) &&
            (reader->rows.count == 0 || table_writer_add(writer, &reader->rows, err)));
    while (reader->rows.count > 0);
    return true;
}

static bool write_data(struct copies *copies, struct table_reader *reader, struct past_file *file,
                       struct error *err)
{
    const struct job_site *site = copies->history->site;
    struct partition_spec spec;
    struct label label;
    uint8_t name[UUID_BYTES];
    TRY(metadata_find_spec(copies->metadata, file->spec_id, &spec, err));
    bool has_label = label_parse(file->uri, &label);
    if (has_label)
        label_make_name(&label, store_io(site->store), name);
    struct table_writer_options options = {
        .metadata = copies->metadata,
        .settings = copies->settings,
        .schema = reader->schema,
        .spec = &spec,
        .partition = &file->partition,
        .file_bytes = INT64_MAX / 2,
        .first_name = has_label ? name : NULL,
        .is_foreign = !provenance_is_own(copies->settings, file->uri, file->sequence_number)};
    struct table_writer *writer = table_writer_new(site, &options);
    const struct data_file *written = NULL;
    size_t count = 0;
    bool ok = copy_rows(reader, file, writer, err) &&
              table_writer_finish(writer, &written, &count, err) &&
              (count == 1 || error_set(err, ERROR_LIMIT, "a data file has become %zu", count));
    if (ok)
        file->replacement = keep_file(&copies->arena, written);
    table_writer_free(writer, ok);
    return ok;
}

bool copies_write_data(struct copies *copies, struct error *err)
{
    const struct table_history *history = copies->history;
    for (size_t i = 0; i < history->fresh_count; i++) {
        struct past_file *file = history->fresh[i];
        if (!file->erased)
            continue;
        struct table_reader reader = {0};
        bool ok = (int64_t)roaring_bitmap_get_cardinality(file->erased) == file->record_count ||
                  (history_open_file(history, copies->metadata, file, &reader, err) &&
                   write_data(copies, &reader, file, err));
        table_reader_close(&reader);
        TRY(ok);
        object_list_add(&copies->replaced, file->uri, 0);
    }
    return true;
}

/* ---- Deletes ---- */

/* The name of a file that no snapshot has may tell of a partition that is erased. */
static bool is_touched(const struct copies *copies, struct bytes uri)
{
    const struct past_file *file = map_get(&copies->history->files, uri);
    return !file || file->erased;
}

/* The deletes of one data file, as they are in its replacement. */
struct renumbered {
    const char *uri;
    roaring_bitmap_t *positions;
};

/* False if none is left. */
static bool renumber(const struct copies *copies, struct bytes uri, const roaring_bitmap_t *old,
                     struct renumbered *out)
{
    const struct past_file *file = map_get(&copies->history->files, uri);
    TRY(file && (!file->erased || file->replacement));
    *out = (struct renumbered){file->erased ? file->replacement->path : file->uri,
                               roaring_bitmap_create()};
    roaring_uint32_iterator_t at;
    for (roaring_init_iterator(old, &at); at.has_value; roaring_advance_uint32_iterator(&at)) {
        uint32_t position = at.current_value;
        if (!file->erased)
            roaring_bitmap_add(out->positions, position);
        else if (!roaring_bitmap_contains(file->erased, position))
            roaring_bitmap_add(out->positions,
                               position - (uint32_t)roaring_bitmap_rank(file->erased, position));
    }
    if (!roaring_bitmap_is_empty(out->positions))
        return true;
    roaring_bitmap_free(out->positions);
    return false;
}

static const char *make_uri(struct copies *copies, const char *extension)
{
    uint8_t uuid[UUID_BYTES];
    char text[UUID_TEXT_BYTES];
    io_uuid(store_io(copies->redactor.store), uuid);
    uuid_format(uuid, text);
    return arena_printf(&copies->arena, "%s/data/%s-deletes.%s",
                        metadata_location(copies->metadata), text, extension);
}

/* A Puffin file's footer names the data files of all its vectors, so they share one fate. */
static bool copy_vector(struct copies *copies, const struct data_file *old, struct delete_copy *out,
                        struct error *err)
{
    const struct map *targets = map_get(&copies->history->deletes, bytes_of(old->path));
    out->is_same = !is_touched(copies, data_file_target(old));
    for (size_t i = 0; i < targets->count; i++)
        out->is_same &= !is_touched(copies, targets->entries[i].key);
    if (out->is_same)
        return true;
    roaring_bitmap_t *positions = NULL;
    struct renumbered left;
    TRY(puffin_read_vector(&copies->puffin, copies->redactor.store, old, &positions, err));
    bool has_any = renumber(copies, data_file_target(old), positions, &left);
    roaring_bitmap_free(positions);
    if (!has_any)
        return true;
    struct puffin_writer writer = {0};
    struct buffer bytes = {0};
    struct puffin_span span = puffin_add_vector(&writer, left.uri, left.positions, &bytes);
    puffin_finish(&writer, &bytes);
    out->file =
        (struct data_file){.path = make_uri(copies, "puffin"),
                           .format = "PUFFIN",
                           .record_count = (int64_t)roaring_bitmap_get_cardinality(left.positions),
                           .size_bytes = (int64_t)bytes.size,
                           .referenced_data_file = left.uri,
                           .content_offset = span.offset,
                           .content_size_bytes = span.size_bytes};
    bool ok =
        store_put(copies->redactor.store, out->file.path, buffer_bytes(&bytes), STORE_DURABLE, err);
    roaring_bitmap_free(left.positions);
    puffin_writer_free(&writer);
    buffer_free(&bytes);
    return ok;
}

static bool add_positions(struct file *file, struct workbench *bench, struct rows *rows,
                          const struct renumbered *targets, size_t count, struct error *err)
{
    static const struct parquet_options options = {.whole_bounds = true};
    for (const struct renumbered *target = targets; target < targets + count; target++) {
        roaring_uint32_iterator_t at;
        for (roaring_init_iterator(target->positions, &at); at.has_value;
             roaring_advance_uint32_iterator(&at)) {
            if (rows->count == GROUP_ROWS) {
                TRY(file_add_rows(file, bench, &options, rows, 0, rows->count, err));
                rows_truncate(rows, 0);
            }
            column_put_bytes(&rows->root.children[0], rows->count, bytes_of(target->uri));
            column_put_i64(&rows->root.children[1], rows->count++, at.current_value);
        }
    }
    return file_add_rows(file, bench, &options, rows, 0, rows->count, err);
}

static int by_uri(const void *a, const void *b)
{
    return strcmp(((const struct renumbered *)a)->uri, ((const struct renumbered *)b)->uri);
}

static bool write_positions(struct copies *copies, struct renumbered *targets, size_t count,
                            struct data_file *out, struct error *err)
{
    struct store *store = copies->redactor.store;
    struct workbench *bench = workbench_borrow(&copies->benches);
    struct schema *schema = position_deletes_schema();
    const char *uri = make_uri(copies, "parquet");
    struct rows rows;
    struct file file = {0};
    qsort(targets, count, sizeof *targets, by_uri);
    rows_init(&rows, schema);
    file_begin(&file, store, bench);
    bool ok = add_positions(&file, bench, &rows, targets, count, err) &&
              file_finish(&file, bench, schema, &copies->arena, out, err) &&
              store_publish(store, &file.upload, &uri, 1, STORE_DURABLE, err);
    out->path = uri;
    out->referenced_data_file = count == 1 ? targets->uri : NULL;
    file_free(&file);
    rows_free(&rows);
    schema_free(schema);
    workbench_return(&copies->benches, bench);
    return ok;
}

static bool rewrite_positions(struct copies *copies, const struct map *by_path,
                              struct delete_copy *out, struct error *err)
{
    struct renumbered *targets = mem_zalloc(by_path->count + 1, sizeof *targets);
    size_t count = 0;
    for (size_t i = 0; i < by_path->count; i++) {
        const struct buffer *stored = by_path->entries[i].value;
        roaring_bitmap_t *positions = roaring_bitmap_create();
        for (size_t at = 0; at < stored->size; at += sizeof(int64_t))
            if (load_le64(stored->data + at) <= UINT32_MAX)
                roaring_bitmap_add(positions, load_le32(stored->data + at));
        count += renumber(copies, by_path->entries[i].key, positions, &targets[count]);
        roaring_bitmap_free(positions);
    }
    bool ok = count == 0 || write_positions(copies, targets, count, &out->file, err);
    while (count > 0)
        roaring_bitmap_free(targets[--count].positions);
    free(targets);
    return ok;
}

static bool copy_positions(struct copies *copies, const struct data_file *old,
                           struct delete_copy *out, struct error *err)
{
    struct bytes target = data_file_target(old);
    out->is_same = target.data && !is_touched(copies, target);
    if (out->is_same)
        return true;
    struct buffer bytes = {0};
    struct map by_path = {0};
    bool ok = source_check_format(old, err) &&
              store_get(copies->redactor.store, old->path, copies->history->site->memory_bytes / 4,
                        &bytes, err) &&
              positions_read(&copies->positions, buffer_bytes(&bytes), &by_path, err);
    out->is_same = true;
    for (size_t i = 0; i < by_path.count; i++)
        out->is_same &= !is_touched(copies, by_path.entries[i].key);
    ok = ok && (out->is_same || rewrite_positions(copies, &by_path, out, err));
    positions_free_read(&by_path);
    buffer_free(&bytes);
    return ok;
}

static bool replace_deletes(struct copies *copies, const struct data_file *old,
                            const struct data_file **out, struct error *err)
{
    char *key = mem_printf("%" PRId64 " %s", old->content_offset, old->path);
    struct delete_copy *copy = map_get(&copies->deletes, bytes_of(key));
    bool ok = true;
    if (!copy) {
        copy = arena_alloc(&copies->arena, 1, sizeof *copy);
        ok = (data_file_is_vector(old) ? copy_vector : copy_positions)(copies, old, copy, err);
        copy->file.content = FILE_POSITION_DELETES;
        copy->file.spec_id = old->spec_id;
        copy->file.partition = keep_bytes(&copies->arena, old->partition);
        map_put(&copies->deletes, bytes_of(key), copy);
        if (!copy->is_same)
            object_list_add(&copies->replaced, old->path, 0);
    }
    free(key);
    if (!copy->is_same)
        *out = copy->file.path ? &copy->file : NULL;
    return ok;
}

/* The entry of a removed file that no snapshot has goes, since its bounds cannot be checked. */
static bool replace(struct redactor *redactor, const struct manifest_entry *entry,
                    const struct data_file **out, struct error *err)
{
    struct copies *copies = CONTAINER_OF(redactor, struct copies, redactor);
    const struct table_history *history = copies->history;
    const struct data_file *old = &entry->file;
    const void *known = map_get(old->content == FILE_DATA ? &history->files : &history->deletes,
                                bytes_of(old->path));
    if (!known)
        *out = NULL;
    else if (old->content == FILE_POSITION_DELETES)
        return replace_deletes(copies, old, out, err);
    else if (old->content == FILE_DATA && ((const struct past_file *)known)->erased)
        *out = ((const struct past_file *)known)->replacement;
    return true;
}

void copies_init(struct copies *copies, const struct table_history *history,
                 const struct settings *settings)
{
    const struct job_site *site = history->site;
    *copies = (struct copies){
        .redactor = {.store = site->store, .replace = replace},
        .history = history,
        .settings = settings,
        .positions = {.io = store_io(site->store), .scratch_folder = site->scratch_folder},
        .benches = WORKBENCHES_EMPTY};
}

void copies_free(struct copies *copies)
{
    redactor_free(&copies->redactor);
    object_list_free(&copies->replaced);
    map_free(&copies->deletes, NULL);
    positions_free(&copies->positions);
    puffin_reader_free(&copies->puffin);
    workbenches_free(&copies->benches);
    arena_free(&copies->arena);
}
