/* The columns of an Avro schema. */
#include <strings.h>

#include "base/io.h"
#include "formats/connect_schema.h"
#include "formats/typed/avro.h"

static const struct logical_type {
    const char *name;
    enum avro_type base;
    enum cast cast;
    enum type_id type;
    int scale;
} logical_types[] = {
    {"date", AVRO_INT, CAST_DAYS, TYPE_DATE, 0},
    {"time-millis", AVRO_INT, CAST_TIME, TYPE_TIME, 3},
    {"time-micros", AVRO_LONG, CAST_TIME, TYPE_TIME, 6},
    {"timestamp-millis", AVRO_LONG, CAST_TIMESTAMP, TYPE_TIMESTAMPTZ, 3},
    {"timestamp-micros", AVRO_LONG, CAST_TIMESTAMP, TYPE_TIMESTAMPTZ, 6},
    {"timestamp-nanos", AVRO_LONG, CAST_TIMESTAMP, TYPE_TIMESTAMPTZ, 9},
    {"local-timestamp-millis", AVRO_LONG, CAST_TIMESTAMP, TYPE_TIMESTAMP, 3},
    {"local-timestamp-micros", AVRO_LONG, CAST_TIMESTAMP, TYPE_TIMESTAMP, 6},
    {"local-timestamp-nanos", AVRO_LONG, CAST_TIMESTAMP, TYPE_TIMESTAMP, 9},
    {"uuid", AVRO_STRING, CAST_SPELLED, TYPE_UUID, 0},
};

static bool is_logical(const struct avro_schema *schema, const char *name)
{
    return schema->logical_type && strcmp(schema->logical_type, name) == 0;
}

static void make_plain(struct form_builder *builder, struct form *form, enum cast cast,
                       enum type_id type, int scale)
{
    form_make_leaf(builder, form, cast, (struct type){.id = type}, scale);
}

static bool make_logical(struct form_builder *builder, struct form *form,
                         const struct avro_schema *schema)
{
    for (size_t i = 0; i < ARRAY_COUNT(logical_types); i++) {
        const struct logical_type *row = &logical_types[i];
        if (row->base == schema->type && is_logical(schema, row->name)) {
            make_plain(builder, form, row->cast, row->type, row->scale);
            return true;
        }
    }
    bool is_fixed = schema->type == AVRO_FIXED;
    if (is_fixed && schema->size == UUID_BYTES && is_logical(schema, "uuid")) {
        make_plain(builder, form, CAST_BINARY, TYPE_UUID, 0);
    } else if (schema->type == AVRO_BYTES && is_logical(schema, "big-decimal")) {
        form->op = AVRO_OP_BIG_DECIMAL;
        form_make_decimal(builder, form, 0, 0);
    } else {
        TRY((is_fixed || schema->type == AVRO_BYTES) && is_logical(schema, "decimal"));
        TRY(schema->precision > 0);
        form_make_decimal(builder, form, schema->precision, schema->scale);
    }
    return true;
}

static bool is_variable_decimal(const struct avro_schema *schema)
{
    return schema->type == AVRO_RECORD && schema->member_count == 2 &&
           schema->members[0].schema->type == AVRO_INT &&
           schema->members[1].schema->type == AVRO_BYTES;
}

static bool make_connect(struct form_builder *builder, struct form *form,
                         const struct avro_schema *schema)
{
    enum type_id type;
    struct encoding encoding;
    TRY(schema->connect_name && connect_find_logical(schema->connect_name, &type, &encoding));
    switch (encoding.kind) {
    case ENCODING_DECIMAL:
        TRY(schema->type == AVRO_BYTES);
        form_make_decimal(builder, form,
                          schema->precision > 0 ? schema->precision : DECIMAL_PRECISION_MAX,
                          schema->scale);
        return true;
    case ENCODING_VARIABLE_DECIMAL:
        TRY(is_variable_decimal(schema));
        form->op = AVRO_OP_VARIABLE_DECIMAL;
        form_make_decimal(builder, form, 0, 0);
        return true;
    case ENCODING_PLAIN:
    case ENCODING_FALSE_ZONE:
        TRY(schema->type == AVRO_STRING);
        form->has_false_zone = encoding.kind == ENCODING_FALSE_ZONE;
        make_plain(builder, form, CAST_SPELLED, type, 0);
        return true;
    default:
        TRY(schema->type == AVRO_INT || schema->type == AVRO_LONG);
        make_plain(builder, form,
                   type == TYPE_DATE   ? CAST_DAYS
                   : type == TYPE_TIME ? CAST_TIME
                                       : CAST_TIMESTAMP,
                   type, encoding.scale);
        return true;
    }
}

static bool is_nothing(const struct avro_schema *schema)
{
    for (size_t i = 0; schema->type == AVRO_UNION && i < schema->member_count; i++)
        TRY(schema->members[i].schema->type == AVRO_NULL);
    return schema->type == AVRO_NULL || schema->type == AVRO_UNION;
}

static bool is_empty_record(const struct avro_schema *schema)
{
    for (size_t i = 0; i < schema->member_count; i++)
        TRY(is_nothing(schema->members[i].schema));
    return true;
}

/* Takes the null out of a union, and the union away if that leaves one type. */
static void take_schema(struct form *form, const struct avro_schema *schema)
{
    form->avro.schema = form->avro.value = schema;
    form->avro.null_branch = form->avro.value_branch = -1;
    if (schema->type == AVRO_UNION) {
        int64_t other = -1;
        for (size_t i = schema->member_count; i-- > 0;)
            *(schema->members[i].schema->type == AVRO_NULL ? &form->avro.null_branch : &other) =
                (int64_t)i;
        if (other >= 0 && schema->member_count == 1U + (form->avro.null_branch >= 0) &&
            schema->members[other].schema->type != AVRO_UNION) {
            form->avro.value_branch = other;
            form->avro.value = schema->members[other].schema;
        }
    }
    form->op = (uint8_t)form->avro.value->type;
    form->is_choice = form->op == AVRO_UNION;
}

static bool make(struct form_builder *builder, struct form *form);

static bool add(struct form_builder *builder, struct form *parent, const char *name,
                const struct avro_schema *schema)
{
    struct form *form =
        is_nothing(schema) ? form_add_blank(builder, parent) : form_add(builder, parent, name);
    TRY(form);
    take_schema(form, schema);
    if (form->field)
        return make(builder, form);
    form->op = AVRO_NULL;
    form->avro.value = schema;
    return true;
}

static bool has_field(const struct avro_schema *record, const char *name)
{
    for (size_t i = 0; i < record->member_count; i++)
        if (strcasecmp(record->members[i].name, name) == 0)
            return true;
    return false;
}

/* The oldest column wins, so that no later one can change where a schema's values are. */
static const char *choose_name(struct form_builder *builder, const struct form *parent,
                               const struct avro_member *field)
{
    const char *name = field->name;
    const struct field *oldest = form_find_twin(builder, parent, name);
    for (size_t i = 0; i < field->aliases.count; i++) {
        const char *alias = field->aliases.names[i];
        const struct field *twin = form_find_twin(builder, parent, alias);
        if (twin && (!oldest || twin->id < oldest->id) && !has_field(parent->avro.value, alias)) {
            oldest = twin;
            name = alias;
        }
    }
    return name;
}

static const char *branch_name(const struct avro_schema *branch)
{
    const char *dot = branch->name ? strrchr(branch->name, '.') : NULL;
    return dot ? dot + 1 : branch->name ? branch->name : avro_type_name(branch->type);
}

static bool add_members(struct form_builder *builder, struct form *form)
{
    const struct avro_schema *schema = form->avro.value;
    form_reserve(builder, form, schema->member_count);
    for (size_t i = 0; i < schema->member_count; i++) {
        const struct avro_member *member = &schema->members[i];
        TRY(add(builder, form,
                form->is_choice ? branch_name(member->schema) : choose_name(builder, form, member),
                member->schema));
        form->children[i]->avro.default_json = member->default_json;
    }
    return true;
}

static bool add_elements(struct form_builder *builder, struct form *form)
{
    static const struct avro_schema key_schema = {.type = AVRO_STRING};
    form_reserve(builder, form, 2);
    if (form->op == AVRO_ARRAY)
        return add(builder, form, "element", form->avro.value->items);
    struct form *key = form_add(builder, form, "key");
    TRY(key);
    key->field->required = true;
    take_schema(key, &key_schema);
    return make(builder, key) && add(builder, form, "value", form->avro.value->items);
}

static bool make_nested(struct form_builder *builder, struct form *form, enum type_id type)
{
    const struct avro_schema *schema = form->avro.value;
    if (type != TYPE_STRUCT && is_nothing(schema->items)) {
        form->field->type.id = TYPE_BINARY;
    } else if (form_enter(builder, form, type, schema->name ? schema : NULL)) {
        TRY(type == TYPE_STRUCT ? add_members(builder, form) : add_elements(builder, form));
        form_leave(builder);
        return true;
    }
    form->op = AVRO_OP_OPAQUE;
    form->is_choice = false;
    return true;
}

static void make_fixed(struct form_builder *builder, struct form *form, size_t size)
{
    struct type type = {.id = TYPE_BINARY};
    if (size > 0 && size <= FIXED_BYTES_MAX)
        type = (struct type){TYPE_FIXED, .length = (uint32_t)size};
    form_make_leaf(builder, form, CAST_BINARY, type, 0);
}

static bool make(struct form_builder *builder, struct form *form)
{
    static const struct {
        enum cast cast;
        enum type_id type;
    } primitives[] = {
        [AVRO_BOOLEAN] = {CAST_BOOLEAN, TYPE_BOOLEAN}, [AVRO_INT] = {CAST_INTEGER, TYPE_INT},
        [AVRO_LONG] = {CAST_INTEGER, TYPE_LONG},       [AVRO_FLOAT] = {CAST_REAL, TYPE_FLOAT},
        [AVRO_DOUBLE] = {CAST_REAL, TYPE_DOUBLE},      [AVRO_BYTES] = {CAST_BINARY, TYPE_BINARY},
        [AVRO_STRING] = {CAST_TEXT, TYPE_STRING},
    };
    const struct avro_schema *schema = form->avro.value;
    if (make_logical(builder, form, schema) || make_connect(builder, form, schema))
        return true;
    struct symbol *symbols;
    switch (schema->type) {
    case AVRO_RECORD:
        if (!is_empty_record(schema))
            return make_nested(builder, form, TYPE_STRUCT);
        form->op = AVRO_OP_MARK;
        return true;
    case AVRO_UNION:
        return make_nested(builder, form, TYPE_STRUCT);
    case AVRO_ARRAY:
        return make_nested(builder, form, TYPE_LIST);
    case AVRO_MAP:
        return make_nested(builder, form, TYPE_MAP);
    case AVRO_ENUM:
        symbols = form_make_symbols(builder, form, schema, schema->member_count);
        for (size_t i = 0; symbols && i < schema->member_count; i++)
            symbols[i] = form_symbol(builder, schema->members[i].name, (int32_t)i);
        return true;
    case AVRO_FIXED:
        make_fixed(builder, form, schema->size);
        return true;
    default:
        make_plain(builder, form, primitives[schema->type].cast, primitives[schema->type].type, 0);
        return true;
    }
}

static bool has_only_records(const struct avro_schema *choice)
{
    for (size_t i = 0; i < choice->member_count; i++) {
        enum avro_type type = choice->members[i].schema->type;
        TRY(type == AVRO_RECORD || type == AVRO_NULL);
    }
    return true;
}

bool avro_fill_forms(struct form_builder *builder, struct form *root, const void *schema)
{
    /* A record of one field is encoded as that field is. */
    static const struct avro_schema wrapper = {.type = AVRO_RECORD};
    take_schema(root, schema);
    builder->types[0] = root->avro.value;
    if (root->op == AVRO_RECORD || (root->is_choice && has_only_records(schema)))
        return add_members(builder, root);
    builder->is_bare = true;
    take_schema(root, &wrapper);
    form_reserve(builder, root, 1);
    TRY(add(builder, root, "value", schema));
    struct form *value = root->children[0];
    if (value->op == AVRO_BYTES && value->avro.schema->type == AVRO_BYTES &&
        !value->avro.schema->logical_type)
        value->op = AVRO_OP_REST;
    return true;
}
