/* levels.h: the repetition and definition levels that place a primitive column's values in their
 * rows, and where its pages end. */
#pragma once

#include "parquet/values.h"

/* Lists and maps count their elements as a level, and tarn's own columns lie within this too. */
enum { PATH_DEPTH_MAX = 2 * SCHEMA_DEPTH_MAX };

/* The columns from a top-level one down to a primitive one. */
struct path {
    const struct column *columns[PATH_DEPTH_MAX];
    size_t depth;
};

static inline const struct column *path_leaf(const struct path *path)
{
    return path->columns[path->depth - 1];
}

/* The leaf's slots for these rows. */
struct slots path_slots(const struct path *path, struct slots rows);

/* How a page's size is reckoned: a byte for each row and element, and the values. */
struct page_limit {
    size_t bytes;
    size_t slot_bytes; /* for each slot that the leaf stores */
    bool counts_data;  /* the bytes of strings and binary as well */
};

/* The longest start of `rows` that is within the limit, and at least one row. */
struct slots path_page_rows(const struct path *path, struct slots rows, struct page_limit limit);

/* Scratch memory. `{0}` is ready. */
struct levels {
    struct buffer repetition;
    struct buffer definition;
};

/* Appends the levels of `rows` as a data page holds them, and returns how many there are. */
size_t levels_encode(struct levels *levels, const struct path *path, struct slots rows,
                     struct buffer *out);
