/* outside.h: catalogs that are not tarn's: an Iceberg REST catalog or a Hive Metastore. Calls
 * block, so they stay off the loop; one thread at a time uses a catalog.
 *
 *   ERROR_UNAVAILABLE  no answer in time, or a server's error; a change may have been made
 *   ERROR_PROTOCOL     an answer that cannot be read; a change may have been made
 *   ERROR_FORBIDDEN    the catalog refuses the credentials
 *   ERROR_CONFLICT     another change came first */
#pragma once

#include <jansson.h>

#include "base/error.h"

struct outside;

/* `target` is http(s)://HOST/PATH?warehouse=W, thrift://HOST:PORT, or the name of a catalog in
 * `named`, which outside/target.h fills and which may be NULL. Connects only at the first call.
 * ERROR_INVALID. */
bool outside_open(const char *target, const json_t *named, struct outside **out, struct error *err);
void outside_close(struct outside *outside); /* takes NULL */

/* The current metadata file of a table, for the caller to free, and unless `properties` is NULL a
 * new object of strings. `space` has dots between its levels. ERROR_NOT_FOUND; ERROR_INVALID if it
 * is no Iceberg table. */
bool outside_locate(struct outside *outside, const char *space, const char *table,
                    char **metadata_location, json_t **properties, struct error *err);

#define OUTSIDE_LEVEL_SEPARATOR '\x1f'

/* A metastore gets both in lower case, with "_" for all but letters and digits. */
struct outside_name {
    const char *space; /* with OUTSIDE_LEVEL_SEPARATOR between its levels */
    const char *table;
};

/* A new name's `space`, from text with dots between the levels. */
char *outside_space_parse(const char *dotted);

struct outside_table {
    char *location;     /* of its metadata; NULL if it is no Iceberg table */
    json_t *metadata;   /* NULL from a metastore, which only points to it */
    json_t *properties; /* the metadata's, or a metastore's parameters */
};

void outside_table_free(struct outside_table *table); /* and leaves it empty */

/* ERROR_NOT_FOUND; ERROR_CORRUPT, with the catalog's words, if it has lost the metadata file. */
bool outside_get(struct outside *outside, struct outside_name name, struct outside_table *out,
                 struct error *err);

struct outside_pointer {
    const char *expected; /* the table's present metadata file; NULL if there is no table */
    const char *file;
    const json_t *metadata;   /* which that holds */
    const json_t *parameters; /* more for a metastore to keep; null removes one */
};

/* Makes a metadata file the table's, first making its namespace if need be. With `expected` a
 * metastore swaps atomically. REST has no such call: nothing is compared, and where the catalog
 * cannot overwrite a table, that is gone for a moment. */
bool outside_point(struct outside *outside, struct outside_name name,
                   const struct outside_pointer *pointer, struct error *err);

/* For REST only: commits {"requirements", "updates"}, and gives the table that results. */
bool outside_update(struct outside *outside, struct outside_name name, const json_t *commit,
                    struct outside_table *out, struct error *err);

/* Removes the table, but none of its files. That there is none is no error. A metastore checks
 * `expected`. */
bool outside_remove(struct outside *outside, struct outside_name name, const char *expected,
                    struct error *err);
