/* partition.h: from the text of `tarn.partition-by` to each row's partition.
 * Any number of threads may share terms and specs that do not change. */
#pragma once

#include "columns/rows.h"
#include "iceberg/transform.h"

enum {
    PARTITION_FIELDS_MAX = 16,
    PARTITION_PATH_BYTES_MAX = 400, /* of the relative path of a partition's folder */
    PARTITION_SPEC_UNASSIGNED = -1,
};

/* ---- Terms: what the user asked for ---- */

struct partition_term {
    struct transform transform;
    char *path; /* the column's dotted path, without quotes */
};

/* `{0}` has none. */
struct partition_terms {
    struct partition_term items[PARTITION_FIELDS_MAX];
    size_t count;
};

/* Reads `day(at), bucket(16, id), truncate(4, "unit name"), geo.country`; blank text has no terms.
 * ERROR_INVALID or ERROR_LIMIT name the place and the remedy, and leave `out` empty. */
bool partition_terms_parse(const char *text, struct partition_terms *out, struct error *err);
void partition_terms_free(struct partition_terms *terms);

/* ERROR_INVALID if the term's column has a type that the transform does not take, or lies under a
 * list or map. A column that does not exist passes: it may be inferred later. */
bool partition_term_check(const struct partition_term *term, const struct schema *schema,
                          struct error *err);
/* The same for every term. */
bool partition_terms_check(const struct partition_terms *terms, const struct schema *schema,
                           struct error *err);

/* ---- Specs: terms bound to columns ---- */

enum { PARTITION_NAME_BYTES = 128 };

struct partition_field {
    int32_t source_id;
    int32_t field_id; /* from 1000; 0 until metadata_set_default_spec */
    char name[PARTITION_NAME_BYTES];
    struct transform transform;
    struct type source_type;
    struct type type; /* of the partition's value */
};

/* A plain value, with nothing to free. */
struct partition_spec {
    int32_t id; /* PARTITION_SPEC_UNASSIGNED until metadata_set_default_spec */
    struct partition_field fields[PARTITION_FIELDS_MAX];
    size_t count;
};

/* Makes a field of each term whose column exists and passes partition_term_check, and leaves out
 * the others. Names are valid in Avro and differ from those of other columns. */
void partition_spec_bind(const struct partition_terms *terms, const struct schema *schema,
                         struct partition_spec *out);
/* Whether both have the same transforms of the same columns in the same order, and so the same
 * keys. Ids and names do not count. */
bool partition_spec_equivalent(const struct partition_spec *a, const struct partition_spec *b);
/* Whether it puts all rows in one partition: it has no fields, or only void ones. */
bool partition_spec_is_void(const struct partition_spec *spec);
/* Appends the spec as partition_terms_parse reads it. */
void partition_spec_format(const struct partition_spec *spec, const struct schema *schema,
                           struct buffer *out);

/* ---- Keys: a partition's values as bytes ----
 *
 * Under one spec, equal keys mean the same partition. With no fields the key is empty. Keys live
 * only in this process, and stay valid when a column is promoted. */

struct partitioner {
    const struct partition_spec *spec;
    const struct column *columns[PARTITION_FIELDS_MAX];
};

/* Valid while `spec` stays in place and until rows_free. The rows have all of the spec's columns.
 */
void partitioner_init(struct partitioner *partitioner, const struct partition_spec *spec,
                      const struct rows *rows);
/* Appends the key of one row. */
void partitioner_key(const struct partitioner *partitioner, uint32_t row, struct buffer *out);

/* Appends the key for a value of each field's `type`. */
void partition_key_make(const struct partition_spec *spec, const struct value *values,
                        struct buffer *out);
/* The reverse: fills `spec->count` values, which borrow from `key`. */
void partition_key_values(const struct partition_spec *spec, struct bytes key, struct value *out);
/* Appends the partition's folder, such as "at_day=2024-06-01/country=a%2Fb": no slash at either
 * end, and nothing for an empty key. Long values are cut, so partitions may share a folder. */
void partition_key_path(const struct partition_spec *spec, struct bytes key, struct buffer *out);
