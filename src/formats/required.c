#include "formats/required.h"

#include <stdlib.h>

#include "base/memory.h"

static bool is_checked(const struct field *field, bool skips_keys)
{
    bool is_map_key = field->parent->type.id == TYPE_MAP && field == field->parent->children[0];
    return field->required && !is_map_key && !(skips_keys && field->is_key && !field->parent->id);
}

static struct required plan(const struct column *column, bool skips_keys)
{
    struct required node = {.column = column};
    for (size_t i = 0; i < column->field->child_count; i++) {
        struct required child = plan(&column->children[i], skips_keys);
        if (child.child_count > 0 || is_checked(child.column->field, skips_keys))
            *ARRAY_PUSH(node.children, node.child_count) = child;
    }
    return node;
}

void required_init(struct required *out, const struct rows *rows, bool skips_keys)
{
    *out = plan(&rows->root, skips_keys);
}

void required_free(struct required *required)
{
    for (size_t i = 0; i < required->child_count; i++)
        required_free(&required->children[i]);
    free(required->children);
    *required = (struct required){0};
}

static const struct field *find_at(const struct required *node, uint32_t slot)
{
    const struct column *column = node->column;
    if (slot >= column->count || !column->valid[slot])
        return column->field->required ? column->field : NULL;
    if (node->child_count == 0)
        return NULL;
    if (column->field->type.id == TYPE_STRUCT)
        return required_find_null(node, slot);
    const struct field *found = NULL;
    for (uint32_t at = column->offsets[slot]; !found && at < column->offsets[slot + 1]; at++)
        found = required_find_null(node, at);
    return found;
}

const struct field *required_find_null(const struct required *required, uint32_t row)
{
    const struct field *found = NULL;
    for (size_t i = 0; !found && i < required->child_count; i++)
        found = find_at(&required->children[i], row);
    return found;
}

bool required_has_gaps(const struct rows *rows)
{
    for (size_t i = 0; i < rows->schema->root.child_count; i++) {
        const struct column *column = &rows->root.children[i];
        if (column->field->required && column->count - column->null_count < rows->count)
            return true;
    }
    return false;
}

static void fill_children(struct column *parent, uint32_t count)
{
    for (size_t i = 0; i < parent->field->child_count; i++) {
        struct column *column = &parent->children[i];
        if (!column->field->required)
            continue;
        column_seek(column, count);
        memset(column->valid, 1, count);
        column->null_count = 0;
        if (column->field->type.id == TYPE_STRUCT)
            fill_children(column, count);
    }
}

void required_fill_gaps(struct rows *rows)
{
    fill_children(&rows->root, rows->count);
}
