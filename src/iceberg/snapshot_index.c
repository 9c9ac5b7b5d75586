#include "iceberg/snapshot_index.h"

#include <stdlib.h>

#include "base/memory.h"
#include "iceberg/json.h"

static int compare_ages(const void *a, const void *b)
{
    const struct snapshot *left = a;
    const struct snapshot *right = b;
    if (left->sequence_number != right->sequence_number)
        return left->sequence_number < right->sequence_number ? -1 : 1;
    return (left->timestamp_ms > right->timestamp_ms) - (left->timestamp_ms < right->timestamp_ms);
}

void snapshot_index_init(struct snapshot_index *index, const struct metadata *metadata)
{
    size_t count = metadata_snapshot_count(metadata);
    *index =
        (struct snapshot_index){.items = mem_zalloc(count, sizeof *index->items), .count = count};
    for (size_t i = 0; i < count; i++)
        index->items[i] = metadata_snapshot_at(metadata, i);
    qsort(index->items, count, sizeof *index->items, compare_ages);
    for (size_t i = 0; i < count; i++)
        map_put(&index->by_id, MAP_KEY(index->items[i].id), &index->items[i]);
    index->current = snapshot_index_find(
        index, json_integer_at(metadata_json(metadata), "current-snapshot-id", -1));
}

void snapshot_index_free(struct snapshot_index *index)
{
    free(index->items);
    map_free(&index->by_id, NULL);
}

const struct snapshot *snapshot_index_find(const struct snapshot_index *index, int64_t id)
{
    return map_get(&index->by_id, MAP_KEY(id));
}

const struct snapshot *snapshot_index_parent(const struct snapshot_index *index,
                                             const struct snapshot *child)
{
    const struct snapshot *parent = snapshot_index_find(index, child->parent_id);
    return parent && parent < child ? parent : NULL;
}
