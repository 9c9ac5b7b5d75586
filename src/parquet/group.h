/* group.h: what is remembered of a row group until its file's footer is written. */
#pragma once

#include <stdatomic.h>

#include "base/wire.h"
#include "parquet/parquet.h"

/* A data page, for the page index. */
struct page_note {
    uint64_t size_bytes; /* with its header */
    uint64_t row_count;
    uint64_t null_count;
    bool has_values;
    struct bytes lower; /* as a chunk's */
    struct bytes upper;
};

void page_pack(const struct page_note *page, struct buffer *out);
/* Its bounds are borrowed. */
struct page_note page_unpack(struct wire *pages);

/* One column's part of a row group: its dictionary page if it has one, then data pages that refer
 * to the dictionary, then plain ones. Sizes include the pages' headers. */
struct chunk {
    int32_t field_id;
    uint64_t size_bytes;
    uint64_t uncompressed_bytes;
    uint64_t dictionary_bytes;
    uint64_t indexed_pages;
    uint64_t plain_pages;
    uint64_t value_count; /* levels, so nulls and empty lists too */
    uint64_t null_count;
    uint64_t nan_count;
    /* As value_serialize writes them; `data` is NULL where there is none. */
    struct bytes lower;
    struct bytes upper;
    bool lower_is_exact;
    bool upper_is_exact;
    struct bytes pages; /* what page_pack wrote for each data page; empty without a page index */
};

/* A table may hold thousands of these at once, so the chunks are packed. */
struct parquet_group {
    atomic_uint references;
    uint32_t row_count;
    uint64_t size_bytes;
    enum parquet_codec codec;
    bool whole_bounds;
    bool has_page_index;
    uint32_t filter_list_bytes;
    size_t packed_bytes;
    /* What chunk_pack wrote for each primitive column in turn. Then, if there may be Bloom filters,
     * a varint for each column: the size of its filter, or 0. */
    uint8_t packed[];
};

void chunk_pack(const struct chunk *chunk, struct buffer *out);

struct parquet_group *group_new(const struct parquet_options *options, uint32_t row_count,
                                uint64_t size_bytes, struct bytes packed, size_t filter_list_bytes);

static inline struct wire group_chunks(const struct parquet_group *group)
{
    return wire_make(bytes_make(group->packed, group->packed_bytes - group->filter_list_bytes));
}

/* Past its end this reads as zeros, which is right for a group with no filters. */
static inline struct wire group_filter_sizes(const struct parquet_group *group)
{
    return wire_make(bytes_make(group->packed + group->packed_bytes - group->filter_list_bytes,
                                group->filter_list_bytes));
}

/* The next chunk, which must be `field`'s. Its bounds are borrowed from the group. */
struct chunk chunk_unpack(struct wire *chunks, const struct field *field);
