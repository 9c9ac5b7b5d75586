/* values.h: PostgreSQL's text for a value, as a value of its column's type. */
#pragma once

#include "jobs/cdc/source.h"

/* How one column's text is read. */
struct pg_form {
    struct type type; /* a primitive: of the column, or of an array's elements */
    bool is_money;
    uint8_t delimiter; /* between an array's elements, or 0 for a column that is no array */
};

/* For a type that is neither a domain nor an array. All that Iceberg has no match for are strings.
 * `money_scale` is the server's number of digits after the point. */
struct pg_form pg_form_of(uint32_t oid, int32_t modifier, uint8_t money_scale);

/* A row of values, with the memory for those that are not their own text. `{0}` is empty. */
struct pg_row {
    struct cdc_value *values;
    struct buffer *decoded; /* one for each value */
    size_t capacity;
    struct buffer element_text, element_decoded;
};

void pg_row_reserve(struct pg_row *row, size_t count);
void pg_row_free(struct pg_row *row);
/* Sets one value, as CDC_SET or CDC_UNFIT. It may borrow from `text`. */
void pg_row_read(struct pg_row *row, size_t index, const struct pg_form *form, struct bytes text);

/* Cuts the next field from a line of COPY's text format, and undoes its escapes in place. `*at`
 * moves past the tab or the newline, which `end[-1]` must be. A null has no `data`. */
struct bytes pg_copy_field(uint8_t **at, const uint8_t *end);
