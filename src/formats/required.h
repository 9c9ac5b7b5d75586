/* required.h: finds a null where a schema allows none. One thread at a time.
 *
 * tarn itself makes only keys required, but a table that another engine made may have required
 * fields at any depth, and Parquet has no way to store a null in one. */
#pragma once

#include "columns/rows.h"

/* A column that is required or has such a column below it. */
struct required {
    const struct column *column;
    struct required *children;
    size_t child_count; /* 0 at the root if there is nothing to check */
};

/* `rows` must outlive `out`. With `skips_keys`, the key's columns are the caller's to check. */
void required_init(struct required *out, const struct rows *rows, bool skips_keys);
void required_free(struct required *required); /* takes a zeroed one */

/* The first required field that is null in a row, though its parent is not; or NULL. */
const struct field *required_find_null(const struct required *required, uint32_t row);

/* Whether a required top-level column has a null, as in the row that carries a delete's key. */
bool required_has_gaps(const struct rows *rows);
/* Puts a zero or an empty value in each of those, so that the rows can be stored. */
void required_fill_gaps(struct rows *rows);
