#include "formats/object_writer.h"

#include <stdlib.h>

#include "catalog/column_notes.h"
#include "formats/typed/row_json.h"
#include "formats/value_json.h"

struct member {
    const struct column *column;
    enum type_id type;
    bool is_plain;      /* a string, none of whose present values needs an escape */
    struct bytes label; /* ,"name": and then slack */
    struct member *children;
    size_t child_count;
};

struct object_writer {
    struct member root;
    const struct column *rescued; /* or NULL */
    bool writes_nulls;
    json_t *notes;
    struct buffer scratch;
    struct arena arena;

    /* For a row with rescues. */
    struct rescued_set set;
    struct rescued_value **by_path;
    struct json_note *field_notes; /* by id */
    struct row_json json;
};

/* Shorter texts are copied at this size, so that no branch depends on theirs. */
enum { LABEL_COPY_BYTES = 32, STRING_COPY_BYTES = 48 };

static bool is_own(const struct field *field)
{
    return !field->parent->parent && name_is_own(bytes_of(field->name));
}

static void plan(struct object_writer *writer, struct member *member, const struct column *column)
{
    const struct field *field = column->field;
    struct buffer label = {0};
    buffer_byte(&label, ',');
    buffer_json_string(&label, bytes_of(field->name));
    buffer_byte(&label, ':');
    uint8_t *kept = arena_alloc(&writer->arena, label.size + LABEL_COPY_BYTES, 1);
    *member = (struct member){
        .column = column,
        .type = field->type.id,
        .label = bytes_make(memcpy(kept, label.data, label.size), label.size),
        .children = arena_alloc(&writer->arena, field->child_count + 1, sizeof *member)};
    buffer_free(&label);
    for (size_t i = 0; i < field->child_count; i++) {
        bool is_hidden = is_own(field->children[i]);
        writer->field_notes[field->children[i]->id] =
            (struct json_note){.writes_null = writer->writes_nulls, .is_hidden = is_hidden};
        if (!is_hidden)
            plan(writer, &member->children[member->child_count++], &column->children[i]);
    }
}

struct object_writer *object_writer_new(const struct rows *rows, const struct settings *settings,
                                        bool writes_nulls)
{
    struct object_writer *writer = mem_zalloc(1, sizeof *writer);
    const struct field *rescued = field_find_child(&rows->schema->root, bytes_of(COLUMN_RESCUED));
    if (rescued && rescued->type.id == TYPE_STRING)
        writer->rescued = rows_column(rows, rescued);
    writer->writes_nulls = writes_nulls;
    writer->notes = column_notes_read(settings->explicit);
    writer->field_notes = arena_alloc(&writer->arena, (size_t)rows->schema->last_field_id + 1,
                                      sizeof *writer->field_notes);
    plan(writer, &writer->root, &rows->root);
    return writer;
}

void object_writer_free(struct object_writer *writer)
{
    if (!writer)
        return;
    json_decref(writer->notes);
    buffer_free(&writer->scratch);
    arena_free(&writer->arena);
    rescued_set_free(&writer->set);
    free(writer->by_path);
    buffer_free(&writer->json.path);
    free(writer);
}

static void note_plain(struct member *member, struct buffer *scratch)
{
    const struct buffer *text = &member->column->data;
    if (member->type == TYPE_STRING && text->data) {
        scratch->size = 0;
        buffer_json_string(scratch, buffer_bytes(text));
        member->is_plain = scratch->size == text->size + 2;
    }
    for (size_t i = 0; i < member->child_count; i++)
        note_plain(&member->children[i], scratch);
}

void object_writer_begin(struct object_writer *writer)
{
    note_plain(&writer->root, &writer->scratch);
}

static inline void put_plain(const struct column *column, uint32_t slot, struct buffer *out)
{
    const uint8_t *text = column->data.data + column->offsets[slot];
    size_t size = column->offsets[slot + 1] - column->offsets[slot];
    uint8_t *at = buffer_extend(out, size + 2);
    if (LIKELY(size <= STRING_COPY_BYTES))
        memcpy(at + 1, text, STRING_COPY_BYTES);
    else
        memcpy(at + 1, text, size);
    at[0] = at[size + 1] = '"';
}

static inline void put_label(const struct member *member, struct buffer *out)
{
    uint8_t *at = buffer_extend(out, member->label.size);
    if (LIKELY(member->label.size <= LABEL_COPY_BYTES))
        memcpy(at, member->label.data, LABEL_COPY_BYTES);
    else
        memcpy(at, member->label.data, member->label.size);
}

/* Everything since `start` began with a comma, which becomes the opening bracket. */
static inline void enclose(struct buffer *out, size_t start, const char brackets[2])
{
    if (out->size == start)
        buffer_byte(out, 0);
    out->data[start] = (uint8_t)brackets[0];
    buffer_byte(out, (uint8_t)brackets[1]);
}

/* ---- A row without rescues: the usual one, from a plan ---- */

static void put_value(const struct object_writer *writer, const struct member *member,
                      uint32_t slot, struct buffer *out);

static bool put_fields(const struct object_writer *writer, const struct member *parent,
                       uint32_t slot, struct buffer *out)
{
    size_t start = out->size;
    bool has_any = false;
    for (const struct member *member = parent->children, *end = member + parent->child_count;
         member < end; member++) {
        bool has_value = column_has(member->column, slot);
        if (!has_value && !writer->writes_nulls)
            continue;
        has_any |= has_value;
        put_label(member, out);
        if (member->is_plain && has_value)
            put_plain(member->column, slot, out);
        else
            put_value(writer, member, slot, out);
    }
    enclose(out, start, "{}");
    return has_any;
}

static void put_elements(const struct object_writer *writer, const struct member *member,
                         uint32_t slot, struct buffer *out)
{
    bool is_map = member->type == TYPE_MAP;
    size_t start = out->size;
    for (uint32_t at = member->column->offsets[slot]; at < member->column->offsets[slot + 1];
         at++) {
        buffer_byte(out, ',');
        if (is_map) {
            const struct column *keys = member->children[0].column;
            value_format_json(keys->field->type, column_get(keys, at), true, out);
            buffer_byte(out, ':');
        }
        put_value(writer, &member->children[is_map], at, out);
    }
    enclose(out, start, is_map ? "{}" : "[]");
}

static void put_value(const struct object_writer *writer, const struct member *member,
                      uint32_t slot, struct buffer *out)
{
    const struct column *column = member->column;
    if (!column_has(column, slot))
        buffer_text(out, "null");
    else if (member->type == TYPE_STRING)
        buffer_json_string(out, column_bytes(column, slot));
    else if (member->type == TYPE_LONG)
        buffer_integer(out, ((const int64_t *)column->values)[slot]);
    else if (member->type == TYPE_STRUCT)
        put_fields(writer, member, slot, out);
    else if (member->type > TYPE_STRUCT)
        put_elements(writer, member, slot, out);
    else
        value_format_json(column->field->type, column_get(column, slot), false, out);
}

/* ---- A row with rescues ---- */

static bool has_prefix(struct bytes text, struct bytes prefix)
{
    return text.size >= prefix.size && bytes_equal(bytes_make(text.data, prefix.size), prefix);
}

static size_t first_at_or_after(const struct object_writer *writer, struct bytes path)
{
    size_t low = 0;
    for (size_t high = writer->set.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (bytes_compare(writer->by_path[middle]->path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Adds the rescues below the path that no column took. One that has the name of a column here was
 * a field further up, with a dot in its name. */
static void add_leftovers(struct row_json *json, const struct field *parent)
{
    struct object_writer *writer = CONTAINER_OF(json, struct object_writer, json);
    struct buffer *out = json->out;
    size_t path_size = json->path.size;
    buffer_text(&json->path, parent->parent ? "." : "");
    struct bytes prefix = buffer_bytes(&json->path);
    for (size_t i = first_at_or_after(writer, prefix);
         i < writer->set.count && has_prefix(writer->by_path[i]->path, prefix); i++) {
        struct rescued_value *rescue = writer->by_path[i];
        struct bytes name =
            bytes_make(rescue->path.data + prefix.size, rescue->path.size - prefix.size);
        if (rescue->is_taken ||
            (parent->parent && parent->type.id == TYPE_STRUCT && field_find_child(parent, name)))
            continue;
        rescue->is_taken = true;
        buffer_text(out, out->data[out->size - 1] == '{' ? "" : ",");
        buffer_json_string(out, name);
        buffer_byte(out, ':');
        buffer_append(out, rescue->value.data, rescue->value.size);
    }
    json->path.size = path_size;
}

static const struct field *find_child(void *notes, const struct field *parent, struct bytes name)
{
    const struct field *child = column_notes_child(notes, parent, name);
    return child && !is_own(child) ? child : NULL;
}

static int compare_paths(const void *a, const void *b)
{
    return bytes_compare((*(struct rescued_value *const *)a)->path,
                         (*(struct rescued_value *const *)b)->path);
}

static void take_rescues(struct object_writer *writer, uint32_t row)
{
    struct rescued_set *set = &writer->set;
    rescued_set_clear(set);
    rescued_set_add(set, column_bytes(writer->rescued, row), writer->root.column->field, find_child,
                    writer->notes);
    writer->by_path = mem_resize(writer->by_path, set->count + 1, sizeof(struct rescued_value *));
    for (size_t i = 0; i < set->count; i++)
        writer->by_path[i] = &set->values[i];
    qsort(writer->by_path, set->count, sizeof(struct rescued_value *), compare_paths);
}

bool object_writer_add(struct object_writer *writer, uint32_t row, struct buffer *out)
{
    if (LIKELY(!writer->rescued || !column_has(writer->rescued, row)))
        return put_fields(writer, &writer->root, row, out);
    take_rescues(writer, row);
    writer->json = (struct row_json){.notes = writer->field_notes,
                                     .rescued = &writer->set,
                                     .add_members = add_leftovers,
                                     .out = out,
                                     .size_max = SIZE_MAX,
                                     .path = writer->json.path};
    buffer_reserve(&writer->json.path, 1);
    return row_json_write(&writer->json, writer->root.column, row);
}
