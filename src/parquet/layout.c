#include "parquet/layout.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/memory.h"
#include "parquet/format.h"
#include "parquet/thrift.h"

enum repetition { REQUIRED = 0, OPTIONAL = 1, REPEATED = 2 };

enum { NO_CONVERTED_TYPE = -1, UNIT_MICROS = 2 };

/* A ConvertedType, and the field of the LogicalType union. Types that need neither are left out.
 * The converted types for time and timestamp say UTC, which only timestamptz is. */
static const struct annotation {
    int converted;
    int logical;
} annotations[] = {
    [TYPE_STRING] = {0, 1},
    [TYPE_MAP] = {1, 2},
    [TYPE_LIST] = {3, 3},
    [TYPE_DECIMAL] = {5, 5},
    [TYPE_DATE] = {6, 6},
    [TYPE_TIME] = {NO_CONVERTED_TYPE, 7},
    [TYPE_TIMESTAMP] = {NO_CONVERTED_TYPE, 8},
    [TYPE_TIMESTAMPTZ] = {10, 8},
    [TYPE_UUID] = {NO_CONVERTED_TYPE, 14},
};

static void write_logical_type(struct thrift *element, struct type type)
{
    struct thrift choice = thrift_struct(element, 10);
    struct thrift detail = thrift_struct(&choice, annotations[type.id].logical);
    if (type.id == TYPE_DECIMAL) {
        thrift_i32(&detail, 1, type.scale);
        thrift_i32(&detail, 2, type.precision);
    } else if (type.id == TYPE_TIME || type.id == TYPE_TIMESTAMP || type.id == TYPE_TIMESTAMPTZ) {
        thrift_bool(&detail, 1, type.id == TYPE_TIMESTAMPTZ); /* isAdjustedToUTC */
        struct thrift unit = thrift_struct(&detail, 2);
        thrift_empty(&unit, UNIT_MICROS);
        thrift_end(&unit);
    }
    thrift_end(&detail);
    thrift_end(&choice);
}

static void write_element(struct layout *layout, const struct field *field, struct bytes name)
{
    struct type type = field->type;
    struct thrift element = thrift_begin(&layout->elements);
    if (!type_is_nested(type)) {
        struct physical physical = physical_of(type);
        thrift_i32(&element, 1, physical.id);
        if (physical.id == PHYSICAL_FIXED)
            thrift_i32(&element, 2, physical.width);
    }
    thrift_i32(&element, 3, field->required ? REQUIRED : OPTIONAL);
    thrift_binary(&element, 4, name);
    if (type_is_nested(type))
        thrift_i32(&element, 5, type.id == TYPE_STRUCT ? (int64_t)field->child_count : 1);
    struct annotation annotation = annotations[type.id];
    if (annotation.logical && annotation.converted != NO_CONVERTED_TYPE)
        thrift_i32(&element, 6, annotation.converted);
    if (type.id == TYPE_DECIMAL) {
        thrift_i32(&element, 7, type.scale);
        thrift_i32(&element, 8, type.precision);
    }
    thrift_i32(&element, 9, field->id);
    if (annotation.logical)
        write_logical_type(&element, type);
    thrift_end(&element);
    layout->element_count++;
}

/* The root, or the repeated group between a list or map and its children. Neither has an id. */
static void write_wrapper(struct layout *layout, const struct field *field, struct bytes name)
{
    struct thrift element = thrift_begin(&layout->elements);
    if (field->parent)
        thrift_i32(&element, 3, REPEATED);
    thrift_binary(&element, 4, name);
    thrift_i32(&element, 5, (int64_t)field->child_count);
    thrift_end(&element);
    layout->element_count++;
}

static bool is_in_list_or_map(const struct field *field)
{
    for (field = field->parent; field; field = field->parent)
        if (field->type.id != TYPE_STRUCT)
            return true;
    return false;
}

/* Arrow's scanner has columns of these names, and refuses a file that has one too. */
static bool is_reserved_by_arrow(const struct field *field)
{
    static const char *const names[] = {"__filename", "__fragment_index", "__batch_index",
                                        "__last_in_fragment"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (!field->parent->parent && strcmp(field->name, names[i]) == 0)
            return true;
    return false;
}

/* Readers find columns by id, but PyIceberg then uses the file's names in two ways. A filter takes
 * a dot for nesting, so "a.b" is a_x2Eb, as Iceberg's own writers spell it. And a struct inside two
 * lists or maps is matched by name, so an escape there, where no filter reaches, reads as null. */
static void escape_name(const struct field *field, struct buffer *out)
{
    for (const char *at = field->name; *at; at++) {
        if (*at == '.' && !is_in_list_or_map(field))
            buffer_text(out, "_x2E");
        else
            buffer_byte(out, (uint8_t)*at);
    }
    if (is_reserved_by_arrow(field))
        buffer_byte(out, '_');
}

/* Adds the name to `taken` unless it is there, whatever its case. */
static bool claim_name(struct map *taken, struct bytes name)
{
    struct buffer folded = {0};
    name_fold(name, &folded);
    bool is_new = !map_put(taken, buffer_bytes(&folded), taken);
    buffer_free(&folded);
    return is_new;
}

/* An escaped name gets underscores until it is no sibling's. `taken` starts empty for each parent,
 * and is filled only once a name needs escaping. */
static void choose_name(const struct field *field, struct map *taken, struct buffer *name)
{
    name->size = 0;
    escape_name(field, name);
    if (name->size == strlen(field->name))
        return;
    if (taken->count == 0)
        for (size_t i = 0; i < field->parent->child_count; i++)
            claim_name(taken, bytes_of(field->parent->children[i]->name));
    while (!claim_name(taken, buffer_bytes(name)))
        buffer_byte(name, '_');
}

/* `path` holds the `depth` names down to `parent`, in Thrift. */
static void add_children(struct layout *layout, const struct field *parent, struct buffer *path,
                         size_t depth)
{
    if (parent->type.id != TYPE_STRUCT) {
        struct bytes wrapper = bytes_of(parent->type.id == TYPE_LIST ? "list" : "key_value");
        write_wrapper(layout, parent, wrapper);
        thrift_binary_item(path, wrapper);
        depth++;
    }
    size_t parent_path_bytes = path->size;
    struct map taken = {0};
    struct buffer name = {0};
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        choose_name(field, &taken, &name);
        write_element(layout, field, buffer_bytes(&name));
        path->size = parent_path_bytes;
        thrift_binary_item(path, buffer_bytes(&name));
        if (type_is_nested(field->type)) {
            add_children(layout, field, path, depth + 1);
        } else {
            *ARRAY_PUSH(layout->leaves, layout->leaf_count) =
                (struct leaf){field, depth + 1, layout->paths.size, path->size};
            buffer_append(&layout->paths, path->data, path->size);
        }
    }
    buffer_free(&name);
    map_free(&taken, NULL);
}

void layout_init(struct layout *layout, const struct schema *schema)
{
    *layout = (struct layout){0};
    write_wrapper(layout, &schema->root, bytes_of("table"));
    struct buffer path = {0};
    add_children(layout, &schema->root, &path, 0);
    buffer_free(&path);
}

void layout_free(struct layout *layout)
{
    buffer_free(&layout->elements);
    buffer_free(&layout->paths);
    free(layout->leaves);
}
