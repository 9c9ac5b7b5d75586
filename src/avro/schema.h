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

struct avro_aliases {
    const char *const *names;
    size_t count;
};

/* A record's field, an enum's symbol (with no schema) or a union's branch (with no name). */
struct avro_member {
    const char *name;
    int32_t id; /* Iceberg's "field-id" attribute, or AVRO_NO_ID */
    const struct avro_schema *schema;
    struct avro_aliases aliases;
    const char *default_json; /* a field's default, as JSON text; or NULL */
};

struct avro_schema {
    enum avro_type type;
    const char *name;                /* the full name of a record, enum or fixed; otherwise NULL */
    const char *logical_type;        /* or NULL */
    size_t size;                     /* of a fixed */
    const struct avro_schema *items; /* an array's items or a map's values */
    const struct avro_member *members;
    size_t member_count;
    struct avro_aliases aliases; /* full names */
    const char *default_symbol;  /* of an enum; or NULL */
    const char *connect_name;    /* Kafka Connect's name for the type; or NULL */
    int precision;               /* of a decimal, Avro's or Connect's; 0 if it is not given */
    int scale;
};

/* `*out` lives in `arena`. ERROR_INVALID; ERROR_LIMIT for its depth, or the size of its names. */
bool avro_schema_parse(struct bytes json, struct arena *arena, const struct avro_schema **out,
                       struct error *err);
/* The same for the last of `count` texts, each of which may name the types of those before it. */
bool avro_schema_parse_all(const struct bytes *texts, size_t count, struct arena *arena,
                           const struct avro_schema **out, struct error *err);

/* As a schema spells it, such as "long". */
const char *avro_type_name(enum avro_type type);
