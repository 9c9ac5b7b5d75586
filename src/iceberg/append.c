/* MERGING. The new files of a spec go into one manifest, which takes in the spec's older manifests,
 * smallest first, while the next has fewer than twice the files gathered so far and the sum stays
 * within the target size. So manifests below that size at least double from one to the next, which
 * keeps their number logarithmic; and an entry is rewritten only into a manifest half as large
 * again, so that each is rewritten a logarithmic number of times. */
#include <assert.h>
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
    struct manifest_list parent;
    bool *is_merged;           /* for each of the parent's manifests */
    struct manifest_list list; /* its arena also holds the URIs */
    struct upload **uploads;
    const char **uris;
    size_t upload_count;

    /* The open manifest, whose upload is the last. */
    struct partition_spec spec;
    struct manifest_writer *writer;
    int64_t file_count;
};

static struct manifest_output add_upload(struct draft *draft, const char *uri)
{
    size_t uri_count = draft->upload_count;
    struct upload *upload = upload_new(draft->store);
    *ARRAY_PUSH(draft->uris, uri_count) = uri;
    *ARRAY_PUSH(draft->uploads, draft->upload_count) = upload;
    return (struct manifest_output){store_io(draft->store), upload, draft->options->deflate};
}

static void open_manifest(struct draft *draft)
{
    const char *uri = arena_printf(&draft->list.arena, "%s/%" PRId64 "-m%zu.avro",
                                   draft->options->folder, draft->snapshot.id, draft->upload_count);
    draft->writer = manifest_writer_new(add_upload(draft, uri), draft->metadata, &draft->snapshot,
                                        &draft->spec, MANIFEST_DATA);
    draft->file_count = 0;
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
    manifest_writer_free(draft->writer);
    draft->writer = NULL;
    return true;
}

static bool copy_entries(struct manifest_reader *reader, struct manifest_writer *writer,
                         struct error *err)
{
    for (;;) {
        const struct manifest_entry *entry = NULL;
        TRY(manifest_next(reader, &entry, err));
        if (!entry)
            return true;
        struct manifest_entry existing = *entry;
        existing.status = ENTRY_EXISTING;
        TRY(manifest_writer_add(writer, &existing, err));
    }
}

static bool is_mergeable(const struct draft *draft, size_t index)
{
    const struct manifest *manifest = &draft->parent.items[index];
    return manifest->spec_id == draft->spec.id && manifest->content == MANIFEST_DATA;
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

static void choose_merges(struct draft *draft)
{
    struct candidate *candidates = mem_zalloc(draft->parent.count, sizeof *candidates);
    size_t count = 0;
    for (size_t i = 0; i < draft->parent.count; i++)
        if (is_mergeable(draft, i))
            candidates[count++] =
                (struct candidate){manifest_live_files(&draft->parent.items[i]), i};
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
    }
    free(candidates);
}

static bool merge_older(struct draft *draft, struct error *err)
{
    choose_merges(draft);
    for (size_t i = 0; i < draft->parent.count; i++) {
        if (!draft->is_merged[i] || !is_mergeable(draft, i))
            continue;
        struct manifest_reader *reader = NULL;
        TRY(manifest_open(draft->store, &draft->parent.items[i], &draft->spec, &reader, err));
        bool ok = copy_entries(reader, draft->writer, err);
        manifest_close(reader);
        TRY(ok);
    }
    return true;
}

static bool write_spec(struct draft *draft, int32_t spec_id, struct error *err)
{
    TRY(metadata_find_spec(draft->metadata, spec_id, &draft->spec, err));
    open_manifest(draft);
    for (size_t i = 0; i < draft->append->file_count; i++) {
        struct manifest_entry entry = {.status = ENTRY_ADDED, .file = draft->append->files[i]};
        assert(entry.file.content == FILE_DATA);
        if (entry.file.spec_id != spec_id)
            continue;
        if (draft->file_count > 0 && open_size(draft) >= draft->options->target_bytes) {
            TRY(close_manifest(draft, err));
            open_manifest(draft);
        }
        TRY(manifest_writer_add(draft->writer, &entry, err));
        draft->file_count++;
    }
    if (draft->options->merge)
        TRY(merge_older(draft, err));
    return close_manifest(draft, err);
}

static bool has_spec(const struct manifest_list *list, int32_t spec_id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].spec_id == spec_id)
            return true;
    return false;
}

static bool read_parent(struct draft *draft, struct error *err)
{
    struct snapshot parent;
    if (!metadata_current_snapshot(draft->metadata, &parent))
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
    draft->is_merged = arena_alloc(&draft->parent.arena, draft->parent.count, sizeof(bool));
    for (size_t i = 0; i < draft->append->file_count; i++)
        if (!has_spec(&draft->list, draft->append->files[i].spec_id))
            TRY(write_spec(draft, draft->append->files[i].spec_id, err));
    for (size_t i = 0; i < draft->parent.count; i++)
        if (!draft->is_merged[i])
            *ARRAY_PUSH(draft->list.items, draft->list.count) = draft->parent.items[i];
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
    bool ok = encode(&draft, err) && publish(&draft, written, err);
    if (ok) {
        json_t *summary = append_summarize(metadata, append);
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
        .merge = !merge || strcasecmp(merge, "false") != 0,
        /* Whatever is written must stay small enough to be read back. */
        .target_bytes =
            target_bytes < MANIFEST_BYTES_MAX / 4 ? target_bytes : MANIFEST_BYTES_MAX / 4,
    };
    bool ok = append_snapshot(metadata, store, append, &options, written, err);
    free(folder);
    return ok;
}
