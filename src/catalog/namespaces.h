/* namespaces.h: the catalog's namespaces. Any thread; calls that say "Blocks" stay off the loop,
 * and their ERROR_IO leaves the outcome unknown.
 *
 * One that was created, or ever given properties, lasts until it is dropped. Any other exists while
 * it holds a table, a view or a namespace. NAMESPACE_DEFAULT always does. */
#pragma once

#include "catalog/catalog.h"

enum { CATALOG_NAMESPACES_MAX = 10000 }; /* of those that last */

/* ERROR_NOT_FOUND unless it exists. Names match exactly. */
bool catalog_check_namespace(struct catalog *catalog, const char *name, struct error *err);
/* A new, sorted array of the full names of those directly in `parent`, or at the top for NULL. */
json_t *catalog_namespaces(struct catalog *catalog, const char *parent);
/* Its own properties as a new object of strings; NULL if it does not exist. */
json_t *catalog_namespace_properties(struct catalog *catalog, const char *name);
/* A new object of the maintenance settings that a namespace gives its tables: its own, and those of
 * the namespaces around it that it leaves out. */
json_t *catalog_namespace_policy(struct catalog *catalog, const char *name);

/* Blocks. `properties` is an object of strings, or NULL. Fails as settings_check_namespace, or with
 * ERROR_EXISTS, or ERROR_CONFLICT for a name that differs from another only in letter case. */
bool catalog_create_namespace(struct catalog *catalog, const char *name, const json_t *properties,
                              struct error *err);
/* Blocks. The strings of `changes`, which may be NULL, set properties and its nulls remove them.
 * Gives the properties as they were before, unless `before` is NULL. ERROR_NOT_FOUND. */
bool catalog_change_namespace(struct catalog *catalog, const char *name, const json_t *changes,
                              json_t **before, struct error *err);
/* Blocks. Makes one that exists last. A failure is only logged. */
void catalog_keep_namespace(struct catalog *catalog, const char *name);
/* Blocks. ERROR_NOT_FOUND; ERROR_CONFLICT unless it is empty. */
bool catalog_drop_namespace(struct catalog *catalog, const char *name, struct error *err);
