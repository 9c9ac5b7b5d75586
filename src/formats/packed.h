/* packed.h: one row as bytes, for the key index. Any thread.
 *
 * PACKED ROW, part of the index's format. A row or struct is its fields that are not null, in the
 * schema's order, each as a varint field id, a varint size and the value. COLUMN_KAFKA is left out.
 *
 *   boolean, int, long, date and times   a zigzag varint
 *   float, double                        a little-endian double, with one NaN for all
 *   decimal, string, uuid, fixed, binary as in Iceberg's bounds
 *   list                                 for each element, a varint of its size plus one, or 0 for
 *                                        null, and the value
 *   map                                  the same, with keys and values in turn
 *
 * So under one schema equal rows have equal bytes. A row still reads after its table's columns are
 * added, dropped, renamed, reordered or widened, and packed_same then compares it. */
#pragma once

#include "base/wire.h"
#include "columns/rows.h"

struct packed_field {
    int32_t id;
    struct bytes value;
    struct bytes whole; /* with its id and size */
};

/* Appends a row. */
void packed_write(const struct rows *rows, uint32_t row, struct buffer *out);
/* Appends one top-level field of a row, unless it is null. */
void packed_write_field(const struct column *column, uint32_t row, struct buffer *out);
/* Appends a field with a primitive value. */
void packed_write_value(const struct field *field, struct value value, struct buffer *out);
/* Appends a list's element of a primitive type, which may be null. */
void packed_write_element(struct type type, struct value value, struct buffer *out);

/* Fills slot `rows->count`. Fields that the schema lacks are ignored. */
void packed_read(struct bytes packed, struct rows *rows);

static inline bool packed_next(struct wire *fields, struct packed_field *out)
{
    if (fields->left == 0)
        return false;
    const uint8_t *start = fields->next;
    out->id = (int32_t)wire_varint(fields);
    out->value = wire_bytes(fields, wire_varint(fields));
    out->whole = bytes_make(start, (size_t)(fields->next - start));
    return !fields->failed;
}

/* Steps through a list's or map's value. `data` is NULL for a null. */
bool packed_next_element(struct wire *elements, struct bytes *out);
/* Finds a field among `parent`'s, looking first at `*index` and those just after it. */
static inline bool packed_locate(const struct field *parent, int32_t field_id, size_t *index)
{
    for (size_t tried = 0; tried < parent->child_count; tried++, (*index)++) {
        if (*index >= parent->child_count)
            *index = 0;
        if (parent->children[*index]->id == field_id)
            return true;
    }
    return false;
}

/* The value of a top-level field; `data` is NULL if it is null. */
struct bytes packed_find(struct bytes packed, int32_t field_id);
/* A primitive value, which borrows from `value`. Null for a NULL `data`. */
struct value packed_value(struct type type, struct bytes value);

/* Whether two rows have the same values in the fields that `schema` has. */
bool packed_same(const struct schema *schema, struct bytes a, struct bytes b);

/* Orders two values of a field, null first. Nested ones have no order, so they all tie. */
int packed_compare(const struct field *field, struct bytes a, struct bytes b);

/* Appends a value as JSON that converts back to it. speller.h does whole rows. */
void packed_format_value(const struct field *field, struct bytes value, struct buffer *out);
