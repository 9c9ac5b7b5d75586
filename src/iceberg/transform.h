/* transform.h: Iceberg's functions from a column's value to a partition's. Any thread. */
#pragma once

#include "columns/value.h"

enum transform_id {
    TRANSFORM_IDENTITY,
    TRANSFORM_BUCKET,
    TRANSFORM_TRUNCATE,
    TRANSFORM_YEAR,
    TRANSFORM_MONTH,
    TRANSFORM_DAY,
    TRANSFORM_HOUR,
    TRANSFORM_VOID,
};

struct transform {
    enum transform_id id;
    int32_t parameter; /* bucket's count or truncate's width, at least 1; otherwise 0 */
};

static inline bool transform_equal(struct transform a, struct transform b)
{
    return a.id == b.id && a.parameter == b.parameter;
}

/* "bucket" and the like, and the reverse in any letter case. */
const char *transform_name(enum transform_id id);
bool transform_find(struct bytes name, enum transform_id *out);
bool transform_has_parameter(enum transform_id id);

/* Reads and appends the spelling in metadata: "day", "bucket[16]". */
bool transform_parse(const char *text, struct transform *out, struct error *err);
void transform_format(struct transform transform, struct buffer *out);

bool transform_accepts(struct transform transform, struct type source);
/* The accepted types in words, for messages. */
const char *transform_accepted_types(struct transform transform);
/* Date for day; int for bucket, year, month and hour; otherwise the source's. */
struct type transform_result_type(struct transform transform, struct type source);

/* `source` must be accepted. Null stays null. Bytes in the result borrow from `value`. As in Java,
 * truncate wraps around within one width of the lowest int or long. */
struct value transform_apply(struct transform transform, struct type source, struct value value);

/* The same, faster, for any transform but void and a source whose values are in `integer`. */
int64_t transform_integer(struct transform transform, enum type_id source, int64_t value);

/* The hash that bucket reduces. */
int32_t transform_hash(struct type source, struct value value);
