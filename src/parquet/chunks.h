/* chunks.h: where a Parquet file's column chunks lie, from its footer. */
#pragma once

#include "base/bytes.h"

enum { PARQUET_END_BYTES = 8 }; /* after the footer: its size, and "PAR1" */

struct parquet_chunk {
    uint64_t offset;
    uint64_t size;
    uint32_t group;  /* the index of its row group */
    uint32_t column; /* a checksum of its column's path, so the same in other files */
};

/* The size of the footer of a file that ends in `tail`, or 0 if that is not a Parquet file's end.
 */
uint32_t parquet_footer_size(struct bytes tail);
/* Gives the chunks that lie within `file_size`, by offset, for the caller to free. A footer that
 * cannot be read has none. */
size_t parquet_find_chunks(struct bytes footer, uint64_t file_size, struct parquet_chunk **out);
