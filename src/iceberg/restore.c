#include "iceberg/restore.h"

#include "iceberg/update.h"

#include <stdlib.h>

#include "base/memory.h"

static struct field *child_with_id(const struct field *parent, int32_t id)
{
    for (size_t i = 0; i < parent->child_count; i++)
        if (parent->children[i]->id == id)
            return parent->children[i];
    return NULL;
}

/* Whether a column that stays has been renamed to the name of one that comes back. */
static bool needs_old_names(const struct field *now, const struct field *then)
{
    for (size_t i = 0; i < then->child_count; i++) {
        const struct field *old = then->children[i];
        const struct field *namesake = field_find_child(now, bytes_of(old->name));
        if (namesake && !child_with_id(now, old->id) && child_with_id(then, namesake->id))
            return true;
    }
    return false;
}

static void take_old_names(struct field *now, const struct field *then)
{
    for (size_t i = now->child_count; i-- > 0;) {
        struct field *field = now->children[i];
        const struct field *old = child_with_id(then, field->id);
        if (old) {
            free(field->name);
            field->name = mem_strdup(old->name);
        } else if (field_find_child(then, bytes_of(field->name))) {
            schema_remove(field);
        }
    }
}

static void copy_ids(struct field *field, const struct field *source)
{
    field->id = source->id;
    field->is_key = false;
    for (size_t i = 0; i < field->child_count; i++)
        copy_ids(field->children[i], source->children[i]);
}

static size_t index_of(const struct field *field)
{
    size_t index = 0;
    while (field->parent->children[index] != field)
        index++;
    return index;
}

/* Those before `then->children[at]` are in `now` already. */
static void bring_back(struct field *now, const struct field *then, size_t at, json_t *paths)
{
    const struct field *old = then->children[at];
    struct field *namesake = field_find_child(now, bytes_of(old->name));
    size_t index = at ? index_of(child_with_id(now, then->children[at - 1]->id)) + 1 : 0;
    if (namesake) {
        index = index_of(namesake);
        schema_remove(namesake);
    }
    struct field *field = schema_add_copy(&(struct schema){0}, now, index, old);
    copy_ids(field, old);
    /* Records that wait to be committed were sent to a table without it. */
    field->required = now->type.id == TYPE_MAP && index == 0;

    struct buffer path = {0};
    field_format_path(field, &path);
    json_array_append_new(paths, json_string(buffer_string(&path)));
    buffer_free(&path);
}

static void restore_children(struct field *now, const struct field *then, json_t *paths)
{
    if (needs_old_names(now, then))
        take_old_names(now, then);
    for (size_t i = 0; i < then->child_count; i++) {
        struct field *field = child_with_id(now, then->children[i]->id);
        if (field)
            restore_children(field, then->children[i], paths);
        else
            bring_back(now, then, i, paths);
    }
    for (size_t i = 0; i < now->child_count; i++) {
        struct field *field = now->children[i];
        const struct field *old = child_with_id(then, field->id);
        field->required &= field->is_key || (old && old->required);
    }
}

void restore_columns(struct schema *schema, const struct schema *then, json_t *paths)
{
    restore_children(&schema->root, &then->root, paths);
}

bool restore_main(struct metadata *metadata, int64_t id, int64_t now_ms, struct error *err)
{
    json_t *update = json_pack("{s:s, s:s, s:s, s:I}", "action", "set-snapshot-ref", "ref-name",
                               "main", "type", "branch", "snapshot-id", (json_int_t)id);
    json_t *rules =
        json_deep_copy(json_object_get(json_object_get(metadata_json(metadata), "refs"), "main"));
    json_object_update_missing_new(update, rules);
    json_t *updates = json_pack("[o]", update);
    bool ok = update_apply(metadata, updates, now_ms, err);
    json_decref(updates);
    return ok;
}
