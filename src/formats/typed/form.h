/* form.h: a writer's schema as a tree of columns, for Avro and Protobuf alike.
 *
 * Each form says how one value is encoded, and has a field in a schema of its own. That field takes
 * the name and type of the table's column wherever the value converts to it directly, so a form can
 * be aimed at the table's column or else at a scratch one. One thread at a time. */
#pragma once

#include "avro/schema.h"
#include "base/map.h"
#include "columns/rows.h"
#include "formats/shape.h"
#include "protobuf/descriptor.h"

enum {
    FORMS_MAX = 8192,     /* in one tree */
    FORM_REPEATS_MAX = 3, /* how often a type may stand on one path */
};

/* What the integer or the bytes of a primitive stand for. */
enum cast {
    CAST_BOOLEAN,
    CAST_REAL,
    CAST_INTEGER,
    CAST_DECIMAL, /* times 10^-scale */
    CAST_DAYS,
    CAST_TIME,      /* 10^-scale seconds since midnight */
    CAST_TIMESTAMP, /* 10^-scale seconds since 1970 */
    CAST_EPOCH,     /* a plain integer in a timestamp column */
    CAST_TEXT,
    CAST_BINARY,
    CAST_BINARY_TEXT, /* bytes in a string column */
    CAST_SPELLED,     /* text in a column of another type */
};

struct symbol {
    struct bytes name; /* has BUFFER_SLACK_BYTES after it */
    int32_t number;
};

struct form {
    uint8_t op; /* the format's own */
    enum cast cast;
    struct column *column; /* where it is aimed: NULL for the root, and if there is none */
    uint32_t slot_mask;    /* 0 for a top-level form that is aimed at scratch; else all ones */
    /* An integer from `low` to `high` goes into the column times `factor`. */
    int64_t low;
    int64_t high;
    int64_t factor;
    struct form **children; /* a struct's members, a list's element, a map's key and value */
    size_t child_count;
    size_t slot_bytes; /* as shred_slot_bytes */
    union {
        struct {
            const struct avro_schema *schema; /* with its union */
            const struct avro_schema *value;  /* without a union's null */
            int64_t null_branch;              /* -1 unless it is a union with a null */
            int64_t value_branch;             /* -1 unless it is a union with one other type */
            const char *default_json;
        } avro;
        struct {
            const struct protobuf_field *field;
            enum protobuf_type scalar; /* for a wrapper, that of its value */
            enum wire_type wire_type;
            uint64_t plain_tag; /* its usual tag; 0 if it is a group, or has a oneof or a default */
            bool has_map;       /* among its children */
            struct form **by_number; /* a message's children, for numbers below `number_count` */
            size_t number_count;
            struct form **fills; /* those that have a value even when they are left out */
            size_t fill_count;
            struct form **oneof; /* shared by a oneof's members: the one that was set last */
        } protobuf;
    };
    const struct symbol *symbols; /* of an enum, in order of number */
    size_t symbol_count;
    int scale;
    bool is_repeated;         /* inside a list or map */
    bool is_choice;           /* a struct with at most one member set: an Avro union */
    bool has_false_zone;      /* a time whose Z means nothing */
    bool is_json;             /* text that is JSON */
    struct field *field;      /* NULL for Avro's null */
    const struct field *twin; /* the shape's column, or NULL */
};

/* Which part of a record a schema is for. */
enum form_role {
    ROLE_ROW,
    ROLE_AS_WRITTEN, /* a row whose fields keep their own types, whatever their columns' */
    ROLE_KEY,
    ROLE_EVENT, /* Debezium's, with rows in "before" and "after" */
};

/* Fill the first five, and zero the rest. */
struct form_builder {
    struct shape *shape;
    enum form_role role;
    struct arena *arena;
    struct map *symbols; /* shared by the forms of one enum; the caller frees it */
    bool is_partial;     /* the table merges the columns that a record gives */

    struct schema *schema;
    struct map names;                        /* a parent's id and a folded name */
    const void *types[SCHEMA_DEPTH_MAX + 1]; /* the named types around the form in hand */
    size_t type_count;
    unsigned repeats;
    bool has_recursion;
    size_t form_count;
    bool is_bare; /* the root has one field that the schema does not name */
};

/* Makes the root's children. False past FORMS_MAX, or for a name that no column can have. */
typedef bool form_filler(struct form_builder *builder, struct form *root, const void *schema);

/* On success the caller frees `builder->schema`. ERROR_LIMIT. */
bool form_build(struct form_builder *builder, form_filler *fill, const void *schema,
                struct form **out, struct error *err);

/* ---- For fillers ---- */

void form_reserve(struct form_builder *builder, struct form *parent, size_t child_count);
/* Adds the next child, which has no field. NULL past FORMS_MAX. */
struct form *form_add_blank(struct form_builder *builder, struct form *parent);
/* The same, with a field whose type is yet to be set. NULL also if no column can have the name. */
struct form *form_add(struct form_builder *builder, struct form *parent, const char *name);
/* The table's column for a child of that name, or NULL. */
const struct field *form_find_twin(struct form_builder *builder, const struct form *parent,
                                   const char *name);

/* Makes it a primitive: of `type`, or of its twin's if that takes the values. */
void form_make_leaf(struct form_builder *builder, struct form *form, enum cast cast,
                    struct type type, int scale);
/* The same for a decimal. A precision of 0 says that each value has a scale of its own. */
void form_make_decimal(struct form_builder *builder, struct form *form, int precision, int scale);
/* Gives it its enum's symbols, if another form has had them; else room for `count`, to be filled.
 */
struct symbol *form_make_symbols(struct form_builder *builder, struct form *form, const void *type,
                                 size_t count);
struct symbol form_symbol(struct form_builder *builder, const char *name, int32_t number);

/* Makes it a struct, list or map, until form_leave. `named` tells one record type from another, and
 * may be NULL. False if it has been made a binary instead, to hold the value's encoding: past the
 * limits on depth, recursion or width, or because its twin is one. */
bool form_enter(struct form_builder *builder, struct form *form, enum type_id type,
                const void *named);
/* The same for a list or map that has no encoding apart from its message's. */
void form_enter_list(struct form_builder *builder, struct form *form, enum type_id type);
void form_leave(struct form_builder *builder);

/* ---- Aiming ---- */

/* Whether it and all below it have twins of their own types. With `allows_gaps` a twin may also be
 * missing. */
bool form_matches(const struct form *form, bool allows_gaps);
/* Aims it and all below it at the columns of their twins, or of their own fields. */
void form_aim(struct form *form, const struct rows *rows, bool at_twins);
