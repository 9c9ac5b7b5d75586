/* A value that changes type is written as the JSON that a record would hold, with its rescued parts
 * back in their places, and is then shredded as a record is. All other values are copied. */
#include "formats/retyper.h"

#include <stdlib.h>

#include "catalog/column_notes.h"
#include "formats/aggregate.h"
#include "formats/number.h"
#include "formats/packed.h"
#include "formats/rescued_set.h"
#include "formats/shredder.h"

/* What becomes of a field of `before`. */
struct fate {
    struct retyped *retyped;           /* or NULL */
    bool holds_retyped;                /* it, or a field below it */
    const struct aggregate *aggregate; /* or NULL */
};

struct retyper {
    struct retyper_options options;
    struct fate *fates; /* by id */
    json_t *notes;
    struct keying keying;
    struct map children;   /* a parent's id and a name, to what column_notes_child gave */
    struct column **twins; /* for each top-level column of `before` */
    struct shape *shape;
    struct rows rows;
    struct shredder *shredder;

    /* Of the row in hand. */
    struct rescued_set rescued;
    size_t old_count; /* the values that it came with */
    size_t taken_count;
    bool is_changed;
    struct buffer path;
    struct buffer text;
    struct buffer scratch;
};

enum { CHILDREN_KEPT_MAX = 10000 };

static struct fate fate_of(const struct retyper *retyper, const struct field *field)
{
    return field->id <= retyper->options.before->last_field_id ? retyper->fates[field->id]
                                                               : (struct fate){0};
}

static struct column *find_column(const struct rows *rows, const char *name)
{
    const struct field *field = field_find_child(&rows->schema->root, bytes_of(name));
    return field ? rows_column(rows, field) : NULL;
}

static void find_aggregates(struct retyper *retyper)
{
    struct keying *keying = &retyper->keying;
    struct error ignored; /* The settings have been checked. */
    (void)keying_parse(retyper->options.settings, keying, &ignored);
    for (size_t i = 0; i < keying->aggregate_count; i++) {
        const struct field *field = field_find_child(&retyper->options.before->root,
                                                     bytes_of(keying->aggregates[i].column));
        if (field && (field->type.id == TYPE_INT || field->type.id == TYPE_LONG))
            retyper->fates[field->id].aggregate = &keying->aggregates[i];
    }
}

struct retyper *retyper_new(const struct retyper_options *options)
{
    const struct field *root = &options->before->root;
    struct retyper *retyper = mem_alloc(sizeof *retyper);
    *retyper = (struct retyper){
        .options = *options,
        .fates = mem_zalloc((size_t)options->before->last_field_id + 1, sizeof(struct fate)),
        .notes = column_notes_read(options->settings->explicit),
        .twins = mem_zalloc(root->child_count, sizeof(struct column *)),
    };
    for (size_t i = 0; i < options->column_count; i++) {
        const struct field *field = schema_find_id(options->before, options->columns[i].old_id);
        retyper->fates[field->id].retyped = &options->columns[i];
        for (; field; field = field->parent)
            retyper->fates[field->id].holds_retyped = true;
    }
    find_aggregates(retyper);
    struct schema *plain = schema_copy(options->after);
    for (size_t i = plain->root.child_count; i-- > 0;)
        if (plain->root.children[i]->id > plain->last_field_id)
            schema_remove(plain->root.children[i]);
    retyper->shape = shape_new(plain, options->settings);
    schema_free(plain);
    rows_init(&retyper->rows, options->after);
    retyper->shredder = shredder_new(retyper->shape, &retyper->rows, options->settings);
    for (size_t i = 0; i < root->child_count; i++)
        retyper->twins[i] = find_column(&retyper->rows, root->children[i]->name);
    return retyper;
}

void retyper_free(struct retyper *retyper)
{
    if (!retyper)
        return;
    shredder_free(retyper->shredder);
    rows_free(&retyper->rows);
    shape_free(retyper->shape);
    rescued_set_free(&retyper->rescued);
    buffer_free(&retyper->path);
    buffer_free(&retyper->text);
    buffer_free(&retyper->scratch);
    map_free(&retyper->children, NULL);
    json_decref(retyper->notes);
    keying_free(&retyper->keying);
    free(retyper->twins);
    free(retyper->fates);
    free(retyper);
}

static const struct field *find_child(void *context, const struct field *parent, struct bytes name)
{
    struct retyper *retyper = context;
    struct buffer *key = &retyper->scratch;
    key->size = 0;
    buffer_append(key, &parent->id, sizeof parent->id);
    buffer_append(key, name.data, name.size);
    const struct field *child = map_get(&retyper->children, buffer_bytes(key));
    if (!child) {
        child = column_notes_child(retyper->notes, parent, name);
        if (retyper->children.count < CHILDREN_KEPT_MAX)
            map_put(&retyper->children, buffer_bytes(key), (void *)(child ? child : parent));
    }
    return child == parent ? NULL : child;
}

static bool is_null(const struct column *column, uint32_t slot)
{
    return slot >= column->count || !column->valid[slot];
}

static void format_primitive(struct retyper *retyper, const struct column *column, uint32_t slot,
                             struct buffer *out)
{
    retyper->scratch.size = 0;
    packed_write_field(column, slot, &retyper->scratch);
    packed_format_value(column->field,
                        packed_find(buffer_bytes(&retyper->scratch), column->field->id), out);
}

/* Appends a map's key as the text of a member's name. */
static void format_key(struct retyper *retyper, const struct column *keys, uint32_t slot,
                       struct buffer *out)
{
    if (keys->field->type.id == TYPE_STRING) {
        struct bytes text = column_get(keys, slot).bytes;
        buffer_append(out, text.data, text.size);
        return;
    }
    size_t start = out->size;
    format_primitive(retyper, keys, slot, out);
    if (out->data[start] == '"') {
        out->size -= 2;
        memmove(out->data + start, out->data + start + 1, out->size - start);
    }
}

/* Extends the path to a struct's child, or to the element in `slot` of a list or map that starts
 * at `first`. Gives the step's name. */
static struct bytes enter(struct retyper *retyper, const struct column *parent, size_t child,
                          uint32_t slot, uint32_t first)
{
    struct buffer *path = &retyper->path;
    enum type_id type = parent->field->type.id;
    if (type == TYPE_LIST) {
        buffer_byte(path, '[');
        buffer_integer(path, slot - first);
        buffer_byte(path, ']');
        return bytes_make(NULL, 0);
    }
    if (parent->field->parent)
        buffer_byte(path, '.');
    size_t start = path->size;
    if (type == TYPE_MAP)
        format_key(retyper, &parent->children[0], slot, path);
    else
        buffer_text(path, parent->children[child].field->name);
    return bytes_make(path->data + start, path->size - start);
}

/* ---- A value as JSON ---- */

static bool compose(struct retyper *retyper, const struct column *column, uint32_t slot);

static void open_member(struct buffer *text, struct bytes name)
{
    if (text->data[text->size - 1] != '{')
        buffer_byte(text, ',');
    buffer_json_string(text, name);
    buffer_byte(text, ':');
}

/* What follows the path in hand in a rescued value's path; `data` is NULL if it lies elsewhere. */
static struct bytes rest_of(const struct retyper *retyper, const struct rescued_value *value)
{
    struct bytes here = buffer_bytes(&retyper->path);
    if (value->is_taken || value->path.size < here.size ||
        memcmp(value->path.data, here.data, here.size) != 0)
        return bytes_make(NULL, 0);
    return bytes_make(value->path.data + here.size, value->path.size - here.size);
}

/* Fields of the struct in hand that were rescued for want of a column. */
static void compose_strays(struct retyper *retyper, const struct field *parent)
{
    for (size_t i = 0; i < retyper->old_count; i++) {
        struct rescued_value *value = &retyper->rescued.values[i];
        struct bytes rest = rest_of(retyper, value);
        if (rest.size < 2 || rest.data[0] != '.')
            continue;
        struct bytes name = bytes_make(rest.data + 1, rest.size - 1);
        if (memchr(name.data, '.', name.size) || memchr(name.data, '[', name.size) ||
            find_child(retyper, parent, name))
            continue;
        open_member(&retyper->text, name);
        buffer_append(&retyper->text, value->value.data, value->value.size);
        value->is_taken = true;
        retyper->taken_count++;
    }
}

static void compose_struct(struct retyper *retyper, const struct column *column, uint32_t slot)
{
    size_t path_size = retyper->path.size;
    buffer_byte(&retyper->text, '{');
    for (size_t i = 0; i < column->field->child_count; i++) {
        size_t text_size = retyper->text.size;
        open_member(&retyper->text, enter(retyper, column, i, slot, slot));
        if (!compose(retyper, &column->children[i], slot))
            retyper->text.size = text_size;
        retyper->path.size = path_size;
    }
    compose_strays(retyper, column->field);
    buffer_byte(&retyper->text, '}');
}

static void compose_elements(struct retyper *retyper, const struct column *column, uint32_t slot)
{
    bool is_map = column->field->type.id == TYPE_MAP;
    size_t path_size = retyper->path.size;
    uint32_t first = column->offsets[slot];
    buffer_byte(&retyper->text, is_map ? '{' : '[');
    for (uint32_t element = first; element < column->offsets[slot + 1]; element++) {
        struct bytes name = enter(retyper, column, 0, element, first);
        if (is_map)
            open_member(&retyper->text, name);
        else if (element > first)
            buffer_byte(&retyper->text, ',');
        if (!compose(retyper, &column->children[is_map], element))
            buffer_text(&retyper->text, "null");
        retyper->path.size = path_size;
    }
    buffer_byte(&retyper->text, is_map ? '}' : ']');
}

/* Appends to `text`. False for a null. */
static bool compose(struct retyper *retyper, const struct column *column, uint32_t slot)
{
    if (is_null(column, slot)) {
        struct rescued_value *value =
            rescued_set_find(&retyper->rescued, buffer_bytes(&retyper->path));
        TRY(value);
        buffer_append(&retyper->text, value->value.data, value->value.size);
        value->is_taken = true;
        retyper->taken_count++;
        return true;
    }
    if (!type_is_nested(column->field->type))
        format_primitive(retyper, column, slot, &retyper->text);
    else if (column->field->type.id == TYPE_STRUCT)
        compose_struct(retyper, column, slot);
    else
        compose_elements(retyper, column, slot);
    return true;
}

/* A string column keeps objects and arrays as their text, which a nested type takes apart again. */
static bool compose_from_text(struct retyper *retyper, const struct column *from, uint32_t slot,
                              const struct field *to)
{
    TRY(from->field->type.id == TYPE_STRING && type_is_nested(to->type) && !is_null(from, slot));
    struct buffer *text = &retyper->text;
    struct bytes value = column_get(from, slot).bytes;
    buffer_append(text, value.data, value.size);
    *buffer_reserve(text, 1) = '}';
    struct json_scan scan = {.end = text->data + text->size + 1};
    struct json_token token;
    bool fits = text->size > 0 && text->data[0] == (to->type.id == TYPE_LIST ? '[' : '{') &&
                json_read(&scan, text->data, &retyper->scratch, &token) == scan.end - 1;
    text->size = fits ? text->size : 0;
    return fits;
}

/* An aggregate's value is in two parts while its column takes no fractions. Joins them in `text`,
 * if the new type holds the result. */
static void join_fractions(struct retyper *retyper, const struct aggregate *aggregate,
                           struct type to)
{
    struct rescued_value *part = rescued_set_find(&retyper->rescued, buffer_bytes(&retyper->path));
    struct buffer *joined = &retyper->scratch;
    joined->size = 0;
    if (!part || !aggregate_is_fraction(part->value) ||
        !aggregate_fold(aggregate->op, buffer_bytes(&retyper->text), part->value, joined))
        return;
    struct number number;
    int128 unscaled;
    double real;
    if (!number_parse(buffer_bytes(joined), &number) ||
        !(to.id == TYPE_DECIMAL ? number_to_decimal(&number, to, &unscaled)
                                : (to.id == TYPE_FLOAT || to.id == TYPE_DOUBLE) &&
                                      number_to_real(&number, to.id, &real)))
        return;
    retyper->text.size = 0;
    buffer_append(&retyper->text, joined->data, joined->size);
    part->is_taken = true;
    retyper->taken_count++;
}

/* ---- Rows ---- */

/* Adds what the shredder could not place to the row's rescued values, and gives their number. */
static size_t keep_misfits(struct retyper *retyper, bool was_shredded)
{
    struct buffer *object = &retyper->scratch;
    size_t count = retyper->rescued.count;
    object->size = 0;
    if (!was_shredded) {
        buffer_byte(object, '{');
        open_member(object, buffer_bytes(&retyper->path));
        buffer_append(object, retyper->text.data, retyper->text.size);
        buffer_byte(object, '}');
    } else if (shredder_report(retyper->shredder)->rescues.count > 0) {
        shredder_format_rescues(retyper->shredder, object);
    }
    if (object->size > 0)
        rescued_set_add(&retyper->rescued, buffer_bytes(object), NULL, NULL, NULL);
    return retyper->rescued.count - count;
}

static void convert_value(struct retyper *retyper, struct column *to, uint32_t to_slot,
                          const struct column *from, uint32_t slot)
{
    struct buffer *text = &retyper->text;
    text->size = retyper->taken_count = 0;
    if (!compose_from_text(retyper, from, slot, to->field) && !compose(retyper, from, slot))
        return;
    struct fate fate = fate_of(retyper, from->field);
    if (fate.aggregate)
        join_fractions(retyper, fate.aggregate, to->field->type);
    /* A sum that overflowed has both a value and a rescued term, which stays. */
    fate.retyped->remaining +=
        rescued_set_find(&retyper->rescued, buffer_bytes(&retyper->path)) != NULL;
    *buffer_reserve(text, 1) = '}';
    size_t misfits =
        keep_misfits(retyper, shredder_run_value(retyper->shredder, to->field, to_slot,
                                                 buffer_bytes(text), buffer_bytes(&retyper->path)));
    struct retyped *counts = fate.retyped;
    size_t taken = retyper->taken_count;
    counts->recovered += taken > misfits ? taken - misfits : 0;
    counts->displaced += misfits > taken ? misfits - taken : 0;
    counts->remaining += misfits;
    retyper->is_changed |= taken != misfits || (taken > 0 && type_is_nested(to->field->type));
}

static void carry(struct retyper *retyper, struct column *to, uint32_t to_slot,
                  const struct column *from, uint32_t slot);

/* Only a value on the way to a retyped one needs its path. */
static void carry_child(struct retyper *retyper, struct column *to, uint32_t to_slot,
                        const struct column *parent, size_t child, uint32_t slot, uint32_t first)
{
    size_t path_size = retyper->path.size;
    if (fate_of(retyper, parent->children[child].field).holds_retyped)
        enter(retyper, parent, child, slot, first);
    carry(retyper, to, to_slot, &parent->children[child], slot);
    retyper->path.size = path_size;
}

static void carry(struct retyper *retyper, struct column *to, uint32_t to_slot,
                  const struct column *from, uint32_t slot)
{
    const struct field *field = from->field;
    if (fate_of(retyper, field).retyped) {
        convert_value(retyper, to, to_slot, from, slot);
    } else if (is_null(from, slot)) {
        return;
    } else if (!type_is_nested(field->type)) {
        column_put(to, to_slot, column_get(from, slot));
    } else if (field->type.id == TYPE_STRUCT) {
        column_open(to, to_slot);
        for (size_t i = 0; i < field->child_count; i++)
            carry_child(retyper, &to->children[i], to_slot, from, i, slot, slot);
    } else {
        column_open_list(to, to_slot);
        uint32_t first = from->offsets[slot];
        for (uint32_t element = first; element < from->offsets[slot + 1]; element++) {
            uint32_t to_element = column_add_element(to);
            for (size_t i = 0; i < field->child_count; i++)
                carry_child(retyper, &to->children[i], to_element, from, i, element, first);
        }
    }
}

/* The columns that a row's rescued values and its changes go to; each may be NULL. */
struct own {
    const struct column *old_rescued;
    struct column *rescued;
    struct column *last_updated;
};

static bool carry_row(struct retyper *retyper, const struct own *own, const struct rows *rows,
                      uint32_t row)
{
    struct rescued_set *set = &retyper->rescued;
    uint32_t slot = retyper->rows.count;
    rescued_set_clear(set);
    if (own->old_rescued && !is_null(own->old_rescued, row))
        rescued_set_add(set, column_get(own->old_rescued, row).bytes,
                        &retyper->options.before->root, find_child, retyper);
    retyper->old_count = set->count;
    retyper->is_changed = false;
    for (size_t i = 0; i < rows->schema->root.child_count; i++)
        carry_child(retyper, retyper->twins[i], slot, &rows->root, i, row, row);
    retyper->rows.count++;
    if (!retyper->is_changed)
        return true;
    TRY(own->rescued);
    retyper->text.size = 0;
    rescued_set_format(set, &retyper->text);
    column_truncate(own->rescued, slot);
    if (retyper->text.size > 0)
        column_put_bytes(own->rescued, slot, buffer_bytes(&retyper->text));
    if (own->last_updated && own->last_updated->field->id > retyper->options.after->last_field_id)
        column_truncate(own->last_updated, slot);
    return true;
}

const struct rows *retyper_run(struct retyper *retyper, const struct rows *rows, uint32_t first,
                               uint32_t end)
{
    struct own own = {find_column(rows, COLUMN_RESCUED),
                      find_column(&retyper->rows, COLUMN_RESCUED),
                      find_column(&retyper->rows, COLUMN_LAST_UPDATED)};
    rows_truncate(&retyper->rows, 0);
    for (uint32_t row = first; row < end; row++)
        if (!carry_row(retyper, &own, rows, row))
            return NULL;
    return &retyper->rows;
}
