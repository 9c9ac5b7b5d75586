/* schedule.h: publishing as a kind of job. On the loop. */
#pragma once

#include "scheduler/kind.h"

extern const struct job_kind publish_kind;

/* What outside catalogs need of a table's files, for a step of maintenance that begins now: NULL if
 * it is not published, and otherwise a new object.
 *
 *   "is_known"  false while a catalog may name any of the table's versions, or a stranger's files
 *   "sources"   the metadata files of tarn's that are published, or about to be
 *   "mirrors"   the catalogs' own metadata files
 *
 * Whatever is published later needs no file that the table has already let go. */
json_t *publish_needs(struct scheduler *scheduler, uint64_t topic_id);
