/* commit.h: the REST commit that brings a published table up to date. Nothing blocks.
 *
 * A catalog numbers schemas, specs and sort orders itself: each new one gets one more than the
 * highest. Schemas are so matched by content, and snapshots are given the catalog's ids for them.
 * Manifests hold the ids of the other two, which must therefore come out as tarn's. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* A new {"requirements", "updates"} that makes the metadata `there` say what `wanted` does. NULL if
 * no commit can, since they differ in something that Iceberg never changes. */
json_t *commit_plan(const json_t *there, const json_t *wanted);

/* Whether the catalog gave the schema, the specs and the sort orders the ids that were foreseen. */
bool commit_has_layout(const json_t *there, const json_t *wanted);
