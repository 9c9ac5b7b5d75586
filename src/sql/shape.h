/* shape.h: a result column's values as JSON.
 *
 * DuckDB spells every value: the query is wrapped in casts that make each innermost value text. A
 * shape remembers what that text was, to make it a JSON number, time or string. So no number passes
 * through a double, and a type that is unknown here is still a string. */
#pragma once

#include "base/arena.h"
#include "sql/duckdb.h"

struct shape;

/* Destroys `type`. */
struct shape *shape_make(duckdb_logical_type type, struct arena *arena);
/* DuckDB's name for the type, and for the one that it must be cast to. */
const char *shape_type(const struct shape *shape);
const char *shape_text_type(const struct shape *shape);
/* The nearest that has a plain type in Arrow. */
const char *shape_arrow_type(const struct shape *shape);

/* Points the shape at the next values, which have been cast. */
void shape_load(struct shape *shape, duckdb_vector vector);
void shape_format(const struct shape *shape, idx_t row, struct buffer *out);

/* Appends DuckDB's text of an integer or a decimal, as others spell it. */
void shape_format_number(struct bytes text, struct buffer *out);
/* "NaN", "Infinity" or "-Infinity", for DuckDB's text of a float that is one of those. */
const char *shape_name_real(struct bytes text);
