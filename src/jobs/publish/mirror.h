/* mirror.h: the metadata that an outside catalog gets in place of tarn's own.
 *
 * It names the same snapshots, but has files and a log of its own, in MIRROR_FOLDER, so neither
 * side deletes a metadata file of the other's. Its properties turn clean-up off, and mark it as
 * tarn's:
 *
 *   tarn-publication.owner    "<cluster id>/<topic id>"
 *   tarn-publication.place    a hash of the catalog and the name that it was published under
 *   tarn-publication.digest   "1:" and digest_table of the rest, in hexadecimal
 *   tarn-publication.adopted  "true" if the catalog had the table before tarn did
 *
 * Any other writer's commit leaves the digest wrong. So a look at the table tells whose the last
 * commit was, with nothing to remember across a crash. A metastore holds no metadata, and gets the
 * marks as parameters, with one more: tarn-publication.file, the file that tarn pointed it to. */
#pragma once

#include "iceberg/metadata.h"
#include "outside/outside.h"

#define MIRROR_FOLDER "/metadata/published"
#define MARK_PREFIX "tarn-publication."
#define MARK_OWNER MARK_PREFIX "owner"
#define MARK_PLACE MARK_PREFIX "place"
#define MARK_DIGEST MARK_PREFIX "digest"
#define MARK_ADOPTED MARK_PREFIX "adopted"
#define MARK_FILE MARK_PREFIX "file"

/* New JSON, with an empty log. */
json_t *mirror_make(const struct metadata *source, const char *owner, const char *place,
                    bool is_adopted);
/* Whether the table is as a publisher left it. */
bool mirror_is_intact(const struct outside_table *table);

/* Blocks. Stores it in a new file, for the caller to free, with a log that goes on from `previous`
 * if that has metadata. */
bool mirror_write(json_t *mirror, const struct outside_table *previous, struct store *store,
                  char **file, struct error *err);
/* A new object of the marks for a metastore. */
json_t *mirror_parameters(const json_t *mirror, const char *file);
/* Blocks. Deletes the files in MIRROR_FOLDER that have left the log, as far as it can. */
void mirror_prune(const json_t *before, const json_t *after, struct store *store);
