/* The columns of a Protobuf message. */
#include <stdlib.h>

#include "formats/typed/protobuf.h"

enum { UINT64_DIGITS = 20 };

static int compare_symbols(const void *a, const void *b)
{
    const struct symbol *left = a;
    const struct symbol *right = b;
    if (left->number != right->number)
        return left->number < right->number ? -1 : 1;
    return bytes_compare(left->name, right->name);
}

static void make_enum(struct form_builder *builder, struct form *form,
                      const struct protobuf_enum *type)
{
    struct symbol *symbols = form_make_symbols(builder, form, type, type->count);
    if (!symbols)
        return;
    /* Of two names for one number, the first stands. */
    struct map first = {0};
    for (size_t i = 0; i < type->count; i++) {
        const struct protobuf_symbol *symbol = &type->symbols[i];
        const struct symbol *earlier = map_get(&first, MAP_KEY(symbol->number));
        symbols[i] = earlier ? *earlier : form_symbol(builder, symbol->name, symbol->number);
        map_put(&first, MAP_KEY(symbol->number), &symbols[i]);
    }
    map_free(&first, NULL);
    qsort(symbols, type->count, sizeof *symbols, compare_symbols);
}

void protobuf_make_scalar(struct form_builder *builder, struct form *form, enum protobuf_type type)
{
    static const struct {
        enum cast cast;
        struct type type;
    } scalars[] = {
        [PROTOBUF_DOUBLE] = {CAST_REAL, {.id = TYPE_DOUBLE}},
        [PROTOBUF_FLOAT] = {CAST_REAL, {.id = TYPE_FLOAT}},
        [PROTOBUF_INT64] = {CAST_INTEGER, {.id = TYPE_LONG}},
        [PROTOBUF_UINT64] = {CAST_INTEGER, {TYPE_DECIMAL, .precision = UINT64_DIGITS}},
        [PROTOBUF_INT32] = {CAST_INTEGER, {.id = TYPE_INT}},
        [PROTOBUF_FIXED64] = {CAST_INTEGER, {TYPE_DECIMAL, .precision = UINT64_DIGITS}},
        [PROTOBUF_FIXED32] = {CAST_INTEGER, {.id = TYPE_LONG}},
        [PROTOBUF_BOOL] = {CAST_BOOLEAN, {.id = TYPE_BOOLEAN}},
        [PROTOBUF_STRING] = {CAST_TEXT, {.id = TYPE_STRING}},
        [PROTOBUF_BYTES] = {CAST_BINARY, {.id = TYPE_BINARY}},
        [PROTOBUF_UINT32] = {CAST_INTEGER, {.id = TYPE_LONG}},
        [PROTOBUF_SFIXED32] = {CAST_INTEGER, {.id = TYPE_INT}},
        [PROTOBUF_SFIXED64] = {CAST_INTEGER, {.id = TYPE_LONG}},
        [PROTOBUF_SINT32] = {CAST_INTEGER, {.id = TYPE_INT}},
        [PROTOBUF_SINT64] = {CAST_INTEGER, {.id = TYPE_LONG}},
    };
    form->protobuf.scalar = type;
    form_make_leaf(builder, form, scalars[type].cast, scalars[type].type, 0);
}

static bool add_fields(struct form_builder *builder, struct form *form,
                       const struct protobuf_message *message);

static bool make_message(struct form_builder *builder, struct form *form,
                         const struct protobuf_message *message)
{
    if (known_make(builder, form, message))
        return true;
    if (message->field_count == 0) {
        form->op = PROTOBUF_OP_MARK;
    } else if (form_enter(builder, form, TYPE_STRUCT, message)) {
        form->op = PROTOBUF_MESSAGE;
        TRY(add_fields(builder, form, message));
        form_leave(builder);
    } else {
        form->op = PROTOBUF_OP_OPAQUE;
    }
    return true;
}

static bool make_single(struct form_builder *builder, struct form *form,
                        const struct protobuf_field *field)
{
    enum type_id column = form->twin ? form->twin->type.id : TYPE_STRING;
    bool wants_number = field->enumeration && (column == TYPE_INT || column == TYPE_LONG);
    form->protobuf.field = field;
    form->protobuf.wire_type = protobuf_wire_type(field->type);
    form->protobuf.scalar = wants_number ? PROTOBUF_INT32 : field->type;
    form->op = (uint8_t)form->protobuf.scalar;
    if (field->message)
        return make_message(builder, form, field->message);
    if (field->enumeration && !wants_number)
        make_enum(builder, form, field->enumeration);
    else
        protobuf_make_scalar(builder, form, form->protobuf.scalar);
    return true;
}

static bool add_single(struct form_builder *builder, struct form *parent, const char *name,
                       const struct protobuf_field *field)
{
    struct form *form = form_add(builder, parent, name);
    TRY(form);
    form->field->required = parent->op == PROTOBUF_OP_MAP && parent->child_count == 1;
    return make_single(builder, form, field);
}

static bool make_repeated(struct form_builder *builder, struct form *form,
                          const struct protobuf_field *field)
{
    bool is_map = field->type == PROTOBUF_MESSAGE && field->message->is_map_entry;
    form->protobuf.field = field;
    form->protobuf.wire_type = protobuf_wire_type(field->type);
    form->op = is_map ? PROTOBUF_OP_MAP : PROTOBUF_OP_LIST;
    form_enter_list(builder, form, is_map ? TYPE_MAP : TYPE_LIST);
    form_reserve(builder, form, 2);
    if (is_map)
        TRY(add_single(builder, form, "key", &field->message->fields[0]) &&
            add_single(builder, form, "value", &field->message->fields[1]));
    else
        TRY(add_single(builder, form, "element", field));
    form_leave(builder);
    return true;
}

static int compare_numbers(const void *a, const void *b)
{
    uint32_t left = (*(struct form *const *)a)->protobuf.field->number;
    uint32_t right = (*(struct form *const *)b)->protobuf.field->number;
    return (left > right) - (left < right);
}

/* As in Protobuf's own merge, a partial update leaves alone what its message leaves out. */
static bool is_filled(struct form_builder *builder, const struct form *parent,
                      const struct form *form)
{
    const struct protobuf_field *field = form->protobuf.field;
    if (builder->is_partial && builder->role == ROLE_ROW && !parent->field->parent)
        TRY(shape_names_key(builder->shape, parent->field, bytes_of(form->field->name)));
    return field->is_repeated || !field->has_presence || protobuf_fills_default(field);
}

static bool index_fields(struct form_builder *builder, struct form *form,
                         const struct protobuf_message *message)
{
    size_t count = form->child_count;
    struct arena *arena = builder->arena;
    struct form **oneofs = arena_alloc(arena, count, sizeof(struct form *));
    form->protobuf.number_count = 2 * count + 16;
    form->protobuf.by_number =
        arena_alloc(arena, form->protobuf.number_count, sizeof(struct form *));
    form->protobuf.fills = arena_alloc(arena, count, sizeof(struct form *));
    TRY(message->oneof_count <= count);
    qsort(form->children, count, sizeof(struct form *), compare_numbers);
    for (size_t i = 0; i < count; i++) {
        struct form *child = form->children[i];
        const struct protobuf_field *field = child->protobuf.field;
        TRY(i == 0 || form->children[i - 1]->protobuf.field->number != field->number);
        if (field->number < form->protobuf.number_count)
            form->protobuf.by_number[field->number] = child;
        if (is_filled(builder, form, child))
            form->protobuf.fills[form->protobuf.fill_count++] = child;
        child->protobuf.oneof = field->oneof < 0 ? NULL : &oneofs[field->oneof];
        if (field->oneof < 0 && !protobuf_fills_default(field) && field->type != PROTOBUF_GROUP)
            child->protobuf.plain_tag =
                (uint64_t)field->number << 3 |
                (field->is_repeated ? WIRE_SIZED : child->protobuf.wire_type);
        form->protobuf.has_map |= child->op == PROTOBUF_OP_MAP;
    }
    return true;
}

static bool add_fields(struct form_builder *builder, struct form *form,
                       const struct protobuf_message *message)
{
    form_reserve(builder, form, message->field_count);
    for (size_t i = 0; i < message->field_count; i++) {
        const struct protobuf_field *field = &message->fields[i];
        struct form *child = form_add(builder, form, field->name);
        TRY(child && (field->is_repeated ? make_repeated : make_single)(builder, child, field));
    }
    return index_fields(builder, form, message);
}

bool protobuf_fill_forms(struct form_builder *builder, struct form *root, const void *schema)
{
    root->op = PROTOBUF_MESSAGE;
    return add_fields(builder, root, schema);
}
