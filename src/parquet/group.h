/* group.h: what is remembered of a row group until its file's footer is written. */
#pragma once

#include <stdatomic.h>

#include "base/wire.h"
#include "parquet/parquet.h"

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
};

/* A table may hold thousands of these at once, so the chunks are packed. */
struct parquet_group {
    atomic_uint references;
    uint32_t row_count;
    uint64_t size_bytes;
    enum parquet_codec codec;
    bool whole_bounds;
    size_t packed_bytes;
    uint8_t packed[]; /* what chunk_pack wrote for each primitive column in turn */
};

void chunk_pack(const struct chunk *chunk, struct buffer *out);

struct parquet_group *group_new(const struct parquet_options *options, uint32_t row_count,
                                uint64_t size_bytes, struct bytes packed);

static inline struct wire group_chunks(const struct parquet_group *group)
{
    return wire_make(bytes_make(group->packed, group->packed_bytes));
}

/* The next chunk, which must be `field`'s. Its bounds are borrowed from the group. */
struct chunk chunk_unpack(struct wire *chunks, const struct field *field);
