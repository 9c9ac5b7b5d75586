/* reach.h: the files that a sealed session may read.
 *
 * A session is sealed before its query is bound, and only then is it known which files the query
 * needs. So it gets its tables' folders. If a table turns out to need a file elsewhere, as after
 * add_files, that is noted here, and the query starts again in a new session.
 * Remote files need none of this: the session has only those that are put in its mount. */
#pragma once

#include "base/map.h"
#include "iceberg/manifest.h"
#include "iceberg/metadata.h"
#include "sql/duckdb.h"

/* `{0}` reaches nothing. Only the maps' keys count: they are local paths. */
struct reach {
    struct map folders;
    struct map files;
    bool fell_short; /* `files` has grown since this was cleared */
};

/* Adds the table's folder, and that of its metadata file, which holds a live table's tail. */
bool reach_add_table(struct reach *reach, const struct store *store,
                     const struct metadata *metadata, struct error *err);
void reach_free(struct reach *reach);

/* In these two, NULL reaches every file. */

/* Gives the path by which the session will read the file. It may point into the file's own. Files
 * that are read together have the same `scan`, which is any address. */
bool reach_locate(struct reach *reach, struct duck_session *session, struct store *store,
                  const struct data_file *file, const void *scan, const char **out,
                  struct error *err);

static inline bool reach_fell_short(const struct reach *reach)
{
    return reach && reach->fell_short;
}
