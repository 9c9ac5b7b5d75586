#include "parquet/group.h"

#include <assert.h>
#include <stdlib.h>

/* PACKED CHUNK. It never leaves memory, so it has no version. The numbers are varints, in the
 * order of the struct. Each bound is a varint, 0 for none or (size + 1) << 1 | exact, then its
 * bytes. `pages` is a varint size and its bytes. A page is packed in the same way. */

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

void page_pack(const struct page_note *page, struct buffer *out)
{
    buffer_varint(out, page->size_bytes);
    buffer_varint(out, page->row_count);
    buffer_varint(out, page->null_count);
    buffer_varint(out, page->has_values);
    pack_bound(page->lower, false, out);
    pack_bound(page->upper, false, out);
}

struct page_note page_unpack(struct wire *pages)
{
    bool is_exact = false;
    struct page_note page = {.size_bytes = wire_varint(pages)};
    page.row_count = wire_varint(pages);
    page.null_count = wire_varint(pages);
    page.has_values = wire_varint(pages);
    page.lower = unpack_bound(pages, &is_exact);
    page.upper = unpack_bound(pages, &is_exact);
    assert(!pages->failed);
    return page;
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
    buffer_varint(out, chunk->pages.size);
    buffer_append(out, chunk->pages.data, chunk->pages.size);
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
    chunk.pages = wire_bytes(chunks, wire_varint(chunks));
    assert(!chunks->failed && chunk.field_id == field->id);
    return chunk;
}

struct parquet_group *group_new(const struct parquet_options *options, uint32_t row_count,
                                uint64_t size_bytes, struct bytes packed, size_t filter_list_bytes)
{
    struct parquet_group *group = mem_alloc(sizeof *group + packed.size);
    atomic_init(&group->references, 1);
    group->row_count = row_count;
    group->size_bytes = size_bytes;
    group->codec = options->codec;
    group->whole_bounds = options->whole_bounds;
    group->has_page_index = options->page_index;
    group->filter_list_bytes = (uint32_t)filter_list_bytes;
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
