/* What records say outright about a table: its columns' types, and its key. */
#include "columns/declare.h"
#include "formats/shape_state.h"

static const struct type string_type = {.id = TYPE_STRING};

/* The type for a column that a record declares. False where the partitioning could not use it, and
 * the column's values must decide. */
static bool suit(enum time_use use, bool is_key, struct type *type)
{
    if (is_key && !type_can_be_key(*type))
        *type = string_type;
    return use == TIME_USE_NONE || type->id == TYPE_TIMESTAMP || type->id == TYPE_TIMESTAMPTZ ||
           (type->id == TYPE_DATE && use == TIME_USE_DAYS);
}

static bool clashes(struct shape *shape, const struct field *field, struct map *paths)
{
    struct buffer path = {0};
    struct buffer folded = {0};
    field_format_path(field, &path);
    name_fold(buffer_bytes(&path), &folded);
    bool found = shape_path_is_taken(shape, field) || map_put(paths, buffer_bytes(&folded), shape);
    buffer_free(&path);
    buffer_free(&folded);
    for (size_t i = 0; !found && i < field->child_count; i++)
        found = clashes(shape, field->children[i], paths);
    return found;
}

static void index_declared(struct shape *shape, struct field *field)
{
    enum time_use use = shape_time_use(shape, field);
    bool typed = type_is_nested(field->type) || suit(use, field->is_key, &field->type);
    if (!typed)
        field->type = kinds_type(0, use);
    *shape_facts(shape, field) = (struct facts){.typed = typed, .time_use = use};
    shape_index(shape, field);
    for (size_t i = 0; i < field->child_count; i++)
        index_declared(shape, field->children[i]);
}

static void add_declared(struct shape *shape, struct field *parent, const struct field *source)
{
    bool is_key = shape_names_key(shape, parent, bytes_of(source->name));
    size_t limit = shape->is_wide ? SCHEMA_WIDE_COLUMNS_MAX : SCHEMA_COLUMNS_MAX;
    if (is_key ? type_is_nested(source->type)
               : !shape->evolve || shape->leaf_count + field_count_leaves(source) > limit)
        return;
    int32_t last_id = shape->schema->last_field_id;
    struct field *field = schema_add_copy(shape->schema, parent, shape_end_of(parent), source);
    field->is_key = field->required = is_key;
    struct map paths = {0};
    if (clashes(shape, field, &paths)) {
        schema_remove(field);
        shape->schema->last_field_id = last_id;
    } else {
        index_declared(shape, field);
    }
    map_free(&paths, NULL);
}

static void declare_primitive(struct shape *shape, struct field *field, struct type type)
{
    struct facts *facts = shape_facts(shape, field);
    if (!shape_is_provisional(shape, field->id) || !suit(facts->time_use, field->is_key, &type))
        return;
    /* A key must still hold the values that it has taken; other columns can rescue theirs. */
    shape_retype(shape, field,
                 facts->typed || field->is_key ? kinds_join(field->type, type) : type);
    facts->typed = true;
}

static void declare_children(struct shape *shape, struct field *parent, const struct field *types)
{
    for (size_t i = 0; i < types->child_count; i++) {
        const struct field *source = types->children[i];
        struct field *field = (struct field *)shape_find(shape, parent->id, bytes_of(source->name));
        if (!field)
            add_declared(shape, parent, source);
        else if (!type_is_nested(field->type) && !type_is_nested(source->type))
            declare_primitive(shape, field, source->type);
        else if (field->type.id == source->type.id)
            declare_children(shape, field, source);
    }
}

enum shape_change shape_declare(struct shape *shape, const struct field *row)
{
    shape->change = SHAPE_SAME;
    declare_children(shape, &shape->schema->root, row);
    return shape->change;
}

bool shape_would_promote(struct shape *shape, const struct field *field, struct type type)
{
    const struct field *parent = field->parent;
    return shape->evolve && type_promotes(field->type, type) && !field->is_key &&
           !shape_is_provisional(shape, field->id) && !shape_is_declared(shape, field->id) &&
           !(parent->type.id == TYPE_MAP && field == parent->children[0]) &&
           (parent->id != 0 || !shape_computes_with(shape, field->name));
}

static void promote_children(struct shape *shape, const struct field *parent,
                             const struct field *types)
{
    for (size_t i = 0; i < types->child_count; i++) {
        const struct field *source = types->children[i];
        struct field *field = (struct field *)shape_find(shape, parent->id, bytes_of(source->name));
        if (field && shape_would_promote(shape, field, source->type))
            shape_retype(shape, field, source->type);
        else if (field && field->type.id == source->type.id)
            promote_children(shape, field, source);
    }
}

enum shape_change shape_promote(struct shape *shape, const struct field *row)
{
    shape->change = SHAPE_SAME;
    promote_children(shape, &shape->schema->root, row);
    return shape->change;
}

enum shape_change shape_add_kafka_extras(struct shape *shape)
{
    const struct field *field = declare_kafka_extras(shape->schema);
    if (!field)
        return SHAPE_SAME;
    shape_facts(shape, field)->typed = true;
    return SHAPE_ADDED;
}

static void copy_key(struct shape *shape, struct name_list key)
{
    struct keying *keying = &shape->keying;
    keying->key.names = arena_alloc(&keying->arena, key.count, sizeof *key.names);
    keying->key.count = key.count;
    for (size_t i = 0; i < key.count; i++)
        keying->key.names[i] = arena_strdup(&keying->arena, key.names[i]);
}

void shape_load_key(struct shape *shape, const struct settings *settings)
{
    struct error ignored; /* The settings have been checked. */
    (void)keying_parse(settings, &shape->keying, &ignored);
    shape->is_wide = !settings_keys_by_columns(settings);
    shape->key_is_set = shape->keying.key.count > 0;

    /* An alter may have changed the key of a table that had no rows. */
    const char *names[KEY_COLUMNS_MAX];
    struct name_list carried = {names, 0};
    bool keeps_carried = !shape->key_is_set && format_is_changes(settings->format);
    for (size_t i = 0; i < shape->schema->root.child_count; i++) {
        struct field *field = shape->schema->root.children[i];
        if (field->is_key && keeps_carried && carried.count < KEY_COLUMNS_MAX)
            names[carried.count++] = field->name;
        else if (field->is_key)
            field->is_key = field->required = false;
    }
    if (carried.count)
        copy_key(shape, carried);
    keying_mark(&shape->keying, shape->schema);
}

struct name_list shape_key(const struct shape *shape)
{
    return shape->keying.key;
}

bool shape_key_is_set(const struct shape *shape)
{
    return shape->key_is_set;
}

const char *shape_sequence(const struct shape *shape)
{
    return shape->keying.sequence;
}

static bool is_same_name(struct shape *shape, struct bytes name, const char *other)
{
    struct buffer *folded = &shape->key;
    folded->size = 0;
    name_fold(name, folded);
    size_t size = folded->size;
    name_fold(bytes_of(other), folded);
    return folded->size == 2 * size && memcmp(folded->data, folded->data + size, size) == 0;
}

bool shape_computes_with(struct shape *shape, const char *name)
{
    const struct keying *keying = &shape->keying;
    bool found = keying->sequence && is_same_name(shape, bytes_of(name), keying->sequence);
    for (size_t i = 0; i < keying->group_count; i++)
        found |= is_same_name(shape, bytes_of(name), keying->groups[i].guard);
    for (size_t i = 0; i < keying->aggregate_count; i++)
        found |= is_same_name(shape, bytes_of(name), keying->aggregates[i].column);
    return found;
}

bool shape_names_key(struct shape *shape, const struct field *parent, struct bytes name)
{
    bool found = false;
    for (size_t i = 0; !found && parent->id == 0 && i < shape->keying.key.count; i++)
        found = is_same_name(shape, name, shape->keying.key.names[i]);
    return found;
}

/* Stands for a top-level column that may not exist. */
static struct field as_column(const struct shape *shape, const char *name)
{
    return (struct field){.name = (char *)name, .parent = &shape->schema->root};
}

bool shape_can_key(struct shape *shape, const char *name)
{
    struct field column = as_column(shape, name);
    return shape_can_name(bytes_of(name)) &&
           (shape_find(shape, 0, bytes_of(name)) || !shape_path_is_taken(shape, &column));
}

enum shape_change shape_set_key(struct shape *shape, struct name_list key)
{
    copy_key(shape, key);
    keying_mark(&shape->keying, shape->schema);
    return SHAPE_ADDED;
}

struct type shape_key_type(struct shape *shape, const char *name, const struct type *declared)
{
    const struct field *field = shape_find(shape, 0, bytes_of(name));
    if (field && !shape_is_provisional(shape, field->id))
        return field->type;
    struct field column = as_column(shape, name);
    enum time_use use = shape_time_use(shape, &column);
    struct type type = declared ? *declared : string_type;
    return suit(use, true, &type) ? type : (struct type){.id = TYPE_TIMESTAMPTZ};
}

enum shape_change shape_widen_key(struct shape *shape, int32_t field_id)
{
    struct field *field = schema_find_id(shape->schema, field_id);
    shape->change = SHAPE_SAME;
    shape_retype(shape, field, shape_key_type(shape, field->name, NULL));
    shape_facts(shape, field)->typed = true;
    return shape->change;
}
