/* Merges the chunks of a file's row groups into the statistics that a manifest keeps. */
#include <stdlib.h>

#include "parquet/bounds.h"
#include "parquet/group.h"

/* Iceberg's default: write.metadata.metrics.default is truncate(16). */
enum { MANIFEST_BOUND_LENGTH = 16 };

struct merge {
    struct wire *chunks; /* for each group, at the next column's chunk */
    size_t group_count;
    size_t bound_length;
    struct bounds bounds;
    struct arena *arena;
    struct column_stats *next;
};

static struct bytes keep_bound(struct arena *arena, const struct bound *bound)
{
    struct bytes bytes = bound_bytes(bound);
    if (bytes.data)
        bytes.data = (const uint8_t *)arena_copy(arena, bytes.data, bytes.size);
    return bytes;
}

static struct column_stats merge_column(struct merge *merge, const struct field *field)
{
    struct column_stats stats = {.field_id = field->id};
    struct bounds *bounds = &merge->bounds;
    bounds_reset(bounds);
    bool has_upper = true;
    for (size_t i = 0; i < merge->group_count; i++) {
        struct chunk chunk = chunk_unpack(&merge->chunks[i], field);
        stats.size_bytes += (int64_t)chunk.size_bytes;
        stats.value_count += (int64_t)chunk.value_count;
        stats.null_count += (int64_t)chunk.null_count;
        stats.nan_count += (int64_t)chunk.nan_count;
        if (chunk.lower.data)
            bounds_add_serialized(bounds, field->type, chunk.lower);
        if (chunk.upper.data)
            bounds_add_serialized(bounds, field->type, chunk.upper);
        else if (chunk.lower.data)
            has_upper = false;
    }
    if (field->type.id != TYPE_FLOAT && field->type.id != TYPE_DOUBLE)
        stats.nan_count = -1;
    bounds->upper.known &= has_upper;
    bound_cut_lower(&bounds->lower, field->type, merge->bound_length);
    bound_cut_upper(&bounds->upper, field->type, merge->bound_length);
    stats.lower = keep_bound(merge->arena, &bounds->lower);
    stats.upper = keep_bound(merge->arena, &bounds->upper);
    return stats;
}

static void merge_children(struct merge *merge, const struct field *parent, bool is_repeated)
{
    is_repeated |= parent->type.id != TYPE_STRUCT;
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        if (type_is_nested(field->type)) {
            merge_children(merge, field, is_repeated);
            continue;
        }
        struct column_stats stats = merge_column(merge, field);
        /* Parquet counts an empty list as a null element, and a reader takes counts for rows'. */
        if (is_repeated)
            stats = (struct column_stats){.field_id = field->id,
                                          .size_bytes = stats.size_bytes,
                                          .value_count = -1,
                                          .null_count = -1,
                                          .nan_count = -1};
        *merge->next++ = stats;
    }
}

struct column_stats *parquet_stats(const struct schema *schema,
                                   const struct parquet_placement *groups, size_t group_count,
                                   struct arena *arena, size_t *stats_count)
{
    *stats_count = field_count_leaves(&schema->root);
    struct column_stats *stats = arena_alloc(arena, *stats_count, sizeof *stats);
    struct merge merge = {.chunks = mem_zalloc(group_count, sizeof *merge.chunks),
                          .group_count = group_count,
                          .bound_length = SIZE_MAX,
                          .arena = arena,
                          .next = stats};
    for (size_t i = 0; i < group_count; i++) {
        merge.chunks[i] = group_chunks(groups[i].group);
        if (!groups[i].group->whole_bounds)
            merge.bound_length = MANIFEST_BOUND_LENGTH;
    }
    merge_children(&merge, &schema->root, false);
    bounds_free(&merge.bounds);
    free(merge.chunks);
    return stats;
}
