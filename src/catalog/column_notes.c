#include "catalog/column_notes.h"

#include <stdlib.h>

enum { COLUMN_NOTES_VERSION = 1 };

static bool is_note(const json_t *note)
{
    const json_t *names = json_object_get(note, "was");
    for (size_t i = 0; i < json_array_size(names); i++)
        TRY(json_is_string(json_array_get(names, i)));
    return json_is_object(note) && (!names || json_is_array(names));
}

/* NULL if the text is not of this version's form. */
static json_t *parse(const char *text)
{
    json_t *whole = json_loads(text, 0, NULL);
    json_t *notes = json_object_get(whole, "columns");
    bool ok = json_integer_value(json_object_get(whole, "version")) == COLUMN_NOTES_VERSION &&
              json_is_object(notes);
    const char *path;
    json_t *note;
    json_object_foreach(notes, path, note)
        ok &= is_note(note);
    notes = ok ? json_incref(notes) : NULL;
    json_decref(whole);
    return notes;
}

static const char *text_of(const json_t *explicit)
{
    const char *text = json_string_value(json_object_get(explicit, SETTING_COLUMN_NOTES));
    return text && *text ? text : NULL;
}

bool column_notes_check(const json_t *explicit, struct error *err)
{
    const char *text = text_of(explicit);
    json_t *notes = text ? parse(text) : json_object();
    bool ok = notes != NULL;
    json_decref(notes);
    if (ok)
        return true;
    error_format(err, ERROR_INVALID, SETTING_COLUMN_NOTES ": the value is not one that tarn wrote");
    return error_hint(err, "Leave the setting as it is, or unset it to forget old column names.");
}

json_t *column_notes_read(const json_t *explicit)
{
    const char *text = text_of(explicit);
    json_t *notes = text ? parse(text) : NULL;
    return notes ? notes : json_object();
}

void column_notes_write(const json_t *notes, json_t *explicit)
{
    json_t *kept = json_object();
    const char *path;
    json_t *note;
    json_object_foreach((json_t *)notes, path, note) {
        if (json_object_size(note) > 0)
            json_object_set(kept, path, note);
    }
    json_t *whole = json_pack("{s:i, s:o}", "version", COLUMN_NOTES_VERSION, "columns", kept);
    char *text = json_dumps(whole, JSON_COMPACT | JSON_SORT_KEYS);
    if (json_object_size(kept) > 0)
        json_object_set_new(explicit, SETTING_COLUMN_NOTES, json_string(text));
    else
        json_object_del(explicit, SETTING_COLUMN_NOTES);
    free(text);
    json_decref(whole);
}

json_t *column_notes_find(const json_t *notes, const struct field *field)
{
    if (json_object_size(notes) == 0)
        return NULL;
    struct buffer path = {0};
    field_format_path(field, &path);
    json_t *note = json_object_get(notes, buffer_string(&path));
    buffer_free(&path);
    return note;
}

json_t *column_notes_open(json_t *notes, const struct field *field)
{
    json_t *note = column_notes_find(notes, field);
    if (note)
        return note;
    struct buffer path = {0};
    field_format_path(field, &path);
    note = json_object();
    json_object_set_new(notes, buffer_string(&path), note);
    buffer_free(&path);
    return note;
}

static bool was_named(const json_t *note, struct bytes name)
{
    const json_t *names = json_object_get(note, "was");
    struct buffer folded = {0};
    bool found = false;
    for (size_t i = 0; !found && i < json_array_size(names); i++) {
        folded.size = 0;
        name_fold(name, &folded);
        size_t size = folded.size;
        name_fold(bytes_of(json_string_value(json_array_get(names, i))), &folded);
        found = size && folded.size == 2 * size && !memcmp(folded.data, folded.data + size, size);
    }
    buffer_free(&folded);
    return found;
}

const struct field *column_notes_child(const json_t *notes, const struct field *parent,
                                       struct bytes name)
{
    const struct field *child = field_find_child(parent, name);
    for (size_t i = 0; !child && i < parent->child_count; i++)
        if (was_named(column_notes_find(notes, parent->children[i]), name))
            child = parent->children[i];
    return child;
}

const struct field *column_notes_path(const json_t *notes, const struct field *parent,
                                      struct bytes path)
{
    const struct field *found = column_notes_child(notes, parent, path);
    /* Names may hold dots, so each dot is tried as the first name's end. */
    for (size_t at = 1; !found && at < path.size; at++) {
        const struct field *child =
            path.data[at] == '.' ? column_notes_child(notes, parent, bytes_make(path.data, at))
                                 : NULL;
        if (child)
            found =
                column_notes_path(notes, child, bytes_make(path.data + at + 1, path.size - at - 1));
    }
    return found;
}
