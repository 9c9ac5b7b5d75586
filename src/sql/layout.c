#include "sql/layout.h"

#include <stdlib.h>

#include "iceberg/schema_json.h"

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
        if (same && !keeps_names(child, same))
            return false;
    }
    return true;
}

bool layout_is_stable(const struct metadata *metadata, bool *out, struct error *err)
{
    const json_t *schemas = json_object_get(metadata_json(metadata), "schemas");
    *out = true;
    for (size_t i = 0; *out && i < json_array_size(schemas); i++) {
        struct schema *old = NULL;
        TRY(schema_from_json(json_array_get(schemas, i), &old, err));
        *out = keeps_names(&old->root, &metadata_schema(metadata)->root);
        schema_free(old);
    }
    return true;
}

/* ---- Grouping files ---- */

void layout_release(void *layout)
{
    struct layout *freed = layout;
    map_free(&freed->names, free);
    map_free(&freed->first_child, free);
    free(freed->files);
    free(freed);
}

/* `elements` is a file's schema in preorder: [{"id": 1 or null, "name": "a"}, ...]. */
static struct layout *layout_new(struct bytes elements)
{
    struct layout *layout = mem_zalloc(1, sizeof *layout);
    json_t *list = json_loadb((const char *)elements.data, elements.size, 0, NULL);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *element = json_array_get(list, i);
        int32_t id = (int32_t)json_integer_value(json_object_get(element, "id"));
        const char *name = json_string_value(json_object_get(element, "name"));
        const char *next = json_string_value(json_object_get(json_array_get(list, i + 1), "name"));
        free(map_put(&layout->names, MAP_KEY(id), mem_strdup(name ? name : "")));
        free(map_put(&layout->first_child, MAP_KEY(id), mem_strdup(next ? next : "")));
    }
    json_decref(list);
    return layout;
}

bool layout_group_files(struct duck_session *session, const struct source *source, struct map *out,
                        struct error *err)
{
    struct buffer sql = {0};
    struct buffer elements = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < source->file_count; i++) {
        sql.size = elements.size = 0;
        buffer_text(&sql, "(SELECT to_json(list({id: field_id, name: name} ORDER BY column_id)) "
                          "FROM parquet_schema(");
        duck_quote_path(&sql, source->files[i]->path);
        buffer_text(&sql, "))");
        ok = duck_evaluate(session, buffer_string(&sql), NULL, &elements, err);
        struct layout *layout = map_get(out, buffer_bytes(&elements));
        if (!layout) {
            layout = layout_new(buffer_bytes(&elements));
            map_put(out, buffer_bytes(&elements), layout);
        }
        *ARRAY_PUSH(layout->files, layout->file_count) = source->files[i];
    }
    buffer_free(&sql);
    buffer_free(&elements);
    return ok;
}

/* ---- SQL ---- */

static void format_name(const char *name, struct buffer *sql)
{
    duck_quote_name(sql, *name ? name : "(no name)"); /* SQL has no empty names */
}

void layout_format_name(const struct field *field, struct buffer *sql)
{
    format_name(field->name, sql);
}

/* NULL if the files lack the field. */
static const char *stored_name(const struct layout *layout, const struct field *field)
{
    return layout ? map_get(&layout->names, MAP_KEY(field->id)) : field->name;
}

static void format_members(const struct layout *layout, const struct field *field,
                           struct buffer *sql)
{
    size_t start = sql->size;
    for (size_t i = 0; i < field->child_count; i++) {
        const char *name = stored_name(layout, field->children[i]);
        if (!name)
            continue;
        buffer_text(sql, sql->size > start ? ", " : "");
        format_name(name, sql);
        buffer_byte(sql, ' ');
        layout_format_type(layout, field->children[i], sql);
    }
    /* Even when all its fields are gone, one must be read to tell whether the struct is null. */
    if (sql->size == start) {
        const char *name = layout ? map_get(&layout->first_child, MAP_KEY(field->id)) : NULL;
        format_name(name ? name : "", sql);
        buffer_text(sql, " VARCHAR");
    }
}

void layout_format_type(const struct layout *layout, const struct field *field, struct buffer *sql)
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
        buffer_text(sql, "STRUCT(");
        format_members(layout, field, sql);
        buffer_text(sql, ")");
        break;
    case TYPE_LIST:
        layout_format_type(layout, field->children[0], sql);
        buffer_text(sql, "[]");
        break;
    case TYPE_MAP:
        buffer_text(sql, "MAP(");
        layout_format_type(layout, field->children[0], sql);
        buffer_text(sql, ", ");
        layout_format_type(layout, field->children[1], sql);
        buffer_text(sql, ")");
        break;
    default:
        buffer_text(sql, names[field->type.id]);
    }
}

/* Also serves for a map's entry, whose members are always "key" and "value". */
static void convert_members(const struct layout *layout, const struct field *field,
                            const char *value, struct buffer *sql)
{
    struct buffer member = {0};
    buffer_text(sql, "struct_pack(");
    for (size_t i = 0; i < field->child_count; i++) {
        const struct field *child = field->children[i];
        const char *name = field->type.id == TYPE_MAP ? child->name : stored_name(layout, child);
        buffer_text(sql, i ? ", " : "");
        layout_format_name(child, sql);
        buffer_text(sql, " := ");
        if (name) {
            member.size = 0;
            buffer_printf(&member, "(%s).", value);
            format_name(name, &member);
            layout_format_conversion(layout, child, buffer_string(&member), sql);
        } else {
            buffer_text(sql, "NULL::");
            layout_format_type(NULL, child, sql);
        }
    }
    buffer_text(sql, ")");
    buffer_free(&member);
}

void layout_format_conversion(const struct layout *layout, const struct field *field,
                              const char *value, struct buffer *sql)
{
    char *item = mem_printf("item%d", field->id);
    if (!layout || !type_is_nested(field->type)) {
        buffer_text(sql, value);
    } else if (field->type.id == TYPE_STRUCT) {
        buffer_printf(sql, "CASE WHEN %s IS NOT NULL THEN ", value);
        convert_members(layout, field, value, sql);
        buffer_text(sql, " END");
    } else if (field->type.id == TYPE_LIST) {
        buffer_printf(sql, "list_transform(%s, lambda %s: ", value, item);
        layout_format_conversion(layout, field->children[0], item, sql);
        buffer_text(sql, ")");
    } else {
        buffer_printf(sql, "map_from_entries(list_transform(map_entries(%s), lambda %s: ", value,
                      item);
        convert_members(layout, field, item, sql);
        buffer_text(sql, "))");
    }
    free(item);
}
