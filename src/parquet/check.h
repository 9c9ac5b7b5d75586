/* check.h: checks any writer's Parquet file without decoding its values. */
#pragma once

#include "base/buffer.h"

enum { PARQUET_FOOTER_BYTES_MAX = 256 << 20, PARQUET_PAGE_BYTES_MAX = 1 << 30 };

struct parquet_input {
    uint64_t size_bytes;
    /* Appends exactly `size` bytes, which lie within the file. */
    bool (*read)(void *context, uint64_t offset, size_t size, struct buffer *out,
                 struct error *err);
    void *context;
};

/* Checks the footer's structure, that each column's pages fill its place and have as many values as
 * the footer says, and the checksum of each page that has one. Gives the file's rows.
 * ERROR_CORRUPT; ERROR_LIMIT. */
bool parquet_check(const struct parquet_input *input, int64_t *row_count, struct error *err);
