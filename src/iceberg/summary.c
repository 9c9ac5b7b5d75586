/* A snapshot's summary: its operation, what it changes and the table's totals. */
#include <inttypes.h>

#include "iceberg/append_private.h"

#define TOTAL(member) offsetof(struct file_totals, member)

static const struct count {
    const char *added_name;
    const char *removed_name;
    const char *total_name; /* or NULL */
    size_t offset;
} counts[] = {
    {"added-data-files", "deleted-data-files", "total-data-files", TOTAL(data_files)},
    {"added-records", "deleted-records", "total-records", TOTAL(records)},
    {"added-files-size", "removed-files-size", "total-files-size", TOTAL(bytes)},
    {"added-delete-files", "removed-delete-files", "total-delete-files", TOTAL(delete_files)},
    {"added-position-delete-files", "removed-position-delete-files", NULL, TOTAL(position_files)},
    {"added-dvs", "removed-dvs", NULL, TOTAL(vectors)},
    {"added-position-deletes", "removed-position-deletes", "total-position-deletes",
     TOTAL(position_deletes)},
    {"added-equality-deletes", "removed-equality-deletes", "total-equality-deletes",
     TOTAL(equality_deletes)},
};

void summary_count(struct summary *summary, struct file_totals *totals,
                   const struct data_file *file)
{
    bool is_vector = data_file_is_vector(file);
    totals->bytes += is_vector ? file->content_size_bytes : file->size_bytes;
    switch (file->content) {
    case FILE_DATA:
        totals->data_files++;
        totals->records += file->record_count;
        break;
    case FILE_POSITION_DELETES:
        totals->delete_files++;
        totals->vectors += is_vector;
        totals->position_files += !is_vector;
        totals->position_deletes += file->record_count;
        break;
    case FILE_EQUALITY_DELETES:
        totals->delete_files++;
        totals->equality_deletes += file->record_count;
        break;
    }
    summary->key.size = 0;
    buffer_append(&summary->key, &file->spec_id, sizeof file->spec_id);
    buffer_append(&summary->key, file->partition.data, file->partition.size);
    map_put(&summary->partitions, buffer_bytes(&summary->key), summary);
}

static void set_count(json_t *json, const char *name, int64_t count)
{
    json_object_set_new(json, name, json_sprintf("%" PRId64, count));
}

static int64_t count_in(const struct file_totals *totals, const struct count *count)
{
    return *(const int64_t *)((const char *)totals + count->offset);
}

/* Incremental readers take an append's data files whole, so one that deletes any row is not one. */
static const char *operation_of(const struct summary *summary, const struct append *append)
{
    if (append->operation)
        return append->operation;
    if (summary->added.delete_files == 0 && append->removal_count == 0 && !append->removes_all)
        return "append";
    return summary->added.data_files > 0 ? "overwrite" : "delete";
}

json_t *summary_to_json(const struct summary *summary, const struct metadata *metadata,
                        const struct append *append)
{
    struct snapshot parent;
    bool starts_empty = append->removes_all || !metadata_current_snapshot(metadata, &parent);
    json_t *json = append->summary ? json_deep_copy(append->summary) : json_object();
    json_object_set_new(json, "operation", json_string(operation_of(summary, append)));
    set_count(json, "changed-partition-count", (int64_t)summary->partitions.count);
    for (const struct count *count = counts; count < counts + ARRAY_COUNT(counts); count++) {
        int64_t added = count_in(&summary->added, count);
        int64_t removed = count_in(&summary->removed, count);
        if (added > 0)
            set_count(json, count->added_name, added);
        if (removed > 0)
            set_count(json, count->removed_name, removed);
        if (!count->total_name)
            continue;
        int64_t kept = starts_empty ? 0 : snapshot_count(&parent, count->total_name) - removed;
        if (kept >= 0) /* A total that the parent lacks is unknown. */
            set_count(json, count->total_name, kept + added);
    }
    return json;
}

void summary_free(struct summary *summary)
{
    map_free(&summary->partitions, NULL);
    buffer_free(&summary->key);
}
