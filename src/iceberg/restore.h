/* restore.h: what a table needs to show an earlier snapshot's rows. Any thread. */
#pragma once

#include <jansson.h>

#include "iceberg/metadata.h"

/* Gives `schema` each field of `then` that it lacks, under its old id, since that is how files know
 * it. Such a field takes the place of a later one with its name, as a retype leaves. Columns that
 * were only added, renamed or widened since stay so. The fields' dotted paths are appended to
 * `paths`, an array. */
void restore_columns(struct schema *schema, const struct schema *then, json_t *paths);
/* Makes that snapshot the current one. The branch keeps its own rules of retention. */
bool restore_main(struct metadata *metadata, int64_t id, int64_t now_ms, struct error *err);
