/* filter.h: a condition that every row which matters to a query meets, and the manifests and files
 * that it rules out. Comparisons are DuckDB's: -0.0 equals 0.0, and NaN is above all numbers.
 *
 * In doubt, everything here answers "may match": the query still tests each row itself. */
#pragma once

#include "iceberg/manifest.h"

enum filter_kind {
    FILTER_AND, /* with no children: any row */
    FILTER_OR,  /* with no children: no row */
    FILTER_IS_NULL,
    FILTER_NOT_NULL,
    FILTER_EQUAL,
    FILTER_NOT_EQUAL,
    FILTER_BELOW,
    FILTER_AT_MOST,
    FILTER_ABOVE,
    FILTER_AT_LEAST,
    FILTER_STARTS_WITH,
};

struct filter {
    enum filter_kind kind;
    struct filter *children; /* the first */
    struct filter *next;
    const struct field *field; /* primitive, and under no list or map */
    struct value value;        /* of the field's type; neither null nor NaN */
};

struct filter *filter_new(struct arena *arena, enum filter_kind kind, const struct field *field,
                          struct value value);
/* FILTER_AND or FILTER_OR, with no children yet. */
struct filter *filter_group(struct arena *arena, enum filter_kind kind);
void filter_add(struct filter *group, struct filter *child);
/* Adds the ids of the fields that it tests to an ARRAY_PUSH array, unless they are there. */
void filter_find_fields(const struct filter *filter, int32_t **ids, size_t *count);

/* `spec` is the one that the manifest or file was written under. */
bool filter_may_match_manifest(const struct filter *filter, const struct partition_spec *spec,
                               const struct manifest *manifest);
bool filter_may_match_file(const struct filter *filter, const struct partition_spec *spec,
                           const struct data_file *file);
