/* Finds the manifests that hold the files which a snapshot removes, reading few others. */
#include <stdlib.h>

#include "iceberg/append_private.h"

/* Vectors share their Puffin file, so their data file tells them apart. */
static struct bytes key_of(struct removals *removals, const char *path, const char *vector_of)
{
    removals->key.size = 0;
    buffer_append(&removals->key, path, strlen(path) + 1);
    if (vector_of)
        buffer_text(&removals->key, vector_of);
    return buffer_bytes(&removals->key);
}

static bool *flag_of(struct removals *removals, const struct data_file *file)
{
    const char *vector_of = data_file_is_vector(file) ? file->referenced_data_file : NULL;
    return map_get(&removals->wanted, key_of(removals, file->path, vector_of));
}

void removals_init(struct removals *removals, const struct append *append, struct summary *summary)
{
    *removals = (struct removals){.append = append, .summary = summary};
    removals->found = mem_zalloc(append->removal_count, sizeof(bool));
    for (size_t i = 0; i < append->removal_count; i++)
        map_put(&removals->wanted,
                key_of(removals, append->removals[i].path, append->removals[i].vector_of),
                &removals->found[i]);
}

bool removals_contain(struct removals *removals, const struct data_file *file)
{
    return removals->append->removes_all || (removals->wanted.count > 0 && flag_of(removals, file));
}

static bool may_lose_files(const struct removals *removals, const struct manifest *manifest)
{
    const struct append *append = removals->append;
    for (size_t i = 0; i < append->removal_count; i++) {
        const struct removal *removal = &append->removals[i];
        if (!removals->found[i] && removal->content == manifest->content &&
            removal->spec_id == manifest->spec_id &&
            removal->sequence_number >= manifest->min_sequence_number &&
            removal->sequence_number <= manifest->sequence_number)
            return true;
    }
    return append->removes_all;
}

struct search {
    struct removals *removals;
    int64_t *count;
};

static bool note_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct search *search = context;
    struct removals *removals = search->removals;
    bool *found = flag_of(removals, &entry->file);
    if (found)
        *found = true;
    if (found || removals->append->removes_all) {
        ++*search->count;
        summary_count(removals->summary, &removals->summary->removed, &entry->file);
    }
    return true;
}

static int compare_latest_first(const void *a, const void *b)
{
    int64_t left = (*(const struct manifest *const *)a)->min_sequence_number;
    int64_t right = (*(const struct manifest *const *)b)->min_sequence_number;
    return (left < right) - (left > right);
}

static bool check_found(const struct removals *removals, struct error *err)
{
    for (size_t i = 0; i < removals->append->removal_count; i++)
        if (!removals->found[i])
            return error_set(err, ERROR_CONFLICT, "cannot remove \"%s\", which is not in the table",
                             removals->append->removals[i].path);
    return true;
}

bool removals_find(struct removals *removals, const struct metadata *metadata, struct store *store,
                   const struct manifest_list *parent, struct error *err)
{
    removals->counts = mem_zalloc(parent->count, sizeof *removals->counts);
    /* A rewritten manifest's range of sequence numbers covers all later ones, so those go first. */
    const struct manifest **order = mem_zalloc(parent->count, sizeof(struct manifest *));
    for (size_t i = 0; i < parent->count; i++)
        order[i] = &parent->items[i];
    qsort(order, parent->count, sizeof(struct manifest *), compare_latest_first);
    bool ok = true;
    for (size_t i = 0; ok && i < parent->count; i++) {
        struct search search = {removals, &removals->counts[order[i] - parent->items]};
        struct partition_spec spec;
        if (may_lose_files(removals, order[i]))
            ok = metadata_find_spec(metadata, order[i]->spec_id, &spec, err) &&
                 manifest_each(store, order[i], &spec, note_entry, &search, err);
    }
    free(order);
    return ok && check_found(removals, err);
}

void removals_free(struct removals *removals)
{
    map_free(&removals->wanted, NULL);
    buffer_free(&removals->key);
    free(removals->found);
    free(removals->counts);
}
