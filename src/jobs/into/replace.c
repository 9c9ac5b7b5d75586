#include "jobs/into/replace.h"
#include "jobs/provenance.h"

#include <stdlib.h>

#include "jobs/table_reader.h"

/* One pass over a snapshot's files. */
struct pass {
    struct replacement *replacement;
    const struct metadata *metadata;
    bool has_default_spec; /* of the manifest in hand */
    int64_t base_sequence_number;

    /* For planning: the files that go or may, and whether each certainly does. */
    const char **uris;
    size_t uri_count;
    bool *goes_whole;
    size_t goes_whole_count;
};

static bool visit_files(struct pass *pass, enum manifest_content content, manifest_visit *visit,
                        struct error *err)
{
    struct store *store = pass->replacement->site->store;
    struct snapshot head;
    if (!metadata_current_snapshot(pass->metadata, &head))
        return true;
    struct manifest_list list = {0};
    struct partition_spec spec;
    bool ok = manifest_list_read(store, head.manifest_list, &list, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        if (list.items[i].content != content)
            continue;
        ok = metadata_find_spec(pass->metadata, list.items[i].spec_id, &spec, err);
        pass->has_default_spec =
            ok && partition_spec_equivalent(&spec, metadata_default_spec(pass->replacement->base));
        ok = ok && manifest_each(store, &list.items[i], &spec, visit, pass, err);
    }
    manifest_list_free(&list);
    return ok;
}

static bool is_wholly_replaced(const struct pass *pass, const struct data_file *file)
{
    const struct map *partitions = pass->replacement->partitions;
    return !partitions || (pass->has_default_spec && map_get(partitions, file->partition));
}

/* ---- Planning ---- */

static bool note_candidate(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct pass *pass = context;
    bool goes_whole = is_wholly_replaced(pass, &entry->file);
    if (goes_whole || !pass->has_default_spec) {
        *ARRAY_PUSH(pass->uris, pass->uri_count) =
            arena_strdup(&pass->replacement->arena, entry->file.path);
        *ARRAY_PUSH(pass->goes_whole, pass->goes_whole_count) = goes_whole;
    }
    return true;
}

/* Sorts the rows of files of an older spec into those that go and those that stay. */
struct sifter {
    struct replacement *replacement;
    struct table_reader reader;
    struct rows kept;
    struct buffer picks;
    struct buffer key;
};

/* Gives how many of the reader's rows stay, and leaves their numbers in `picks`. */
static size_t pick_kept(struct sifter *sifter)
{
    struct partitioner partitioner;
    partitioner_init(&partitioner, metadata_default_spec(sifter->replacement->base),
                     &sifter->reader.rows);
    sifter->picks.size = 0;
    for (uint32_t row = 0; row < sifter->reader.rows.count; row++) {
        sifter->key.size = 0;
        partitioner_key(&partitioner, row, &sifter->key);
        if (!map_get(sifter->replacement->partitions, buffer_bytes(&sifter->key)))
            buffer_append(&sifter->picks, &row, sizeof row);
    }
    return sifter->picks.size / sizeof(uint32_t);
}

static bool count_kept(struct sifter *sifter, size_t file, int64_t *out, struct error *err)
{
    const struct partition_spec *spec = metadata_default_spec(sifter->replacement->base);
    int32_t ids[PARTITION_FIELDS_MAX];
    for (size_t i = 0; i < spec->count; i++)
        ids[i] = spec->fields[i].source_id;
    table_reader_seek(&sifter->reader, file, 1, ids, spec->count);
    do {
        TRY(table_reader_next(&sifter->reader, err));
        *out += (int64_t)pick_kept(sifter);
    } while (sifter->reader.rows.count > 0);
    return true;
}

static bool has_foreign_file(const struct settings *settings, const struct source *source)
{
    for (size_t i = 0; i < source->file_count; i++)
        if (!provenance_is_own(settings, source->files[i]->uri, source->files[i]->sequence_number))
            return true;
    return false;
}

static bool move_kept(struct sifter *sifter, size_t file, struct error *err)
{
    struct replacement *replacement = sifter->replacement;
    if (!replacement->writer) {
        TRY(table_reader_check_lossless(replacement->base, err));
        replacement->schema = schema_copy(sifter->reader.schema);
        replacement->writer = table_writer_new(
            replacement->site,
            &(struct table_writer_options){
                .metadata = replacement->base,
                .settings = replacement->settings,
                .schema = replacement->schema,
                .is_foreign = has_foreign_file(replacement->settings, &sifter->reader.source)});
        rows_init(&sifter->kept, sifter->reader.schema);
    }
    table_reader_seek(&sifter->reader, file, 1, NULL, 0);
    do {
        TRY(table_reader_next(&sifter->reader, err));
        size_t count = pick_kept(sifter);
        rows_truncate(&sifter->kept, 0);
        rows_gather(&sifter->kept, &sifter->reader.rows, (uint32_t *)sifter->picks.data, count);
        TRY(count == 0 || table_writer_add(replacement->writer, &sifter->kept, err));
    } while (sifter->reader.rows.count > 0);
    return true;
}

static bool sift(struct sifter *sifter, const struct pass *pass, bool is_dry_run, struct error *err)
{
    struct replacement *replacement = sifter->replacement;
    TRY(table_reader_open_files(&sifter->reader, replacement->site,
                                metadata_copy(replacement->base), pass->uris, pass->uri_count,
                                err));
    for (size_t i = 0; i < pass->uri_count; i++) {
        const struct source_file *file = sifter->reader.source.files[i];
        int64_t live = file->row_count -
                       (file->deleted ? (int64_t)roaring_bitmap_get_cardinality(file->deleted) : 0);
        int64_t kept = 0;
        TRY(pass->goes_whole[i] || count_kept(sifter, i, &kept, err));
        if (kept == live && !pass->goes_whole[i])
            continue;
        map_put(&replacement->paths, bytes_of(pass->uris[i]), replacement);
        replacement->row_count += live - kept;
        replacement->moves_rows |= kept > 0;
        TRY(kept == 0 || is_dry_run || move_kept(sifter, i, err));
    }
    return !replacement->writer || table_writer_finish(replacement->writer, &replacement->files,
                                                       &replacement->file_count, err);
}

bool replacement_plan(struct replacement *replacement, bool is_dry_run, struct error *err)
{
    struct pass pass = {.replacement = replacement, .metadata = replacement->base};
    struct sifter sifter = {.replacement = replacement};
    bool ok = visit_files(&pass, MANIFEST_DATA, note_candidate, err) &&
              (pass.uri_count == 0 || sift(&sifter, &pass, is_dry_run, err));
    rows_free(&sifter.kept);
    table_reader_close(&sifter.reader);
    buffer_free(&sifter.picks);
    buffer_free(&sifter.key);
    free(pass.uris);
    free(pass.goes_whole);
    return ok;
}

/* ---- Committing ---- */

static void add_removal(struct replacement *replacement, const struct manifest_entry *entry)
{
    const struct data_file *file = &entry->file;
    *ARRAY_PUSH(replacement->removals, replacement->removal_count) = (struct removal){
        .content = file->content == FILE_DATA ? MANIFEST_DATA : MANIFEST_DELETES,
        .spec_id = file->spec_id,
        .sequence_number = entry->sequence_number,
        .path = arena_strdup(&replacement->arena, file->path),
        .vector_of = data_file_is_vector(file)
                         ? arena_strdup(&replacement->arena, file->referenced_data_file)
                         : NULL,
    };
}

static bool remove_data(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct pass *pass = context;
    if (map_get(&pass->replacement->paths, bytes_of(entry->file.path)))
        add_removal(pass->replacement, entry);
    return true;
}

/* A delete file that came since may be for rows that came since, and those stay. */
static bool remove_deletes(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct pass *pass = context;
    struct bytes target = data_file_target(&entry->file);
    if (target.data ? map_get(&pass->replacement->paths, target) != NULL
                    : entry->sequence_number <= pass->base_sequence_number &&
                          is_wholly_replaced(pass, &entry->file))
        add_removal(pass->replacement, entry);
    return true;
}

bool replacement_fill(struct replacement *replacement, const struct metadata *metadata,
                      struct append *append, struct error *err)
{
    struct snapshot base;
    if (replacement->paths.count == 0 || !metadata_current_snapshot(replacement->base, &base))
        return true;
    struct pass pass = {replacement, metadata, .base_sequence_number = base.sequence_number};
    replacement->removal_count = 0;
    TRY(visit_files(&pass, MANIFEST_DATA, remove_data, err));
    if (replacement->removal_count != replacement->paths.count)
        return error_set(err, ERROR_CONFLICT, "another commit has rewritten the rows to replace");
    TRY(visit_files(&pass, MANIFEST_DELETES, remove_deletes, err));
    append->removals = replacement->removals;
    append->removal_count = replacement->removal_count;
    return true;
}

void replacement_free(struct replacement *replacement, bool keeps_files)
{
    table_writer_free(replacement->writer, keeps_files);
    schema_free(replacement->schema);
    map_free(&replacement->paths, NULL);
    free(replacement->removals);
    arena_free(&replacement->arena);
}
