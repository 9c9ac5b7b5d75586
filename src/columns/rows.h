/* rows.h: rows held as columns. One thread at a time.
 *
 * A column has a slot for each row, or under a list or map for each element. The children of a
 * struct share its slots; where the struct is null, theirs are null too. Slots from `count` on are
 * null without being stored, so a field that a record leaves out costs nothing. */
#pragma once

#include "columns/value.h"

struct column {
    const struct field *field;
    uint32_t count;      /* slots stored */
    uint32_t capacity;   /* slots that `valid` and `values` have room for */
    uint32_t null_count; /* among those stored */
    uint32_t width;      /* bytes of `values` for each slot */
    uint8_t *valid;      /* a byte for each slot: 1, or 0 for null */
    union {
        /* In the machine's order: 1 byte for boolean; 4 for int, float and date; 16 for decimal
         * and uuid; the length for fixed; otherwise 8. Zero where null. None for a struct. */
        void *values;
        /* For string and binary, slot i is data[offsets[i]..offsets[i + 1]); for list and map it
         * is that range of the children's slots. Once `capacity` is not 0, offsets[0] is 0. */
        uint32_t *offsets;
    };
    struct buffer data;
    struct column *children; /* one for each child of `field` */
};

/* Whoever fills one keeps it far below 4 GiB. */
struct rows {
    const struct schema *schema; /* must outlive the rows, unchanged */
    uint32_t count;              /* the writer adds one when a row is whole */
    struct column root;          /* only its children hold anything */
};

void rows_init(struct rows *rows, const struct schema *schema);
void rows_free(struct rows *rows); /* takes a zeroed one */
/* Keeps the first `count` rows, and the memory. Also undoes a row that is half written. */
void rows_truncate(struct rows *rows, uint32_t count);
/* Bytes in use, and bytes allocated. */
size_t rows_size(const struct rows *rows);
size_t rows_allocated(const struct rows *rows);
/* Sets `sizes[i]` to about the bytes that row i takes. */
void rows_measure(const struct rows *rows, uint32_t *sizes);

/* Appends the rows of `source` that `picks` names, in that order. Both have the same schema. */
void rows_gather(struct rows *rows, const struct rows *source, const uint32_t *picks, size_t count);
/* Appends all rows to `out` in a layout that only this process reads back. */
void rows_serialize(const struct rows *rows, struct buffer *out);
/* Appends what rows_serialize wrote under the same schema. The caller has checked the bytes. */
void rows_deserialize(struct rows *rows, struct bytes bytes);

/* The column of a field of the rows' schema. */
struct column *rows_column(const struct rows *rows, const struct field *field);
/* One of tarn's own top-level columns, which the rows have. */
static inline struct column *rows_own_column(const struct rows *rows, const char *name)
{
    return rows_column(rows, field_find_child(&rows->schema->root, bytes_of(name)));
}

/* The value in a primitive column's slot. Bytes are borrowed until the column changes. */
struct value column_get(const struct column *column, uint32_t slot);

static inline bool column_has(const struct column *column, uint32_t slot)
{
    return slot < column->count && column->valid[slot];
}

/* A string or binary that is not null. */
static inline struct bytes column_bytes(const struct column *column, uint32_t slot)
{
    uint32_t start = column->offsets[slot];
    uint32_t size = column->offsets[slot + 1] - start;
    return size ? bytes_make(column->data.data + start, size) : bytes_of("");
}

/* Keeps the slots before `slot`, here and in the children. Does nothing if there are no more. */
void column_truncate(struct column *column, uint32_t slot);
/* Makes `count` equal `slot`, by storing nulls or by truncating, with room for one slot more. */
void column_seek(struct column *column, uint32_t slot);

/* Marks `slot` as the column's last and not null; the caller then stores its value or its end
 * offset. Writing a slot twice replaces it. */
static inline void column_open(struct column *column, uint32_t slot)
{
    if (UNLIKELY(column->count != slot || slot == column->capacity))
        column_seek(column, slot);
    column->count = slot + 1;
    column->valid[slot] = 1;
}

static inline void column_put_i32(struct column *column, uint32_t slot, int32_t value)
{
    column_open(column, slot);
    ((int32_t *)column->values)[slot] = value;
}

static inline void column_put_i64(struct column *column, uint32_t slot, int64_t value)
{
    column_open(column, slot);
    ((int64_t *)column->values)[slot] = value;
}

/* For string and binary. */
static inline void column_put_bytes(struct column *column, uint32_t slot, struct bytes value)
{
    column_open(column, slot);
    buffer_append(&column->data, value.data, value.size);
    column->offsets[slot + 1] = (uint32_t)column->data.size;
}

/* Opens an empty list or map in `slot`. */
static inline void column_open_list(struct column *column, uint32_t slot)
{
    column_open(column, slot);
    column->offsets[slot + 1] = column->offsets[slot];
}

/* Adds an element to the list or map opened last, and returns its slot in the children. */
static inline uint32_t column_add_element(struct column *column)
{
    return column->offsets[column->count]++;
}

/* For any primitive type; takes null too. */
void column_put(struct column *column, uint32_t slot, struct value value);
