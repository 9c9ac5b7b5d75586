#include "formats/typed/form.h"

#include <stdlib.h>

#include "formats/carried.h"
#include "formats/kinds.h"
#include "formats/moment.h"
#include "formats/shredder.h"

static struct form *new_form(struct form_builder *builder)
{
    struct form *form = arena_alloc(builder->arena, 1, sizeof *form);
    form->slot_mask = UINT32_MAX;
    form->low = 1; /* above `high` */
    builder->form_count++;
    return form;
}

bool form_build(struct form_builder *builder, form_filler *fill, const void *schema,
                struct form **out, struct error *err)
{
    for (builder->repeats = FORM_REPEATS_MAX;; builder->repeats--) {
        builder->schema = schema_new();
        builder->form_count = 0;
        builder->types[0] = schema;
        builder->type_count = 1;
        struct form *root = *out = new_form(builder);
        root->field = &builder->schema->root;
        root->twin = builder->role == ROLE_EVENT ? NULL : &shape_schema(builder->shape)->root;
        bool ok = fill(builder, root, schema);
        map_free(&builder->names, NULL);
        bool may_shrink = builder->has_recursion && builder->repeats > 1;
        if (ok && (!may_shrink || field_count_leaves(root->field) <= SCHEMA_COLUMNS_MAX))
            return true;
        schema_free(builder->schema);
        if (!may_shrink)
            return error_set(err, ERROR_LIMIT,
                             "it has over %d fields, or a name that no column can have", FORMS_MAX);
    }
}

void form_reserve(struct form_builder *builder, struct form *parent, size_t child_count)
{
    parent->children = arena_alloc(builder->arena, child_count, sizeof(struct form *));
}

struct form *form_add_blank(struct form_builder *builder, struct form *parent)
{
    if (builder->form_count >= FORMS_MAX)
        return NULL;
    return parent->children[parent->child_count++] = new_form(builder);
}

const struct field *form_find_twin(struct form_builder *builder, const struct form *parent,
                                   const char *name)
{
    bool is_root = !parent->field->parent;
    if (is_root && builder->role == ROLE_EVENT &&
        (strcmp(name, "before") == 0 || strcmp(name, "after") == 0))
        return &shape_schema(builder->shape)->root;
    if (!parent->twin || parent->twin->type.id != parent->field->type.id ||
        (is_root && builder->is_bare && builder->role == ROLE_KEY))
        return NULL;
    return shape_find(builder->shape, parent->twin->id, bytes_of(name));
}

static bool claim_name(struct form_builder *builder, const struct form *parent, const char *name)
{
    struct buffer key = {0};
    buffer_append(&key, &parent->field->id, sizeof parent->field->id);
    name_fold(bytes_of(name), &key);
    bool is_free = !map_put(&builder->names, buffer_bytes(&key), builder);
    buffer_free(&key);
    return is_free;
}

/* Names that differ only in letter case are one column's, so a later field gets a number. */
struct form *form_add(struct form_builder *builder, struct form *parent, const char *name)
{
    const char *wanted = name;
    for (unsigned number = 2; number < SCHEMA_COLUMNS_MAX && shape_can_name(bytes_of(name));
         number++) {
        const struct field *twin = form_find_twin(builder, parent, name);
        name = twin && twin->parent ? twin->name : name;
        if (!claim_name(builder, parent, name)) {
            name = arena_printf(builder->arena, "%s_%u", wanted, number);
            if (++builder->form_count < FORMS_MAX)
                continue;
        }
        struct form *form = form_add_blank(builder, parent);
        if (form) {
            form->twin = twin;
            form->is_repeated = parent->is_repeated || parent->field->type.id != TYPE_STRUCT;
            form->field = schema_add(builder->schema, parent->field, parent->field->child_count,
                                     bytes_of(name), (struct type){.id = TYPE_BOOLEAN});
        }
        return form;
    }
    return NULL;
}

static bool is_timestamp(enum type_id type)
{
    return type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
}

/* Whether a column of `type` can take the values directly, perhaps under another cast. */
static bool suit(enum cast *cast, enum type_id own, enum type_id type)
{
    bool is_integer = type == TYPE_INT || type == TYPE_LONG;
    switch (*cast) {
    case CAST_REAL:
        return type == TYPE_DOUBLE;
    case CAST_INTEGER:
        if (own != TYPE_DECIMAL && (type == TYPE_DATE || is_timestamp(type)))
            *cast = type == TYPE_DATE ? CAST_DAYS : CAST_EPOCH;
        return *cast != CAST_INTEGER || is_integer || type == TYPE_DOUBLE || type == TYPE_DECIMAL ||
               type == TYPE_STRING;
    case CAST_DECIMAL:
        return is_integer || type == TYPE_DECIMAL || type == TYPE_STRING;
    case CAST_DAYS:
    case CAST_TIME:
    case CAST_TIMESTAMP:
        *cast = is_integer ? CAST_INTEGER : *cast;
        return is_integer || (*cast == CAST_TIMESTAMP && is_timestamp(type));
    case CAST_TEXT:
    case CAST_SPELLED:
        *cast = type == TYPE_STRING || type == TYPE_BINARY ? CAST_TEXT : CAST_SPELLED;
        return true;
    case CAST_BINARY:
        *cast = type == TYPE_STRING && own == TYPE_BINARY ? CAST_BINARY_TEXT : *cast;
        return *cast == CAST_BINARY_TEXT || type == TYPE_BINARY;
    default:
        return false;
    }
}

/* Whether the column is about to take the schema's type, which is wider. */
static bool will_widen(const struct form_builder *builder, const struct field *twin,
                       struct type type)
{
    struct type joined = kinds_join(twin->type, type);
    if (!shape_is_provisional(builder->shape, twin->id))
        return shape_would_promote(builder->shape, twin, type);
    return (joined.id != TYPE_STRING || type.id == TYPE_STRING) && !type_equal(joined, twin->type);
}

static void set_range(struct form *form, int64_t low, int64_t high, int64_t factor)
{
    form->low = low / factor;
    form->high = high / factor;
    form->factor = factor;
}

static void choose_range(struct form *form)
{
    enum type_id type = form->field->type.id;
    int64_t factor = form->scale == 3 ? 1000 : 1;
    if (form->cast == CAST_INTEGER && type == TYPE_LONG)
        set_range(form, INT64_MIN, INT64_MAX, 1);
    else if (form->cast == CAST_INTEGER && type == TYPE_INT)
        set_range(form, INT32_MIN, INT32_MAX, 1);
    else if (form->cast == CAST_DAYS)
        set_range(form, MOMENT_DAY_FIRST, MOMENT_DAY_END - 1, 1);
    else if (form->cast == CAST_TIME && form->scale < 9)
        set_range(form, 0, MICROS_PER_DAY - 1, factor);
    else if (form->cast == CAST_TIMESTAMP && form->scale < 9)
        set_range(form, MOMENT_DAY_FIRST * MICROS_PER_DAY, MOMENT_DAY_END * MICROS_PER_DAY - 1,
                  factor);
}

void form_make_leaf(struct form_builder *builder, struct form *form, enum cast cast,
                    struct type type, int scale)
{
    const struct field *twin = builder->role == ROLE_AS_WRITTEN ? NULL : form->twin;
    /* A map's key cannot be left out, so it never takes a type that it might not fit. */
    bool is_map_key = form->field->required;
    if (twin && !is_map_key && !type_is_nested(twin->type) && !type_equal(twin->type, type) &&
        !will_widen(builder, twin, type) && suit(&cast, type.id, twin->type.id))
        type = twin->type;
    form->cast = cast;
    form->scale = cast == CAST_INTEGER ? 0 : scale;
    form->field->type = type;
    choose_range(form);
}

void form_make_decimal(struct form_builder *builder, struct form *form, int precision, int scale)
{
    struct type type = carried_decimal(precision, precision ? scale : 0);
    const struct field *parent = form->field->parent;
    bool is_column =
        builder->role == ROLE_EVENT ? parent->parent && !parent->parent->parent : !parent->parent;
    if (type.id == TYPE_STRING && is_column)
        type = carried_unsized_number(builder->shape, form->field->name);
    form_make_leaf(builder, form, CAST_DECIMAL, type, scale);
}

struct symbol *form_make_symbols(struct form_builder *builder, struct form *form, const void *type,
                                 size_t count)
{
    form->field->type = (struct type){.id = TYPE_STRING};
    form->cast = CAST_TEXT;
    form->symbol_count = count;
    form->symbols = map_get(builder->symbols, MAP_KEY(type));
    if (form->symbols)
        return NULL;
    struct symbol *symbols = arena_alloc(builder->arena, count, sizeof *symbols);
    map_put(builder->symbols, MAP_KEY(type), symbols);
    form->symbols = symbols;
    return symbols;
}

struct symbol form_symbol(struct form_builder *builder, const char *name, int32_t number)
{
    struct bytes text = bytes_of(name);
    text.data = memcpy(arena_alloc(builder->arena, text.size + BUFFER_SLACK_BYTES, 1), text.data,
                       text.size);
    return (struct symbol){text, number};
}

bool form_enter(struct form_builder *builder, struct form *form, enum type_id type,
                const void *named)
{
    unsigned repeats = 0;
    for (size_t i = 0; named && i < builder->type_count; i++)
        repeats += builder->types[i] == named;
    builder->has_recursion |= repeats > 0;
    bool has_twin = form->twin && form->twin->type.id == type;
    bool is_cut = repeats >= builder->repeats || builder->form_count >= SCHEMA_WIDE_COLUMNS_MAX;
    if (builder->type_count >= SCHEMA_DEPTH_MAX - 1 || (is_cut && !has_twin) ||
        (form->twin && form->twin->type.id == TYPE_BINARY)) {
        form->cast = CAST_BINARY;
        form->field->type.id = TYPE_BINARY;
        return false;
    }
    form_enter_list(builder, form, type);
    builder->types[builder->type_count - 1] = named;
    return true;
}

void form_enter_list(struct form_builder *builder, struct form *form, enum type_id type)
{
    form->field->type.id = type;
    builder->types[builder->type_count++] = NULL;
}

void form_leave(struct form_builder *builder)
{
    builder->type_count--;
}

bool form_matches(const struct form *form, bool allows_gaps)
{
    if (!form->field || !form->twin)
        return !form->field || allows_gaps;
    TRY(type_equal(form->field->type, form->twin->type));
    for (size_t i = 0; i < form->child_count; i++)
        TRY(form_matches(form->children[i], allows_gaps));
    return true;
}

/* `field` is of a schema with the same ids as that of `rows`. */
static struct column *find_column(const struct rows *rows, const struct field *field)
{
    if (!field->parent)
        return (struct column *)&rows->root;
    struct column *column = find_column(rows, field->parent)->children;
    while (column->field->id != field->id)
        column++;
    return column;
}

void form_aim(struct form *form, const struct rows *rows, bool at_twins)
{
    const struct field *field = at_twins ? form->twin : form->field;
    form->column = field ? find_column(rows, field) : NULL;
    form->slot_bytes = field ? shred_slot_bytes(form->column) : 0;
    form->slot_mask = UINT32_MAX;
    for (size_t i = 0; i < form->child_count; i++)
        form_aim(form->children[i], rows, at_twins);
}
