/* translate.h: from what PostgreSQL's clients write to what DuckDB reads.
 *
 * Any query may name pg_catalog's functions and write an array as text. One that reads the catalog
 * also gets PostgreSQL's casts to regclass and its kin, and its rules for the operator ~. */
#pragma once

#include "base/buffer.h"

/* DuckDB keeps information_schema to itself, and no topic can have this name. */
#define PG_INFORMATION "information schema"

enum pg_object { PG_OBJECT_NONE, PG_OBJECT_RELATION, PG_OBJECT_OTHER };

/* Hears each name that may be the catalog's, in lower case, such as "pg_class", "version" or
 * "information_schema.tables", and says what it is. */
typedef enum pg_object pg_mention(void *context, const char *name, bool is_called);

void pg_translate(const char *sql, pg_mention *mention, void *context, struct buffer *out);
