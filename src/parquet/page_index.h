/* page_index.h: a chunk's ColumnIndex and OffsetIndex, by which readers skip pages. */
#pragma once

#include "parquet/group.h"

/* Each appends nothing for a chunk with no `pages`. Nor has a chunk a ColumnIndex if one of its
 * pages has values but no bounds. */
void page_index_write_bounds(const struct chunk *chunk, struct type type, struct buffer *out);
/* The chunk starts at `offset` in its file. */
void page_index_write_offsets(const struct chunk *chunk, uint64_t offset, struct buffer *out);
