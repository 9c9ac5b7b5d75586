/* reach.h: the files that a sealed session may read.
 *
 * A session is sealed before its query is bound, and only then is it known which files the query
 * needs. So it gets its tables' folders. If a table turns out to need a file elsewhere, as after
 * add_files, that is noted here, and the query starts again in a new session. */
#pragma once

#include "base/map.h"
#include "iceberg/metadata.h"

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
void reach_require(struct reach *reach, const char *path);

static inline bool reach_fell_short(const struct reach *reach)
{
    return reach && reach->fell_short;
}
