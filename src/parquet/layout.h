/* layout.h: an Iceberg schema as Parquet's, by the mapping in Iceberg's specification. */
#pragma once

#include "columns/schema.h"

struct leaf {
    const struct field *field;
    size_t path_depth;
    size_t path_start; /* of its names in `paths` */
    size_t path_bytes;
};

struct layout {
    struct buffer elements; /* each SchemaElement, in Thrift */
    size_t element_count;
    struct buffer paths; /* Thrift strings */
    struct leaf *leaves;
    size_t leaf_count;
};

void layout_init(struct layout *layout, const struct schema *schema);
void layout_free(struct layout *layout);
