#include "catalog/renames.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/column_notes.h"
#include "catalog/settings.h"

enum role {
    ROLE_OPTIONAL, /* a dropped column leaves the list */
    ROLE_NEEDED,
    ROLE_INDEXED, /* needed under its id, by which the key index and tombstones know it */
};

/* A setting that is a list with commas, each of whose items names one column. */
struct list_setting {
    const char *name;
    enum role role;
    bool has_paths; /* its columns may be nested, and inside a call such as day(at) */
};

static const struct list_setting list_settings[] = {
    {"tarn.key", ROLE_INDEXED, false},        {"tarn.sequence", ROLE_INDEXED, false},
    {"tarn.aggregate", ROLE_OPTIONAL, false}, {"tarn.partition-by", ROLE_NEEDED, true},
    {"tarn.sort-by", ROLE_NEEDED, true},      {"tarn.event-time", ROLE_NEEDED, true},
};

/* A column's dotted path follows each of these in the name of one of Iceberg's properties. */
static const char *const column_properties[] = {
    "write.parquet.bloom-filter-enabled.column.",
    "write.parquet.bloom-filter-fpp.column.",
    "write.parquet.bloom-filter-ndv.column.",
    "write.metadata.metrics.column.",
};

struct following {
    const struct schema *before;
    const struct schema *after;
    json_t *out;
    struct error *err;
    struct buffer path;
    struct buffer text;
};

const struct field *renames_successor(const struct field *field, const struct schema *before,
                                      const struct schema *after)
{
    if (!field->parent)
        return &after->root;
    const struct field *parent = renames_successor(field->parent, before, after);
    for (size_t i = 0; parent && i < parent->child_count; i++)
        if (parent->children[i]->id == field->id)
            return parent->children[i];
    const struct field *twin = parent ? field_find_child(parent, bytes_of(field->name)) : NULL;
    return twin && !schema_find_id(before, twin->id) ? twin : NULL;
}

static const struct field *successor(const struct following *following, const struct field *field)
{
    return renames_successor(field, following->before, following->after);
}

static bool has_same_path(const struct field *a, const struct field *b)
{
    return !a->parent || (strcmp(a->name, b->name) == 0 && has_same_path(a->parent, b->parent));
}

static bool check_role(const struct field *field, const struct field *next, enum role role,
                       const char *setting, struct error *err)
{
    if (role == ROLE_OPTIONAL || (next && (role == ROLE_NEEDED || next->id == field->id)))
        return true;
    struct buffer path = {0};
    field_format_path(field, &path);
    error_format(err, ERROR_INVALID, "column \"%.200s\" cannot be %s: it is in %.200s",
                 buffer_string(&path), next ? "rewritten" : "dropped", setting);
    buffer_free(&path);
    if (role == ROLE_NEEDED)
        return error_hint(err, "Take it out of that setting, first or in the same change.");
    return error_hint(err, "It can be renamed or widened. For more, make a new table and fill it "
                           "with tarn sql --into.");
}

/* ---- Lists ---- */

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, TYPE_SPACES);
}

static size_t bare_size(const char *at, bool has_paths)
{
    if (!has_paths)
        return strcspn(at, TYPE_SPACES ",\"`");
    size_t size = 0;
    while (at[size] &&
           ((uint8_t)at[size] >= 0x80 || isalnum((uint8_t)at[size]) || strchr("_-$@", at[size])))
        size++;
    return size;
}

static const char *read_name(const char *at, bool has_paths, struct buffer *out)
{
    if (*at != '"' && *at != '`') {
        size_t size = bare_size(at, has_paths);
        buffer_append(out, at, size);
        return at + size;
    }
    for (char quote = *at++; *at && (*at != quote || *++at == quote); at++)
        buffer_byte(out, (uint8_t)*at);
    return at;
}

static const char *read_path(const char *at, bool has_paths, struct buffer *out)
{
    out->size = 0;
    at = read_name(at, has_paths, out);
    while (has_paths && *skip_spaces(at) == '.') {
        buffer_byte(out, '.');
        at = read_name(skip_spaces(skip_spaces(at) + 1), true, out);
    }
    return at;
}

/* Steps over such openings as "day(" and "bucket(16,". */
static const char *skip_calls(const char *at)
{
    for (const char *next; *(next = skip_spaces(at + bare_size(at, true))) == '(';) {
        at = skip_spaces(next + 1);
        next = skip_spaces(at + strspn(at, "+0123456789"));
        if (next != at && *next == ',')
            at = skip_spaces(next + 1);
    }
    return at;
}

static void write_path(const struct field *field, struct buffer *out)
{
    if (field->parent->parent) {
        write_path(field->parent, out);
        buffer_byte(out, '.');
    }
    bool quoted = field->name[bare_size(field->name, true)] || isdigit((uint8_t)field->name[0]);
    buffer_text(out, quoted ? "\"" : "");
    for (const char *at = field->name; *at; at++)
        buffer_append(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    buffer_text(out, quoted ? "\"" : "");
}

/* Appends the item at `*at`, unless its column has gone, and moves past its comma. */
static bool follow_item(struct following *following, struct list_setting setting, const char **at)
{
    const char *start = *at;
    const char *name = setting.has_paths ? skip_calls(skip_spaces(start)) : skip_spaces(start);
    const char *rest = read_path(name, setting.has_paths, &following->path);
    const char *end = rest + strcspn(rest, ",");
    *at = end + (*end == ',');

    const struct field *field =
        schema_find_path(following->before, buffer_string(&following->path));
    const struct field *next = field ? successor(following, field) : NULL;
    TRY(!field || check_role(field, next, setting.role, setting.name, following->err));
    if (field && !next)
        return true;
    struct buffer *text = &following->text;
    buffer_text(text, text->size ? "," : "");
    buffer_append(text, start, (size_t)(name - start));
    if (field && !has_same_path(field, next))
        write_path(next, text);
    else
        buffer_append(text, name, (size_t)(rest - name));
    buffer_append(text, rest, (size_t)(end - rest));
    return true;
}

/* Leaves the result in `text`. */
static bool follow_list(struct following *following, struct list_setting setting, const char *list)
{
    following->text.size = 0;
    while (*list)
        TRY(follow_item(following, setting, &list));
    return true;
}

/* ---- tarn.columns ---- */

static void follow_declared(const struct following *following, struct field *declared,
                            const struct field *parent)
{
    for (size_t i = declared->child_count; i-- > 0;) {
        struct field *column = declared->children[i];
        const struct field *field = field_find_child(parent, bytes_of(column->name));
        if (!field)
            continue;
        const struct field *next = successor(following, field);
        if (next && strcmp(field->name, next->name) != 0) {
            free(column->name);
            column->name = mem_strdup(next->name);
        }
        if (next)
            column->type = next->type;
        if (next && type_is_nested(field->type) && next->type.id == field->type.id) {
            follow_declared(following, column, field);
        } else if (next) {
            while (column->child_count > 0)
                schema_remove(column->children[0]);
            for (size_t j = 0; j < next->child_count; j++)
                schema_add_copy(&(struct schema){0}, column, j, next->children[j]);
        }
        size_t fewest = column->type.id == TYPE_MAP ? 2 : type_is_nested(column->type);
        if (!next || column->child_count < fewest)
            schema_remove(column);
    }
}

/* Leaves the result in `text`. */
static void follow_columns(struct following *following, const char *columns)
{
    struct schema *declared = NULL;
    struct error blank;
    following->text.size = 0;
    if (!schema_parse(columns, &declared, &blank))
        return;
    struct schema *was = schema_copy(declared);
    follow_declared(following, &declared->root, &following->before->root);
    if (schema_equal(was, declared))
        buffer_text(&following->text, columns);
    else
        schema_format(declared, &following->text);
    schema_free(was);
    schema_free(declared);
}

/* ---- Notes ---- */

/* A column keeps a former name only while no sibling has taken it. */
static void keep_former_names(json_t *note, const struct field *field, const struct field *next)
{
    const json_t *earlier = json_object_get(note, "was");
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(earlier); i++) {
        struct bytes name = bytes_of(json_string_value(json_array_get(earlier, i)));
        if (!field_find_child(field->parent, name) && !field_find_child(next->parent, name))
            json_array_append(names, json_array_get(earlier, i));
    }
    if (strcmp(field->name, next->name) != 0 &&
        !field_find_child(next->parent, bytes_of(field->name)))
        json_array_append_new(names, json_string(field->name));
    if (json_array_size(names) > FORMER_NAMES_MAX)
        json_array_remove(names, 0);
    json_object_del(note, "was");
    if (json_array_size(names) > 0)
        json_object_set(note, "was", names);
    json_decref(names);
}

static void carry_notes(const struct following *following, const struct field *parent,
                        const json_t *old, json_t *notes)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        const struct field *next = successor(following, field);
        json_t *note = column_notes_find(old, field);
        if (next && (note || strcmp(field->name, next->name) != 0)) {
            json_t *kept = column_notes_open(notes, next);
            if (note)
                json_object_update(kept, note);
            keep_former_names(kept, field, next);
        }
        if (next)
            carry_notes(following, field, old, notes);
    }
}

/* A column that is older than tarn's own cannot have been inferred. A later one needs this note. */
static void fix_new_integers(const struct following *following, const struct field *parent,
                             json_t *notes)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        if (field->id > following->before->last_field_id &&
            (field->type.id == TYPE_INT || field->type.id == TYPE_LONG))
            json_object_set_new(column_notes_open(notes, field), "fixed", json_true());
        fix_new_integers(following, field, notes);
    }
}

static void follow_notes(const struct following *following, const json_t *explicit)
{
    json_t *old = column_notes_read(explicit);
    json_t *notes = json_object();
    carry_notes(following, &following->before->root, old, notes);
    if (field_find_child(&following->before->root, bytes_of(COLUMN_KAFKA)))
        fix_new_integers(following, &following->after->root, notes);
    column_notes_write(notes, following->out);
    json_decref(notes);
    json_decref(old);
}

/* ---- All settings ---- */

static void put_text(struct following *following, const char *name, const char *was)
{
    const char *text = buffer_string(&following->text);
    if (*text)
        json_object_set_new(following->out, name,
                            json_string(*was == ' ' ? text : skip_spaces(text)));
    else if (!*skip_spaces(was))
        json_object_set_new(following->out, name, json_string(was));
}

/* For a setting whose name ends with `path`. Its value is in `text`. */
static bool follow_name(struct following *following, const char *name, const char *path,
                        enum role role, const char *was)
{
    const struct field *field = schema_find_path(following->before, path);
    const struct field *next = field ? successor(following, field) : NULL;
    TRY(!field || check_role(field, next, role, name, following->err));
    if (!field || (next && has_same_path(field, next))) {
        put_text(following, name, was);
    } else if (next) {
        following->path.size = 0;
        buffer_append(&following->path, name, (size_t)(path - name));
        field_format_path(next, &following->path);
        put_text(following, buffer_string(&following->path), was);
    }
    return true;
}

static bool follow_setting(struct following *following, const char *name, const char *value)
{
    const char *guard = settings_group_guard(name);
    if (guard) {
        TRY(follow_list(following, (struct list_setting){name, ROLE_OPTIONAL, false}, value));
        return following->text.size == 0 || follow_name(following, name, guard, ROLE_NEEDED, value);
    }
    following->text.size = 0;
    buffer_text(&following->text, value);
    for (size_t i = 0; i < ARRAY_COUNT(column_properties); i++) {
        size_t size = strlen(column_properties[i]);
        if (strncmp(name, column_properties[i], size) == 0)
            return follow_name(following, name, name + size, ROLE_OPTIONAL, value);
    }
    for (size_t i = 0; i < ARRAY_COUNT(list_settings); i++)
        if (strcmp(name, list_settings[i].name) == 0)
            TRY(follow_list(following, list_settings[i], value));
    if (strcmp(name, "tarn.columns") == 0)
        follow_columns(following, value);
    put_text(following, name, value);
    return true;
}

static bool is_unchanged(const struct field *field, const struct field *next)
{
    TRY(next && next->id == field->id && strcmp(next->name, field->name) == 0 &&
        type_equal(next->type, field->type) && next->required == field->required &&
        next->child_count == field->child_count);
    for (size_t i = 0; i < field->child_count; i++)
        TRY(is_unchanged(field->children[i], next->children[i]));
    return true;
}

static bool is_own(const struct field *field)
{
    struct buffer folded = {0};
    name_fold(bytes_of(field->name), &folded);
    bool found = name_is_own(buffer_bytes(&folded));
    buffer_free(&folded);
    return found;
}

static bool refuse_own(const struct field *field, struct error *err)
{
    error_format(err, ERROR_INVALID, "column \"%.200s\" is tarn's own", field->name);
    return error_hint(err, "Leave " COLUMN_KAFKA ", " COLUMN_RAW " and " COLUMN_RESCUED
                           " as they are, and give other columns other names.");
}

/* What no setting spells out: tarn's own columns, and a key that the records gave. */
static bool check_implied(const struct following *following, const json_t *explicit)
{
    const char *format = json_string_value(json_object_get(explicit, "tarn.format"));
    const char *cleanup = json_string_value(json_object_get(explicit, "cleanup.policy"));
    bool carries_key = format && strcmp(format, "auto") != 0 && strcmp(format, "json") != 0;
    bool is_compacted = cleanup && strstr(cleanup, "compact");
    const struct field *root = &following->before->root;
    for (size_t i = 0; i < root->child_count; i++) {
        const struct field *field = root->children[i];
        const struct field *next = successor(following, field);
        if (field->is_key && carries_key)
            TRY(check_role(field, next, ROLE_INDEXED, "the table's key", following->err));
        if (is_own(field) && (next || is_compacted) && !is_unchanged(field, next))
            return refuse_own(field, following->err);
        if (next && is_own(next) && !is_own(field))
            return refuse_own(next, following->err);
    }
    return true;
}

bool renames_follow(const json_t *explicit, const struct schema *before, const struct schema *after,
                    json_t **out, struct error *err)
{
    struct following following = {before, after, json_object(), .err = err};
    bool ok = check_implied(&following, explicit);
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)explicit, name, value)
        ok = ok && follow_setting(&following, name, json_string_value(value));
    buffer_free(&following.path);
    buffer_free(&following.text);
    if (!ok) {
        json_decref(following.out);
        return false;
    }
    follow_notes(&following, explicit);
    *out = following.out;
    return true;
}
