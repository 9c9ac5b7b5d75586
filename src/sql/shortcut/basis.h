/* basis.h: what a materialized view's rows assume of its source's definition. */
#pragma once

#include "iceberg/metadata.h"
#include "sql/rollup.h"

/* The member of a view's note that has it. The job sets it to BASIS_NONE once it has changed. */
#define NOTE_BASIS "basis"

/* The member that is true once a field that its rows came from has been renamed or dropped. */
#define NOTE_IS_STALE "is_stale"

enum { BASIS_NONE = 0 };

/* A checksum of the name, id and type of each field that the view uses, also through a `*` or as
 * part of a struct. BASIS_NONE for a table that loses rows and tells nobody, as one with tarn.ttl
 * and no key does. */
int64_t basis_of(const struct metadata *source, const struct rollup *view);

struct basis_names {
    int64_t checksum;
    int64_t last_id; /* the highest of those fields */
};

/* The same of only the names and ids, in any order, and of no field after `last_id`. So it outlasts
 * a column that is added or widened. */
struct basis_names basis_names_of(const struct metadata *source, const struct rollup *view,
                                  int64_t last_id);
