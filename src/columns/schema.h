/* schema.h: Iceberg's types, and the tree of fields that makes a table's columns.
 * A schema belongs to one thread while it changes; any number may share one that does not. */
#pragma once

#include "base/buffer.h"

enum type_id {
    TYPE_BOOLEAN,
    TYPE_INT,
    TYPE_LONG,
    TYPE_FLOAT,
    TYPE_DOUBLE,
    TYPE_DECIMAL,
    TYPE_DATE,        /* days since 1970 */
    TYPE_TIME,        /* microseconds since midnight */
    TYPE_TIMESTAMP,   /* microseconds since 1970 on a wall clock */
    TYPE_TIMESTAMPTZ, /* microseconds since 1970 in UTC */
    TYPE_STRING,
    TYPE_UUID,
    TYPE_FIXED,
    TYPE_BINARY,
    TYPE_STRUCT,
    TYPE_LIST, /* one child, "element" */
    TYPE_MAP,  /* two children, "key" (required) and "value" */
};

enum {
    SCHEMA_COLUMNS_MAX = 1000, /* primitive fields, tarn's own aside */
    SCHEMA_DEPTH_MAX = 32,     /* a top-level column has depth 1 */
    /* For columns that records declare. They leave room for a changelog, which holds a full table
     * twice over, one level down. */
    SCHEMA_WIDE_COLUMNS_MAX = 2048,
    SCHEMA_WIDE_DEPTH_MAX = SCHEMA_DEPTH_MAX + 1,
    SCHEMA_NAME_BYTES_MAX = 1024,
    DECIMAL_PRECISION_MAX = 38,
    FIXED_BYTES_MAX = 4096,
};

/* The columns that tarn adds to a table with its first record. */
#define COLUMN_KAFKA "_kafka"
#define COLUMN_RAW "_raw"
#define COLUMN_RESCUED "_rescued"

/* What may stand between the words of a type or a column list. */
#define TYPE_SPACES " \t\r\n"

/* Format 3's lineage: in a data file's schema, never in its table's. */
#define COLUMN_ROW_ID "_row_id"
#define COLUMN_LAST_UPDATED "_last_updated_sequence_number"
enum { FIELD_ID_ROW_ID = 2147483540 };

struct type {
    enum type_id id;
    uint8_t precision; /* decimal */
    uint8_t scale;     /* decimal */
    uint32_t length;   /* fixed */
};

/* Owns its name, doc and children. A field keeps its address while its siblings come and go. */
struct field {
    int32_t id;
    char *name;
    char *doc; /* or NULL */
    struct type type;
    bool required;
    bool is_key;          /* one of Iceberg's identifier fields */
    struct field *parent; /* NULL for the root */
    struct field **children;
    size_t child_count;
};

struct schema {
    struct field root;     /* a required struct with id 0 and an empty name */
    int32_t last_field_id; /* the highest that the table has ever used */
};

static inline bool type_is_nested(struct type type)
{
    return type.id >= TYPE_STRUCT;
}

static inline bool type_can_be_key(struct type type)
{
    return !type_is_nested(type) && type.id != TYPE_FLOAT && type.id != TYPE_DOUBLE;
}

bool type_equal(struct type a, struct type b);
/* Whether a column can take the other type with no change to its files. */
bool type_promotes(struct type from, struct type to);
/* Reads a primitive type by Iceberg's name, such as "long", "decimal(12, 2)" or "fixed[16]", or
 * by SQL's, such as "BIGINT" or "varchar(20)". ERROR_INVALID suggests the nearest name. */
bool type_parse(const char *text, struct type *out, struct error *err);
/* Appends Iceberg's name for a primitive type; "struct", "list" or "map" for the others. */
void type_format(struct type type, struct buffer *out);

struct schema *schema_new(void);
struct schema *schema_copy(const struct schema *schema);
void schema_free(struct schema *schema); /* takes NULL */
/* Whether ids, names, types, order, requiredness and the key are all the same. */
bool schema_equal(const struct schema *a, const struct schema *b);

/* Puts a new optional field, with the next id and no children, at `index` among its siblings. */
struct field *schema_add(struct schema *schema, struct field *parent, size_t index,
                         struct bytes name, struct type type);
/* The same for a copy of `source` and all below it, with new ids. */
struct field *schema_add_copy(struct schema *schema, struct field *parent, size_t index,
                              const struct field *source);
/* Takes a field out of its parent and frees it. */
void schema_remove(struct field *field);

/* These give NULL when there is none. Names match exactly first, then whatever their case. */
struct field *schema_find_id(const struct schema *schema, int32_t id);
struct field *schema_find_path(const struct schema *schema, const char *dotted_path);
struct field *field_find_child(const struct field *parent, struct bytes name);

/* Appends the name with its letter case folded, Unicode's way: equal results mean one column. */
void name_fold(struct bytes name, struct buffer *out);
/* Whether a folded dotted path is among tarn's own columns, or format 3's. */
bool name_is_own(struct bytes folded_path);
bool name_is_lineage(struct bytes folded_path);

/* Appends the dotted path, as Iceberg spells it: "a.b", "tags.element". */
void field_format_path(const struct field *field, struct buffer *out);
/* Appends the whole type, as schema_parse reads it: "list<struct<x: long>>". */
void field_format_type(const struct field *field, struct buffer *out);
/* Primitive fields at or below `field`. */
size_t field_count_leaves(const struct field *field);

/* Reads a column list: `id long, "unit price" decimal(12,2), tags list<string>,
 * geo struct<lat: double, lon double>, props map<string, long>`. All are optional, map keys aside.
 * ERROR_INVALID names the place and the remedy, also for tarn's own column names and for names or
 * dotted paths that clash; ERROR_LIMIT is for the limits above. */
bool schema_parse(const char *text, struct schema **out, struct error *err);
/* The same, with the wide limits. */
bool schema_parse_wide(const char *text, struct schema **out, struct error *err);
/* Appends the list that schema_parse reads. */
void schema_format(const struct schema *schema, struct buffer *out);
