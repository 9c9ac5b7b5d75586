#include <inttypes.h>

#include "base/map.h"
#include "iceberg/append_private.h"

static void set_count(json_t *summary, const char *name, int64_t count)
{
    json_object_set_new(summary, name, json_sprintf("%" PRId64, count));
}

static int64_t count_partitions(const struct append *append)
{
    struct map seen = {0};
    struct buffer key = {0};
    for (size_t i = 0; i < append->file_count; i++) {
        const struct data_file *file = &append->files[i];
        key.size = 0;
        buffer_append(&key, &file->spec_id, sizeof file->spec_id);
        buffer_append(&key, file->partition.data, file->partition.size);
        map_put(&seen, buffer_bytes(&key), &seen);
    }
    int64_t count = (int64_t)seen.count;
    map_free(&seen, NULL);
    buffer_free(&key);
    return count;
}

json_t *append_summarize(const struct metadata *metadata, const struct append *append)
{
    int64_t records = 0;
    int64_t bytes = 0;
    for (size_t i = 0; i < append->file_count; i++) {
        records += append->files[i].record_count;
        bytes += append->files[i].size_bytes;
    }
    const struct {
        const char *added_name;
        const char *total_name;
        int64_t added;
    } counts[] = {
        {"added-data-files", "total-data-files", (int64_t)append->file_count},
        {"added-records", "total-records", records},
        {"added-files-size", "total-files-size", bytes},
        {NULL, "total-delete-files", 0},
        {NULL, "total-position-deletes", 0},
        {NULL, "total-equality-deletes", 0},
    };
    struct snapshot parent;
    bool has_parent = metadata_current_snapshot(metadata, &parent);
    json_t *summary = append->summary ? json_deep_copy(append->summary) : json_object();
    json_object_set_new(summary, "operation", json_string("append"));
    set_count(summary, "changed-partition-count", count_partitions(append));
    for (size_t i = 0; i < ARRAY_COUNT(counts); i++) {
        int64_t before = has_parent ? snapshot_count(&parent, counts[i].total_name) : 0;
        if (counts[i].added_name)
            set_count(summary, counts[i].added_name, counts[i].added);
        if (before >= 0) /* A total that the parent lacks is unknown. */
            set_count(summary, counts[i].total_name, before + counts[i].added);
    }
    return summary;
}
