/* literal.h: a parameter's value as an SQL constant, in which the client's text stays text.
 *
 * A query gets its parameters as constants, because its files are chosen before DuckDB runs it. */
#pragma once

#include "sql/postgres/types.h"

enum {
    PG_PARAMETERS_MAX = 65535,
    PG_BOUND_BYTES_MAX = 2 << 20, /* of a query with its parameters */
};

/* Appends the constant for a value, which is null if its `data` is NULL. The text of a type that is
 * unknown becomes a bare string, to which DuckDB gives the type that its place needs. */
bool literal_write(struct pg_typing typing, struct bytes value, bool is_binary, struct buffer *out,
                   struct error *err);
/* Appends a list for the text of an array, such as {a,"b c",NULL}. `element` may be NULL. */
bool literal_write_array(const struct pg_type *element, struct bytes text, struct buffer *out,
                         struct error *err);

/* The highest N of a query's $N, or more than PG_PARAMETERS_MAX. */
size_t parameters_count(const char *query);
/* Gives each unknown one of `count` parameters the type of any cast on it, as in $1::date. */
void parameters_read_casts(const char *query, struct pg_typing *typings, size_t count);
/* Appends the query with constants[N - 1] for each $N up to `count`. It stops once `out` has passed
 * `size_max`. */
void parameters_fill(const char *query, const char *const *constants, size_t count, size_t size_max,
                     struct buffer *out);
