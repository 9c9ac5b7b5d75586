#include "parquet/group.h"

#include <assert.h>
#include <stdlib.h>

/* PACKED CHUNK. It never leaves memory, so it has no version. The numbers are varints, in the
 * order of the struct. Each bound is a varint, 0 for none or (size + 1) << 1 | exact, then its
 * bytes. */

static void pack_bound(struct bytes bound, bool is_exact, struct buffer *out)
{
    buffer_varint(out, bound.data ? (bound.size + 1) << 1 | is_exact : 0);
    buffer_append(out, bound.data, bound.data ? bound.size : 0);
}

static struct bytes unpack_bound(struct wire *wire, bool *is_exact)
{
    uint64_t header = wire_varint(wire);
    *is_exact = header & 1;
    return header ? wire_bytes(wire, (header >> 1) - 1) : bytes_make(NULL, 0);
}

void chunk_pack(const struct chunk *chunk, struct buffer *out)
{
    const uint64_t numbers[] = {
        (uint64_t)chunk->field_id, chunk->size_bytes,    chunk->uncompressed_bytes,
        chunk->dictionary_bytes,   chunk->indexed_pages, chunk->plain_pages,
        chunk->value_count,        chunk->null_count,    chunk->nan_count};
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        buffer_varint(out, numbers[i]);
    pack_bound(chunk->lower, chunk->lower_is_exact, out);
    pack_bound(chunk->upper, chunk->upper_is_exact, out);
}

struct chunk chunk_unpack(struct wire *chunks, const struct field *field)
{
    struct chunk chunk = {.field_id = (int32_t)wire_varint(chunks)};
    uint64_t *numbers[] = {&chunk.size_bytes,    &chunk.uncompressed_bytes, &chunk.dictionary_bytes,
                           &chunk.indexed_pages, &chunk.plain_pages,        &chunk.value_count,
                           &chunk.null_count,    &chunk.nan_count};
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        *numbers[i] = wire_varint(chunks);
    chunk.lower = unpack_bound(chunks, &chunk.lower_is_exact);
    chunk.upper = unpack_bound(chunks, &chunk.upper_is_exact);
    assert(!chunks->failed && chunk.field_id == field->id);
    return chunk;
}

struct parquet_group *group_new(const struct parquet_options *options, uint32_t row_count,
                                uint64_t size_bytes, struct bytes packed)
{
    struct parquet_group *group = mem_alloc(sizeof *group + packed.size);
    atomic_init(&group->references, 1);
    group->row_count = row_count;
    group->size_bytes = size_bytes;
    group->codec = options->codec;
    group->whole_bounds = options->whole_bounds;
    group->packed_bytes = packed.size;
    memcpy(group->packed, packed.data, packed.size);
    return group;
}

uint32_t parquet_group_row_count(const struct parquet_group *group)
{
    return group->row_count;
}

uint64_t parquet_group_size_bytes(const struct parquet_group *group)
{
    return group->size_bytes;
}

size_t parquet_group_allocated(const struct parquet_group *group)
{
    return sizeof *group + group->packed_bytes;
}

struct parquet_group *parquet_group_retain(struct parquet_group *group)
{
    atomic_fetch_add(&group->references, 1);
    return group;
}

void parquet_group_release(struct parquet_group *group)
{
    if (group && atomic_fetch_sub(&group->references, 1) == 1)
        free(group);
}
