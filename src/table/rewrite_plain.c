/* Commits the rewrite of a table with no key. Any delete since its base was a conflict, so the
 * outputs have seen all that apply, and their new sequence number keeps older ones off them. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/map.h"
#include "table/rewrite_private.h"

struct plain_swap {
    const struct stored_rewrite *rewrite;
    struct arena *arena;
    struct map named; /* from each of the rewrite's paths to its place among them */
    bool *is_found;   /* for each input */
    struct removal *removals;
    size_t removal_count;

    /* Of the data files that stay; only if the table has delete files. */
    bool has_deletes;
    struct map staying;
    struct map oldest_by_partition; /* to the lowest sequence number */
    int64_t oldest;
    struct buffer key;

    struct partition_spec spec; /* of the manifest being read */
};

/* The path's place among the rewrite's, or SIZE_MAX. */
static size_t place_of(const struct plain_swap *plain, const char *path)
{
    const char **named = map_get(&plain->named, bytes_of(path));
    return named ? (size_t)(named - plain->rewrite->paths) : SIZE_MAX;
}

static struct bytes partition_of(struct plain_swap *plain, const struct data_file *file)
{
    plain->key.size = 0;
    buffer_append(&plain->key, &file->spec_id, sizeof file->spec_id);
    buffer_append(&plain->key, file->partition.data, file->partition.size);
    return buffer_bytes(&plain->key);
}

static void remove_entry(struct plain_swap *plain, const struct manifest_entry *entry)
{
    const struct data_file *file = &entry->file;
    bool is_vector = data_file_is_vector(file) && file->referenced_data_file;
    *ARRAY_PUSH(plain->removals, plain->removal_count) = (struct removal){
        .content = file->content == FILE_DATA ? MANIFEST_DATA : MANIFEST_DELETES,
        .spec_id = file->spec_id,
        .sequence_number = entry->sequence_number,
        .path = arena_strdup(plain->arena, file->path),
        .vector_of = is_vector ? arena_strdup(plain->arena, file->referenced_data_file) : NULL};
}

static void note_staying(struct plain_swap *plain, const struct manifest_entry *entry)
{
    map_put(&plain->staying, bytes_of(entry->file.path), plain);
    struct bytes partition = partition_of(plain, &entry->file);
    int64_t *oldest = map_get(&plain->oldest_by_partition, partition);
    if (!oldest) {
        oldest = arena_alloc(plain->arena, 1, sizeof *oldest);
        *oldest = INT64_MAX;
        map_put(&plain->oldest_by_partition, partition, oldest);
    }
    *oldest = MIN(*oldest, entry->sequence_number);
    plain->oldest = MIN(plain->oldest, entry->sequence_number);
}

static bool visit_data(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct plain_swap *plain = context;
    const char *path = entry->file.path;
    size_t place = place_of(plain, path);
    if (place == SIZE_MAX) {
        if (plain->has_deletes)
            note_staying(plain, entry);
        return true;
    }
    if (place >= plain->rewrite->input_count)
        return rewrite_refuse_file(path, "is one of the table's data files already", err);
    if (plain->is_found[place])
        return rewrite_refuse_file(path, "is in the table twice", err);
    if ((uint64_t)entry->file.record_count != rewrite_input_rows(plain->rewrite, place))
        return rewrite_refuse_file(path, "has another number of rows than it is said to", err);
    plain->is_found[place] = true;
    remove_entry(plain, entry);
    return true;
}

static bool is_needed(struct plain_swap *plain, const struct manifest_entry *deletes)
{
    bool by_equality = deletes->file.content == FILE_EQUALITY_DELETES;
    struct bytes target = by_equality ? (struct bytes){0} : data_file_target(&deletes->file);
    if (target.data)
        return map_get(&plain->staying, target) != NULL;
    if (place_of(plain, deletes->file.path) != SIZE_MAX)
        return false;
    const int64_t *oldest =
        partition_spec_is_void(&plain->spec)
            ? &plain->oldest
            : map_get(&plain->oldest_by_partition, partition_of(plain, &deletes->file));
    return oldest && *oldest <= deletes->sequence_number - by_equality;
}

static bool visit_deletes(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct plain_swap *plain = context;
    if (place_of(plain, entry->file.path) <
        plain->rewrite->input_count + plain->rewrite->output_count)
        return rewrite_refuse_file(entry->file.path, "is a delete file", err);
    if (!is_needed(plain, entry))
        remove_entry(plain, entry);
    return true;
}

static bool visit_all(struct plain_swap *plain, const struct edit_subject *subject,
                      const struct manifest_list *list, enum manifest_content content,
                      struct error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct manifest *manifest = &list->items[i];
        if (manifest->content == content)
            TRY(metadata_find_spec(subject->before, manifest->spec_id, &plain->spec, err) &&
                manifest_each(subject->store, manifest, &plain->spec,
                              content == MANIFEST_DATA ? visit_data : visit_deletes, plain, err));
    }
    return true;
}

static bool list_removals(struct plain_swap *plain, const struct edit_subject *subject,
                          struct manifest_list *list, struct error *err)
{
    const struct stored_rewrite *rewrite = plain->rewrite;
    struct snapshot head;
    metadata_current_snapshot(subject->before, &head);
    TRY(manifest_list_read(subject->store, head.manifest_list, list, err));
    for (size_t i = 0; i < list->count; i++)
        plain->has_deletes |= list->items[i].content == MANIFEST_DELETES;
    TRY(visit_all(plain, subject, list, MANIFEST_DATA, err));
    for (size_t i = 0; i < rewrite->input_count; i++)
        if (!plain->is_found[i])
            return rewrite_input_gone(rewrite->paths[i], err);
    if (!plain->has_deletes && rewrite->output_starts[rewrite->output_count] !=
                                   rewrite->input_starts[rewrite->input_count])
        return error_set(err, ERROR_INVALID, "the rewrite leaves out rows, though none is deleted");
    TRY(visit_all(plain, subject, list, MANIFEST_DELETES, err));
    return plain->removal_count > 0 || rewrite_input_gone(rewrite->paths[0], err);
}

bool rewrite_swap_plain(struct rewrite_swap *swap, struct error *err)
{
    const struct stored_rewrite *rewrite = swap->rewrite;
    struct edit_subject *subject = swap->subject;
    struct plain_swap plain = {.rewrite = rewrite,
                               .arena = &swap->arena,
                               .is_found =
                                   arena_alloc(&swap->arena, rewrite->input_count, sizeof(bool)),
                               .oldest = INT64_MAX};
    for (size_t i = 0; i < rewrite->input_count + rewrite->output_count + rewrite->dropped_count;
         i++)
        map_put(&plain.named, bytes_of(rewrite->paths[i]), &rewrite->paths[i]);
    struct manifest_list list = {0};
    bool ok = list_removals(&plain, subject, &list, err);
    struct append append = {.files = rewrite->outputs,
                            .file_count = rewrite->output_count,
                            .summary = swap->summary,
                            .now_ms = subject->now_ms,
                            .removals = plain.removals,
                            .removal_count = plain.removal_count,
                            .operation = "replace"};
    ok = ok && append_commit(subject->metadata, subject->store, &append, &subject->written, err);
    manifest_list_free(&list);
    map_free(&plain.named, NULL);
    map_free(&plain.staying, NULL);
    map_free(&plain.oldest_by_partition, NULL);
    buffer_free(&plain.key);
    free(plain.removals);
    return ok;
}
