#include "formats/typed/protobuf.h"

static uint64_t get_bits(struct writing *writing, const struct form *form, uint32_t slot)
{
    enum protobuf_type type = form->protobuf.scalar;
    struct value value = column_get(form->column, slot);
    float narrow;
    int64_t integer;
    switch (type) {
    case PROTOBUF_DOUBLE:
        return load_le64(&value.real);
    case PROTOBUF_FLOAT:
        narrow = (float)value.real;
        return load_le32(&narrow);
    case PROTOBUF_BOOL:
        return (uint64_t)value.integer;
    case PROTOBUF_ENUM:
        return (uint64_t)(int64_t)writing_get_symbol(writing, form, slot);
    case PROTOBUF_UINT32:
    case PROTOBUF_FIXED32:
        return (uint64_t)writing_get_integer(writing, form, slot, 0, UINT32_MAX);
    case PROTOBUF_UINT64:
    case PROTOBUF_FIXED64:
        return (uint64_t)writing_get_integer(writing, form, slot, 0, UINT64_MAX);
    case PROTOBUF_INT32:
    case PROTOBUF_SINT32:
    case PROTOBUF_SFIXED32:
        integer = (int64_t)writing_get_integer(writing, form, slot, INT32_MIN, INT32_MAX);
        break;
    default:
        integer = (int64_t)writing_get_integer(writing, form, slot, INT64_MIN, INT64_MAX);
    }
    if (type == PROTOBUF_SINT32 || type == PROTOBUF_SINT64)
        return (uint64_t)integer << 1 ^ (uint64_t)(integer >> 63);
    return type == PROTOBUF_SFIXED32 ? (uint32_t)integer : (uint64_t)integer;
}

struct protobuf_value protobuf_get_scalar(struct writing *writing, const struct form *form,
                                          uint32_t slot)
{
    if (writing_is_null(form, slot))
        return form->protobuf.field->fallback;
    if (protobuf_wire_type(form->protobuf.scalar) == WIRE_SIZED)
        return (struct protobuf_value){.bytes = writing_get_bytes(writing, form, slot)};
    return (struct protobuf_value){.bits = get_bits(writing, form, slot)};
}

static void write_message(struct writing *writing, const struct form *form, uint32_t slot)
{
    if (form->op == PROTOBUF_MESSAGE) {
        protobuf_write(writing, form, slot);
    } else if (form->op == PROTOBUF_OP_OPAQUE) {
        struct bytes bytes = column_get(form->column, slot).bytes;
        buffer_append(writing->out, bytes.data, bytes.size);
    } else {
        known_write(writing, form, slot);
    }
}

/* Writes the field whatever it holds. */
static void write_single(struct writing *writing, const struct form *form, uint32_t slot)
{
    const struct protobuf_field *field = form->protobuf.field;
    struct buffer *out = writing->out;
    if (!field->message)
        return protobuf_put(out, field->number, form->protobuf.wire_type,
                            protobuf_get_scalar(writing, form, slot));
    bool is_group = field->type == PROTOBUF_GROUP;
    size_t start = is_group ? 0 : protobuf_open(out, field->number);
    if (is_group)
        protobuf_put_tag(out, field->number, WIRE_GROUP);
    if (!writing_is_null(form, slot))
        write_message(writing, form, slot);
    if (is_group)
        protobuf_put_tag(out, field->number, WIRE_GROUP_END);
    else
        protobuf_close(out, start);
}

static void write_repeated(struct writing *writing, const struct form *form, uint32_t slot)
{
    const struct protobuf_field *field = form->protobuf.field;
    uint32_t first = form->column->offsets[slot];
    uint32_t end = form->column->offsets[slot + 1];
    if (field->is_packed && first < end) {
        size_t start = protobuf_open(writing->out, field->number);
        for (uint32_t item = first; item < end; item++)
            protobuf_put_value(writing->out, form->protobuf.wire_type,
                               protobuf_get_scalar(writing, form->children[0], item));
        return protobuf_close(writing->out, start);
    }
    for (uint32_t item = first; item < end; item++) {
        size_t start = form->op == PROTOBUF_OP_MAP ? protobuf_open(writing->out, field->number) : 0;
        for (size_t i = 0; i < form->child_count; i++)
            write_single(writing, form->children[i], item);
        if (form->op == PROTOBUF_OP_MAP)
            protobuf_close(writing->out, start);
    }
}

void protobuf_write(struct writing *writing, const struct form *root, uint32_t slot)
{
    for (size_t i = 0; i < root->child_count; i++) {
        const struct form *form = root->children[i];
        const struct protobuf_field *field = form->protobuf.field;
        /* A required field is null where its column has been dropped, or the record lacked it. */
        if (writing_is_null(form, slot) && (!field->is_required || form->column))
            continue;
        if (field->is_repeated) {
            if (form->column)
                write_repeated(writing, form, slot);
        } else if (field->has_presence && !protobuf_fills_default(field)) {
            write_single(writing, form, slot);
        } else {
            struct protobuf_value value = protobuf_get_scalar(writing, form, slot);
            if (!protobuf_value_equal(value, field->fallback))
                protobuf_put(writing->out, field->number, form->protobuf.wire_type, value);
        }
    }
}
