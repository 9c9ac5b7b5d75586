/* outline.h: the tables and views that a user may see, as the rows that catalog.sql starts from. */
#pragma once

#include "sql/engine.h"

/* Whether a table named without a namespace is the one in this. `rivals` are the namespaces, this
 * one among them, that have a table of that name. `path` is an array of namespaces, in which "*"
 * stands for any that has no rival. */
bool outline_is_visible(const json_t *path, const char *namespace, const json_t *rivals);

/* `*out` is a new array of what GET outline gives, each with an "oid" and "is_visible" too. */
bool outline_relations(struct sql_engine *engine, const json_t *path, json_t **out,
                       struct error *err);
/* Likewise {"relation", "number", "name", "type", "modifier", "is_required", "is_key", "doc"} for
 * each column of those, after a failure too. Stored metadata never changes, so `cache` keeps each
 * table's columns across queries; free it with outline_free_cache. */
bool outline_columns(struct sql_engine *engine, const json_t *relations, struct map *cache,
                     json_t **out, struct error *err);
void outline_free_cache(struct map *cache);
