/* value.h: a result column's values, in PostgreSQL's text or binary format. */
#pragma once

#include "sql/postgres/types.h"
#include "sql/shape.h"

struct pg_value {
    struct pg_typing typing;
    struct shape *shape;
    bool is_binary;
    /* Of the chunk at hand; for an array, the second of each is its elements'. */
    const void *data[2];
    const uint64_t *validity[2];
};

/* Appends the casts that the query must apply to the column. */
void pg_value_cast(const struct pg_value *value, struct buffer *sql);
/* Points it at the next values, which have been cast. */
void pg_value_load(struct pg_value *value, duckdb_vector vector);
/* Appends one, with its size in front. */
void pg_value_write(const struct pg_value *value, idx_t row, struct buffer *out);
