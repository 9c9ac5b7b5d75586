#include "table/misfits.h"

#include <stdio.h>

#include "catalog/column_notes.h"

static const json_t *settled_of(const json_t *notes, const struct field *field)
{
    return json_object_get(column_notes_find(notes, field), "settled");
}

/* Appends the path that a count goes under today. What was counted inside a column that has since
 * been retyped is that column's. */
static void format_home(const char *path, const struct schema *schema, const json_t *notes,
                        struct buffer *out)
{
    size_t size = strlen(path);
    for (size_t end = size; end > 0; end--) {
        const struct field *field =
            end == size || path[end] == '.'
                ? column_notes_path(notes, &schema->root, bytes_make(path, end))
                : NULL;
        if (field) {
            field_format_path(field, out);
            buffer_text(out, settled_of(notes, field) ? "" : path + end);
            return;
        }
    }
    buffer_text(out, path);
}

static void add_count(json_t *counts, const char *path, int64_t more)
{
    json_object_set_new(counts, path,
                        json_integer(json_integer_value(json_object_get(counts, path)) + more));
}

static json_t *gather(const json_t *counted, const struct schema *schema, const json_t *notes)
{
    json_t *counts = json_object();
    struct buffer home = {0};
    const char *path;
    json_t *value;
    json_object_foreach((json_t *)counted, path, value) {
        home.size = 0;
        format_home(path, schema, notes, &home);
        add_count(counts, buffer_string(&home), json_integer_value(value));
    }
    buffer_free(&home);
    return counts;
}

json_t *misfits_fold(const json_t *counted, const struct schema *schema, const json_t *notes)
{
    json_t *counts = gather(counted, schema, notes);
    const char *path;
    json_t *note;
    json_object_foreach((json_t *)notes, path, note) {
        add_count(counts, path, -json_integer_value(json_object_get(note, "settled")));
        if (json_integer_value(json_object_get(counts, path)) <= 0)
            json_object_del(counts, path);
    }
    return counts;
}

static void settle_all(const json_t *counts, json_t *notes, const struct field *field)
{
    struct buffer path = {0};
    field_format_path(field, &path);
    json_t *note = column_notes_open(notes, field);
    json_t *count = json_object_get(counts, buffer_string(&path));
    if (count)
        json_object_set(note, "settled", count);
    else
        json_object_del(note, "settled");
    buffer_free(&path);
    for (size_t i = 0; i < field->child_count; i++)
        settle_all(counts, notes, field->children[i]);
}

static void mark_all(json_t *notes, const struct field *field)
{
    json_object_set_new(column_notes_open(notes, field), "settled", json_integer(0));
    for (size_t i = 0; i < field->child_count; i++)
        mark_all(notes, field->children[i]);
}

void misfits_settle(const json_t *counted, const struct schema *schema, json_t *notes,
                    const struct field *field, int64_t remaining)
{
    mark_all(notes, field);
    json_t *counts = gather(counted, schema, notes);
    settle_all(counts, notes, field);
    if (remaining > 0)
        add_count(column_notes_open(notes, field), "settled", -remaining);
    json_decref(counts);
}

int64_t misfits_fractions(const json_t *fractions, const struct field *field)
{
    char id[16];
    snprintf(id, sizeof id, "%d", field->id);
    return json_integer_value(json_object_get(fractions, id));
}

bool misfits_is_fixed(const struct field *field, const struct settings *settings,
                      const json_t *notes)
{
    struct schema *declared = NULL;
    struct buffer path = {0};
    struct error blank;
    field_format_path(field, &path);
    bool is_declared = schema_parse(settings->columns, &declared, &blank) &&
                       schema_find_path(declared, buffer_string(&path));
    schema_free(declared);
    buffer_free(&path);
    return is_declared || json_is_true(json_object_get(column_notes_find(notes, field), "fixed"));
}

/* The first record adds tarn's own columns before any that it implies. */
bool misfits_is_inferred_long(const struct field *field, const struct schema *schema,
                              const struct settings *settings, const json_t *notes)
{
    const struct field *kafka = field_find_child(&schema->root, bytes_of(COLUMN_KAFKA));
    return field->type.id == TYPE_LONG && kafka && field->id > kafka->id &&
           !misfits_is_fixed(field, settings, notes);
}
