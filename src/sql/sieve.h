/* sieve.h: keeps deleted rows out of a scan, with a function over the files' bitmaps. */
#pragma once

#include "sql/duckdb.h"
#include "sql/source.h"

/* Appends the condition for a read_parquet() of these files, in this order, which all have
 * `deleted`. The session gets a function of its own, and copies of the bitmaps. */
bool sieve_format(struct duck_session *session, struct source_file *const *files, size_t count,
                  struct buffer *sql, struct error *err);
