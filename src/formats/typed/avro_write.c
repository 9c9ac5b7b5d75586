#include "avro/binary.h"
#include "avro/defaults.h"
#include "formats/typed/avro.h"

static void write_value(struct writing *writing, const struct form *form, uint32_t slot);

static void write_fixed(struct writing *writing, const struct form *form, uint32_t slot)
{
    struct bytes bytes = writing_get_bytes(writing, form, slot);
    size_t size = form->avro.value->size;
    if (form->cast == CAST_DECIMAL && bytes.size < size)
        memset(buffer_extend(writing->out, size - bytes.size), bytes.data[0] & 0x80 ? 0xff : 0,
               size - bytes.size);
    else if (bytes.size != size)
        writing_fail(writing, form);
    buffer_append(writing->out, bytes.data, bytes.size);
}

static void write_choice(struct writing *writing, const struct form *choice, uint32_t slot)
{
    for (size_t i = 0; i < choice->child_count; i++) {
        if (!writing_is_null(choice->children[i], slot)) {
            buffer_zigzag(writing->out, (int64_t)i);
            write_value(writing, choice->children[i], slot);
            return;
        }
    }
    writing_fail(writing, choice);
}

static void write_blocks(struct writing *writing, const struct form *form, uint32_t slot)
{
    uint32_t first = form->column->offsets[slot];
    uint32_t end = form->column->offsets[slot + 1];
    if (end > first)
        buffer_zigzag(writing->out, end - first);
    for (uint32_t item = first; item < end; item++)
        for (size_t i = 0; i < form->child_count; i++)
            write_value(writing, form->children[i], item);
    buffer_byte(writing->out, 0);
}

static size_t zigzag_size(int64_t value)
{
    size_t size = 1;
    for (uint64_t rest = (uint64_t)(value < 0 ? ~value : value) >> 6; rest; rest >>= 7)
        size++;
    return size;
}

static void write_scaled(struct writing *writing, const struct form *form, uint32_t slot)
{
    int scale;
    struct bytes bytes = writing_get_scaled(writing, form, slot, &scale);
    bool is_big = form->op == AVRO_OP_BIG_DECIMAL;
    /* At most 16 bytes, whose size takes one. */
    buffer_zigzag(writing->out, is_big ? (int64_t)(1 + bytes.size + zigzag_size(scale)) : scale);
    avro_put_bytes(writing->out, bytes);
    if (is_big)
        buffer_zigzag(writing->out, scale);
}

static void write_present(struct writing *writing, const struct form *form, uint32_t slot)
{
    struct buffer *out = writing->out;
    struct bytes bytes;
    int32_t index;
    if (form->avro.value_branch >= 0)
        buffer_zigzag(out, form->avro.value_branch);
    switch (form->op) {
    case AVRO_BOOLEAN:
        return buffer_byte(out, (uint8_t)column_get(form->column, slot).integer);
    case AVRO_INT:
        return buffer_zigzag(
            out, (int64_t)writing_get_integer(writing, form, slot, INT32_MIN, INT32_MAX));
    case AVRO_LONG:
        return buffer_zigzag(
            out, (int64_t)writing_get_integer(writing, form, slot, INT64_MIN, INT64_MAX));
    case AVRO_FLOAT:
        return avro_put_float(out, (float)column_get(form->column, slot).real);
    case AVRO_DOUBLE:
        return avro_put_double(out, column_get(form->column, slot).real);
    case AVRO_BYTES:
    case AVRO_STRING:
        return avro_put_bytes(out, writing_get_bytes(writing, form, slot));
    case AVRO_FIXED:
        return write_fixed(writing, form, slot);
    case AVRO_ENUM:
        index = writing_get_symbol(writing, form, slot);
        if ((size_t)index >= form->symbol_count)
            writing_fail(writing, form);
        return buffer_zigzag(out, index);
    case AVRO_RECORD:
        for (size_t i = 0; i < form->child_count; i++)
            write_value(writing, form->children[i], slot);
        return;
    case AVRO_UNION:
        return write_choice(writing, form, slot);
    case AVRO_ARRAY:
    case AVRO_MAP:
        return write_blocks(writing, form, slot);
    case AVRO_OP_VARIABLE_DECIMAL:
    case AVRO_OP_BIG_DECIMAL:
        return write_scaled(writing, form, slot);
    case AVRO_OP_MARK:
        (void)avro_put_default(out, form->avro.value, NULL); /* Nulls cannot fail. */
        return;
    default:
        bytes = column_get(form->column, slot).bytes;
        buffer_append(out, bytes.data, bytes.size);
    }
}

static void write_value(struct writing *writing, const struct form *form, uint32_t slot)
{
    if (!writing_is_null(form, slot))
        write_present(writing, form, slot);
    else if (form->avro.null_branch >= 0)
        buffer_zigzag(writing->out, form->avro.null_branch);
    else if (form->op != AVRO_OP_REST &&
             !avro_put_default(writing->out, form->avro.schema, form->avro.default_json))
        writing_fail(writing, form);
}

void avro_write(struct writing *writing, const struct form *root, uint32_t slot)
{
    write_present(writing, root, slot);
}
