#include "table/alter_columns.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/nearest.h"

static bool is_own(const struct field *field)
{
    while (field->parent->parent)
        field = field->parent;
    return name_is_own(bytes_of(field->name));
}

static void offer_paths(const struct field *parent, struct nearest *nearest, struct arena *arena)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        struct buffer path = {0};
        field_format_path(parent->children[i], &path);
        nearest_offer(nearest, arena_strdup(arena, buffer_string(&path)));
        buffer_free(&path);
        offer_paths(parent->children[i], nearest, arena);
    }
}

bool alter_find_column(const struct schema *schema, const char *path, struct field **out,
                       struct error *err)
{
    *out = schema_find_path(schema, path);
    if (*out && !is_own(*out))
        return true;
    if (*out) {
        error_format(err, ERROR_INVALID, "column \"%.200s\" is tarn's own", path);
        return error_hint(err, "Only the columns of the records can be changed.");
    }
    struct arena arena = {0};
    struct nearest nearest = {.typed = path};
    offer_paths(&schema->root, &nearest, &arena);
    error_format(err, ERROR_INVALID, "there is no column \"%.200s\"", path);
    if (nearest_is_close(&nearest))
        error_format_hint(err, "Did you mean \"%.200s\"?", nearest.best);
    else
        error_format_hint(err, "tarn describe lists the columns. Write a nested one as geo.lat, or "
                               "in a list as items.element.price.");
    arena_free(&arena);
    return false;
}

static bool find_member(const struct schema *schema, const char *path, struct field **out,
                        struct error *err)
{
    TRY(alter_find_column(schema, path, out, err));
    if ((*out)->parent->type.id == TYPE_STRUCT)
        return true;
    error_format(err, ERROR_INVALID, "\"%.200s\" is a fixed part of a list or map", path);
    return error_hint(err, "Name the list or map itself.");
}

bool alter_drop_columns(struct schema *schema, const json_t *paths, struct error *err)
{
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        struct field *field;
        TRY(find_member(schema, path, &field, err));
        if (field->parent->parent && field->parent->child_count == 1) {
            error_format(err, ERROR_INVALID, "\"%.200s\" is the only field of its struct", path);
            return error_hint(err, "Drop the whole struct.");
        }
        schema_remove(field);
    }
    return true;
}

/* The new name of "geo.lat" may be given as "latitude" or as "geo.latitude". */
static bool read_new_name(const struct field *field, const char *given, const char **out,
                          struct error *err)
{
    struct buffer prefix = {0};
    if (field->parent->parent) {
        field_format_path(field->parent, &prefix);
        buffer_byte(&prefix, '.');
    }
    *out = given + (strncmp(given, buffer_string(&prefix), prefix.size) == 0 ? prefix.size : 0);
    buffer_free(&prefix);
    if (**out && !strchr(*out, '.') && strlen(*out) <= SCHEMA_NAME_BYTES_MAX)
        return true;
    error_format(err, ERROR_INVALID, "\"%.200s\" cannot be a column's new name", given);
    return error_hint(err,
                      "Give a name of 1 to %d bytes with no dot: a column stays in its struct.",
                      SCHEMA_NAME_BYTES_MAX);
}

static bool check_name_is_free(struct field *field, struct error *err)
{
    char *name = field->name;
    field->name = "";
    const struct field *other = field_find_child(field->parent, bytes_of(name));
    field->name = name;
    if (!other)
        return true;
    error_format(err, ERROR_INVALID, "there is already a column \"%.200s\"", other->name);
    return error_hint(err,
                      "Choose another name, or drop or rename that column in the same change.");
}

bool alter_rename_columns(struct schema *schema, const json_t *names, struct error *err)
{
    struct renaming {
        struct field *field;
        const char *name;
    } *renamings = mem_zalloc(json_object_size(names), sizeof *renamings);
    size_t count = 0;
    bool ok = true;
    const char *path;
    json_t *name;
    json_object_foreach((json_t *)names, path, name) {
        struct renaming *next = &renamings[count++];
        ok = ok && find_member(schema, path, &next->field, err) &&
             read_new_name(next->field, json_string_value(name), &next->name, err);
    }
    for (size_t i = 0; ok && i < count; i++) {
        free(renamings[i].field->name);
        renamings[i].field->name = mem_strdup(renamings[i].name);
    }
    for (size_t i = 0; ok && i < count; i++)
        ok = check_name_is_free(renamings[i].field, err);
    free(renamings);
    return ok;
}

/* ---- tarn.columns ---- */

static struct schema *parse_declared(const char *text)
{
    struct schema *declared = NULL;
    struct error blank;
    return text && schema_parse(text, &declared, &blank) ? declared : schema_new();
}

/* The declaration of a struct, list or map of the table; added, without its children, if need be.
 */
static struct field *declare_parent(struct schema *declared, const struct field *field)
{
    if (!field->parent)
        return &declared->root;
    struct field *parent = declare_parent(declared, field->parent);
    struct field *twin = field_find_child(parent, bytes_of(field->name));
    if (twin)
        return twin;
    twin = schema_add(declared, parent, parent->child_count, bytes_of(field->name), field->type);
    if (field->type.id == TYPE_MAP)
        schema_add_copy(declared, twin, 0, field->children[0]);
    return twin;
}

static size_t index_of(const struct field *field)
{
    size_t index = 0;
    while (field->parent->children[index] != field)
        index++;
    return index;
}

/* Puts a copy of `source` in the place of its namesake under `parent`, or else last. */
static struct field *put_copy(struct schema *schema, struct field *parent,
                              const struct field *source)
{
    struct field *old = field_find_child(parent, bytes_of(source->name));
    struct field *copy =
        schema_add_copy(schema, parent, old ? index_of(old) : parent->child_count, source);
    if (old)
        schema_remove(old);
    return copy;
}

void alter_declare_column(json_t *explicit, const struct field *field)
{
    struct schema *declared =
        parse_declared(json_string_value(json_object_get(explicit, "tarn.columns")));
    struct buffer was = {0};
    struct buffer is = {0};
    schema_format(declared, &was);
    put_copy(declared, declare_parent(declared, field->parent), field);
    schema_format(declared, &is);
    if (!bytes_equal(buffer_bytes(&was), buffer_bytes(&is)))
        json_object_set_new(explicit, "tarn.columns", json_string(buffer_string(&is)));
    buffer_free(&was);
    buffer_free(&is);
    schema_free(declared);
}

/* Finds the struct that a new column's path leads into, and leaves the column its last name. */
static bool find_home(const struct schema *schema, struct field *column, const struct field **out,
                      struct error *err)
{
    char *dot = strrchr(column->name, '.');
    *out = &schema->root;
    if (!dot)
        return true;
    *dot = '\0';
    struct field *home;
    TRY(alter_find_column(schema, column->name, &home, err));
    if (home->type.id != TYPE_STRUCT) {
        error_format(err, ERROR_INVALID, "column \"%.200s\" is not a struct", column->name);
        return error_hint(err, "Write a field of a list's structs as items.element.price.");
    }
    memmove(column->name, dot + 1, strlen(dot + 1) + 1);
    *out = home;
    return true;
}

bool alter_declare_paths(const struct schema *schema, const char *declared, const char *list,
                         struct buffer *out, struct error *err)
{
    struct schema *added = NULL;
    TRY(schema_parse(list, &added, err));
    struct schema *all = parse_declared(declared);
    bool ok = true;
    for (size_t i = 0; ok && i < added->root.child_count; i++) {
        const struct field *home;
        ok = find_home(schema, added->root.children[i], &home, err);
        if (ok)
            put_copy(all, declare_parent(all, home), added->root.children[i]);
    }
    schema_format(all, out);
    schema_free(all);
    schema_free(added);
    return ok;
}

/* ---- Types ---- */

static bool is_promotion(const struct field *from, const struct field *to)
{
    struct type a = from->type;
    struct type b = to->type;
    if (type_promotes(a, b))
        return true;
    TRY(type_equal(a, b) && from->child_count == to->child_count);
    TRY(a.id != TYPE_MAP || type_equal(from->children[0]->type, to->children[0]->type));
    for (size_t i = 0; i < from->child_count; i++)
        TRY(strcmp(from->children[i]->name, to->children[i]->name) == 0 &&
            is_promotion(from->children[i], to->children[i]));
    return true;
}

static void promote(struct field *field, const struct field *to)
{
    field->type = to->type;
    for (size_t i = 0; i < field->child_count; i++)
        promote(field->children[i], to->children[i]);
}

/* Gives a schema whose only column has the type. */
static bool parse_type(const char *path, const char *type, struct schema **out, struct error *err)
{
    char *text = mem_printf("column %s", type);
    bool ok = schema_parse(text, out, err);
    free(text);
    if (ok && (*out)->root.child_count > 1) {
        schema_free(*out);
        error_format(err, ERROR_INVALID, "\"%.100s\" is more than a type", type);
        ok = error_hint(err, "Give one type, such as double, decimal(12, 2) or list<string>.");
    }
    return ok || error_wrap(err, "the type for \"%.200s\"", path);
}

static bool retype(struct schema *schema, const char *path, const char *type, bool may_replace,
                   const struct field **out, struct error *err)
{
    struct field *field;
    struct schema *typed;
    TRY(alter_find_column(schema, path, &field, err));
    if (field->parent->type.id == TYPE_MAP && index_of(field) == 0) {
        error_format(err, ERROR_INVALID, "\"%.200s\" is a map's key", path);
        return error_hint(err, "Retype the whole map, as in map<long, string>.");
    }
    TRY(parse_type(path, type, &typed, err));
    struct field *wanted = typed->root.children[0];
    *out = NULL;
    if (is_promotion(field, wanted)) {
        promote(field, wanted);
        *out = field;
    } else if (may_replace) {
        free(wanted->name);
        wanted->name = mem_strdup(field->name);
        wanted->required = field->required;
        wanted->doc = field->doc ? mem_strdup(field->doc) : NULL;
        *out = put_copy(schema, field->parent, wanted);
    }
    schema_free(typed);
    return true;
}

static bool check_apart(const struct schema *schema, const json_t *types, struct error *err)
{
    bool *is_named = mem_zalloc((size_t)schema->last_field_id + 1, sizeof *is_named);
    const char *twice = NULL;
    const char *path;
    json_t *type;
    for (int pass = 0; pass < 2; pass++) {
        json_object_foreach((json_t *)types, path, type) {
            const struct field *field = schema_find_path(schema, path);
            for (const struct field *at = field && pass ? field->parent : field; at;
                 at = at->parent)
                twice = is_named[at->id] ? path : twice;
            if (field)
                is_named[field->id] = true;
        }
    }
    free(is_named);
    if (!twice)
        return true;
    error_format(err, ERROR_INVALID, "column \"%.200s\" is given two types", twice);
    return error_hint(err, "Retype a struct, list or map, or what is in it, but not both.");
}

bool alter_retype_columns(struct schema *schema, const json_t *types, bool may_replace,
                          const struct field **fields, struct error *err)
{
    TRY(check_apart(schema, types, err));
    const char *path;
    json_t *type;
    json_object_foreach((json_t *)types, path, type)
        TRY(retype(schema, path, json_string_value(type), may_replace, fields++, err));
    return true;
}

/* ---- Rules ---- */

typedef bool column_parser(const char *text, struct schema **out, struct error *err);

/* The parser of column lists knows them all. */
static bool keeps_rules(const struct schema *schema, column_parser *parse, struct error *err)
{
    struct schema *users = schema_copy(schema);
    for (size_t i = users->root.child_count; i-- > 0;)
        if (is_own(users->root.children[i]))
            schema_remove(users->root.children[i]);
    struct buffer text = {0};
    struct schema *parsed = NULL;
    schema_format(users, &text);
    bool ok = text.size == 0 || parse(buffer_string(&text), &parsed, err);
    schema_free(parsed);
    buffer_free(&text);
    schema_free(users);
    return ok;
}

bool alter_check_columns(const struct schema *before, const struct schema *after,
                         int64_t format_version, struct error *err)
{
    if (format_version >= 3 && (field_find_child(&after->root, bytes_of(COLUMN_ROW_ID)) ||
                                field_find_child(&after->root, bytes_of(COLUMN_LAST_UPDATED)))) {
        error_format(err, ERROR_INVALID,
                     "format 3 keeps the names " COLUMN_ROW_ID " and " COLUMN_LAST_UPDATED);
        return error_hint(err, "Choose another name.");
    }
    if (keeps_rules(before, schema_parse, err))
        return keeps_rules(after, schema_parse, err);
    return !keeps_rules(before, schema_parse_wide, err) ||
           keeps_rules(after, schema_parse_wide, err);
}
