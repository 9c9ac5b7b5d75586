/* schema.h: an Avro schema, parsed at run time. Any number of threads may share one. */
#pragma once

#include "base/arena.h"

enum avro_type {
    AVRO_NULL,
    AVRO_BOOLEAN,
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_RECORD,
    AVRO_ENUM,
    AVRO_ARRAY,
    AVRO_MAP,
    AVRO_FIXED,
    AVRO_UNION,
};

enum {
    AVRO_DEPTH_MAX = 64, /* of a schema, and of a value, since a schema may refer to itself */
    AVRO_NO_ID = -1,
};

/* A record's field, an enum's symbol (with no schema) or a union's branch (with no name). */
struct avro_member {
    const char *name;
    int32_t id; /* Iceberg's "field-id" attribute, or AVRO_NO_ID */
    const struct avro_schema *schema;
};

struct avro_schema {
    enum avro_type type;
    const char *name;                /* the full name of a record, enum or fixed; otherwise NULL */
    const char *logical_type;        /* or NULL */
    size_t size;                     /* of a fixed */
    const struct avro_schema *items; /* an array's items or a map's values */
    const struct avro_member *members;
    size_t member_count;
};

/* `*out` lives in `arena`. ERROR_INVALID; ERROR_LIMIT past AVRO_DEPTH_MAX. */
bool avro_schema_parse(struct bytes json, struct arena *arena, const struct avro_schema **out,
                       struct error *err);
