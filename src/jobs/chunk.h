/* chunk.h: from DuckDB's vectors to tarn's columns. */
#pragma once

#include "columns/rows.h"
#include "sql/duckdb.h"

/* The most digits of a decimal that DuckDB keeps in each size of integer. */
enum { DIGITS_IN_16_BITS = 4, DIGITS_IN_32_BITS = 9, DIGITS_IN_64_BITS = 18 };

struct chunk_part {
    duckdb_data_chunk chunk;
    const uint32_t *picks; /* rows, in ascending order; NULL for the first `count` */
    size_t count;
    /* For each of the chunk's first columns, the index of the top-level column that it fills; NULL
     * for the same index. It has the type that layout_format_type gives. */
    const size_t *columns;
    size_t column_count;
};

/* Replaces `rows` with the part's: only the first few if all would pass `bytes_max`, but at least
 * one. ERROR_INVALID for a `fixed` value of another length; ERROR_LIMIT for a row of a GiB. */
bool chunk_to_rows(const struct chunk_part *part, size_t bytes_max, struct rows *rows,
                   struct error *err);
