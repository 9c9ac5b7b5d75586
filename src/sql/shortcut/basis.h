/* basis.h: what a materialized view's rows assume of its source's definition. */
#pragma once

#include "iceberg/metadata.h"
#include "sql/rollup.h"

/* The member of a view's note that has it. The job sets it to BASIS_NONE once it has changed. */
#define NOTE_BASIS "basis"

enum { BASIS_NONE = 0 };

/* A checksum of the name, id and type of each field that the view uses, also through a `*` or as
 * part of a struct. BASIS_NONE for a table that loses rows and tells nobody, as one with tarn.ttl
 * and no key does. */
int64_t basis_of(const struct metadata *source, const struct rollup *view);
