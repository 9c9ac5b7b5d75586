/* manifest_schema.h: the Avro schemas of manifests and manifest lists in formats 2 and 3.
 * Private to this folder. */
#pragma once

#include "iceberg/partition.h"

/* The format's field ids. In a map from column ids, each key's id is followed by its value's. */
enum {
    ID_STATUS = 0,
    ID_SNAPSHOT = 1,
    ID_DATA_FILE = 2,
    ID_SEQUENCE = 3,
    ID_FILE_SEQUENCE = 4,

    ID_FILE_PATH = 100,
    ID_FILE_FORMAT = 101,
    ID_PARTITION = 102,
    ID_RECORD_COUNT = 103,
    ID_FILE_SIZE = 104,
    ID_COLUMN_SIZES = 108,
    ID_VALUE_COUNTS = 109,
    ID_NULL_COUNTS = 110,
    ID_COLUMN_SIZES_KEY = 117,
    ID_VALUE_COUNTS_KEY = 119,
    ID_NULL_COUNTS_KEY = 121,
    ID_LOWER_BOUNDS = 125,
    ID_LOWER_BOUNDS_KEY = 126,
    ID_UPPER_BOUNDS = 128,
    ID_UPPER_BOUNDS_KEY = 129,
    ID_FILE_KEY = 131,
    ID_SPLIT_OFFSETS = 132,
    ID_SPLIT_OFFSET = 133,
    ID_CONTENT = 134,
    ID_EQUALITY_IDS = 135,
    ID_EQUALITY_ID = 136,
    ID_NAN_COUNTS = 137,
    ID_NAN_COUNTS_KEY = 138,
    ID_SORT_ORDER = 140,
    ID_FIRST_ROW_ID = 142,
    ID_REFERENCED_FILE = 143,
    ID_CONTENT_OFFSET = 144,
    ID_CONTENT_SIZE = 145,

    ID_MANIFEST_PATH = 500,
    ID_MANIFEST_SIZE = 501,
    ID_MANIFEST_SPEC = 502,
    ID_MANIFEST_SNAPSHOT = 503,
    ID_ADDED_FILES = 504,
    ID_EXISTING_FILES = 505,
    ID_DELETED_FILES = 506,
    ID_SUMMARIES = 507,
    ID_SUMMARY = 508,
    ID_CONTAINS_NULL = 509,
    ID_SUMMARY_LOWER = 510,
    ID_SUMMARY_UPPER = 511,
    ID_ADDED_ROWS = 512,
    ID_EXISTING_ROWS = 513,
    ID_DELETED_ROWS = 514,
    ID_MANIFEST_SEQUENCE = 515,
    ID_MANIFEST_MIN_SEQUENCE = 516,
    ID_MANIFEST_CONTENT = 517,
    ID_CONTAINS_NAN = 518,
    ID_MANIFEST_KEY = 519,
    ID_MANIFEST_FIRST_ROW_ID = 520,
};

/* One of a data file's maps from column id to a member of its column_stats. */
struct stats_map {
    const char *name;
    int32_t id;
    int32_t key_id;
    bool holds_bounds; /* the member is a `struct bytes`, not an int64_t */
    size_t offset;
};

/* In the order in which they are written. */
enum { STATS_MAP_COUNT = 6 };
extern const struct stats_map stats_maps[STATS_MAP_COUNT];

/* These append JSON. */
void manifest_schema_format(const struct partition_spec *spec, int format_version,
                            struct buffer *out);
void manifest_list_schema_format(int format_version, struct buffer *out);
