/* format.h: the numbers of parquet.thrift, and how Iceberg's types are stored. */
#pragma once

#include "columns/schema.h"

enum physical_id {
    PHYSICAL_BOOLEAN = 0,
    PHYSICAL_INT32 = 1,
    PHYSICAL_INT64 = 2,
    PHYSICAL_FLOAT = 4,
    PHYSICAL_DOUBLE = 5,
    PHYSICAL_BYTE_ARRAY = 6,
    PHYSICAL_FIXED = 7,
};

enum encoding { ENCODING_PLAIN = 0, ENCODING_RLE = 3, ENCODING_RLE_DICTIONARY = 8 };

enum page_type { PAGE_DATA = 0, PAGE_DICTIONARY = 2 };

struct physical {
    enum physical_id id;
    uint32_t width; /* bytes for each value; 0 for a byte array, 1 for a boolean */
};

/* For a primitive type. */
struct physical physical_of(struct type type);
