/* absent.h: the value of a field in files that lack it. That is the file's partition value, if the
 * field is the source of an identity partition; else its initial default; else null. */
#pragma once

#include "sql/source.h"

/* Fills `out` from field id to the `json_t` of its initial default, for the fields that have one.
 * The values are borrowed from `metadata`. */
void absent_find_defaults(const struct metadata *metadata, struct map *out);

/* Appends an expression for a read_parquet() of these files, in this order. */
void absent_format(const struct field *field, const struct map *defaults,
                   struct source_file *const *files, size_t count, struct buffer *sql);
