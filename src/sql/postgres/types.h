/* types.h: the types of PostgreSQL's that tarn speaks, and which of its own each stands for. */
#pragma once

#include "columns/schema.h"

/* PostgreSQL counts from the year 2000. */
#define PG_EPOCH_DAYS 10957
#define PG_EPOCH_US (PG_EPOCH_DAYS * 86400000000LL)

enum pg_kind {
    PG_TEXT,
    PG_BOOL,
    PG_INTEGER,
    PG_FLOAT,
    PG_NUMERIC,
    PG_BYTEA,
    PG_DATE,
    PG_TIME,
    PG_TIMESTAMP,
    PG_TIMESTAMPTZ,
    PG_INTERVAL,
    PG_UUID,
    PG_JSON,
    PG_JSONB,
};

struct pg_type {
    const char *name;     /* "int8" */
    const char *sql_name; /* "bigint" */
    const char *duck;     /* what holds it in DuckDB */
    uint32_t oid;
    uint32_t array_oid;
    enum pg_kind kind;
    int16_t size; /* in binary, or -1 */
    char category;
};

extern const struct pg_type pg_types[];
extern const size_t pg_type_count;

/* A type, or an array of it. */
struct pg_typing {
    const struct pg_type *type; /* NULL for one that is unknown */
    int32_t modifier;           /* a numeric's precision and scale, or -1 */
    bool is_array;
};

struct pg_typing pg_typing_of_oid(uint32_t oid);
/* By the name at the start of `text`, such as "int8[]". */
struct pg_typing pg_typing_of_cast(const char *text);
/* By DuckDB's name, as shape_type gives it. What nests more than one list of scalars is JSON. */
struct pg_typing pg_typing_of_duck(const char *name);
struct pg_typing pg_typing_of_field(const struct field *field);

static inline uint32_t pg_typing_oid(struct pg_typing typing)
{
    return typing.is_array ? typing.type->array_oid : typing.type->oid;
}
