/* findings.h: what an erasure has learnt. It is stored before the evidence is destroyed, so that a
 * step which is cut short can be repeated. Calls block.
 *
 * FINDINGS, version 1: the JSON file "findings" in the job's folder.
 *
 *   {"version": 1, "has_keys": true, "keys", "spared", "replaced": each base64 of 16-byte hashes,
 *    "records": [for each part, as places_format gives them], "counts": {...}} */
#pragma once

#include <xxhash.h>

#include "base/io.h"
#include "erasure/order.h"
#include "jobs/places.h"

enum { FINDINGS_MAX = 1000000 }; /* keys, and records of one topic */

/* `{0}` has none. The maps are sets of hashes. */
struct findings {
    struct map keys;     /* all of whose versions go */
    struct map spared;   /* keys whose current row stays, though an earlier one matches */
    struct map replaced; /* the last names of files that nothing is to need any more */
    struct places records[PART_COUNT];
    json_t *counts; /* or NULL */
    bool has_keys;
};

/* A missing file has none. */
bool findings_load(struct findings *findings, struct io *io, const char *folder, struct error *err);
bool findings_store(const struct findings *findings, struct io *io, const char *folder,
                    struct error *err);
void findings_free(struct findings *findings);

/* ERROR_LIMIT past FINDINGS_MAX. */
bool findings_check_size(const struct findings *findings, struct error *err);
/* A count only rises, since a repeated step finds less. */
void findings_count(struct findings *findings, const char *name, int64_t count);
void findings_add_replaced(struct findings *findings, const char *uri);
bool findings_has_replaced(const struct findings *findings, const char *uri);
