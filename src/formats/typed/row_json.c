#include "formats/typed/row_json.h"

#include "formats/typed/reading.h"
#include "formats/value_json.h"

static bool is_null(const struct column *column, uint32_t slot)
{
    return column->field->parent && (slot >= column->count || !column->valid[slot]);
}

static struct bytes find_stand_in(struct row_json *json, const struct column *column, uint32_t slot,
                                  bool takes)
{
    if (json->rescued) {
        struct rescued_value *found = rescued_set_find(json->rescued, buffer_bytes(&json->path));
        if (found)
            found->is_taken = takes;
        return found ? found->value : (struct bytes){0};
    }
    struct misfit_place place = {column, slot};
    const char *text =
        json->misfits && json->misfits->count ? map_get(json->misfits, MAP_KEY(place)) : NULL;
    return text ? bytes_of(text) : (struct bytes){0};
}

/* Gives the size to go back to. Only rescues are found by their paths. */
static size_t enter_member(struct row_json *json, struct bytes name)
{
    size_t size = json->path.size;
    if (json->rescued) {
        buffer_text(&json->path, size ? "." : "");
        buffer_append(&json->path, name.data, name.size);
    }
    return size;
}

static bool write_member(struct row_json *json, const struct column *column, uint32_t slot,
                         bool is_bare, size_t start)
{
    const struct json_note *note = &json->notes[column->field->id];
    struct bytes name = bytes_of(column->field->name);
    size_t path_size = enter_member(json, name);
    bool ok = true;
    if (!note->is_hidden && (!is_null(column, slot) || note->writes_null ||
                             find_stand_in(json, column, slot, false).data)) {
        if (json->out->size > start)
            buffer_byte(json->out, ',');
        if (!is_bare) {
            buffer_json_string(json->out, note->name ? bytes_of(note->name) : name);
            buffer_byte(json->out, ':');
        }
        ok = row_json_write(json, column, slot);
    }
    json->path.size = path_size;
    return ok;
}

static bool write_struct(struct row_json *json, const struct column *column, uint32_t slot)
{
    bool is_bare = json->notes[column->field->id].is_bare;
    buffer_text(json->out, is_bare ? "" : "{");
    size_t start = json->out->size;
    for (size_t i = 0; i < column->field->child_count; i++)
        TRY(write_member(json, &column->children[i], slot, is_bare, start));
    if (json->add_members)
        json->add_members(json, column->field);
    buffer_text(json->out, !is_bare ? "}" : json->out->size == start ? "null" : "");
    return true;
}

static void write_key(struct row_json *json, const struct column *keys, uint32_t slot)
{
    struct value key = column_get(keys, slot);
    value_format_json(keys->field->type, key, true, json->out);
    buffer_byte(json->out, ':');
    if (!json->rescued)
        return;
    bool is_text = keys->field->type.id == TYPE_STRING;
    enter_member(json, is_text ? key.bytes : bytes_of(""));
    if (!is_text)
        value_format_bare(keys->field->type, key, &json->path);
}

static bool write_elements(struct row_json *json, const struct column *column, uint32_t slot)
{
    bool is_map = column->field->type.id == TYPE_MAP;
    uint32_t first = column->offsets[slot];
    size_t path_size = json->path.size;
    buffer_byte(json->out, is_map ? '{' : '[');
    for (uint32_t item = first; item < column->offsets[slot + 1]; item++) {
        if (item > first)
            buffer_byte(json->out, ',');
        if (is_map)
            write_key(json, &column->children[0], item);
        else if (json->rescued)
            buffer_printf(&json->path, "[%u]", item - first);
        TRY(row_json_write(json, &column->children[is_map], item));
        json->path.size = path_size;
    }
    buffer_byte(json->out, is_map ? '}' : ']');
    return true;
}

bool row_json_write(struct row_json *json, const struct column *column, uint32_t slot)
{
    struct type type = column->field->type;
    if (is_null(column, slot)) {
        struct bytes text = find_stand_in(json, column, slot, true);
        text = text.data ? text : bytes_of("null");
        buffer_append(json->out, text.data, text.size);
    } else if (type_is_nested(type)) {
        TRY((type.id == TYPE_STRUCT ? write_struct : write_elements)(json, column, slot));
    } else if (json->notes[column->field->id].is_json) {
        struct bytes text = column_get(column, slot).bytes;
        buffer_append(json->out, text.data, text.size);
    } else {
        value_format_json(type, column_get(column, slot), false, json->out);
    }
    return json->out->size <= json->size_max;
}

bool row_json_write_some(struct row_json *json, struct column *const *columns, size_t count,
                         uint32_t slot)
{
    buffer_byte(json->out, '{');
    size_t start = json->out->size;
    for (size_t i = 0; i < count; i++)
        TRY(write_member(json, columns[i], slot, false, start));
    buffer_byte(json->out, '}');
    return true;
}
