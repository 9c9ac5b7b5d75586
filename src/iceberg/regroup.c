#include "iceberg/regroup.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/map.h"
#include "iceberg/append.h"
#include "iceberg/manifest_write.h"
#include "iceberg/metadata_private.h"

enum {
    PARTITIONED_FILES = 4096, /* in a new manifest: from this to twice as many */
    OVERLAP_MANIFESTS = 6,    /* what a look-up of one partition may read, in such manifests */
    PROBES_MAX = 64,
    OUTPUTS_MAX = 256, /* that are open at once */
};

/* Neighbours in a sorted list that have one spec and content. */
struct kin {
    const struct manifest *items;
    size_t count;
    struct partition_spec spec;
    int64_t file_count;
    int64_t files_each; /* of a new manifest */
};

static int compare_kinds(const void *a, const void *b)
{
    const struct manifest *left = a;
    const struct manifest *right = b;
    return left->spec_id != right->spec_id ? left->spec_id - right->spec_id
                                           : (int)left->content - (int)right->content;
}

static bool find_kin(const struct metadata *metadata, const struct manifest_list *list,
                     size_t first, struct kin *kin, struct error *err)
{
    *kin = (struct kin){.items = &list->items[first]};
    const struct manifest *fullest = kin->items;
    for (; first + kin->count < list->count &&
           compare_kinds(kin->items, &kin->items[kin->count]) == 0;
         kin->count++) {
        const struct manifest *manifest = &kin->items[kin->count];
        kin->file_count += manifest_live_files(manifest);
        if (manifest_live_files(manifest) > manifest_live_files(fullest))
            fullest = manifest;
    }
    TRY(metadata_find_spec(metadata, fullest->spec_id, &kin->spec, err));
    int64_t target_bytes =
        count_parse(metadata_property(metadata, "commit.manifest.target-size-bytes"),
                    MANIFEST_TARGET_BYTES_DEFAULT);
    int64_t file_bytes = MAX(fullest->size_bytes / MAX(manifest_live_files(fullest), 1), 1);
    kin->files_each = MAX(MIN(target_bytes, MANIFEST_BYTES_MAX / 8) / file_bytes, 1);
    if (kin->spec.count > 0)
        kin->files_each = MIN(kin->files_each, PARTITIONED_FILES);
    return true;
}

/* ---- Choosing ---- */

/* Of the first partition field. False unless it has several values there. */
static bool read_range(const struct kin *kin, const struct manifest *manifest,
                       struct value range[2])
{
    if (kin->spec.count == 0 || manifest->summary_count == 0)
        return false;
    const struct partition_summary *summary = manifest->summaries;
    struct type type = kin->spec.fields[0].type;
    return summary->lower.data && summary->upper.data &&
           !bytes_equal(summary->lower, summary->upper) &&
           value_deserialize(type, summary->lower, &range[0]) &&
           value_deserialize(type, summary->upper, &range[1]);
}

static int64_t count_files_around(const struct kin *kin, struct value probe)
{
    struct type type = kin->spec.fields[0].type;
    int64_t count = 0;
    struct value range[2];
    for (size_t i = 0; i < kin->count; i++)
        if (read_range(kin, &kin->items[i], range) && value_compare(type, range[0], probe) <= 0 &&
            value_compare(type, probe, range[1]) <= 0)
            count += manifest_live_files(&kin->items[i]);
    return count;
}

static bool overlaps_badly(const struct kin *kin)
{
    if (kin->file_count > OUTPUTS_MAX * kin->files_each * 2)
        return false; /* New manifests would be too large to do better. */
    struct value range[2];
    for (size_t i = 0; i < kin->count; i += kin->count / PROBES_MAX + 1)
        if (read_range(kin, &kin->items[i], range) &&
            count_files_around(kin, range[0]) > OVERLAP_MANIFESTS * kin->files_each)
            return true;
    return false;
}

static bool is_small(const struct kin *kin, const struct manifest *manifest)
{
    return manifest_live_files(manifest) * 2 < kin->files_each;
}

/* Format 3 numbers the rows of older manifests at its next ordinary commit. */
static bool awaits_row_ids(const struct metadata *metadata, const struct manifest_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].content == MANIFEST_DATA && !list->items[i].has_first_row_id)
            return metadata_format_version(metadata) >= 3;
    return false;
}

bool regroup_choose(const struct metadata *metadata, struct manifest_list *list, size_t small_min,
                    struct error *err)
{
    if (list->count == 0 || awaits_row_ids(metadata, list)) {
        list->count = 0;
        return true;
    }
    qsort(list->items, list->count, sizeof *list->items, compare_kinds);
    size_t kept = 0;
    struct kin kin;
    for (size_t first = 0; first < list->count; first += kin.count) {
        TRY(find_kin(metadata, list, first, &kin, err));
        bool takes_all = overlaps_badly(&kin);
        size_t small_count = 0;
        for (size_t i = 0; i < kin.count; i++)
            small_count += is_small(&kin, &kin.items[i]);
        for (size_t i = 0; i < kin.count; i++)
            if (takes_all || (small_count >= small_min && is_small(&kin, &kin.items[i])))
                list->items[kept++] = kin.items[i];
    }
    list->count = kept;
    return true;
}

/* ---- Writing ---- */

struct writing {
    const struct metadata *metadata;
    struct store *store;
    struct object_list *written;
    struct snapshot snapshot; /* stands in for the one that will commit */
    struct manifest_list made;

    /* For the kin in hand. A first pass ranks the partitions, so that no entry need be kept. */
    struct kin kin;
    struct map partitions; /* to the number of its files, and then the rank of the next */
    int64_t file_count;
    size_t output_count;
    struct upload *uploads[OUTPUTS_MAX];
    struct manifest_writer *writers[OUTPUTS_MAX];
};

static struct manifest_output output_to(const struct metadata *metadata, struct store *store,
                                        struct upload *upload)
{
    return (struct manifest_output){store_io(store), upload, true,
                                    .format_version = metadata_format_version(metadata)};
}

static bool count_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct writing *writing = context;
    int64_t *count = map_get(&writing->partitions, entry->file.partition);
    if (!count)
        map_put(&writing->partitions, entry->file.partition, count = mem_zalloc(1, sizeof *count));
    ++*count;
    writing->file_count++;
    return true;
}

static int compare_partitions(const void *a, const void *b, void *context)
{
    const struct partition_spec *spec = context;
    struct value left[PARTITION_FIELDS_MAX];
    struct value right[PARTITION_FIELDS_MAX];
    partition_key_values(spec, ((const struct map_entry *)a)->key, left);
    partition_key_values(spec, ((const struct map_entry *)b)->key, right);
    int order = 0;
    for (size_t i = 0; order == 0 && i < spec->count; i++)
        order = left[i].is_null || right[i].is_null
                    ? right[i].is_null - left[i].is_null
                    : value_compare(spec->fields[i].type, left[i], right[i]);
    return order;
}

static void rank_partitions(struct writing *writing)
{
    size_t count = writing->partitions.count;
    struct map_entry *sorted = mem_zalloc(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = writing->partitions.entries[i];
    qsort_r(sorted, count, sizeof *sorted, compare_partitions, &writing->kin.spec);
    int64_t rank = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t *number = sorted[i].value;
        rank += *number;
        *number = rank - *number;
    }
    free(sorted);
}

static bool place_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct writing *writing = context;
    int64_t *rank = map_get(&writing->partitions, entry->file.partition);
    struct manifest_entry copy = *entry;
    copy.status = ENTRY_EXISTING;
    if (!rank || *rank >= writing->file_count)
        return error_set(err, ERROR_CORRUPT, "a manifest changed while it was read");
    int64_t output = (*rank)++ * (int64_t)writing->output_count / writing->file_count;
    return manifest_writer_add(writing->writers[output], &copy, err);
}

static bool visit_kin(struct writing *writing, manifest_visit *visit, struct error *err)
{
    const struct kin *kin = &writing->kin;
    for (size_t i = 0; i < kin->count; i++)
        TRY(manifest_each(writing->store, &kin->items[i], &kin->spec, visit, writing, err));
    return true;
}

static bool write_kin(struct writing *writing, struct error *err)
{
    const struct kin *kin = &writing->kin;
    struct manifest_list *made = &writing->made;
    TRY(visit_kin(writing, count_entry, err));
    if (writing->file_count == 0)
        return true;
    rank_partitions(writing);
    writing->output_count = (size_t)MIN(MAX(writing->file_count / kin->files_each, 1), OUTPUTS_MAX);
    for (size_t i = 0; i < writing->output_count; i++) {
        writing->uploads[i] = upload_new(writing->store);
        writing->writers[i] = manifest_writer_new(
            output_to(writing->metadata, writing->store, writing->uploads[i]), writing->metadata,
            &writing->snapshot, &kin->spec, kin->items->content);
    }
    TRY(visit_kin(writing, place_entry, err));
    const char *uris[OUTPUTS_MAX];
    for (size_t i = 0; i < writing->output_count; i++) {
        struct manifest *manifest = ARRAY_PUSH(made->items, made->count);
        TRY(manifest_writer_finish(writing->writers[i], &made->arena, manifest, err));
        manifest->path = uris[i] =
            arena_printf(&made->arena, "%s/metadata/%" PRId64 "-m%zu.avro",
                         metadata_location(writing->metadata), writing->snapshot.id, made->count);
        object_list_add(writing->written, uris[i], 0);
    }
    return store_publish(writing->store, writing->uploads, uris, writing->output_count,
                         STORE_DURABLE, err);
}

static void forget_kin(struct writing *writing)
{
    for (size_t i = 0; i < writing->output_count; i++) {
        manifest_writer_free(writing->writers[i]);
        upload_free(writing->uploads[i]);
    }
    map_free(&writing->partitions, free);
    writing->output_count = 0;
    writing->file_count = 0;
}

/* Sets the snapshot's `manifest_list`, in the list's arena. */
static bool store_manifest_list(const struct metadata *metadata, struct store *store,
                                struct snapshot *snapshot, struct manifest_list *list,
                                struct object_list *written, struct error *err)
{
    snapshot->manifest_list = arena_printf(&list->arena, "%s/metadata/snap-%" PRId64 ".avro",
                                           metadata_location(metadata), snapshot->id);
    object_list_add(written, snapshot->manifest_list, 0);
    struct upload *upload = upload_new(store);
    bool ok = manifest_list_write(output_to(metadata, store, upload), snapshot, list, err) &&
              store_publish(store, &upload, &snapshot->manifest_list, 1, STORE_DURABLE, err);
    upload_free(upload);
    return ok;
}

bool regroup_write(const struct metadata *metadata, struct store *store,
                   const struct manifest_list *chosen, struct object_list *written,
                   struct error *err)
{
    struct writing writing = {.metadata = metadata,
                              .store = store,
                              .written = written,
                              .snapshot = metadata_next_snapshot(metadata, store_io(store))};
    bool ok = true;
    for (size_t first = 0; ok && first < chosen->count; first += writing.kin.count) {
        ok = find_kin(metadata, chosen, first, &writing.kin, err) && write_kin(&writing, err);
        forget_kin(&writing);
    }
    ok = ok && store_manifest_list(metadata, store, &writing.snapshot, &writing.made, written, err);
    manifest_list_free(&writing.made);
    return ok;
}

/* ---- Committing ---- */

/* `list` has `new_count` new manifests, and then the parent's. */
static bool swap_manifests(struct manifest_list *list, size_t new_count, const json_t *replaced,
                           const struct snapshot *snapshot, struct error *err)
{
    int64_t file_gain = 0;
    for (size_t i = 0; i < new_count; i++) {
        struct manifest *made = &list->items[i];
        made->snapshot_id = snapshot->id;
        made->sequence_number = snapshot->sequence_number;
        made->has_first_row_id = snapshot->first_row_id >= 0 && made->content == MANIFEST_DATA;
        made->first_row_id = snapshot->first_row_id;
        file_gain += manifest_live_files(made);
    }
    struct map wanted = {0};
    for (size_t i = 0; i < json_array_size(replaced); i++) {
        const char *uri = json_string_value(json_array_get(replaced, i));
        map_put(&wanted, bytes_of(uri ? uri : ""), list);
    }
    size_t kept = new_count;
    for (size_t i = new_count; i < list->count; i++) {
        if (map_remove(&wanted, bytes_of(list->items[i].path)))
            file_gain -= manifest_live_files(&list->items[i]);
        else
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
    size_t missing_count = wanted.count;
    map_free(&wanted, NULL);
    if (missing_count > 0)
        return error_set(err, ERROR_CONFLICT, "a commit has replaced one of the manifests");
    return file_gain == 0 ||
           error_set(err, ERROR_INVALID, "the new manifests have other files than the old");
}

static json_t *make_summary(const struct snapshot *parent, const struct regrouping *regrouping,
                            size_t new_count, size_t count)
{
    json_t *summary = json_pack("{s:s, s:o, s:o, s:o}", "operation", "replace", "manifests-created",
                                json_sprintf("%zu", new_count), "manifests-kept",
                                json_sprintf("%zu", count - new_count), "manifests-replaced",
                                json_sprintf("%zu", json_array_size(regrouping->replaced)));
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)parent->summary, name, value)
        if (strncmp(name, "total-", strlen("total-")) == 0)
            json_object_set(summary, name, value);
    json_object_update(summary, (json_t *)regrouping->summary);
    return summary;
}

bool regroup_commit(struct metadata *metadata, struct store *store,
                    const struct regrouping *regrouping, struct object_list *written,
                    struct error *err)
{
    struct snapshot parent;
    if (!metadata_current_snapshot(metadata, &parent))
        return error_set(err, ERROR_CONFLICT, "the table has no snapshot");
    struct snapshot snapshot = metadata_next_snapshot(metadata, store_io(store));
    struct manifest_list list = {0};
    bool ok = manifest_list_read(store, regrouping->list_uri, &list, err);
    size_t new_count = list.count;
    ok = ok && manifest_list_read(store, parent.manifest_list, &list, err) &&
         swap_manifests(&list, new_count, regrouping->replaced, &snapshot, err) &&
         store_manifest_list(metadata, store, &snapshot, &list, written, err);
    if (ok) {
        json_t *summary = make_summary(&parent, regrouping, new_count, list.count);
        snapshot.summary = summary;
        metadata_add_snapshot(metadata, &snapshot, regrouping->now_ms);
        json_decref(summary);
    }
    manifest_list_free(&list);
    return ok;
}
