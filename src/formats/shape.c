#include "formats/shape.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/column_notes.h"
#include "columns/declare.h"
#include "formats/shape_state.h"

static struct bytes name_key(struct shape *shape, int32_t parent_id, struct bytes name)
{
    shape->key.size = 0;
    buffer_append(&shape->key, &parent_id, sizeof parent_id);
    name_fold(name, &shape->key);
    return buffer_bytes(&shape->key);
}

static struct bytes path_key(struct shape *shape, const struct field *field)
{
    struct buffer path = {0};
    field_format_path(field, &path);
    shape->key.size = 0;
    name_fold(buffer_bytes(&path), &shape->key);
    buffer_free(&path);
    return buffer_bytes(&shape->key);
}

static bool is_own_column(const struct field *field)
{
    return field->parent->id == 0 &&
           (strcmp(field->name, COLUMN_KAFKA) == 0 || strcmp(field->name, COLUMN_RAW) == 0 ||
            strcmp(field->name, COLUMN_RESCUED) == 0);
}

struct facts *shape_facts(struct shape *shape, const struct field *field)
{
    while (shape->fact_count <= (size_t)field->id)
        (void)ARRAY_PUSH(shape->facts, shape->fact_count);
    return &shape->facts[field->id];
}

const json_t *shape_former_names(const struct shape *shape, const struct field *field)
{
    return json_object_get(column_notes_find(shape->notes, field), "was");
}

static void index_former_names(struct shape *shape, const struct field *parent)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        if (is_own_column(parent->children[i]))
            continue;
        const json_t *names = shape_former_names(shape, parent->children[i]);
        for (size_t j = 0; j < json_array_size(names); j++) {
            struct bytes name = bytes_of(json_string_value(json_array_get(names, j)));
            if (!shape_find(shape, parent->id, name))
                map_put(&shape->names, name_key(shape, parent->id, name), parent->children[i]);
        }
        index_former_names(shape, parent->children[i]);
    }
}

/* `declared` is the same struct, list or map in tarn.columns, or NULL. */
static void index_children(struct shape *shape, const struct field *parent,
                           const struct field *declared, bool fillable)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        struct field *field = parent->children[i];
        struct bytes name = bytes_of(field->name);
        const struct field *twin = declared ? field_find_child(declared, name) : NULL;
        bool is_users = fillable && !is_own_column(field);
        shape_facts(shape, field)->declared = twin != NULL;
        map_put(&shape->paths, path_key(shape, field), field);
        if (is_users)
            map_put(&shape->names, name_key(shape, parent->id, name), field);
        shape->leaf_count += is_users && !type_is_nested(field->type);
        index_children(shape, field, twin, is_users);
    }
}

struct shape *shape_new(const struct schema *committed, const struct settings *settings)
{
    struct shape *shape = mem_zalloc(1, sizeof *shape);
    shape->schema = schema_copy(committed);
    shape->evolve = settings->evolve && settings->format != FORMAT_RAW;
    declare_own_columns(shape->schema);
    shape->last_fixed_id = shape->schema->last_field_id;

    /* Settings were checked when they were set, so these fail only on an empty text. */
    struct error ignored;
    struct schema *declared = NULL;
    (void)schema_parse(settings->columns, &declared, &ignored);
    (void)partition_terms_parse(settings->partition_by, &shape->terms, &ignored);
    index_children(shape, &shape->schema->root, declared ? &declared->root : NULL, true);
    schema_free(declared);
    shape->notes = column_notes_read(settings->explicit);
    index_former_names(shape, &shape->schema->root);
    if (settings->format_version >= 3) {
        map_put(&shape->paths, bytes_of(COLUMN_ROW_ID), &shape->schema->root);
        map_put(&shape->paths, bytes_of(COLUMN_LAST_UPDATED), &shape->schema->root);
    }
    shape_load_key(shape, settings);
    return shape;
}

void shape_free(struct shape *shape)
{
    if (!shape)
        return;
    schema_free(shape->schema);
    free(shape->facts);
    json_decref(shape->notes);
    map_free(&shape->names, NULL);
    map_free(&shape->paths, NULL);
    keying_free(&shape->keying);
    partition_terms_free(&shape->terms);
    buffer_free(&shape->key);
    buffer_free(&shape->scratch);
    free(shape);
}

const struct schema *shape_schema(const struct shape *shape)
{
    return shape->schema;
}

const struct field *shape_find(struct shape *shape, int32_t parent_id, struct bytes name)
{
    return map_get(&shape->names, name_key(shape, parent_id, name));
}

bool shape_is_provisional(const struct shape *shape, int32_t field_id)
{
    return field_id > shape->last_fixed_id;
}

bool shape_is_inferring(const struct shape *shape, int32_t field_id)
{
    return shape_is_provisional(shape, field_id) && !shape->facts[field_id].typed;
}

bool shape_is_declared(const struct shape *shape, int32_t field_id)
{
    return shape->facts[field_id].declared;
}

bool shape_may_add(const struct shape *shape)
{
    return shape->evolve && shape->leaf_count < SCHEMA_COLUMNS_MAX;
}

bool shape_may_retype(const struct shape *shape, int32_t field_id, const struct json_token *token)
{
    return !shape->facts[field_id].typed && (kind_of(token) & ~shape->facts[field_id].kinds) != 0;
}

enum time_use shape_time_use(struct shape *shape, const struct field *field)
{
    enum time_use use = TIME_USE_NONE;
    struct buffer path = {0};
    for (size_t i = 0; i < shape->terms.count; i++) {
        const struct partition_term *term = &shape->terms.items[i];
        enum transform_id id = term->transform.id;
        path.size = 0;
        name_fold(bytes_of(term->path), &path);
        if (id < TRANSFORM_YEAR || id > TRANSFORM_HOUR ||
            !bytes_equal(buffer_bytes(&path), path_key(shape, field)))
            continue;
        use = id == TRANSFORM_HOUR || use == TIME_USE_HOURS ? TIME_USE_HOURS : TIME_USE_DAYS;
    }
    buffer_free(&path);
    return use;
}

size_t shape_end_of(const struct field *parent)
{
    size_t end = parent->child_count;
    while (end > 0 && is_own_column(parent->children[end - 1]))
        end--;
    return end;
}

bool shape_path_is_taken(struct shape *shape, const struct field *field)
{
    return map_get(&shape->paths, path_key(shape, field)) != NULL;
}

void shape_index(struct shape *shape, struct field *field)
{
    map_put(&shape->paths, path_key(shape, field), field);
    map_put(&shape->names, name_key(shape, field->parent->id, bytes_of(field->name)), field);
    shape->leaf_count += !type_is_nested(field->type);
    shape->change = shape_change_max(shape->change, SHAPE_ADDED);
}

void shape_retype(struct shape *shape, struct field *field, struct type type)
{
    if (!type_equal(type, field->type))
        shape->change = SHAPE_RETYPED;
    field->type = type;
}

static struct type infer_type(struct shape *shape, const struct field *field)
{
    const struct facts *facts = shape_facts(shape, field);
    struct type type = kinds_type(facts->kinds, facts->time_use);
    return field->is_key && !type_can_be_key(type) ? (struct type){.id = TYPE_STRING} : type;
}

static void learn_value(struct shape *shape, struct field *field, const struct json_token *token,
                        unsigned depth);

bool shape_can_name(struct bytes name)
{
    return name.size > 0 && name.size <= SCHEMA_NAME_BYTES_MAX && !memchr(name.data, 0, name.size);
}

/* Adds a field for `token`, unless it breaks a limit, clashes, or would hold no primitive. */
static void add_field(struct shape *shape, struct field *parent, struct bytes name,
                      const struct json_token *token, unsigned depth)
{
    unsigned kind = kind_of(token);
    bool nested = token->kind == JSON_KIND_OBJECT || token->kind == JSON_KIND_ARRAY;
    bool is_key = shape_names_key(shape, parent, name);
    if (!(is_key ? !nested : shape_may_add(shape)) || depth > SCHEMA_DEPTH_MAX ||
        (!nested && !kind))
        return;
    int32_t last_id = shape->schema->last_field_id;
    struct type type = {.id = token->kind == JSON_KIND_ARRAY ? TYPE_LIST : TYPE_STRUCT};
    struct field *field = schema_add(shape->schema, parent, shape_end_of(parent), name, type);
    field->is_key = field->required = is_key;
    *shape_facts(shape, field) = (struct facts){.kinds = kind};

    bool keep = !shape_path_is_taken(shape, field);
    if (keep && nested) {
        learn_value(shape, field, token, depth);
        keep = field->child_count > 0;
    } else if (keep) {
        shape_facts(shape, field)->time_use = shape_time_use(shape, field);
        field->type = infer_type(shape, field);
    }
    if (!keep) {
        schema_remove(field);
        shape->schema->last_field_id = last_id;
        return;
    }
    shape_index(shape, field);
}

static void learn_primitive(struct shape *shape, struct field *field,
                            const struct json_token *token)
{
    if (!shape_is_inferring(shape, field->id))
        return;
    shape_facts(shape, field)->kinds |= kind_of(token);
    shape_retype(shape, field, infer_type(shape, field));
}

static void learn_elements(struct shape *shape, struct field *list, const uint8_t *at,
                           unsigned depth)
{
    while (json_next(&at)) {
        struct json_token token;
        at = json_read(&shape->scan, at, &shape->scratch, &token);
        if (list->child_count)
            learn_value(shape, list->children[0], &token, depth + 1);
        else if (!token.is_void)
            add_field(shape, list, bytes_of("element"), &token, depth + 1);
    }
}

static void learn_member(struct shape *shape, struct field *parent, const uint8_t *at,
                         unsigned depth)
{
    struct buffer name_scratch = {0};
    struct json_token name;
    struct json_token token;
    at = json_read_name(&shape->scan, at, &name_scratch, &name);
    json_read(&shape->scan, at, &shape->scratch, &token);
    if (!token.is_void && name.kind == JSON_KIND_STRING) {
        struct field *field = parent->type.id == TYPE_MAP
                                  ? parent->children[1]
                                  : map_get(&shape->names, name_key(shape, parent->id, name.text));
        if (field)
            learn_value(shape, field, &token, depth + 1);
        else if (shape_can_name(name.text))
            add_field(shape, parent, name.text, &token, depth + 1);
    }
    buffer_free(&name_scratch);
}

static void learn_members(struct shape *shape, struct field *parent, const uint8_t *at,
                          unsigned depth)
{
    /* Of a repeated field only the last counts, so find those first. A map's keys keep their case.
     */
    struct map members = {0};
    while (json_next(&at)) {
        const uint8_t *member = at;
        struct json_token token;
        at = json_read_name(&shape->scan, at, &shape->scratch, &token);
        struct bytes key =
            parent->type.id == TYPE_MAP ? token.text : name_key(shape, 0, token.text);
        map_put(&members, key, (void *)member);
        at = json_read(&shape->scan, at, &shape->scratch, &token);
    }
    for (size_t i = 0; i < members.count; i++)
        learn_member(shape, parent, members.entries[i].value, depth);
    map_free(&members, NULL);
}

static void learn_value(struct shape *shape, struct field *field, const struct json_token *token,
                        unsigned depth)
{
    enum type_id type = field->type.id;
    if (!type_is_nested(field->type))
        learn_primitive(shape, field, token);
    else if (token->kind == JSON_KIND_ARRAY && type == TYPE_LIST)
        learn_elements(shape, field, token->source.data, depth);
    else if (token->kind == JSON_KIND_OBJECT && type != TYPE_LIST)
        learn_members(shape, field, token->source.data, depth);
}

enum shape_change shape_learn(struct shape *shape, struct bytes text)
{
    assert(text.size >= 2 && text.data[0] == '{');
    shape->scan.end = text.data + text.size;
    shape->change = SHAPE_SAME;
    learn_members(shape, &shape->schema->root, text.data, 0);
    buffer_free(&shape->scratch);
    return shape->change;
}
