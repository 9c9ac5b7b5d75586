#include "sql/layout.h"

#include <stdlib.h>
#include <strings.h>

#include "iceberg/schema_json.h"
#include "sql/absent.h"

/* ---- Whether names are enough ---- */

static bool keeps_names(const struct field *old, const struct field *current)
{
    for (size_t i = 0; i < old->child_count; i++) {
        const struct field *child = old->children[i];
        const struct field *same = NULL;
        for (size_t j = 0; j < current->child_count && !same; j++) {
            /* Most often it is where it was. */
            const struct field *other = current->children[(i + j) % current->child_count];
            same = other->id == child->id ? other : NULL;
        }
        bool is_nested = old->parent != NULL;
        if (is_nested && (!same || strcmp(same->name, child->name) != 0))
            return false;
        if (is_nested && strchr(child->name, '.')) /* Files may hold it escaped. */
            return false;
        if (same && same->type.id != child->type.id && child->type.id != TYPE_INT)
            return false;
        if (same && !keeps_names(child, same))
            return false;
    }
    return true;
}

bool layout_is_stable(const struct metadata *metadata)
{
    const json_t *schemas = json_object_get(metadata_json(metadata), "schemas");
    size_t count = json_array_size(schemas);
    bool is_stable = true;
    for (size_t i = 0; is_stable && i < count; i++) {
        const json_t *json = json_array_get(schemas, i);
        struct schema *old = NULL;
        struct error ignored;
        /* Ids count from 0, so a higher one means that some schema has been removed. */
        is_stable = (size_t)json_integer_value(json_object_get(json, "schema-id")) < count &&
                    schema_from_json(json, &old, &ignored) &&
                    keeps_names(&old->root, &metadata_schema(metadata)->root);
        schema_free(old);
    }
    return is_stable;
}

/* The writer escapes some names, and the reader has columns of its own. */
static bool has_plain_name(const struct field *field)
{
    return *field->name && !strchr(field->name, '.') && strncmp(field->name, "__", 2) != 0 &&
           strncasecmp(field->name, "file", strlen("file")) != 0;
}

static bool always_was(const struct field *field, const struct field *old_root)
{
    for (size_t i = 0; i < old_root->child_count; i++) {
        const struct field *old = old_root->children[i];
        if (old->id == field->id
                ? strcmp(old->name, field->name) != 0 || !type_equal(old->type, field->type)
                : strcasecmp(old->name, field->name) == 0)
            return false;
    }
    return true;
}

bool layout_goes_by_name(const struct metadata *metadata, const struct source_column *columns,
                         size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(!type_is_nested(columns[i].field->type) && has_plain_name(columns[i].field));
    const json_t *schemas = json_object_get(metadata_json(metadata), "schemas");
    bool ok = count > 0;
    for (size_t i = 0; ok && i < json_array_size(schemas); i++) {
        struct schema *old = NULL;
        struct error ignored;
        ok = schema_from_json(json_array_get(schemas, i), &old, &ignored);
        for (size_t j = 0; ok && j < count; j++)
            ok = always_was(columns[j].field, &old->root);
        schema_free(old);
    }
    return ok;
}

/* ---- What a field can be read from ---- */

#define INTEGERS "|TINYINT|SMALLINT|INTEGER|BIGINT|UTINYINT|USMALLINT|UINTEGER|UBIGINT|"
#define ZONED_TIMESTAMP "|TIMESTAMP WITH TIME ZONE|"

static const struct spelling {
    enum type_id type;
    const char *stored_types;
    /* Unless these are NULL, the reader's own cast would go by the session's zone, escape bytes, or
     * round a filter's constant to the stored type. */
    const char *read_type;
    const char *before;
    const char *after;
} spellings[] = {
    {.type = TYPE_BOOLEAN, "|BOOLEAN|"},
    {.type = TYPE_INT, INTEGERS},
    {.type = TYPE_LONG, INTEGERS},
    {.type = TYPE_FLOAT, "|FLOAT|"},
    {.type = TYPE_DOUBLE, "|DOUBLE|"},
    {TYPE_DOUBLE, "|FLOAT|", "FLOAT", "(", ")::DOUBLE"},
    {.type = TYPE_DATE, "|DATE|"},
    {.type = TYPE_TIME, "|TIME|"},
    {TYPE_TIME, "|TIME_NS|", "TIME_NS", "(", ")::VARCHAR::TIME"},
    {TYPE_TIME, "|TIME WITH TIME ZONE|", "TIMETZ", "((", ")::TIME + INTERVAL 0 SECOND)"},
    {.type = TYPE_TIMESTAMP, "|TIMESTAMP|"},
    {TYPE_TIMESTAMP, "|DATE|", "DATE", "make_timestamp(epoch_us(", "))"},
    {TYPE_TIMESTAMP, "|TIMESTAMP_NS|", "TIMESTAMP_NS", "make_timestamp(epoch_us(", "))"},
    {TYPE_TIMESTAMP, ZONED_TIMESTAMP, "TIMESTAMPTZ", "make_timestamp(epoch_us(", "))"},
    {.type = TYPE_TIMESTAMPTZ, ZONED_TIMESTAMP},
    {TYPE_TIMESTAMPTZ, "|TIMESTAMP|", "TIMESTAMP", "make_timestamptz(epoch_us(", "))"},
    {TYPE_TIMESTAMPTZ, "|TIMESTAMP_NS|", "TIMESTAMP_NS", "make_timestamptz(epoch_us(", "))"},
    {.type = TYPE_STRING, "|VARCHAR|JSON|"},
    {TYPE_STRING, "|BLOB|", "BLOB", "decode(", ")"},
    {.type = TYPE_UUID, "|UUID|"},
    {TYPE_UUID, "|BLOB|", "BLOB", "hex(", ")::UUID"},
    {.type = TYPE_FIXED, "|BLOB|"},
    {.type = TYPE_BINARY, "|BLOB|"},
    {TYPE_BINARY, "|VARCHAR|JSON|", "VARCHAR", "encode(", ")"},
};

static bool is_among(const char *types, const char *type)
{
    size_t size = strlen(type);
    for (const char *at = types; size > 0 && (at = strstr(at, type)); at++)
        if (at[-1] == '|' && at[size] == '|')
            return true;
    return false;
}

/* NULL if the leaf is no spelling of the type. */
static const struct spelling *find_spelling(const struct stored *leaf, struct type type)
{
    static const struct spelling by_cast = {0};
    const char *scale = strncmp(leaf->type, "DECIMAL(", 8) == 0 ? strchr(leaf->type, ',') : NULL;
    if (scale && type.id == TYPE_DECIMAL && strtol(scale + 1, NULL, 10) == type.scale)
        return &by_cast;
    for (size_t i = 0; i < ARRAY_COUNT(spellings); i++)
        if (spellings[i].type == type.id && is_among(spellings[i].stored_types, leaf->type))
            return &spellings[i];
    return NULL;
}

/* A struct is readable whatever its members are: each answers for itself. */
static bool is_readable(const struct stored *stored, const struct field *field)
{
    if (stored->is_ambiguous)
        return false;
    switch (field->type.id) {
    case TYPE_STRUCT:
        return stored->kind == STORED_STRUCT;
    case TYPE_LIST:
        return stored->kind == STORED_LIST && is_readable(&stored->children[0], field->children[0]);
    case TYPE_MAP:
        return stored->kind == STORED_MAP &&
               is_readable(&stored->children[0], field->children[0]) &&
               is_readable(&stored->children[1], field->children[1]);
    default:
        return stored->kind == STORED_LEAF && find_spelling(stored, field->type);
    }
}

/* NULL if the struct lacks it. */
static const struct stored *find_member(const struct stored *parent, const struct field *field)
{
    for (size_t i = 0; i < parent->child_count; i++)
        if (parent->children[i].id == field->id)
            return &parent->children[i];
    return NULL;
}

static const struct stored *find_readable(const struct stored *parent, const struct field *field)
{
    const struct stored *member = find_member(parent, field);
    return member && is_readable(member, field) ? member : NULL;
}

/* Whether reading gives the field as it is. DuckDB can then take filters on it into the scan. */
static bool reads_as_is(const struct stored *stored, const struct field *field)
{
    if (stored->kind == STORED_LEAF)
        return !find_spelling(stored, field->type)->read_type;
    TRY(!stored->is_bare);
    for (size_t i = 0; i < field->child_count; i++) {
        const struct field *child = field->children[i];
        bool is_member = stored->kind == STORED_STRUCT;
        const struct stored *other =
            is_member ? find_readable(stored, child) : &stored->children[i];
        if (!other || (is_member && strcmp(other->name, child->name) != 0) ||
            !reads_as_is(other, child))
            return false;
    }
    return true;
}

/* ---- Types ---- */

static void format_name(const char *name, struct buffer *sql)
{
    duck_quote_name(sql, *name ? name : "(no name)"); /* SQL has no empty names */
}

void layout_format_name(const struct field *field, struct buffer *sql)
{
    format_name(field->name, sql);
}

/* The type to read a readable field as; with a NULL `stored`, its own. */
static void format_type(const struct stored *stored, const struct field *field, struct buffer *sql);

static void format_members(const struct stored *stored, const struct field *field,
                           struct buffer *sql)
{
    size_t start = sql->size;
    for (size_t i = 0; i < field->child_count; i++) {
        const struct field *child = field->children[i];
        const struct stored *member = stored ? find_readable(stored, child) : NULL;
        if (stored && !member)
            continue;
        buffer_text(sql, sql->size > start ? ", " : "");
        format_name(member ? member->name : child->name, sql);
        buffer_byte(sql, ' ');
        format_type(member, child, sql);
    }
    /* Even when all its fields are gone, one must be read to tell whether the struct is null. */
    if (sql->size == start) {
        format_name(stored ? stored->children[0].name : "", sql);
        buffer_text(sql, " VARCHAR");
    }
}

static void format_bare_member(const struct stored *stored, const struct field *field,
                               struct buffer *sql)
{
    for (size_t i = 0; i < field->child_count; i++) {
        if (find_readable(stored, field->children[i])) {
            format_type(stored->children, field->children[i], sql);
            return;
        }
    }
    buffer_text(sql, "VARCHAR");
}

static void format_type(const struct stored *stored, const struct field *field, struct buffer *sql)
{
    static const char *const names[] = {
        [TYPE_BOOLEAN] = "BOOLEAN",
        [TYPE_INT] = "INTEGER",
        [TYPE_LONG] = "BIGINT",
        [TYPE_FLOAT] = "FLOAT",
        [TYPE_DOUBLE] = "DOUBLE",
        [TYPE_DATE] = "DATE",
        [TYPE_TIME] = "TIME",
        [TYPE_TIMESTAMP] = "TIMESTAMP",
        [TYPE_TIMESTAMPTZ] = "TIMESTAMPTZ",
        [TYPE_STRING] = "VARCHAR",
        [TYPE_UUID] = "UUID",
        [TYPE_FIXED] = "BLOB",
        [TYPE_BINARY] = "BLOB",
    };
    switch (field->type.id) {
    case TYPE_DECIMAL:
        buffer_printf(sql, "DECIMAL(%d, %d)", field->type.precision, field->type.scale);
        break;
    case TYPE_STRUCT:
        if (stored && stored->is_bare) {
            format_bare_member(stored, field, sql);
            break;
        }
        buffer_text(sql, "STRUCT(");
        format_members(stored, field, sql);
        buffer_text(sql, ")");
        break;
    case TYPE_LIST:
        format_type(stored ? &stored->children[0] : NULL, field->children[0], sql);
        buffer_text(sql, "[]");
        break;
    case TYPE_MAP:
        buffer_text(sql, "MAP(");
        format_type(stored ? &stored->children[0] : NULL, field->children[0], sql);
        buffer_text(sql, ", ");
        format_type(stored ? &stored->children[1] : NULL, field->children[1], sql);
        buffer_text(sql, ")");
        break;
    default: {
        const char *other = stored ? find_spelling(stored, field->type)->read_type : NULL;
        buffer_text(sql, other ? other : names[field->type.id]);
    }
    }
}

void layout_format_type(const struct field *field, struct buffer *sql)
{
    format_type(NULL, field, sql);
}

/* ---- Reading ---- */

/* With its id, no column clashes with one of the reader's own, such as `filename`. */
static char *reader_name(const struct field *field)
{
    return mem_printf("%s#%d", field->name, field->id);
}

static void format_read_column(const struct layout *layout, const struct stored *stored,
                               const struct field *field, struct buffer *sql)
{
    struct buffer type = {0};
    char *name = reader_name(field);
    format_type(stored, field, &type);
    if (stored && !layout->group->has_ids)
        duck_quote_string(sql, stored->name);
    else
        buffer_integer(sql, field->id);
    buffer_text(sql, ": {name: ");
    duck_quote_string(sql, name);
    buffer_text(sql, ", type: ");
    duck_quote_string(sql, buffer_string(&type));
    buffer_text(sql, ", default_value: NULL}, ");
    free(name);
    buffer_free(&type);
}

void layout_format_reading(const struct layout *layout, const struct source_column *columns,
                           size_t count, struct buffer *sql)
{
    buffer_text(sql, "MAP {");
    size_t start = sql->size;
    for (size_t i = 0; i < count; i++) {
        const struct field *field = columns[i].field;
        const struct stored *stored =
            layout->group ? find_readable(&layout->group->root, field) : NULL;
        if (stored || !layout->group)
            format_read_column(layout, stored, field, sql);
    }
    if (sql->size == start)
        buffer_text(sql, "'#': {name: '#', type: 'BOOLEAN', default_value: NULL}");
    buffer_text(sql, "}");
}

/* ---- Expressions ---- */

static void format_refusal(const struct layout *layout, const struct stored *stored,
                           const struct field *field, struct buffer *sql)
{
    struct buffer text = {0};
    buffer_text(&text, "column \"");
    field_format_path(field, &text);
    buffer_text(&text, "\" (");
    field_format_type(field, &text);
    buffer_printf(&text, ") cannot be read from \"%s\", which ", layout->files[0]->uri);
    if (!stored)
        buffer_text(&text, "lacks it");
    else if (stored->is_ambiguous)
        buffer_text(&text, "has another whose name differs only in letter case");
    else
        buffer_printf(&text, "holds it as %s",
                      stored->kind == STORED_LEAF ? stored->type : "another type");
    buffer_text(sql, "error(");
    duck_quote_string(sql, buffer_string(&text));
    buffer_text(sql, ")::");
    layout_format_type(field, sql);
    buffer_free(&text);
}

static void convert(const struct layout *layout, const struct stored *stored,
                    const struct field *field, const char *value, struct buffer *sql);

/* `stored` may be NULL or unreadable. */
static void convert_member(const struct layout *layout, const struct stored *stored,
                           const struct field *field, const char *value, struct buffer *sql)
{
    if (stored && is_readable(stored, field))
        convert(layout, stored, field, value, sql);
    else if (stored || layout->lacks_nothing)
        format_refusal(layout, stored, field, sql);
    else
        absent_format(field, layout->defaults, layout->files, layout->file_count, sql);
}

/* Also serves for a map's entry, whose members are always "key" and "value". */
static void convert_members(const struct layout *layout, const struct stored *stored,
                            const struct field *field, const char *value, struct buffer *sql)
{
    bool is_entry = field->type.id == TYPE_MAP;
    struct buffer part = {0};
    buffer_text(sql, "struct_pack(");
    for (size_t i = 0; i < field->child_count; i++) {
        const struct field *child = field->children[i];
        const struct stored *member = is_entry ? &stored->children[i] : find_member(stored, child);
        buffer_text(sql, i ? ", " : "");
        layout_format_name(child, sql);
        buffer_text(sql, " := ");
        part.size = 0;
        buffer_printf(&part, "(%s).", value);
        format_name(member && !is_entry ? member->name : child->name, &part);
        convert_member(layout, member, child, stored->is_bare ? value : buffer_string(&part), sql);
    }
    buffer_text(sql, ")");
    buffer_free(&part);
}

/* Makes `value`, of the type that the field is read as, into the field's own. */
static void convert(const struct layout *layout, const struct stored *stored,
                    const struct field *field, const char *value, struct buffer *sql)
{
    char *item = mem_printf("item%d", field->id);
    if (reads_as_is(stored, field)) {
        buffer_text(sql, value);
    } else if (stored->kind == STORED_LEAF) {
        const struct spelling *spelling = find_spelling(stored, field->type);
        buffer_printf(sql, "%s%s%s", spelling->before, value, spelling->after);
    } else if (stored->kind == STORED_STRUCT) {
        buffer_printf(sql, "CASE WHEN %s IS NOT NULL THEN ", value);
        convert_members(layout, stored, field, value, sql);
        buffer_text(sql, " END");
    } else if (stored->kind == STORED_LIST) {
        buffer_printf(sql, "list_transform(%s, lambda %s: ", value, item);
        convert(layout, &stored->children[0], field->children[0], item, sql);
        buffer_text(sql, ")");
    } else {
        buffer_printf(sql, "map_from_entries(list_transform(map_entries(%s), lambda %s: ", value,
                      item);
        convert_members(layout, stored, field, item, sql);
        buffer_text(sql, "))");
    }
    free(item);
}

void layout_format_column(const struct layout *layout, const struct field *field,
                          struct buffer *sql)
{
    if (layout->by_name) {
        buffer_text(sql, LAYOUT_ALIAS ".");
        layout_format_name(field, sql);
        buffer_text(sql, "::");
        layout_format_type(field, sql);
        return;
    }
    struct buffer value = {0};
    char *name = reader_name(field);
    duck_quote_name(layout->group ? &value : sql, name);
    if (layout->group)
        convert_member(layout, find_member(&layout->group->root, field), field,
                       buffer_string(&value), sql);
    free(name);
    buffer_free(&value);
}
