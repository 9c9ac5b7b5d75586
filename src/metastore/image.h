/* image.h: a whole metastore as the bytes of one SQLite file, for backups, checks and rebuilding.
 * Calls block. */
#pragma once

#include "metastore/metastore.h"

/* Appends the image of an open metastore. */
bool metastore_take_image(struct metastore *metastore, struct buffer *out, struct error *err);
/* The same from the file at `path` and its log, which stay as they are. Nobody may have them open.
 */
bool metastore_read_image(struct io *io, const char *path, struct buffer *out, struct error *err);
/* A metastore in memory that starts as a copy of `image`, or as a new one if that is empty. Fails
 * as metastore_open_sqlite does. */
bool metastore_open_image(struct io *io, struct bytes image, struct metastore **out,
                          struct error *err);

/* Checks every page and index, and that all JSON parses. ERROR_CORRUPT. */
bool metastore_check(struct metastore *metastore, struct error *err);
/* For one that replaces a lost one. A NULL `cluster_id` keeps the new one. */
bool metastore_succeed(struct metastore *metastore, const char *cluster_id, int64_t epoch,
                       uint64_t last_id, struct error *err);
