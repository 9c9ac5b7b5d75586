/* MERGING. The new data files of a spec go into one manifest, and its new delete files into
 * another. Each takes in older manifests of its kind, smallest first, while the next has fewer than
 * twice the files gathered so far and the sum stays within the target size. So manifests below that
 * size at least double from one to the next, which keeps their number logarithmic; and merging
 * rewrites an entry only into a manifest half as large again, so a logarithmic number of times.
 *
 * A manifest that loses files and is not merged is rewritten alone, so that old entries stay apart
 * from the recent ones, which change more often. */
#include <inttypes.h>
#include <stdlib.h>

#include "iceberg/append_private.h"
#include "iceberg/manifest_write.h"
#include "iceberg/metadata_private.h"

/* A snapshot in the making. Nothing is published until all of it is encoded. */
struct draft {
    const struct metadata *metadata;
    struct store *store;
    const struct append *append;
    const struct append_options *options;
    struct snapshot snapshot;
    struct summary summary;
    struct manifest_list parent;
    struct removals removals;
    bool *is_merged;           /* for each of the parent's manifests */
    struct manifest_list list; /* its arena also holds the URIs */
    struct upload **uploads;
    const char **uris;
    size_t upload_count;

    /* The open manifest, whose upload is the last. */
    struct partition_spec spec;
    enum manifest_content content;
    struct manifest_writer *writer;
    int64_t file_count;
    int64_t first_row_id;
};

static struct manifest_output add_upload(struct draft *draft, const char *uri)
{
    size_t uri_count = draft->upload_count;
    struct upload *upload = upload_new(draft->store);
    *ARRAY_PUSH(draft->uris, uri_count) = uri;
    *ARRAY_PUSH(draft->uploads, draft->upload_count) = upload;
    return (struct manifest_output){store_io(draft->store), upload, draft->options->deflate,
                                    .format_version = metadata_format_version(draft->metadata)};
}

static bool numbers_rows(const struct draft *draft, enum manifest_content content)
{
    return draft->snapshot.first_row_id >= 0 && content == MANIFEST_DATA;
}

static int64_t take_row_ids(struct draft *draft, int64_t count)
{
    int64_t first = draft->snapshot.first_row_id + draft->snapshot.added_rows;
    draft->snapshot.added_rows += count;
    return first;
}

static void open_manifest(struct draft *draft)
{
    const char *uri = arena_printf(&draft->list.arena, "%s/%" PRId64 "-m%zu.avro",
                                   draft->options->folder, draft->snapshot.id, draft->upload_count);
    draft->writer = manifest_writer_new(add_upload(draft, uri), draft->metadata, &draft->snapshot,
                                        &draft->spec, draft->content);
    draft->file_count = 0;
    draft->first_row_id = take_row_ids(draft, 0);
}

static int64_t open_size(const struct draft *draft)
{
    return (int64_t)upload_size(draft->uploads[draft->upload_count - 1]);
}

static bool close_manifest(struct draft *draft, struct error *err)
{
    struct manifest *manifest = ARRAY_PUSH(draft->list.items, draft->list.count);
    TRY(manifest_writer_finish(draft->writer, &draft->list.arena, manifest, err));
    manifest->path = draft->uris[draft->upload_count - 1];
    manifest->has_first_row_id = numbers_rows(draft, draft->content);
    manifest->first_row_id = draft->first_row_id;
    manifest_writer_free(draft->writer);
    draft->writer = NULL;
    return true;
}

static bool put_entry(struct draft *draft, const struct manifest_entry *entry, struct error *err)
{
    if (numbers_rows(draft, draft->content) && entry->status != ENTRY_DELETED &&
        !entry->file.has_first_row_id)
        take_row_ids(draft, entry->file.record_count);
    draft->file_count++;
    return manifest_writer_add(draft->writer, entry, err);
}

static bool copy_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct draft *draft = context;
    struct manifest_entry copy = *entry;
    copy.status = removals_contain(&draft->removals, &entry->file) ? ENTRY_DELETED : ENTRY_EXISTING;
    return (copy.status == ENTRY_DELETED && !draft->options->lists_removed) ||
           put_entry(draft, &copy, err);
}

static bool copy_manifest(struct draft *draft, size_t index, struct error *err)
{
    return manifest_each(draft->store, &draft->parent.items[index], &draft->spec, copy_entry, draft,
                         err);
}

static int64_t surviving_files(const struct draft *draft, size_t index)
{
    return manifest_live_files(&draft->parent.items[index]) - draft->removals.counts[index];
}

static bool is_of_kind(const struct manifest *manifest, int32_t spec_id,
                       enum manifest_content content)
{
    return manifest->spec_id == spec_id && manifest->content == content;
}

struct candidate {
    int64_t file_count;
    size_t index;
};

static int compare_candidates(const void *a, const void *b)
{
    int64_t left = ((const struct candidate *)a)->file_count;
    int64_t right = ((const struct candidate *)b)->file_count;
    return (left > right) - (left < right);
}

static bool merge_older(struct draft *draft, struct error *err)
{
    struct candidate *candidates =
        arena_alloc(&draft->parent.arena, draft->parent.count, sizeof *candidates);
    size_t count = 0;
    for (size_t i = 0; i < draft->parent.count; i++)
        if (is_of_kind(&draft->parent.items[i], draft->spec.id, draft->content))
            candidates[count++] = (struct candidate){surviving_files(draft, i), i};
    qsort(candidates, count, sizeof *candidates, compare_candidates);
    int64_t files = draft->file_count;
    int64_t bytes = open_size(draft);
    for (size_t i = 0; i < count && candidates[i].file_count < 2 * files; i++) {
        int64_t size = draft->parent.items[candidates[i].index].size_bytes;
        if (bytes + size > draft->options->target_bytes)
            continue;
        draft->is_merged[candidates[i].index] = true;
        files += candidates[i].file_count;
        bytes += size;
        TRY(copy_manifest(draft, candidates[i].index, err));
    }
    return true;
}

static enum manifest_content content_of(const struct data_file *file)
{
    return file->content == FILE_DATA ? MANIFEST_DATA : MANIFEST_DELETES;
}

static bool open_kind(struct draft *draft, int32_t spec_id, enum manifest_content content,
                      struct error *err)
{
    TRY(metadata_find_spec(draft->metadata, spec_id, &draft->spec, err));
    draft->content = content;
    open_manifest(draft);
    return true;
}

/* Writes the new files that can share a manifest with `like`. */
static bool write_kind(struct draft *draft, const struct data_file *like, struct error *err)
{
    const struct append *append = draft->append;
    TRY(open_kind(draft, like->spec_id, content_of(like), err));
    for (size_t i = 0; i < append->file_count; i++) {
        struct manifest_entry entry = {.status = ENTRY_ADDED, .file = append->files[i]};
        if (entry.file.spec_id != like->spec_id || content_of(&entry.file) != draft->content)
            continue;
        if (draft->file_count > 0 && open_size(draft) >= draft->options->target_bytes) {
            TRY(close_manifest(draft, err));
            open_manifest(draft);
        }
        entry.file.has_first_row_id = false;
        if (append->first_row_ids)
            append->first_row_ids[i] = take_row_ids(draft, 0);
        summary_count(&draft->summary, &draft->summary.added, &entry.file);
        TRY(put_entry(draft, &entry, err));
    }
    if (draft->options->merge)
        TRY(merge_older(draft, err));
    return close_manifest(draft, err);
}

static bool has_kind(const struct manifest_list *list, const struct data_file *file)
{
    for (size_t i = 0; i < list->count; i++)
        if (is_of_kind(&list->items[i], file->spec_id, content_of(file)))
            return true;
    return false;
}

/* Takes one of the parent's manifests into the list, without the files that it loses. */
static bool carry_over(struct draft *draft, size_t index, struct error *err)
{
    struct manifest manifest = draft->parent.items[index];
    bool loses_files = draft->removals.counts[index] > 0;
    if (surviving_files(draft, index) == 0 && !(loses_files && draft->options->lists_removed))
        return true;
    if (loses_files)
        return open_kind(draft, manifest.spec_id, manifest.content, err) &&
               copy_manifest(draft, index, err) && close_manifest(draft, err);
    if (numbers_rows(draft, manifest.content) && !manifest.has_first_row_id) { /* from format 2 */
        manifest.has_first_row_id = true;
        manifest.first_row_id = take_row_ids(draft, manifest.row_counts[ENTRY_ADDED] +
                                                        manifest.row_counts[ENTRY_EXISTING]);
    }
    *ARRAY_PUSH(draft->list.items, draft->list.count) = manifest;
    return true;
}

static bool read_parent(struct draft *draft, struct error *err)
{
    struct snapshot parent;
    if (!metadata_current_snapshot(draft->metadata, &parent) ||
        (draft->append->removes_all && !draft->options->lists_removed))
        return true;
    TRY(manifest_list_read(draft->store, parent.manifest_list, &draft->parent, err));
    /* A list that ends after its header is valid Avro, and building on it would empty the table. */
    if (draft->parent.count == 0 && snapshot_count(&parent, "total-data-files") > 0)
        return error_set(err, ERROR_CORRUPT,
                         "manifest list \"%s\" is empty, but its snapshot has files",
                         parent.manifest_list);
    return true;
}

static bool encode(struct draft *draft, struct error *err)
{
    TRY(read_parent(draft, err));
    TRY(removals_find(&draft->removals, draft->metadata, draft->store, &draft->parent, err));
    draft->is_merged = arena_alloc(&draft->parent.arena, draft->parent.count, sizeof(bool));
    for (size_t i = 0; i < draft->append->file_count; i++)
        if (!has_kind(&draft->list, &draft->append->files[i]))
            TRY(write_kind(draft, &draft->append->files[i], err));
    for (size_t i = 0; i < draft->parent.count; i++)
        if (!draft->is_merged[i])
            TRY(carry_over(draft, i, err));
    draft->snapshot.manifest_list = arena_printf(&draft->list.arena, "%s/snap-%" PRId64 ".avro",
                                                 draft->options->folder, draft->snapshot.id);
    return manifest_list_write(add_upload(draft, draft->snapshot.manifest_list), &draft->snapshot,
                               &draft->list, err);
}

static bool publish(struct draft *draft, struct object_list *written, struct error *err)
{
    for (size_t i = 0; i < draft->upload_count; i++)
        object_list_add(written, draft->uris[i], upload_size(draft->uploads[i]));
    return store_publish(draft->store, draft->uploads, draft->uris, draft->upload_count,
                         draft->options->durability, err);
}

static void draft_free(struct draft *draft)
{
    manifest_writer_free(draft->writer);
    for (size_t i = 0; i < draft->upload_count; i++)
        upload_free(draft->uploads[i]);
    free(draft->uploads);
    free(draft->uris);
    summary_free(&draft->summary);
    removals_free(&draft->removals);
    manifest_list_free(&draft->parent);
    manifest_list_free(&draft->list);
}

bool append_snapshot(struct metadata *metadata, struct store *store, const struct append *append,
                     const struct append_options *options, struct object_list *written,
                     struct error *err)
{
    struct draft draft = {
        .metadata = metadata,
        .store = store,
        .append = append,
        .options = options,
        .snapshot = metadata_next_snapshot(metadata, store_io(store)),
    };
    removals_init(&draft.removals, append, &draft.summary);
    bool ok = encode(&draft, err) && publish(&draft, written, err);
    if (ok) {
        json_t *summary = summary_to_json(&draft.summary, metadata, append);
        draft.snapshot.summary = summary;
        metadata_add_snapshot(metadata, &draft.snapshot, append->now_ms);
        json_decref(summary);
    }
    draft_free(&draft);
    return ok;
}

bool append_commit(struct metadata *metadata, struct store *store, const struct append *append,
                   struct object_list *written, struct error *err)
{
    const char *merge = metadata_property(metadata, "commit.manifest-merge.enabled");
    int64_t target_bytes =
        count_parse(metadata_property(metadata, "commit.manifest.target-size-bytes"),
                    MANIFEST_TARGET_BYTES_DEFAULT);
    char *folder = mem_printf("%s/metadata", metadata_location(metadata));
    struct append_options options = {
        .folder = folder,
        .durability = STORE_DURABLE,
        .deflate = true,
        .lists_removed = true,
        .merge = !merge || strcasecmp(merge, "false") != 0,
        /* Whatever is written must stay small enough to be read back. */
        .target_bytes =
            target_bytes < MANIFEST_BYTES_MAX / 4 ? target_bytes : MANIFEST_BYTES_MAX / 4,
    };
    bool ok = append_snapshot(metadata, store, append, &options, written, err);
    free(folder);
    return ok;
}
