/* stats.h: what a file knows of each primitive column. Parquet makes these; manifests keep them. */
#pragma once

#include "base/bytes.h"

struct column_stats {
    int32_t field_id;
    /* Each is -1 when unknown or, for NaNs, when the type has none. */
    int64_t size_bytes;
    int64_t value_count; /* nulls and NaNs included */
    int64_t null_count;
    int64_t nan_count;
    /* As value_serialize writes them, with long ones already cut as Iceberg allows.
     * `data` is NULL where there is no bound. */
    struct bytes lower;
    struct bytes upper;
};
